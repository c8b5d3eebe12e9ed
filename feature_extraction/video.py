"""Reading a video's frames by time, decoding only the packets that the wanted frames need.

Frames are indexed in presentation order, and packets in file order. There are two ways to decode. The fast one goes
to the key frame before each group of wanted frames, and skips every packet that they do not depend on. The thorough
one decodes every packet and copes with damage. It takes over wherever the fast one misses a frame.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

import numpy as np
from av.video.reformatter import VideoReformatter

from feature_extraction.clock import MAX_REORDER, read_clock
from feature_extraction.damage import MAX_LOST_SECONDS, lost_stretch_message
from feature_extraction.decoding import Decoded, Decoder
from feature_extraction.errors import VideoError
from feature_extraction.frames import Frame, read_orientation
from feature_extraction.packets import scan_packets

# Longer videos are refused.
MAX_HOURS = 48
SECONDS_PER_HOUR = 3600
# A frame counts as on screen this many seconds early, since containers round times, Matroska to a millisecond.
TIME_TOLERANCE_SECONDS = 2e-3
# Losing this many frames in a row never refuses a video, however low its frame rate.
TOLERATED_LOST_FRAMES = 4
# An MPEG-4 packet up to this size says "repeat the last frame", and rightly gives no picture.
REPEAT_PACKET_BYTES = 16
# A picture that would be shown more than this many frames after it is stored has a damaged timestamp.
MAX_FRAMES_AHEAD = 2 * MAX_REORDER
# Corrupt HEVC pictures are dropped if the next key frame is at most this many seconds away.
MAX_DROPPED_SECONDS = MAX_LOST_SECONDS / 2

# Pictures, each after the index of its frame. The indices ascend, and those of lost frames are left out.
_IndexedPictures = Iterator[tuple[int, Decoded]]


@dataclass
class _Run:
    """A range of packets to decode in one go, both ends included, and the wanted frames among them."""

    first_packet: int
    last_packet: int
    frames: list[int]


class VideoFile:
    """A video file whose frames can be read by time.

    Opening it reads the file's packets once, without decoding, to learn when each frame is shown and what it needs.

    Args:
        path: The video file.

    Attributes:
        clock: The timing of the frames, and what is needed to put the sound in step with them.
        times: (num_frames,) the second at which each frame comes on screen.
        duration: The second at which the last frame leaves it.

    Raises:
        VideoError: For any fault of the file, or if it lasts longer than `MAX_HOURS`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._packets = scan_packets(path)
        self.clock = read_clock(self._packets)
        self.times = self.clock.times
        self.duration = self.clock.duration
        if self.duration > MAX_HOURS * SECONDS_PER_HOUR:
            hours = self.duration / SECONDS_PER_HOUR
            raise VideoError(f"{path}: lasts {hours:.0f} hours, over the limit of {MAX_HOURS}")
        self._num_frames = len(self.times)
        self._num_packets = len(self._packets.pts)
        self._is_hevc = self._packets.codec == "hevc"

        # For each packet: the frame that it holds, or -1, and how many frames are stored before it.
        self._frame_of_packet = np.full(self._num_packets, -1)
        self._frame_of_packet[self.clock.frame_packets] = np.arange(self._num_frames)
        frames_per_packet = self._packets.is_shown.astype(int)
        self._frames_before_packet = np.cumsum(frames_per_packet) - frames_per_packet

        # For each key packet: its index, and the first frame that can be decoded by starting from it.
        self._key_packets = np.flatnonzero(self._packets.is_key)
        first_frames = np.maximum(self._frame_of_packet, self._frames_before_packet)[self._key_packets]
        self._key_frames = np.maximum.accumulate(first_frames)

    def frames(self, times: np.ndarray) -> Iterator[Frame]:
        """Decode the frames that are on screen at the given times.

        Args:
            times: (num_times,) ascending seconds. Those outside the video get its first or last frame.

        Yields:
            One frame for each time. Times that fall on the same frame get the same object. The last good frame stands
            in for a damaged one.

        Raises:
            VideoError: If a time falls in a long stretch that does not decode.
        """
        frame_indices = np.searchsorted(self.times, times + TIME_TOLERANCE_SECONDS, side="right") - 1
        wanted, repeat_counts = np.unique(frame_indices.clip(0), return_counts=True)
        scalers: dict[tuple[int, int], VideoReformatter] = {}
        orientation = None
        for repeat_count, decoded in zip(repeat_counts, self._decode(wanted), strict=True):
            assert decoded.picture is not None
            if orientation is None:
                orientation = read_orientation(decoded.picture)
            frame = Frame(
                picture=decoded.picture,
                quarter_turns=orientation.quarter_turns,
                mirrored=orientation.mirrored,
                pixel_aspect=decoded.pixel_aspect,
                path=self.path,
                scalers=scalers,
            )
            yield from repeat(frame, repeat_count)

    def _decode(self, wanted: np.ndarray) -> Iterator[Decoded]:
        """Yield a picture for each of the ascending frame indices, the fast way wherever that works."""
        fast_decoder = Decoder(self.path, self._packets)
        thorough_decoder = Decoder(self.path, self._packets, keep_corrupt=self._is_hevc)
        can_skip = self.clock.has_timestamps and len(self._key_packets) > 0
        with fast_decoder, thorough_decoder:
            if not can_skip:
                yield from self._decode_thoroughly(thorough_decoder, wanted.tolist(), first_packet=0)
                return
            for run in self._plan_runs(wanted):
                num_decoded = 0
                for decoded in self._decode_run(fast_decoder, run):
                    num_decoded += 1
                    yield decoded
                if missed := run.frames[num_decoded:]:
                    yield from self._decode_thoroughly(thorough_decoder, missed, self._recovery_packet(missed[0]))

    def _plan_runs(self, wanted: np.ndarray) -> list[_Run]:
        """Group the wanted frames into runs. A new run starts wherever packets can be passed over to a key frame."""
        key_indices = np.searchsorted(self._key_frames, wanted, side="right") - 1
        start_packets = np.where(key_indices < 0, 0, self._key_packets[key_indices])
        runs: list[_Run] = []
        for frame, start_packet in zip(wanted.tolist(), start_packets.tolist()):
            if not runs or start_packet > runs[-1].last_packet + 1:
                runs.append(_Run(first_packet=start_packet, last_packet=start_packet, frames=[]))
            run = runs[-1]
            run.last_packet = max(run.last_packet, *self._packets_of_frame(frame))
            run.frames.append(frame)
        return runs

    def _packets_of_frame(self, frame: int) -> list[int]:
        """List the packets that hold a frame: one, or two if its fields are stored apart."""
        packet = int(self.clock.frame_packets[frame])
        has_second_field = packet + 1 < self._num_packets and self._packets.is_second_field[packet + 1]
        return [packet, packet + 1] if has_second_field else [packet]

    def _decode_run(self, decoder: Decoder, run: _Run) -> Iterator[Decoded]:
        """Yield the run's frames, stopping at a damaged packet or at a frame that does not come out in its turn."""
        needed_packets: set[int] = set()
        for frame in run.frames:
            needed_packets.update(self._packets_of_frame(frame))
        num_decoded = 0
        for decoded in decoder.decode(run.first_packet, run.last_packet, needed_packets):
            if decoded.picture is None:
                return
            frame = self._frame_of_packet[decoded.packet_index]
            if frame == run.frames[num_decoded]:
                yield decoded
                num_decoded += 1
            if num_decoded == len(run.frames):
                return
            if frame > run.frames[num_decoded] + MAX_REORDER:
                return

    def _recovery_packet(self, frame: int) -> int:
        """Find a packet from which a frame decodes even if its own key frame is lost, or is not enough."""
        earlier_frame = np.searchsorted(self.times, self.times[frame] - MAX_LOST_SECONDS)
        key_of_earlier_frame = np.searchsorted(self._key_frames, earlier_frame, side="right") - 1
        key_index = key_of_earlier_frame - 1
        return 0 if key_index < 0 else int(self._key_packets[key_index])

    def _decode_thoroughly(self, decoder: Decoder, wanted: list[int], first_packet: int) -> Iterator[Decoded]:
        """Yield a picture for each wanted frame, or a stand-in, by decoding every packet from `first_packet` on."""
        pictures = self._indexed_pictures(decoder, first_packet)
        past_the_end = (self._num_frames, None)
        next_frame, next_picture = next(pictures, past_the_end)
        if wanted and first_packet > 0 and next_frame > wanted[0]:
            # Some files mark frames as key frames that are none.
            yield from self._decode_thoroughly(decoder, wanted, first_packet=0)
            return

        last_frame = -1
        last_picture = None
        for frame in wanted:
            while next_frame <= frame:
                last_frame = next_frame
                last_picture = next_picture
                next_frame, next_picture = next(pictures, past_the_end)
            if last_frame != frame:
                self._require_short_loss(last_frame + 1, next_frame)
            # If no frame has decoded yet, the first that does stands in.
            picture = next_picture if last_picture is None else last_picture
            if picture is None:
                raise VideoError(lost_stretch_message(self.path, 0, self.duration))
            yield picture

    def _indexed_pictures(self, decoder: Decoder, first_packet: int) -> _IndexedPictures:
        """Decode from a packet to the end of the file, and work out which frame each usable picture is."""
        outputs = decoder.decode(first_packet, self._num_packets - 1)
        pictures = self._index_by_timestamp(outputs) if self.clock.has_timestamps else self._index_by_counting(outputs)
        return self._drop_corrupt(pictures) if self._is_hevc else pictures

    def _index_by_timestamp(self, outputs: Iterator[Decoded]) -> _IndexedPictures:
        """Index pictures by their packets' timestamps, leaving out those that their timestamps put out of order."""
        last_frame = -1
        for decoded in outputs:
            if decoded.picture is None:
                continue
            frame = int(self._frame_of_packet[decoded.packet_index])
            latest_plausible = self._frames_before_packet[decoded.packet_index] + MAX_FRAMES_AHEAD
            if last_frame < frame <= latest_plausible:
                last_frame = frame
                yield frame, decoded

    def _index_by_counting(self, outputs: Iterator[Decoded]) -> _IndexedPictures:
        """Index pictures by counting them. Lost frames are counted too, so that the rest keep their times."""
        frame = -1
        damaged_packets: set[int] = set()  # those that have not been counted yet
        for decoded in outputs:
            packet_index = decoded.packet_index
            if decoded.picture is None:
                if self._packets.is_shown[packet_index]:
                    damaged_packets.add(packet_index)
                continue
            lost_earlier = [damaged for damaged in damaged_packets if damaged < packet_index]
            damaged_packets = {damaged for damaged in damaged_packets if damaged > packet_index}
            frame += 1 + len(lost_earlier)
            if decoded.picture.key_frame:
                # All that is stored before a key frame is shown before it.
                frame = max(frame, int(self._frames_before_packet[packet_index]))
            if frame >= self._num_frames:
                return
            yield frame, decoded

    def _drop_corrupt(self, pictures: _IndexedPictures) -> _IndexedPictures:
        """Drop the corrupt pictures that come before the first intact one, or shortly before a key frame."""
        # In HEVC one lost packet spoils every picture up to the next key frame. If that is far off, they are kept.
        frame_edges = np.append(self.times, self.duration)
        # The end of the video counts as one more key frame.
        key_times = frame_edges[[*self._key_frames, self._num_frames]]
        seen_intact = False
        for frame, decoded in pictures:
            assert decoded.picture is not None
            if not decoded.picture.is_corrupt:
                seen_intact = True
                yield frame, decoded
                continue
            next_key_index = np.searchsorted(self._key_frames, frame, side="right")
            seconds_to_key = key_times[next_key_index] - self.times[frame]
            if seen_intact and seconds_to_key > MAX_DROPPED_SECONDS:
                yield frame, decoded

    def _require_short_loss(self, first: int, stop: int) -> None:
        """Refuse the video if the frames from `first` up to `stop`, which give no picture, are a long stretch."""
        reaches_end = stop >= self._num_frames
        if first == 0 and not reaches_end and len(self._key_packets) > 0:
            # A recording may start between two key frames.
            first = int(self._key_frames[0])
        lost_frames = np.arange(first, stop)
        if self._packets.codec == "mpeg4":
            packet_sizes = self._packets.sizes[self.clock.frame_packets[lost_frames]]
            lost_frames = lost_frames[packet_sizes > REPEAT_PACKET_BYTES]
        if len(lost_frames) <= TOLERATED_LOST_FRAMES:
            return
        start = self.times[lost_frames[0]]
        lost_seconds = self.times[lost_frames[-1]] - start
        if lost_seconds > min(MAX_LOST_SECONDS, self.duration / 2):
            end = self.duration if reaches_end else self.times[stop]
            raise VideoError(lost_stretch_message(self.path, start, end))
