"""Opening a video file, choosing its video stream, and reading its packets."""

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

# The largest picture that is decoded: 8K.
MAX_PIXELS = 8192 * 4608
# The demuxers that FFmpeg may use. Playlists are left out: they would make it open other files and addresses.
VIDEO_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,mxf,dv,rm,nut,ivf,h264,hevc,m4v,mpegvideo,yuv4mpegpipe"
# These are opened only so that the error can say that the file holds sound alone.
AUDIO_FORMATS = "mp3,wav,flac,aac"
# A stream that has given one picture, by the time another has given this many, is a still image.
STILL_PROBE_PACKETS = 250


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Open a video file for the length of a `with` block.

    Args:
        path: A regular file on this machine.

    Yields:
        The container, and its first video stream that is not a cover or another still image.

    Raises:
        VideoError: If the file cannot be opened, has no video stream that FFmpeg decodes, or is larger than 8K.
            An FFmpeg or system error inside the block is raised as this too.
    """
    with as_video_error(path), _open_container(path) as container:
        stream = _choose_stream(path, container)
        if stream.codec_context is None:
            raise VideoError(f"{path}: its video codec is not one that FFmpeg decodes")
        if stream.width * stream.height > MAX_PIXELS:
            raise VideoError(f"{path}: {stream.width} by {stream.height} pixels is over the limit of 8K")
        yield container, stream


@contextmanager
def as_video_error(path: Path) -> Iterator[None]:
    """Report the read errors of a `with` block as faults of one video.

    Args:
        path: The file to name in the message.

    Raises:
        VideoError: In place of any FFmpeg or system error in the block.
    """
    try:
        yield
    except av.FFmpegError as error:
        raise VideoError(f"{path}: the video is damaged ({error.strerror})") from error
    except OSError as error:
        raise VideoError(f"{path}: {error.strerror}") from error


def format_name(container: InputContainer) -> str:
    """Give the short name of a container's format.

    Args:
        container: An open file.

    Returns:
        The name as in `VIDEO_FORMATS`. MP4 is "mov", and WebM is "matroska".
    """
    return container.format.name.partition(",")[0]


def read_packets(container: InputContainer, *streams: Stream) -> Iterator[av.Packet]:
    """Read packets from the container's current position, carrying on past damaged bytes.

    Args:
        container: An open file.
        *streams: The streams to read. If none is given, all are read.

    Yields:
        Each packet that holds data, in file order.
    """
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


def _open_container(path: Path) -> InputContainer:
    """Open a file, or raise a `VideoError` that says why it cannot be opened."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise VideoError(f"{path}: not a file")
        return _open_finished_part(path)
    except FileNotFoundError as error:
        raise VideoError(f"{path}: no such file") from error
    except OSError as error:
        raise VideoError(f"{path}: {error.strerror}") from error
    except av.FFmpegError as error:
        raise VideoError(f"{path}: not a video, or one that was cut short") from error


def _open_finished_part(path: Path) -> InputContainer:
    """Open the whole file or, if FFmpeg refuses an MP4 that ends in a half-written fragment, the bytes before it."""
    absolute_path = os.fspath(path.absolute())
    try:
        return _open_url(absolute_path, {"protocol_whitelist": "file"})
    except av.FFmpegError:
        end = mp4.unfinished_fragment_start(path)
        if end is None:
            raise
        return _open_url(f"subfile:{absolute_path}", {"protocol_whitelist": "subfile,file", "end": str(end)})


def _open_url(url: str, options: dict[str, str]) -> InputContainer:
    options = options | {"format_whitelist": f"{VIDEO_FORMATS},{AUDIO_FORMATS}"}
    return av.open(url, container_options=options, metadata_errors="replace")


def _choose_stream(path: Path, container: InputContainer) -> av.VideoStream:
    """Choose the first video stream that is not a cover or another still image."""
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams:
        detail = ", only sound" if container.streams.audio else ""
        raise VideoError(f"{path}: has no picture{detail}")
    if len(streams) == 1:
        return streams[0]
    packet_counts = _count_first_packets(path, preferred_index=streams[0].index)
    moving_streams = [stream for stream in streams if packet_counts[stream.index] > 1]
    return moving_streams[0] if moving_streams else streams[0]


def _count_first_packets(path: Path, preferred_index: int) -> Counter[int]:
    """Count the video packets by stream index, until it is clear whether the preferred stream is a still image."""
    packet_counts: Counter[int] = Counter()
    with _open_container(path) as container:
        for packet in read_packets(container, *container.streams.video):
            packet_counts[packet.stream_index] += 1
            if packet_counts[preferred_index] > 1 or packet_counts[packet.stream_index] == STILL_PROBE_PACKETS:
                break
    return packet_counts
