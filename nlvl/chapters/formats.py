"""The `Chapter` record, and the text formats that chapters are printed in."""

import html
import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from feature_extraction.timeline import format_time

# YouTube shows chapters only if there are at least so many, and each is at least this long.
YOUTUBE_MIN_CHAPTERS = 3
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


def numbered_title(number: int) -> str:
    """Name a chapter that has no title of its own.

    Args:
        number: Its place among the chapters, from 1.

    Returns:
        The title.
    """
    return f"Step {number}"


def youtube_chapters(chapters: Sequence[Chapter]) -> list[Chapter]:
    """Merge each chapter that is too short for YouTube into the next, or at the end into the one before.

    Args:
        chapters: A video's chapters in order, of which there is at least one.

    Returns:
        At least one chapter, starting at whole seconds. Those with no title of their own are numbered anew.

    >>> youtube_chapters([Chapter(0, 4, "Step 1"), Chapter(4, 30.5, "Step 2"), Chapter(30.5, 50, "Fold it")])
    [Chapter(start=0, end=30, title='Step 1'), Chapter(start=30, end=50, title='Fold it')]
    """
    merged: list[Chapter] = []
    start = 0
    for number, chapter in enumerate(chapters, 1):
        end = int(chapter.end)
        is_long_enough = end - start >= YOUTUBE_MIN_SECONDS
        is_only_chapter = number == len(chapters) and not merged
        if is_long_enough or is_only_chapter:
            is_untitled = chapter.title == numbered_title(number)
            merged.append(Chapter(start, end, numbered_title(len(merged) + 1) if is_untitled else chapter.title))
            start = end
    merged[-1] = merged[-1]._replace(end=chapters[-1].end)
    return merged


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
    """Lines for a video's description."""
    return "\n".join(f"{format_time(start, decimals=0)} {title}" for start, _, title in youtube_chapters(chapters))


# The formatter for each value of `--format`. Each takes a video's chapters in order, of which there is at least one.
FORMATS: dict[str, Callable[[Sequence[Chapter]], str]] = {
    "table": _as_table,
    "json": _as_json,
    "vtt": _as_vtt,
    "youtube": _as_youtube,
}
