"""Reading the text subtitle tracks inside a video file, on the same clock as its frames."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from av.stream import Disposition, Stream
from av.subtitles.subtitle import AssSubtitle

from feature_extraction.containers import open_video, read_packets
from feature_extraction.video import VideoFile

# FFmpeg's names for the subtitle codecs that hold text, and not pictures of it.
TEXT_CODECS = ("mov_text", "subrip", "srt", "ass", "ssa", "webvtt", "text")
# The language tags that mean English, without any region.
ENGLISH_TAGS = ("en", "eng")

# In ASS, this tag turns what follows into the commands of a drawing.
_DRAWING = re.compile(rb"\{[^{}]*\\p[1-9]")
_FORCED = re.compile(r"\bforced\b", re.IGNORECASE)


class Caption(NamedTuple):
    """What is on the screen for a while, which may include lines that were said before.

    Attributes:
        start: In seconds.
        end: In seconds.
        lines: The text, from the top.
    """

    start: float
    end: float
    lines: list[str]


def find_subtitle_tracks(path: Path) -> list[int]:
    """List a video's text subtitle tracks, reading only its header.

    Forced tracks are left out, since they hold only signs and the odd foreign line.

    Args:
        path: The video file.

    Returns:
        The streams' indices in the container. English comes first, and then the default track.

    Raises:
        VideoError: If the file cannot be opened as a video.
    """
    with open_video(path) as (container, _):
        tracks = [track for track in container.streams.subtitles if _is_text(track) and not _is_forced(track)]
        return [track.index for track in sorted(tracks, key=_preference)]


def _is_text(track: Stream) -> bool:
    return track.codec_context is not None and track.codec_context.codec.canonical_name in TEXT_CODECS


def _is_forced(track: Stream) -> bool:
    return bool(track.disposition & Disposition.forced or _FORCED.match(track.metadata.get("title", "")))


def _preference(track: Stream) -> tuple[bool, bool]:
    """Give a sort key that is lowest for the track that is wanted most."""
    language = (track.language or "").lower().partition("-")[0]
    return language not in ENGLISH_TAGS, not track.disposition & Disposition.default


def read_subtitle_track(video: VideoFile, track_index: int) -> Iterator[Caption]:
    """Decode a subtitle track.

    Args:
        video: The video to read from.
        track_index: One of `find_subtitle_tracks`.

    Yields:
        The captions that are on screen at some time during the video, in file order and without styling.

    Raises:
        VideoError: If the track is damaged.
    """
    video_packets_read = 0
    with open_video(video.path) as (container, stream):
        for packet in read_packets(container, stream, container.streams[track_index]):
            if packet.stream_index != track_index:
                video_packets_read += 1
                continue
            if packet.pts is None:
                continue
            timestamp = float(packet.pts * packet.time_base)
            start = timestamp + video.clock.sound_offset(timestamp, video_packets_read)
            end = start + float((packet.duration or 0) * packet.time_base)
            lines = []
            for event in packet.decode():
                if isinstance(event, AssSubtitle) and not _DRAWING.search(event.ass):
                    lines += event.dialogue.decode(errors="replace").splitlines()
            if lines and end >= 0 and start < video.duration:
                yield Caption(max(start, 0.0), min(end, video.duration), lines)
