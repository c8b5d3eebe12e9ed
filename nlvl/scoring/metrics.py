"""Recall, mean IoU and mean average precision, in percent, with intervals from a bootstrap over videos."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from nlvl.data.records import Annotation
from nlvl.scoring.predictions import Predictions
from nlvl.spans import iou

RECALL_THRESHOLDS = (0.3, 0.5, 0.7)
AP_THRESHOLDS = np.arange(50, 100, 5) / 100
MOMENTS_SCORED = 10
RESAMPLES = 1000


@dataclass(frozen=True)
class Scores:
    """Means over all `total` rows. The rows outside `scored` had no answer or no usable span, and count as zero."""

    values: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    scored: int
    total: int

    def to_json(self) -> dict[str, Any]:
        return {**self.values, "scored": self.scored, "total": self.total, "ci95": self.intervals}


def score(rows: Sequence[Annotation], predictions: Predictions, *, intervals: bool = True) -> Scores:
    scored = sum(bool(predictions.get(row.qid) and row.usable_spans) for row in rows)
    return summarize(per_query(rows, predictions), [row.video for row in rows], scored, intervals)


def summarize(figures: dict[str, np.ndarray], videos: Sequence[str], scored: int, intervals: bool) -> Scores:
    means = {name: float(values.mean()) for name, values in figures.items()}
    return Scores(means, bootstrap(figures, videos) if intervals else {}, scored, len(videos))


def per_query(rows: Sequence[Annotation], predictions: Predictions) -> dict[str, np.ndarray]:
    """Each metric for each row. Recall and IoU take the moments in their order, against the best-matching truth."""
    truths = [row.usable_spans for row in rows]
    counts = np.array([len(spans) for spans in truths])
    moments = np.zeros((len(rows), MOMENTS_SCORED, 3))
    moments[..., 2] = -np.inf
    answers = [predictions.get(row.qid, ())[:MOMENTS_SCORED] for row in rows]
    given = np.arange(MOMENTS_SCORED) < np.array([len(answer) for answer in answers])[:, None]
    moments[given] = np.fromiter(chain.from_iterable(chain.from_iterable(answers)), float).reshape(-1, 3)
    best, precision = np.zeros((len(rows), MOMENTS_SCORED)), np.zeros((len(rows), len(AP_THRESHOLDS)))
    for count in np.unique(counts[counts > 0]):
        group = np.flatnonzero(counts == count)
        overlaps = iou(moments[group, :, None, :2], np.array([truths[index] for index in group])[:, None])
        best[group] = overlaps.max(axis=2)
        by_score = np.argsort(-moments[group, :, 2], axis=1, kind="stable")
        precision[group] = average_precision(np.take_along_axis(overlaps, by_score[..., None], axis=1))
    figures = {f"r{k}@{t}": best[:, :k].max(axis=1) >= t for k in (1, 5) for t in RECALL_THRESHOLDS}
    figures |= {"miou": best[:, 0], "map": precision.mean(axis=1)}
    figures |= {"map@0.5": precision[:, 0], "map@0.75": precision[:, 5]}
    return {name: 100.0 * values for name, values in figures.items()}


def average_precision(overlaps: np.ndarray) -> np.ndarray:
    """Interpolated AP (queries, thresholds), from the IoU (queries, moments best first, truths).

    A moment is a hit if it claims a truth that no earlier moment has claimed.
    """
    queries, moments, truths = overlaps.shape
    claimed = np.zeros((queries, len(AP_THRESHOLDS), truths), bool)
    hits = np.zeros((queries, len(AP_THRESHOLDS), moments), bool)
    for rank in range(moments):
        free = np.where(claimed, -1.0, overlaps[:, None, rank])
        hits[..., rank] = free.max(axis=2) >= AP_THRESHOLDS
        claimed |= hits[..., rank, None] & (np.arange(truths) == free.argmax(axis=2)[..., None])
    precision = hits.cumsum(axis=2) / np.arange(1, moments + 1)
    envelope = np.maximum.accumulate(precision[..., ::-1], axis=2)[..., ::-1]
    return (envelope * hits).sum(axis=2) / truths


def resampled(figures: Iterable[np.ndarray], videos: Sequence[str]) -> np.ndarray:
    """(RESAMPLES, figures): their sums. Whole videos are drawn, since a video's queries succeed and fail together."""
    _, video_of = np.unique(videos, return_inverse=True)
    totals = np.stack([np.bincount(video_of, values) for values in figures], axis=1)
    rng, count = np.random.default_rng(0), len(totals)
    return np.stack([np.bincount(rng.integers(count, size=count), minlength=count) @ totals for _ in range(RESAMPLES)])


def bootstrap(figures: dict[str, np.ndarray], videos: Sequence[str]) -> dict[str, tuple[float, float]]:
    """95% intervals of each mean."""
    sums = resampled([*figures.values(), np.ones(len(videos))], videos)
    low, high = np.percentile(sums[:, :-1] / sums[:, -1:], [2.5, 97.5], axis=0).tolist()
    return dict(zip(figures, zip(low, high)))


def paired_test(differences: np.ndarray, videos: Sequence[str]) -> dict[str, Any]:
    """The mean difference between two systems on the same queries, its interval, and a two-sided p-value.

    The p-value is how often a difference as large arises when each video's sign is flipped at random.
    """
    totals = np.bincount(np.unique(videos, return_inverse=True)[1], differences)
    rng = np.random.default_rng(0)
    as_large = sum(abs(rng.choice([-1, 1], len(totals)) @ totals) >= abs(totals.sum()) - 1e-9 for _ in range(RESAMPLES))
    interval = bootstrap({"": differences}, videos)[""]
    return {"difference": float(differences.mean()), "ci95": interval, "p": float(as_large + 1) / (RESAMPLES + 1)}


def metric_label(name: str) -> str:
    """
    >>> [metric_label(name) for name in ("r1@0.5", "miou", "map@0.5", "cider", "recall")]
    ['R1@0.5', 'mIoU', 'mAP@0.5', 'CIDEr', 'recall']
    """
    kind, at, rest = name.partition("@")
    spellings = {"miou": "mIoU", "map": "mAP", "cider": "CIDEr", "precision": "precision", "recall": "recall"}
    return spellings.get(kind, kind.upper()) + at + rest


def auroc(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The chance that a positive outscores a negative, ties counting half.

    >>> auroc(np.array([2.0, 3.0]), np.array([1.0, 2.0]))
    0.875
    """
    ordered = np.sort(negatives)
    below = np.searchsorted(ordered, positives, "left") + np.searchsorted(ordered, positives, "right")
    return float(below.mean() / 2 / len(ordered))
