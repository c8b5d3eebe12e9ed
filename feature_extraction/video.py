"""Decoding by presentation time. Time zero is where a player starts, whatever the file's clock says."""

import os
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from feature_extraction.errors import InputError
from feature_extraction.files import require_file

MAX_HOURS = 48
MAX_PIXELS = 8192 * 4608
# Playlists are left out: they would make FFmpeg open other files and addresses. Audio is in, to be named as such.
FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,mxf,dv,rm,nut,ivf,h264,hevc,m4v,mpegvideo,yuv4mpegpipe"
AUDIO_FORMATS = "mp3,wav,flac,aac"
# These state their length in a header, so a file that ends over a second sooner has lost its tail.
STATED_LENGTH, SLACK_SECONDS = ("mov", "matroska", "avi"), 1.0
# Reading past this many packets is about as quick as seeking.
SEEK_PACKETS = 64
# Containers round times, Matroska to a millisecond.
TICK = 2e-3


@dataclass(frozen=True)
class Frame:
    picture: av.VideoFrame
    turns: int  # quarter turns, anticlockwise, that put it upright
    pixel_aspect: float
    # One per output size, since setting up a scaler costs more than using it.
    scalers: dict[tuple[int, int], VideoReformatter]

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, as shown."""
        width, height = max(1, round(self.picture.width * self.pixel_aspect)), self.picture.height
        return (height, width) if self.turns % 2 else (width, height)

    def rgb(self, size: tuple[int, int] | None = None) -> np.ndarray:
        """Upright uint8 (height, width, 3), at its own size or squeezed to `size`."""
        width, height = (size or self.size)[:: -1 if self.turns % 2 else 1]
        if (width, height) not in self.scalers:
            self.scalers[width, height] = VideoReformatter()
        scaled = self.scalers[width, height].reformat(
            self.picture, width, height, "rgb24", interpolation="AREA" if size else "BILINEAR", threads=1
        )
        return np.rot90(scaled.to_ndarray(), self.turns)


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    require_file(path)
    allowed = {"format_whitelist": f"{FORMATS},{AUDIO_FORMATS}", "protocol_whitelist": "file"}
    try:
        container = av.open(os.fspath(path.absolute()), container_options=allowed, metadata_errors="replace")
    except av.FFmpegError as error:
        cause = error.strerror if isinstance(error, OSError) else "not a video, or one that was cut short"
        raise InputError(f"{path}: {cause}") from error
    with container:
        streams = [one for one in container.streams.video if not one.disposition & av.stream.Disposition.attached_pic]
        if not streams:
            raise InputError(f"{path}: has no picture{', only sound' if container.streams.audio else ''}")
        if streams[0].codec_context is None:
            raise InputError(f"{path}: its video codec is not one that FFmpeg decodes")
        if streams[0].width * streams[0].height > MAX_PIXELS:
            raise InputError(f"{path}: {streams[0].width} by {streams[0].height} pixels is over the limit of 8K")
        try:
            yield container, streams[0]
        except av.FFmpegError as error:
            raise InputError(f"{path}: the video is damaged ({error.strerror})") from error


class VideoFile:
    """Reads the file's packets once, without decoding, to learn when each frame is shown and what it needs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        stamps, keys, shown = array("q"), array("b"), array("b")
        clock, end, last = -np.inf, 0.0, (-np.inf, 0)
        with open_video(path) as (container, stream):
            # AVI has no presentation times. Those that FFmpeg makes up are wrong if frames are stored out of order.
            self._timed = not (container.format.name == "avi" and stream.codec_context.has_b_frames)
            for packet in container.demux():
                if not packet.size:
                    continue
                stamp = packet.dts if packet.pts is None else packet.pts
                if stamp is not None and (packet.stream is stream or packet.is_keyframe):
                    tick = packet.time_base
                    end = max(end, (stamp + (packet.duration or 0)) * tick.numerator / tick.denominator)
                if packet.stream is stream:
                    # Some files have no presentation times, and joined ones start their clock again.
                    self._timed &= packet.pts is not None and (packet.dts is None or packet.dts >= clock)
                    clock = clock if packet.dts is None else packet.dts
                    stamps.append(stamp or 0)
                    keys.append(packet.is_keyframe)
                    shown.append(not packet.is_discard)
                    last = max(last, (stamp or 0, packet.duration or 0)) if shown[-1] else last
            if not any(shown):
                raise InputError(f"{path}: holds no frames")
            self._require_whole(container, stream, end)
            unit, rate = float(stream.time_base or 1), float(stream.guessed_rate or stream.average_rate or 25)
            self._stamps = np.array(stamps)
            # Frames are numbered as they are shown, and packets as they are stored.
            packets = np.flatnonzero(np.array(shown))
            self._packets = packets[np.argsort(self._stamps[packets], kind="stable")]
            self._keys = np.flatnonzero(np.array(keys))
            times = self._stamps[self._packets] * unit if self._timed else np.arange(len(packets)) / rate
            start = times[0] if container.start_time is None else container.start_time / av.time_base
            self.origin = float(min(start, times[0]) if self._timed else start)
            self.times = times - self.origin * self._timed
            self.duration = round(float(self.times[-1] + (self._timed * last[1] * unit or 1 / rate)), 6)
        if self.duration > MAX_HOURS * 3600:
            raise InputError(f"{path}: lasts {self.duration / 3600:.0f} hours, over the limit of {MAX_HOURS}")

    def _require_whole(self, container: InputContainer, stream: av.VideoStream, end: float) -> None:
        kind, stated = container.format.name.partition(",")[0], (container.duration or 0) / av.time_base
        if kind == "avi":
            # FFmpeg scales an AVI's duration to the bytes that are left, but keeps its count of frames.
            stated = float(stream.frames * (stream.time_base or 0))
        if kind in STATED_LENGTH and stated > end + SLACK_SECONDS:
            raise InputError(f"{self.path}: cut short; it should last {stated:.1f} s but ends at {end:.1f} s")

    def frames(self, times: np.ndarray) -> Iterator[Frame]:
        """The frame on screen at each of the ascending `times`. Only what those frames need is decoded."""
        numbers = (np.searchsorted(self.times, times + TICK, side="right") - 1).clip(0)
        wanted, repeats = np.unique(numbers, return_counts=True)
        scalers: dict[tuple[int, int], VideoReformatter] = {}
        turns = None
        for count, (picture, aspect) in zip(repeats, self._pictures(wanted), strict=True):
            turns = round(picture.rotation / 90) % 4 if turns is None else turns
            yield from [Frame(picture, turns, aspect, scalers)] * count

    def _pictures(self, wanted: np.ndarray) -> Iterator[tuple[av.VideoFrame, float]]:
        """Frames by number. From the first that does not come out of its own run, all is decoded in order."""
        done = 0
        for decode in (self._in_runs, self._in_order)[not (self._timed and len(self._keys)) :]:
            if done < len(wanted):
                with open_video(self.path) as (container, stream):
                    stream.thread_type = "AUTO" if stream.height > 480 else "NONE"
                    aspect = float(stream.sample_aspect_ratio or 1)
                    for picture in decode(container, stream, wanted[done:]):
                        done += 1
                        yield picture, aspect

    def _runs(self, wanted: np.ndarray) -> list[list[int]]:
        """The first and last packet of each stretch to decode."""
        lasts = self._packets[wanted]
        before = np.searchsorted(self._stamps[self._keys], self._stamps[lasts], side="right") - 1
        runs: list[list[int]] = []
        for first, last in zip(np.where(before < 0, 0, self._keys[before]).tolist(), lasts.tolist()):
            if runs and first <= runs[-1][1] + 1:
                runs[-1][1] = max(runs[-1][1], last)
            else:
                runs.append([first, last])
        return runs

    def _in_runs(
        self, container: InputContainer, stream: av.VideoStream, wanted: np.ndarray
    ) -> Iterator[av.VideoFrame]:
        stamps = self._stamps[self._packets[wanted]].tolist()
        needed, decoder, done = set(stamps), stream.codec_context, 0
        packets, at = (packet for packet in container.demux(stream) if packet.size), 0
        for first, last in self._runs(wanted):
            if first - at > SEEK_PACKETS and container.format.name.startswith(STATED_LENGTH):
                container.seek(int(self._stamps[first]), stream=stream)
                packets = (packet for packet in container.demux(stream) if packet.size)
            packet = next((packet for packet in packets if packet.pts == self._stamps[first]), None)
            decoder.flush_buffers()
            for at in range(first, last + 2):
                decoder.skip_frame = "DEFAULT" if packet is None or packet.pts in needed else "NONREF"
                for picture in decoder.decode(packet):
                    if done < len(stamps) and picture.pts == stamps[done]:
                        done += 1
                        yield picture
                if packet is None:
                    break
                packet = next(packets, None) if at < last else None
            if done < len(stamps) and self._packets[wanted[done]] <= last:
                return

    def _in_order(
        self, container: InputContainer, stream: av.VideoStream, wanted: np.ndarray
    ) -> Iterator[av.VideoFrame]:
        stamps, done, number, picture = self._stamps[self._packets], 0, -1, None
        for picture in container.decode(stream):
            timed = self._timed and picture.pts is not None
            number = int(np.searchsorted(stamps, cast(int, picture.pts))) if timed else number + 1
            while done < len(wanted) and wanted[done] <= number:
                done += 1
                yield picture
            if done == len(wanted):
                return
        if picture is None or self.times[wanted[-1]] > self.times[min(number, len(stamps) - 1)] + SLACK_SECONDS:
            raise InputError(f"{self.path}: the video is damaged; {number + 1} of its {len(stamps)} frames decode")
        yield from [picture] * (len(wanted) - done)
