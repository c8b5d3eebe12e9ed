"""Reading the top-level boxes of an MP4 file, to tell a recording in progress from a file that was cut short."""

import os
import struct
from pathlib import Path
from typing import NamedTuple

# A box starts with its size in bytes, header included, and its four-letter type.
BOX_HEADER = struct.Struct(">I4s")
# A size of 1 means that the true size follows the header, in 64 bits.
LARGE_SIZE_MARKER = 1
LARGE_SIZE_BYTES = 8

MOVIE_HEADER = b"moov"
MOVIE_EXTENDS = b"mvex"  # inside the movie header; it says that the file is fragmented
FRAGMENT_HEADER = b"moof"
SEGMENT_INDEX = b"sidx"


class Box(NamedTuple):
    """The type and extent of one box. Positions are in bytes from the start of the file.

    Attributes:
        kind: Its four-letter type, such as `b"moov"`.
        start: Where its header starts.
        body_start: Where its content starts.
        end: Where its header says that it ends. This is past the end of a truncated file.
    """

    kind: bytes
    start: int
    body_start: int
    end: int


def is_open_ended(path: Path) -> bool:
    """Tell whether an MP4 file may still be growing.

    Args:
        path: An MP4 or QuickTime file.

    Returns:
        True if it is fragmented, and has no index in front that gives the length of the whole.
    """
    boxes = _read_boxes(path, 0, path.stat().st_size)
    if not any(_announces_fragments(path, box) for box in boxes):
        return False
    kinds = [box.kind for box in boxes]
    if kinds.count(FRAGMENT_HEADER) <= 1:
        # An index in front of a single fragment may cover that fragment alone.
        return True
    first_fragment = kinds.index(FRAGMENT_HEADER)
    has_global_index = SEGMENT_INDEX in kinds[:first_fragment] and SEGMENT_INDEX not in kinds[first_fragment:]
    return not has_global_index


def unfinished_fragment_start(path: Path) -> int | None:
    """Find the last fragment of a file that ends inside that fragment's header or index.

    Args:
        path: Any file.

    Returns:
        The byte at which the unfinished box starts, or None if the file does not end that way.
    """
    file_size = path.stat().st_size
    boxes = _read_boxes(path, 0, file_size)
    if not boxes:
        return None
    last_box = boxes[-1]
    if last_box.kind in (FRAGMENT_HEADER, SEGMENT_INDEX) and last_box.end > file_size:
        return last_box.start
    return None


def _announces_fragments(path: Path, box: Box) -> bool:
    if box.kind != MOVIE_HEADER:
        return False
    return any(child.kind == MOVIE_EXTENDS for child in _read_boxes(path, box.body_start, box.end))


def _read_boxes(path: Path, start: int, end: int) -> list[Box]:
    """List the consecutive boxes that start between two byte positions."""
    boxes = []
    with path.open("rb") as file:
        file_size = file.seek(0, os.SEEK_END)
        end = min(end, file_size)
        position = start
        while position + BOX_HEADER.size <= end:
            file.seek(position)
            size, kind = BOX_HEADER.unpack(file.read(BOX_HEADER.size))
            if size == LARGE_SIZE_MARKER:
                size = int.from_bytes(file.read(LARGE_SIZE_BYTES))
            if size < BOX_HEADER.size:
                break
            boxes.append(Box(kind, start=position, body_start=file.tell(), end=position + size))
            position += size
    return boxes
