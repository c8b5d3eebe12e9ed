"""One pass over a video's packets, without decoding, to learn their times and what each holds."""

from array import array
from dataclasses import dataclass
from itertools import dropwhile, islice
from math import nan
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from feature_extraction.containers import format_name, open_video, read_packets
from feature_extraction.damage import require_no_hole, require_one_recording, require_stated_length
from feature_extraction.errors import VideoError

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
    positions: np.ndarray  # bytes into the file, or 0 where unknown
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
        pts, dts, durations, positions, sizes, unread_bytes, key_flags, is_hidden = table.T
        is_key = key_flags.astype(bool)
        if is_hidden.all():
            raise VideoError(f"{path}: holds no frames")
        require_stated_length(path, container, stream, end)
        tick = float(stream.time_base or 1)
        require_no_hole(path, format_name(container), pts * tick, positions, unread_bytes)
        rate = float(stream.guessed_rate or stream.average_rate or 25)
        require_one_recording(path, format_name(container), len(table) / rate, int(positions.max()))
        is_second_field = np.zeros(len(table), bool)
        may_be_field = _may_be_field(container, stream, durations * tick)
        if may_be_field.any() and _holds_fields(path):
            is_second_field = _pair_fields(may_be_field, pts, durations, is_key)
            firsts = np.flatnonzero(is_second_field) - 1
            between = pts[firsts + 1] - pts[firsts]
            durations[firsts] = np.where(between > 0, between, durations[firsts]) + durations[firsts + 1]
            rate = float(stream.codec_context.framerate or rate / 2)
        return Packets(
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
            is_key=is_key & ~is_second_field,
            is_second_field=is_second_field,
            is_shown=~is_hidden.astype(bool) & ~is_second_field,
            sound_seconds=sound[:, 0],
            sound_places=sound[:, 1].astype(int).clip(0),
        )


def _read_tables(container: InputContainer, stream: av.VideoStream) -> tuple[np.ndarray, np.ndarray, float]:
    """A (packets, 8) table of the picture, a (packets, 2) table of the sound, and the second at which all ends."""
    pictures = array("d")
    sounds = array("d")
    ticks = [float(other.time_base or 0) for other in container.streams]
    sound_indices = {track.index for track in container.streams.audio}
    picture_index = stream.index
    place = -1
    end = 0.0
    last_position = 0
    read_to = 0
    unread = 0
    for packet in read_packets(container):
        index = packet.stream_index
        pts = nan if packet.pts is None else packet.pts
        dts = nan if packet.dts is None else packet.dts
        stamp = dts if packet.pts is None else pts
        duration = packet.duration or 0
        position = packet.pos or last_position
        size = packet.size
        # The largest run of bytes outside any packet, since the last picture. Packets of a group share a position.
        if position - read_to > unread:
            unread = position - read_to
        read_to = read_to + size if position == last_position else position + size
        last_position = position
        if index == picture_index:
            pictures.extend((pts, dts, duration, packet.pos or 0, size, unread, packet.is_keyframe, packet.is_discard))
            unread = 0
            place += 1
        elif index in sound_indices:
            sounds.extend((stamp * ticks[index], place))
        if (stamp + duration) * ticks[index] > end:
            end = (stamp + duration) * ticks[index]
    return np.array(pictures).reshape(-1, 8), np.array(sounds).reshape(-1, 2), end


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
            except av.FFmpegError:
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
