"""Many videos into one store."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from feature_extraction.clips import clip_count, encode_clips
from feature_extraction.encoders.protocol import Encoder
from feature_extraction.errors import InputError
from feature_extraction.features import VIDEO_SUFFIXES
from feature_extraction.files import file_key
from feature_extraction.store import Entry, Store, require_same, write_shard
from feature_extraction.video import VideoFile


@dataclass
class Extraction:
    encoded: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # with the cause


def videos_in(folder: Path) -> list[Path]:
    """The files under `folder` that have a video's suffix. Hidden files and folders are passed over."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if name.lower().endswith(VIDEO_SUFFIXES) and name[0] != "."]
    return sorted(found)


def find_videos(paths: Sequence[Path]) -> dict[str, Path]:
    """Files, and the videos in folders, by id: the path from the folder that holds them all."""
    files, tops = [], []
    for given in paths:
        path = Path(os.path.normpath(given.absolute()))
        if not (inside := videos_in(path) if path.is_dir() else [path]):
            raise InputError(f"{given}: holds no videos ({', '.join(VIDEO_SUFFIXES)})")
        files += inside
        tops.append(path if path.is_dir() else path.parent)
    top = os.path.commonpath(tops)
    return {file.relative_to(top).as_posix().encode(errors="backslashreplace").decode(): file for file in sorted(files)}


def parse_shard(shard: str) -> slice:
    """
    >>> "abcde"[parse_shard("2/2")]
    'bd'
    """
    if not (parts := re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard.strip())) or not 1 <= int(parts[1]) <= int(parts[2]):
        raise InputError(f"the shard is {shard!r}; write it as 3/8, counting from 1")
    return slice(int(parts[1]) - 1, None, int(parts[2]))


def extract(videos: Mapping[str, Path], out: Path, encoder: Encoder, shard: str = "1/1") -> Extraction:
    """Add the videos that the store lacks, or that have changed. Each is safe on disk as soon as it is encoded."""
    if out.is_file():
        raise InputError(f"{out}: is a file, and a store is a folder")
    require_same(out, encoder.provenance)
    store, result = Store(out), Extraction()
    by_file = {file: video for video, (file, _) in store.origins.items()}
    by_key = {key: video for video, (_, key) in store.origins.items()}
    mine: Iterable[tuple[str, Path]] = list(videos.items())[parse_shard(shard)]
    for name, path in tqdm(mine, "Videos", unit="video", delay=1, disable=None):
        video = by_file.get(str(path), name)
        try:
            key, (held_file, held_key) = file_key(path), store.origins.get(video, ("", ""))
            if key == held_key:
                result.skipped.append(video)
                continue
            if held_file and Path(held_file).is_file() and not path.samefile(held_file):
                raise InputError(f"{path}: the store's {video} is {held_file}; extract a folder that holds both")
            if twin := by_key.get(key):
                entry = Entry(video, store.read(twin), store.duration(twin) or 0, store.changes(twin), str(path), key)
            else:
                entry = _encode(video, path, key, encoder)
        except (InputError, PermissionError) as error:
            # A fault of the encoder's would only come again for every other video.
            if str(path) not in str(error):
                raise
            result.failed[name] = str(error)
            continue
        write_shard(out, encoder.provenance, [entry])
        result.encoded.append(video)
    return result


def _encode(video: str, path: Path, key: str, encoder: Encoder) -> Entry:
    file = VideoFile(path)
    with tqdm(desc=video, total=clip_count(file, encoder), unit="clip", delay=1, leave=False, disable=None) as bar:
        rows, changes = encode_clips(file, encoder, progress=bar.update)
    return Entry(video, rows, file.duration, changes, str(path), key)
