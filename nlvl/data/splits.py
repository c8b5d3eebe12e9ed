"""Which file is which split, and carving the splits that are missing."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from feature_extraction.errors import InputError, some
from nlvl.data.annotations import SUFFIXES, is_duration_table

SPLITS = ("train", "val", "test")
_SPELLINGS = {"train": "train(ing)?", "val": "val(id|idation)?"}


def split_files(root: Path, split: str) -> list[Path]:
    """The annotation files in `root` whose names end in `split`."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    # The split must be a word of its own: "interval.csv" and "latest.csv" are no splits.
    ending = re.compile(rf"(?:^|(?<=[^a-zA-Z])|(?<=[a-z])(?=[A-Z]))(?i:{_SPELLINGS.get(split, re.escape(split))})$")
    return [
        path
        for path in sorted(root.iterdir())
        if path.is_file()
        and path.suffix.lower() in SUFFIXES
        and not path.name.startswith((".", "~$"))
        and ending.search(path.stem)
        and not (path.suffix.lower() == ".csv" and is_duration_table(path))
    ]


def find_split(root: Path, split: str) -> Path | None:
    files = split_files(root, split)
    if len(files) > 1:
        names = some(file.name for file in files)
        raise InputError(f"{root}: {names} could each be {split}; keep one, or train with dataset.{split}=FILE")
    return files[0] if files else None


def only_annotations(root: Path) -> Path | None:
    """The folder's one annotation file, whatever its name: its one table, or else its one file of another format."""
    named = [
        path for path in root.iterdir() if path.suffix.lower() in SUFFIXES and not path.name.startswith((".", "~$"))
    ]
    named = [path for path in named if not path.name.endswith(".info.json")]
    files = [path for path in named if path.suffix.lower() in (".csv", ".tsv")] or named
    return files[0] if len(files) == 1 else None


def carve(videos: Iterable[str], share: float) -> set[str]:
    """Choose videos to hold out, by a hash of their ids, so the choice depends on no seed and no order.

    With fewer than three videos none is held out.
    """
    ranked = sorted(set(videos), key=lambda video: hashlib.sha256(video.encode()).digest())
    return set(ranked[: max(1, round(share * len(ranked)))]) if len(ranked) >= 3 else set()
