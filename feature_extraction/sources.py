"""One video's clips on demand: from rows in memory, or from the file through a cache on disk."""

import json
import logging
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
from tqdm import tqdm

from feature_extraction import cache, cuts, timeline
from feature_extraction.clips import Clips, clip_count, encode_clips
from feature_extraction.encoders.protocol import Encoder, VideoTextEncoder
from feature_extraction.features import l2_normalize
from feature_extraction.files import cache_folder, content_key, video_key
from feature_extraction.locations import Origin
from feature_extraction.provenance import Provenance
from feature_extraction.video import VideoFile

log = logging.getLogger(__name__)

# An interrupted video loses at most this many clips.
CLIPS_PER_PART = 256
PART_ARRAYS = ("chosen", "rows", "changes", "size")
# Called with the clips done and the clips wanted.
Watcher = Callable[[int, int], object]


class Source(Protocol):
    @property
    def num_clips(self) -> int: ...
    @property
    def duration(self) -> float: ...
    @property
    def origin(self) -> Origin | None: ...
    @property
    def provenance(self) -> list[Provenance]:
        """How each stream of the features was made; empty if that is not known."""

    @property
    def normalized(self) -> bool:
        """Whether each stream's rows were then scaled to unit length."""

    def fetch(self, chosen: np.ndarray) -> Clips:
        """The clips with these distinct numbers."""

    def preview(self) -> np.ndarray | None:
        """A cheap stand-in for every clip's row, if there is one."""


@dataclass(frozen=True)
class InMemoryFeatures:
    features: np.ndarray = field(repr=False)
    duration: float
    changes: np.ndarray | None = field(default=None, repr=False)
    origin: Origin | None = None
    provenance: list[Provenance] = field(default_factory=list)
    normalized: bool = False
    taken_by: object = field(default=None, repr=False)  # the record of the model for which the rows were checked

    @property
    def num_clips(self) -> int:
        return len(self.features)

    def fetch(self, chosen: np.ndarray) -> Clips:
        changes = np.zeros((len(chosen), cuts.STEPS), np.float32) if self.changes is None else self.changes[chosen]
        return Clips(self.features[chosen], changes)

    def preview(self) -> np.ndarray | None:
        return None


def _cache_folder(encoder: Encoder, key: str) -> Path:
    """The encoder's class is part of the name, since two of a user's own may describe themselves alike."""
    made = asdict(encoder.provenance) | {"source": None, "class": f"{type(encoder)}"}
    return cache_folder("clips") / content_key([json.dumps(made, sort_keys=True).encode(), key.encode()])


class CachedVideo:
    """Decodes and encodes only the clips that are asked for, and keeps them under the key of the file's content.

    With `keep` false they are kept in memory alone. `watcher` is told of progress, in place of the terminal.
    """

    def __init__(
        self, file: Path, encoder: Encoder, normalize: bool = False, watcher: Watcher | None = None, keep: bool = True
    ) -> None:
        self.file = file
        self.encoder = encoder
        self.normalized = normalize
        self.watcher = watcher
        self.provenance = [encoder.provenance]
        self.origin = Origin((file,), video_key(file) if keep else "")
        self._folder = _cache_folder(encoder, self.origin.key) if keep else None
        self._held: Clips | None = None
        paths = self._folder.glob(f"*{cache.SUFFIX}") if self._folder else ()
        parts = [part for path in paths if (part := cache.read_cached(path, PART_ARRAYS))]
        duration, count = parts[0][-1] if parts else (self._video.duration, clip_count(self._video, encoder))
        self.duration, self.num_clips = float(duration), int(count)
        self.encoded = np.zeros(self.num_clips, bool)
        for chosen, rows, changes, _ in parts:
            self._hold(chosen, Clips(rows, changes))

    @cached_property
    def _video(self) -> VideoFile:
        return VideoFile(self.file)

    def _hold(self, chosen: np.ndarray, clips: Clips) -> None:
        self._held = self._held or Clips(*(np.zeros((self.num_clips, part.shape[1]), np.float32) for part in clips))
        self._held.features[chosen], self._held.changes[chosen], self.encoded[chosen] = *clips, True

    def _keep(self, chosen: np.ndarray, clips: Clips) -> None:
        if self._folder:
            arrays = dict(zip(PART_ARRAYS, (chosen, *clips, [self.duration, self.num_clips])))
            try:
                cache.write_cached(self._folder / f"{uuid.uuid4().hex}{cache.SUFFIX}", arrays)
            except OSError as error:
                log.warning("%s: cannot keep features here (%s)", self._folder, error.strerror)
                self._folder = None

    def fetch(self, chosen: np.ndarray) -> Clips:
        if len(missing := np.sort(chosen[~self.encoded[chosen]])):
            self._encode(missing)
        assert self._held
        rows = self._held.features[chosen]
        return Clips(l2_normalize(rows) if self.normalized else rows, self._held.changes[chosen])

    def _encode(self, missing: np.ndarray) -> None:
        done, hidden = 0, True if self.watcher else None
        with tqdm(desc=self.file.name, total=len(missing), unit="clip", delay=2, leave=False, disable=hidden) as bar:

            def advance(clips: int) -> None:
                nonlocal done
                done += clips
                self.watcher(done, len(missing)) if self.watcher else bar.update(clips)

            for part in np.split(missing, range(CLIPS_PER_PART, len(missing), CLIPS_PER_PART)):
                clips = encode_clips(self._video, self.encoder, part, advance)
                self._keep(part, clips)
                self._hold(part, clips)

    @cached_property
    def _preview(self) -> np.ndarray | None:
        if not isinstance(self.encoder, VideoTextEncoder) or (small := self.encoder.preview()) is None:
            return None
        cheap = CachedVideo(self.file, small, watcher=self.watcher, keep=self._folder is not None)
        return timeline.resample(cheap.fetch(np.arange(cheap.num_clips)).features, self.num_clips)

    def preview(self) -> np.ndarray | None:
        return self._preview
