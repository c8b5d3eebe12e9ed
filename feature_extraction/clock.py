"""When each frame is shown. Time zero is where a player starts, whatever the file's own clock says.

The clock of a broadcast or DVD stream may wrap around, start again or leap ahead, and players carry straight on.
In other containers a leap ahead is a true pause, as in a screen recording, and stays.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from feature_extraction.packets import Packets

JUMPING_CLOCKS = ("mpegts", "mpeg")
# Their clock counts 90 kHz in 33 bits.
WRAP_TICKS = 2**33
WRAP_SECONDS = WRAP_TICKS / 90_000
# The least steps that the ffmpeg program takes for a jump of the clock.
FORWARD_JUMP_SECONDS = 10.0
BACKWARD_JUMP_SECONDS = 0.1
# Rebuilt times that stay this close to a steady frame rate are taken to be steady.
STEADY_SECONDS = 0.1
# A frame is stored at most this many places from where it is shown.
MAX_REORDER = 16
# How far a recording's sound may start before its picture, or end after it.
SOUND_MARGIN_SECONDS = 1.0
# FFmpeg may hand over a recording's first sound this many frames before its first picture.
SOUND_LEAD_FRAMES = 4


class Stretch(NamedTuple):
    """Seconds of the video through which the file's clock runs on unbroken."""

    start: float
    end: float
    offset: float  # added to the file's clock, it gives the player's


@dataclass(frozen=True)
class Clock:
    times: np.ndarray  # (frames,) ascending seconds
    duration: float
    # (frames,) the packet of each frame. If not `is_stamped`, frames are told apart only by their order in decoding.
    frame_packets: np.ndarray
    stored_packets: np.ndarray  # (frames,) the same packets, ascending
    is_stamped: bool
    stretches: list[Stretch]
    can_jump: bool

    def offset_at(self, stamp: float, packets_read: int) -> float:
        """The offset for sound that is stamped with second `stamp`, and stored after so many picture packets.

        Joined recordings may have the same stamps, so the sound's place in the file decides between them.
        """
        frames_read = np.searchsorted(self.stored_packets, packets_read)
        near = self.times[min(int(frames_read) + SOUND_LEAD_FRAMES, len(self.times) - 1)]
        starts, ends, offsets = np.array(self.stretches).T
        if self.can_jump:
            offsets = offsets + np.round((near - stamp - offsets) / WRAP_SECONDS) * WRAP_SECONDS
        played = stamp + offsets
        is_outside = (played < starts - SOUND_MARGIN_SECONDS) | (played > ends + SOUND_MARGIN_SECONDS)
        return float(offsets[np.lexsort((np.abs(played - near), starts > near, is_outside))[0]])


def read_clock(packets: Packets) -> Clock:
    shown = np.flatnonzero(packets.is_shown)
    can_jump = packets.container in JUMPING_CLOCKS
    pts = _to_seconds(packets.pts[shown], packets)
    dts = _to_seconds(packets.dts[shown], packets)
    if can_jump:
        dts += np.nan_to_num(np.round((pts - dts) / WRAP_SECONDS)) * WRAP_SECONDS
    lengths = np.where(packets.durations[shown] > 0, packets.durations[shown] * packets.tick, 1 / packets.rate)
    is_key = packets.is_key[shown]
    sound_places = (np.searchsorted(shown, packets.sound_places, side="right") - 1).clip(0)

    # AVI has no presentation times. Those that FFmpeg makes up are wrong if frames are stored out of order.
    is_stamped = not np.isnan(pts).any() and not (packets.container == "avi" and packets.reorder_depth)
    joins = _backward_jumps(dts, is_key, can_jump)
    if can_jump:
        joins = sorted(joins + _forward_jumps(pts, dts, lengths, packets.sound_seconds, sound_places))
    parts = [slice(first, stop) for first, stop in pairwise([0, *joins, len(shown)])]
    is_rebuilt = not is_stamped or bool((np.diff(dts[~np.isnan(dts)]) < 0).any())
    if not is_stamped:
        dts = np.concatenate([_fill_in(dts[part], lengths[part]) for part in parts])
        pts = np.concatenate([_showing_times(dts[part], lengths[part], packets) for part in parts])

    shifts = _join(parts, pts, dts, lengths, is_key)
    order = np.argsort(pts + shifts, kind="stable")
    sound = np.sort(packets.sound_seconds + shifts[sound_places])
    stamps = pts[order]
    shifts = shifts[order]
    lengths = lengths[order]
    origin = stamps[0] + shifts[0]
    if (
        packets.start is not None
        and packets.start < origin
        and not (can_jump and _is_jump(packets.start, origin, sound))
    ):
        origin = packets.start
    if can_jump:
        shifts = shifts - _closed_gaps(stamps + shifts, lengths, sound)
    times = stamps + shifts - origin
    duration = times[-1] + lengths[-1]

    steady = np.arange(len(times)) / packets.rate
    if (is_rebuilt or shifts.any()) and np.abs(times - steady).max() < STEADY_SECONDS:
        times = steady
        duration = times[-1] + 1 / packets.rate
    firsts = np.flatnonzero(np.diff(shifts, prepend=np.inf))
    ends = [*times[firsts[1:]], duration]
    stretches = [Stretch(times[first], end, times[first] - stamps[first]) for first, end in zip(firsts, ends)]
    return Clock(times, round(float(duration), 6), shown[order], shown, is_stamped, stretches, can_jump)


def _to_seconds(ticks: np.ndarray, packets: Packets) -> np.ndarray:
    if packets.container in JUMPING_CLOCKS:
        known = ~np.isnan(ticks)
        ticks = ticks.copy()
        ticks[known] = np.unwrap(ticks[known], period=WRAP_TICKS)
    return ticks * packets.tick


def _backward_jumps(dts: np.ndarray, is_key: np.ndarray, can_jump: bool) -> list[int]:
    """The packets at which the clock goes back. Other containers' does so only where a new recording starts."""
    known = np.flatnonzero(~np.isnan(dts))
    steps = np.diff(dts[known])
    is_jump = (steps < 0) & is_key[known[1:]]
    if can_jump:
        is_jump |= steps < -BACKWARD_JUMP_SECONDS
    return known[1:][is_jump].tolist()


def _forward_jumps(
    pts: np.ndarray, dts: np.ndarray, lengths: np.ndarray, sound: np.ndarray, sound_places: np.ndarray
) -> list[int]:
    """The packets at which both stamps leap ahead. Where only `pts` does at first, `_closed_gaps` sees to it."""
    known = np.flatnonzero(~np.isnan(dts))
    leaps = np.flatnonzero(np.diff(dts[known]) > FORWARD_JUMP_SECONDS)
    jumps = []
    for before, after in zip(known[leaps].tolist(), known[leaps + 1].tolist()):
        first = max(0, after - MAX_REORDER)
        leapt_earlier = (pts[first:after] > dts[before] + FORWARD_JUMP_SECONDS).any()
        nearby = slice(*np.searchsorted(sound_places, [first, after + MAX_REORDER]))
        if not leapt_earlier and _is_jump(dts[before] + lengths[before], dts[after], np.sort(sound[nearby])):
            jumps.append(after)
    return jumps


def _is_jump(start: float, end: float, sound: np.ndarray) -> bool:
    """Whether a gap in the picture is too long to be true. It is true if the ascending `sound` plays through it."""
    middle = (start + end) / 2
    first, stop = np.searchsorted(sound, [middle - SOUND_MARGIN_SECONDS, middle + SOUND_MARGIN_SECONDS])
    return bool(end - start > FORWARD_JUMP_SECONDS and first == stop)


def _fill_in(dts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Decoding times for all packets: one that has none follows the packet before it."""
    elapsed = np.cumsum(lengths) - lengths
    known = np.flatnonzero(~np.isnan(dts))
    if not len(known):
        return elapsed
    anchors = known[(np.searchsorted(known, np.arange(len(dts)), side="right") - 1).clip(0)]
    return np.maximum.accumulate(dts[anchors] + elapsed - elapsed[anchors])


def _showing_times(dts: np.ndarray, lengths: np.ndarray, packets: Packets) -> np.ndarray:
    """When the first, second, ... picture to leave the decoder is shown: as the packet that frees it goes in."""
    depth = packets.reorder_depth
    times = np.concatenate([dts, dts[-1] + lengths[-1] * np.arange(1, depth + 1)])[depth:]
    if packets.container in JUMPING_CLOCKS:
        return times
    # Here the first packet bears the time of the first picture.
    return times - times[0] + dts[0]


def _join(parts: list[slice], pts: np.ndarray, dts: np.ndarray, lengths: np.ndarray, is_key: np.ndarray) -> np.ndarray:
    """Seconds to add to each packet's stamps, so that each part follows the one before it."""
    shifts = np.zeros(len(pts))
    for before, part in pairwise(parts):
        last = before.stop - 1
        if is_key[part.start] or np.isnan(dts[last]):
            step = (pts[before] + lengths[before])[-MAX_REORDER:].max() - pts[part][:MAX_REORDER].min()
        else:
            # Amid reordered frames, only decoding times follow one another.
            step = dts[last] + lengths[last] - dts[part.start]
        shifts[part] = shifts[last] + step
    return shifts


def _closed_gaps(times: np.ndarray, lengths: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """Seconds to take from each of the ascending `times`, to close the gaps that are jumps of the clock."""
    gaps = np.zeros(len(times))
    for before in np.flatnonzero(np.diff(times) > FORWARD_JUMP_SECONDS):
        end = times[before] + lengths[before]
        if _is_jump(end, times[before + 1], sound):
            gaps[before + 1] = times[before + 1] - end
    return np.cumsum(gaps)
