"""A data set's features, whatever their layout: one or more streams, read a video at a time."""

import zipfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from feature_extraction import timeline
from feature_extraction.errors import InputError, VideoError, join_names
from feature_extraction.files import content_key
from feature_extraction.locations import Origin, is_under
from feature_extraction.names import Names
from feature_extraction.released import ARRAY_SUFFIXES, ArrayFolder, HDF5File, is_array_file, read_array
from feature_extraction.store import Provenance, Store, is_store


class Stream(Protocol):
    path: Path

    @property
    def provenance(self) -> Provenance | None: ...
    def names(self) -> Iterable[str]: ...
    def duration(self, name: str) -> float | None: ...
    def read(self, name: str) -> np.ndarray: ...


def open_stream(path: Path) -> Stream:
    if not path.exists():
        raise InputError(f"{path}: no features here; expected a folder of .npy/.npz/.pt files, HDF5, or a store")
    if not path.is_dir():
        return HDF5File(path)
    if is_store(path):
        return Store(path)
    folder = ArrayFolder(path)
    if folder.names():
        return folder
    inside = sorted(entry for entry in path.iterdir() if entry.is_dir() or entry.suffix in (".h5", ".hdf5"))
    if len(inside) == 1 and inside[0].is_file():
        return HDF5File(inside[0])
    hint = f"; name one or more of {join_names(map(str, inside))}" if inside else ""
    raise InputError(f"{path}: holds no {', '.join(ARRAY_SUFFIXES)} files and no store{hint}")


def _checked(read: Callable[[], np.ndarray], where: str) -> np.ndarray:
    """What `read` gives, as float32 (rows, width). Unit axes that 3D networks leave behind are dropped."""
    try:
        array = read()
    except (OSError, EOFError, KeyError, TypeError, ValueError, RuntimeError, zipfile.BadZipFile) as error:
        raise VideoError(f"{where}: unreadable ({str(error).partition('. ')[0]})") from error
    if array.size == 0:
        return np.empty((0, 0), np.float32)
    if array.ndim < 2 or array.dtype.kind not in "fiu" or array[0].size != max(array.shape[1:]):
        raise VideoError(f"{where}: expected numbers shaped (rows, width), found {array.dtype} shaped {array.shape}")
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(array.reshape(len(array), -1), dtype=np.float32)


def l2_normalize(features: np.ndarray) -> np.ndarray:
    """Features (clips, dim) with each clip's scaled to unit length."""
    with np.errstate(over="ignore", invalid="ignore"):
        return features / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-12)


def join_streams(parts: Sequence[np.ndarray], normalize: bool) -> np.ndarray:
    """One video's streams, each (clips, dim), side by side. With `normalize`, each is scaled to unit length first."""
    if not all(map(len, parts)):
        return min(parts, key=len)
    return timeline.join([l2_normalize(part) for part in parts] if normalize else parts)


def read_features(source: np.ndarray | str | Path) -> np.ndarray:
    """One video's rows, from an array or a file."""
    if not isinstance(source, str | Path):
        return _checked(partial(np.asarray, source), "features")
    if not is_array_file(source):
        raise InputError(f"{source}: expected a file of features ({', '.join(ARRAY_SUFFIXES)})")
    return _checked(partial(read_array, Path(source)), str(source))


def features_key(features: np.ndarray) -> str:
    """What stands for a video's content where only its float32 features are known."""
    return f"features:{content_key([np.ascontiguousarray(features).data])}"


class Features:
    """Streams joined by time.

    Args:
        paths: One stream or several: folders of arrays, HDF5 files or stores.
        normalize: Whether `read` scales each stream's rows to unit length.
        within: A data set's folder of videos. Where an id could mean several videos of a store, the one there is meant.
    """

    def __init__(
        self, paths: str | Path | Sequence[str | Path], normalize: bool = False, within: Path | None = None
    ) -> None:
        paths = [paths] if isinstance(paths, str | Path) else paths
        self.streams = [open_stream(Path(path)) for path in paths]
        self.normalize = normalize
        self._within = [within.absolute(), within.resolve()] if within else []
        self.names = [
            Names(stream.names(), by_file=True, paths=stream.paths())
            if isinstance(stream, Store)
            else Names(stream.names(), by_file=False)
            for stream in self.streams
        ]

    def __str__(self) -> str:
        return " + ".join(str(stream.path) for stream in self.streams)

    @property
    def faults(self) -> list[str]:
        """Damage to a store that may have cost it videos."""
        return [fault for stream in self.streams if isinstance(stream, Store) for fault in stream.catalog.faults]

    def _matches(self, video: str) -> list[list[str]]:
        """For each stream, one name for each video that the id may mean."""
        found = []
        for stream, names in zip(self.streams, self.names):
            matches = names.matches(video)
            if len(matches) > 1 and isinstance(stream, Store):
                matches = [name for name in matches if self._is_within(stream, name)] or matches
                matches = list({stream.key(name): name for name in matches}.values())
            found.append(matches)
        return found

    def _is_within(self, store: Store, name: str) -> bool:
        inside = tuple(Path(one.file) for one in store.locations[name] if is_under(one.file, self._within))
        return Origin(inside, store.key(name)).find() is not None

    def _entries(self, video: str) -> list[tuple[Stream, str]]:
        return [(stream, names[0]) for stream, names in zip(self.streams, self._matches(video)) if len(names) == 1]

    def _stored(self, video: str) -> list[tuple[Store, str]]:
        return [(stream, name) for stream, name in self._entries(video) if isinstance(stream, Store)]

    def changes(self, video: str) -> np.ndarray | None:
        """Where the picture jumps, if the store that holds the video's rows measured it."""
        stored = self._stored(video) if len(self.streams) == 1 else []
        return next((store.changes(name) for store, name in stored), None)

    def origin(self, video: str) -> Origin | None:
        """The video file that the rows were made from, if that is known."""
        return next(filter(None, (store.origin(name) for store, name in self._stored(video))), None)

    def file(self, video: str) -> Path | None:
        """The video file that the rows were made from, if it is there and has not changed."""
        origin = self.origin(video)
        return origin.find() if origin else None

    def __contains__(self, video: str) -> bool:
        return len(self._entries(video)) == len(self.streams)

    @property
    def provenance(self) -> list[Provenance]:
        """How each stream was made; empty unless every stream says."""
        known = [stream.provenance for stream in self.streams if stream.provenance]
        return known if len(known) == len(self.streams) else []

    def duration(self, video: str) -> float | None:
        """The duration that was measured, if a stream knows it."""
        return next(filter(None, (stream.duration(name) for stream, name in self._entries(video))), None)

    def read(self, video: str) -> np.ndarray:
        """The video's rows as float32 (rows, width)."""
        return join_streams(self.parts(video), self.normalize)

    def parts(self, video: str) -> list[np.ndarray]:
        """The video's rows in each stream, not normalized."""
        if len(entries := self._entries(video)) < len(self.streams):
            raise InputError(f"{self}: no features for video {video}{self._hint(video)}")
        return [_checked(partial(stream.read, name), f"{stream.path}/{name}") for stream, name in entries]

    def _hint(self, video: str) -> str:
        if len(several := max(self._matches(video), key=len)) > 1:
            return f"; it could be {join_names(several)}, so name one"
        if namesakes := [path for names in self.names if not names.matches(video) for path in names.namesakes(video)]:
            return f", only for {join_names(namesakes, most=3)}"
        return "".join(f"; {fault}" for fault in self.faults[:1])
