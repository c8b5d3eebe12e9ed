"""Keeping a store in step with its videos."""

import logging
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
from tqdm import tqdm

from feature_extraction.catalog import Catalog, editing
from feature_extraction.clips import clip_count, encode_clips
from feature_extraction.encoders.protocol import Encoder
from feature_extraction.errors import DamageError, InputError, VideoError
from feature_extraction.files import video_key
from feature_extraction.folders import Scan
from feature_extraction.locations import Location, stamp_of, still_standing
from feature_extraction.shards import Entry, checksum
from feature_extraction.store import add_entries, is_store, require_same
from feature_extraction.video import VideoFile

log = logging.getLogger(__name__)

# Seconds by which two measurements of one file's duration may differ.
SAME_DURATION = 0.05


@dataclass
class Extraction:
    """Names of videos, by what became of them."""

    encoded: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # the store had their content, under whatever name
    failed: dict[str, str] = field(default_factory=dict)  # with the cause
    gone: list[str] = field(default_factory=list)  # deleted or replaced: out of results, but not erased


def parse_shard(shard: str) -> slice:
    """
    >>> "abcde"[parse_shard("2/2")]
    'bd'
    """
    if not (parts := re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard.strip())) or not 1 <= int(parts[1]) <= int(parts[2]):
        raise InputError(f"the shard is {shard!r}; write it as 3/8, counting from 1")
    return slice(int(parts[1]) - 1, None, int(parts[2]))


def extract(scan: Scan, out: Path, encoder: Encoder, shard: str = "1/1") -> Extraction:
    """Encode the videos whose content the store `out` lacks or has damaged, and record where each was seen.

    Each video is safe on disk as soon as it is encoded. With `shard` "3/8", every eighth is taken, from the third.
    """
    if out.is_file():
        raise InputError(f"{out}: is a file, and a store is a folder")
    require_same(out, encoder.provenance)
    catalog = Catalog(out)
    for fault in catalog.faults:
        log.warning("%s", fault)
    known_as = {location.file: location.name for location in catalog.locations}
    stamp = cache(stamp_of)
    result = Extraction(failed=dict(scan.unreadable))
    seen: list[Location] = []
    checksums: dict[str, int] = {}  # of the features that are known to be sound, by key
    own = list(scan.files.items())[parse_shard(shard)]
    for name, path in tqdm(own, "Videos", unit="video", delay=1, disable=None):
        try:
            key = video_key(path)
            root = scan.roots[path]
            seen.append(Location(known_as.get(str(path), name), key, str(path), str(root), stamp(root)))
            found = checksums[key] if key in checksums else _verified(catalog, key, path)
            if found is None:
                entry = _encode(seen[-1], encoder)
                add_entries(out, encoder.provenance, [entry])
                checksums[key] = checksum(entry.features, entry.changes)
                result.encoded.append(name)
            else:
                checksums[key] = found
                result.skipped.append(name)
        except VideoError as error:
            result.failed[name] = str(error)
    if is_store(out):
        result.gone = _record(out, catalog.locations, seen, scan.folders, checksums)
    return result


def _verified(catalog: Catalog, key: str, path: Path) -> int | None:
    """The checksum of the stored features of the video at `path`. None if it has to be encoded."""
    if (address := catalog.addresses.get(key)) is None:
        return None
    try:
        features, changes = catalog.read(key)
    except DamageError as error:
        log.warning("%s: %s; encoding the video again", path, error)
        return None
    if address.checksum is not None:
        return address.checksum
    # The writer of format 2 misread files with a jumping clock, dropped frames or a mirrored picture.
    video = VideoFile(path)
    if abs(video.duration - address.duration) > SAME_DURATION or next(video.frames(np.zeros(1))).mirrored:
        return None
    return checksum(features, changes)


def _encode(location: Location, encoder: Encoder) -> Entry:
    video = VideoFile(Path(location.file))
    total = clip_count(video, encoder)
    with tqdm(desc=location.name, total=total, unit="clip", delay=1, leave=False, disable=None) as bar:
        features, changes = encode_clips(video, encoder, progress=bar.update)
    return Entry(location, features, video.duration, changes)


def _record(
    out: Path, before: list[Location], seen: list[Location], scanned: list[Path], checksums: dict[str, int]
) -> list[str]:
    """Write what was `seen` into the catalog. Returns the names from `before` whose videos are now nowhere."""
    with editing(out) as catalog:
        for key, address in catalog.addresses.items():
            if address.checksum is None:
                catalog.addresses[key] = address._replace(checksum=checksums.get(key))
        stored = [location for location in seen if location.key in catalog.addresses]
        catalog.locations = [*still_standing(catalog.locations, seen, scanned), *stored]
        keys = {location.key for location in catalog.locations}
    return sorted({location.name for location in before if location.key not in keys})
