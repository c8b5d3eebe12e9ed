"""The feature store: features by the content of their video, and the names that point to them."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from feature_extraction.catalog import CATALOG_FILE, Catalog, editing, locked
from feature_extraction.errors import DamageError, InputError
from feature_extraction.files import atomic, is_key
from feature_extraction.locations import Location, Origin, distinct_names, is_under, whole_path
from feature_extraction.provenance import Provenance
from feature_extraction.shards import SHARDS, Entry, new_shard_name, read_provenance, shard_bytes, shard_names

__all__ = [
    "SHARDS",
    "Provenance",
    "Store",
    "add_entries",
    "forget",
    "is_store",
    "provenance_of",
    "prune",
    "require_same",
    "write_shard",
]


class Store:
    """Reads a store. No handle stays open, so it is safe to share between processes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.catalog = Catalog(path)
        self.provenance = self.catalog.provenance

    @cached_property
    def locations(self) -> dict[str, list[Location]]:
        return distinct_names(self.catalog.locations)

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = {}
        for location in self.catalog.locations:
            files.setdefault(location.key, []).append(location.file)
        return files

    def names(self) -> Iterable[str]:
        """Each means one video. Copies of a file have a name each."""
        return self.locations

    def paths(self) -> dict[str, list[str]]:
        """For each name, as much as is known of its files' paths."""
        return {name: list(map(whole_path, locations)) for name, locations in self.locations.items()}

    def key(self, name: str) -> str:
        """The same for all names of one video. It is the key of the file's content if there was a file."""
        return self.locations[name][0].key

    def origin(self, name: str) -> Origin | None:
        """The files in which the video was seen, those of this name first. None if it came from no file."""
        key = self.key(name)
        files = [location.file for location in self.locations[name]] + self._files[key]
        return Origin(tuple(map(Path, dict.fromkeys(filter(None, files)))), key) if is_key(key) else None

    def duration(self, name: str) -> float | None:
        return self.catalog.addresses[self.key(name)].duration

    def read(self, name: str) -> np.ndarray:
        return self._read(name)[0]

    def changes(self, name: str) -> np.ndarray | None:
        return self._read(name)[1]

    def _read(self, name: str) -> tuple[np.ndarray, np.ndarray | None]:
        try:
            return self.catalog.read(self.key(name))
        except DamageError as error:
            raise DamageError(f"{name}: {error}; `nlvl extract` encodes the video again") from error


def is_store(path: Path) -> bool:
    return (path / CATALOG_FILE).is_file() or any(shard_names(path))


def provenance_of(folder: Path) -> Provenance | None:
    """How a store was made, read from one shard if it has a sound one. None if there is no store."""
    for shard in shard_names(folder):
        with suppress(DamageError):
            return read_provenance(folder / shard)
    return Catalog(folder).provenance if folder.is_dir() else None


def require_same(folder: Path, provenance: Provenance) -> None:
    """Stop unless the store, if there is one yet, was made in this way."""
    if (held := provenance_of(folder)) and held != provenance:
        raise InputError(f"{folder}: holds features from {held}, and cannot take others from {provenance}")


def add_entries(folder: Path, provenance: Provenance, entries: Iterable[Entry]) -> None:
    """Add videos to a store as one new shard, all or none."""
    content = shard_bytes(provenance, entries)
    # The lock keeps two encoders from each starting an empty store.
    with locked(folder), atomic(folder / new_shard_name()) as temporary:
        require_same(folder, provenance)
        temporary.write_bytes(content)


def write_shard(folder: Path, provenance: Provenance, videos: Iterable[tuple[str, np.ndarray, float]]) -> None:
    """Add (id, features, duration) triples to a store, all or none. An id takes its newest features."""
    entries = (Entry(Location(name, key=""), features, duration) for name, features, duration in videos)
    add_entries(Path(folder), provenance, entries)


def forget(folder: Path, place: Path) -> list[str]:
    """Take the files at or under `place` for deleted, whether or not they are there. Returns their names."""
    places = [place.absolute(), place.resolve()]
    with editing(folder) as catalog:
        forgotten = {location for location in catalog.locations if is_under(location.file, places)}
        if not forgotten:
            raise InputError(f"{folder}: holds no video that was seen at or under {place}")
        catalog.locations = [location for location in catalog.locations if location not in forgotten]
    return sorted(location.name for location in forgotten)


def prune(folder: Path) -> int:
    """Erase the features that no name points to. Returns the number of videos erased."""
    with editing(folder) as catalog:
        named = {location.key: location for location in catalog.locations}
        erased = catalog.addresses.keys() - named.keys()
        mixed = {catalog.addresses[key].shard for key in erased}
        catalog.addresses = {key: address for key, address in catalog.addresses.items() if key in named}
        _move_out_of(mixed, catalog, named)
        unused = catalog.shards - {address.shard for address in catalog.addresses.values()}
        # Saved first, the catalog names the shards as read. A kill cannot then bring their videos back.
        catalog.save()
        for shard in unused:
            (folder / shard).unlink(missing_ok=True)
        catalog.shards -= unused
    return len(erased)


def _move_out_of(shards: set[str], catalog: Catalog, named: dict[str, Location]) -> None:
    """Give a shard of its own to each video that shares one with an erased video."""
    locations = catalog.locations
    for key, address in catalog.addresses.items():
        if address.shard in shards and catalog.provenance:
            with suppress(DamageError):
                features, changes = catalog.read(key)
                entry = Entry(named[key], features, address.duration, changes)
                with atomic(catalog.folder / new_shard_name()) as temporary:
                    temporary.write_bytes(shard_bytes(catalog.provenance, [entry]))
    catalog.read_new_shards()
    catalog.locations = locations
