"""The feature store: a folder that keeps features by the content of their video, with names that point to them.

docs/stores.md describes its behaviour and its format.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from typing_extensions import override

from feature_extraction.catalog import CATALOG_FILE, Catalog, edit_catalog, store_lock
from feature_extraction.errors import DamageError, InputError
from feature_extraction.files import atomic_write, is_key
from feature_extraction.locations import Location, Origin, distinct_names, full_path, is_under
from feature_extraction.provenance import Provenance
from feature_extraction.shards import Entry, new_shard_name, read_provenance, shard_bytes, shard_names
from feature_extraction.stream import Stream
from feature_extraction.transcript import Transcript
from feature_extraction.transcript_files import KINDS, NO_WORDS, SPOKEN, erase_all_but, read_stored, stored_files

__all__ = [
    "Provenance",
    "Store",
    "add_entries",
    "forget",
    "is_store",
    "provenance_of",
    "prune",
    "require_same_provenance",
    "write_shard",
]


class Store(Stream):
    """A reader of a store, as it was when it was opened. Copies of a video file have a name each.

    No file stays open, so it is safe to share between processes.

    Args:
        path: The store's folder.

    Attributes:
        catalog: The store's index.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.catalog = Catalog(path)
        self.provenance = self.catalog.provenance

    @cached_property
    def locations(self) -> dict[str, list[Location]]:
        """Where each video was seen, by a name that means only that video."""
        return distinct_names(self.catalog.locations)

    @override
    def names(self) -> Iterable[str]:
        return self.locations

    @override
    def duration(self, name: str) -> float | None:
        return self.catalog.addresses[self.key(name)].duration

    @override
    def read(self, name: str) -> np.ndarray:
        features, _ = self._read_arrays(name)
        return features

    def changes(self, name: str) -> np.ndarray | None:
        """Read how much the picture changes within each clip of a video.

        Args:
            name: One of `names()`, exactly.

        Returns:
            (num_clips, steps), as in `feature_extraction.cuts`, or None if they were not measured.

        Raises:
            DamageError: If the video's arrays are missing or damaged.
        """
        _, changes = self._read_arrays(name)
        return changes

    def transcript(self, name: str) -> Transcript | None:
        """Read what is said in a video: from subtitles beside it, or else inside it, or else from its sound.

        Args:
            name: One of `names()`, exactly.

        Returns:
            None if the store has never looked for the video's words. If it found none, the transcript has no cues,
            and its `source` is the speech model that listened, or "" if none did.

        Raises:
            DamageError: If the transcript is missing or damaged.
        """
        key = self.key(name)
        listed_kinds = self.catalog.transcripts.get(key)
        wordless = None if listed_kinds is None else NO_WORDS
        if not listed_kinds and key not in self._keys_with_transcript_files:
            return wordless
        for kind in KINDS:
            try:
                transcript = read_stored(self.path, key, kind, listed_kinds or ())
            except DamageError as error:
                command = "nlvl extract --speech" if kind == SPOKEN else "nlvl extract"
                raise DamageError(f"{name}: {error}; `{command}` makes the transcript again") from error
            if transcript is None:
                continue
            if transcript.cues:
                return transcript
            wordless = transcript
        return wordless

    def paths(self) -> dict[str, list[str]]:
        """Return, for each name, as much as is known of the paths of its files."""
        return {name: list(map(full_path, locations)) for name, locations in self.locations.items()}

    def key(self, name: str) -> str:
        """Look up the key under which a video's features are kept.

        Args:
            name: One of `names()`, exactly.

        Returns:
            A key that all names of the video share. It is the content key of the video's file, if there was a file.
        """
        return self.locations[name][0].key

    def origin(self, name: str) -> Origin | None:
        """Look up the files in which a video was seen.

        Args:
            name: One of `names()`, exactly.

        Returns:
            The files of this name and then the video's other copies, or None if the features came from no file.
        """
        key = self.key(name)
        if not is_key(key):
            return None
        files_of_name = [location.file for location in self.locations[name]]
        without_repeats = dict.fromkeys(files_of_name + self._files_by_key[key])
        return Origin(tuple(Path(file) for file in without_repeats if file), key)

    @cached_property
    def _keys_with_transcript_files(self) -> set[str]:
        return set(stored_files(self.path))

    @cached_property
    def _files_by_key(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = {}
        for location in self.catalog.locations:
            files.setdefault(location.key, []).append(location.file)
        return files

    def _read_arrays(self, name: str) -> tuple[np.ndarray, np.ndarray | None]:
        try:
            return self.catalog.read(self.key(name))
        except DamageError as error:
            raise DamageError(f"{name}: {error}; `nlvl extract` encodes the video again") from error


def is_store(path: Path) -> bool:
    """Tell whether there is a store at a path.

    Args:
        path: Any path. It need not exist.

    Returns:
        True if it is a folder with a catalog or a shard.
    """
    return (path / CATALOG_FILE).is_file() or any(shard_names(path))


def provenance_of(folder: Path) -> Provenance | None:
    """Read how a store's features were made. One intact shard is enough, and only without one is the catalog read.

    Args:
        folder: The store, which need not exist.

    Returns:
        The provenance, or None if there is no store.
    """
    for shard in shard_names(folder):
        with suppress(DamageError):
            return read_provenance(folder / shard)
    if not folder.is_dir():
        return None
    return Catalog(folder).provenance


def require_same_provenance(folder: Path, provenance: Provenance) -> None:
    """Check that a store can take features that were made in a certain way.

    Args:
        folder: The store. One that does not exist yet takes any.
        provenance: How the new features are made.

    Raises:
        InputError: If the store's features were made in another way.
    """
    stored = provenance_of(folder)
    if stored is not None and stored != provenance:
        raise InputError(f"{folder}: holds features from {stored}, and cannot take others from {provenance}")


def add_entries(folder: Path, provenance: Provenance, entries: Iterable[Entry]) -> None:
    """Add videos to a store as one new shard. Either all are added or none is.

    Args:
        folder: The store. It is created if need be.
        provenance: How the features were made.
        entries: The videos, each with the location of its file.

    Raises:
        InputError: If the store's features were made in another way.
    """
    content = shard_bytes(provenance, entries)
    # The lock keeps two encoders from each starting an empty store.
    with store_lock(folder), atomic_write(folder / new_shard_name()) as temporary:
        require_same_provenance(folder, provenance)
        temporary.write_bytes(content)


def write_shard(folder: Path, provenance: Provenance, videos: Iterable[tuple[str, np.ndarray, float]]) -> None:
    """Add features of your own to a store. Either all are added or none is.

    Args:
        folder: The store. It is created if need be.
        provenance: How the features were made.
        videos: For each video its id, its features (num_clips, dim) and its duration in seconds. An id that the store
            already has takes the new features.

    Raises:
        InputError: If the store's features were made in another way.
    """
    entries = (Entry(Location(name, key=""), features, duration) for name, features, duration in videos)
    add_entries(Path(folder), provenance, entries)


def forget(folder: Path, path: Path) -> list[str]:
    """Treat some video files as deleted, whether or not they are there. Their features stay until `prune`.

    Args:
        folder: The store.
        path: A video file, or a folder of them.

    Returns:
        The sorted names of the files.

    Raises:
        InputError: If the store has seen no video at or under `path`.
    """
    spellings = [path.absolute(), path.resolve()]
    with edit_catalog(folder) as catalog:
        forgotten = {location for location in catalog.locations if is_under(location.file, spellings)}
        if not forgotten:
            raise InputError(f"{folder}: holds no video that was seen at or under {path}")
        catalog.locations = [location for location in catalog.locations if location not in forgotten]
    return sorted(location.name for location in forgotten)


def prune(folder: Path) -> int:
    """Erase the features and transcripts that no name points to.

    Args:
        folder: The store.

    Returns:
        The number of videos erased.
    """
    with edit_catalog(folder) as catalog:
        location_by_key = {location.key: location for location in catalog.locations}
        erased_keys = catalog.addresses.keys() - location_by_key.keys()
        affected_shards = {catalog.addresses[key].shard for key in erased_keys}
        catalog.addresses = {key: address for key, address in catalog.addresses.items() if key in location_by_key}
        catalog.transcripts = {key: kinds for key, kinds in catalog.transcripts.items() if key in location_by_key}
        _move_to_new_shards(catalog, affected_shards, location_by_key)

        unused_shards = catalog.shards - {address.shard for address in catalog.addresses.values()}
        # Saved first, the catalog lists the unused shards as read, so a kill cannot bring their videos back.
        catalog.save()
        for shard in unused_shards:
            (folder / shard).unlink(missing_ok=True)
        catalog.shards -= unused_shards
        erase_all_but(folder, location_by_key)
    return len(erased_keys)


def _move_to_new_shards(catalog: Catalog, old_shards: set[str], location_by_key: dict[str, Location]) -> None:
    """Copy each video that is still in `old_shards` to a shard of its own. A damaged one stays where it is."""
    locations = catalog.locations
    for key, address in catalog.addresses.items():
        if address.shard not in old_shards or catalog.provenance is None:
            continue
        try:
            features, changes = catalog.read(key)
        except DamageError:
            continue
        entry = Entry(location_by_key[key], features, address.duration, changes)
        with atomic_write(catalog.folder / new_shard_name()) as temporary:
            temporary.write_bytes(shard_bytes(catalog.provenance, [entry]))
    # Reading the new shards updates the addresses. The names must stay as they were.
    catalog.read_new_shards()
    catalog.locations = locations
