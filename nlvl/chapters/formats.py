"""The `Chapter` record, and the text formats that chapters are printed in."""

import html
import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from feature_extraction.timeline import format_time

# YouTube shows chapters only if each is at least this long.
YOUTUBE_MIN_SECONDS = 10.0


class Chapter(NamedTuple):
    """A titled part of a video.

    Attributes:
        start: Seconds from the start of the video.
        end: Seconds from the start of the video. The next chapter starts here.
        title: What happens in it.
    """

    start: float
    end: float
    title: str


def _as_table(chapters: Sequence[Chapter]) -> str:
    column_width = len(format_time(chapters[-1].end))
    lines = []
    for chapter in chapters:
        start = format_time(chapter.start).rjust(column_width)
        end = format_time(chapter.end).rjust(column_width)
        lines.append(f"{start} - {end}  {chapter.title}")
    return "\n".join(lines)


def _as_json(chapters: Sequence[Chapter]) -> str:
    return json.dumps([chapter._asdict() for chapter in chapters], indent=1)


def _as_vtt(chapters: Sequence[Chapter]) -> str:
    blocks = ["WEBVTT"]
    for number, chapter in enumerate(chapters, 1):
        timing = f"{_vtt_timestamp(chapter.start)} --> {_vtt_timestamp(chapter.end)}"
        title = html.escape(chapter.title, quote=False)
        blocks.append(f"{number}\n{timing}\n{title}")
    return "\n\n".join(blocks)


def _vtt_timestamp(seconds: float) -> str:
    """A time as HH:MM:SS.mmm."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:02}:{minutes:02}:{milliseconds / 1000:06.3f}"


def _as_youtube(chapters: Sequence[Chapter]) -> str:
    """Lines for a video's description. A chapter that is too short joins the next, or at the end the one before."""
    lines: list[str] = []
    start = 0
    for chapter in chapters:
        end = int(chapter.end)
        is_long_enough = end - start >= YOUTUBE_MIN_SECONDS
        is_only_line = chapter.end == chapters[-1].end and not lines
        if is_long_enough or is_only_line:
            lines.append(f"{format_time(start, decimals=0)} {chapter.title}")
            start = end
    return "\n".join(lines)


# The formatter for each value of `--format`. Each takes a video's chapters in order, of which there is at least one.
FORMATS: dict[str, Callable[[Sequence[Chapter]], str]] = {
    "table": _as_table,
    "json": _as_json,
    "vtt": _as_vtt,
    "youtube": _as_youtube,
}
