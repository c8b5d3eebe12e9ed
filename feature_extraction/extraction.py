"""Extracting features into a store, and keeping the store in step with its videos."""

import logging
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
from tqdm import tqdm

from feature_extraction.catalog import Catalog, edit_catalog
from feature_extraction.clips import count_clips, encode_clips
from feature_extraction.encoders.protocol import Encoder
from feature_extraction.errors import DamageError, InputError, VideoError
from feature_extraction.files import video_key
from feature_extraction.folders import Scan
from feature_extraction.locations import Location, locations_to_keep, stamp_of
from feature_extraction.shards import Entry, checksum
from feature_extraction.store import add_entries, is_store, require_same_provenance
from feature_extraction.transcript_updates import TranscriptOptions, TranscriptUpdater
from feature_extraction.video import VideoFile

log = logging.getLogger(__name__)

# Seconds by which two measurements of one file's duration may differ.
DURATION_TOLERANCE = 0.05
# Work that takes fewer seconds than this shows no progress bar.
PROGRESS_DELAY = 1


@dataclass
class ExtractionResult:
    """The names of the videos of one extraction, by what became of them.

    Attributes:
        encoded: The videos that were encoded and added to the store.
        skipped: Those whose content the store had already, under whatever name.
        failed: An error message for each video or subfolder that could not be read.
        gone: Those that were deleted or replaced. They are left out of results, but their features are not erased.
        transcripts: Those whose words were added, changed or removed.
    """

    encoded: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    gone: list[str] = field(default_factory=list)
    transcripts: list[str] = field(default_factory=list)


def parse_shard(shard: str) -> slice:
    """Parse the option that gives one of several jobs its part of the videos.

    Args:
        shard: The job's number and the number of jobs. "3/8" means every eighth video, from the third.

    Returns:
        The slice that takes that part from a list of all the videos.

    Raises:
        InputError: If the text has another form, or the job's number is out of range.

    >>> "abcde"[parse_shard("2/2")]
    'bd'
    """
    if match := re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard.strip()):
        job = int(match[1])
        num_jobs = int(match[2])
        if 1 <= job <= num_jobs:
            return slice(job - 1, None, num_jobs)
    raise InputError(f"the shard is {shard!r}; write it as 3/8, counting from 1")


def extract(
    scan: Scan, out: Path, encoder: Encoder, shard: str = "1/1", transcripts: TranscriptOptions | None = None
) -> ExtractionResult:
    """Encode the videos that a store lacks or has damaged, and record where each video was seen.

    Each video is safe on disk as soon as it is encoded. One that fails does not stop the others.

    Args:
        scan: The video files.
        out: The store. It is created if need be.
        encoder: The encoder, which must be the one that made the store's other features.
        shard: The part of the videos to take. "3/8" takes every eighth, from the third.
        transcripts: How to get the videos' words, once their features are stored. None leaves transcripts as they are.

    Returns:
        What became of each video.

    Raises:
        InputError: If `out` is a file or a store of another encoder, `shard` cannot be parsed, or a model cannot be
            loaded.
    """
    if out.is_file():
        raise InputError(f"{out}: is a file, and a store is a folder")
    require_same_provenance(out, encoder.provenance)
    catalog = Catalog(out)
    for fault in catalog.faults:
        log.warning("%s", fault)

    extractor = _Extractor(catalog, encoder)
    result = ExtractionResult(failed=dict(scan.unreadable))
    videos = list(scan.files.items())[parse_shard(shard)]
    stored: dict[str, Location] = {}
    for name, path in tqdm(videos, "Videos", unit="video", delay=PROGRESS_DELAY, disable=None):
        try:
            location = extractor.note_location(name, path, scan.roots[path])
            if extractor.is_stored(location):
                result.skipped.append(name)
            else:
                extractor.encode_and_store(location)
                result.encoded.append(name)
            stored[name] = location
        except VideoError as error:
            result.failed[name] = str(error)
    if is_store(out):
        result.gone = extractor.update_catalog(scan.folders)
    if transcripts is not None and stored:
        _update_transcripts(TranscriptUpdater(out, transcripts), stored, result)
    return result


def _update_transcripts(updater: TranscriptUpdater, videos: dict[str, Location], result: ExtractionResult) -> None:
    """Update the transcripts of some stored videos, given by name, and add what became of them to `result`."""
    for name, location in tqdm(videos.items(), "Transcripts", unit="video", delay=PROGRESS_DELAY, disable=None):
        try:
            if updater.update(location.key, Path(location.file)):
                result.transcripts.append(name)
        except VideoError as error:
            result.failed[name] = str(error)
    updater.finish()


class _Extractor:
    """The state of one extraction: the catalog as it was at the start, and the files that have been seen since."""

    def __init__(self, catalog: Catalog, encoder: Encoder) -> None:
        self._catalog = catalog
        self._encoder = encoder
        self._name_by_file = {location.file: location.name for location in catalog.locations}
        self._stamp_of = cache(stamp_of)
        self._seen: list[Location] = []
        # The checksums of the stored features that are known to be intact, by key.
        self._checksums: dict[str, int] = {}

    def note_location(self, name: str, path: Path, root: Path) -> Location:
        """Hash a video file and note that it was seen. A file that the store knows keeps its earlier name."""
        key = video_key(path)
        name = self._name_by_file.get(str(path), name)
        location = Location(name, key, str(path), str(root), self._stamp_of(root))
        self._seen.append(location)
        return location

    def is_stored(self, location: Location) -> bool:
        """Tell whether the store has intact features of a video. They are verified once for all its copies."""
        if location.key in self._checksums:
            return True
        stored_checksum = _verify_stored(self._catalog, location.key, Path(location.file))
        if stored_checksum is None:
            return False
        self._checksums[location.key] = stored_checksum
        return True

    def encode_and_store(self, location: Location) -> None:
        """Encode a video, and add it to the store as a shard of its own."""
        video = VideoFile(Path(location.file))
        num_clips = count_clips(video, self._encoder)
        bar = tqdm(desc=location.name, total=num_clips, unit="clip", delay=PROGRESS_DELAY, leave=False, disable=None)
        with bar:
            features, changes = encode_clips(video, self._encoder, progress=bar.update)
        entry = Entry(location, features, video.duration, changes)
        add_entries(self._catalog.folder, self._encoder.provenance, [entry])
        self._checksums[location.key] = checksum(features, changes)

    def update_catalog(self, scanned_folders: list[Path]) -> list[str]:
        """Save where the videos were seen, and return the earlier names whose videos have no location left."""
        # The catalog is read afresh, since other writers may have changed it.
        with edit_catalog(self._catalog.folder) as catalog:
            # Features of formats 1 and 2 get a checksum once they have been verified.
            for key, address in catalog.addresses.items():
                if address.checksum is None:
                    catalog.addresses[key] = address._replace(checksum=self._checksums.get(key))
            earlier = locations_to_keep(catalog.locations, self._seen, scanned_folders)
            current = [location for location in self._seen if location.key in catalog.addresses]
            catalog.locations = earlier + current
            located_keys = {location.key for location in catalog.locations}
        return sorted({location.name for location in self._catalog.locations if location.key not in located_keys})


def _verify_stored(catalog: Catalog, key: str, path: Path) -> int | None:
    """Return the checksum of the stored features of the video at `path`, or None if it has to be encoded."""
    address = catalog.addresses.get(key)
    if address is None:
        return None
    try:
        features, changes = catalog.read(key)
    except DamageError as error:
        log.warning("%s: %s; encoding the video again", path, error)
        return None
    if address.checksum is not None:
        return address.checksum
    if _was_misread(VideoFile(path), address.duration):
        return None
    return checksum(features, changes)


def _was_misread(video: VideoFile, stored_duration: float) -> bool:
    """Tell whether the writer of format 2 misread a video: one with a jumping clock, dropped frames or mirroring."""
    if abs(video.duration - stored_duration) > DURATION_TOLERANCE:
        return True
    first_frame = next(video.frames(np.zeros(1)))
    return first_frame.mirrored
