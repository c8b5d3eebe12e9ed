"""One video's clips on demand: from rows in memory, or from the file through a cache on disk."""

import json
import logging
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from tqdm import tqdm

from feature_extraction import cuts, timeline
from feature_extraction.clips import Clips, clip_count, encode_clips
from feature_extraction.encoders.protocol import Encoder, VideoText
from feature_extraction.features import read_rows
from feature_extraction.files import atomic, cache_folder, content_key, file_key
from feature_extraction.video import VideoFile

log = logging.getLogger(__name__)

# An interrupted video loses at most this many clips.
CLIPS_PER_PART = 256
# Called with the clips done and the clips wanted.
Watcher = Callable[[int, int], object]


class Source(Protocol):
    @property
    def count(self) -> int: ...
    @property
    def duration(self) -> float: ...
    @property
    def file(self) -> Path | None: ...

    def fetch(self, chosen: np.ndarray) -> Clips:
        """The clips with these distinct numbers."""

    def preview(self) -> np.ndarray | None:
        """A cheap stand-in for every clip's row, if there is one."""


@dataclass(frozen=True)
class HeldRows:
    rows: np.ndarray = field(repr=False)
    duration: float
    changes: np.ndarray | None = field(default=None, repr=False)
    file: Path | None = None

    @property
    def count(self) -> int:
        return len(self.rows)

    def fetch(self, chosen: np.ndarray) -> Clips:
        changes = np.zeros((len(chosen), cuts.STEPS), np.float32) if self.changes is None else self.changes[chosen]
        return Clips(self.rows[chosen], changes)

    def preview(self) -> np.ndarray | None:
        return None


class CachedVideo:
    """Decodes and encodes only the clips that are asked for, and keeps them under the key of the file's content.

    With `keep` false they are kept in memory alone. `watcher` is told of progress, in place of the terminal.
    """

    def __init__(
        self, file: Path, encoder: Encoder, normalize: bool = False, watcher: Watcher | None = None, keep: bool = True
    ) -> None:
        self.file, self.encoder, self.normalize, self.watcher = file, encoder, normalize, watcher
        made = json.dumps(asdict(encoder.provenance) | {"source": None}, sort_keys=True)
        self._folder = cache_folder("clips") / content_key([made.encode(), file_key(file).encode()]) if keep else None
        self._held: Clips | None = None
        parts = []
        for path in self._folder.glob("*.safetensors") if self._folder else ():
            with suppress(OSError, SafetensorError):
                parts.append(load_file(path))
        duration, count = parts[0]["size"] if parts else (self._video.duration, clip_count(self._video, encoder))
        self.duration, self.count = float(duration), int(count)
        self.encoded = np.zeros(self.count, bool)
        for part in parts:
            self._hold(part["chosen"], Clips(part["rows"], part["changes"]))

    @cached_property
    def _video(self) -> VideoFile:
        return VideoFile(self.file)

    def _hold(self, chosen: np.ndarray, clips: Clips) -> None:
        self._held = self._held or Clips(*(np.zeros((self.count, part.shape[1]), np.float32) for part in clips))
        self._held.rows[chosen], self._held.changes[chosen], self.encoded[chosen] = *clips, True

    def _keep(self, chosen: np.ndarray, clips: Clips) -> None:
        if self._folder:
            content = save({"chosen": chosen, **clips._asdict(), "size": np.array([self.duration, self.count])})
            try:
                with atomic(self._folder / f"{uuid.uuid4().hex}.safetensors") as temporary:
                    temporary.write_bytes(content)
            except OSError as error:
                log.warning("%s: cannot keep features here (%s)", self._folder, error.strerror)
                self._folder = None

    def fetch(self, chosen: np.ndarray) -> Clips:
        if len(missing := np.sort(chosen[~self.encoded[chosen]])):
            self._encode(missing)
        assert self._held
        return Clips(read_rows(self._held.rows[chosen], self.normalize), self._held.changes[chosen])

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
        if not isinstance(self.encoder, VideoText) or (small := self.encoder.preview()) is None:
            return None
        cheap = CachedVideo(self.file, small, watcher=self.watcher, keep=self._folder is not None)
        return timeline.resample(cheap.fetch(np.arange(cheap.count)).rows, self.count)

    def preview(self) -> np.ndarray | None:
        return self._preview
