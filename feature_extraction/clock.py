"""Working out when each frame is shown, from the timestamps of its packets.

There are two clocks. The file's clock is what its timestamps say. The player's clock starts at zero where a player
starts, and is the one that the rest of nlvl uses.

The clock of a broadcast or DVD stream may wrap around, start again or leap ahead, and players carry straight on, so
such jumps are taken out. In other containers a leap ahead is a true pause, as in a screen recording, and stays.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from feature_extraction.packets import Packets

# MPEG transport and program streams, whose clock may jump.
DISCONTINUOUS_FORMATS = ("mpegts", "mpeg")
# Their clock counts 90 kHz in 33 bits.
WRAP_TICKS = 2**33
WRAP_SECONDS = WRAP_TICKS / 90_000
# The smallest steps that the ffmpeg program takes for a jump of the clock.
FORWARD_JUMP_SECONDS = 10.0
BACKWARD_JUMP_SECONDS = 0.1
# Rebuilt times that all stay this close to a constant frame rate are replaced by that rate's times.
CONSTANT_RATE_TOLERANCE_SECONDS = 0.1
# A frame's index in file order and its index in presentation order differ by at most this.
MAX_REORDER = 16
# How far a recording's sound may start before its picture, or end after it.
SOUND_MARGIN_SECONDS = 1.0
# FFmpeg may hand over a recording's first sound this many frames before its first picture.
SOUND_LEAD_FRAMES = 4
# The duration is rounded to microseconds.
DURATION_DECIMALS = 6


class Segment(NamedTuple):
    """A stretch of the video through which the file's clock runs without a jump.

    Attributes:
        start: In seconds on the player's clock.
        end: In seconds on the player's clock.
        offset: The seconds to add to the file's clock to get the player's.
    """

    start: float
    end: float
    offset: float


@dataclass(frozen=True)
class Clock:
    """The times of a video's frames on the player's clock. Frames are numbered in presentation order.

    Attributes:
        times: (num_frames,) the ascending seconds at which the frames come on screen.
        duration: The second at which the last frame leaves it.
        frame_packets: (num_frames,) the index of each frame's packet. Unless `has_timestamps`, frames can be told
            apart only by the order in which they leave the decoder.
        shown_packets: (num_frames,) the same indices, ascending.
        has_timestamps: Whether every frame has a presentation timestamp that can be trusted.
        segments: The stretches between the jumps of the file's clock, in order.
        can_jump: Whether the container is one of `DISCONTINUOUS_FORMATS`.
    """

    times: np.ndarray
    duration: float
    frame_packets: np.ndarray
    shown_packets: np.ndarray
    has_timestamps: bool
    segments: list[Segment]
    can_jump: bool

    def sound_offset(self, timestamp: float, video_packets_read: int) -> float:
        """Find the offset that puts a sound packet on the player's clock.

        Joined recordings may have the same timestamps, so the packet's position in the file decides between them.

        Args:
            timestamp: The packet's second on the file's clock.
            video_packets_read: How many video packets are stored before it.

        Returns:
            The seconds to add to `timestamp`.
        """
        frames_read = int(np.searchsorted(self.shown_packets, video_packets_read))
        nearby_frame = min(frames_read + SOUND_LEAD_FRAMES, len(self.times) - 1)
        expected_time = self.times[nearby_frame]

        starts, ends, offsets = np.array(self.segments).T
        if self.can_jump:
            num_wraps = np.round((expected_time - timestamp - offsets) / WRAP_SECONDS)
            offsets = offsets + num_wraps * WRAP_SECONDS
        candidate_times = timestamp + offsets

        is_outside = (candidate_times < starts - SOUND_MARGIN_SECONDS) | (candidate_times > ends + SOUND_MARGIN_SECONDS)
        starts_later = starts > expected_time
        distances = np.abs(candidate_times - expected_time)
        # Prefer a segment that the sound falls in, then one that has begun, then the nearest. The last key leads.
        best_segment = np.lexsort((distances, starts_later, is_outside))[0]
        return float(offsets[best_segment])


@dataclass(frozen=True)
class _StoredFrames:
    """The frames in file order, as arrays of shape (num_frames,). Times are seconds on the file's clock, or NaN."""

    pts: np.ndarray
    dts: np.ndarray
    durations: np.ndarray
    is_key: np.ndarray


class _Sound(NamedTuple):
    """The sound packets in file order, as arrays of shape (num_sound_packets,)."""

    timestamps: np.ndarray  # seconds on the file's clock
    frame_before: np.ndarray  # the index, in `_StoredFrames`, of the frame that is stored last before it


def read_clock(packets: Packets) -> Clock:
    """Put a video's frames on the player's clock.

    Args:
        packets: The video's packets, from `scan_packets`.

    Returns:
        The time of each frame, and what is needed to put the sound on the same clock.
    """
    can_jump = packets.container_format in DISCONTINUOUS_FORMATS
    shown_packets = np.flatnonzero(packets.is_shown)
    frames = _stored_frames(packets, shown_packets, can_jump)
    frame_before_sound = np.searchsorted(shown_packets, packets.packet_before_sound, side="right") - 1
    sound = _Sound(packets.sound_timestamps, frame_before_sound.clip(0))

    # In file order: split the frames where the clock jumps, and shift each part to follow the one before it.
    has_timestamps = _has_timestamps(frames, packets)
    dts_goes_back = _goes_back(frames.dts)
    parts = _split_at_jumps(frames, sound, can_jump)
    if not has_timestamps:
        frames = _rebuild_timestamps(frames, parts, packets)
    stored_shifts = _shifts_to_join(frames, parts)
    sound_times = np.sort(sound.timestamps + stored_shifts[sound.frame_before])

    # In presentation order: start at zero, and close the jumps that show in this order alone.
    order = np.argsort(frames.pts + stored_shifts, kind="stable")
    pts = frames.pts[order]
    shifts = stored_shifts[order]
    durations = frames.durations[order]
    origin = _playback_origin(pts[0] + shifts[0], packets.start_time, sound_times, can_jump)
    if can_jump:
        shifts = shifts - _accumulated_jumps(pts + shifts, durations, sound_times)
    times = pts + shifts - origin
    duration = times[-1] + durations[-1]

    is_rebuilt = not has_timestamps or dts_goes_back or shifts.any()
    constant_rate_times = np.arange(len(times)) / packets.frame_rate
    if is_rebuilt and np.abs(times - constant_rate_times).max() < CONSTANT_RATE_TOLERANCE_SECONDS:
        times = constant_rate_times
        duration = times[-1] + 1 / packets.frame_rate

    return Clock(
        times=times,
        duration=round(float(duration), DURATION_DECIMALS),
        frame_packets=shown_packets[order],
        shown_packets=shown_packets,
        has_timestamps=has_timestamps,
        segments=_find_segments(times, pts, shifts, duration),
        can_jump=can_jump,
    )


def _stored_frames(packets: Packets, shown_packets: np.ndarray, can_jump: bool) -> _StoredFrames:
    """Convert the shown packets' ticks to seconds, undoing any wrap-around of the clock."""
    pts_ticks = packets.pts[shown_packets]
    dts_ticks = packets.dts[shown_packets]
    if can_jump:
        pts_ticks = _unwrap(pts_ticks)
        dts_ticks = _unwrap(dts_ticks)
    pts = pts_ticks * packets.time_base
    dts = dts_ticks * packets.time_base
    if can_jump:
        # The two were unwrapped apart, and may have ended up whole periods from each other.
        num_wraps = np.nan_to_num(np.round((pts - dts) / WRAP_SECONDS))
        dts += num_wraps * WRAP_SECONDS
    duration_ticks = packets.durations[shown_packets]
    durations = np.where(duration_ticks > 0, duration_ticks * packets.time_base, 1 / packets.frame_rate)
    return _StoredFrames(pts, dts, durations, packets.is_key[shown_packets])


def _unwrap(ticks: np.ndarray) -> np.ndarray:
    is_known = ~np.isnan(ticks)
    unwrapped = ticks.copy()
    unwrapped[is_known] = np.unwrap(ticks[is_known], period=WRAP_TICKS)
    return unwrapped


def _has_timestamps(frames: _StoredFrames, packets: Packets) -> bool:
    """Tell whether every frame has a presentation timestamp that can be trusted."""
    if packets.container_format == "avi" and packets.reorder_depth:
        # AVI has no presentation times. Those that FFmpeg makes up are wrong if frames are stored out of order.
        return False
    return not np.isnan(frames.pts).any()


def _goes_back(timestamps: np.ndarray) -> bool:
    known_timestamps = timestamps[~np.isnan(timestamps)]
    return bool((np.diff(known_timestamps) < 0).any())


def _split_at_jumps(frames: _StoredFrames, sound: _Sound, can_jump: bool) -> list[slice]:
    """Split the frames into parts within which the clock does not jump."""
    jumps = _backward_jumps(frames, can_jump)
    if can_jump:
        jumps = sorted(jumps + _forward_jumps(frames, sound))
    edges = [0, *jumps, len(frames.pts)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def _backward_jumps(frames: _StoredFrames, can_jump: bool) -> list[int]:
    """Find the frames at which the clock goes back."""
    with_dts = np.flatnonzero(~np.isnan(frames.dts))
    steps = np.diff(frames.dts[with_dts])
    after_step = with_dts[1:]
    # In any container the clock may go back where a new recording starts, which is at a key frame.
    is_jump = (steps < 0) & frames.is_key[after_step]
    if can_jump:
        is_jump |= steps < -BACKWARD_JUMP_SECONDS
    return after_step[is_jump].tolist()


def _forward_jumps(frames: _StoredFrames, sound: _Sound) -> list[int]:
    """Find the frames at which both timestamps leap ahead. A leap of `pts` first is left to `_accumulated_jumps`."""
    with_dts = np.flatnonzero(~np.isnan(frames.dts))
    leaps = np.flatnonzero(np.diff(frames.dts[with_dts]) > FORWARD_JUMP_SECONDS)
    jumps = []
    for leap in leaps:
        before = int(with_dts[leap])
        after = int(with_dts[leap + 1])
        first_nearby = max(0, after - MAX_REORDER)
        pts_leapt_earlier = (frames.pts[first_nearby:after] > frames.dts[before] + FORWARD_JUMP_SECONDS).any()
        if pts_leapt_earlier:
            continue
        sound_start, sound_stop = np.searchsorted(sound.frame_before, [first_nearby, after + MAX_REORDER])
        nearby_sound = np.sort(sound.timestamps[sound_start:sound_stop])
        gap_start = frames.dts[before] + frames.durations[before]
        if _is_jump(gap_start, frames.dts[after], nearby_sound):
            jumps.append(after)
    return jumps


def _is_jump(gap_start: float, gap_end: float, sound_times: np.ndarray) -> bool:
    """Tell a jump of the clock from a pause: it is long, and none of the ascending `sound_times` is near its middle."""
    middle = (gap_start + gap_end) / 2
    start, stop = np.searchsorted(sound_times, [middle - SOUND_MARGIN_SECONDS, middle + SOUND_MARGIN_SECONDS])
    is_silent = start == stop
    return bool(gap_end - gap_start > FORWARD_JUMP_SECONDS and is_silent)


def _rebuild_timestamps(frames: _StoredFrames, parts: list[slice], packets: Packets) -> _StoredFrames:
    """Give every frame both timestamps, from the decoding timestamps that there are and the frames' durations."""
    dts = np.concatenate([_fill_missing_dts(frames.dts[part], frames.durations[part]) for part in parts])
    pts = np.concatenate([_pts_from_dts(dts[part], frames.durations[part], packets) for part in parts])
    return replace(frames, pts=pts, dts=dts)


def _fill_missing_dts(dts: np.ndarray, durations: np.ndarray) -> np.ndarray:
    """Fill in decoding timestamps, so that a frame that has none follows the frame before it."""
    elapsed = np.cumsum(durations) - durations
    with_dts = np.flatnonzero(~np.isnan(dts))
    if not len(with_dts):
        return elapsed
    # Each frame counts from the last frame that has a timestamp, or else from the first that has.
    last_known = np.searchsorted(with_dts, np.arange(len(dts)), side="right") - 1
    anchors = with_dts[last_known.clip(0)]
    return np.maximum.accumulate(dts[anchors] + elapsed - elapsed[anchors])


def _pts_from_dts(dts: np.ndarray, durations: np.ndarray, packets: Packets) -> np.ndarray:
    """Time the pictures in the order in which they leave the decoder: each as the packet that releases it goes in."""
    depth = packets.reorder_depth
    flush_times = dts[-1] + durations[-1] * np.arange(1, depth + 1)
    pts = np.concatenate([dts, flush_times])[depth:]
    if packets.container_format in DISCONTINUOUS_FORMATS:
        return pts
    # In other containers the first packet bears the time of the first picture.
    return pts - pts[0] + dts[0]


def _shifts_to_join(frames: _StoredFrames, parts: list[slice]) -> np.ndarray:
    """Compute the seconds to add to each frame's timestamps, so that each part follows the one before it."""
    shifts = np.zeros(len(frames.pts))
    for previous, part in pairwise(parts):
        last_frame = previous.stop - 1
        if frames.is_key[part.start] or np.isnan(frames.dts[last_frame]):
            frame_ends = frames.pts[previous] + frames.durations[previous]
            previous_end = frame_ends[-MAX_REORDER:].max()
            part_start = frames.pts[part][:MAX_REORDER].min()
        else:
            # Amid reordered frames, only decoding times follow one another.
            previous_end = frames.dts[last_frame] + frames.durations[last_frame]
            part_start = frames.dts[part.start]
        shifts[part] = shifts[last_frame] + (previous_end - part_start)
    return shifts


def _playback_origin(first_pts: float, start_time: float | None, sound_times: np.ndarray, can_jump: bool) -> float:
    """Find the file's second at which a player starts: the first frame's, unless another stream starts earlier."""
    if start_time is None:
        return first_pts
    if can_jump and _is_jump(start_time, first_pts, sound_times):
        return first_pts
    return min(first_pts, start_time)


def _accumulated_jumps(times: np.ndarray, durations: np.ndarray, sound_times: np.ndarray) -> np.ndarray:
    """Compute the seconds to take from each of the ascending `times`, to close the gaps that are jumps of the clock."""
    jump_seconds = np.zeros(len(times))
    for before in np.flatnonzero(np.diff(times) > FORWARD_JUMP_SECONDS):
        gap_start = times[before] + durations[before]
        gap_end = times[before + 1]
        if _is_jump(gap_start, gap_end, sound_times):
            jump_seconds[before + 1] = gap_end - gap_start
    return np.cumsum(jump_seconds)


def _find_segments(times: np.ndarray, pts: np.ndarray, shifts: np.ndarray, duration: float) -> list[Segment]:
    """Group the frames, which are in presentation order, into runs that were shifted by the same amount."""
    first_frames = np.flatnonzero(np.diff(shifts, prepend=np.inf))
    starts = times[first_frames]
    ends = [*starts[1:], duration]
    offsets = starts - pts[first_frames]
    return [Segment(start, end, offset) for start, end, offset in zip(starts, ends, offsets)]
