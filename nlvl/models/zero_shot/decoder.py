"""The score of every span, from the clips' matches with the query and from the video's structure."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from nlvl.models.layers import span_table
from nlvl.models.zero_shot.structure import Structure

# Lengths are measured against that of a usual moment in a video of a usual length.
USUAL_MOMENT_SECONDS = 15.0
USUAL_VIDEO_SECONDS = 150.0
# Moments are longer in longer videos, up to videos of this length.
LONG_VIDEO_SECONDS = 300.0
# The match's rise at a start is measured over this many seconds on each side.
RISE_REACH_SECONDS = 4.0
# A span of the whole video has no outside to stand out from. It counts as leaving this fraction outside.
SMALLEST_OUTSIDE = 0.05
# Keeps a flat curve from being divided by zero.
SMALLEST_DEVIATION = 1e-3


@dataclass(frozen=True)
class Constants:
    """The weights of a span's terms. `benchmarks/fit_zero_shot.py` fits them on several kinds of video together.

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
        length_growth: The median grows as the video's duration to this power.
        text_gain: For timed text, the factor on `match`, `strong_match` and `clip_cost`.
        text_length_shift: Added to `length_shift` for timed text, whose moments are longer.
    """

    keywords: float = 0.51
    match: float = 0.81
    strong_match: float = 1.23
    clip_cost: float = 2.71
    length_power: float = 0.59
    outside_power: float = 1.55
    peak: float = 2.95
    rise: float = 0.57
    novelty: float = 2.08
    scene_change: float = 3.47
    cue_edge: float = 5.29
    video_edge: float = 3.06
    cohesion: float = 4.86
    length_precision: float = 3.63
    length_shift: float = -0.32
    length_growth: float = 0.19
    text_gain: float = 3.92
    text_length_shift: float = 1.2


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
    table = _match_scores(evidence, relevance, constants)
    return SpanScores(table + _video_scores(evidence, edges, constants)[evidence.video_index], relevance, edges)


def _standardize(curves: Tensor) -> Tensor:
    deviations = curves - curves.mean(dim=1, keepdim=True)
    return deviations / (deviations.square().mean(dim=1, keepdim=True) + SMALLEST_DEVIATION**2).sqrt()


def _span_lengths(evidence: Evidence) -> tuple[Tensor, Tensor]:
    """Each of the K lengths in clips, and over that of a usual moment."""
    longest = evidence.structure.cohesion.shape[2]
    lengths = torch.arange(1, longest + 1, device=evidence.matches.device)
    return lengths, lengths * evidence.clip_seconds / USUAL_MOMENT_SECONDS


def _match_scores(evidence: Evidence, relevance: Tensor, constants: Constants) -> Tensor:
    """(Q, T, K), the terms that depend on the query."""
    num_clips = relevance.shape[1]
    lengths, relative_lengths = _span_lengths(evidence)
    longest = len(lengths)

    best = relevance.amax(dim=1, keepdim=True).clamp(min=SMALLEST_DEVIATION)
    strong = relevance.clamp(min=0).square() / best
    gains = constants.match * relevance + constants.strong_match * strong - constants.clip_cost
    if evidence.cue_edges is not None:
        gains = gains * constants.text_gain / evidence.clips_per_cue[evidence.video_index]
    running_sum = gains.cumsum(dim=1)
    sums = span_table.at_last_clip(running_sum, longest) - (running_sum - gains)[..., None]
    outside = 1 + SMALLEST_OUTSIDE - lengths / num_clips
    weights = relative_lengths**constants.length_power * outside**constants.outside_power / lengths

    # The peak is taken on the matches' own scale, so it counts for little where no clip stands out.
    scale = evidence.matches.std(dim=1, correction=0, keepdim=True)
    peaks = span_table.highest(constants.peak * scale * relevance, longest)

    reach = max(1, round(RISE_REACH_SECONDS / evidence.clip_seconds))
    means = F.pad(relevance, (reach, reach - 1)).unfold(1, reach, 1).mean(dim=2)
    rises = means[:, reach:] - means[:, :num_clips]
    return torch.addcmul(peaks, sums, weights) + constants.rise * rises[..., None]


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


def _video_scores(evidence: Evidence, edges: Tensor, constants: Constants) -> Tensor:
    """(V, T, K), the terms that are the same for every query."""
    _, relative_lengths = _span_lengths(evidence)
    duration = min(evidence.matches.shape[1] * evidence.clip_seconds, LONG_VIDEO_SECONDS)
    log_median = constants.length_shift + constants.length_growth * math.log(duration / USUAL_VIDEO_SECONDS)
    if evidence.cue_edges is not None:
        log_median = log_median + constants.text_length_shift
    prior = -constants.length_precision * (relative_lengths.log() - log_median).square()

    cohesion = constants.cohesion * relative_lengths.sqrt() * evidence.structure.cohesion
    ends = span_table.at_last_clip(edges[:, 1:], len(relative_lengths), span_table.IMPOSSIBLE)
    return cohesion + prior + edges[:, :-1, None] + ends
