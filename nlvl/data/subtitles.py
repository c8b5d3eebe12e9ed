"""Reading SRT and WebVTT files, and finding the one that belongs to a video."""

import html
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from feature_extraction.errors import InputError, join_names
from feature_extraction.files import read_text
from feature_extraction.names import NameIndex, normalize_id, path_parts, without_suffix
from feature_extraction.subtitle_tracks import Caption
from feature_extraction.transcript import Cue
from nlvl.data.telemetry import is_telemetry
from nlvl.data.times import parse_seconds

log = logging.getLogger(__name__)

SUFFIXES = (".srt", ".vtt")
# A rolling caption follows the one that it repeats within this time, and repeats at most so many lines.
ROLLING_GAP_SECONDS = 0.1
MAX_ROLLED_LINES = 4
# Between two rolling captions, YouTube shows the line that stays for less than this.
FLASH_SECONDS = 0.05
# Of the cues with bad timings in one file, this many get a warning each.
MAX_WARNINGS = 10
# The word WEBVTT belongs on the first line, but is looked for in this many.
WEBVTT_WITHIN_LINES = 5

_TIMING = re.compile(r"\s*(?P<start>\S+?)\s*-->\s*(?P<end>\S+)")
# These also find a damaged timing, whose text would otherwise join the cue before it.
_ARROW_BY_A_TIME = re.compile(r"\s*(-?\d+:\d\S*\s*[-\N{EN DASH}\N{EM DASH}]+\s?>|\S*\s*-->\s*-?\d+:\d)")
_TWO_TIMES = re.compile(r"\s*-?\d+:\d\d:\d\d[.,]\d+\W+\d+:\d\d:\d\d")
# The last colon of 00:00:01:500.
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
# The start of a WebVTT block that is not a cue.
_NOT_A_CUE = re.compile(r"\n\s*\n\ufeff?(?:NOTE|STYLE|REGION|WEBVTT)\b")
# The language in a file's name, as in talk.en.vtt or talk.pt-BR.srt.
_LANGUAGE = re.compile(r"\.[a-z]{2,3}(-[\w-]+)?$")
_ENGLISH = re.compile(r"\.eng?[.-]")


def read_subtitles(path: Path) -> list[Cue]:
    """Read an SRT or WebVTT file. A cue with a bad timing is left out with a warning.

    Args:
        path: The file. Its format is recognized by its content.

    Returns:
        The cues in order of time, without markup, and without the lines that rolling captions repeat. An empty file,
        or a camera's telemetry, has none.

    Raises:
        InputError: If the file cannot be read, or is neither SRT nor WebVTT.
    """
    text = read_text(path)
    if not text.strip():
        return []
    lines = text.split("\n")
    is_webvtt = any(line.strip().upper().startswith("WEBVTT") for line in lines[:WEBVTT_WITHIN_LINES])
    if not is_webvtt and not any(_ARROW_BY_A_TIME.match(line) for line in lines):
        raise InputError(f"{path}:1: not SRT or WebVTT; no line reads like 00:00:01,000 --> 00:00:04,000")

    captions, errors = _parse_captions(lines, path)
    if _holds_telemetry(captions):
        log.warning("%s: holds a camera's readings, not speech, and is not used as a transcript", path)
        return []
    for error in errors[:MAX_WARNINGS]:
        log.warning("%s; this cue is left out", error)
    if len(errors) > MAX_WARNINGS:
        log.warning("%s: %d more cues with bad timings are left out", path, len(errors) - MAX_WARNINGS)
    captions.sort(key=lambda caption: caption.start)
    return _without_repeats(captions)


def cues_of_track(captions: Iterable[Caption]) -> list[Cue]:
    """Make cues of a subtitle track, as `read_subtitles` does of a file.

    Args:
        captions: Those of a track inside a video, in any order.

    Returns:
        The cues in order of time. A camera's telemetry has none.
    """
    cleaned = [caption._replace(lines=_spoken_lines(caption.lines)) for caption in captions]
    if _holds_telemetry(cleaned):
        return []
    return _without_repeats(sorted(cleaned, key=lambda caption: caption.start))


def _holds_telemetry(captions: Sequence[Caption]) -> bool:
    return is_telemetry([" ".join(caption.lines) for caption in captions if caption.lines])


def _parse_captions(lines: list[str], path: Path) -> tuple[list[Caption], list[InputError]]:
    """Parse the captions that have sound timings, and collect the errors of the others."""
    captions = []
    errors = []
    for index, body in _blocks(lines):
        try:
            start, end = _parse_timing(lines[index], f"{path}:{index + 1}")
        except InputError as error:
            errors.append(error)
        else:
            captions.append(Caption(start, end, _spoken_lines(body)))
    return captions, errors


def _blocks(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Give the index of each timing line, and the lines after it, without the next cue's number or name."""
    timings = [index for index, line in enumerate(lines) if _ARROW_BY_A_TIME.match(line) or _TWO_TIMES.match(line)]
    if not timings:
        return
    # What comes before the first timing shows whether cues are numbered, and whether a blank follows every line.
    opening = "\n".join(lines[: timings[0]]).rstrip().split("\n")
    is_numbered = opening[-1].strip().isdecimal()
    is_double_spaced = is_numbered and len(opening) < timings[0]

    for index, next_index in pairwise(timings):
        body = lines[index + 1 : next_index]
        if is_double_spaced:
            filled_lines = [line for line in body if line.strip()]
            if filled_lines and filled_lines[-1].strip().isdecimal():
                body = filled_lines
        if _ends_with_identifier(body, is_numbered):
            body = body[:-1]
        yield index, body
    yield timings[-1], lines[timings[-1] + 1 :]


def _ends_with_identifier(body: Sequence[str], is_numbered: bool) -> bool:
    """Tell whether the line just before a timing is that cue's number or name, and not the last words of this one."""
    if not body:
        return False
    follows_blank = len(body) > 1 and not body[-2].strip()
    if body[-1].strip().isdecimal():
        return is_numbered or follows_blank
    if not follows_blank:
        return False
    # A line of spaces that comes before any words is part of the cue, and does not end it.
    return body[-2] == "" or any(line.strip() for line in body[:-2])


def _parse_timing(line: str, where: str) -> tuple[float, float]:
    """Read the start and the end, in seconds, from a line such as "00:00:01,000 --> 00:00:04,000"."""
    timing = _TIMING.match(line)
    if not timing:
        raise InputError(f"{where}: expected START --> END, found {line!r:.60}")
    if timing["start"].startswith("-"):
        raise InputError(f"{where}: the cue starts at {timing['start']}, before the video")
    start = parse_seconds(_COLON_BEFORE_MILLISECONDS.sub(".", timing["start"]), where, "start")
    end = parse_seconds(_COLON_BEFORE_MILLISECONDS.sub(".", timing["end"]), where, "end")
    if end < start:
        raise InputError(f"{where}: the cue ends at {end:g} s, before its start at {start:g} s")
    return start, end


def _spoken_lines(body: Sequence[str]) -> list[str]:
    """Clean a cue's lines of markup, of blank lines and of any WebVTT comment after them."""
    text = _NOT_A_CUE.split("\n" + "\n".join(body))[0]
    lines = []
    for line in _LINE_BREAK.split(text):
        words = html.unescape(_MARKUP.sub("", line)).split()
        if words:
            lines.append(" ".join(words))
    return lines


def _without_repeats(captions: Sequence[Caption]) -> list[Cue]:
    """Make a cue of each caption's new lines. One that only repeats prolongs the last cue, unless the captions roll."""
    is_rolling = any(
        caption.end - caption.start < FLASH_SECONDS and _count_repeated_lines(previous.lines, caption.lines) > 0
        for previous, caption in pairwise(captions)
    )
    cues: list[Cue] = []
    shown_lines: list[str] = []
    previous_end = 0.0
    for start, end, lines in captions:
        follows_at_once = start - previous_end < ROLLING_GAP_SECONDS
        num_repeated = _count_repeated_lines(shown_lines, lines) if follows_at_once else 0
        if new_lines := lines[num_repeated:]:
            cues.append(Cue(start, end, " ".join(new_lines)))
        elif lines and not is_rolling:
            cues[-1] = cues[-1]._replace(end=max(end, cues[-1].end))
        if lines:
            shown_lines = lines
        previous_end = end
    return cues


def _count_repeated_lines(shown_lines: Sequence[str], lines: Sequence[str]) -> int:
    """Count how many of a caption's first lines were the last ones shown."""
    max_repeated = min(len(shown_lines), len(lines), MAX_ROLLED_LINES)
    for num_repeated in range(max_repeated, 0, -1):
        if lines[:num_repeated] == shown_lines[-num_repeated:]:
            return num_repeated
    return 0


def is_subtitle_file(path: Path) -> bool:
    """Tell a subtitle file by its suffix.

    Args:
        path: Any path.

    Returns:
        True for SRT and WebVTT.
    """
    return path.suffix.lower() in SUFFIXES


def subtitle_files(folder: Path, deep: bool = True) -> dict[str, Path]:
    """List the subtitle files in a folder, leaving out hidden ones.

    Args:
        folder: Where to look.
        deep: Whether to look in its subfolders too.

    Returns:
        The files by their path from `folder` without the suffix ("day1/talk.en"), and also without the language and
        any video suffix ("day1/talk"). Where several files share the shorter name, one that has no language in its
        name has it, and otherwise English comes first.
    """
    files: dict[str, Path] = {}
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if deep and not name.startswith(".")]
        for name in sorted(names, key=_english_first):
            if name.startswith(".") or not name.lower().endswith(SUFFIXES):
                continue
            path = Path(parent, name)
            stem = Path(parent, path.stem).relative_to(folder).as_posix()
            files[stem] = path
            video_name = without_suffix(_LANGUAGE.sub("", stem))
            files.setdefault(video_name, path)
    return files


def _english_first(name: str) -> tuple[int, str]:
    return (0 if _ENGLISH.search(name) else 1), name


def subtitles_beside(video: Path) -> Path | None:
    """Find a video's subtitles in its own folder.

    Args:
        video: The video file.

    Returns:
        The subtitle file of the same name, which may add a language, or None if there is none.
    """
    return subtitle_files(video.parent, deep=False).get(video.stem)


def transcripts_in(folder: Path, videos: Iterable[str]) -> dict[str, list[Cue]]:
    """Read the transcripts of some videos.

    Args:
        folder: Where the subtitle files are, at any depth.
        videos: The videos' names in the annotations.

    Returns:
        The cues of each video that has a subtitle file.

    Raises:
        InputError: If there is no such folder, a file cannot be read, or it is unclear which file is which video's.
    """
    return {video: read_subtitles(file) for video, file in subtitle_files_of(folder, videos).items()}


def subtitle_files_of(folder: Path, videos: Iterable[str]) -> dict[str, Path]:
    """Find the subtitle files of some videos.

    Args:
        folder: Where they are, at any depth.
        videos: The videos' names in the annotations.

    Returns:
        The file of each video that has one.

    Raises:
        InputError: If there is no such folder, or it is unclear which file is which video's.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder of transcripts")
    files = subtitle_files(folder)
    names = NameIndex(files, by_file=True)

    videos_by_transcript: dict[str, list[str]] = {}
    for video in dict.fromkeys(videos):
        matches = names.matches(video)
        if len(matches) > 1:
            raise InputError(f"{folder}: the transcript of {video} could be {' or '.join(matches)}")
        if matches:
            videos_by_transcript.setdefault(matches[0], []).append(video)

    file_by_video = {}
    for transcript, matching_videos in videos_by_transcript.items():
        for video in _owners(transcript, matching_videos, folder):
            file_by_video[video] = files[transcript]
    return file_by_video


def _owners(transcript: str, videos: list[str], folder: Path) -> list[str]:
    """Choose which of the videos that match one transcript it belongs to: c.vtt is not both day1/c and day2/c."""
    if len({normalize_id(video) for video in videos}) == 1:
        return videos
    if owners := [video for video in videos if len(path_parts(video)) <= len(path_parts(transcript))]:
        return owners
    raise InputError(
        f"{folder}: the transcript {transcript} could be that of {join_names(videos)}; put it in its folder"
    )
