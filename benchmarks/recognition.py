"""Counts how often a model's feature statistics accept bare arrays, of its own kind and made in other ways.

python -m benchmarks.recognition TRAINING_FEATURES [OTHER_FEATURES ...]
"""

import sys
from collections.abc import Callable, Sequence

import numpy as np

from feature_extraction import timeline
from feature_extraction.features import Features
from nlvl.data.statistics import VIDEOS_IN_SAMPLE, FeatureStatistics


def _read_videos(path: str) -> list[np.ndarray]:
    """The (num_clips, dim) features of every video of a set, in the order of their names."""
    features = Features(path)
    names = sorted(features.streams[0].names())
    return [features.read(name) for name in names]


def _measure_sample(videos: Sequence[np.ndarray]) -> FeatureStatistics:
    """Take the statistics from an even sample of the videos, of the size that training uses."""
    sample_size = min(len(videos), VIDEOS_IN_SAMPLE)
    sample = [videos[index] for index in timeline.evenly_spaced(len(videos), sample_size)]
    statistics = FeatureStatistics.measure(sample)
    assert statistics is not None
    return statistics


def _report(label: str, videos: Sequence[np.ndarray], accepts: Callable[[np.ndarray], bool]) -> None:
    accepted = [features for features in videos if accepts(features)]
    print(f"{label}: {len(accepted)} of {len(videos)} accepted")


def main(training_path: str, *other_paths: str) -> None:
    """Print how many videos pass the check of the features' kind, and how many the check of their rate.

    Args:
        training_path: A set of features. The statistics are taken from every second video, and tried on the rest.
        *other_paths: Sets of other footage or from other encoders, whose kind is checked too.
    """
    videos = _read_videos(training_path)
    statistics = _measure_sample(videos[::2])
    held_out = videos[1::2]

    def is_same_kind(features: np.ndarray) -> bool:
        return statistics.difference(features) is None

    rng = np.random.default_rng(0)
    shuffled_dims = [rng.permutation(features, axis=1) for features in held_out]
    _report("held-out videos", held_out, is_same_kind)
    _report("their dimensions shuffled", shuffled_dims, is_same_kind)
    for path in other_paths:
        _report(path, _read_videos(path), is_same_kind)

    half_rate = [features[::2] for features in held_out]
    _report("no duration, same rate", held_out, statistics.shows_training_rate)
    _report("no duration, half the rate", half_rate, statistics.shows_training_rate)


if __name__ == "__main__":
    main(*sys.argv[1:])
