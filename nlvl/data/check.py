"""Finding what is wrong with a data set."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from feature_extraction.errors import InputError, some
from feature_extraction.features import Features
from nlvl.data.annotations import read_annotations
from nlvl.data.records import Annotation, by_video, query_fault
from nlvl.data.splits import SPLITS, only_annotations, split_files

# A video with one of these cannot be shown to a network.
FEATURE_FAULTS = ("missing_features", "unreadable_features", "empty_features", "non_finite_features", "wrong_width")
FATAL = (*FEATURE_FAULTS, "no_duration")


@dataclass(frozen=True)
class Problem:
    kind: str
    file: str
    line: int
    video: str
    qid: str
    message: str

    @classmethod
    def at(cls, row: Annotation, kind: str, message: str) -> "Problem":
        return cls(kind, row.file, row.line, row.video, row.qid, message)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.qid}: {self.message}"


@dataclass
class Inspection:
    """Annotations, with every duration that could be found filled in, and what was learned of their features."""

    rows: list[Annotation]
    problems: list[Problem] = field(default_factory=list)
    row_counts: dict[str, int] = field(default_factory=dict)
    width: int | None = None
    checksum: int = 0  # of the features

    def usable(self) -> list[Annotation]:
        """The rows that can be trained on."""
        broken = {problem.video for problem in self.problems if problem.kind in FATAL}
        return [row for row in self.rows if row.video not in broken and row.usable_spans and not query_fault(row.query)]

    def require_features(self) -> None:
        """Stop if any video cannot be scored, since leaving it out would change the result."""
        if fatal := [problem for problem in self.problems if problem.kind in FATAL]:
            videos = some((problem.video for problem in fatal), most=50)
            first = fatal[0]
            raise InputError(
                f"{first.file}:{first.line}: {first.message}. {len(fatal)} video(s) cannot be scored: {videos}. "
                "`nlvl check` gives the cause for each."
            )


def inspect(
    rows: Sequence[Annotation],
    features: Features | None = None,
    *,
    seconds_per_row: float | None = None,
    width: int | None = None,
) -> Inspection:
    """Check rows and their features, a video at a time. `width` defaults to the commonest.

    A video's duration is the annotation's, else the store's, else its row count times `seconds_per_row`.
    """
    found = Inspection(list(rows), width=width)
    if features is not None:
        _inspect_features(found, features, seconds_per_row)
    found.problems += [Problem.at(row, *fault) for row in found.rows for fault in _row_faults(row)]
    found.problems.sort(key=lambda problem: problem.line)
    return found


def check_files(
    paths: Sequence[Path], feature_paths: Sequence[Path] = (), seconds_per_row: float | None = None
) -> tuple[int, list[Problem]]:
    """The number of rows in the files, and their problems.

    A folder stands for its splits and its `features`. A split is compared with the other splits beside it.
    """
    files = []
    for path in paths:
        files += [file for split in SPLITS for file in split_files(path, split)] if path.is_dir() else [path]
    if not files and (only := only_annotations(paths[0])):
        files = [only]
    if not files:
        raise InputError(f"{paths[0]}: no annotation file's name ends in train, val or test")
    feature_paths = feature_paths or [path / "features" for path in paths if (path / "features").exists()][:1]
    features = Features(feature_paths) if feature_paths else None
    read = [read_annotations(file) for file in files]
    earlier = _other_splits(files[0]) if len(files) == 1 else []
    problems, width = [], None
    for rows in read:
        found = inspect(rows, features, seconds_per_row=seconds_per_row, width=width)
        problems += found.problems + shared_videos(rows, earlier)
        earlier, width = earlier + rows, found.width
    return sum(map(len, read)), problems


def shared_videos(rows: Sequence[Annotation], others: Sequence[Annotation]) -> list[Problem]:
    elsewhere = by_video(others)
    return [
        Problem.at(first, "shared_video", f"video {video} is also in {elsewhere[video][0].where}")
        for video, (first, *_) in by_video(rows).items()
        if video in elsewhere
    ]


def _other_splits(file: Path) -> list[Annotation]:
    splits = [split_files(file.parent, split) for split in SPLITS]
    rows: list[Annotation] = []
    if any(file in files for files in splits):
        for other in (other for files in splits if file not in files for other in files):
            # A neighbour's own faults are for its own check to report.
            with suppress(InputError):
                rows += read_annotations(other)
    return rows


def _row_faults(row: Annotation) -> Iterator[tuple[str, str]]:
    if fault := query_fault(row.query):
        yield "bad_query", fault
    if not row.spans:
        yield "no_span", "the row has no span"
    for start, end in row.spans:
        if start > end:
            yield "reversed_span", f"starts at {start:g} s, after its end at {end:g} s"
        elif start == end:
            yield "empty_span", f"starts and ends at {start:g} s"
        elif start < 0:
            yield "span_before_start", f"starts at {start:g} s, before the video"
        elif row.duration and end > row.duration + 1e-6:
            yield "span_past_end", f"{start:g} to {end:g} s runs past the video's end at {row.duration:g} s"


def _inspect_features(found: Inspection, features: Features, seconds_per_row: float | None) -> None:
    firsts = {video: rows[0] for video, rows in by_video(found.rows).items()}
    shapes, durations = {}, {}

    def note(video: str, kind: str, message: str) -> None:
        found.problems.append(Problem.at(firsts[video], kind, message))

    for video, row in tqdm(firsts.items(), "Checking features", delay=2, leave=False, disable=None):
        try:
            array = features.read(video)
        except InputError as error:
            note(video, "unreadable_features" if video in features else "missing_features", str(error))
            continue
        found.checksum = zlib.crc32(array.data if array.size else b"", found.checksum)
        if not len(array):
            note(video, "empty_features", f"the features of {video} in {features} are empty")
        elif not (finite := np.isfinite(array).all(axis=1)).all():
            note(video, "non_finite_features", f"row {finite.argmin()} of {video} in {features} is not finite")
        elif duration := row.duration or features.duration(video) or len(array) * (seconds_per_row or 0):
            shapes[video], durations[video] = array.shape, duration
        else:
            message = f"the length of video {video} is unknown: add a duration column, or give the seconds per row"
            note(video, "no_duration", f"{message} (dataset.seconds_per_row=S to train, --seconds-per-row S to check)")
    found.rows = [row if row.duration else replace(row, duration=durations.get(row.video)) for row in found.rows]
    if not shapes:
        return
    found.width = found.width or Counter(width for _, width in shapes.values()).most_common(1)[0][0]
    for video, (count, width) in shapes.items():
        if width == found.width:
            found.row_counts[video] = count
        else:
            note(video, "wrong_width", f"the features of {video} in {features} are {width} wide, not {found.width}")
    rate = seconds_per_row or float(np.median([durations[video] / count for video, (count, _) in shapes.items()]))
    # Some releases give every video the same number of rows, whatever its length.
    if seconds_per_row or len({count for count, _ in shapes.values()}) > 1:
        for video, count in found.row_counts.items():
            expected = durations[video] / rate
            if abs(count - expected) > 3 + 0.25 * expected:
                message = f"{video} has {count} rows for {durations[video]:g} s; a row per {rate:.3g} s gives"
                note(video, "row_count", f"{message} {expected:.0f}")
