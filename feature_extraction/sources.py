"""Sources of one video's clips on demand: features in memory, or a video file behind a cache on disk."""

import json
import logging
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from tqdm import tqdm

from feature_extraction import cache, cuts, timeline
from feature_extraction.clips import Clips, count_clips, encode_clips
from feature_extraction.encoders.protocol import Encoder, VideoTextEncoder
from feature_extraction.features import l2_normalize
from feature_extraction.files import cache_folder, content_key, video_key
from feature_extraction.locations import Origin
from feature_extraction.provenance import Provenance
from feature_extraction.transcript import Transcript
from feature_extraction.video import VideoFile

log = logging.getLogger(__name__)

# Clips are cached in files of at most this many, so an interrupted video loses no more.
CLIPS_PER_PART = 256
# The names of the arrays in such a file: the clips' indices, their features, their changes, and the whole video's
# (duration, num_clips).
PART_ARRAYS = ("chosen", "rows", "changes", "size")
# Encoding that takes less time shows no progress bar.
PROGRESS_DELAY_SECONDS = 2

# Called with the number of clips that are done, and the number that are wanted.
ProgressCallback = Callable[[int, int], object]


# The classes below do not inherit from this, since its read-only properties would clash with their attributes.
class ClipSource(Protocol):
    """One video whose clips can be fetched a few at a time."""

    @property
    def num_clips(self) -> int:
        """The number of clips in the whole video."""

    @property
    def duration(self) -> float:
        """The video's length in seconds."""

    @property
    def origin(self) -> Origin | None:
        """The files that held the video, or None if they are not known."""

    @property
    def provenance(self) -> list[Provenance]:
        """How each stream of the features was made. It is empty if that is not known."""

    @property
    def normalized(self) -> bool:
        """Whether each stream's features were then scaled to unit length, clip by clip."""

    def fetch(self, clip_indices: np.ndarray) -> Clips:
        """Get some of the clips.

        Args:
            clip_indices: Distinct indices, in any order.

        Returns:
            The features and changes of those clips, in the same order.
        """

    def preview(self) -> np.ndarray | None:
        """Get a cheap approximation of every clip's features.

        Returns:
            (num_clips, dim), or None if the source has no such approximation.
        """


@dataclass(frozen=True)
class InMemoryFeatures:
    """A `ClipSource` whose features have all been computed already.

    Attributes:
        features: (num_clips, dim).
        duration: The video's length in seconds.
        changes: (num_clips, cuts.STEPS_PER_CLIP), or None if they were not measured.
        origin: The files that held the video, if they are known.
        provenance: How each stream of the features was made. It is empty if that is not known.
        normalized: Whether each stream's features were scaled to unit length, clip by clip.
        checked_for: The feature record of the model for which the features were checked, if they were.
        transcript: What is said in the video, if that was stored with the features.
    """

    features: np.ndarray = field(repr=False)
    duration: float
    changes: np.ndarray | None = field(default=None, repr=False)
    origin: Origin | None = None
    provenance: list[Provenance] = field(default_factory=list)
    normalized: bool = False
    checked_for: object = field(default=None, repr=False)
    transcript: Transcript | None = field(default=None, repr=False)

    @property
    def num_clips(self) -> int:
        """The number of clips in the whole video."""
        return len(self.features)

    def fetch(self, clip_indices: np.ndarray) -> Clips:
        """Select some of the clips.

        Args:
            clip_indices: Distinct indices, in any order.

        Returns:
            Those clips, in the same order. Changes that were not measured are zero.
        """
        if self.changes is None:
            changes = np.zeros((len(clip_indices), cuts.STEPS_PER_CLIP), np.float32)
        else:
            changes = self.changes[clip_indices]
        return Clips(self.features[clip_indices], changes)

    def preview(self) -> np.ndarray | None:
        """Return None, since features in memory have no cheaper approximation."""
        return None


class _Part(NamedTuple):
    """The content of one cache file: some clips, and the size of the whole video."""

    clip_indices: np.ndarray
    clips: Clips
    duration: float
    num_clips: int


def _read_parts(folder: Path) -> list[_Part]:
    """Read the intact cache files of one video."""
    parts = []
    for path in folder.glob(f"*{cache.SUFFIX}"):
        arrays = cache.read_cached(path, PART_ARRAYS)
        if arrays is None:
            continue
        clip_indices, features, changes, video_size = arrays
        duration, num_clips = video_size
        parts.append(_Part(clip_indices, Clips(features, changes), float(duration), int(num_clips)))
    return parts


def _write_part(folder: Path, part: _Part) -> None:
    """Add a cache file under a random name, so that several processes can fill one folder."""
    video_size = [part.duration, part.num_clips]
    arrays = (part.clip_indices, part.clips.features, part.clips.changes, video_size)
    cache.write_cached(folder / f"{uuid.uuid4().hex}{cache.SUFFIX}", dict(zip(PART_ARRAYS, arrays)))


def _clip_cache_folder(encoder: Encoder, video_content_key: str) -> Path:
    """Name the folder that caches one encoder's clips of one video."""
    # The encoder's class is part of the name, since two of a user's own may have the same provenance.
    encoder_identity = asdict(encoder.provenance) | {"source": None, "class": f"{type(encoder)}"}
    encoder_json = json.dumps(encoder_identity, sort_keys=True)
    return cache_folder("clips") / content_key([encoder_json.encode(), video_content_key.encode()])


class CachedVideo:
    """A `ClipSource` that decodes and encodes only the clips that are asked for, and caches them by the file's content.

    Args:
        file: The video file.
        encoder: What turns a clip's frames into features.
        normalize: Whether to scale each fetched clip's features to unit length. The cache holds them unscaled.
        on_progress: A function to report progress to, in place of a progress bar in the terminal.
        use_disk_cache: Whether to read and write the cache on disk. If not, clips are cached in memory alone.
        transcript: What is said in the video, if that is known already.

    Attributes:
        duration: The video's length in seconds.
        num_clips: The number of clips in the whole video.
        origin: The file, with the key of its content if the disk cache is used.
        provenance: The encoder's provenance, as a list of one.
        normalized: The value of `normalize`.

    Raises:
        VideoError: If the file cannot be read as a video, or has too many clips.
    """

    def __init__(
        self,
        file: Path,
        encoder: Encoder,
        normalize: bool = False,
        on_progress: ProgressCallback | None = None,
        use_disk_cache: bool = True,
        transcript: Transcript | None = None,
    ) -> None:
        self.use_disk_cache = use_disk_cache
        self.transcript = transcript
        self.file = file
        self.encoder = encoder
        self.normalized = normalize
        self.on_progress = on_progress
        self.provenance = [encoder.provenance]
        self.origin = Origin((file,), video_key(file) if use_disk_cache else "")
        self._cache_folder = _clip_cache_folder(encoder, self.origin.key) if use_disk_cache else None

        parts = [] if self._cache_folder is None else _read_parts(self._cache_folder)
        if parts:
            # The video is not opened until a clip is missing.
            self.duration = parts[0].duration
            self.num_clips = parts[0].num_clips
        else:
            self.duration = self._video.duration
            self.num_clips = count_clips(self._video, encoder)

        # Room for every clip, allocated when the first clips have shown their dim.
        self._all_clips: Clips | None = None
        self._is_encoded = np.zeros(self.num_clips, bool)
        for part in parts:
            self._store_in_memory(part.clip_indices, part.clips)

    def fetch(self, clip_indices: np.ndarray) -> Clips:
        """Get some of the clips, encoding those that are not cached.

        Args:
            clip_indices: Distinct indices, in any order.

        Returns:
            The features and changes of those clips, in the same order.

        Raises:
            VideoError: If a clip cannot be decoded or encoded.
        """
        missing = clip_indices[~self._is_encoded[clip_indices]]
        if len(missing):
            self._encode(np.sort(missing))
        assert self._all_clips is not None
        features = self._all_clips.features[clip_indices]
        if self.normalized:
            features = l2_normalize(features)
        return Clips(features, self._all_clips.changes[clip_indices])

    def preview(self) -> np.ndarray | None:
        """Encode the whole video with the encoder's much cheaper preview encoder, on the first call only.

        Returns:
            (num_clips, dim) features that are not normalized, or None if the encoder has no preview encoder.
        """
        return self._preview_features

    @cached_property
    def _preview_features(self) -> np.ndarray | None:
        if not isinstance(self.encoder, VideoTextEncoder):
            return None
        preview_encoder = self.encoder.preview()
        if preview_encoder is None:
            return None
        use_disk_cache = self._cache_folder is not None
        source = CachedVideo(self.file, preview_encoder, on_progress=self.on_progress, use_disk_cache=use_disk_cache)
        features = source.fetch(np.arange(source.num_clips)).features
        return timeline.resample(features, self.num_clips)

    @cached_property
    def _video(self) -> VideoFile:
        return VideoFile(self.file)

    def _encode(self, clip_indices: np.ndarray) -> None:
        """Encode the clips with these ascending indices, and cache them a part at a time."""
        num_wanted = len(clip_indices)
        num_done = 0
        progress_bar = tqdm(
            desc=self.file.name,
            total=num_wanted,
            unit="clip",
            delay=PROGRESS_DELAY_SECONDS,
            leave=False,
            disable=True if self.on_progress else None,  # None shows the bar in a terminal only
        )

        def report_progress(num_new: int) -> None:
            nonlocal num_done
            num_done += num_new
            if self.on_progress:
                self.on_progress(num_done, num_wanted)
            else:
                progress_bar.update(num_new)

        with progress_bar:
            for start in range(0, num_wanted, CLIPS_PER_PART):
                part_indices = clip_indices[start : start + CLIPS_PER_PART]
                clips = encode_clips(self._video, self.encoder, part_indices, report_progress)
                self._store_on_disk(part_indices, clips)
                self._store_in_memory(part_indices, clips)

    def _store_in_memory(self, clip_indices: np.ndarray, clips: Clips) -> None:
        if self._all_clips is None:
            self._all_clips = Clips(
                features=np.zeros((self.num_clips, clips.features.shape[1]), np.float32),
                changes=np.zeros((self.num_clips, clips.changes.shape[1]), np.float32),
            )
        self._all_clips.features[clip_indices] = clips.features
        self._all_clips.changes[clip_indices] = clips.changes
        self._is_encoded[clip_indices] = True

    def _store_on_disk(self, clip_indices: np.ndarray, clips: Clips) -> None:
        """Write a part to the disk cache. If that fails, warn once and go on without it."""
        if self._cache_folder is None:
            return
        try:
            _write_part(self._cache_folder, _Part(clip_indices, clips, self.duration, self.num_clips))
        except OSError as error:
            log.warning("%s: cannot keep features here (%s)", self._cache_folder, error.strerror)
            self._cache_folder = None
