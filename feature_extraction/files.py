"""Reading text, writing atomically, and naming content."""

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

MAX_TEXT_BYTES = 2**30
# In order of preference.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# charset-normalizer's measure of garbled text, above which a file is taken to be in some other code page.
MAX_CHAOS = 0.5
PARTIAL = ".*.partial"
LOCK_FILE = ".lock"
# A file may change again within one tick of a coarse clock, so a younger one is always read.
SETTLED_SECONDS = 3


def require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")


def require_new(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path}: exists already; choose another name")


def is_unused(path: Path) -> bool:
    """Whether nothing is there, or no more than a writer leaves that was killed before its first file."""
    if not path.is_dir():
        return not path.exists()
    return all(entry.name == LOCK_FILE or entry.match(PARTIAL) for entry in path.iterdir())


def read_text(path: Path) -> str:
    """Read a file of UTF-8, UTF-16 (with a byte-order mark) or Windows-1252 text, in any style of line ending."""
    from charset_normalizer import from_bytes

    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path}: larger than the limit of 1 GiB for a text file")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    # Valid Unicode counts however odd it looks. Windows-1252 decodes almost any bytes, so it must look like text.
    readings = from_bytes(content, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    credible = [reading for reading in readings if reading.encoding != "cp1252" or reading.chaos < MAX_CHAOS]
    if not credible:
        raise InputError(f"{path}: not UTF-8, UTF-16 or Windows-1252 text; save the file as UTF-8")
    text = str(min(credible, key=lambda reading: ENCODINGS.index(reading.encoding)))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds, so no reader sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(PARTIAL.replace("*", uuid.uuid4().hex))
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(temporary)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def content_key(parts: Iterable[bytes | memoryview]) -> str:
    """A file name that changes whenever any part does."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()[:32]


def cache_folder(kind: str) -> Path:
    return Path(os.environ.get("NLVL_CACHE") or platformdirs.user_cache_path("nlvl")) / kind


def is_key(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{32}", text) is not None


def file_key(path: Path) -> str:
    """A name for a file's content. The file is read again only if the system says that it was touched."""
    require_file(path)
    status = path.stat()
    identity = (str(path.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    memo = cache_folder("keys") / content_key([ascii(identity).encode()])
    with suppress(OSError, ValueError):
        if is_key(key := memo.read_text("ascii")):
            return key
    settled = time.time() - status.st_ctime > SETTLED_SECONDS
    with path.open("rb") as file:
        key = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    if settled:
        with suppress(OSError):
            write_text(memo, key)
    return key


def video_key(path: Path) -> str:
    """`file_key` of a video. A file that cannot be read raises `VideoError`."""
    try:
        return file_key(path)
    except InputError as error:
        raise VideoError(str(error)) from error
    except OSError as error:
        raise VideoError(f"{path}: {error.strerror}") from error
