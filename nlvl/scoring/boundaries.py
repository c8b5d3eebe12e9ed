"""Scoring step boundaries, a video at a time. A true chapter runs from one step's start to the next."""

from collections.abc import Mapping, Sequence

import numpy as np

from nlvl.data.records import Annotation, by_video
from nlvl.scoring.metrics import Scores, summarize
from nlvl.spans import iou

# A start this near to the video's own is no boundary, and is left out on both sides.
EDGE_SECONDS = 0.5


def true_starts(rows: Sequence[Annotation]) -> np.ndarray:
    starts = np.unique([start for row in rows for start, _ in row.usable_spans])
    return starts[starts > EDGE_SECONDS]


def matched(found: np.ndarray, truth: np.ndarray, tolerance: float) -> int:
    """The most pairs within `tolerance` that use no time twice. On a line, taking the earliest is best.

    >>> matched(np.array([9.0, 11.0, 30.0]), np.array([10.0, 50.0]), 5)
    1
    """
    pairs = at = 0
    for time in found:
        at = max(at, int(np.searchsorted(truth, time - tolerance)))
        if at < len(truth) and truth[at] <= time + tolerance:
            pairs, at = pairs + 1, at + 1
    return pairs


def soda(found: np.ndarray, truth: np.ndarray, duration: float) -> float:
    """F1 of the total IoU under the best matching of chapters that keeps their order (Fujita et al., 2020)."""
    ours, theirs = (np.stack([np.r_[0, starts], np.r_[starts, duration]], axis=1) for starts in (found, truth))
    best = np.zeros(len(theirs) + 1)
    for span in ours:
        best[1:] = np.maximum.accumulate(np.maximum(best[1:], best[:-1] + iou(span, theirs)))
    return 2 * best[-1] / (len(ours) + len(theirs))


def score_starts(rows: Sequence[Annotation], starts: Mapping[str, np.ndarray], *, intervals: bool = True) -> Scores:
    """Means over videos. `f1`, `precision` and `recall` are within 5 seconds."""
    videos, figures = by_video(rows), []
    for video, own in videos.items():
        found, truth = np.sort(starts[video][starts[video] > EDGE_SECONDS]), true_starts(own)
        near, close = (matched(found, truth, tolerance) for tolerance in (5, 2))
        shares = (
            (2 * near, len(found) + len(truth)),
            (near, len(found)),
            (near, len(truth)),
            (2 * close, len(found) + len(truth)),
        )
        agree = float(len(found) == len(truth))
        figures.append(
            [*(part / whole if whole else agree for part, whole in shares), soda(found, truth, own[0].duration or 0)]
        )
    named = dict(zip(("f1", "precision", "recall", "f1@2s", "soda"), 100 * np.array(figures).T))
    return summarize(named, list(videos), len(videos), intervals)


def even_split(rows: Sequence[Annotation]) -> dict[str, np.ndarray]:
    """A baseline that is told how many steps each video has."""
    return {
        video: np.linspace(
            0, own[0].duration or 0, len({span for row in own for span in row.usable_spans}), endpoint=False
        )
        for video, own in by_video(rows).items()
    }
