"""Downloading the benchmarks' annotation files."""

import json
from importlib.resources import files
from pathlib import Path

import pooch

from feature_extraction.errors import InputError

# The "url" and "sha256" of each file of each benchmark.
CATALOGUE: dict[str, list[dict[str, str]]] = json.loads(files("nlvl.data").joinpath("downloads.json").read_text())


def download(name: str, folder: Path) -> list[Path]:
    """Download a benchmark's annotation files, and verify their checksums.

    Args:
        name: The benchmark's name in `CATALOGUE`.
        folder: Where to put the files. Those that are already there are kept, and never overwritten.

    Returns:
        The paths of all the benchmark's files.

    Raises:
        InputError: If the name is unknown, a download fails, or a file differs from the official one.
    """
    if name not in CATALOGUE:
        raise InputError(f"no benchmark named {name!r}; choose from {', '.join(CATALOGUE)}")
    return [_download_file(entry["url"], entry["sha256"], folder) for entry in CATALOGUE[name]]


def _download_file(url: str, sha256: str, folder: Path) -> Path:
    _, _, file_name = url.rpartition("/")
    path = folder / file_name
    if path.exists() and pooch.file_hash(str(path)) != sha256:
        raise InputError(f"{path}: differs from the official file; move it away to download that")
    try:
        pooch.retrieve(url, sha256, path.name, folder)
    except ValueError as error:
        raise InputError(f"{url}: the download does not match its checksum, and was discarded") from error
    except OSError as error:
        raise InputError(f"{url}: could not be downloaded to {folder} ({error})") from error
    return path
