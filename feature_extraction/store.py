"""The feature store: a folder of HDF5 shards that say how their rows were made."""

import io
import json
import time
import uuid
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from filelock import FileLock

from feature_extraction.errors import InputError
from feature_extraction.files import atomic

FORMAT = 2
SHARDS = "shard-*.nlvl.h5"


@dataclass(frozen=True)
class Provenance:
    """How feature rows were made. Rows are interchangeable only when the first four are equal."""

    encoder: str
    seconds_per_row: float
    weights: str | None = None  # a key of their content
    preprocessing: dict[str, Any] = field(default_factory=dict)
    source: str | None = field(default=None, compare=False)  # where the weights were: a hub name or a path
    precision: str | None = field(default=None, compare=False)

    def __str__(self) -> str:
        details = [f"a row per {self.seconds_per_row:g} s"]
        details += [f"weights {self.weights:.8}"] if self.weights else []
        details += [f"{name} {value}" for name, value in self.preprocessing.items() if value]
        return f"{self.source or self.encoder} ({', '.join(details)})"


class Entry(NamedTuple):
    """One video of a store."""

    video: str
    rows: np.ndarray
    duration: float
    changes: np.ndarray | None = None  # see `feature_extraction.cuts`
    file: str = ""  # where the video was
    key: str = ""  # of that file's content


def is_store(path: Path) -> bool:
    return any(path.glob(SHARDS))


def provenance_of(folder: Path) -> Provenance | None:
    """How a store was made, read from one shard. None if there is no store."""
    shard = next(folder.glob(SHARDS), None)
    return Store(folder, [shard]).provenance if shard else None


def require_same(folder: Path, provenance: Provenance) -> None:
    """Stop unless the store, if there is one yet, was made in this way."""
    if (held := provenance_of(folder)) and held != provenance:
        raise InputError(f"{folder}: holds features from {held}, and cannot take others from {provenance}")


def write_shard(folder: Path, provenance: Provenance, videos: Iterable[tuple[Any, ...]]) -> None:
    """Add entries, or (id, rows, duration) triples, to a store, all or none. An id takes its newest rows."""
    # Built in memory: HDF5 cannot recover from a write that fails, and a plain file can.
    image = io.BytesIO()
    # Attributes over 64 KiB need the layout of HDF5 1.8.
    with h5py.File(image, "w", libver=("v108", "v108")) as shard:
        shard.attrs.update(format=FORMAT, provenance=json.dumps(asdict(provenance)))
        # Data sets are numbered because an id may hold "/", which HDF5 reads as a path.
        for number, entry in enumerate(Entry(*video) for video in videos):
            attributes = shard.create_dataset(f"{number:08}", data=entry.rows).attrs
            attributes.update(video=entry.video, duration=entry.duration, origin=json.dumps([entry.file, entry.key]))
            if entry.changes is not None:
                attributes["changes"] = entry.changes
    folder.mkdir(parents=True, exist_ok=True)
    name = SHARDS.replace("*", f"{time.time_ns():020}-{uuid.uuid4().hex[:8]}")
    # The lock keeps two encoders from each starting an empty store.
    with FileLock(folder / ".lock"), atomic(folder / name) as temporary:
        require_same(folder, provenance)
        temporary.write_bytes(image.getbuffer())


class Store:
    """Reads a store. No handle stays open, so it is safe to share between processes."""

    def __init__(self, path: Path, shards: Iterable[Path] | None = None) -> None:
        self.path = path
        self.provenance: Provenance | None = None
        self._index: dict[str, tuple[Path, str, float]] = {}
        self.origins: dict[str, list[str]] = {}  # each video's file and the key of its content
        for shard in shards or sorted(path.glob(SHARDS)):
            try:
                self._add(shard)
            except (OSError, KeyError, TypeError, ValueError) as error:
                raise InputError(f"{shard}: not a readable store shard ({error})") from error

    def _add(self, path: Path) -> None:
        with h5py.File(path, "r") as shard:
            if shard.attrs["format"] > FORMAT:
                raise InputError(f"{path}: store format {shard.attrs['format']} needs a newer nlvl")
            provenance = Provenance(**json.loads(shard.attrs["provenance"]))
            if self.provenance not in (None, provenance):
                raise InputError(f"{path}: made by {provenance}, but the store's other shards by {self.provenance}")
            self.provenance = provenance
            for name, rows in shard.items():
                self._index[rows.attrs["video"]] = (path, name, float(rows.attrs["duration"]))
                self.origins[rows.attrs["video"]] = json.loads(rows.attrs.get("origin", '["", ""]'))

    def names(self) -> Iterable[str]:
        return self._index

    def duration(self, name: str) -> float | None:
        return self._index[name][2]

    def read(self, name: str) -> np.ndarray:
        path, key, _ = self._index[name]
        with h5py.File(path, "r") as shard:
            return shard[key][()]

    def changes(self, name: str) -> np.ndarray | None:
        path, key, _ = self._index[name]
        with h5py.File(path, "r") as shard:
            return shard[key].attrs.get("changes")
