"""One HDF5 file of a store. docs/stores.md has the format."""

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
from feature_extraction.locations import Location
from feature_extraction.provenance import Provenance

FORMAT = 3
SHARDS = "shard-*.nlvl.h5"
LAST_FORMAT_WITH_HEAPS = 2
# From the HDF5 file format specification, "Global Heap". A heap and each object in it start with a header that ends in
# a size. An object's starts with its number, which is zero for the free space at the heap's end.
HEAP_SIGNATURE = b"GCOL\x01\0\0\0"
HEAP_HEADER = struct.Struct("<H6xQ")
HEAP_ALIGNMENT = 8


class Entry(NamedTuple):
    """One video, as it is written."""

    location: Location
    features: np.ndarray  # (clips, dim)
    duration: float
    changes: np.ndarray | None = None  # see `feature_extraction.cuts`


class Address(NamedTuple):
    """Where a video's features lie."""

    shard: str
    dataset: str
    duration: float
    checksum: int | None  # formats 1 and 2 have none


def shard_names(folder: Path) -> Iterator[str]:
    """In no order. Taking the first does not list the whole folder."""
    if folder.is_dir():
        with os.scandir(folder) as entries:
            yield from (entry.name for entry in entries if fnmatch(entry.name, SHARDS))


def new_shard_name() -> str:
    """Names sort by age."""
    return SHARDS.replace("*", f"{time.time_ns():020}-{uuid.uuid4().hex[:8]}")


def checksum(features: np.ndarray, changes: np.ndarray | None) -> int:
    value = zlib.crc32(features.tobytes())
    return value if changes is None else zlib.crc32(changes.tobytes(), value)


def _text(value: object) -> np.bytes_:
    """JSON as a string of fixed length, which HDF5 keeps under a checksum, unlike one of variable length."""
    return np.bytes_(json.dumps(value))


def shard_bytes(provenance: Provenance, entries: Iterable[Entry]) -> memoryview:
    """A shard's content. It is built in memory: HDF5 cannot recover from a write that fails, and a plain file can."""
    image = io.BytesIO()
    # Checksums on headers, and attributes over 64 KiB, need the layout of HDF5 1.8.
    with h5py.File(image, "w", libver=("v108", "v108")) as shard:
        shard.attrs.update(format=FORMAT, provenance=_text(asdict(provenance)))
        # Data sets are numbered because a name may hold "/", which HDF5 reads as a path.
        for number, entry in enumerate(entries):
            features = np.asarray(entry.features)
            attributes = shard.create_dataset(f"{number:08}", data=features).attrs
            attributes["location"] = _text(entry.location._asdict())
            attributes["duration"] = entry.duration
            attributes["checksum"] = checksum(features, entry.changes)
            if entry.changes is not None:
                attributes["changes"] = entry.changes
    return image.getbuffer()


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    """Raises `DamageError` if the file is missing or garbled, and `OSError` if the system will not read it."""
    try:
        with h5py.File(path, "r", locking=False) as shard:
            if shard.attrs["format"] > FORMAT:
                raise InputError(f"{path}: store format {shard.attrs['format']} needs a newer nlvl")
            yield shard
    except FileNotFoundError as error:
        raise DamageError(f"{path} is missing") from error
    except (OSError, KeyError, IndexError, TypeError, ValueError, RuntimeError, AttributeError, struct.error) as error:
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise DamageError(f"{path} is damaged") from error


def _require_sound_strings(shard: h5py.File, path: Path) -> None:
    """Formats 1 and 2 keep their text in HDF5's global heaps, which have no checksum.

    Zeros there would cut a name short, or make the library loop for ever on an object of no size.
    """
    if shard.attrs["format"] > LAST_FORMAT_WITH_HEAPS:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        heap = content.find(HEAP_SIGNATURE)
        while heap >= 0:
            end = heap + HEAP_HEADER.unpack_from(content, heap)[1]
            if not _is_sound_heap(content[heap:end]):
                raise DamageError(f"{path} is damaged")
            heap = content.find(HEAP_SIGNATURE, end)


def _is_sound_heap(heap: bytes) -> bool:
    at = HEAP_HEADER.size
    while at + HEAP_HEADER.size <= len(heap):
        number, size = HEAP_HEADER.unpack_from(heap, at)
        if not number:
            return at + size == len(heap)
        at += HEAP_HEADER.size
        if b"\0" in heap[at : at + size]:
            return False
        at += size + -size % HEAP_ALIGNMENT
    return len(heap) > HEAP_HEADER.size


def read_provenance(path: Path) -> Provenance:
    with _opened(path) as shard:
        _require_sound_strings(shard, path)
        return Provenance(**json.loads(shard.attrs["provenance"]))


def read_contents(path: Path) -> tuple[Provenance, list[tuple[Location, Address]]]:
    """How a shard was made, and what it holds. No features are read."""
    contents = []
    with _opened(path) as shard:
        _require_sound_strings(shard, path)
        for dataset, entry in shard.items():
            attributes = entry.attrs
            if "location" in attributes:
                location = Location(**json.loads(attributes["location"]))
                address = Address(path.name, dataset, float(attributes["duration"]), int(attributes["checksum"]))
            else:
                location = _earlier_location(attributes)
                address = Address(path.name, dataset, float(attributes["duration"]), None)
            # Features that came without a video are known by where they lie.
            stand_in = f"{dataset}@{path.name.partition('.')[0]}"
            contents.append((location._replace(key=location.key or stand_in), address))
        return Provenance(**json.loads(shard.attrs["provenance"])), contents


def _earlier_location(attributes: h5py.AttributeManager) -> Location:
    """Format 1 has a name alone, and format 2 also a file and its key."""
    name = attributes["video"]
    file, key = json.loads(attributes.get("origin", '["", ""]'))
    root = str(Path(file).parents[name.count("/")]) if file else ""
    return Location(name, key, file, root)


def read_entry(folder: Path, address: Address) -> tuple[np.ndarray, np.ndarray | None]:
    """A video's features (clips, dim) and its changes, checked against their checksum."""
    path = folder / address.shard
    with _opened(path) as shard:
        dataset = shard[address.dataset]
        features = dataset[()]
        changes = dataset.attrs.get("changes")
    if address.checksum not in (None, checksum(features, changes)):
        raise DamageError(f"{path} is damaged")
    return features, changes
