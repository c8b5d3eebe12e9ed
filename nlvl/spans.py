"""IoU, non-maximum suppression and other pure functions on spans.

A span is an array whose last axis is (start, end). Any unit will do, unless a function names one.
"""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

Spans = TypeVar("Spans", np.ndarray, "Tensor")

# The smallest length to divide by, so that empty spans give 0 instead of NaN.
_EPSILON = 1e-12


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Compute the temporal intersection over union. An empty or reversed span overlaps nothing.

    Args:
        a: Spans of shape (..., 2).
        b: Spans of shape (..., 2), whose leading axes broadcast against those of `a`.

    Returns:
        The IoU of each pair, from 0 to 1, in the broadcast shape of the leading axes.

    >>> float(iou(np.array([0.0, 4.0]), np.array([2.0, 8.0])))
    0.25
    """
    # From the first start to the last end. That is the union wherever the intersection is not zero.
    extent = np.maximum(a[..., 1], b[..., 1]) - np.minimum(a[..., 0], b[..., 0])
    return intersection(a, b) / np.maximum(extent, _EPSILON)


def containment(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Compute the fraction of the shorter of two spans that lies inside the other.

    Args:
        a: Spans of shape (..., 2).
        b: Spans of shape (..., 2), whose leading axes broadcast against those of `a`.

    Returns:
        The fraction for each pair, in the broadcast shape of the leading axes.

    >>> float(containment(np.array([0.0, 40.0]), np.array([2.0, 3.0])))
    1.0
    """
    shorter_length = np.minimum(a[..., 1] - a[..., 0], b[..., 1] - b[..., 0])
    return intersection(a, b) / np.maximum(shorter_length, _EPSILON)


def intersection(a: Spans, b: Spans) -> Spans:
    """Compute the length that two spans share. Numpy arrays and torch tensors are both taken.

    Args:
        a: Spans of shape (..., 2).
        b: Spans of shape (..., 2), whose leading axes broadcast against those of `a`.

    Returns:
        The length for each pair, in the broadcast shape of the leading axes.

    >>> float(intersection(np.array([0.0, 4.0]), np.array([3.0, 8.0])))
    1.0
    """
    latest_start = a[..., 0].clip(min=b[..., 0])
    earliest_end = a[..., 1].clip(max=b[..., 1])
    return (earliest_end - latest_start).clip(min=0)


def disjoint(spans: np.ndarray) -> np.ndarray:
    """Trim each ranked span to its longest part that no better span covers.

    Args:
        spans: Shape (num_spans, 2), best first.

    Returns:
        The trimmed spans, in the same shape and order. One that is wholly covered becomes empty, at its start.

    >>> disjoint(np.array([[4.0, 8.0], [7.0, 12.0], [5.0, 6.0]])).tolist()
    [[4.0, 8.0], [8.0, 12.0], [5.0, 5.0]]
    """
    trimmed: list[tuple[float, float]] = []
    for start, end in spans.tolist():
        trimmed.append(_longest_uncovered_part(start, end, trimmed))
    return np.array(trimmed).reshape(-1, 2)


def _longest_uncovered_part(start: float, end: float, covered: list[tuple[float, float]]) -> tuple[float, float]:
    """The longest gap that the disjoint spans in `covered` leave between `start` and `end`."""
    gaps = []
    gap_start = start
    for other_start, other_end in sorted(covered):
        if max(other_start, start) < min(other_end, end):
            gaps.append((gap_start, other_start))
            gap_start = other_end
    gaps.append((gap_start, end))

    gap_start, gap_end = max(gaps, key=lambda gap: gap[1] - gap[0])
    return (gap_start, gap_end) if gap_start < gap_end else (start, start)


def nms(
    spans: np.ndarray, scores: np.ndarray, keep: int, threshold: float = 0.5, max_containment: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Run greedy non-maximum suppression for many queries at once.

    Args:
        spans: Shape (num_queries, num_candidates, 2).
        scores: Shape (num_queries, num_candidates). A score of -inf marks padding.
        keep: The largest number of spans to return for a query.
        threshold: A span is suppressed if its IoU with a better one is above this.
        max_containment: If given, a span is also suppressed if its `containment` with a better one is above this.

    Returns:
        The spans (num_queries, k, 2) and their scores (num_queries, k), best first, where k is the lesser of `keep`
        and num_candidates. Where fewer than k survive, the rest is padding with a score of -inf.
    """
    queries = np.arange(len(spans))
    remaining_scores = scores.copy()
    top_spans = []
    top_scores = []
    for _ in range(min(keep, scores.shape[1])):
        best = remaining_scores.argmax(axis=1)
        best_spans = spans[queries, best]
        top_spans.append(best_spans)
        top_scores.append(remaining_scores[queries, best])

        remaining_scores[queries, best] = -np.inf
        remaining_scores[iou(spans, best_spans[:, None]) > threshold] = -np.inf
        if max_containment is not None:
            remaining_scores[containment(spans, best_spans[:, None]) > max_containment] = -np.inf
    return np.stack(top_spans, axis=1), np.stack(top_scores, axis=1)


def snap_to_clips(spans: np.ndarray, num_clips: int) -> np.ndarray:
    """Replace each span by the span of whole clips that has the highest IoU with it.

    Args:
        spans: Shape (num_spans, 2), in fractional clip positions.
        num_clips: The length of the video, which no result goes beyond.

    Returns:
        Spans of shape (num_spans, 2), whose boundaries are whole numbers, as floats.

    >>> snap_to_clips(np.array([[0.9, 3.2], [2.4, 2.5]]), num_clips=8).tolist()
    [[1.0, 3.0], [2.0, 3.0]]
    """
    # Each boundary of the best span is one of the two clip edges next to it, so there are four candidates.
    starts = (np.floor(spans[:, :1]) + np.array([0, 0, 1, 1])).clip(0, num_clips - 1)
    ends = (np.ceil(spans[:, 1:]) - np.array([1, 0, 1, 0])).clip(1, num_clips)
    candidates = np.stack([starts, ends], axis=-1)
    best = iou(candidates, spans[:, None]).argmax(axis=1)
    return candidates[np.arange(len(spans)), best]
