"""From a video file, an array or a store to the rows that one model takes."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from feature_extraction.encoders.protocol import Encoder
from feature_extraction.errors import InputError, VideoError
from feature_extraction.features import Features, read_features
from feature_extraction.released import is_array_file
from feature_extraction.sources import CachedVideo, InMemoryFeatures, Source, Watcher
from feature_extraction.timeline import Grid
from nlvl.data.feature_record import FeatureRecord
from nlvl.data.inspection import durations_conflict
from nlvl.inference.model_folder import Model
from nlvl.inference.outputs import Video

log = logging.getLogger(__name__)

# What `encode` or `open` gave, or what they take.
AnyVideo = Video | Source | np.ndarray | str | Path


@dataclass(eq=False, repr=False)
class Reader:
    record: FeatureRecord
    encoder: Callable[[], Encoder]
    width: int | None = None  # None if no model is fed, and any features will do
    grid: Grid = field(default_factory=Grid)

    @staticmethod
    def of(model: Model) -> "Reader":
        return Reader(model.features, model.encoder, model.shape.feature_width, model.shape.grid)

    def agrees(self, other: "Reader") -> bool:
        """Whether the rows of one would serve the other, as far as is known."""
        made = [reader.record.provenance for reader in (self, other) if reader.record.provenance]
        same = (self.width, self.record.normalize) == (other.width, other.record.normalize)
        return made[:1] == made[-1:] and (same or None in (self.width, other.width))

    def open(self, file: str | Path, watcher: Watcher | None = None, keep: bool = True) -> Source:
        """A video file with nothing encoded yet, to be searched on a budget. Clips are cached if `keep`."""
        return CachedVideo(Path(file), self.encoder(), self.record.normalize, watcher, keep)

    def encode(self, features: np.ndarray | str | Path, duration: float | None = None, trust: bool = False) -> Video:
        """Take a video file, or a video's features.

        Args:
            features: A video file; or an array (rows, width), or a .npy, .npz or .pt file of one.
            duration: The seconds that the features cover. It is needed unless their rate can be told.
            trust: Take the features to be of the kind and rate that the model was trained on, without checking.
        """
        if _is_video_file(features):
            return self.whole(self.open(str(features)))
        where = str(features) if isinstance(features, str | Path) else "the array"
        # A model that was never trained has only its own encoder to go by.
        trust = trust or self.record.untrained
        held = self._held(self.record.join([read_features(features)], where), duration, where, trust, trust)
        return self._fitted(replace(held, provenance=self.record.provenance))

    def encode_from(self, features: Features, video: str, duration: float | None = None, trust: bool = False) -> Video:
        """Take one video of a store, or of any other set of features. A store's own duration outranks `duration`."""
        self.record.require(features.provenance, str(features))
        where = f"{video} in {features}"
        measured = features.duration(video)
        if duration and measured and durations_conflict(duration, measured):
            log.warning("%s lasts %g s, and not the %g s that were given", where, measured, duration)
        rows = self.record.join(features.parts(video), where)
        known_kind = trust or self.record.vouches_for(features.provenance)
        held = replace(
            self._held(rows, measured or duration, where, known_kind, trust),
            changes=features.changes(video),
            origin=features.origin(video),
            provenance=features.provenance or self.record.provenance,
        )
        return self._fitted(held)

    def _held(
        self, rows: np.ndarray, duration: float | None, where: str, known_kind: bool, known_rate: bool
    ) -> InMemoryFeatures:
        if not len(rows) or not np.isfinite(rows).all():
            raise VideoError(f"{where}: the features are empty or not finite")
        self._require_width(rows, where)
        if not known_kind:
            self.record.require_alike(rows, where)
        if duration is None:
            duration = self.record.duration_of(rows, where, known_rate)
        if not 0 < duration < np.inf:
            raise InputError(f"{where}: the features need a duration: the video's length in seconds")
        return InMemoryFeatures(rows, float(duration), normalized=self.record.normalize, taken_by=self.record)

    def _require_width(self, rows: np.ndarray, where: str) -> None:
        if self.width not in (None, rows.shape[1]):
            raise VideoError(f"{where}: the features are {rows.shape[1]} wide, but the model takes {self.width}")

    def whole(self, video: AnyVideo) -> Video:
        """Every clip of a video, on this model's grid. One that another model encoded must suit this one."""
        if isinstance(video, np.ndarray | str | Path):
            return self.encode(video)
        if isinstance(video, Video) and video.source is None:
            return video
        source = self.source(video)
        return video if isinstance(video, Video) and video.grid == self.grid else self._fitted(source)

    def source(self, video: AnyVideo) -> Source:
        """A video's clips on demand. One that another model opened or encoded must suit this one."""
        if isinstance(video, np.ndarray | str | Path):
            video = self.open(str(video)) if _is_video_file(video) else self.encode(video)
        if isinstance(video, Video):
            if video.source is None:
                return InMemoryFeatures(video.features.cpu().numpy(), video.duration, video.changes)
            video = video.source
        if not isinstance(video, InMemoryFeatures | CachedVideo):
            raise InputError(f"expected a video file, or what `encode` or `open` gave, and not {video!r:.60}")
        if self.width is not None and not (
            isinstance(video, InMemoryFeatures) and video.taken_by in (None, self.record)
        ):
            self._require_suitable(video)
        return video

    def _require_suitable(self, source: Source) -> None:
        where = "a video that another model encoded"
        self.record.require(source.provenance, where)
        if source.normalized != self.record.normalize:
            raise InputError(f"{where}: only one of the two normalizes its features; encode it with this one")
        if not self.record.vouches_for(source.provenance):
            rows = source.fetch(np.arange(source.num_clips)).features
            self._require_width(rows, where)
            self.record.require_alike(rows, where)

    def _fitted(self, source: Source) -> Video:
        rows, changes = source.fetch(np.arange(source.num_clips))
        fitted = torch.from_numpy(self.grid.fit(rows, source.duration))
        return Video(fitted, source.duration, changes if changes.any() else None, source=source, grid=self.grid)


def _is_video_file(given: object) -> bool:
    return isinstance(given, str | Path) and not is_array_file(given)
