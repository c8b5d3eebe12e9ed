import json
from statistics import NormalDist

import numpy as np
import pytest

from nlvl.data.records import Annotation
from nlvl.scoring.calibration import fit_calibration
from nlvl.scoring.floor import fit_floor
from nlvl.scoring.metrics import score
from nlvl.scoring.predictions import Moment


def annotation(qid, *spans, video="v", duration=100.0):
    return Annotation(qid, video, "query", spans, duration)


def test_recall_counts_the_threshold_itself_and_looks_five_deep():
    misses = [Moment(50, 60, 1)] * 4
    answers = {"a": [Moment(0, 5, 1)], "b": [*misses, Moment(0, 10, 0)], "c": [*misses, *misses, Moment(0, 10, 0)]}
    values = score([annotation(qid, (0, 10)) for qid in "abc"], answers).values
    assert [values[name] * 3 for name in ("r1@0.5", "r1@0.7", "r5@0.7", "miou")] == pytest.approx([100, 0, 100, 50])


def test_average_precision_lets_each_truth_be_claimed_once_in_order_of_score():
    answer = [Moment(20, 30, 0.1), Moment(0, 10, 0.9), Moment(0, 10, 0.8)]
    assert score([annotation("a", (0, 10), (20, 30))], {"a": answer}).values["map"] == pytest.approx(
        100 * (1 + 2 / 3) / 2
    )


def test_ends_are_clipped_and_unusable_or_unanswered_queries_score_zero():
    annotations = [annotation("long", (90, 120)), annotation("reversed", (9, 1)), annotation("unanswered", (0, 9))]
    scores = score(annotations, {"long": [Moment(90, 100, 1)], "reversed": [Moment(1, 9, 1)]})
    assert (scores.scored, scores.total, scores.values["miou"]) == (1, 3, pytest.approx(100 / 3))


def test_intervals_resample_videos_not_queries():
    def interval(videos):
        annotations = [annotation(str(n), (0, 10), video=str(n % videos)) for n in range(200)]
        return score(annotations, {str(n): [Moment(0, 10, 1)] for n in range(0, 200, 2)}).intervals["miou"]

    assert interval(2) == (0, 100)
    # The 2.5% and 97.5% quantiles of Binomial(200, 1/2) are 86 and 114. The tolerance is one query.
    assert interval(200) == pytest.approx((43, 57), abs=0.5)


def test_the_floor_is_a_fraction_of_the_duration():
    annotations = [annotation("a", (2, 4), duration=10), annotation("b", (20, 40)), annotation("c", (80, 90))]
    assert fit_floor(annotations) == (0.2, 0.4)


def test_calibration_recovers_the_true_odds_and_keeps_most_true_queries():
    def normal(mean, size):
        """Evenly spaced quantiles, which have none of a random sample's noise."""
        return np.array([NormalDist(mean).inv_cdf((index + 0.5) / size) for index in range(size)])

    fitted = fit_calibration(present=normal(3, 4000), absent=normal(1, 9000))
    # The log odds of N(3, 1) against N(1, 1) are 2x - 4. Platt's softened targets shrink them by about 0.1%.
    assert (fitted.slope, fitted.bias) == pytest.approx((2, -4), abs=0.01)
    assert (fitted(normal(3, 10_000)) >= fitted.threshold).mean() == pytest.approx(0.95, abs=0.0005)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([{"qid": "b#0", "pred_relevant_windows": []}], "p.jsonl:1: qid b#0 is not in"),
        ([{"qid": "a#0", "pred_relevant_windows": []}] * 2, "p.jsonl:2: qid a#0 is answered twice"),
        ([{"qid": "a#0", "pred_relevant_windows": [1, 2]}], "p.jsonl:1: expected a window"),
        ([{"qid": "a#0", "vid": "b", "pred_relevant_windows": []}], "is on video b"),
    ],
)
def test_prediction_files_that_do_not_fit_are_refused(nlvl, tmp_path, entries, message):
    (tmp_path / "a.txt").write_text("a 0 1##x")
    (tmp_path / "p.jsonl").write_text("\n".join(map(json.dumps, entries)))
    assert message in nlvl("score", tmp_path / "p.jsonl", tmp_path / "a.txt").err
