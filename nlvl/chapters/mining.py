"""Mining step annotations by rule, as the TIPS data set does, from how-to videos whose speech counts their steps."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from feature_extraction.errors import InputError
from feature_extraction.files import read_text, write_text
from feature_extraction.transcript import Cue
from nlvl.chapters.formats import Chapter
from nlvl.chapters.markers import Marker, find_markers, headline, remove_markers
from nlvl.data.parsing import parse_duration, parse_json
from nlvl.data.subtitles import read_subtitles, subtitle_files
from nlvl.data.tables import format_csv
from nlvl.data.times import parse_seconds

# The ending of the file in which yt-dlp describes a video.
INFO_SUFFIX = ".info.json"
HOW_TO_TITLE = re.compile(r"\b(how[ -](to|do|i)|ways? to|steps to|step[ -]by[ -]step|tutorial|diy)\b", re.IGNORECASE)
# A chapter mark this near to a spoken marker is the same step, and gives it its time and title.
SAME_STEP_SECONDS = 10.0
# A step that is shorter than this was only listed, and not shown.
MIN_STEP_SECONDS = 1.0
# Start times are rounded to milliseconds.
TIME_DECIMALS = 3

_COLUMNS = ("video", "start", "end", "query", "video_duration")
# The "1. " or "1) " before a chapter's title.
_LIST_NUMBER = re.compile(r"^\d+[.)] ")


@dataclass(frozen=True)
class Verdict:
    """The outcome of mining one video.

    Attributes:
        video: Its path under the mined folder, without `INFO_SUFFIX`.
        reason: Why it was kept or left out, in words for the user.
        duration: Its length in seconds, or 0 if it was left out.
        steps: Its steps in order. Empty if it was left out.
    """

    video: str
    reason: str
    duration: float = 0.0
    steps: list[Chapter] = field(default_factory=list)


class _ChapterMark(NamedTuple):
    """The start, in seconds, of a chapter that the video's uploader defined."""

    time: float
    title: str


def mine(folder: Path) -> Iterator[Verdict]:
    """Mine the steps of each video that yt-dlp described under a folder.

    Args:
        folder: Holds `.info.json` files and subtitles, at any depth. The videos themselves are not read.

    Yields:
        A verdict on each video, in order of path. A video whose files cannot be read is left out, with the reason.

    Raises:
        InputError: If the folder does not exist, or has no `.info.json` file.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    info_files = sorted(path for path in folder.rglob(f"*{INFO_SUFFIX}") if not path.name.startswith("."))
    if not info_files:
        raise InputError(f"{folder}: has no {INFO_SUFFIX} files; save them with yt-dlp --write-info-json --write-subs")
    subtitles = subtitle_files(folder)
    for info_file in info_files:
        video = info_file.relative_to(folder).as_posix().removesuffix(INFO_SUFFIX)
        try:
            yield _mine_video(video, info_file, subtitles.get(video))
        except InputError as error:
            yield Verdict(video, f"unreadable: {error}")


def _mine_video(video: str, info_file: Path, subtitle_file: Path | None) -> Verdict:
    info = parse_json(read_text(info_file), info_file)
    if not isinstance(info, dict):
        raise InputError(f"{info_file}:1: expected a JSON object")
    if not HOW_TO_TITLE.search(str(info.get("title", ""))):
        return Verdict(video, "its title is not a how-to")
    cues = read_subtitles(subtitle_file) if subtitle_file else []
    if not cues:
        return Verdict(video, "it has no subtitles")

    spoken = _drop_repeats(find_markers(cues))
    if not spoken:
        return Verdict(video, "its speech counts no steps")
    if len(spoken) == 1:
        return Verdict(video, "its speech counts only one step")
    sequences = _split_at_step_one(spoken)
    if not all(_counts_up_from_one(sequence) for sequence in sequences):
        numbers = ", ".join(str(marker.number) for marker in spoken)
        return Verdict(video, f"its steps are out of order: {numbers}")
    # An overview or a recap counts the steps too, but quickly.
    slowest_sequence = max(sequences, key=lambda sequence: sequence[-1].time - sequence[0].time)

    duration = parse_duration(info.get("duration"), str(info_file)) or cues[-1].end
    marks = _parse_chapter_marks(info.get("chapters") or [], info_file)
    steps, num_at_marks = _build_steps(slowest_sequence, marks, duration)
    if any(step.end - step.start < MIN_STEP_SECONDS for step in steps):
        return Verdict(video, "its steps are only listed, or lie past its end")
    return Verdict(video, f"{len(steps)} steps in order, {num_at_marks} of them at chapter marks", duration, steps)


def _drop_repeats(spoken: list[Marker]) -> list[Marker]:
    """Of consecutive markers with the same number, only the first."""
    return [next(repeats) for _, repeats in groupby(spoken, key=lambda marker: marker.number)]


def _split_at_step_one(spoken: list[Marker]) -> list[list[Marker]]:
    """The markers as sequences, with a new one wherever the speaker starts counting again."""
    sequences: list[list[Marker]] = []
    for marker in spoken:
        if marker.number == 1 or not sequences:
            sequences.append([])
        sequences[-1].append(marker)
    return sequences


def _counts_up_from_one(sequence: list[Marker]) -> bool:
    return all(marker.number == expected for expected, marker in enumerate(sequence, 1))


def _parse_chapter_marks(chapters: object, info_file: Path) -> list[_ChapterMark]:
    """The marks, in order of time, from the `chapters` of an info file."""
    if not isinstance(chapters, list) or not all(isinstance(chapter, dict) for chapter in chapters):
        raise InputError(f"{info_file}: chapters should be a list of objects")
    marks = []
    for chapter in chapters:
        time = parse_seconds(chapter.get("start_time"), str(info_file), "start_time")
        marks.append(_ChapterMark(time, str(chapter.get("title") or "")))
    return sorted(marks)


def _build_steps(sequence: list[Marker], marks: list[_ChapterMark], duration: float) -> tuple[list[Chapter], int]:
    """A step for each marker, and the number of steps that start at a chapter mark."""
    starts = []
    titles = []
    num_at_marks = 0
    for marker in sequence:
        mark = _matching_mark(marker, sequence, marks)
        if mark is None:
            mark = _ChapterMark(marker.time, title="")
        else:
            num_at_marks += 1
        starts.append(round(mark.time, TIME_DECIMALS))
        titles.append(_step_title(marker, mark.title))
    ends = [*starts[1:], duration]
    steps = [Chapter(start, end, title) for start, end, title in zip(starts, ends, titles)]
    return steps, num_at_marks


def _matching_mark(marker: Marker, sequence: list[Marker], marks: list[_ChapterMark]) -> _ChapterMark | None:
    """The chapter mark nearest to a marker, if it is near enough and no other marker is nearer to it."""
    if not marks:
        return None
    nearest_mark = min(marks, key=lambda mark: abs(mark.time - marker.time))
    if abs(nearest_mark.time - marker.time) > SAME_STEP_SECONDS:
        return None
    nearest_marker = min(sequence, key=lambda other: abs(other.time - nearest_mark.time))
    return nearest_mark if nearest_marker == marker else None


def _step_title(marker: Marker, mark_title: str) -> str:
    """The chapter mark's title, or else the words after the marker, without step numbers. Failing both, "step N"."""
    for text in (_LIST_NUMBER.sub("", mark_title), marker.speech):
        single_spaced = " ".join(text.split())
        for cue in remove_markers([Cue(0, 0, single_spaced)]):
            if title := headline(cue.text):
                return title
    return f"step {marker.number}"


def write_steps(path: Path, verdicts: list[Verdict]) -> None:
    """Write mined steps as an annotation file.

    Args:
        path: The file to write. `.csv` gives a table, `.jsonl` JSON Lines, and any other suffix ActivityNet's JSON.
        verdicts: Those of the videos that were kept.
    """
    suffix = path.suffix.lower()
    if suffix == ".csv":
        text = format_csv([_COLUMNS, *_table_rows(verdicts)])
    elif suffix == ".jsonl":
        records = [dict(zip(_COLUMNS, row)) for row in _table_rows(verdicts)]
        text = "".join(json.dumps(record) + "\n" for record in records)
    else:
        entries = {verdict.video: _activitynet_entry(verdict) for verdict in verdicts}
        text = json.dumps(entries, indent=1)
    write_text(path, text)


def _table_rows(verdicts: list[Verdict]) -> Iterator[tuple[str, float, float, str, float]]:
    """The values of `_COLUMNS` for each step."""
    for verdict in verdicts:
        for step in verdict.steps:
            yield verdict.video, step.start, step.end, step.title, verdict.duration


def _activitynet_entry(verdict: Verdict) -> dict[str, object]:
    return {
        "duration": verdict.duration,
        "timestamps": [(step.start, step.end) for step in verdict.steps],
        "sentences": [step.title for step in verdict.steps],
    }
