"""Finding what is wrong with some annotations and their videos, and when that is too much to go on."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from feature_extraction.errors import DamageError, InputError, VideoError, join_names
from feature_extraction.features import Features, features_key
from feature_extraction.files import video_key
from feature_extraction.folders import Scan
from feature_extraction.names import bare_name
from nlvl.data.queries import is_valid_query, validate_query
from nlvl.data.records import Annotation, by_video

# A video with one of these cannot be shown to a network.
FEATURE_FAULTS = ("missing_features", "unreadable_features", "empty_features", "non_finite_features", "wrong_width")
FATAL = (*FEATURE_FAULTS, "missing_video", "unreadable_video", "no_duration")
# With more than this fraction of its rows unusable, or of its durations in conflict, a file was misunderstood.
MOST_FAULTY = 0.2
# A typed duration may be rounded, or be the sound's. It conflicts once it is off by both of these.
DURATION_SLACK_SECONDS = 1.5
DURATION_SLACK_FRACTION = 0.02
# Times are typed to a hundredth of a second, and durations measured more finely.
SPAN_SLACK_SECONDS = 0.005
# A row count is unexpected once it is off by this many rows plus this fraction.
ROW_COUNT_SLACK = 3
ROW_COUNT_SLACK_FRACTION = 0.25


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
    """Annotations, each with the best known duration of its video, and what was learned of those videos."""

    annotations: list[Annotation]
    problems: list[Problem] = field(default_factory=list)
    # Equal for two names of one video: the key of its file, or else of its features, or else its name.
    identities: dict[str, str] = field(default_factory=dict)
    num_clips: dict[str, int] = field(default_factory=dict)
    unextracted: set[str] = field(default_factory=set)  # the names, in the folder of videos, of those to encode
    compared_durations: int = 0  # the videos with both a typed and a measured duration
    dim: int | None = None
    checksum: int = 0  # of the features

    def of_kind(self, *kinds: str) -> list[Problem]:
        return [problem for problem in self.problems if problem.kind in kinds]

    def usable(self) -> list[Annotation]:
        """The rows that can be trained on."""
        broken = {problem.video for problem in self.of_kind(*FATAL)}
        return [
            row
            for row in self.annotations
            if row.video not in broken and row.usable_spans and is_valid_query(row.query)
        ]

    def require_features(self) -> None:
        """Stop if any video cannot be scored, since leaving it out would change the result."""
        if fatal := self.of_kind(*FATAL):
            videos = join_names((problem.video for problem in fatal), most=50)
            first = fatal[0]
            raise InputError(
                f"{first.file}:{first.line}: {first.message}. {len(fatal)} video(s) cannot be scored: {videos}. "
                "`nlvl check` gives the cause for each."
            )

    def require_consistent(self) -> None:
        """Stop if the times in the annotations do not fit the videos."""
        conflicts = self.of_kind("duration_conflict")
        if len(conflicts) > MOST_FAULTY * self.compared_durations:
            raise InputError(
                f"{conflicts[0]}. The durations of {len(conflicts)} of {self.compared_durations} videos conflict, so "
                "the annotations may be for other videos; correct the durations, or leave them out"
            )
        outside = [row for row in self.annotations if _is_mostly_outside(row)]
        if len(outside) > MOST_FAULTY * len(self.annotations):
            first = outside[0]
            raise InputError(
                f"{first.where}: {first.spans[0][0]:g} to {first.spans[0][1]:g} s runs past the end of {first.video} "
                f"at {first.duration:g} s, as {len(outside)} of {len(self.annotations)} rows do. Times are in seconds; for "
                "other units name the columns start_ms and end_ms, or start_frame and end_frame"
            )

    def require_mostly_usable(self) -> None:
        """Stop if so many rows are unusable that the rest are not the data set that was meant."""
        usable = {row.qid for row in self.usable()}
        unusable = len(self.annotations) - len(usable)
        if unusable > MOST_FAULTY * len(self.annotations):
            first = next(problem for problem in self.problems if problem.qid not in usable)
            raise InputError(
                f"{first}. {unusable} of {len(self.annotations)} rows are unusable, which is over a fifth; "
                "mend or remove them. `nlvl check` gives the cause for each."
            )


def inspect(
    rows: Sequence[Annotation],
    features: Features | None = None,
    videos: Scan | None = None,
    *,
    seconds_per_row: float | None = None,
    dim: int | None = None,
) -> Inspection:
    """Check annotations against their videos, a video at a time.

    A video's duration is the measured one, else the annotation's, else its row count times `seconds_per_row`.

    Args:
        rows: The annotations.
        features: Their features, as far as there are any yet.
        videos: The files from which the rest are to be extracted.
        seconds_per_row: The rate of features that do not record it.
        dim: What the features must have. By default the commonest.
    """
    found = Inspection(list(rows), dim=dim)
    if features is not None or videos is not None:
        _Inspector(found, features, videos, seconds_per_row).run()
    for video in by_video(rows):
        found.identities.setdefault(video, name_identity(video))
    found.problems += [Problem.at(row, *fault) for row in found.annotations for fault in _row_faults(row)]
    found.problems.sort(key=lambda problem: problem.line)
    return found


def name_identity(video: str) -> str:
    """What stands for a video of which nothing but the name is known."""
    return f"name:{bare_name(video)}"


def durations_conflict(typed: float, measured: float) -> bool:
    return abs(typed - measured) > max(DURATION_SLACK_SECONDS, DURATION_SLACK_FRACTION * measured)


def _is_mostly_outside(row: Annotation) -> bool:
    """Whether every span has its middle past the video's end."""
    return bool(row.spans) and all((start + end) / 2 > (row.duration or np.inf) for start, end in row.spans)


def _row_faults(row: Annotation) -> Iterator[tuple[str, str]]:
    try:
        validate_query(row.query)
    except InputError as error:
        yield "bad_query", str(error)
    if not row.spans:
        yield "no_span", "the row has no span"
    for start, end in row.spans:
        if start > end:
            yield "reversed_span", f"starts at {start:g} s, after its end at {end:g} s"
        elif start == end:
            yield "empty_span", f"starts and ends at {start:g} s"
        elif start < 0:
            yield "span_before_start", f"starts at {start:g} s, before the video"
        elif row.duration and end > row.duration + SPAN_SLACK_SECONDS:
            yield "span_past_end", f"{start:g} to {end:g} s runs past the video's end at {row.duration:g} s"


class _Inspector:
    """Fills an `Inspection` with what the videos and features show."""

    def __init__(
        self, found: Inspection, features: Features | None, videos: Scan | None, seconds_per_row: float | None
    ) -> None:
        self.found = found
        self.features = features
        self.videos = videos
        self.seconds_per_row = seconds_per_row
        self.firsts = {video: rows[0] for video, rows in by_video(found.annotations).items()}
        self.durations: dict[str, float] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}

    def run(self) -> None:
        for video in tqdm(self.firsts, "Checking videos", delay=2, leave=False, disable=None):
            self._inspect(video)
        self.found.annotations = [
            row
            if row.duration == (duration := self.durations.get(row.video, row.duration))
            else replace(row, duration=duration)
            for row in self.found.annotations
        ]
        if self.shapes:
            self._compare_shapes()

    def _note(self, video: str, kind: str, message: object) -> None:
        self.found.problems.append(Problem.at(self.firsts[video], kind, str(message)))

    def _inspect(self, video: str) -> None:
        names = self.videos.names.matches(video) if self.videos else []
        if len(names) > 1:
            self._note(video, "missing_video", f"the video {video} could be {join_names(names)}; name one")
        elif self.videos and names:
            try:
                self._inspect_file(video, names[0], self.videos.files[names[0]])
            except VideoError as error:
                self._note(video, "unreadable_video", error)
        elif self.features and (video in self.features or not self.videos):
            try:
                self._inspect_features(video, self.features)
            except InputError as error:
                self._note(video, "unreadable_features" if video in self.features else "missing_features", error)
        elif self.videos:
            self._note(video, "missing_video", self.videos.absence(video))

    def _inspect_file(self, video: str, name: str, file: Path) -> None:
        from feature_extraction.video import VideoFile

        key = video_key(file)
        if self.features and video in self.features:
            origin = self.features.origin(video)
            # Features that were stored without a file cannot be checked against it.
            if origin is None or origin.key == key:
                with suppress(DamageError):
                    return self._inspect_features(video, self.features)
        self._take_measured(video, VideoFile(file).duration)
        self.found.identities[video] = key
        self.found.unextracted.add(name)
        return None

    def _inspect_features(self, video: str, features: Features) -> None:
        array = features.read(video)
        self.found.checksum = zlib.crc32(array.data if array.size else b"", self.found.checksum)
        if not len(array):
            self._note(video, "empty_features", f"the features of {video} in {features} are empty")
            return
        if not (finite := np.isfinite(array).all(axis=1)).all():
            self._note(video, "non_finite_features", f"row {finite.argmin()} of {video} in {features} is not finite")
            return
        origin = features.origin(video)
        self.found.identities[video] = origin.key if origin else features_key(array)
        if measured := features.duration(video):
            self._take_measured(video, measured)
        elif duration := self.firsts[video].duration or len(array) * (self.seconds_per_row or 0):
            self.durations[video] = duration
        else:
            message = (
                f"the length of video {video} is unknown: add a video_duration column, or give the seconds per row"
            )
            ways = "dataset.seconds_per_row=S to train, --seconds-per-row S to check, --trust-features to evaluate"
            self._note(video, "no_duration", f"{message} ({ways})")
            return
        self.shapes[video] = array.shape

    def _take_measured(self, video: str, measured: float) -> None:
        self.durations[video] = measured
        if typed := self.firsts[video].duration:
            self.found.compared_durations += 1
            if durations_conflict(typed, measured):
                self._note(video, "duration_conflict", f"{video} is said to last {typed:g} s, but lasts {measured:g} s")

    def _compare_shapes(self) -> None:
        found = self.found
        found.dim = found.dim or Counter(width for _, width in self.shapes.values()).most_common(1)[0][0]
        for video, (count, width) in self.shapes.items():
            if width == found.dim:
                found.num_clips[video] = count
            else:
                message = f"the features of {video} in {self.features} are {width} wide, not {found.dim}"
                self._note(video, "wrong_width", message)
        # Some releases give every video the same number of rows, whatever its length.
        if not self.seconds_per_row and len({count for count, _ in self.shapes.values()}) == 1:
            return
        rates = [self.durations[video] / count for video, (count, _) in self.shapes.items()]
        rate = self.seconds_per_row or float(np.median(rates))
        for video, count in found.num_clips.items():
            expected = self.durations[video] / rate
            if abs(count - expected) > ROW_COUNT_SLACK + ROW_COUNT_SLACK_FRACTION * expected:
                message = f"{video} has {count} rows for {self.durations[video]:g} s; a row per {rate:.3g} s gives"
                self._note(video, "row_count", f"{message} {expected:.0f}")
