from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nlvl.data.records import Annotation
from nlvl.scoring.boundaries import matched, score_starts, soda
from nlvl.scoring.caption_metrics import score_captions
from nlvl.scoring.metrics import paired_test

TIMES = st.lists(st.integers(1, 40), max_size=5, unique=True).map(lambda times: np.array(sorted(times), float))


@given(TIMES, TIMES)
def test_matching_is_the_best_one_to_one(found, truth):
    few, many = sorted((found, truth), key=len)
    assert matched(found, truth, 5) == max(
        sum(abs(few - np.array(order)) <= 5) for order in permutations(many, len(few))
    )
    assert soda(found, truth, 50) == pytest.approx(soda(truth, found, 50))
    assert 0 < soda(found, truth, 50) <= soda(truth, truth, 50) == 1


def test_the_start_of_the_video_earns_nothing():
    rows = [Annotation(str(start), "v", "step", ((start, start + 5),), 60) for start in (0, 20, 40)]
    values = score_starts(rows, {"v": np.array([0.0, 23.0])}).values
    assert (values["precision"], values["recall"], values["f1@2s"]) == (100, 50, 0)
    assert values["soda"] == pytest.approx(100 * 2 * (20 / 23 + 20 / 37) / 5)


def test_caption_scores_on_a_worked_example():
    from sacrebleu import corpus_bleu

    truths = ["add the salt to the pan", "cut one red onion", "stir the soup well now"]
    captions = ["add the salt to a bowl", "cutting one red onion", "stir the soup well now"]
    rows = [Annotation(str(at), str(at), truth.capitalize() + ".", ((0, 1),)) for at, truth in enumerate(truths)]
    values = score_captions(rows, dict(zip("012", captions))).values
    assert values["bleu"] == pytest.approx(corpus_bleu(captions, [truths]).score)
    assert values["meteor"] == pytest.approx(
        100 * np.mean([4 / 6 * (1 - 0.5 / 4**3), 1 - 0.5 / 4**3, 1 - 0.5 / 5**3]), abs=5
    )
    # The figure that pycocoevalcap gives.
    assert values["cider"] == pytest.approx(668.94, abs=0.01)


def test_the_paired_test_counts_videos_and_not_queries():
    gains = np.ones(200)
    assert paired_test(gains, [str(at) for at in range(200)])["p"] < 0.01
    assert paired_test(gains, ["a", "b"] * 100)["p"] == pytest.approx(0.5, abs=0.06)
    assert paired_test(0 * gains, ["a", "b"] * 100) == {"difference": 0, "ci95": (0, 0), "p": 1}
