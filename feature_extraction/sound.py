"""Reading a video's sound, on the same clock as its frames."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from feature_extraction.containers import open_video, read_packets
from feature_extraction.errors import VideoError
from feature_extraction.video import VideoFile

# All sound is converted to stereo at this many samples per second.
SAMPLE_RATE = 48_000
NUM_CHANNELS = 2
# Decoding starts this long before the first wanted sample, so that the decoder settles.
PREROLL_SECONDS = 1.0
# Sound that strays further from its timestamps is brought back in step. Correcting less would only add clicks.
MAX_DRIFT_SECONDS = 0.04
# A packet that starts further than this from the end of the one before it may follow a jump of the file's clock.
DISCONTINUITY_SECONDS = 0.1
# One timestamp past the wanted end may be damaged; this many in a row are not.
PACKETS_PAST_END = 8

# Blocks of float32 (2, num_samples), each after the second on the player's clock at which it starts.
_TimedBlocks = Iterator[tuple[float, np.ndarray]]


def has_sound(file: Path) -> bool:
    """Tell, from its header alone, whether a video has a sound track. The track may yet be silent.

    Args:
        file: The video file.

    Returns:
        True if FFmpeg has a decoder for one of its sound streams. False too if the file cannot be opened.
    """
    try:
        return _first_sound_track(file) is not None
    except VideoError:
        return False


def find_sound_track(video: VideoFile) -> int | None:
    """Find the first sound stream that FFmpeg has a decoder for.

    Args:
        video: The video to look in.

    Returns:
        The stream's index in the container, or None if there is no such stream.
    """
    return _first_sound_track(video.path)


def _first_sound_track(path: Path) -> int | None:
    with open_video(path) as (container, _):
        for track in container.streams.audio:
            if track.codec_context is not None:
                return track.index
    return None


def read_sound(video: VideoFile, track_index: int, start: float, end: float) -> Iterator[av.AudioFrame]:
    """Decode a stretch of sound without gaps. What is missing or damaged becomes silence.

    Args:
        video: The video to read from.
        track_index: The sound stream, from `find_sound_track`.
        start: The second at which to start, on the clock of the video's frames.
        end: The second at which to stop.

    Yields:
        Consecutive stereo frames at `SAMPLE_RATE`, with timestamps that count from zero.
    """
    blocks = _decode_blocks(video, track_index, start, end)
    samples_written = 0
    for samples in _make_continuous(blocks, start, end):
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), format="fltp", layout="stereo")
        frame.sample_rate = SAMPLE_RATE
        frame.time_base = Fraction(1, SAMPLE_RATE)
        frame.pts = samples_written
        samples_written += frame.samples
        yield frame


def _make_continuous(blocks: _TimedBlocks, start: float, end: float) -> Iterator[np.ndarray]:
    """Lay the blocks end to end from second `start` to `end`, filling gaps with silence and dropping overlaps."""
    total_samples = round((end - start) * SAMPLE_RATE)
    samples_written = 0
    for time, samples in blocks:
        first_sample = min(round((time - start) * SAMPLE_RATE), total_samples)
        gap = first_sample - samples_written
        if samples_written == 0 or abs(gap) > MAX_DRIFT_SECONDS * SAMPLE_RATE:
            if gap > 0:
                yield from _silence(gap)
                samples_written += gap
            else:
                overlap = -gap
                samples = samples[:, overlap:]
        samples = samples[:, : total_samples - samples_written]
        if samples.size:
            yield samples
            samples_written += samples.shape[1]
    yield from _silence(total_samples - samples_written)


def _silence(num_samples: int) -> Iterator[np.ndarray]:
    """Yield this many samples of silence, in blocks of at most a second."""
    for first_sample in range(0, num_samples, SAMPLE_RATE):
        block_size = min(SAMPLE_RATE, num_samples - first_sample)
        yield np.zeros((NUM_CHANNELS, block_size), np.float32)


def _decode_blocks(video: VideoFile, track_index: int, start: float, end: float) -> _TimedBlocks:
    """Decode the packets from a little before second `start` up to `end`."""
    converter = StereoConverter()
    packets_past_end = 0
    time = 0.0
    for packet_time, packet in _timed_packets(video, track_index):
        if packet_time is not None:
            time = packet_time
        is_past_end = time >= end
        packets_past_end = packets_past_end + 1 if is_past_end else 0
        if packets_past_end == PACKETS_PAST_END:
            return
        duration = _packet_seconds(packet)
        if is_past_end or time + duration < start - PREROLL_SECONDS:
            time += duration
            continue
        delay, blocks = _decode_packet(packet, converter)
        time += delay
        for samples in blocks:
            yield time, samples
            time += samples.shape[1] / SAMPLE_RATE


def _decode_packet(packet: av.Packet, converter: "StereoConverter") -> tuple[float, list[np.ndarray]]:
    """Give the seconds from a packet's timestamp to its first sample, and its blocks. A damaged packet is silent."""
    try:
        frames = packet.decode()
        blocks = [converter.convert(frame) for frame in frames]
    except av.FFmpegError:
        silent_seconds = min(_packet_seconds(packet), DISCONTINUITY_SECONDS)
        return 0.0, list(_silence(round(silent_seconds * SAMPLE_RATE)))
    if not frames or frames[0].pts is None or packet.pts is None:
        return 0.0, blocks
    # The decoder may drop the samples that only prime it.
    delay = float((frames[0].pts - packet.pts) * packet.time_base)
    return delay, blocks


def _timed_packets(video: VideoFile, track_index: int) -> Iterator[tuple[float | None, av.Packet]]:
    """Yield the track's packets, each after its second on the player's clock, or None if it has no timestamp."""
    video_packets_read = 0
    expected_timestamp = np.inf
    offset = 0.0
    with open_video(video.path) as (container, stream):
        for packet in read_packets(container, stream, container.streams[track_index]):
            if packet.stream_index != track_index:
                video_packets_read += 1
                continue
            # An MPEG stream stamps only the first of a group of packets. FFmpeg's guess at the rest may be wrong.
            is_guessed = video.clock.can_jump and packet.pos is None
            if packet.pts is None or is_guessed:
                expected_timestamp += _packet_seconds(packet)
                yield None, packet
                continue
            timestamp = float(packet.pts * packet.time_base)
            if abs(timestamp - expected_timestamp) > DISCONTINUITY_SECONDS:
                offset = video.clock.sound_offset(timestamp, video_packets_read)
            expected_timestamp = timestamp + _packet_seconds(packet)
            yield timestamp + offset, packet


def _packet_seconds(packet: av.Packet) -> float:
    """Give a packet's duration in seconds, or 0 if it is unknown."""
    return float((packet.duration or 0) * packet.time_base)


class StereoConverter:
    """Converts sound to stereo at `SAMPLE_RATE`, even if its rate or channels change midway."""

    def __init__(self) -> None:
        self._input_format: tuple[str, str, int] | None = None

    def convert(self, frame: av.AudioFrame) -> np.ndarray:
        """Convert the next frame of a track.

        Args:
            frame: Decoded sound of any sample format, channel layout and rate.

        Returns:
            float32 (2, num_samples), from -1 to 1. It may be empty, since the resampler holds some samples back.
        """
        input_format = (frame.format.name, frame.layout.name, frame.sample_rate)
        if input_format != self._input_format:
            self._resampler = av.AudioResampler("fltp", "stereo", SAMPLE_RATE)
            self._input_format = input_format
        blocks = [converted.to_ndarray() for converted in self._resampler.resample(frame)]
        no_samples = np.empty((NUM_CHANNELS, 0), np.float32)
        samples = np.concatenate([no_samples, *blocks], axis=1)
        # Damaged packets may decode to values that the encoder refuses.
        return np.nan_to_num(samples).clip(-1, 1)
