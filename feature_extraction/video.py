"""A video's frames by time. Only what the wanted frames need is decoded."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from av.video.reformatter import VideoReformatter

from feature_extraction.clock import MAX_REORDER, read_clock
from feature_extraction.containers import open_video
from feature_extraction.damage import MAX_LOST_SECONDS, lost_stretch
from feature_extraction.decoding import Decoded, Decoder
from feature_extraction.errors import VideoError
from feature_extraction.frames import Frame, orientation
from feature_extraction.packets import scan_packets

__all__ = ["TICK", "Frame", "VideoFile", "open_video"]

MAX_HOURS = 48
# Containers round times, Matroska to a millisecond.
TICK = 2e-3
# So few frames are no long stretch, however slow the frame rate.
FEW_FRAMES = 4
# An MPEG-4 packet up to this size says "as before", and rightly gives no picture.
REPEAT_PACKET_BYTES = 16


@dataclass
class Run:
    """Packets to decode in one go, and the wanted frames among them."""

    first_packet: int
    last_packet: int
    frames: list[int]


class VideoFile:
    """Reads the file's packets once, without decoding, to learn when each frame is shown and what it needs.

    Frames are numbered as they are shown, and packets as they are stored. Any fault of the file is a `VideoError`.

    Attributes:
        times: (frames,) the second at which each frame comes on screen.
        duration: The second at which the last frame leaves it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._packets = scan_packets(path)
        self.clock = read_clock(self._packets)
        self.times = self.clock.times
        self.duration = self.clock.duration
        if self.duration > MAX_HOURS * 3600:
            raise VideoError(f"{path}: lasts {self.duration / 3600:.0f} hours, over the limit of {MAX_HOURS}")
        # By packet: the frame that it holds, or -1, and how many frames are stored before it.
        self._frame_of = np.full(len(self._packets.pts), -1)
        self._frame_of[self.clock.frame_packets] = np.arange(len(self.times))
        self._frames_before = np.cumsum(self._packets.is_shown) - self._packets.is_shown
        # By key packet: the first frame that decodes from it.
        self._keys = np.flatnonzero(self._packets.is_key)
        self._key_frames = np.maximum.accumulate(np.maximum(self._frame_of, self._frames_before)[self._keys])

    def frames(self, times: np.ndarray) -> Iterator[Frame]:
        """The frame on screen at each of the ascending `times`. The last good frame stands in for a damaged one."""
        numbers = (np.searchsorted(self.times, times + TICK, side="right") - 1).clip(0)
        wanted, repeats = np.unique(numbers, return_counts=True)
        scalers: dict[tuple[int, int], VideoReformatter] = {}
        upright = None
        for count, decoded in zip(repeats, self._pictures(wanted), strict=True):
            assert decoded.picture is not None
            upright = upright or orientation(decoded.picture)
            turns, mirrored = upright
            yield from [Frame(decoded.picture, turns, mirrored, decoded.pixel_aspect, self.path, scalers)] * count

    def _pictures(self, wanted: np.ndarray) -> Iterator[Decoded]:
        """The frames with these ascending numbers."""
        skipping = Decoder(self.path, self._packets)
        thorough = Decoder(self.path, self._packets, keep_corrupt=self._packets.codec == "hevc")
        with skipping, thorough:
            if not (self.clock.is_stamped and len(self._keys)):
                yield from self._decode_all(thorough, wanted.tolist(), 0)
                return
            for run in self._runs(wanted):
                done = 0
                for decoded in self._decode_run(skipping, run):
                    done += 1
                    yield decoded
                if missing := run.frames[done:]:
                    yield from self._decode_all(thorough, missing, self._key_well_before(missing[0]))

    def _runs(self, wanted: np.ndarray) -> list[Run]:
        keys = np.searchsorted(self._key_frames, wanted, side="right") - 1
        firsts = np.where(keys < 0, 0, self._keys[keys])
        runs: list[Run] = []
        for frame, first in zip(wanted.tolist(), firsts.tolist()):
            if not runs or first > runs[-1].last_packet + 1:
                runs.append(Run(first, first, []))
            runs[-1].last_packet = max(runs[-1].last_packet, *self._packets_of(frame))
            runs[-1].frames.append(frame)
        return runs

    def _packets_of(self, frame: int) -> list[int]:
        packet = int(self.clock.frame_packets[frame])
        has_second_field = packet + 1 < len(self._frame_of) and self._packets.is_second_field[packet + 1]
        return [packet, packet + 1] if has_second_field else [packet]

    def _key_well_before(self, frame: int) -> int:
        """A packet from which a frame decodes even if its own key frame is lost, or is not enough."""
        earlier = np.searchsorted(self.times, self.times[frame] - MAX_LOST_SECONDS)
        key = np.searchsorted(self._key_frames, earlier, side="right") - 2
        return 0 if key < 0 else int(self._keys[key])

    def _decode_run(self, decoder: Decoder, run: Run) -> Iterator[Decoded]:
        """The run's frames, up to the first that does not come out in its turn."""
        needed = {packet for frame in run.frames for packet in self._packets_of(frame)}
        done = 0
        for decoded in decoder.decode(run.first_packet, run.last_packet, needed):
            if decoded.picture is None:
                return
            frame = self._frame_of[decoded.packet]
            if frame == run.frames[done]:
                yield decoded
                done += 1
            if done == len(run.frames) or frame > run.frames[done] + MAX_REORDER:
                return

    def _decode_all(self, decoder: Decoder, wanted: list[int], first_packet: int) -> Iterator[Decoded]:
        """The `wanted` frames, by decoding every packet from `first_packet` on."""
        decoded = decoder.decode(first_packet, len(self._frame_of) - 1)
        numbered = self._number_by_stamp(decoded) if self.clock.is_stamped else self._number_by_count(decoded)
        if self._packets.codec == "hevc":
            numbered = self._drop_corrupt(numbered)
        past_the_end = (len(self.times), None)
        held_frame = -1
        held = None
        next_frame, upcoming = next(numbered, past_the_end)
        if wanted and first_packet and next_frame > wanted[0]:
            # Some files mark frames as key frames that are none.
            yield from self._decode_all(decoder, wanted, 0)
            return
        for frame in wanted:
            while next_frame <= frame:
                held_frame = next_frame
                held = upcoming
                next_frame, upcoming = next(numbered, past_the_end)
            if held_frame != frame:
                self._require_short_loss(held_frame + 1, next_frame)
            stand_in = held or upcoming
            if stand_in is None:
                raise lost_stretch(self.path, 0, self.duration)
            yield stand_in

    def _number_by_stamp(self, decoded: Iterator[Decoded]) -> Iterator[tuple[int, Decoded]]:
        """Pictures with their ascending frame numbers, but for those whose stamps put them out of place."""
        latest = -1
        for one in decoded:
            frame = int(self._frame_of[one.packet])
            if one.picture is not None and latest < frame <= self._frames_before[one.packet] + 2 * MAX_REORDER:
                latest = frame
                yield frame, one

    def _number_by_count(self, decoded: Iterator[Decoded]) -> Iterator[tuple[int, Decoded]]:
        """Pictures with their ascending frame numbers. Lost frames are counted too, so that the rest keep time."""
        frame = -1
        damaged: set[int] = set()
        for one in decoded:
            if one.picture is None:
                if self._packets.is_shown[one.packet]:
                    damaged.add(one.packet)
                continue
            frame += 1 + sum(packet < one.packet for packet in damaged)
            damaged = {packet for packet in damaged if packet > one.packet}
            if one.picture.key_frame:
                # All that is stored before a key frame is shown before it.
                frame = max(frame, int(self._frames_before[one.packet]))
            if frame >= len(self.times):
                return
            yield frame, one

    def _drop_corrupt(self, numbered: Iterator[tuple[int, Decoded]]) -> Iterator[tuple[int, Decoded]]:
        """In HEVC one lost packet spoils every picture up to the next key frame. If that is far off, they are kept."""
        key_times = np.append(self.times, self.duration)[[*self._key_frames, len(self.times)]]
        seen_whole = False
        for frame, one in numbered:
            assert one.picture is not None
            if not one.picture.is_corrupt:
                seen_whole = True
                yield frame, one
                continue
            next_key_time = key_times[np.searchsorted(self._key_frames, frame, side="right")]
            if seen_whole and next_key_time - self.times[frame] > MAX_LOST_SECONDS / 2:
                yield frame, one

    def _require_short_loss(self, first: int, stop: int) -> None:
        """Refuse the video if frames `first` up to `stop`, which give no picture, are a long stretch."""
        if first == 0 and stop < len(self.times) and len(self._keys):
            # A recording may start between two key frames.
            first = int(self._key_frames[0])
        lost = np.arange(first, stop)
        if self._packets.codec == "mpeg4":
            lost = lost[self._packets.sizes[self.clock.frame_packets[lost]] > REPEAT_PACKET_BYTES]
        if len(lost) <= FEW_FRAMES:
            return
        start = self.times[lost[0]]
        if self.times[lost[-1]] - start > min(MAX_LOST_SECONDS, self.duration / 2):
            raise lost_stretch(self.path, start, self.times[stop] if stop < len(self.times) else self.duration)
