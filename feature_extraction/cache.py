"""Reading and writing arrays in the user's cache, whose files may be deleted or damaged at any time."""

import errno
import logging
import lzma
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from feature_extraction.errors import DamageError
from feature_extraction.files import atomic_write

log = logging.getLogger(__name__)

# This format is a zip archive, whose checksum for each array reveals damage.
SUFFIX = ".npz"

# What zipfile and NumPy raise on damaged bytes. The last two come from parsing an array's header.
_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    OSError,
    EOFError,
    KeyError,
    ValueError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    SyntaxError,
    TokenError,
)


def write_cached(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write arrays to a cache file, so that no reader sees half of it.

    Args:
        path: The file to write or replace. Its folder is created if need be.
        arrays: The arrays by name, or anything that NumPy converts to arrays.

    Raises:
        OSError: If the file cannot be written.
    """
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def read_cached(path: Path, names: Sequence[str]) -> list[np.ndarray] | None:
    """Read arrays from a cache file. A damaged file is reported in the log, and deleted.

    Args:
        path: A file that `write_cached` may have written.
        names: The arrays to read.

    Returns:
        The arrays in the order of `names`, or None if the file is absent, unreadable or damaged.
    """
    try:
        return read_arrays(path, names)
    except OSError:
        return None
    except DamageError:
        log.warning("%s is damaged; what it held is encoded again", path)
        with suppress(OSError):
            path.unlink()
        return None


def read_arrays(path: Path, names: Sequence[str]) -> list[np.ndarray]:
    """Read arrays and verify their checksums, leaving the file as it is.

    Args:
        path: A file that `write_cached` wrote.
        names: The arrays to read.

    Returns:
        The arrays in the order of `names`.

    Raises:
        OSError: If the file is absent, or the system cannot read it.
        DamageError: If it is not as it was written.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            return [_read_member(archive, f"{name}.npy") for name in names]
    except _DAMAGE_ERRORS as error:
        # A damaged offset gives EINVAL. Any other error of the system says nothing about the file's bytes.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise DamageError(f"{path} is damaged") from error


def _read_member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member)
        # The checksum is compared at the member's end, which a damaged shape may stop short of.
        member.read()
    return array
