"""A decoder that can start at any packet of a file, and says which packet each picture came from."""

from collections.abc import Container, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import av
from av.codec.context import Flags

from feature_extraction.containers import open_video, read_packets
from feature_extraction.packets import Packets

# These have an index to seek by.
INDEXED = ("mov", "matroska", "avi")
# Reading past this many packets is about as quick as seeking.
SEEK_PACKETS = 64
# Threads cost more than they save on pictures up to this height.
SINGLE_THREAD_HEIGHT = 480


class Decoded(NamedTuple):
    packet: int
    picture: av.VideoFrame | None  # None if the packet is damaged
    pixel_aspect: float = 1.0


class Decoder(ExitStack):
    """Opens the file when it is first needed, and closes it at the end of a `with` block.

    With `keep_corrupt`, it also gives pictures that are built on a lost one, which FFmpeg may hold back.
    """

    def __init__(self, path: Path, packets: Packets, keep_corrupt: bool = False) -> None:
        super().__init__()
        self._path = path
        self._packets = packets
        self._keep_corrupt = keep_corrupt
        self._next_packet: int | None = None

    def decode(self, first: int, last: int, needed: Container[int] | None = None) -> Iterator[Decoded]:
        """The pictures of packets `first` to `last`, in the order in which they are shown.

        Args:
            first: A packet from which decoding can start.
            last: The last packet to decode.
            needed: If given, other packets are skipped, unless later pictures are built on them.
        """
        packet = self._go_to(first)
        codec = self._stream.codec_context
        codec.flush_buffers()
        for number in range(first, last + 1):
            if number > first:
                packet = next(self._unread, None)
            if packet is None:
                break
            self._next_packet = number + 1
            codec.skip_frame = "DEFAULT" if needed is None or number in needed else "NONREF"
            # The decoder hands this on to the picture. The file's own stamps may be missing or repeated.
            packet.pts = number
            yield from self._send(packet, number)
        codec.skip_frame = "DEFAULT"
        yield from self._send(None, last)

    def _send(self, packet: av.Packet | None, number: int) -> Iterator[Decoded]:
        try:
            pictures = self._stream.codec_context.decode(packet)
        except MemoryError:
            raise
        except av.FFmpegError:
            yield Decoded(number, None)
            return
        for picture in pictures:
            yield Decoded(number if picture.pts is None else picture.pts, picture, self._pixel_aspect(picture))

    def _pixel_aspect(self, picture: av.VideoFrame) -> float:
        """The container's word holds for the size that the stream starts with, and the codec's for any other."""
        size = (picture.width, picture.height)
        if size not in self._aspects:
            self._aspects[size] = float(self._stream.codec_context.sample_aspect_ratio or 1)
        return self._aspects[size]

    def _open(self) -> None:
        self.close()
        self._container, self._stream = self.enter_context(open_video(self._path))
        self._stream.thread_type = "AUTO" if self._stream.height > SINGLE_THREAD_HEIGHT else "NONE"
        if self._keep_corrupt:
            self._stream.codec_context.flags |= Flags.output_corrupt
        self._aspects = {(self._stream.width, self._stream.height): float(self._stream.sample_aspect_ratio or 1)}
        self._unread = read_packets(self._container, self._stream)
        self._next_packet = 0

    def _go_to(self, number: int) -> av.Packet | None:
        """Read on to the packet with this number, and return it."""
        if self._next_packet is None or number < self._next_packet:
            self._open()
        assert self._next_packet is not None
        if number - self._next_packet > SEEK_PACKETS and self._packets.container in INDEXED:
            if (packet := self._seek(number)) is not None:
                return packet
            self._open()
        for _ in range(number - self._next_packet):
            next(self._unread, None)
        return next(self._unread, None)

    def _seek(self, number: int) -> av.Packet | None:
        """The packet with this number, or None if the file's index does not lead to it."""
        pts = self._packets.pts[number]
        position = self._packets.positions[number]
        with suppress(av.FFmpegError):
            self._container.seek(int(pts), stream=self._stream)
            self._unread = read_packets(self._container, self._stream)
            for packet in self._unread:
                if packet.pts == pts and packet.pos in (position, None):
                    return packet
        return None
