"""What is known of the features that a model was trained on, and refusing others."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from feature_extraction.errors import InputError, VideoError
from feature_extraction.features import join_streams
from feature_extraction.provenance import Provenance
from nlvl.data.statistics import FeatureStatistics

TRUST = "--trust-features, or trust=True in Python"


@dataclass(frozen=True)
class FeatureRecord:
    provenance: list[Provenance] = field(default_factory=list)  # one for each stream, or none
    normalize: bool = False
    seconds_per_row: float | None = None
    # The dimensions of each stream. Formats 1 and 2 did not keep them, and have a zero for each stream.
    stream_dims: list[int] = field(default_factory=list)
    statistics: FeatureStatistics | None = None

    @property
    def untrained(self) -> bool:
        """Whether this is the record of an encoder's own features, on which nothing was trained."""
        return not self.stream_dims

    def require(self, provenance: list[Provenance], where: str) -> None:
        """Stop if features say that they were made in another way."""
        if self.provenance and provenance and provenance != self.provenance:
            ours, theirs = (" + ".join(map(str, streams)) for streams in (self.provenance, provenance))
            raise InputError(f"{where}: these features come from {theirs}, but the model was trained on {ours}")

    def vouches_for(self, provenance: list[Provenance]) -> bool:
        """Whether features say that they were made in the same way, so that their values need no check."""
        return bool(provenance) and provenance == self.provenance

    def require_alike(self, features: np.ndarray, where: str) -> None:
        """Stop if the values of features (clips, dim) show that they were made in another way."""
        if self.statistics and (difference := self.statistics.difference(features)):
            raise VideoError(
                f"{where}: not the kind of features that the model was trained on; {difference}. "
                f"Make them as the training features were made. If they were, say so with {TRUST}"
            )

    def duration_of(self, features: np.ndarray, where: str, trust: bool) -> float:
        """The seconds that features (clips, dim) cover, if they can be taken to have the training rate."""
        needed = f"{where}: the features need a duration, the video's length in seconds (--duration)"
        if not self.seconds_per_row:
            raise VideoError(needed)
        if not (trust or (self.statistics and self.statistics.shows_training_rate(features))):
            raise VideoError(f"{needed}. If they do have a row per {self.seconds_per_row:g} s, say so with {TRUST}")
        return len(features) * self.seconds_per_row

    def join(self, parts: Sequence[np.ndarray], where: str) -> np.ndarray:
        """A video's streams, each (clips, dim) or all in one array, joined and normalized as in training."""
        dims = [part.shape[1] for part in parts]
        if len(parts) == 1 and len(self.stream_dims) > 1 and self.normalize:
            if not all(self.stream_dims):
                raise InputError(
                    f"{where}: the model normalizes each of its {len(self.stream_dims)} streams, and its folder does "
                    "not say where they meet; give them apart, with encode_from(Features([FIRST, SECOND]), video)"
                )
            if dims[0] == sum(self.stream_dims):
                parts = np.split(parts[0], np.cumsum(self.stream_dims[:-1]), axis=1)
        elif len(parts) == len(self.stream_dims) > 1 and all(dims + self.stream_dims) and dims != self.stream_dims:
            raise InputError(f"{where}: the streams are {dims} wide, but the model takes {self.stream_dims}")
        return join_streams(parts, self.normalize)
