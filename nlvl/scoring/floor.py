"""The floor: one span, as a share of the duration, given as the answer to every query."""

from collections.abc import Sequence

import numpy as np

from nlvl.data.records import Annotation, Span
from nlvl.scoring.predictions import Moment, Predictions
from nlvl.spans import iou

STEPS = 50


def fit_floor(rows: Sequence[Annotation]) -> Span:
    """The constant span with the highest mean IoU on `rows`, to a fiftieth of the duration."""
    usable = [(spans, row.duration) for row in rows if row.duration and (spans := row.usable_spans)]
    truths = np.array([(start / length, end / length) for spans, length in usable for start, end in spans], np.float32)
    firsts = np.cumsum([0] + [len(spans) for spans, _ in usable[:-1]])
    options = np.transpose(np.triu_indices(STEPS + 1, k=1)) / STEPS
    means = [np.maximum.reduceat(iou(option, truths), firsts).mean() for option in options.astype(np.float32)]
    start, end = options[np.argmax(means)].tolist()
    return start, end


def constant_predictions(rows: Sequence[Annotation], share: Span) -> Predictions:
    start, end = share
    return {row.qid: [Moment(start * row.duration, end * row.duration, 1.0)] for row in rows if row.duration}
