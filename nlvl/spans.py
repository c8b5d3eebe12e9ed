"""Pure functions on spans: arrays whose last axis is (start, end)."""

import numpy as np


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union, broadcast over the leading axes. An empty or reversed span overlaps nothing.

    >>> float(iou(np.array([0.0, 4.0]), np.array([2.0, 8.0])))
    0.25
    """
    covered = np.maximum(a[..., 1], b[..., 1]) - np.minimum(a[..., 0], b[..., 0])
    return _intersection(a, b) / np.maximum(covered, 1e-12)


def containment(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The fraction of the shorter span that lies in the other, broadcast over the leading axes.

    >>> float(containment(np.array([0.0, 40.0]), np.array([2.0, 3.0])))
    1.0
    """
    return _intersection(a, b) / np.maximum(np.minimum(a[..., 1] - a[..., 0], b[..., 1] - b[..., 0]), 1e-12)


def _intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.maximum(np.minimum(a[..., 1], b[..., 1]) - np.maximum(a[..., 0], b[..., 0]), 0)


def disjoint(spans: np.ndarray) -> np.ndarray:
    """Spans (n, 2), best first, each cut back to its longest part that no better one covers. That may be empty.

    >>> disjoint(np.array([[4.0, 8.0], [7.0, 12.0], [5.0, 6.0]])).tolist()
    [[4.0, 8.0], [8.0, 12.0], [5.0, 5.0]]
    """
    kept: list[tuple[float, float]] = []
    for start, end in spans.tolist():
        inside = sorted((first, last) for first, last in kept if max(first, start) < min(last, end))
        gaps = zip([start, *(last for _, last in inside)], [*(first for first, _ in inside), end])
        first, last = max(gaps, key=lambda gap: gap[1] - gap[0])
        kept.append((first, last) if first < last else (start, start))
    return np.array(kept).reshape(-1, 2)


def nms(
    spans: np.ndarray, scores: np.ndarray, keep: int, threshold: float = 0.5, most_contained: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Greedy non-maximum suppression for many queries at once.

    Takes spans (queries, candidates, 2) and scores (queries, candidates). Returns at most `keep` of each per query,
    best first, no two with an IoU above `threshold` or a `containment` above `most_contained`. A score of -inf marks
    an unused place, going in and coming out.
    """
    queries = np.arange(len(spans))
    left = scores.copy()
    kept_spans, kept_scores = [], []
    for _ in range(min(keep, scores.shape[1])):
        best = left.argmax(axis=1)
        kept_spans.append(spans[queries, best])
        kept_scores.append(left[queries, best])
        left[iou(spans, kept_spans[-1][:, None]) > threshold] = -np.inf
        if most_contained is not None:
            left[containment(spans, kept_spans[-1][:, None]) > most_contained] = -np.inf
        left[queries, best] = -np.inf
    return np.stack(kept_spans, axis=1), np.stack(kept_scores, axis=1)


def snap(spans: np.ndarray, rows: int) -> np.ndarray:
    """For each (n, 2) span of fractional rows, the span of whole rows that has the highest IoU with it.

    Each boundary of the best span is one of the two row edges next to it, so there are four to compare.

    >>> snap(np.array([[0.9, 3.2], [2.4, 2.5]]), rows=8).tolist()
    [[1.0, 3.0], [2.0, 3.0]]
    """
    starts = (np.floor(spans[:, :1]) + np.array([0, 0, 1, 1])).clip(0, rows - 1)
    ends = (np.ceil(spans[:, 1:]) - np.array([1, 0, 1, 0])).clip(1, rows)
    options = np.stack([starts, ends], axis=-1)
    return options[np.arange(len(spans)), iou(options, spans[:, None]).argmax(axis=1)]
