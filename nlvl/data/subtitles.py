"""SRT and WebVTT files, and finding the one that belongs to a video."""

import html
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from feature_extraction.errors import InputError
from feature_extraction.features import Names, without_suffix
from feature_extraction.files import read_text
from nlvl.data.records import parse_seconds

SUFFIXES = (".srt", ".vtt")
_TIMING = re.compile(r"\s*(\d\S*?)\s*-->\s*(\S+)")
_LIKE_TIMING = re.compile(r"\s*\d+:\d\S*\s*[-\N{EN DASH}\N{EM DASH}]+\s?>")
_MARKUP = re.compile(r"</?[a-zA-Z\d][^<>]*>|\{\\[^{}]*\}")
_LANGUAGE = re.compile(r"\.[a-z]{2,3}(-[\w-]+)?$")
# A rolling caption follows the one that it repeats at once.
ROLLING_GAP = 0.1


class Cue(NamedTuple):
    start: float
    end: float
    text: str


def read_subtitles(path: Path) -> list[Cue]:
    """The cues in order of time, without markup, and without the lines that rolling captions repeat."""
    lines = read_text(path).split("\n")
    timings = [at for at, line in enumerate(lines) if _LIKE_TIMING.match(line)]
    if not timings and not any(line.strip().upper().startswith("WEBVTT") for line in lines[:5]):
        raise InputError(f"{path}:1: not SRT or WebVTT; no line reads like 00:00:01,000 --> 00:00:04,000")
    blocks = []
    for at, following in zip(timings, [*timings[1:], len(lines) + 1]):
        where, timing = f"{path}:{at + 1}", _TIMING.match(lines[at])
        if not timing:
            raise InputError(f"{where}: expected START --> END, found {lines[at]!r:.60}")
        start, end = parse_seconds(timing[1], where, "start"), parse_seconds(timing[2], where, "end")
        if end < start:
            raise InputError(f"{where}: the cue ends at {end:g} s, before its start at {start:g} s")
        blocks.append((start, end, _spoken(lines[at + 1 : following], following <= len(lines))))
    cues, shown, until = [], list[str](), -1.0
    for start, end, said in sorted(blocks, key=lambda block: block[0]):
        repeats = (n for n in range(min(len(said), len(shown), 4), 0, -1) if said[:n] == shown[-n:])
        if new := said[next(repeats, 0) if start - until < ROLLING_GAP else 0 :]:
            cues.append(Cue(start, end, " ".join(new)))
        shown, until = said or shown, end
    return cues


def _spoken(lines: list[str], more_follow: bool) -> list[str]:
    """A cue's text, from the lines between its timing and the next."""
    # The line just before a timing is that cue's number or name, if it is a number or stands alone.
    if (
        more_follow
        and lines
        and (
            lines[-1].strip().isdecimal()
            or (len(lines) > 2 and not lines[-2].strip() and any(map(str.strip, lines[:-2])))
        )
    ):
        lines = lines[:-1]
    text = re.split(r"\n\s*\n(?:NOTE|STYLE|REGION)\b", "\n".join(lines))[0]
    plain = (" ".join(html.unescape(_MARKUP.sub("", line)).split()) for line in text.split("\n"))
    return [line for line in plain if line]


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
    return {video: read_subtitles(files[matches[0]]) for video, matches in found.items() if matches}
