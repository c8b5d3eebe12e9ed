"""A decoder that can start at any packet of a file, and says which packet each picture came from."""

from collections.abc import Container, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import av
from av.codec.context import Flags

from feature_extraction.containers import open_video, read_packets
from feature_extraction.packets import Packets

# These containers have an index to seek by.
SEEKABLE_FORMATS = ("mov", "matroska", "avi")
# Reading past this many packets is about as quick as seeking.
MAX_PACKETS_TO_READ_PAST = 64
# Threads cost more than they save on pictures up to this height.
SINGLE_THREAD_HEIGHT = 480


class Decoded(NamedTuple):
    """A picture from the decoder, or the report of a damaged packet.

    Attributes:
        packet_index: The packet that it came from, counted in file order.
        picture: The picture as it is stored, or None if the packet is damaged.
        pixel_aspect: The width of a pixel divided by its height.
    """

    packet_index: int
    picture: av.VideoFrame | None
    pixel_aspect: float = 1.0


class Decoder(ExitStack):
    """Decodes ranges of a file's video packets.

    Use it in a `with` block. It opens the file when it is first needed, and closes it at the end of the block.

    Args:
        path: The video file.
        packets: Its packets, from `scan_packets`.
        keep_corrupt: Whether to give pictures that are predicted from a lost one too, which FFmpeg may hold back.
    """

    def __init__(self, path: Path, packets: Packets, keep_corrupt: bool = False) -> None:
        super().__init__()
        self._path = path
        self._packets = packets
        self._keep_corrupt = keep_corrupt
        # The index of the packet that the file gives next. None until the file is opened.
        self._next_index: int | None = None

    def decode(self, first: int, last: int, needed: Container[int] | None = None) -> Iterator[Decoded]:
        """Decode a range of packets.

        Args:
            first: The index of a packet from which decoding can start.
            last: The index of the last packet to decode.
            needed: The indices of the packets whose pictures are wanted. Other packets are skipped, unless later
                pictures are predicted from them. None means all.

        Yields:
            The pictures in presentation order, and an entry without a picture for each damaged packet.
        """
        packet = self._go_to(first)
        codec_context = self._stream.codec_context
        codec_context.flush_buffers()
        for index in range(first, last + 1):
            if index > first:
                packet = next(self._unread_packets, None)
            if packet is None:
                break
            self._next_index = index + 1
            is_needed = needed is None or index in needed
            codec_context.skip_frame = "DEFAULT" if is_needed else "NONREF"
            # The decoder copies `pts` to the picture. The file's own timestamps may be missing or repeated.
            packet.pts = index
            yield from self._send(packet, index)
        codec_context.skip_frame = "DEFAULT"
        yield from self._send(None, last)

    def _send(self, packet: av.Packet | None, index: int) -> Iterator[Decoded]:
        """Feed the decoder a packet, or None to drain it, and yield what comes out."""
        try:
            pictures = self._stream.codec_context.decode(packet)
        except MemoryError:
            # PyAV's is an FFmpegError too, but is no sign of damage.
            raise
        except av.FFmpegError:
            yield Decoded(index, None)
            return
        for picture in pictures:
            source_index = index if picture.pts is None else picture.pts
            yield Decoded(source_index, picture, self._pixel_aspect(picture))

    def _pixel_aspect(self, picture: av.VideoFrame) -> float:
        """Give the container's aspect for the size that the stream starts with, and the codec's for any other."""
        size = (picture.width, picture.height)
        if size not in self._aspect_by_size:
            self._aspect_by_size[size] = float(self._stream.codec_context.sample_aspect_ratio or 1)
        return self._aspect_by_size[size]

    def _reopen(self) -> None:
        """Open the file at its first packet, closing it first if it is open."""
        self.close()
        container, stream = self.enter_context(open_video(self._path))
        stream.thread_type = "AUTO" if stream.height > SINGLE_THREAD_HEIGHT else "NONE"
        if self._keep_corrupt:
            stream.codec_context.flags |= Flags.output_corrupt
        self._container = container
        self._stream = stream
        self._aspect_by_size = {(stream.width, stream.height): float(stream.sample_aspect_ratio or 1)}
        self._unread_packets = read_packets(container, stream)
        self._next_index = 0

    def _go_to(self, index: int) -> av.Packet | None:
        """Seek or read on to a packet, and return it. None if the file ends before it."""
        if self._next_index is None or index < self._next_index:
            self._reopen()
        assert self._next_index is not None
        is_far_ahead = index - self._next_index > MAX_PACKETS_TO_READ_PAST
        if is_far_ahead and self._packets.container_format in SEEKABLE_FORMATS:
            packet = self._seek(index)
            if packet is not None:
                return packet
            self._reopen()
        for _ in range(index - self._next_index):
            next(self._unread_packets, None)
        return next(self._unread_packets, None)

    def _seek(self, index: int) -> av.Packet | None:
        """Seek to a packet, and return it. None if the file's index does not lead to it."""
        pts = self._packets.pts[index]
        position = self._packets.positions[index]
        with suppress(av.FFmpegError):
            self._container.seek(int(pts), stream=self._stream)
            self._unread_packets = read_packets(self._container, self._stream)
            for packet in self._unread_packets:
                if packet.pts == pts and packet.pos in (position, None):
                    return packet
        return None
