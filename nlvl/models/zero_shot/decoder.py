"""The score of every span, from the clips' matches with the query and from the video's structure."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from nlvl.models.layers import span_table
from nlvl.models.zero_shot.structure import Structure, clips_within

# Lengths are measured against that of a usual moment in a video of a usual `Structure.persistence`.
USUAL_MOMENT_SECONDS = 15.0
USUAL_PERSISTENCE_SECONDS = 6.0
# A transcript keeps to its topics if its autocorrelation at a lag of this many cues is above this range, and is a
# series of unrelated remarks if it is below.
TOPIC_LAG_CUES = 1.5
TOPIC_CORRELATIONS = (-0.05, 0.05)
# The match's rise at a start is measured over this many seconds on each side.
RISE_REACH_SECONDS = 4.0
# A span of the whole video has no outside to stand out from. It counts as leaving this fraction outside.
SMALLEST_OUTSIDE = 0.05
# Keeps a flat curve from being divided by zero.
SMALLEST_DEVIATION = 1e-3


@dataclass(frozen=True)
class Constants:
    """The weights of a span's terms, fitted on several kinds of video together; see docs/benchmarks.md.

    Attributes:
        keywords: Of a transcript's BM25 scores, beside its sentence vectors' matches.
        match: Of each clip's standardized match.
        strong_match: Of its square, where it is positive, over the video's best.
        clip_cost: What each clip of a span has to earn.
        length_power: The clips' mean is multiplied by the span's length to this power.
        outside_power: And by the fraction of the video that is outside the span, to this power.
        peak: Of the span's best match.
        rise: Of the match just after the span's start, less that just before.
        novelty: Of `Structure.novelty` at each of its ends.
        scene_change: Of `Structure.scene_changes` there.
        cue_edge: Of a cue's beginning or ending there.
        video_edge: Of the video's beginning or ending there.
        cohesion: Of `Structure.cohesion`, times the square root of the span's length.
        length_precision: Of the log-normal prior on the length.
        length_shift: The log of that prior's median, over USUAL_MOMENT_SECONDS.
        persistence_power: The median grows as the video's persistence to this power.
        topic_length_shift: Added to `length_shift` for a transcript that keeps to its topics, which outlast its words.
        text_gain: For timed text, the factor on `match`, `strong_match` and `clip_cost`.
    """

    keywords: float = 0.29
    match: float = 0.98
    strong_match: float = 1.92
    clip_cost: float = 2.3
    length_power: float = 0.67
    outside_power: float = 0.93
    peak: float = 3.3
    rise: float = 0.39
    novelty: float = 2.48
    scene_change: float = 2.36
    cue_edge: float = 5.31
    video_edge: float = 3.5
    cohesion: float = 4.68
    length_precision: float = 3.02
    length_shift: float = -0.35
    persistence_power: float = 0.37
    topic_length_shift: float = 1.48
    text_gain: float = 4.08


class Evidence(NamedTuple):
    """All that spans are scored from. None of it depends on the `Constants`.

    Attributes:
        matches: (Q, T), each clip's similarity with the query, in standard deviations of everyday sentences'.
        keyword_matches: (Q, T) BM25 scores, for timed text.
        cue_edges: (V, T) for timed text: 1 where a cue begins or ends at the edge before a clip.
        clips_per_cue: (V, 1). The clips of one cue repeat each other, so together they count as one.
        structure: Of the videos.
        video_index: (Q,) each query's video.
        clip_seconds: The length of a clip.
    """

    matches: Tensor
    keyword_matches: Tensor | None
    cue_edges: Tensor | None
    clips_per_cue: Tensor
    structure: Structure
    video_index: Tensor
    clip_seconds: float


class SpanScores(NamedTuple):
    """The scores, and the curves that they were made of.

    Attributes:
        table: (Q, T, K) logits.
        relevance: (Q, T), the matches, standardized over each video.
        edges: (V, T + 1), what a span gains by starting or ending at each edge.
    """

    table: Tensor
    relevance: Tensor
    edges: Tensor


def score_spans(evidence: Evidence, constants: Constants) -> SpanScores:
    """Score each span for its clips' matches, for its two ends, for hanging together, and for its length.

    Args:
        evidence: Of videos of one length, and queries.
        constants: The weights. While they are being fitted they are tensors.

    Returns:
        The scores. A span that runs past the end of the video has `span_table.IMPOSSIBLE`.
    """
    relevance = _standardize(evidence.matches)
    if evidence.keyword_matches is not None:
        relevance = _standardize(relevance + constants.keywords * _standardize(evidence.keyword_matches))
    edges = _edge_scores(evidence, constants)
    lengths = _relative_lengths(evidence, constants)
    by_query = _match_scores(evidence, relevance, lengths, constants)
    by_video = _video_scores(evidence, edges, lengths, constants)
    return SpanScores(by_query + by_video[evidence.video_index], relevance, edges)


def _standardize(curves: Tensor) -> Tensor:
    deviations = curves - curves.mean(dim=1, keepdim=True)
    return deviations / (deviations.square().mean(dim=1, keepdim=True) + SMALLEST_DEVIATION**2).sqrt()


def _relative_lengths(evidence: Evidence, constants: Constants) -> Tensor:
    """(V, 1, K): each length of span over that of a usual moment at the video's pace."""
    structure = evidence.structure
    pace = (structure.persistence / USUAL_PERSISTENCE_SECONDS) ** constants.persistence_power
    seconds = torch.arange(1, structure.cohesion.shape[2] + 1, device=pace.device) * evidence.clip_seconds
    return (seconds / (USUAL_MOMENT_SECONDS * pace))[:, None]


def _keeps_to_topics(evidence: Evidence) -> Tensor:
    """(V, 1, 1), from 0 to 1."""
    autocorrelation = evidence.structure.autocorrelation
    lags = (TOPIC_LAG_CUES * evidence.clips_per_cue).ceil().long().clamp(max=autocorrelation.shape[1] - 1)
    low, high = TOPIC_CORRELATIONS
    return ((autocorrelation.gather(1, lags) - low) / (high - low)).clamp(0, 1)[..., None]


def _match_scores(evidence: Evidence, relevance: Tensor, relative_lengths: Tensor, constants: Constants) -> Tensor:
    """(Q, T, K), the terms that depend on the query."""
    num_clips = relevance.shape[1]
    longest = relative_lengths.shape[2]
    lengths = torch.arange(1, longest + 1, device=relevance.device)

    best = relevance.amax(dim=1, keepdim=True).clamp(min=SMALLEST_DEVIATION)
    strong = relevance.clamp(min=0).square() / best
    gains = constants.match * relevance + constants.strong_match * strong - constants.clip_cost
    if evidence.cue_edges is not None:
        gains = gains * constants.text_gain / evidence.clips_per_cue[evidence.video_index]
    running_sum = gains.cumsum(dim=1)
    sums = span_table.at_last_clip(running_sum, longest) - (running_sum - gains)[..., None]
    outside = 1 + SMALLEST_OUTSIDE - lengths / num_clips
    weights = relative_lengths**constants.length_power * outside**constants.outside_power / lengths

    # The peak and the rise are taken on the matches' own scale, so they count for little where no clip stands out.
    contrast = relevance * evidence.matches.std(dim=1, correction=0, keepdim=True)
    peaks = span_table.highest(constants.peak * contrast, longest)
    reach = clips_within(RISE_REACH_SECONDS, evidence.clip_seconds, num_clips)
    means = F.pad(contrast, (reach, reach - 1)).unfold(1, reach, 1).mean(dim=2)
    rises = means[:, reach:] - means[:, :num_clips]
    return torch.addcmul(peaks, sums, weights[evidence.video_index]) + constants.rise * rises[..., None]


def _edge_scores(evidence: Evidence, constants: Constants) -> Tensor:
    """(V, T + 1). An edge within the video is measured against the mean of all such."""
    structure = evidence.structure
    scores = constants.novelty * structure.novelty + constants.scene_change * structure.scene_changes
    scores = scores / evidence.clips_per_cue
    if evidence.cue_edges is not None:
        scores = scores + constants.cue_edge * evidence.cue_edges
    inner = scores[:, 1:] - scores[:, 1:].mean(dim=1, keepdim=True)
    outer = constants.video_edge / evidence.clips_per_cue
    return torch.cat([outer, inner, outer], dim=1)


def _video_scores(evidence: Evidence, edges: Tensor, relative_lengths: Tensor, constants: Constants) -> Tensor:
    """(V, T, K), the terms that are the same for every query."""
    from_median = relative_lengths.log() - constants.length_shift
    if evidence.cue_edges is not None:
        from_median = from_median - constants.topic_length_shift * _keeps_to_topics(evidence)
    prior = -constants.length_precision * from_median.square()

    cohesion = constants.cohesion * relative_lengths.sqrt() * evidence.structure.cohesion
    ends = span_table.at_last_clip(edges[:, 1:], relative_lengths.shape[2], span_table.IMPOSSIBLE)
    return cohesion + prior + edges[:, :-1, None] + ends
