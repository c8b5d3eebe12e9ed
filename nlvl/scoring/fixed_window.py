"""The best fixed window: a baseline that slides one length of window over each query's similarities with the clips."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from feature_extraction import timeline
from nlvl.data.records import Annotation
from nlvl.scoring.metrics import MOMENTS_SCORED
from nlvl.scoring.predictions import Moment, Predictions
from nlvl.spans import iou, nms

WINDOW_SECONDS = (2, 4, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96)


class FixedWindow(NamedTuple):
    """A length of window, and its answers.

    Attributes:
        seconds: The length, before it is rounded to a video's clips.
        moments: Each query's ranked windows, by qid. A score is a mean similarity.
    """

    seconds: int
    moments: Predictions


def best_fixed_window(annotations: Sequence[Annotation], similarities: Mapping[str, np.ndarray]) -> FixedWindow:
    """Choose the length of window that has the highest mIoU on these very annotations.

    Args:
        annotations: The queries, with their videos' durations.
        similarities: By qid, the query's similarity with each clip, (num_clips,). A query with none gets no answer.

    Returns:
        The best of `WINDOW_SECONDS`, or the shortest of those that tie.
    """
    answerable = [annotation for annotation in annotations if annotation.qid in similarities]
    total_ious = np.zeros(len(WINDOW_SECONDS))
    for annotation in answerable:
        if truths := annotation.usable_spans:
            total_ious += _first_ious(similarities[annotation.qid], annotation.duration or 0, np.array(truths))
    seconds = WINDOW_SECONDS[total_ious.argmax()]
    moments = {
        annotation.qid: rank_windows(similarities[annotation.qid], annotation.duration or 0, seconds)
        for annotation in answerable
    }
    return FixedWindow(seconds, moments)


def rank_windows(similarities: np.ndarray, duration: float, seconds: float) -> list[Moment]:
    """Slide a window clip by clip, and rank its places by their mean similarity.

    Args:
        similarities: (num_clips,).
        duration: The video's length in seconds.
        seconds: The window's length. It is rounded to whole clips, and is at most the video.

    Returns:
        As many as are scored, best first, after non-maximum suppression.

    >>> rank_windows(np.array([0.0, 1.0, 0.5, 0.0]), duration=8.0, seconds=4)[0]
    Moment(start=2.0, end=6.0, score=0.75)
    """
    spans, means = _slide(similarities, duration, seconds)
    (kept,), (scores,) = nms(spans[None], means[None], MOMENTS_SCORED)
    ranked = zip(kept.tolist(), scores.tolist())
    return [Moment(start, end, score) for (start, end), score in ranked if score > -np.inf]


def _first_ious(similarities: np.ndarray, duration: float, truths: np.ndarray) -> np.ndarray:
    """The IoU of the best place of each length of window with the truth that it matches best."""
    slides = (_slide(similarities, duration, seconds) for seconds in WINDOW_SECONDS)
    firsts = np.array([spans[means.argmax()] for spans, means in slides])
    return iou(firsts[:, None], truths).max(axis=1)


def _slide(similarities: np.ndarray, duration: float, seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """Each place of the window, (places, 2) in seconds, and its mean similarity."""
    num_clips = len(similarities)
    length = min(num_clips, timeline.num_clips_in(seconds, duration / num_clips))
    sums = np.concatenate([[0.0], similarities.cumsum(dtype=np.float64)])
    starts = np.arange(num_clips - length + 1)
    spans = timeline.to_seconds(np.stack([starts, starts + length], axis=1), num_clips, duration)
    return spans, (sums[length:] - sums[:-length]) / length
