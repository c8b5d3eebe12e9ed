"""Chapters as text."""

import html
import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from feature_extraction.timeline import format_time

# YouTube shows chapters only if each is at least this long.
YOUTUBE_SHORTEST = 10.0


class Chapter(NamedTuple):
    start: float
    end: float
    title: str


def _table(chapters: Sequence[Chapter]) -> str:
    width = len(format_time(chapters[-1].end))
    return "\n".join(
        f"{format_time(start):>{width}} - {format_time(end):>{width}}  {title}" for start, end, title in chapters
    )


def _json(chapters: Sequence[Chapter]) -> str:
    return json.dumps([chapter._asdict() for chapter in chapters], indent=1)


def _vtt(chapters: Sequence[Chapter]) -> str:
    def stamp(seconds: float) -> str:
        minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"

    cues = (
        f"{number}\n{stamp(start)} --> {stamp(end)}\n{html.escape(title, quote=False)}"
        for number, (start, end, title) in enumerate(chapters, 1)
    )
    return "\n\n".join(["WEBVTT", *cues])


def _youtube(chapters: Sequence[Chapter]) -> str:
    """A chapter that is too short gives way to the next, or at the end to the one before."""
    lines: list[str] = []
    since = 0
    for _, end, title in chapters:
        if int(end) - since >= YOUTUBE_SHORTEST or (end == chapters[-1].end and not lines):
            lines.append(f"{format_time(since, decimals=0)} {title}")
            since = int(end)
    return "\n".join(lines)


FORMATS: dict[str, Callable[[Sequence[Chapter]], str]] = {
    "table": _table,
    "json": _json,
    "vtt": _vtt,
    "youtube": _youtube,
}
