"""Feature files that others published, read as they are. Nothing here runs code from a file."""

import os
import pickle
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from feature_extraction.errors import InputError, VideoError, join_names

ARRAY_SUFFIXES = (".npy", ".npz", ".pt", ".pth")


def is_array_file(path: str | Path) -> bool:
    """Whether it is named as a file of one video's features."""
    return Path(path).suffix.lower() in ARRAY_SUFFIXES


def _features_of(entries: Mapping[str, Any], where: str) -> Any:
    """The entry of an archive or group that holds the rows: `features`, or else the only matrix."""
    if "features" in entries:
        return entries["features"]
    matrices = [entry for entry in entries.values() if getattr(entry, "ndim", 0) >= 2]
    if len(matrices) != 1:
        raise VideoError(
            f"{where}: expected one matrix or an entry named 'features', found {join_names(entries) or 'none'}"
        )
    return matrices[0]


def read_array(path: Path) -> np.ndarray:
    """The rows in one .npy, .npz or .pt file."""
    if path.suffix.lower() in (".pt", ".pth"):
        import torch

        try:
            saved = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise VideoError(f"{path}: holds something other than tensors, which is never loaded") from error
        tensor = _features_of(saved, str(path)) if isinstance(saved, Mapping) else saved
        return torch.as_tensor(tensor).detach().float().numpy()
    loaded = np.load(path, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return loaded
    with loaded:
        return _features_of(loaded, str(path))


class ArrayFolder:
    """One `<id>.npy`, `.npz` or `.pt` per video. Ids come from the listing, so none can lead out of the folder."""

    provenance = None

    def __init__(self, path: Path) -> None:
        self.path = path
        self._files: dict[str, list[str]] = {}
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            stem, _, suffix = entry.name.rpartition(".")
            if f".{suffix.lower()}" in ARRAY_SUFFIXES:
                self._files.setdefault(stem, []).append(entry.name)

    def names(self) -> Iterable[str]:
        return self._files

    def duration(self, name: str) -> float | None:
        return None

    def read(self, name: str) -> np.ndarray:
        files = self._files[name]
        if len(files) > 1:
            raise VideoError(f"{self.path}: {join_names(files)} are features of the same video; keep one")
        return read_array(self.path / files[0])


class HDF5File:
    """One file for a whole set: `/<id>` is the rows, or a group that holds them."""

    provenance = None

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with h5py.File(path, "r") as file:
                self._names = list(file)
        except OSError as error:
            raise InputError(f"{path}: not a readable HDF5 file ({error})") from error

    def names(self) -> Iterable[str]:
        return self._names

    def duration(self, name: str) -> float | None:
        return None

    def read(self, name: str) -> np.ndarray:
        with h5py.File(self.path, "r") as file:
            entry = file[name]
            return (_features_of(entry, f"{self.path}/{name}") if isinstance(entry, h5py.Group) else entry)[()]
