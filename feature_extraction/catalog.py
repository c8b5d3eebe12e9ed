"""A store's index of its videos: where each one's features are kept, and under which names it was last seen.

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

import numpy as np
from filelock import FileLock

from feature_extraction.errors import DamageError, InputError
from feature_extraction.files import LOCK_FILE, atomic_write
from feature_extraction.locations import Location
from feature_extraction.provenance import Provenance
from feature_extraction.shards import FORMAT, Address, read_contents, read_entry, shard_names

CATALOG_FILE = "catalog.json.gz"
# gzip's fastest level, since other writers wait while the catalog is saved.
COMPRESSION_LEVEL = 1


class Catalog:
    """The index of a store, in memory. Opening it writes nothing; use `edit_catalog` to change it.

    Args:
        folder: The store. If there is none yet, the catalog is empty.

    Attributes:
        provenance: How the store's features were made, or None if it has none.
        addresses: Where each video's features are kept, by the video's content key.
        transcripts: By the key of each video whose words were looked for, the kinds of transcript that it has files of.
        shards: The file names of the shards that have been read.
        unreadable: The file names of the shards that were damaged before any catalog listed their videos.
        faults: Messages about damage that no writer has dealt with yet.

    Raises:
        InputError: If the store has a newer format, or its shards were made in different ways.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.provenance: Provenance | None = None
        self.addresses: dict[str, Address] = {}
        self.transcripts: dict[str, list[str]] = {}
        self.shards: set[str] = set()
        self.unreadable: set[str] = set()
        self.faults: list[str] = []
        self._locations_by_name: dict[str, list[Location]] = {}
        self._saved_document: dict[str, object] | None = None
        self._load()
        self.read_new_shards()

    @property
    def locations(self) -> list[Location]:
        """Every name of every video, with the file in which it was seen. Assign a new list to change them."""
        locations = []
        for namesakes in self._locations_by_name.values():
            locations += namesakes
        return locations

    @locations.setter
    def locations(self, locations: Iterable[Location]) -> None:
        self._locations_by_name = {}
        without_repeats = dict.fromkeys(locations)
        for location in without_repeats:
            self._locations_by_name.setdefault(location.name, []).append(location)

    def read(self, key: str) -> tuple[np.ndarray, np.ndarray | None]:
        """Read one video's arrays, and check them for damage.

        Args:
            key: One of the keys of `addresses`.

        Returns:
            The features (num_clips, dim), and the changes (num_clips, steps) or None.

        Raises:
            DamageError: If they are missing, or are not as they were written.
        """
        address = self.addresses[key]
        features, changes = read_entry(self.folder, address)
        # Format 2 has no checksums, but a CLIP-family encoder never gives two zeros side by side.
        is_unverified_extraction = address.checksum is None and changes is not None
        is_clip_family = self.provenance is not None and self.provenance.is_clip_family
        if is_unverified_extraction and is_clip_family and _has_adjacent_zeros(features):
            raise DamageError(f"{self.folder / address.shard} is damaged")
        return features, changes

    def read_new_shards(self) -> None:
        """Add the videos of the shards that have not been read yet, oldest first.

        A damaged shard goes into `unreadable`, and into `faults` unless it was known to be damaged.

        Raises:
            InputError: If a shard was made in another way than the rest of the store.
        """
        known_unreadable = self.unreadable
        self.unreadable = set()
        new_shards = set(shard_names(self.folder)) - self.shards
        for shard in sorted(new_shards):
            try:
                provenance, contents = read_contents(self.folder / shard)
            except DamageError as error:
                self.unreadable.add(shard)
                if shard not in known_unreadable:
                    self.faults.append(f"{error}, and its videos are missing; `nlvl extract` encodes them again")
                continue
            if self.provenance not in (None, provenance):
                raise InputError(f"{self.folder / shard}: made by {provenance}, but the store by {self.provenance}")
            self.provenance = provenance
            self.shards.add(shard)
            for location, address in contents:
                self.addresses[location.key] = address
                self._add_location(location)

    def save(self) -> None:
        """Write the catalog to the store, if it has changed. The caller must hold the store's lock."""
        if self.provenance is None:
            return
        document = {
            "format": FORMAT,
            "home": str(self.folder.resolve()),
            "provenance": asdict(self.provenance),
            "shards": sorted(self.shards),
            "unreadable": sorted(self.unreadable),
            "addresses": {key: list(address) for key, address in self.addresses.items()},
            "transcripts": self.transcripts.copy(),
            "locations": sorted(list(location) for location in self.locations),
        }
        if document == self._saved_document:
            return
        content = gzip.compress(json.dumps(document).encode(), compresslevel=COMPRESSION_LEVEL)
        with atomic_write(self.folder / CATALOG_FILE) as temporary:
            temporary.write_bytes(content)
        self._saved_document = document

    def _add_location(self, new: Location) -> None:
        """Point a name to its newest features. Earlier ones keep the name too if they came from another file."""
        namesakes = self._locations_by_name.get(new.name, [])
        other_files = [old for old in namesakes if _are_different_files(old, new)]
        self._locations_by_name[new.name] = [*other_files, new]

    def _load(self) -> None:
        """Read the catalog's file. If it is absent or damaged, the catalog stays empty and the shards refill it."""
        path = self.folder / CATALOG_FILE
        try:
            document = json.loads(gzip.decompress(path.read_bytes()))
        except FileNotFoundError:
            return
        except (gzip.BadGzipFile, EOFError, zlib.error, ValueError):
            self.faults.append(f"{path} is damaged, so renames and deletions are forgotten; `nlvl extract` mends it")
            return
        if document["format"] > FORMAT:
            raise InputError(f"{path}: store format {document['format']} needs a newer nlvl")

        self.provenance = Provenance(**document["provenance"])
        self.addresses = {key: Address(*fields) for key, fields in document["addresses"].items()}
        # Formats before 4 have no transcripts.
        self.transcripts = dict(document.get("transcripts", {}))
        self.shards = set(document["shards"])
        self.unreadable = set(document["unreadable"])
        self.locations = [Location(*fields) for fields in document["locations"]]
        self._saved_document = document
        if document["home"] != str(self.folder.resolve()):
            self._follow_move(document["home"])

    def _follow_move(self, old_folder: str) -> None:
        """Update the paths of the videos that were moved together with the store, which was at `old_folder`."""
        new_folder = self.folder.resolve()

        def new_path(old_path: str) -> str:
            return os.path.normpath(new_folder / os.path.relpath(old_path, old_folder))

        def has_moved(root: str) -> bool:
            # On Windows there is no relative path from one drive to another.
            if Path(root).anchor != Path(old_folder).anchor:
                return False
            return not os.path.lexists(root) and os.path.lexists(new_path(root))

        roots = {location.root for location in self.locations if location.root}
        moved_roots = {root for root in roots if has_moved(root)}
        locations = []
        for location in self.locations:
            if location.root in moved_roots:
                location = location._replace(file=new_path(location.file), root=new_path(location.root))
            locations.append(location)
        self.locations = locations


def _has_adjacent_zeros(features: np.ndarray) -> bool:
    is_zero = features.ravel() == 0
    return bool((is_zero[:-1] & is_zero[1:]).any())


def _are_different_files(old: Location, new: Location) -> bool:
    """Tell whether two locations both have files, at different paths or on different drives."""
    if not (old.file and new.file):
        return False
    return old.file != new.file or old.stamp not in ("", new.stamp)


def store_lock(folder: Path) -> FileLock:
    """Get the lock that a writer holds while it adds a shard or rewrites the catalog.

    Args:
        folder: The store. It is created if need be.

    Returns:
        The lock, to be acquired in a `with` statement.
    """
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / LOCK_FILE)


@contextmanager
def edit_catalog(folder: Path) -> Iterator[Catalog]:
    """Open a store's catalog to change it, and keep other writers out meanwhile.

    Args:
        folder: The store.

    Yields:
        The catalog, read after the lock was taken. It is saved if the block succeeds.
    """
    with store_lock(folder):
        catalog = Catalog(folder)
        yield catalog
        catalog.save()
