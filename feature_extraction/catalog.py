"""A store's list of its videos: where each one's features lie, and under which names it was last seen.

Shards that the catalog does not list yet are read when it is opened, so a killed or concurrent writer loses nothing.
"""

import gzip
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from feature_extraction.errors import DamageError, InputError
from feature_extraction.files import LOCK_FILE, atomic
from feature_extraction.locations import Location
from feature_extraction.provenance import Provenance
from feature_extraction.shards import FORMAT, Address, read_contents, read_entry, shard_names

CATALOG_FILE = "catalog.json.gz"


class Catalog:
    """Opening one writes nothing. `editing` opens one to change it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.provenance: Provenance | None = None
        self.addresses: dict[str, Address] = {}  # by the key of a video's content
        self.shards: set[str] = set()  # those that have been read
        self.unreadable: set[str] = set()  # shards that were damaged before anyone knew what they held
        self.faults: list[str] = []  # damage that no writer has dealt with yet
        self._by_name: dict[str, list[Location]] = {}
        self._saved: dict[str, Any] | None = None
        self._load()
        self.read_new_shards()

    @property
    def locations(self) -> list[Location]:
        return [location for namesakes in self._by_name.values() for location in namesakes]

    @locations.setter
    def locations(self, locations: Iterable[Location]) -> None:
        self._by_name = {}
        for location in dict.fromkeys(locations):
            self._by_name.setdefault(location.name, []).append(location)

    def read(self, key: str) -> tuple[np.ndarray, np.ndarray | None]:
        """A video's features (clips, dim) and its changes. Raises `DamageError` unless they are as written."""
        address = self.addresses[key]
        features, changes = read_entry(self.folder, address)
        # Format 2 has no checksums, but a CLIP-family encoder never gives two zeros side by side.
        if address.checksum is None and changes is not None and self.provenance and self.provenance.is_clip_family:
            zeros = features.ravel() == 0
            if (zeros[:-1] & zeros[1:]).any():
                raise DamageError(f"{self.folder / address.shard} is damaged")
        return features, changes

    def read_new_shards(self) -> None:
        reported = self.unreadable
        self.unreadable = set()
        for shard in sorted(set(shard_names(self.folder)) - self.shards):
            try:
                provenance, contents = read_contents(self.folder / shard)
            except DamageError as error:
                self.unreadable.add(shard)
                if shard not in reported:
                    self.faults.append(f"{error}, and its videos are missing; `nlvl extract` encodes them again")
                continue
            if self.provenance not in (None, provenance):
                raise InputError(f"{self.folder / shard}: made by {provenance}, but the store by {self.provenance}")
            self.provenance = provenance
            self.shards.add(shard)
            for location, address in contents:
                self.addresses[location.key] = address
                self._add(location)

    def _add(self, new: Location) -> None:
        """A name takes its newest features, unless both came from files, and from different ones."""

        def is_another_file(old: Location) -> bool:
            return bool(old.file and new.file) and (old.file != new.file or old.stamp not in ("", new.stamp))

        self._by_name[new.name] = [*filter(is_another_file, self._by_name.get(new.name, ())), new]

    def _load(self) -> None:
        path = self.folder / CATALOG_FILE
        try:
            saved = json.loads(gzip.decompress(path.read_bytes()))
        except FileNotFoundError:
            return
        except (gzip.BadGzipFile, EOFError, zlib.error, ValueError):
            self.faults.append(f"{path} is damaged, so renames and deletions are forgotten; `nlvl extract` mends it")
            return
        if saved["format"] > FORMAT:
            raise InputError(f"{path}: store format {saved['format']} needs a newer nlvl")
        self.provenance = Provenance(**saved["provenance"])
        self.addresses = {key: Address(*address) for key, address in saved["addresses"].items()}
        self.shards = set(saved["shards"])
        self.unreadable = set(saved["unreadable"])
        self.locations = (Location(*location) for location in saved["locations"])
        self._saved = saved
        if saved["home"] != str(self.folder.resolve()):
            self._follow_move(saved["home"])

    def _follow_move(self, home: str) -> None:
        """Find the videos that were moved together with the store from `home`."""
        here = self.folder.resolve()

        def moved(path: str) -> str:
            return os.path.normpath(here / os.path.relpath(path, home))

        roots = {location.root for location in self.locations if location.root}
        roots = {root for root in roots if Path(root).anchor == Path(home).anchor and not os.path.lexists(root)}
        roots = {root for root in roots if os.path.lexists(moved(root))}
        self.locations = [
            location._replace(file=moved(location.file), root=moved(location.root))
            if location.root in roots
            else location
            for location in self.locations
        ]

    def save(self) -> None:
        """Write the catalog if it has changed. The caller holds the store's lock."""
        if self.provenance is None:
            return
        document = {
            "format": FORMAT,
            "home": str(self.folder.resolve()),
            "provenance": asdict(self.provenance),
            "shards": sorted(self.shards),
            "unreadable": sorted(self.unreadable),
            "addresses": {key: list(address) for key, address in self.addresses.items()},
            "locations": sorted(map(list, self.locations)),
        }
        if document != self._saved:
            with atomic(self.folder / CATALOG_FILE) as temporary:
                temporary.write_bytes(gzip.compress(json.dumps(document).encode(), compresslevel=1))
            self._saved = document


def locked(folder: Path) -> FileLock:
    """The lock that a writer holds for the moment in which it adds a shard or rewrites the catalog."""
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / LOCK_FILE)


@contextmanager
def editing(folder: Path) -> Iterator[Catalog]:
    """The catalog as it is now, with other writers kept out. It is saved if the block succeeds."""
    with locked(folder):
        catalog = Catalog(folder)
        yield catalog
        catalog.save()
