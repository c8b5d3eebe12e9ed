"""Opening a video file, choosing its picture stream, and reading its packets."""

import os
import stat
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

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
    """Turn FFmpeg's errors into a `VideoError` that names the file."""
    try:
        yield
    except av.FFmpegError as error:
        cause = error.strerror if isinstance(error, OSError) else f"the video is damaged ({error.strerror})"
        raise VideoError(f"{path}: {cause}") from error


def _open_container(path: Path) -> InputContainer:
    allowed = {"format_whitelist": f"{FORMATS},{AUDIO_FORMATS}", "protocol_whitelist": "file"}
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise VideoError(f"{path}: not a file")
        return av.open(os.fspath(path.absolute()), container_options=allowed, metadata_errors="replace")
    except FileNotFoundError as error:
        raise VideoError(f"{path}: no such file") from error
    except OSError as error:
        raise VideoError(f"{path}: {error.strerror}") from error
    except av.FFmpegError as error:
        raise VideoError(f"{path}: not a video, or one that was cut short") from error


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
    # PyAV raises IndexError after the last packet of a file in which a stream appeared midway.
    with suppress(IndexError):
        for packet in container.demux(*streams):
            if packet.size:
                yield packet


def is_open_ended_mp4(path: Path) -> bool:
    """Whether an MP4 is written in fragments, with no index in front that gives the length of the whole."""
    with path.open("rb") as file:
        kinds = []
        fragmented = False
        while len(header := file.read(8)) == 8:
            size, kind = struct.unpack(">I4s", header)
            body_size = size - 8
            if size == 1:  # a 64-bit size follows
                body_size = int.from_bytes(file.read(8)) - 16
            kinds.append(kind)
            if not 0 <= body_size <= path.stat().st_size:
                break
            if kind == b"moov":
                fragmented = b"mvex" in file.read(body_size)
            else:
                file.seek(body_size, os.SEEK_CUR)
    if kinds.count(b"moof") < 2:
        return fragmented
    first_fragment = kinds.index(b"moof")
    indexed_as_a_whole = b"sidx" in kinds[:first_fragment] and b"sidx" not in kinds[first_fragment:]
    return not indexed_as_a_whole
