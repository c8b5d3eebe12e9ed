"""One pass over a video's packets, without decoding them, to learn their timestamps and what each holds."""

from array import array
from dataclasses import dataclass
from itertools import dropwhile, islice
from math import nan
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from feature_extraction.containers import format_name, open_video, read_packets
from feature_extraction.damage import require_no_hole, require_one_recording, require_stated_duration
from feature_extraction.errors import VideoError

# Frames per second of a stream for which FFmpeg can give no rate.
DEFAULT_FRAME_RATE = 25
# A field of interlaced video lasts half a frame. A packet that lasts under this fraction of a frame may be a field.
FIELD_FRACTION = 0.75
# This many packets are decoded to find out whether they hold fields or whole frames.
FIELD_PROBE_PACKETS = 16
# In these containers, any packet of an H.264 stream that states no frame rate may be a field.
FORMATS_WITH_FIELD_PACKETS = ("mpegts", "mpeg", "h264")


@dataclass(frozen=True)
class Packets:
    """The packets of a file's video stream, in file order, and the timing of its sound.

    Attributes:
        container_format: The file's format, as `format_name` gives it.
        codec: FFmpeg's name for the video codec.
        time_base: The seconds per tick of `pts`, `dts` and `durations`.
        frame_rate: The nominal frames per second.
        reorder_depth: The number of frames by which presentation lags decoding.
        start_time: The second, on the file's clock, at which its first stream starts. None if unknown.
        pts: (num_packets,) presentation timestamps in ticks, or NaN where the file has none.
        dts: (num_packets,) decoding timestamps in ticks, or NaN where the file has none.
        durations: (num_packets,) in ticks, or 0 where unknown. That of a first field covers the second too.
        positions: (num_packets,) bytes from the start of the file, or 0 where unknown.
        sizes: (num_packets,) in bytes.
        is_key: (num_packets,) whether the packet starts a key frame.
        is_second_field: (num_packets,) whether it completes the interlaced frame that the packet before it began.
        is_shown: (num_packets,) whether it counts as a frame. Second fields, and what an edit list hides, do not.
        sound_timestamps: (num_sound_packets,) in seconds on the file's clock, or NaN.
        packet_before_sound: (num_sound_packets,) the index of the video packet that is stored last before each
            sound packet, or 0 if there is none.
    """

    container_format: str
    codec: str
    time_base: float
    frame_rate: float
    reorder_depth: int
    start_time: float | None
    pts: np.ndarray
    dts: np.ndarray
    durations: np.ndarray
    positions: np.ndarray
    sizes: np.ndarray
    is_key: np.ndarray
    is_second_field: np.ndarray
    is_shown: np.ndarray
    sound_timestamps: np.ndarray
    packet_before_sound: np.ndarray


class _VideoColumns(NamedTuple):
    """What the demuxer says of each video packet, as float64 arrays of shape (num_packets,). Flags are 0 or 1."""

    pts: np.ndarray
    dts: np.ndarray
    durations: np.ndarray
    positions: np.ndarray
    sizes: np.ndarray
    skipped_bytes: np.ndarray  # the longest run of bytes outside any packet, since the video packet before
    key_flags: np.ndarray
    discard_flags: np.ndarray


class _SoundColumns(NamedTuple):
    """What the demuxer says of each sound packet, as float64 arrays of shape (num_sound_packets,)."""

    timestamps: np.ndarray
    packet_before: np.ndarray  # -1 before the first video packet


def scan_packets(path: Path) -> Packets:
    """Read every packet of a video file, and check that none of the video is missing.

    Args:
        path: The video file.

    Returns:
        The timestamps and flags of its packets.

    Raises:
        VideoError: If the file cannot be read, holds no frames, was cut short or has lost a long stretch.
    """
    with open_video(path) as (container, stream):
        video, sound, end = _demux(container, stream)
        container_format = format_name(container)
        time_base = float(stream.time_base or 1)
        frame_rate = float(stream.guessed_rate or stream.average_rate or DEFAULT_FRAME_RATE)
        num_packets = len(video.pts)
        is_key = video.key_flags.astype(bool)
        is_hidden = video.discard_flags.astype(bool)

        if is_hidden.all():
            raise VideoError(f"{path}: holds no frames")
        require_stated_duration(path, container, stream, end)
        require_no_hole(path, container_format, video.pts * time_base, video.positions, video.skipped_bytes)
        require_one_recording(path, container_format, num_packets / frame_rate, int(video.positions.max()))

        durations = video.durations
        is_second_field = np.zeros(num_packets, bool)
        may_be_field = _may_be_field(container_format, stream, durations * time_base)
        if may_be_field.any() and _holds_fields(path):
            is_second_field = _find_second_fields(may_be_field, video.pts, durations, is_key)
            durations = _merge_field_durations(durations, video.pts, is_second_field)
            frame_rate = float(stream.codec_context.framerate or frame_rate / 2)

        return Packets(
            container_format=container_format,
            codec=stream.codec_context.codec.canonical_name,
            time_base=time_base,
            frame_rate=frame_rate,
            reorder_depth=stream.codec_context.reorder_depth,
            start_time=None if container.start_time is None else container.start_time / av.time_base,
            pts=video.pts,
            dts=video.dts,
            durations=durations,
            positions=video.positions,
            sizes=video.sizes,
            is_key=is_key & ~is_second_field,
            is_second_field=is_second_field,
            is_shown=~is_hidden & ~is_second_field,
            sound_timestamps=sound.timestamps,
            packet_before_sound=sound.packet_before.astype(int).clip(0),
        )


def _demux(container: InputContainer, stream: av.VideoStream) -> tuple[_VideoColumns, _SoundColumns, float]:
    """Tabulate the video and sound packets, and find the second at which the last packet of any stream ends."""
    # The loop runs for every packet of the file, so it calls no helpers and appends to flat arrays.
    video_values = array("d")
    sound_values = array("d")
    time_bases = [float(any_stream.time_base or 0) for any_stream in container.streams]
    sound_indices = {track.index for track in container.streams.audio}
    video_index = stream.index
    last_video_packet = -1
    end = 0.0
    last_position = 0
    read_up_to = 0
    skipped_bytes = 0
    for packet in read_packets(container):
        stream_index = packet.stream_index
        pts = nan if packet.pts is None else packet.pts
        dts = nan if packet.dts is None else packet.dts
        timestamp = dts if packet.pts is None else pts
        duration = packet.duration or 0
        position = packet.pos or last_position
        size = packet.size

        if position - read_up_to > skipped_bytes:
            skipped_bytes = position - read_up_to
        if position == last_position:
            # Packets that are stored as a group share a position.
            read_up_to += size
        else:
            read_up_to = position + size
        last_position = position

        if stream_index == video_index:
            row = (pts, dts, duration, packet.pos or 0, size, skipped_bytes, packet.is_keyframe, packet.is_discard)
            video_values.extend(row)
            skipped_bytes = 0
            last_video_packet += 1
        elif stream_index in sound_indices:
            sound_values.extend((timestamp * time_bases[stream_index], last_video_packet))

        packet_end = (timestamp + duration) * time_bases[stream_index]
        if packet_end > end:
            end = packet_end

    video_table = np.array(video_values).reshape(-1, len(_VideoColumns._fields))
    sound_table = np.array(sound_values).reshape(-1, len(_SoundColumns._fields))
    return _VideoColumns(*video_table.T), _SoundColumns(*sound_table.T), end


def _may_be_field(container_format: str, stream: av.VideoStream, packet_seconds: np.ndarray) -> np.ndarray:
    """Mark the packets that are short enough to be one field of an interlaced frame."""
    codec_context = stream.codec_context
    if codec_context.codec.canonical_name != "h264":
        # Of FFmpeg's parsers, only H.264's splits a frame in two.
        return np.zeros(len(packet_seconds), bool)
    if not codec_context.framerate:
        return np.full(len(packet_seconds), container_format in FORMATS_WITH_FIELD_PACKETS)
    max_field_seconds = FIELD_FRACTION / float(codec_context.framerate)
    return (packet_seconds > 0) & (packet_seconds < max_field_seconds)


def _holds_fields(path: Path) -> bool:
    """Tell whether the first packets decode to interlaced pictures, and to fewer pictures than packets."""
    with open_video(path) as (container, stream):
        from_first_key = dropwhile(lambda packet: not packet.is_keyframe, read_packets(container, stream))
        probe_packets = list(islice(from_first_key, FIELD_PROBE_PACKETS))
        num_pictures = 0
        # None flushes the decoder.
        for packet in [*probe_packets, None]:
            try:
                pictures = stream.decode(packet)
            except av.FFmpegError:
                continue
            if not all(picture.interlaced_frame for picture in pictures):
                return False
            num_pictures += len(pictures)
    return 0 < num_pictures < len(probe_packets)


def _find_second_fields(
    may_be_field: np.ndarray, pts: np.ndarray, durations: np.ndarray, is_key: np.ndarray
) -> np.ndarray:
    """Mark the packets that hold the second field of the frame that the packet before them began."""
    # Element i of each of these is about packets i and i + 1.
    pts_steps = np.diff(pts)
    follows_directly = np.isnan(pts[1:]) | ((pts_steps >= 0) & (pts_steps < durations[:-1] / FIELD_FRACTION))
    starts_gop = is_key[1:] & ~is_key[:-1]
    may_be_pair = may_be_field[:-1] & may_be_field[1:] & follows_directly & ~starts_gop

    is_second_field = np.zeros(len(pts), bool)
    for first in np.flatnonzero(may_be_pair):
        is_second_field[first + 1] = not is_second_field[first]
    return is_second_field


def _merge_field_durations(durations: np.ndarray, pts: np.ndarray, is_second_field: np.ndarray) -> np.ndarray:
    """Give each first field the duration of its whole frame."""
    second_fields = np.flatnonzero(is_second_field)
    first_fields = second_fields - 1
    pts_steps = pts[second_fields] - pts[first_fields]
    first_durations = np.where(pts_steps > 0, pts_steps, durations[first_fields])
    merged = durations.copy()
    merged[first_fields] = first_durations + durations[second_fields]
    return merged
