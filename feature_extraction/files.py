"""File helpers: reading text, writing atomically, and content keys (hashes that identify a file by its bytes)."""

import hashlib
import os
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from feature_extraction.errors import InputError, VideoError

# A text file is read into memory whole, so one over 1 GiB is refused.
MAX_TEXT_BYTES = 2**30
# The text encodings that are read, in order of preference.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# charset-normalizer's measure of garbled text, above which a file is taken to be in some other code page.
MAX_CHAOS = 0.5
# The glob pattern of the temporary files that `atomic_write` writes.
TEMPORARY_PATTERN = ".*.partial"
# The file that a writer locks, in the folder that it writes to.
LOCK_FILE = ".lock"
# A file may change again within one tick of a coarse clock, so the key of a younger one is never cached.
SETTLED_SECONDS = 3
# A content key is this many hexadecimal digits of a SHA-256 hash.
KEY_DIGITS = 32

_KEY = re.compile(f"[0-9a-f]{{{KEY_DIGITS}}}")


def require_file(path: Path) -> None:
    """Check that an input file exists.

    Args:
        path: The file that is about to be read.

    Raises:
        InputError: If nothing is there, or something other than a file.
    """
    if not path.is_file():
        problem = "not a file" if path.exists() else "no such file"
        raise InputError(f"{path}: {problem}")


def require_new(path: Path) -> None:
    """Check that an output would overwrite nothing.

    Args:
        path: The file or folder that is about to be written.

    Raises:
        InputError: If it exists.
    """
    if path.exists():
        raise InputError(f"{path}: exists already; choose another name")


def is_unused(path: Path) -> bool:
    """Tell whether a path is free to become an output folder.

    Args:
        path: The folder, which need not exist.

    Returns:
        True if nothing is there, or a folder that holds only what a writer leaves when it is killed before its first
        file is complete: a lock and temporary files.
    """
    if not path.is_dir():
        return not path.exists()
    return all(entry.name == LOCK_FILE or entry.match(TEMPORARY_PATTERN) for entry in path.iterdir())


def read_text(path: Path) -> str:
    """Read a text file, detecting its encoding.

    Args:
        path: A file of UTF-8, UTF-16 (with a byte-order mark) or Windows-1252 text, in any style of line ending.

    Returns:
        The text, with every line ending turned into a line feed.

    Raises:
        InputError: If the file cannot be read, is over `MAX_TEXT_BYTES`, or is in another encoding.
    """
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path}: larger than the limit of 1 GiB for a text file")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error

    text = _decode(content)
    if text is None:
        raise InputError(f"{path}: not UTF-8, UTF-16 or Windows-1252 text; save the file as UTF-8")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text


def _decode(content: bytes) -> str | None:
    """Decode bytes in the first of `ENCODINGS` that fits them, or return None if none does."""
    from charset_normalizer import from_bytes

    decodings = from_bytes(content, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    # Valid Unicode counts however odd it looks. Windows-1252 decodes almost any bytes, so it must look like text.
    credible = [decoding for decoding in decodings if decoding.encoding != "cp1252" or decoding.chaos < MAX_CHAOS]
    if not credible:
        return None
    preferred = min(credible, key=lambda decoding: ENCODINGS.index(decoding.encoding))
    return str(preferred)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Write a file under a temporary name and then rename it, so that no reader sees half of it.

    Args:
        path: The file to create or replace. Its folder is created if need be.

    Yields:
        The temporary path to write to. It replaces `path` if the block succeeds, and is deleted otherwise.

    Raises:
        OSError: If the write fails. The error names `path` and not the temporary file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(TEMPORARY_PATTERN.replace("*", uuid.uuid4().hex))
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    except OSError as error:
        is_about_another_file = error.filename not in (None, str(temporary))
        if error.errno is None or is_about_another_file:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write a text file atomically.

    Args:
        path: The file to create or replace. Its folder is created if need be.
        text: The content, which is saved as UTF-8.
    """
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def cache_folder(kind: str) -> Path:
    """Find the folder for one kind of cached data. It is not created.

    Args:
        kind: The name of the subfolder, such as "clips".

    Returns:
        That subfolder of `$NLVL_CACHE`, or else of nlvl's folder in the user's cache.
    """
    root = os.environ.get("NLVL_CACHE") or platformdirs.user_cache_path("nlvl")
    return Path(root) / kind


def content_key(parts: Iterable[bytes | memoryview]) -> str:
    """Hash a sequence of byte strings into a key that can serve as a file name.

    Args:
        parts: Everything that the key is to depend on. Their order and their boundaries count too.

    Returns:
        `KEY_DIGITS` hexadecimal digits.

    >>> content_key([b"ab", b"c"]) == content_key([b"a", b"bc"])
    False
    """
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()[:KEY_DIGITS]


def is_key(text: str) -> bool:
    """Tell whether a string has the form of a content key.

    Args:
        text: Any string.

    Returns:
        True if `content_key` or `file_key` could have returned it.
    """
    return _KEY.fullmatch(text) is not None


def file_key(path: Path) -> str:
    """Hash the content of a file.

    The key is cached, and the file is read again only if its path, inode, size or timestamps have changed.

    Args:
        path: A file of any size.

    Returns:
        `KEY_DIGITS` hexadecimal digits.

    Raises:
        InputError: If there is no such file.
    """
    require_file(path)
    status = path.stat()
    identity = (str(path.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    cache_file = cache_folder("keys") / content_key([ascii(identity).encode()])
    with suppress(OSError, ValueError):
        cached_key = cache_file.read_text("ascii")
        if is_key(cached_key):
            return cached_key

    is_settled = time.time() - status.st_ctime > SETTLED_SECONDS
    with path.open("rb") as file:
        key = hashlib.file_digest(file, "sha256").hexdigest()[:KEY_DIGITS]
    if is_settled:
        with suppress(OSError):
            write_text(cache_file, key)
    return key


def video_key(path: Path) -> str:
    """Hash the content of a video file, blaming any failure on that one video.

    Args:
        path: The video file.

    Returns:
        Its `file_key`.

    Raises:
        VideoError: If the file is missing or cannot be read.
    """
    try:
        return file_key(path)
    except InputError as error:
        raise VideoError(str(error)) from error
    except OSError as error:
        raise VideoError(f"{path}: {error.strerror}") from error
