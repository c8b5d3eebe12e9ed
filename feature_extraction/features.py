"""A data set's features, whatever their layout: one or more streams, read a video at a time."""

import zipfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from feature_extraction import timeline
from feature_extraction.errors import InputError, some
from feature_extraction.released import ARRAY_SUFFIXES, ArrayFolder, HDF5File, read_array
from feature_extraction.store import Provenance, Store, is_store

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts"),
    *(".mpg", ".mpeg", ".flv", ".wmv", ".ogv", ".3gp", ".mxf"),
)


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
    hint = f"; name one or more of {some(map(str, inside))}" if inside else ""
    raise InputError(f"{path}: holds no {', '.join(ARRAY_SUFFIXES)} files and no store{hint}")


def _checked(read: Callable[[], np.ndarray], where: str, normalize: bool) -> np.ndarray:
    """What `read` gives, as float32 (rows, width). Unit axes that 3D networks leave behind are dropped."""
    try:
        array = read()
    except (OSError, EOFError, KeyError, TypeError, ValueError, RuntimeError, zipfile.BadZipFile) as error:
        raise InputError(f"{where}: unreadable ({str(error).partition('. ')[0]})") from error
    if array.size == 0:
        return np.empty((0, 0), np.float32)
    if array.ndim < 2 or array.dtype.kind not in "fiu" or array[0].size != max(array.shape[1:]):
        raise InputError(f"{where}: expected numbers shaped (rows, width), found {array.dtype} shaped {array.shape}")
    with np.errstate(over="ignore", invalid="ignore"):
        rows = np.ascontiguousarray(array.reshape(len(array), -1), dtype=np.float32)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12) if normalize else rows


def read_rows(source: np.ndarray | str | Path, normalize: bool = False) -> np.ndarray:
    """One video's rows, from an array or a file."""
    if not isinstance(source, str | Path):
        return _checked(partial(np.asarray, source), "features", normalize)
    if Path(source).suffix.lower() not in ARRAY_SUFFIXES:
        raise InputError(f"{source}: expected a file of features ({', '.join(ARRAY_SUFFIXES)})")
    return _checked(partial(read_array, Path(source)), str(source), normalize)


def without_suffix(video: str) -> str:
    return video.rpartition(".")[0] if video.lower().endswith(VIDEO_SUFFIXES) else video


def _aliases(names: Iterable[str], by_file: bool) -> dict[str, list[str]]:
    """What each name may be called: itself, or without its video suffix, or with `by_file` without its folders."""
    sharing: dict[str, list[str]] = {}
    for name in names:
        last = name.rpartition("/")[2] if by_file else name
        for alias in dict.fromkeys([without_suffix(name), last, without_suffix(last)]):
            sharing.setdefault(alias, []).append(name)
    return sharing | {name: [name] for group in sharing.values() for name in group}


class Names:
    """Finds the entry that an annotation's video id means."""

    def __init__(self, names: Iterable[str], by_file: bool) -> None:
        self._aliases, self._by_file = _aliases(names, by_file), by_file

    def matches(self, video: str) -> list[str]:
        """One name, or none, or several if the id is ambiguous."""
        # An annotation may name a video by a longer path than the store does.
        parts = video.replace("\\", "/").split("/") if self._by_file else [video]
        tails = ("/".join(parts[first:]) for first in range(len(parts)))
        for tail in (video, *tails):
            found = self._aliases.get(tail) or self._aliases.get(without_suffix(tail), [])
            if found := [
                name
                for name in found
                if "/" not in video or f"/{without_suffix(video)}".endswith(f"/{without_suffix(name)}")
            ]:
                return found
        return []


class Features:
    """Streams joined by time. With `normalize`, each stream's rows are scaled to unit length first."""

    def __init__(self, paths: Sequence[str | Path], normalize: bool = False) -> None:
        self.streams = [open_stream(Path(path)) for path in paths]
        self.normalize = normalize
        self._names = [Names(stream.names(), isinstance(stream, Store)) for stream in self.streams]

    def __str__(self) -> str:
        return " + ".join(str(stream.path) for stream in self.streams)

    def _entries(self, video: str) -> list[tuple[Stream, str]]:
        found = (names.matches(video) for names in self._names)
        return [(stream, names[0]) for stream, names in zip(self.streams, found) if len(names) == 1]

    def _stored(self, video: str) -> list[tuple[Store, str]]:
        return [(stream, name) for stream, name in self._entries(video) if isinstance(stream, Store)]

    def changes(self, video: str) -> np.ndarray | None:
        """Where the picture jumps, if the store that holds the video's rows measured it."""
        stored = self._stored(video) if len(self.streams) == 1 else []
        return next((store.changes(name) for store, name in stored), None)

    def file(self, video: str) -> Path | None:
        """The video file that the rows were made from, if it is still there."""
        files = (Path(store.origins[name][0]) for store, name in self._stored(video))
        return next((file for file in files if file.is_file()), None)

    def __contains__(self, video: str) -> bool:
        return len(self._entries(video)) == len(self.streams)

    @property
    def provenance(self) -> list[Provenance]:
        """How each stream was made; empty unless every stream says."""
        known = [stream.provenance for stream in self.streams if stream.provenance]
        return known if len(known) == len(self.streams) else []

    def duration(self, video: str) -> float | None:
        return next(filter(None, (stream.duration(name) for stream, name in self._entries(video))), None)

    def read(self, video: str) -> np.ndarray:
        """The video's rows as float32 (rows, width)."""
        parts = self.parts(video)
        return timeline.join(parts) if all(map(len, parts)) else min(parts, key=len)

    def parts(self, video: str) -> list[np.ndarray]:
        """The video's rows in each stream."""
        if video not in self:
            several = max((names.matches(video) for names in self._names), key=len)
            hint = f"; it could be {some(several)}, so name one" if len(several) > 1 else ""
            raise InputError(f"{self}: no features for video {video}{hint}")
        return [
            _checked(partial(stream.read, name), f"{stream.path}/{name}", self.normalize)
            for stream, name in self._entries(video)
        ]
