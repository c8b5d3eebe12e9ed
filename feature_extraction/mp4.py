"""The outer boxes of an MP4, which tell a recording that is still being written from a file that was cut short."""

import os
import struct
from pathlib import Path
from typing import NamedTuple

HEADER = struct.Struct(">I4s")
# This size says that a 64-bit one follows.
LARGE_SIZE = 1


class Box(NamedTuple):
    kind: bytes
    start: int
    body: int
    end: int


def is_open_ended(path: Path) -> bool:
    """Whether the file is written in fragments, with no index in front that gives the length of the whole."""
    boxes = _boxes(path, 0, path.stat().st_size)
    headers = [box for box in boxes if box.kind == b"moov"]
    if not any(inner.kind == b"mvex" for box in headers for inner in _boxes(path, box.body, box.end)):
        return False
    kinds = [box.kind for box in boxes]
    if kinds.count(b"moof") < 2:
        return True
    first_fragment = kinds.index(b"moof")
    is_indexed_as_a_whole = b"sidx" in kinds[:first_fragment] and b"sidx" not in kinds[first_fragment:]
    return not is_indexed_as_a_whole


def unfinished_fragment(path: Path) -> int | None:
    """The byte at which the last fragment starts, if the file ends inside that fragment's header or index."""
    size = path.stat().st_size
    boxes = _boxes(path, 0, size)
    if boxes and boxes[-1].kind in (b"moof", b"sidx") and boxes[-1].end > size:
        return boxes[-1].start
    return None


def _boxes(path: Path, start: int, end: int) -> list[Box]:
    """The boxes that start between two bytes."""
    boxes = []
    with path.open("rb") as file:
        end = min(end, file.seek(0, os.SEEK_END))
        while start + HEADER.size <= end:
            file.seek(start)
            size, kind = HEADER.unpack(file.read(HEADER.size))
            if size == LARGE_SIZE:
                size = int.from_bytes(file.read(8))
            if size < HEADER.size:
                break
            boxes.append(Box(kind, start, file.tell(), start + size))
            start += size
    return boxes
