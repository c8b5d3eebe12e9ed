"""The floor: a baseline that answers every query with the same span, given as fractions of the video's duration."""

from collections.abc import Sequence

import numpy as np

from nlvl.data.records import Annotation, Span
from nlvl.scoring.predictions import Moment, Predictions
from nlvl.spans import iou

# The floor's start and end are multiples of the duration divided by this.
GRID_STEPS = 50


def fit_floor(annotations: Sequence[Annotation]) -> Span:
    """Find the constant span with the highest mean IoU, by grid search.

    Args:
        annotations: What to fit it to. Those with no duration or no usable span are ignored.

    Returns:
        Its start and end, as fractions of the duration.
    """
    relative_spans: list[Span] = []
    offsets = []  # where each annotation's spans begin in `relative_spans`
    for annotation in annotations:
        duration = annotation.duration
        spans = annotation.usable_spans
        if duration and spans:
            offsets.append(len(relative_spans))
            relative_spans += [(start / duration, end / duration) for start, end in spans]
    truths = np.array(relative_spans, np.float32)
    first_indices = np.array(offsets)

    candidates = np.transpose(np.triu_indices(GRID_STEPS + 1, k=1)) / GRID_STEPS
    mean_ious = []
    for candidate in candidates.astype(np.float32):
        # An annotation with several spans counts once, by the span that matches best.
        best_ious = np.maximum.reduceat(iou(candidate, truths), first_indices)
        mean_ious.append(best_ious.mean())
    start, end = candidates[np.argmax(mean_ious)].tolist()
    return start, end


def constant_predictions(annotations: Sequence[Annotation], relative_span: Span) -> Predictions:
    """Answer every query with the same part of its video.

    Args:
        annotations: The queries. One whose video has no duration gets no answer.
        relative_span: The start and end, as fractions of the duration.

    Returns:
        One moment for each qid, in seconds, with a score of 1.
    """
    start, end = relative_span
    predictions = {}
    for annotation in annotations:
        if duration := annotation.duration:
            predictions[annotation.qid] = [Moment(start * duration, end * duration, 1.0)]
    return predictions
