import numpy as np
import pytest

from nlvl.data.records import Annotation
from nlvl.scoring.fixed_window import WINDOW_SECONDS, best_fixed_window, rank_windows
from nlvl.scoring.metrics import score
from nlvl.spans import iou


def annotation(qid, spans, duration):
    return Annotation(qid, f"video-{qid}", "a query", spans, duration, "file", 1)


def test_windows_rank_as_in_a_plain_reference():
    similarities = np.random.default_rng(0).normal(size=60)
    places = sorted(((similarities[first : first + 4].mean(), 2.0 * first) for first in range(57)), reverse=True)
    expected = []
    for mean, start in places:
        if all(iou(np.array([start, start + 8]), np.array(kept[:2])) <= 0.5 for kept in expected):
            expected.append((start, start + 8, mean))
    assert np.allclose(rank_windows(similarities, 120.0, 8), expected[:10])


@pytest.mark.parametrize(("num_clips", "seconds", "expected"), [(3, 96, (0, 30)), (3, 2, (20, 30)), (1, 8, (0, 30))])
def test_a_window_is_between_one_clip_and_the_video(num_clips, seconds, expected):
    assert rank_windows(np.arange(num_clips, dtype=float), 30.0, seconds)[0][:2] == expected


def test_the_length_with_the_best_miou_is_taken():
    rng = np.random.default_rng(0)
    annotations = [annotation("unanswerable", ((0.0, 2.0),), 100.0), annotation("no span", (), 100.0)]
    similarities = {"no span": np.zeros(100)}
    for index in range(20):
        start = int(rng.integers(80))
        annotations.append(annotation(str(index), ((start, start + 12),), 100.0))
        similarities[str(index)] = rng.normal(size=100) * 0.2
        similarities[str(index)][start : start + 12] += 1

    def miou(seconds):
        moments = {qid: rank_windows(curve, 100.0, seconds) for qid, curve in similarities.items()}
        return score(annotations, moments, intervals=False).values["miou"]

    window = best_fixed_window(annotations, similarities)
    assert window.seconds == max(WINDOW_SECONDS, key=miou) == 12
    assert window.moments.keys() == similarities.keys()
