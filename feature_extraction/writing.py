"""Writing video files, upright and in a form that any player takes."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer, OutputContainer

from feature_extraction.canvas import Canvas, ColourTags
from feature_extraction.containers import format_name, open_video, read_packets
from feature_extraction.errors import InputError
from feature_extraction.files import atomic, require_new
from feature_extraction.frames import orientation
from feature_extraction.sound import SOUND_RATE, read_sound, sound_track
from feature_extraction.video import VideoFile

FORMATS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
SLOWEST_RATE = 1
FASTEST_RATE = 60
# A frame that stays this many times as long as the usual one is a pause.
PAUSE_STEPS = 1.75
# By container: its media type, and the codecs that every browser plays in it.
BROWSER_FORMATS = {
    "mov": ("video/mp4", {"h264", "aac", "mp3"}),
    "matroska": ("video/webm", {"vp8", "vp9", "opus", "vorbis"}),
}
BROWSER_PIXEL_FORMATS = ("yuv420p", "yuvj420p")
# Browsers differ in where they start a file whose clock starts further from zero.
BROWSER_START_SECONDS = 0.1


def check_target(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: a video is written as one of {', '.join(FORMATS)}")
    require_new(path)


def plays_in_browsers(path: Path) -> str | None:
    """The file's media type, if every browser plays it as it is and on the same clock."""
    with open_video(path) as (container, stream):
        if format_name(container) not in BROWSER_FORMATS:
            return None
        media_type, playable = BROWSER_FORMATS[format_name(container)]
        tracks = [track for track in container.streams.audio if track.codec_context]
        plays = (
            {one.codec_context.codec.canonical_name for one in (stream, *tracks)} <= playable
            and stream.index == container.streams.video[0].index
            and stream.codec_context.pix_fmt in BROWSER_PIXEL_FORMATS
            and abs(container.start_time or 0) <= BROWSER_START_SECONDS * av.time_base
            and _plays_through(container, stream, tracks[:1])
        )
    return media_type if plays else None


def _plays_through(container: InputContainer, stream: av.VideoStream, tracks: list[av.AudioStream]) -> bool:
    """Browsers stop at a damaged packet, and not all of them mirror a picture, or turn one outside MP4.

    The sound is decoded. Of the picture, which would take long, only the first frame is, and H.264's headers.
    """
    is_h264 = stream.codec_context.codec.canonical_name == "h264"
    seen_picture = False
    try:
        for packet in read_packets(container, stream, *tracks):
            if packet.is_corrupt:
                return False
            if packet.stream_index != stream.index:
                packet.decode()
            elif is_h264 or not seen_picture:
                pictures = stream.decode(packet)
                if pictures and not seen_picture:
                    turns, mirrored = orientation(pictures[0])
                    if mirrored or (turns and format_name(container) != "mov"):
                        return False
                    seen_picture = True
                    stream.codec_context.skip_frame = "ALL"
    except av.FFmpegError:
        return False
    return True


def cut(source: Path, target: Path, start: float = 0.0, end: float | None = None, longest_side: int = 8192) -> None:
    """Write the seconds from `start` to `end` of a video, with its sound. Encoding anew makes the cut exact.

    A fault of the source is a `VideoError`. One of the target is an `OSError` or a plain `InputError`.
    """
    check_target(target)
    video = VideoFile(source)
    end = video.duration if end is None else end
    rate = _moving_rate(video)
    count = max(1, round((end - start) * rate))
    frames = video.frames(start + np.arange(count) / float(rate))
    first = next(frames)
    canvas = Canvas(first, longest_side)
    track = sound_track(video)
    sound = None if track is None else read_sound(video, track, start, start + count / float(rate))
    _write(target, map(canvas.draw, chain([first], frames)), rate, sound, canvas.tags)


def _moving_rate(video: VideoFile) -> Fraction:
    """The frame rate outside pauses, so that a cut of a variable rate does not stutter where the picture moves."""
    steps = np.diff(video.times, append=video.duration)
    moving = steps[steps <= PAUSE_STEPS * np.median(steps)]
    step = np.clip(moving.mean(), 1 / FASTEST_RATE, 1 / SLOWEST_RATE)
    return Fraction(1 / step).limit_denominator(1001)


def write_video(
    path: Path, frames: Iterable[np.ndarray], rate: Fraction, sound: Iterable[av.AudioFrame] | None = None
) -> None:
    """H.264 from uint8 RGB frames of shape (height, width, 3), with AAC if there is `sound`."""
    pictures = (av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24") for pixels in frames)
    _write(path, pictures, rate, sound)


def _write(
    path: Path,
    pictures: Iterable[av.VideoFrame],
    rate: Fraction,
    sound: Iterable[av.AudioFrame] | None,
    tags: ColourTags | None = None,
) -> None:
    file_format = FORMATS[path.suffix.lower()]
    try:
        with atomic(path) as temporary, av.open(str(temporary.absolute()), "w", format=file_format) as container:
            _encode(container, pictures, rate, sound, tags)
    except av.FFmpegError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror})") from error


def _encode(
    container: OutputContainer,
    pictures: Iterable[av.VideoFrame],
    rate: Fraction,
    sound: Iterable[av.AudioFrame] | None,
    tags: ColourTags | None,
) -> None:
    stream = container.add_stream("libx264", rate, options={"crf": "18", "preset": "veryfast"})
    if tags:
        stream.codec_context.colorspace = tags.matrix
        stream.codec_context.color_range = tags.range
        stream.codec_context.color_primaries = tags.primaries
        stream.codec_context.color_trc = tags.transfer
    track = None if sound is None else container.add_stream("aac", SOUND_RATE, layout="stereo")
    sound_frames = iter(sound or ())
    sound_end = 0.0
    for number, picture in enumerate(pictures):
        if not number:
            stream.width = picture.width + picture.width % 2
            stream.height = picture.height + picture.height % 2
        picture.pts = number
        picture.time_base = 1 / rate
        container.mux(stream.encode(picture))
        while track and sound_end < (number + 1) / rate:
            sound_end = _add_sound(container, track, next(sound_frames, None))
    container.mux(stream.encode())
    if track:
        container.mux(track.encode())


def _add_sound(container: OutputContainer, track: av.AudioStream, frame: av.AudioFrame | None) -> float:
    """Returns the second up to which sound has been written."""
    if frame is None:
        return np.inf
    container.mux(track.encode(frame))
    return (frame.time or 0) + frame.samples / frame.sample_rate
