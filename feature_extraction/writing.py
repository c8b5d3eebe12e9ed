"""Writing video files that any player takes, and telling whether browsers play a file as it is."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer, OutputContainer

from feature_extraction.canvas import Canvas, ColourTags
from feature_extraction.containers import format_name, open_video, read_packets
from feature_extraction.errors import InputError
from feature_extraction.files import atomic_write, require_new
from feature_extraction.frames import read_orientation
from feature_extraction.sound import SAMPLE_RATE, find_sound_track, read_sound
from feature_extraction.video import VideoFile

# FFmpeg's muxer for each suffix that can be written.
MUXERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
# Close to visually lossless, and quick to encode.
X264_OPTIONS = {"crf": "18", "preset": "veryfast"}
# Unless it is asked to, a cut shrinks nothing up to 8K.
DEFAULT_LONGEST_SIDE = 8192
# The limits of a cut's frames per second.
MIN_FRAME_RATE = 1
MAX_FRAME_RATE = 60
# Large enough for the NTSC rates, such as 30000/1001.
MAX_RATE_DENOMINATOR = 1001
# A frame that stays on screen more than this many times as long as the median frame is a pause.
PAUSE_RATIO = 1.75


class _BrowserFormat(NamedTuple):
    """A container's media type, and the codecs that every browser plays in it."""

    media_type: str
    codecs: set[str]


BROWSER_FORMATS = {
    "mov": _BrowserFormat("video/mp4", {"h264", "aac", "mp3"}),
    "matroska": _BrowserFormat("video/webm", {"vp8", "vp9", "opus", "vorbis"}),
}
BROWSER_PIXEL_FORMATS = ("yuv420p", "yuvj420p")
# Browsers differ in where they start a file whose clock starts further from zero.
BROWSER_MAX_START_SECONDS = 0.1


def browser_media_type(path: Path) -> str | None:
    """Check whether every browser plays a file as it is, and on the same clock as `VideoFile`.

    Args:
        path: The video file.

    Returns:
        Its media type, such as "video/mp4", or None if it has to be encoded again for browsers.

    Raises:
        VideoError: If the file cannot be opened as a video.
    """
    with open_video(path) as (container, stream):
        browser_format = BROWSER_FORMATS.get(format_name(container))
        if browser_format is None:
            return None
        sound_tracks = [track for track in container.streams.audio if track.codec_context]
        codecs = {track.codec_context.codec.canonical_name for track in (stream, *sound_tracks)}
        is_playable = (
            codecs <= browser_format.codecs
            and stream.index == container.streams.video[0].index
            and stream.codec_context.pix_fmt in BROWSER_PIXEL_FORMATS
            and abs(container.start_time or 0) <= BROWSER_MAX_START_SECONDS * av.time_base
            and _plays_to_the_end(container, stream, sound_tracks[:1])
        )
    return browser_format.media_type if is_playable else None


def _plays_to_the_end(container: InputContainer, stream: av.VideoStream, sound_tracks: list[av.AudioStream]) -> bool:
    """Check that browsers show the picture upright, and meet no damaged packet, at which they would stop."""
    # All the sound is decoded. Of the video, which would take long, only the first frame is, and H.264's headers.
    is_h264 = stream.codec_context.codec.canonical_name == "h264"
    seen_picture = False
    try:
        for packet in read_packets(container, stream, *sound_tracks):
            if packet.is_corrupt:
                return False
            if packet.stream_index != stream.index:
                packet.decode()
            elif not seen_picture:
                pictures = stream.decode(packet)
                if not pictures:
                    continue
                if not _browsers_show_upright(pictures[0], format_name(container)):
                    return False
                seen_picture = True
                stream.codec_context.skip_frame = "ALL"
            elif is_h264:
                # With every frame skipped, this only parses the headers.
                stream.decode(packet)
    except av.FFmpegError:
        return False
    return True


def _browsers_show_upright(picture: av.VideoFrame, container_format: str) -> bool:
    """Check a picture's orientation: not all browsers mirror a picture, or rotate one outside MP4."""
    orientation = read_orientation(picture)
    if orientation.mirrored:
        return False
    return orientation.quarter_turns == 0 or container_format == "mov"


def check_target(path: Path) -> None:
    """Check that a video can be written under this name.

    Args:
        path: The file that is to be written.

    Raises:
        InputError: If its suffix is not in `MUXERS`, or it exists already.
    """
    if path.suffix.lower() not in MUXERS:
        raise InputError(f"{path}: a video is written as one of {', '.join(MUXERS)}")
    require_new(path)


def cut(
    source: Path, target: Path, start: float = 0.0, end: float | None = None, longest_side: int = DEFAULT_LONGEST_SIDE
) -> None:
    """Write a stretch of a video, with its sound, to a new file.

    The stretch is encoded again, upright and at a constant frame rate, so it need not start at a key frame.

    Args:
        source: The video to read.
        target: The file to write. It must not exist, and its suffix chooses the container.
        start: The second at which the stretch starts.
        end: The second at which it ends. None is the end of the video.
        longest_side: The most pixels on either side. A larger video is shrunk to it.

    Raises:
        VideoError: For a fault of the source, and only for that.
        InputError: If the target's name is refused, or FFmpeg cannot write it.
        OSError: If the system cannot write the target.
    """
    check_target(target)
    video = VideoFile(source)
    if end is None:
        end = video.duration
    frame_rate = _frame_rate_outside_pauses(video)
    num_frames = max(1, round((end - start) * frame_rate))

    frames = video.frames(start + np.arange(num_frames) / float(frame_rate))
    first_frame = next(frames)
    canvas = Canvas(first_frame, longest_side)
    pictures = map(canvas.draw, chain([first_frame], frames))

    sound = None
    track_index = find_sound_track(video)
    if track_index is not None:
        sound = read_sound(video, track_index, start, start + num_frames / float(frame_rate))
    _write(target, pictures, frame_rate, sound, canvas.tags)


def _frame_rate_outside_pauses(video: VideoFile) -> Fraction:
    """Measure the frame rate where the picture moves, so that a cut of a variable rate does not stutter there."""
    frame_seconds = np.diff(video.times, append=video.duration)
    is_moving = frame_seconds <= PAUSE_RATIO * np.median(frame_seconds)
    mean_seconds = np.clip(frame_seconds[is_moving].mean(), 1 / MAX_FRAME_RATE, 1 / MIN_FRAME_RATE)
    return Fraction(1 / mean_seconds).limit_denominator(MAX_RATE_DENOMINATOR)


def write_video(
    path: Path, frames: Iterable[np.ndarray], rate: Fraction, sound: Iterable[av.AudioFrame] | None = None
) -> None:
    """Encode RGB frames as an H.264 video.

    Args:
        path: The file to write or replace. Its suffix, one of `MUXERS`, chooses the container.
        frames: uint8 arrays of shape (height, width, 3).
        rate: Frames per second.
        sound: Consecutive frames of sound with timestamps from zero, to encode as AAC. None writes no sound track.

    Raises:
        InputError: If FFmpeg cannot write the file.
    """
    pictures = (av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24") for pixels in frames)
    _write(path, pictures, rate, sound)


def _write(
    path: Path,
    pictures: Iterable[av.VideoFrame],
    frame_rate: Fraction,
    sound: Iterable[av.AudioFrame] | None,
    tags: ColourTags | None = None,
) -> None:
    """Encode to a temporary file, and give it its name once it is complete."""
    muxer = MUXERS[path.suffix.lower()]
    try:
        with atomic_write(path) as temporary, av.open(str(temporary.absolute()), "w", format=muxer) as container:
            _encode(container, pictures, frame_rate, sound, tags)
    except av.FFmpegError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror})") from error


def _encode(
    container: OutputContainer,
    pictures: Iterable[av.VideoFrame],
    frame_rate: Fraction,
    sound: Iterable[av.AudioFrame] | None,
    tags: ColourTags | None,
) -> None:
    """Encode the pictures, each followed by the sound that plays during it."""
    stream = _add_video_stream(container, frame_rate, tags)
    sound_writer = None if sound is None else _SoundWriter(container, iter(sound))
    for index, picture in enumerate(pictures):
        if index == 0:
            # yuv420p needs even sides.
            stream.width = picture.width + picture.width % 2
            stream.height = picture.height + picture.height % 2
        picture.pts = index
        picture.time_base = 1 / frame_rate
        container.mux(stream.encode(picture))
        if sound_writer is not None:
            sound_writer.write_until((index + 1) / frame_rate)
    container.mux(stream.encode())
    if sound_writer is not None:
        sound_writer.flush()


def _add_video_stream(container: OutputContainer, frame_rate: Fraction, tags: ColourTags | None) -> av.VideoStream:
    stream = container.add_stream("libx264", frame_rate, options=dict(X264_OPTIONS))
    if tags is not None:
        stream.codec_context.colorspace = tags.matrix
        stream.codec_context.color_range = tags.range
        stream.codec_context.color_primaries = tags.primaries
        stream.codec_context.color_trc = tags.transfer
    return stream


class _SoundWriter:
    """Adds an AAC track to a container, and fills it a little at a time to keep pace with the pictures."""

    def __init__(self, container: OutputContainer, frames: Iterator[av.AudioFrame]) -> None:
        self._container = container
        self._frames = frames
        self._track = container.add_stream("aac", SAMPLE_RATE, layout="stereo")
        self._seconds_written = 0.0

    def write_until(self, second: Fraction) -> None:
        """Encode sound until the track reaches this second, or the sound runs out."""
        while self._seconds_written < second:
            frame = next(self._frames, None)
            if frame is None:
                return
            self._container.mux(self._track.encode(frame))
            self._seconds_written = (frame.time or 0) + frame.samples / frame.sample_rate

    def flush(self) -> None:
        """Write what the encoder still holds."""
        self._container.mux(self._track.encode())
