"""Which file is which split, and carving the splits that are missing."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from feature_extraction.errors import InputError, join_names
from nlvl.data import workbooks
from nlvl.data.annotations import CHARADES_TABLE, SUFFIXES, duration_table_columns, read_annotations

SPLITS = ("train", "val", "test")
_SPELLINGS = {"train": "train(ing)?", "val": "val(id|idation)?"}
# A video, a query and two times.
_FEWEST_COLUMNS = 4


def split_files(root: Path, split: str) -> list[Path]:
    """The annotation files in `root` whose names end in `split`. A workbook gives way to a text file, its export."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    # The split must be a word of its own: "interval.csv" and "latest.csv" are no splits.
    ending = re.compile(rf"(?:^|(?<=[^a-zA-Z])|(?<=[a-z])(?=[A-Z]))(?i:{_SPELLINGS.get(split, re.escape(split))})$")
    files = [path for path in _annotation_files(root) if ending.search(path.stem)]
    durations = {path: duration_table_columns(path) for path in files if path.suffix.lower() == ".csv"}
    others = [path for path in files if not durations.get(path)]
    # What looks like a table of durations may be annotations whose columns the user has to name.
    wide = [
        path
        for path, columns in durations.items()
        if len(columns) >= _FEWEST_COLUMNS and not CHARADES_TABLE.fullmatch(path.name)
    ]
    return [path for path in others if path.suffix.lower() != workbooks.SUFFIX] or others or wide


def _annotation_files(root: Path) -> list[Path]:
    return [
        path
        for path in sorted(root.iterdir())
        if path.is_file() and path.suffix.lower() in SUFFIXES and not path.name.startswith((".", "~$"))
    ]


def find_split(root: Path, split: str) -> Path | None:
    files = split_files(root, split)
    if len(files) > 1:
        names = join_names(file.name for file in files)
        raise InputError(f"{root}: {names} could each be {split}; keep one, or train with dataset.{split}=FILE")
    return files[0] if files else None


def only_annotations(root: Path) -> Path | None:
    """The folder's one annotation file, whatever its name: a CSV or TSV file, else other text, else a workbook."""
    named = [path for path in _annotation_files(root) if not path.name.endswith(".info.json")]
    tables = [path for path in named if path.suffix.lower() in (".csv", ".tsv")]
    books = [path for path in named if path.suffix.lower() == workbooks.SUFFIX]
    texts = [path for path in named if path not in books and not (books and _is_note(path))]
    files = tables or texts or books
    return files[0] if len(files) == 1 else None


def _is_note(path: Path) -> bool:
    """Whether this is a .txt file of something other than annotations, such as a README."""
    if path.suffix.lower() != ".txt":
        return False
    try:
        read_annotations(path)
    except InputError:
        return True
    return False


def hold_out(videos: Iterable[str], share: float) -> set[str]:
    """Choose videos to hold out, by a hash of their ids, so the choice depends on no seed and no order.

    With fewer than three videos none is held out.
    """
    ranked = sorted(set(videos), key=lambda video: hashlib.sha256(video.encode()).digest())
    return set(ranked[: max(1, round(share * len(ranked)))]) if len(ranked) >= 3 else set()
