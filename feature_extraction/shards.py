"""Writing and reading a shard, which is one HDF5 file of a store. docs/stores.md describes the format."""

import io
import json
import mmap
import os
import struct
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from feature_extraction.errors import DamageError, InputError
from feature_extraction.locations import Location, top_folder
from feature_extraction.provenance import Provenance

# The version of the store format that is written. Earlier ones are read too.
FORMAT = 4
# The glob pattern of a store's shards.
SHARD_PATTERN = "shard-*.nlvl.h5"
# Up to this format, text was kept in HDF5's global heaps.
LAST_FORMAT_WITH_HEAPS = 2
# From the HDF5 file format specification, "Global Heap". A heap and each object in it start with a header that ends in
# a size. An object's header starts with its index, which is zero for the free space at the heap's end.
HEAP_SIGNATURE = b"GCOL\x01\0\0\0"
HEAP_HEADER = struct.Struct("<H6xQ")
HEAP_ALIGNMENT = 8

# What h5py and the parsing of attributes raise on a garbled file.
_DAMAGE_ERRORS = (OSError, KeyError, IndexError, TypeError, ValueError, RuntimeError, AttributeError, struct.error)


class Entry(NamedTuple):
    """One video, as it is written to a shard.

    Attributes:
        location: Its name, and the file that it came from.
        features: (num_clips, dim), saved in their own dtype.
        duration: The length of the video, in seconds.
        changes: (num_clips, steps), how much the picture changes within each clip. See `feature_extraction.cuts`.
    """

    location: Location
    features: np.ndarray
    duration: float
    changes: np.ndarray | None = None


class Address(NamedTuple):
    """Where a store keeps a video's features. The catalog saves the fields in this order.

    Attributes:
        shard: The file name of the shard.
        dataset: The name of the HDF5 dataset in it.
        duration: The length of the video, in seconds.
        checksum: The CRC-32 of the features and changes. Formats 1 and 2 have none.
    """

    shard: str
    dataset: str
    duration: float
    checksum: int | None


def shard_names(folder: Path) -> Iterator[str]:
    """List the shards of a store lazily, so that taking the first does not list the whole folder.

    Args:
        folder: The store, which need not exist.

    Yields:
        Their file names, in no order.
    """
    if not folder.is_dir():
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if fnmatch(entry.name, SHARD_PATTERN):
                yield entry.name


def new_shard_name() -> str:
    """Return a unique file name for a shard. Names sort from the oldest to the newest."""
    timestamp = f"{time.time_ns():020}"
    random_suffix = uuid.uuid4().hex[:8]
    return SHARD_PATTERN.replace("*", f"{timestamp}-{random_suffix}")


def checksum(features: np.ndarray, changes: np.ndarray | None) -> int:
    """Compute the checksum of one video's arrays.

    Args:
        features: (num_clips, dim), in the dtype in which they are stored.
        changes: (num_clips, steps), if the video has them.

    Returns:
        The CRC-32 of the bytes of both.
    """
    crc = zlib.crc32(features.tobytes())
    if changes is not None:
        crc = zlib.crc32(changes.tobytes(), crc)
    return crc


def shard_bytes(provenance: Provenance, entries: Iterable[Entry]) -> memoryview:
    """Build a shard in memory.

    HDF5 cannot recover from a write to disk that fails, and a plain file can, so the caller writes the bytes.

    Args:
        provenance: How the features were made.
        entries: The videos that the shard is to hold.

    Returns:
        The content of the HDF5 file.
    """
    buffer = io.BytesIO()
    # Checksums on headers, and attributes over 64 KiB, need the layout of HDF5 1.8.
    with h5py.File(buffer, "w", libver=("v108", "v108")) as shard:
        shard.attrs.update(format=FORMAT, provenance=_fixed_length_json(asdict(provenance)))
        # Datasets are numbered because a name may hold "/", which HDF5 reads as a path.
        for index, entry in enumerate(entries):
            features = np.asarray(entry.features)
            attributes = shard.create_dataset(f"{index:08}", data=features).attrs
            attributes["location"] = _fixed_length_json(entry.location._asdict())
            attributes["duration"] = entry.duration
            attributes["checksum"] = checksum(features, entry.changes)
            if entry.changes is not None:
                attributes["changes"] = entry.changes
    return buffer.getbuffer()


def _fixed_length_json(value: object) -> np.bytes_:
    """Encode JSON as a string of fixed length, which HDF5 keeps under a checksum, unlike one of variable length."""
    return np.bytes_(json.dumps(value))


def read_provenance(path: Path) -> Provenance:
    """Read how a shard's features were made.

    Args:
        path: The shard.

    Returns:
        Its provenance.

    Raises:
        DamageError: If the shard is missing or garbled.
    """
    with _open_shard(path) as shard:
        _check_heaps(shard, path)
        return _parse_provenance(shard)


def read_contents(path: Path) -> tuple[Provenance, list[tuple[Location, Address]]]:
    """List what a shard holds, without reading any features.

    Args:
        path: The shard.

    Returns:
        Its provenance, and the location and address of each video.

    Raises:
        DamageError: If the shard is missing or garbled.
    """
    with _open_shard(path) as shard:
        _check_heaps(shard, path)
        contents = [_parse_entry(path.name, name, dataset.attrs) for name, dataset in shard.items()]
        return _parse_provenance(shard), contents


def read_entry(folder: Path, address: Address) -> tuple[np.ndarray, np.ndarray | None]:
    """Read one video's arrays, and verify their checksum if they have one.

    Args:
        folder: The store.
        address: Where in it the video is kept.

    Returns:
        The features (num_clips, dim), and the changes (num_clips, steps) or None.

    Raises:
        DamageError: If the shard is missing or garbled, or the checksum differs.
    """
    path = folder / address.shard
    with _open_shard(path) as shard:
        dataset = shard[address.dataset]
        features = dataset[()]
        changes = dataset.attrs.get("changes")
    if address.checksum is not None and address.checksum != checksum(features, changes):
        raise DamageError(f"{path} is damaged")
    return features, changes


@contextmanager
def _open_shard(path: Path) -> Iterator[h5py.File]:
    """Open a shard for reading, and translate the errors of the whole block.

    Args:
        path: The shard.

    Yields:
        The open file.

    Raises:
        DamageError: If the file is missing or garbled.
        InputError: If its format is newer than `FORMAT`.
        OSError: If the system will not read it.
    """
    try:
        with h5py.File(path, "r", locking=False) as shard:
            if shard.attrs["format"] > FORMAT:
                raise InputError(f"{path}: store format {shard.attrs['format']} needs a newer nlvl")
            yield shard
    except FileNotFoundError as error:
        raise DamageError(f"{path} is missing") from error
    except _DAMAGE_ERRORS as error:
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise DamageError(f"{path} is damaged") from error


def _parse_provenance(shard: h5py.File) -> Provenance:
    return Provenance(**json.loads(shard.attrs["provenance"]))


def _parse_entry(shard_name: str, dataset_name: str, attributes: h5py.AttributeManager) -> tuple[Location, Address]:
    """Read a video's location and address from the attributes of its dataset, in any format."""
    if "location" in attributes:
        location = Location(**json.loads(attributes["location"]))
        stored_checksum = int(attributes["checksum"])
    else:
        location = _parse_legacy_location(attributes)
        stored_checksum = None
    if not location.key:
        # Features that came without a video are identified by where they are kept.
        shard_stem = shard_name.partition(".")[0]
        location = location._replace(key=f"{dataset_name}@{shard_stem}")
    return location, Address(shard_name, dataset_name, float(attributes["duration"]), stored_checksum)


def _parse_legacy_location(attributes: h5py.AttributeManager) -> Location:
    """Read a location of format 1, which is a name alone, or of format 2, which adds a file and its key."""
    name = attributes["video"]
    file, key = json.loads(attributes.get("origin", '["", ""]'))
    root = str(top_folder(file, name)) if file else ""
    return Location(name, key, file, root)


def _check_heaps(shard: h5py.File, path: Path) -> None:
    """Check the global heaps of a shard of format 1 or 2, which hold its text and have no checksum.

    Zeros there would cut a name short, or make the HDF5 library loop for ever on an object of no size.

    Args:
        shard: The open shard, none of whose text has been read yet.
        path: Its file.

    Raises:
        DamageError: If a heap is garbled.
    """
    if shard.attrs["format"] > LAST_FORMAT_WITH_HEAPS:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = content.find(HEAP_SIGNATURE)
        while start >= 0:
            _, heap_size = HEAP_HEADER.unpack_from(content, start)
            end = start + heap_size
            if not _is_intact_heap(content[start:end]):
                raise DamageError(f"{path} is damaged")
            start = content.find(HEAP_SIGNATURE, end)


def _is_intact_heap(heap: bytes) -> bool:
    """Tell whether a global heap holds strings without zero bytes, followed by free space that ends where it does."""
    offset = HEAP_HEADER.size
    while offset + HEAP_HEADER.size <= len(heap):
        object_index, size = HEAP_HEADER.unpack_from(heap, offset)
        is_free_space = object_index == 0
        if is_free_space:
            return offset + size == len(heap)
        offset += HEAP_HEADER.size
        if b"\0" in heap[offset : offset + size]:
            return False
        padding = -size % HEAP_ALIGNMENT
        offset += size + padding
    return len(heap) > HEAP_HEADER.size
