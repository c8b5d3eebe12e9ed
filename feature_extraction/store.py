"""The feature store: a folder of HDF5 shards that say how their rows were made."""

import json
import time
import uuid
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from feature_extraction.errors import InputError
from feature_extraction.files import atomic

FORMAT = 1
SHARDS = "shard-*.nlvl.h5"


@dataclass(frozen=True)
class Provenance:
    """How feature rows were made. Rows are interchangeable only when all of this is equal."""

    encoder: str
    seconds_per_row: float
    weights: str | None = None
    preprocessing: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        details = [f"a row per {self.seconds_per_row:g} s"]
        details += [f"weights {self.weights}"] if self.weights else []
        details += [f"{name} {value}" for name, value in self.preprocessing.items()]
        return f"{self.encoder} ({', '.join(details)})"


def is_store(path: Path) -> bool:
    return any(path.glob(SHARDS))


def write_shard(folder: Path, provenance: Provenance, videos: Iterable[tuple[str, np.ndarray, float]]) -> None:
    """Add (id, rows, duration) triples to a store, all or none. An id written again takes its newest rows."""
    if is_store(folder) and (held := Store(folder).provenance) != provenance:
        raise InputError(f"{folder}: holds features from {held}, and cannot take others from {provenance}")
    name = SHARDS.replace("*", f"{time.time_ns():020}-{uuid.uuid4().hex[:8]}")
    with atomic(folder / name) as temporary, h5py.File(temporary, "w") as shard:
        shard.attrs.update(format=FORMAT, provenance=json.dumps(asdict(provenance)))
        # Data sets are numbered because an id may hold "/", which HDF5 reads as a path.
        for number, (video, rows, duration) in enumerate(videos):
            shard.create_dataset(f"{number:08}", data=rows).attrs.update(video=video, duration=duration)


class Store:
    """Reads a store. No handle stays open, so it is safe to share between processes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.provenance: Provenance | None = None
        self._index: dict[str, tuple[Path, str, float]] = {}
        for shard in sorted(path.glob(SHARDS)):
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

    def names(self) -> Iterable[str]:
        return self._index

    def duration(self, name: str) -> float | None:
        return self._index[name][2]

    def read(self, name: str) -> np.ndarray:
        path, key, _ = self._index[name]
        with h5py.File(path, "r") as shard:
            return shard[key][()]
