from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nlvl.data.records import Annotation
from nlvl.scoring.boundaries import count_matches, score_starts, soda
from nlvl.scoring.caption_metrics import score_captions
from nlvl.scoring.metrics import paired_test

TIMES = st.lists(st.integers(1, 40), max_size=5, unique=True).map(lambda times: np.array(sorted(times), float))


@given(TIMES, TIMES)
def test_matching_is_the_best_one_to_one(predicted, truth):
    few, many = sorted((predicted, truth), key=len)
    assert count_matches(predicted, truth, 5) == max(
        sum(abs(few - np.array(order)) <= 5) for order in permutations(many, len(few))
    )
    assert soda(predicted, truth, 50) == pytest.approx(soda(truth, predicted, 50))
    assert 0 < soda(predicted, truth, 50) <= soda(truth, truth, 50) == 1


def test_the_start_of_the_video_earns_nothing():
    annotations = [Annotation(str(start), "v", "step", ((start, start + 5),), 60) for start in (0, 20, 40)]
    values = score_starts(annotations, {"v": np.array([0.0, 23.0])}).values
    assert (values["precision"], values["recall"], values["f1@2s"]) == (100, 50, 0)
    assert values["soda"] == pytest.approx(100 * 2 * (20 / 23 + 20 / 37) / 5)


def caption_scores(references, captions):
    annotations = [
        Annotation(str(index), str(index), reference.capitalize() + ".", ((0, 1),))
        for index, reference in enumerate(references)
    ]
    return score_captions(annotations, {str(index): caption for index, caption in enumerate(captions)}).values


def test_caption_scores_on_a_worked_example():
    from sacrebleu import corpus_bleu

    references = ["add the salt to the pan", "cut one red onion", "stir the soup well now"]
    captions = ["add the salt to a bowl", "cutting one red onion", "stir the soup well now"]
    values = caption_scores(references, captions)
    assert values["bleu"] == pytest.approx(corpus_bleu(captions, [references]).score)
    # With NLTK's alpha = 0.9, beta = 3 and gamma = 0.5, for m matched words in c chunks:
    #     METEOR = F * (1 - 0.5 * (c / m)^3),  F = P * R / (0.9 * P + 0.1 * R)
    # Each caption is as long as its reference, so F = P = R = m / length.
    # 1. "add", "the", "salt" and "to" match: m = 4 of 6. NLTK pairs a word with its last free occurrence, so "the"
    #    goes to the second "the" of the reference, and the chunks are "add", "the" and "salt to": c = 3.
    #    (The paper's alignment, which has the fewest crossings, would give c = 1, and a mean of 88.32.)
    #        4/6 * (1 - 0.5 * 27/64) = 101/192
    # 2. "cutting" has the stem "cut": m = 4 of 4, c = 1.
    #        1 - 0.5/64 = 127/128
    # 3. The sentences are the same: m = 5 of 5, c = 1.
    #        1 - 0.5/125 = 249/250
    # The mean is 83.8076%.
    assert values["meteor"] == pytest.approx(100 * (101 / 192 + 127 / 128 + 249 / 250) / 3, abs=1e-9)
    # The figure that pycocoevalcap gives, to two decimals.
    assert values["cider"] == pytest.approx(668.94, abs=0.005)


def test_meteor_weighs_recall_above_precision():
    # m = 2 and c = 1, with P = 1 and R = 1/2. F = 0.5 / (0.9 + 0.05) = 10/19, and the penalty is 0.5 / 2^3 = 1/16.
    values = caption_scores(["cut one red onion"], ["red onion"])
    assert values["meteor"] == pytest.approx(100 * 10 / 19 * 15 / 16, abs=1e-9)


def test_the_paired_test_counts_videos_and_not_queries():
    gains = np.ones(200)
    # No draw of 200 signs is as extreme as the observed one, which is the 1 of 1,001.
    assert paired_test(gains, [str(index) for index in range(200)])["p"] == 1 / 1001
    # Two signs agree half of the time. The tolerance is two standard errors of 1,000 draws.
    assert paired_test(gains, ["a", "b"] * 100)["p"] == pytest.approx(0.5, abs=0.032)
    assert paired_test(0 * gains, ["a", "b"] * 100) == {"difference": 0, "ci95": (0, 0), "p": 1}
