"""`nlvl check`: the problems of whole annotation files, and the videos that they share."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from feature_extraction.errors import InputError
from feature_extraction.features import Features
from feature_extraction.files import is_unused
from feature_extraction.folders import scan_folder
from feature_extraction.store import is_store
from nlvl.data.annotations import read_annotations
from nlvl.data.inspection import Inspection, Problem, inspect
from nlvl.data.leaks import discount_fillers, shared_videos
from nlvl.data.records import Annotation
from nlvl.data.splits import SPLITS, only_annotations, split_files
from nlvl.data.tables import TableOptions


def check_files(
    paths: Sequence[Path],
    feature_paths: Sequence[Path] = (),
    seconds_per_row: float | None = None,
    video_folder: Path | None = None,
    table: TableOptions | None = None,
) -> tuple[int, list[Problem]]:
    """The number of rows in the files, and their problems.

    A folder stands for its splits, its `features` and its videos. A split is compared with the other splits beside it.
    """
    files = _annotation_files(paths)
    root = next((path for path in paths if path.is_dir()), None)
    if root and not feature_paths and not is_unused(root / "features"):
        feature_paths = [root / "features"]
    # As in training, videos count unless the features were made elsewhere.
    extracts = not feature_paths or (len(feature_paths) == 1 and is_store(feature_paths[0]))
    folder = video_folder or (root if extracts else None)
    scan = scan_folder(folder) if folder else None
    if video_folder and scan and not scan.files:
        raise InputError(f"{video_folder}: holds no videos")
    videos = scan if scan and scan.files else None
    features = Features(feature_paths, within=folder) if feature_paths else None

    neighbours = _other_splits(files[0], table) if len(files) == 1 else []
    beside = [inspect(rows, features, videos) for rows in neighbours]
    checked: list[Inspection] = []
    for file in files:
        width = checked[-1].dim if checked else None
        rows = read_annotations(file, table)
        checked.append(inspect(rows, features, videos, seconds_per_row=seconds_per_row, dim=width))
    discount_fillers(beside + checked)
    problems = []
    for at, found in enumerate(checked):
        problems += found.problems + shared_videos(found, beside + checked[:at])
    return sum(len(found.annotations) for found in checked), problems


def _annotation_files(paths: Sequence[Path]) -> list[Path]:
    files = []
    for path in paths:
        files += [file for split in SPLITS for file in split_files(path, split)] if path.is_dir() else [path]
    if not files and (only := only_annotations(paths[0])):
        return [only]
    if not files:
        raise InputError(f"{paths[0]}: no annotation file's name ends in train, val or test")
    return files


def _other_splits(file: Path, table: TableOptions | None) -> list[list[Annotation]]:
    splits = [split_files(file.parent, split) for split in SPLITS]
    read = []
    if any(file in files for files in splits):
        for other in (other for files in splits if file not in files for other in files):
            # A neighbour's own faults are for its own check to report.
            with suppress(InputError):
                read.append(read_annotations(other, table))
    return read
