"""What a model's training features looked like, to recognize bare arrays that were made in another way.

An encoder's vectors share a few directions whatever the footage, and another encoder's lie elsewhere.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from feature_extraction import timeline
from feature_extraction.features import l2_normalize
from nlvl.data.records import Annotation, by_video

VIDEOS_IN_SAMPLE = 48
CLIPS_PER_VIDEO = 16
MOST_DIRECTIONS = 4
# There is one direction for at most every so many dimensions, so that little falls along them by chance.
DIMS_PER_DIRECTION = 6
# The directions tell nothing unless they hold this much more of the training features' energy than chance gives.
TELLING_EXCESS = 0.25
# Features are of another kind if they have under this fraction of that excess. Other footage keeps about half of it.
SAME_KIND = 0.25
# They are too if their magnitude is this many times outside that of the training videos.
MAGNITUDE_FACTOR = 2.5
# The pace is compared on videos of this many clips, and only if there were this many such training videos.
FEWEST_CLIPS = 8
FEWEST_PACES = 10
# The pace tells a rate only if halving the rate multiplies it by this much. On most real footage it does not.
TELLING_FACTOR = 1.5
# A pace shows the training rate if it is within this fraction of the way to another rate's, on a log scale.
PACE_TOLERANCE = 0.4


@dataclass(frozen=True)
class FeatureStatistics:
    directions: list[list[float]]  # (k, dim), orthonormal
    energy: float  # the fraction of a clip's squared length that lies along them
    magnitudes: tuple[float, float]  # the least and greatest root mean square of a video
    paces: tuple[float, float] | None = None  # the range of `_pace` that shows the training rate, if one does

    @classmethod
    def measure(cls, videos: Sequence[np.ndarray]) -> Self | None:
        """From the features (clips, dim) of some training videos. None if all are zero."""
        videos = [features for features in videos if features.any()]
        if not videos:
            return None
        samples = [_shapes(features) for features in videos]
        # The energy is measured on other videos than the directions, as it will be in use.
        fitted = np.concatenate(samples[::2])
        dim = fitted.shape[1]
        count = int(np.clip(dim // DIMS_PER_DIRECTION, 1, MOST_DIRECTIONS))
        directions = np.linalg.svd(fitted, full_matrices=False).Vh[:count].astype(np.float64).round(4)
        energy = _energy(np.concatenate(samples[1::2]), directions) if len(samples) > 1 else 0.0
        magnitudes = [_magnitude(features) for features in videos]
        return cls(directions.tolist(), energy, (min(magnitudes), max(magnitudes)), _telling_paces(videos))

    @classmethod
    def from_moments(cls, mean: np.ndarray, deviation: np.ndarray) -> Self:
        """From each dimension's mean and standard deviation, both (dim,), which is all that format 2 kept."""
        centred = mean - mean.mean()
        energy = float(centred @ centred / (centred @ centred + deviation @ deviation))
        magnitude = float(np.sqrt(np.mean(mean**2 + deviation**2)))
        return cls(l2_normalize(centred[None]).tolist(), energy, (magnitude, magnitude))

    def difference(self, features: np.ndarray) -> str | None:
        """How features (clips, dim) are plainly of another kind than the training ones, if they are."""
        if not features.any():
            return None
        magnitude = _magnitude(features)
        least, greatest = self.magnitudes
        if not least / MAGNITUDE_FACTOR <= magnitude <= greatest * MAGNITUDE_FACTOR:
            return f"their values are about {magnitude:.2g} in size, against {least:.2g} to {greatest:.2g}"
        directions = np.array(self.directions)
        chance = len(directions) / features.shape[1]
        excess = _energy(_shapes(features, len(features)), directions) - chance
        if self.energy - chance > TELLING_EXCESS and excess < SAME_KIND * (self.energy - chance):
            return "they point in other directions, as another encoder's do"
        return None

    def shows_training_rate(self, features: np.ndarray) -> bool:
        """Whether features (clips, dim) change from clip to clip as only those at the training rate do."""
        if self.paces is None or len(features) < FEWEST_CLIPS:
            return False
        return self.paces[0] <= _pace(features) <= self.paces[1]


def sample_of(annotations: Iterable[Annotation]) -> list[str]:
    """Some of their videos, spread evenly: enough to measure or to judge a set of features."""
    videos = list(by_video(annotations))
    return [videos[at] for at in timeline.evenly_spaced(len(videos), min(len(videos), VIDEOS_IN_SAMPLE))]


def _shapes(features: np.ndarray, most: int = CLIPS_PER_VIDEO) -> np.ndarray:
    """Up to `most` clips that are not all zero, each centred over its dimensions and scaled to unit length."""
    clips = features[features.any(axis=1)]
    clips = clips[timeline.evenly_spaced(len(clips), min(most, len(clips)))]
    return l2_normalize(clips - clips.mean(axis=1, keepdims=True))


def _energy(shapes: np.ndarray, directions: np.ndarray) -> float:
    return float(np.square(shapes @ directions.T.astype(shapes.dtype)).sum(axis=1).mean())


def _magnitude(features: np.ndarray) -> float:
    return float(np.sqrt(np.square(features[features.any(axis=1)]).mean(dtype=np.float64)))


def _pace(features: np.ndarray) -> float:
    """The mean distance between neighbouring clips, over the typical distance between any two."""
    steps = np.linalg.norm(np.diff(features, axis=0), axis=1)
    return float(steps.mean() / (np.sqrt(2 * features.var(axis=0).sum()) + 1e-12))


def _telling_paces(videos: Sequence[np.ndarray]) -> tuple[float, float] | None:
    """The range of paces that videos at half or twice the training rate seldom reach, if there is one."""
    videos = [features for features in videos if len(features) >= FEWEST_CLIPS]
    if len(videos) < FEWEST_PACES:
        return None
    usual = float(np.median([_pace(features) for features in videos]))
    halved = float(np.median([_pace(features[::2]) for features in videos]))
    if not usual or halved < TELLING_FACTOR * usual:
        return None
    slack = (halved / usual) ** PACE_TOLERANCE
    return usual / slack, usual * slack
