"""Checks that refuse a video that has lost its tail or a long stretch, which would be searched as a frozen picture."""

import re
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from feature_extraction import mp4
from feature_extraction.containers import format_name
from feature_extraction.errors import VideoError

# These containers state their duration in a header.
FORMATS_WITH_DURATION = ("mov", "matroska", "avi")
# A file that ends more than this before its stated duration has lost its tail.
DURATION_TOLERANCE_SECONDS = 1.0
# The longest stretch of lost frames for which the last good frame stands in.
MAX_LOST_SECONDS = 2.0
# In these containers, FFmpeg steps over damaged bytes without reporting them.
RESYNCING_FORMATS = ("matroska", "flv", "mpegts", "mpeg")
# A container's own bookkeeping between two packets is smaller than this, unless it is padded.
MAX_OVERHEAD_BYTES = 4096
# Padding, unlike damage, has the container's structure. In a transport stream, that is the sync byte "G" at the start
# of each cell of 188, 192 or 204 bytes. In a program stream, it is a start code or a run of stuffing bytes.
PADDING_PATTERNS = {
    "mpegts": re.compile(rb"(G.{187}){4}G|(G.{191}){4}G|(G.{203}){4}G", re.DOTALL),
    "mpeg": re.compile(rb"\x00\x00\x01[\xba-\xef]|\xff{64}"),
}
# The header of a PES (packetized elementary stream) packet that holds video and has a timestamp.
VIDEO_PES_HEADER = re.compile(rb"\x00\x00\x01\xe0..[\x80-\x8f][\x80-\xff]", re.DOTALL)
# How much of the file, past the end of the video stream, is searched for such a header.
TAIL_PROBE_BYTES = 2**22


def lost_stretch_message(path: Path, start: float, end: float) -> str:
    """Describe a stretch of video that does not decode.

    Args:
        path: The damaged file.
        start: The second at which the stretch starts.
        end: The second at which it ends.

    Returns:
        The message for a `VideoError`.
    """
    return (
        f"{path}: the video is damaged; nothing decodes from {start:.1f} s to {end:.1f} s. "
        "Use another copy, or cut that part out"
    )


def require_stated_duration(path: Path, container: InputContainer, stream: av.VideoStream, end: float) -> None:
    """Refuse a file that ends well before its header says that it does.

    Args:
        path: The file to check.
        container: The same file, open.
        stream: Its video stream.
        end: The second at which the last packet of any stream ends.

    Raises:
        VideoError: If the file was cut short. An MP4 that is still being recorded is accepted.
    """
    container_format = format_name(container)
    if container_format not in FORMATS_WITH_DURATION:
        return
    if container_format == "avi":
        # FFmpeg scales an AVI's duration to the bytes that are left, but keeps its count of frames.
        stated_duration = float(stream.frames * (stream.time_base or 0))
    else:
        stated_duration = (container.duration or 0) / av.time_base
    if stated_duration <= end + DURATION_TOLERANCE_SECONDS:
        return
    if container_format == "mov" and mp4.is_open_ended(path):
        # A fragment announces its frames before they are written.
        return
    raise VideoError(f"{path}: cut short; it should last {stated_duration:.1f} s but ends at {end:.1f} s")


def require_no_hole(
    path: Path, container_format: str, timestamps: np.ndarray, positions: np.ndarray, skipped_bytes: np.ndarray
) -> None:
    """Refuse a long gap in the video stream if, unlike a true pause, it comes with bytes that no packet holds.

    Args:
        path: The file to check.
        container_format: Its format, as `format_name` gives it.
        timestamps: (num_packets,) each video packet's presentation time in seconds, or NaN.
        positions: (num_packets,) the byte at which each starts, or 0 where that is unknown.
        skipped_bytes: (num_packets,) the longest run of bytes outside any packet, since the video packet before.

    Raises:
        VideoError: If there is such a gap, and the bytes in it are not padding.
    """
    if container_format not in RESYNCING_FORMATS:
        return
    located_packets = np.flatnonzero(~np.isnan(timestamps) & (positions > 0))
    gaps = np.flatnonzero(np.diff(timestamps[located_packets]) > MAX_LOST_SECONDS)
    for gap in gaps:
        before = located_packets[gap]
        after = located_packets[gap + 1]
        most_skipped = skipped_bytes[max(0, before - 1) : after + 1].max()
        middle_position = int(positions[before] + positions[after]) // 2
        if most_skipped > MAX_OVERHEAD_BYTES and not _is_padding(path, container_format, middle_position):
            first_timestamp = timestamps[located_packets[0]]
            start = timestamps[before] - first_timestamp
            end = timestamps[after] - first_timestamp
            raise VideoError(lost_stretch_message(path, start, end))


def require_one_recording(path: Path, container_format: str, duration: float, last_position: int) -> None:
    """Refuse a transport stream whose video goes on under another stream id, which FFmpeg takes for another track.

    Args:
        path: The file to check.
        container_format: Its format, as `format_name` gives it.
        duration: About how many seconds the video stream that was read lasts.
        last_position: The byte at which that stream's last packet starts.

    Raises:
        VideoError: If more video follows that stream's end.
    """
    if container_format != "mpegts":
        return
    # Other programmes of a broadcast may go on a little longer.
    bytes_per_second = last_position / max(duration, MAX_LOST_SECONDS)
    slack_bytes = round(bytes_per_second * MAX_LOST_SECONDS)
    tail = _read_bytes(path, last_position + slack_bytes + MAX_OVERHEAD_BYTES, TAIL_PROBE_BYTES)
    if VIDEO_PES_HEADER.search(tail):
        raise VideoError(
            f"{path}: after {duration:.1f} s it goes on with a recording from another source, which would not be "
            "searched. Use the recordings apart"
        )


def _is_padding(path: Path, container_format: str, position: int) -> bool:
    """Tell whether the bytes around a position look like the container's padding."""
    if container_format not in PADDING_PATTERNS:
        return False
    sample = _read_bytes(path, max(0, position - MAX_OVERHEAD_BYTES // 2), MAX_OVERHEAD_BYTES)
    return PADDING_PATTERNS[container_format].search(sample) is not None


def _read_bytes(path: Path, start: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(size)
