"""SRT and WebVTT files, and finding the one that belongs to a video."""

import html
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from feature_extraction.errors import InputError, join_names
from feature_extraction.files import read_text
from feature_extraction.names import Names, bare_name, path_parts, without_suffix
from nlvl.data.telemetry import is_telemetry
from nlvl.data.times import parse_seconds

log = logging.getLogger(__name__)

SUFFIXES = (".srt", ".vtt")
_TIMING = re.compile(r"\s*(\S+?)\s*-->\s*(\S+)")
# These also find a damaged timing, whose text would otherwise join the cue before it.
_ARROW_BY_A_TIME = re.compile(r"\s*(-?\d+:\d\S*\s*[-\N{EN DASH}\N{EM DASH}]+\s?>|\S*\s*-->\s*-?\d+:\d)")
_TWO_TIMES = re.compile(r"\s*-?\d+:\d\d:\d\d[.,]\d+\W+\d+:\d\d:\d\d")
_COLON_BEFORE_MILLISECONDS = re.compile(r"(?<=:\d\d):(?=\d{3}$)")
_MARKUP = re.compile(
    r"""
    </?[a-z][\w.-]*\s*/?>                # <i>, </font>, <c.yellow>
    | <(?:v|lang)[.\s][^<>]*>            # <v Ann>
    | <[a-z][\w.-]*\s+[\w:-]+\s*=[^<>]*> # <font size="28">
    | <\d+:[\d:.,]+>                     # <00:00:01.500>
    | \{\\[^{}]*\}                       # {\an8}
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LINE_BREAK = re.compile(r"\n|<br\s*/?>", re.IGNORECASE)
_NOT_A_CUE = re.compile(r"\n\s*\n\ufeff?(?:NOTE|STYLE|REGION|WEBVTT)\b")
_LANGUAGE = re.compile(r"\.[a-z]{2,3}(-[\w-]+)?$")
# A rolling caption follows the one that it repeats at once, and repeats at most so many lines.
ROLLING_GAP = 0.1
MAX_ROLLED_LINES = 4
# Between two rolling captions, YouTube shows the line that stays for less than this.
FLASH_SECONDS = 0.05
MAX_NOTES = 10


class Cue(NamedTuple):
    start: float
    end: float
    text: str


class _Caption(NamedTuple):
    """What is on the screen for a while, which may include lines that were said before."""

    start: float
    end: float
    lines: list[str]


def read_subtitles(path: Path) -> list[Cue]:
    """The cues in order of time, without markup, and without the lines that rolling captions repeat.

    A cue with a bad timing is left out with a warning. An empty file, or a camera's telemetry, has no cues.
    A file that is neither SRT nor WebVTT raises `InputError`.
    """
    text = read_text(path)
    if not text.strip():
        return []
    lines = text.split("\n")
    is_webvtt = any(line.strip().upper().startswith("WEBVTT") for line in lines[:5])
    if not is_webvtt and not any(_ARROW_BY_A_TIME.match(line) for line in lines):
        raise InputError(f"{path}:1: not SRT or WebVTT; no line reads like 00:00:01,000 --> 00:00:04,000")
    captions = []
    faults = []
    for at, body in _blocks(lines):
        try:
            captions.append(_Caption(*_times(lines[at], f"{path}:{at + 1}"), _spoken(body)))
        except InputError as error:
            faults.append(error)
    if is_telemetry([" ".join(caption.lines) for caption in captions if caption.lines]):
        log.warning("%s: holds a camera's readings, not speech, and is not used as a transcript", path)
        return []
    for fault in faults[:MAX_NOTES]:
        log.warning("%s; this cue is left out", fault)
    if len(faults) > MAX_NOTES:
        log.warning("%s: %d more cues with bad timings are left out", path, len(faults) - MAX_NOTES)
    return _said_once(sorted(captions, key=lambda caption: caption.start))


def _blocks(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """The index of each timing line, and the lines after it, without the next cue's number or name."""
    timings = [at for at, line in enumerate(lines) if _ARROW_BY_A_TIME.match(line) or _TWO_TIMES.match(line)]
    if not timings:
        return
    opening = "\n".join(lines[: timings[0]]).rstrip().split("\n")
    is_numbered = opening[-1].strip().isdecimal()
    is_double_spaced = is_numbered and len(opening) < timings[0]
    for at, following in pairwise(timings):
        body = lines[at + 1 : following]
        if is_double_spaced and (filled := [line for line in body if line.strip()]) and filled[-1].strip().isdecimal():
            body = filled
        yield at, body[:-1] if _ends_with_identifier(body, is_numbered) else body
    yield timings[-1], lines[timings[-1] + 1 :]


def _ends_with_identifier(body: Sequence[str], is_numbered: bool) -> bool:
    """Whether the line just before a timing is that cue's number or name, and not the last words of this one."""
    if not body:
        return False
    follows_blank = len(body) > 1 and not body[-2].strip()
    if body[-1].strip().isdecimal():
        return is_numbered or follows_blank
    return follows_blank and (body[-2] == "" or any(line.strip() for line in body[:-2]))


def _times(line: str, where: str) -> tuple[float, float]:
    if not (timing := _TIMING.match(line)):
        raise InputError(f"{where}: expected START --> END, found {line!r:.60}")
    if timing[1].startswith("-"):
        raise InputError(f"{where}: the cue starts at {timing[1]}, before the video")
    start = parse_seconds(_COLON_BEFORE_MILLISECONDS.sub(".", timing[1]), where, "start")
    end = parse_seconds(_COLON_BEFORE_MILLISECONDS.sub(".", timing[2]), where, "end")
    if end < start:
        raise InputError(f"{where}: the cue ends at {end:g} s, before its start at {start:g} s")
    return start, end


def _spoken(body: Sequence[str]) -> list[str]:
    """A cue's lines, without markup and without any WebVTT comment after them."""
    text = _NOT_A_CUE.split("\n" + "\n".join(body))[0]
    plain = (" ".join(html.unescape(_MARKUP.sub("", line)).split()) for line in _LINE_BREAK.split(text))
    return [line for line in plain if line]


def _said_once(captions: Sequence[_Caption]) -> list[Cue]:
    """Each caption's new lines. One that only repeats prolongs the cue before it, unless the captions roll."""
    rolls = any(
        caption.end - caption.start < FLASH_SECONDS and _overlap(before.lines, caption.lines)
        for before, caption in pairwise(captions)
    )
    cues: list[Cue] = []
    shown: list[str] = []
    until = -1.0
    for start, end, lines in captions:
        num_repeated = _overlap(shown, lines) if start - until < ROLLING_GAP else 0
        if new := lines[num_repeated:]:
            cues.append(Cue(start, end, " ".join(new)))
        elif lines and not rolls:
            cues[-1] = cues[-1]._replace(end=max(end, cues[-1].end))
        shown = lines or shown
        until = end
    return cues


def _overlap(shown: Sequence[str], lines: Sequence[str]) -> int:
    """How many of the first lines were the last ones shown."""
    most = min(len(shown), len(lines), MAX_ROLLED_LINES)
    return next((count for count in range(most, 0, -1) if lines[:count] == shown[-count:]), 0)


def subtitle_files(folder: Path, deep: bool = True) -> dict[str, Path]:
    """Subtitles by their path from `folder`, without suffix or language. Of several, English comes first."""
    found: dict[str, Path] = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if deep and not name.startswith(".")]
        for name in sorted(names, key=lambda name: (not re.search(r"\.eng?[.-]", name), name)):
            if name.lower().endswith(SUFFIXES) and not name.startswith("."):
                stem = Path(parent, name[:-4]).relative_to(folder).as_posix()
                found[stem] = Path(parent, name)
                found.setdefault(without_suffix(_LANGUAGE.sub("", stem)), Path(parent, name))
    return found


def subtitles_beside(video: Path) -> Path | None:
    return subtitle_files(video.parent, deep=False).get(video.stem)


def transcripts_in(folder: Path, videos: Iterable[str]) -> dict[str, list[Cue]]:
    """The transcripts of those videos that have one anywhere under `folder`."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder of transcripts")
    files = subtitle_files(folder)
    names = Names(files, by_file=True)
    found = {video: names.matches(video) for video in videos}
    if unclear := next((video for video, matches in found.items() if len(matches) > 1), None):
        raise InputError(f"{folder}: the transcript of {unclear} could be {' or '.join(found[unclear])}")
    claims: dict[str, list[str]] = {}
    for video, matches in found.items():
        if matches:
            claims.setdefault(matches[0], []).append(video)
    return {video: read_subtitles(files[name]) for name, own in claims.items() for video in _owners(name, own, folder)}


def _owners(transcript: str, videos: list[str], folder: Path) -> list[str]:
    """Of the videos whose ids match one transcript, those that it belongs to: c.vtt is not both day1/c and day2/c."""
    if len(set(map(bare_name, videos))) == 1:
        return videos
    if owners := [video for video in videos if len(path_parts(video)) <= len(path_parts(transcript))]:
        return owners
    raise InputError(
        f"{folder}: the transcript {transcript} could be that of {join_names(videos)}; put it in its folder"
    )
