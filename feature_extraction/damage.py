"""Refusing a video that has lost its tail, or a long stretch, rather than searching a frozen picture."""

import re
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from feature_extraction import mp4
from feature_extraction.containers import format_name
from feature_extraction.errors import VideoError

# These state their length in a header, so a file that ends over a second sooner has lost its tail.
STATED_LENGTH = ("mov", "matroska", "avi")
SLACK_SECONDS = 1.0
# The longest stretch of lost frames for which the last good one stands in.
MAX_LOST_SECONDS = 2.0
# In these, FFmpeg steps over damaged bytes in silence.
RESYNCING = ("matroska", "flv", "mpegts", "mpeg")
# A container's own bookkeeping between two packets is smaller than this, unless it is padded.
MAX_OVERHEAD_BYTES = 4096
# Padding, unlike damage, has the container's marks: a byte that starts each cell of a fixed size, or a start code.
PADDING_MARKS = {
    "mpegts": re.compile(rb"(G.{187}){4}G|(G.{191}){4}G|(G.{203}){4}G", re.DOTALL),
    "mpeg": re.compile(rb"\x00\x00\x01[\xba-\xef]|\xff{64}"),
}
# The header of a PES packet of picture, with a time stamp.
PICTURE_PACKET_START = re.compile(rb"\x00\x00\x01\xe0..[\x80-\x8f][\x80-\xff]", re.DOTALL)
TAIL_PROBE_BYTES = 2**22


def lost_stretch(path: Path, start: float, end: float) -> VideoError:
    return VideoError(
        f"{path}: the video is damaged; nothing decodes from {start:.1f} s to {end:.1f} s. "
        "Use another copy, or cut that part out"
    )


def require_stated_length(path: Path, container: InputContainer, stream: av.VideoStream, end: float) -> None:
    """`end` is the second at which the last packet of any stream ends."""
    kind = format_name(container)
    stated = (container.duration or 0) / av.time_base
    if kind == "avi":
        # FFmpeg scales an AVI's duration to the bytes that are left, but keeps its count of frames.
        stated = float(stream.frames * (stream.time_base or 0))
    if kind not in STATED_LENGTH or stated <= end + SLACK_SECONDS:
        return
    # A fragment announces its frames before they are written.
    if not (kind == "mov" and mp4.is_open_ended(path)):
        raise VideoError(f"{path}: cut short; it should last {stated:.1f} s but ends at {end:.1f} s")


def require_no_hole(path: Path, kind: str, seconds: np.ndarray, positions: np.ndarray, unread: np.ndarray) -> None:
    """Refuse a long gap in the picture if, unlike a true pause, it comes with bytes that no packet holds.

    Args:
        path: The file.
        kind: Its container.
        seconds: (packets,) each picture packet's stamp, or NaN.
        positions: (packets,) the byte at which each starts, or 0.
        unread: (packets,) the longest run of bytes outside any packet, since the picture packet before.
    """
    if kind not in RESYNCING:
        return
    stamped = np.flatnonzero(~np.isnan(seconds) & (positions > 0))
    for gap in np.flatnonzero(np.diff(seconds[stamped]) > MAX_LOST_SECONDS):
        before, after = stamped[gap : gap + 2]
        middle = int(positions[before] + positions[after]) // 2
        if unread[max(0, before - 1) : after + 1].max() > MAX_OVERHEAD_BYTES and not _is_padding(path, kind, middle):
            zero = seconds[stamped[0]]
            raise lost_stretch(path, seconds[before] - zero, seconds[after] - zero)


def require_one_recording(path: Path, kind: str, seconds: float, last_position: int) -> None:
    """Refuse a transport stream whose picture goes on under another stream id, which FFmpeg takes for another track.

    Args:
        path: The file.
        kind: Its container.
        seconds: About how long the picture that was read lasts.
        last_position: The byte at which its last packet starts.
    """
    if kind != "mpegts":
        return
    # Other programmes of a broadcast may go on a little longer.
    slack = round(last_position / max(seconds, MAX_LOST_SECONDS) * MAX_LOST_SECONDS)
    with path.open("rb") as file:
        file.seek(last_position + slack + MAX_OVERHEAD_BYTES)
        if PICTURE_PACKET_START.search(file.read(TAIL_PROBE_BYTES)):
            raise VideoError(
                f"{path}: after {seconds:.1f} s it goes on with a recording from another source, which would not be "
                "searched. Use the recordings apart"
            )


def _is_padding(path: Path, kind: str, position: int) -> bool:
    if kind not in PADDING_MARKS:
        return False
    with path.open("rb") as file:
        file.seek(max(0, position - MAX_OVERHEAD_BYTES // 2))
        return PADDING_MARKS[kind].search(file.read(MAX_OVERHEAD_BYTES)) is not None
