"""A video's sound, on the clock of its frames."""

from collections.abc import Iterator
from fractions import Fraction

import av
import numpy as np

from feature_extraction.containers import open_video, read_packets
from feature_extraction.video import VideoFile

SOUND_RATE = 48_000
# Decoding starts this long before the first wanted sample, so that the decoder settles.
LEAD_SECONDS = 1.0
# Sound that strays further from its stamps is brought back in step. Correcting less would only add clicks.
DRIFT_SECONDS = 0.04
# A larger step between two packets' stamps may be a jump of the file's clock.
BREAK_SECONDS = 0.1
# One stamp past the end may be damaged; this many in a row are not.
PACKETS_PAST_END = 8


def sound_track(video: VideoFile) -> int | None:
    """The index of the first sound stream that FFmpeg has a decoder for."""
    with open_video(video.path) as (container, _):
        return next((track.index for track in container.streams.audio if track.codec_context is not None), None)


def read_sound(video: VideoFile, track: int, start: float, end: float) -> Iterator[av.AudioFrame]:
    """Unbroken stereo from second `start` to `end`, stamped from zero. What is missing or damaged is silence."""
    written = 0
    for samples in _in_step(_decode(video, track, start, end), start, end):
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), format="fltp", layout="stereo")
        frame.sample_rate = SOUND_RATE
        frame.time_base = Fraction(1, SOUND_RATE)
        frame.pts = written
        written += frame.samples
        yield frame


def _in_step(blocks: Iterator[tuple[float, np.ndarray]], start: float, end: float) -> Iterator[np.ndarray]:
    """Lay timed (2, samples) blocks end to end, filling gaps and dropping overlaps."""
    total = round((end - start) * SOUND_RATE)
    written = 0
    for time, samples in blocks:
        gap = min(round((time - start) * SOUND_RATE), total) - written
        if not written or abs(gap) > DRIFT_SECONDS * SOUND_RATE:
            yield from _silence(gap)
            written += max(gap, 0)
            samples = samples[:, max(-gap, 0) :]
        samples = samples[:, : total - written]
        if samples.size:
            yield samples
            written += samples.shape[1]
    yield from _silence(total - written)


def _silence(count: int) -> Iterator[np.ndarray]:
    for first in range(0, count, SOUND_RATE):
        yield np.zeros((2, min(SOUND_RATE, count - first)), np.float32)


def _decode(video: VideoFile, track: int, start: float, end: float) -> Iterator[tuple[float, np.ndarray]]:
    """Blocks of (2, samples) around the wanted seconds, each with the second at which it starts."""
    converter = StereoConverter()
    past_end = 0
    time = 0.0
    for stamped, packet in _timed_packets(video, track):
        time = time if stamped is None else stamped
        past_end = past_end + 1 if time >= end else 0
        if past_end == PACKETS_PAST_END:
            return
        length = float((packet.duration or 0) * packet.time_base)
        if past_end or time + length < start - LEAD_SECONDS:
            time += length
            continue
        try:
            frames = packet.decode()
            blocks = [converter.convert(frame) for frame in frames]
        except av.FFmpegError:
            frames = []
            blocks = list(_silence(round(min(length, BREAK_SECONDS) * SOUND_RATE)))
        if frames and frames[0].pts is not None and packet.pts is not None:
            # The decoder may drop the samples that only prime it.
            time += float((frames[0].pts - packet.pts) * packet.time_base)
        for samples in blocks:
            yield time, samples
            time += samples.shape[1] / SOUND_RATE


def _timed_packets(video: VideoFile, track: int) -> Iterator[tuple[float | None, av.Packet]]:
    """The track's packets, each with its second on the player's clock if it has a stamp."""
    pictures_read = 0
    expected = np.inf
    offset = 0.0
    with open_video(video.path) as (container, stream):
        for packet in read_packets(container, stream, container.streams[track]):
            if packet.stream_index != track:
                pictures_read += 1
            elif packet.pts is None or (video.clock.can_jump and packet.pos is None):
                # An MPEG stream stamps only the first of a group of packets. FFmpeg's guess at the rest may be wrong.
                expected += float((packet.duration or 0) * packet.time_base)
                yield None, packet
            else:
                stamp = float(packet.pts * packet.time_base)
                if abs(stamp - expected) > BREAK_SECONDS:
                    offset = video.clock.offset_at(stamp, pictures_read)
                expected = stamp + float((packet.duration or 0) * packet.time_base)
                yield stamp + offset, packet


class StereoConverter:
    """Converts sound to stereo at `SOUND_RATE`, though its rate and channels change on the way."""

    def __init__(self) -> None:
        self._source: tuple[str, str, int] | None = None

    def convert(self, frame: av.AudioFrame) -> np.ndarray:
        """Float32 (2, samples)."""
        source = (frame.format.name, frame.layout.name, frame.sample_rate)
        if source != self._source:
            self._resampler = av.AudioResampler("fltp", "stereo", SOUND_RATE)
            self._source = source
        blocks = [converted.to_ndarray() for converted in self._resampler.resample(frame)]
        samples = np.concatenate([np.empty((2, 0), np.float32), *blocks], axis=1)
        # Damaged packets may decode to values that the encoder refuses.
        return np.nan_to_num(samples).clip(-1, 1)
