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

VIDEO_SUFFIXES = (".avi", ".mp4", ".mkv", ".webm", ".mov")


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


def _bare(video: str) -> str:
    return video.rpartition(".")[0] if video.lower().endswith(VIDEO_SUFFIXES) else video


def _aliases(names: Iterable[str]) -> dict[str, str]:
    """Each name under itself and, where that is unambiguous, without its video suffix."""
    sharing: dict[str, list[str]] = {}
    for name in names:
        sharing.setdefault(_bare(name), []).append(name)
    exact = {name: name for group in sharing.values() for name in group}
    return {bare: group[0] for bare, group in sharing.items() if len(group) == 1} | exact


class Features:
    """Streams joined by time. With `normalize`, each stream's rows are scaled to unit length first."""

    def __init__(self, paths: Sequence[str | Path], normalize: bool = False) -> None:
        self.streams = [open_stream(Path(path)) for path in paths]
        self.normalize = normalize
        self._aliases = [_aliases(stream.names()) for stream in self.streams]

    def __str__(self) -> str:
        return " + ".join(str(stream.path) for stream in self.streams)

    def _entries(self, video: str) -> list[tuple[Stream, str]]:
        names = (aliases.get(video) or aliases.get(_bare(video)) for aliases in self._aliases)
        return [(stream, name) for stream, name in zip(self.streams, names) if name]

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
        if video not in self:
            raise InputError(f"{self}: no features for video {video}")
        parts = [
            _checked(partial(stream.read, name), f"{stream.path}/{name}", self.normalize)
            for stream, name in self._entries(video)
        ]
        return timeline.join(parts) if all(map(len, parts)) else min(parts, key=len)
