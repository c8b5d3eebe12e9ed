"""Opening a video file, choosing its picture stream, and reading its packets."""

import os
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from feature_extraction import mp4
from feature_extraction.errors import VideoError

MAX_PIXELS = 8192 * 4608
# Playlists are left out: they would make FFmpeg open other files and addresses. Audio is in, to be named as such.
FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,mxf,dv,rm,nut,ivf,h264,hevc,m4v,mpegvideo,yuv4mpegpipe"
AUDIO_FORMATS = "mp3,wav,flac,aac"
# A track that has shown one picture, by the time another has shown this many, is a still.
STILL_PROBE_PACKETS = 250


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Yield the file's container and its picture stream. An FFmpeg error in the block is blamed on the file."""
    with blamed_on(path), _open_container(path) as container:
        stream = _choose_stream(path, container)
        if stream.codec_context is None:
            raise VideoError(f"{path}: its video codec is not one that FFmpeg decodes")
        if stream.width * stream.height > MAX_PIXELS:
            raise VideoError(f"{path}: {stream.width} by {stream.height} pixels is over the limit of 8K")
        yield container, stream


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Turn errors in reading a file into a `VideoError` that names it."""
    try:
        yield
    except av.FFmpegError as error:
        raise VideoError(f"{path}: the video is damaged ({error.strerror})") from error
    except OSError as error:
        raise VideoError(f"{path}: {error.strerror}") from error


def _open_container(path: Path) -> InputContainer:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise VideoError(f"{path}: not a file")
        try:
            return _open_address(os.fspath(path.absolute()), {"protocol_whitelist": "file"})
        except av.FFmpegError:
            if (end := mp4.unfinished_fragment(path)) is None:
                raise
            return _open_address(f"subfile:{path.absolute()}", {"protocol_whitelist": "subfile,file", "end": str(end)})
    except FileNotFoundError as error:
        raise VideoError(f"{path}: no such file") from error
    except OSError as error:
        raise VideoError(f"{path}: {error.strerror}") from error
    except av.FFmpegError as error:
        raise VideoError(f"{path}: not a video, or one that was cut short") from error


def _open_address(address: str, options: dict[str, str]) -> InputContainer:
    options = options | {"format_whitelist": f"{FORMATS},{AUDIO_FORMATS}"}
    return av.open(address, container_options=options, metadata_errors="replace")


def _choose_stream(path: Path, container: InputContainer) -> av.VideoStream:
    """The first video stream that is not a cover or another still picture."""
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams:
        raise VideoError(f"{path}: has no picture{', only sound' if container.streams.audio else ''}")
    if len(streams) == 1:
        return streams[0]
    counts: Counter[int] = Counter()
    with _open_container(path) as probe:
        for packet in read_packets(probe, *probe.streams.video):
            counts[packet.stream_index] += 1
            if counts[streams[0].index] > 1 or counts[packet.stream_index] == STILL_PROBE_PACKETS:
                break
    return next((stream for stream in streams if counts[stream.index] > 1), streams[0])


def format_name(container: InputContainer) -> str:
    """The container's name in `FORMATS`. MP4 is "mov", and WebM is "matroska"."""
    return container.format.name.partition(",")[0]


def read_packets(container: InputContainer, *streams: Stream) -> Iterator[av.Packet]:
    """The packets that hold data, of the given streams or of all."""
    while True:
        try:
            for packet in container.demux(*streams):
                if packet.size:
                    yield packet
        except av.error.BlockingIOError:
            # FFmpeg's way to say that it has stepped over many damaged bytes, and can go on.
            continue
        except IndexError:
            # PyAV raises this after the last packet of a file in which a stream appeared midway.
            pass
        return
