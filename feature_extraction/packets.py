"""One pass over a video's packets, without decoding, which refuses a file that has lost a part."""

from array import array
from dataclasses import dataclass
from itertools import dropwhile, islice
from math import nan
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from feature_extraction.containers import format_name, is_open_ended_mp4, open_video, read_packets
from feature_extraction.errors import VideoError

# These state their length in a header, so a file that ends over a second sooner has lost its tail.
STATED_LENGTH = ("mov", "matroska", "avi")
SLACK_SECONDS = 1.0
# The longest stretch of lost frames for which the last good one stands in.
MAX_LOST_SECONDS = 2.0
# Matroska's own bookkeeping between two packets is smaller than this.
MAX_OVERHEAD_BYTES = 4096
# A field lasts half a frame; a packet that lasts under this fraction of one may be a field.
FIELD_FRACTION = 0.75
FIELD_PROBE_PACKETS = 16


@dataclass(frozen=True)
class Packets:
    """The picture stream's packets, in the order of the file. Times are in ticks, and NaN where the file has none."""

    container: str
    codec: str
    tick: float  # seconds
    rate: float  # frames per second
    reorder_depth: int  # the frames by which showing lags decoding
    start: float | None  # the second on the file's clock at which its first stream starts
    # Each of these is (packets,).
    pts: np.ndarray
    dts: np.ndarray
    durations: np.ndarray  # 0 where unknown; a first field's covers the second too
    positions: np.ndarray  # bytes into the file
    sizes: np.ndarray
    is_key: np.ndarray
    is_second_field: np.ndarray
    is_shown: np.ndarray  # false for second fields, and for what an edit list hides
    # Each of these is (sound packets,).
    sound_seconds: np.ndarray
    sound_places: np.ndarray  # the picture packet that came last before it


def scan_packets(path: Path) -> Packets:
    with open_video(path) as (container, stream):
        table, sound, end = _read_tables(container, stream)
        pts, dts, durations, positions, sizes, unread_bytes, is_key, is_hidden = table.T
        if is_hidden.all():
            raise VideoError(f"{path}: holds no frames")
        _require_stated_length(path, container, stream, end)
        tick = float(stream.time_base or 1)
        rate = float(stream.guessed_rate or stream.average_rate or 25)
        is_second_field = np.zeros(len(table), bool)
        may_be_field = _may_be_field(container, stream, durations * tick)
        if may_be_field.any() and _holds_fields(path):
            is_second_field = _pair_fields(may_be_field, pts, durations, is_key.astype(bool))
            seconds = np.flatnonzero(is_second_field)
            between = pts[seconds] - pts[seconds - 1]
            durations[seconds - 1] = np.where(between > 0, between, durations[seconds - 1]) + durations[seconds]
            rate = float(stream.codec_context.framerate or rate / 2)
        packets = Packets(
            container=format_name(container),
            codec=stream.codec_context.codec.canonical_name,
            tick=tick,
            rate=rate,
            reorder_depth=stream.codec_context.reorder_depth,
            start=None if container.start_time is None else container.start_time / av.time_base,
            pts=pts,
            dts=dts,
            durations=durations,
            positions=positions,
            sizes=sizes,
            is_key=is_key.astype(bool) & ~is_second_field,
            is_second_field=is_second_field,
            is_shown=~is_hidden.astype(bool) & ~is_second_field,
            sound_seconds=sound[:, 0],
            sound_places=sound[:, 1].astype(int).clip(0),
        )
    if packets.container == "matroska":
        _require_no_hole(path, packets, unread_bytes)
    return packets


def _read_tables(container: InputContainer, stream: av.VideoStream) -> tuple[np.ndarray, np.ndarray, float]:
    """A (packets, 8) table of the picture, a (packets, 2) table of the sound, and the second at which all ends."""
    pictures = array("d")
    sounds = array("d")
    ticks = [float(other.time_base or 0) for other in container.streams]
    sound_indices = {track.index for track in container.streams.audio}
    picture_index = stream.index
    place = -1
    end = 0.0
    last_position = read_to = unread = 0
    for packet in read_packets(container):
        index = packet.stream_index
        pts = nan if packet.pts is None else packet.pts
        dts = nan if packet.dts is None else packet.dts
        stamp = dts if packet.pts is None else pts
        duration = packet.duration or 0
        position = packet.pos or 0
        size = packet.size
        # The largest run of bytes outside any packet, since the last picture. Laced packets share a position.
        if position - read_to > unread:
            unread = position - read_to
        read_to = read_to + size if position == last_position else position + size
        last_position = position
        if index == picture_index:
            pictures.extend((pts, dts, duration, position, size, unread, packet.is_keyframe, packet.is_discard))
            unread = 0
            place += 1
        elif index in sound_indices:
            sounds.extend((stamp * ticks[index], place))
        if (stamp + duration) * ticks[index] > end:
            end = (stamp + duration) * ticks[index]
    return np.array(pictures).reshape(-1, 8), np.array(sounds).reshape(-1, 2), end


def _require_stated_length(path: Path, container: InputContainer, stream: av.VideoStream, end: float) -> None:
    kind = format_name(container)
    stated = (container.duration or 0) / av.time_base
    if kind == "avi":
        # FFmpeg scales an AVI's duration to the bytes that are left, but keeps its count of frames.
        stated = float(stream.frames * (stream.time_base or 0))
    if kind not in STATED_LENGTH or stated <= end + SLACK_SECONDS:
        return
    # A fragment announces its frames before they are written.
    if not (kind == "mov" and is_open_ended_mp4(path)):
        raise VideoError(f"{path}: cut short; it should last {stated:.1f} s but ends at {end:.1f} s")


def _require_no_hole(path: Path, packets: Packets, unread_bytes: np.ndarray) -> None:
    """FFmpeg steps over damaged Matroska in silence. Unlike a true pause, that leaves bytes that no packet holds."""
    seconds = np.fmax.accumulate(packets.pts) * packets.tick
    holes = np.flatnonzero((np.diff(seconds) > MAX_LOST_SECONDS) & (unread_bytes[1:] > MAX_OVERHEAD_BYTES))
    if len(holes):
        before = holes[0]
        raise lost_stretch(path, seconds[before] - seconds[0], seconds[before + 1] - seconds[0])


def lost_stretch(path: Path, start: float, end: float) -> VideoError:
    return VideoError(
        f"{path}: the video is damaged; nothing decodes from {start:.1f} s to {end:.1f} s. "
        "Use another copy, or cut that part out"
    )


def _may_be_field(container: InputContainer, stream: av.VideoStream, seconds: np.ndarray) -> np.ndarray:
    """Which packets are short enough to be one field. Of FFmpeg's parsers, only H.264's splits a frame in two."""
    codec = stream.codec_context
    if codec.codec.canonical_name != "h264":
        return np.zeros(len(seconds), bool)
    if not codec.framerate:
        return np.full(len(seconds), format_name(container) in ("mpegts", "mpeg", "h264"))
    return (seconds > 0) & (seconds < FIELD_FRACTION / float(codec.framerate))


def _holds_fields(path: Path) -> bool:
    """Whether the first packets decode to interlaced pictures, and to fewer than one each."""
    with open_video(path) as (container, stream):
        from_key = dropwhile(lambda packet: not packet.is_keyframe, read_packets(container, stream))
        probe = list(islice(from_key, FIELD_PROBE_PACKETS))
        count = 0
        for packet in [*probe, None]:
            try:
                pictures = stream.decode(packet)
            except av.InvalidDataError:
                continue
            if not all(picture.interlaced_frame for picture in pictures):
                return False
            count += len(pictures)
    return 0 < count < len(probe)


def _pair_fields(may_be_field: np.ndarray, pts: np.ndarray, durations: np.ndarray, is_key: np.ndarray) -> np.ndarray:
    """Which packets hold the second field of the frame that the packet before them began."""
    step = np.diff(pts)
    follows = np.isnan(pts[1:]) | ((step >= 0) & (step < durations[:-1] / FIELD_FRACTION))
    starts_group = is_key[1:] & ~is_key[:-1]
    is_second = np.zeros(len(pts), bool)
    for first in np.flatnonzero(may_be_field[:-1] & may_be_field[1:] & follows & ~starts_group):
        is_second[first + 1] = not is_second[first]
    return is_second
