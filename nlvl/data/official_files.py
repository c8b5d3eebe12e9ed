"""Fetching the benchmarks' annotation files."""

import json
from importlib.resources import files
from pathlib import Path

import pooch

from feature_extraction.errors import InputError

CATALOGUE: dict[str, list[dict[str, str]]] = json.loads(files("nlvl.data").joinpath("downloads.json").read_text())


def download(name: str, folder: Path) -> list[Path]:
    """Fetch a benchmark's files, verifying each. Files already there are kept, and never overwritten."""
    if name not in CATALOGUE:
        raise InputError(f"no benchmark named {name!r}; choose from {', '.join(CATALOGUE)}")
    paths = []
    for entry in CATALOGUE[name]:
        path = folder / entry["url"].rpartition("/")[2]
        if path.exists() and pooch.file_hash(str(path)) != entry["sha256"]:
            raise InputError(f"{path}: differs from the official file; move it away to download that")
        try:
            pooch.retrieve(entry["url"], entry["sha256"], path.name, folder)
        except ValueError as error:
            raise InputError(f"{entry['url']}: the download does not match its checksum, and was discarded") from error
        except OSError as error:
            raise InputError(f"{entry['url']}: could not be downloaded to {folder} ({error})") from error
        paths.append(path)
    return paths
