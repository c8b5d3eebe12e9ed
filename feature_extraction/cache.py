"""Arrays in the user's cache, which may be deleted or damaged at any time."""

import logging
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from feature_extraction.files import atomic

log = logging.getLogger(__name__)

SUFFIX = ".npz"


def write_cached(path: Path, arrays: Mapping[str, Any]) -> None:
    """A zip archive has a checksum for each array."""
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def read_cached(path: Path, names: Sequence[str]) -> list[np.ndarray] | None:
    """The arrays of these names. None if the file is absent, or damaged, in which case it is named and deleted."""
    try:
        with zipfile.ZipFile(path) as archive:
            return [np.lib.format.read_array(archive.open(f"{name}.npy")) for name in names]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    except (zipfile.BadZipFile, OSError, EOFError, KeyError, ValueError, RuntimeError, SyntaxError, TokenError):
        log.warning("%s is damaged; what it held is encoded again", path)
        with suppress(OSError):
            path.unlink()
        return None
