"""Searching what is said: keyword matches, boundaries at cues, quotes, and one ranking of speech and picture."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from feature_extraction import timeline
from feature_extraction.encoders.transcript import cue_times, spread_over_clips
from feature_extraction.transcript import Cue
from nlvl.inference.outputs import PICTURE, SPEECH, Answer, Reason, Video
from nlvl.scoring.calibration import logit, sigmoid
from nlvl.scoring.predictions import Moment
from nlvl.spans import containment, disjoint, intersection, iou

# Moments of the two streams are the same one if this fraction of the shorter lies in the other.
SAME_MOMENT = 0.5


def keyword_matches(video: Video, query: str) -> np.ndarray:
    """Score each clip of a transcript by the words that it shares with a query.

    Args:
        video: One whose features are those of its transcript.
        query: The sentence.

    Returns:
        (T,) BM25 scores.
    """
    return spread_over_clips(video.keywords.bm25(query)[:, None], video.cues, len(video.features), video.duration)[:, 0]


def snap_to_cues(spans: np.ndarray, cues: Sequence[Cue], reach: float, duration: float) -> np.ndarray:
    """Make spans begin and end with the words: move each boundary to that of a nearby cue, and cut off silence.

    Args:
        spans: (num_spans, 2) in seconds.
        cues: The transcript.
        reach: How far a boundary within a cue may move, in seconds.
        duration: The video's length, which cues may run past.

    Returns:
        (num_spans, 2). A span in which nothing is said stays as it is.

    >>> cues = [Cue(10.5, 14, "a"), Cue(14.4, 30, "b")]
    >>> snap_to_cues(np.array([[0.0, 16.0], [14.0, 22.0], [40.0, 50.0]]), cues, 2.0, 60.0).tolist()
    [[10.5, 14.0], [14.4, 22.0], [40.0, 50.0]]
    """
    times = cue_times(cues).clip(max=duration)
    lengths = times[:, 1] - times[:, 0]
    snapped = spans.copy()
    for span in snapped:
        shared = intersection(times, span)
        covered = times[shared > np.minimum(lengths / 2, reach)]
        if len(covered):
            start = covered[:, 0].min()
            end = covered[:, 1].max()
            span[0] = start if start > span[0] - reach else span[0]
            span[1] = end if end < span[1] + reach else span[1]
    return snapped


def quote(cues: Sequence[Cue], moment: Moment, highlight: np.ndarray, duration: float) -> Cue | None:
    """Pick the words of a moment that match the query best.

    Args:
        cues: The transcript.
        moment: In seconds.
        highlight: (T,) how well each clip of the transcript matches.
        duration: The video's length in seconds.

    Returns:
        The cue, or None if nothing is said in the moment.
    """
    times = cue_times(cues)
    inside = np.flatnonzero((times[:, 0] < moment.end) & (times[:, 1] > moment.start))
    if not len(inside):
        return None
    middles = timeline.to_clips(times[inside].clip(moment.start, moment.end).mean(axis=1), len(highlight), duration)
    return cues[inside[highlight[middles.astype(int).clip(max=len(highlight) - 1)].argmax()]]


class _Candidate(NamedTuple):
    span: np.ndarray
    logit: float
    reason: Reason


def merge_streams(picture: Answer, speech: Answer, shift: float, floor: float, top_k: int, overlap: float) -> Answer:
    """Rank the moments that the picture and the speech gave for one query together.

    Args:
        picture: The answer from the features.
        speech: That from the transcript.
        shift: What is added to the speech's logits to put them on the picture's scale.
        floor: The logit above which a stream matches. Where both do, what the weaker has above it is added on.
        top_k: The most moments to keep.
        overlap: The highest IoU that two of them may have.

    Returns:
        The answer, with the curves of the stream that gave its first moment.
    """
    candidates = _candidates(picture, 0.0) + _candidates(speech, shift)
    candidates.sort(key=lambda candidate: -candidate.logit)
    kept: list[_Candidate] = []
    for candidate in candidates:
        twins = [index for index, better in enumerate(kept) if _is_twin(better, candidate)]
        if twins and candidate.logit >= floor:
            better = kept[twins[0]]
            both = Reason((PICTURE, SPEECH), better.reason.quote or candidate.reason.quote)
            kept[twins[0]] = _Candidate(better.span, better.logit + candidate.logit - floor, both)
        elif not any(_is_crowded(better.span, candidate.span, overlap) for better in kept):
            kept.append(candidate)
    kept = sorted(kept, key=lambda candidate: -candidate.logit)[:top_k]

    spans = np.array([candidate.span for candidate in kept]).reshape(-1, 2)
    reasons = {}
    for (start, end), candidate in zip((spans if overlap else disjoint(spans)).tolist(), kept):
        if start < end:
            reasons[Moment(start, end, float(sigmoid(candidate.logit)))] = candidate.reason
    curves = speech if kept and kept[0].reason.streams == (SPEECH,) else picture
    return replace(
        picture,
        moments=list(reasons),
        highlight=curves.highlight,
        starts=curves.starts,
        ends=curves.ends,
        reasons=reasons,
        seconds_searched=picture.seconds_searched + speech.seconds_searched,
    )


def _candidates(answer: Answer, shift: float) -> list[_Candidate]:
    return [
        _Candidate(np.array([moment.start, moment.end]), logit(moment.score) + shift, answer.reason(moment))
        for moment in answer.moments
    ]


def _is_twin(better: _Candidate, other: _Candidate) -> bool:
    """Whether the other is the same moment, from the stream that the better one lacks."""
    is_new_stream = not set(other.reason.streams) & set(better.reason.streams)
    return is_new_stream and float(containment(better.span, other.span)) > SAME_MOMENT


def _is_crowded(better: np.ndarray, other: np.ndarray, overlap: float) -> bool:
    if overlap:
        return float(iou(better, other)) > overlap
    return float(containment(better, other)) > SAME_MOMENT
