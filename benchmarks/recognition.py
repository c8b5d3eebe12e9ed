"""How often a model's statistics accept bare arrays: those of its own kind, and those made in another way.

python -m benchmarks.recognition TRAINING_FEATURES [OTHER_FEATURES ...]
"""

import sys
from collections.abc import Callable, Sequence

import numpy as np

from feature_extraction import timeline
from feature_extraction.features import Features
from nlvl.data.statistics import VIDEOS_IN_SAMPLE, FeatureStatistics


def read_all(path: str) -> list[np.ndarray]:
    features = Features(path)
    return [features.read(name) for name in sorted(features.streams[0].names())]


def report(label: str, videos: Sequence[np.ndarray], accepts: Callable[[np.ndarray], bool]) -> None:
    print(f"{label}: {sum(map(accepts, videos))} of {len(videos)} accepted")


def main(training: str, *others: str) -> None:
    """The statistics are taken from every second video, and tried on the rest."""
    videos = read_all(training)
    measured = videos[::2]
    held_out = videos[1::2]
    chosen = timeline.evenly_spaced(len(measured), min(len(measured), VIDEOS_IN_SAMPLE))
    statistics = FeatureStatistics.measure([measured[at] for at in chosen])
    assert statistics

    def is_same_kind(features: np.ndarray) -> bool:
        return statistics.difference(features) is None

    rng = np.random.default_rng(0)
    report("held-out videos", held_out, is_same_kind)
    report("their dimensions shuffled", [rng.permutation(video, axis=1) for video in held_out], is_same_kind)
    for other in others:
        report(other, read_all(other), is_same_kind)
    report("no duration, same rate", held_out, statistics.shows_training_rate)
    report("no duration, half the rate", [video[::2] for video in held_out], statistics.shows_training_rate)


if __name__ == "__main__":
    main(*sys.argv[1:])
