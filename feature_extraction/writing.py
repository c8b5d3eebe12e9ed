"""Writing video files, upright and in a form that any player takes."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer

from feature_extraction.errors import InputError
from feature_extraction.files import atomic
from feature_extraction.video import VideoFile, open_video

FORMATS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
FASTEST_RATE, SOUND_RATE = 60, 48_000


def check_target(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: a video is written as one of {', '.join(FORMATS)}")
    if path.exists():
        raise InputError(f"{path}: exists already; choose another name")


def plays_in_browsers(path: Path) -> str | None:
    """The file's media type, if every browser plays it as it is and on the same clock."""
    with open_video(path) as (container, stream):
        codecs = {
            one.codec_context.codec.canonical_name for one in (stream, *container.streams.audio) if one.codec_context
        }
        if (
            stream.codec_context.pix_fmt not in ("yuv420p", "yuvj420p")
            or abs(container.start_time or 0) > av.time_base / 10
        ):
            return None
        if container.format.name.startswith("mov") and codecs <= {"h264", "aac", "mp3"}:
            return "video/mp4"
        return (
            "video/webm"
            if container.format.name.startswith("matroska") and codecs <= {"vp8", "vp9", "opus", "vorbis"}
            else None
        )


def write_video(
    path: Path, frames: Iterable[np.ndarray], rate: Fraction, sound: Iterable[av.AudioFrame] | None = None
) -> None:
    """H.264 from uint8 RGB frames, with AAC if there is `sound`."""
    with atomic(path) as temporary, av.open(str(temporary), "w", format=FORMATS[path.suffix.lower()]) as container:
        stream = container.add_stream("libx264", rate, options={"crf": "18", "preset": "veryfast"})
        track = None if sound is None else container.add_stream("aac", SOUND_RATE, layout="stereo")
        heard, clock = iter(sound or ()), 0.0
        for number, pixels in enumerate(frames):
            if not number:
                stream.height, stream.width = (side + side % 2 for side in pixels.shape[:2])
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            picture.pts, picture.time_base = number, 1 / rate
            container.mux(stream.encode(picture))
            while track and clock < (number + 1) / rate:
                clock = _add_sound(container, track, next(heard, None))
        container.mux(stream.encode())
        if track:
            container.mux(track.encode())


def _add_sound(container: OutputContainer, track: av.AudioStream, frame: av.AudioFrame | None) -> float:
    if frame is None:
        return np.inf
    container.mux(track.encode(frame))
    return (frame.time or 0) + frame.samples / frame.sample_rate


def _sound(video: VideoFile, start: float, end: float) -> Iterable[av.AudioFrame]:
    with open_video(video.path) as (container, _):
        resampler = av.AudioResampler("fltp", "stereo", SOUND_RATE)
        track = container.streams.audio[0]
        for packet in container.demux(track):
            # A second's lead lets the decoder settle.
            if packet.pts is not None and packet.pts * packet.time_base - video.origin < start - 1:
                continue
            for frame in (out for decoded in track.decode(packet) for out in resampler.resample(decoded)):
                if (time := (frame.time or 0) - video.origin) >= end:
                    return
                if time >= start:
                    frame.pts, frame.time_base = round((time - start) * SOUND_RATE), Fraction(1, SOUND_RATE)
                    yield frame


def cut(source: Path, target: Path, start: float = 0.0, end: float | None = None, longest_side: int = 8192) -> None:
    """Write the seconds from `start` to `end` of a video, with its sound. Encoding anew makes the cut exact."""
    check_target(target)
    video = VideoFile(source)
    end = video.duration if end is None else end
    rate = Fraction(np.clip(len(video.times) / video.duration, 1, FASTEST_RATE).item()).limit_denominator(1001)
    with open_video(source) as (container, _):
        audible = bool(container.streams.audio) and container.streams.audio[0].codec_context is not None

    def pictures() -> Iterable[np.ndarray]:
        for frame in video.frames(start + np.arange(max(1, round((end - start) * rate))) / float(rate)):
            width, height = (max(2, round(side * min(1, longest_side / max(frame.size)))) for side in frame.size)
            yield frame.rgb((width, height))

    write_video(target, pictures(), rate, _sound(video, start, end) if audible else None)
