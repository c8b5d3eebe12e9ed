"""From a video file, an array or a store to the rows that one model takes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from feature_extraction.encoders.protocol import Encoder
from feature_extraction.errors import InputError
from feature_extraction.features import Features, read_rows
from feature_extraction.released import ARRAY_SUFFIXES
from feature_extraction.sources import CachedVideo, HeldRows, Source, Watcher
from feature_extraction.timeline import Grid
from nlvl.results import Video
from nlvl.runs import FeatureRecord, Model


@dataclass(eq=False, repr=False)
class Reader:
    record: FeatureRecord
    encoder: Callable[[], Encoder]
    width: int | None = None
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

    def encode(self, features: np.ndarray | str | Path, duration: float | None = None) -> Video:
        """Take a video file, or a video's features: an array (rows, width), or a .npy, .npz or .pt file.

        Features need a `duration` in seconds, unless the model was trained on a store or with `seconds_per_row`.
        """
        if isinstance(features, str | Path) and Path(features).suffix.lower() not in ARRAY_SUFFIXES:
            return self.whole(self.open(features))
        return self.whole(self._held(read_rows(features, self.record.normalize), duration, "features"))

    def encode_from(self, features: Features, video: str, duration: float | None = None) -> Video:
        """Take one video of a store, or of any other set of features."""
        self.record.require(features.provenance, str(features))
        held = self._held(features.read(video), duration or features.duration(video), f"features of {video}")
        return self.whole(replace(held, changes=features.changes(video), file=features.file(video)))

    def _held(self, rows: np.ndarray, duration: float | None, what: str) -> HeldRows:
        if not len(rows) or not np.isfinite(rows).all():
            raise InputError(f"the {what} are empty or not finite")
        if self.width not in (None, rows.shape[1]):
            raise InputError(f"the {what} are {rows.shape[1]} wide, but the model takes {self.width}")
        duration = len(rows) * (self.record.seconds_per_row or 0) if duration is None else duration
        if not 0 < duration < np.inf:
            raise InputError(f"the {what} need a duration: the video's length in seconds")
        return HeldRows(rows, float(duration))

    def whole(self, source: Video | Source) -> Video:
        """Every clip of a video."""
        if isinstance(source, Video):
            return source
        rows, changes = source.fetch(np.arange(source.count))
        fitted = torch.from_numpy(self.grid.fit(rows, source.duration))
        return Video(fitted, source.duration, changes if changes.any() else None, source=source)
