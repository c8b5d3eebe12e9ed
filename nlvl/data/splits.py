"""Finding the annotation file of each split in a folder, and holding out videos for a split that has none."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from feature_extraction.errors import InputError, join_names
from nlvl.data import workbooks
from nlvl.data.annotations import read_annotations
from nlvl.data.benchmark_formats import CHARADES_TABLE, duration_table_columns
from nlvl.data.readers import plugin_suffixes

SPLITS = ("train", "val", "test")
# The suffixes of the files that are looked at in a folder, beside those of other packages' readers.
BUILT_IN_SUFFIXES = (".txt", ".json", ".jsonl", ".csv", ".tsv", workbooks.SUFFIX)
# With fewer videos than this, none is held out.
MIN_VIDEOS_TO_HOLD_OUT = 3
# A table of annotations has at least a video, a query and two times.
_MIN_ANNOTATION_COLUMNS = 4

_SPLIT_SPELLINGS = {"train": "train(ing)?", "val": "val(id|idation)?"}
# A word starts a name, follows anything but a letter, or begins where the case changes (myTrain).
_WORD_START = r"(?:^|(?<=[^a-zA-Z])|(?<=[a-z])(?=[A-Z]))"
# Hidden files, and the lock files that Excel keeps beside an open workbook.
_IGNORED_PREFIXES = (".", "~$")


def split_files(root: Path, split: str) -> list[Path]:
    """List the annotation files in a folder whose names end in the name of a split.

    The split must be a word of its own: "interval.csv" and "latest.csv" are no splits. A workbook gives way to a file
    of another kind, which is taken for its export. A table of videos' durations is left out.

    Args:
        root: The folder. Its subfolders are not searched.
        split: One of `SPLITS`, or another word. "training", "valid" and "validation" count too.

    Returns:
        The files, sorted by name.

    Raises:
        InputError: If there is no such folder.
    """
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    spelling = _SPLIT_SPELLINGS.get(split, re.escape(split))
    ending = re.compile(rf"{_WORD_START}(?i:{spelling})$")
    matches = [path for path, stem in _annotation_files(root).items() if ending.search(stem)]

    files = []
    workbook_files = []
    doubtful_tables = []
    for path in matches:
        duration_columns = duration_table_columns(path) if path.suffix.lower() == ".csv" else []
        if duration_columns:
            # What looks like a table of durations may be annotations whose columns the user has to name.
            if len(duration_columns) >= _MIN_ANNOTATION_COLUMNS and not CHARADES_TABLE.fullmatch(path.name):
                doubtful_tables.append(path)
        elif path.suffix.lower() == workbooks.SUFFIX:
            workbook_files.append(path)
        else:
            files.append(path)
    return files or workbook_files or doubtful_tables


def _annotation_files(root: Path) -> dict[Path, str]:
    """List the files of a folder that have the suffix of an annotation file, each with its name before that suffix."""
    # The longest come first, so that all of ".xml.gz" is taken off.
    suffixes = sorted([*BUILT_IN_SUFFIXES, *plugin_suffixes()], key=len, reverse=True)
    stems = {}
    for path in sorted(root.iterdir()):
        matches = [suffix for suffix in suffixes if path.name.lower().endswith(suffix)]
        if matches and not path.name.startswith(_IGNORED_PREFIXES) and path.is_file():
            stems[path] = path.name[: -len(matches[0])]
    return stems


def find_split(root: Path, split: str) -> Path | None:
    """Find the annotation file of one split.

    Args:
        root: The data set's folder.
        split: One of `SPLITS`, or another word.

    Returns:
        The one file that `split_files` lists, or None if it lists none.

    Raises:
        InputError: If there is no such folder, or several files could be the split.
    """
    files = split_files(root, split)
    if len(files) > 1:
        names = join_names(file.name for file in files)
        raise InputError(f"{root}: {names} could each be {split}; keep one, or train with dataset.{split}=FILE")
    return files[0] if files else None


def find_only_annotation_file(root: Path) -> Path | None:
    """Find a folder's one annotation file, whatever its name.

    CSV and TSV files are preferred to other files, and those to workbooks.

    Args:
        root: The data set's folder.

    Returns:
        The file, or None if the preferred kind has none or several.
    """
    # yt-dlp writes a .info.json file beside each video.
    paths = [path for path in _annotation_files(root) if not path.name.endswith(".info.json")]
    tables = [path for path in paths if path.suffix.lower() in (".csv", ".tsv")]
    workbook_files = [path for path in paths if path.suffix.lower() == workbooks.SUFFIX]
    other_files = [path for path in paths if path not in workbook_files]
    if workbook_files:
        other_files = [path for path in other_files if not _is_note(path)]
    files = tables or other_files or workbook_files
    return files[0] if len(files) == 1 else None


def _is_note(path: Path) -> bool:
    """Tell whether this is a .txt file of something other than annotations, such as a README."""
    if path.suffix.lower() != ".txt":
        return False
    try:
        read_annotations(path)
    except InputError:
        return True
    return False


def hold_out(videos: Iterable[str], fraction: float) -> set[str]:
    """Choose videos to hold out, by a hash of their names, so that the choice depends on no seed and no order.

    Args:
        videos: The names to choose from. Repeats count once.
        fraction: How many of them to choose, from 0 to 1.

    Returns:
        At least one video, or none if there are fewer than three.
    """
    ranked = sorted(set(videos), key=lambda video: hashlib.sha256(video.encode()).digest())
    if len(ranked) < MIN_VIDEOS_TO_HOLD_OUT:
        return set()
    num_held_out = max(1, round(fraction * len(ranked)))
    return set(ranked[:num_held_out])
