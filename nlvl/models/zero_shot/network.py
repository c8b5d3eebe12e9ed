"""The zero-shot network. It has no weights but the vectors of some everyday sentences."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from typing_extensions import override

from nlvl.data.batches import Batch
from nlvl.models.base import InputSpec, ModelSettings, Proposals, SpanNetwork
from nlvl.models.layers import span_table
from nlvl.models.layers.grouping import QueryGroups
from nlvl.models.zero_shot.decoder import Constants, Evidence, SpanScores, score_spans
from nlvl.models.zero_shot.presence import presence_logits
from nlvl.models.zero_shot.structure import measure_structure

# In clips.
WINDOW = 2048
LONGEST_SPAN = 128

# This much of a clip's mean similarity with everyday sentences is taken off its similarity with the query.
BACKGROUND_FRACTION = 0.7
# Keeps a blank or silent video from dividing by zero.
SMALLEST_SPREAD = 1e-4
# A later moment's logit is under the best one's by this times the log of the ratio of their expected overlaps,
OVERLAP_WEIGHT = 0.3
# and by this times as much of the gap between their best clips as is over the margin. So a repeat is a match, and
# what is merely the best of the rest is not.
WEAKNESS_WEIGHT = 1.3
WEAKNESS_MARGIN = 1.0
# A span's middle leaves out this much at each end.
TRIMMED_FRACTION = 0.25
HIGHLIGHT_SHARPNESS = 8

# For the signals that a trained head reads. The best-matching clips are picked by a softmax of this sharpness.
FEEDBACK_SHARPNESS = 1.5
# This brings an edge's score to about unit size.
EDGE_SCALE = 0.25
NUM_SIGNALS = 9


class ZeroShotOutputs(NamedTuple):
    """What the similarities say of each query.

    Attributes:
        table: (Q, T, K), the log probability of each span if the sentence happens.
        presence: (Q, 1, 1), the log odds that it does.
        strengths: (Q, T), how strongly each clip says so.
        highlight: (Q, T) logits.
        signals: (Q, T, NUM_SIGNALS), what the table was made of, for a trained head to read.
    """

    table: Tensor
    presence: Tensor
    strengths: Tensor
    highlight: Tensor
    signals: Tensor


class ZeroShot(SpanNetwork):
    """Compares a query with each clip of a picture or of a transcript, and decodes spans from that.

    Args:
        spec: Of features and queries from the two towers of one encoder.

    Attributes:
        background: (sentences, D), the vectors of some everyday sentences. The caller fills it.
        constants: The decoder's.
    """

    takes_sentences = True
    compares_videos = True

    def __init__(self, spec: InputSpec) -> None:
        super().__init__(ModelSettings(name="zero_shot"), spec)
        self.background = nn.Parameter(torch.zeros(spec.text.num_background, spec.feature_dim), requires_grad=False)
        self.constants = Constants()

    def forward(self, batch: Batch) -> ZeroShotOutputs:
        """Score every span.

        Args:
            batch: Videos of one length, and queries that are one vector each.

        Returns:
            The scores, and what they were made of.
        """
        with torch.autocast(batch.features.device.type, enabled=False):
            evidence, clip_logits = self.gather_evidence(batch)
            scores = score_spans(evidence, self.constants)
            return ZeroShotOutputs(
                table=_log_probs(scores),
                presence=clip_logits.amax(dim=1)[:, None, None],
                strengths=clip_logits,
                highlight=_highlight_logits(scores),
                signals=_signals(batch, evidence, scores, clip_logits),
            )

    def gather_evidence(self, batch: Batch) -> tuple[Evidence, Tensor]:
        """Compare the clips with the queries, with everyday sentences, and with each other.

        Args:
            batch: As for `forward`.

        Returns:
            What spans are scored from, and (Q, T) log odds that the sentence happens, going by each clip.
        """
        clip_seconds = batch.clip_seconds or self.spec.grid.seconds_per_row
        assert clip_seconds is not None
        features = batch.features
        cue_edges = None
        if self.spec.timed_text:
            cue_edges = features[..., -1]
            features = F.pad(features[..., :-1], (0, 1))
        clips = F.normalize(features, dim=2)

        # Measuring in units of how much everyday sentences differ puts every encoder on one scale.
        background = clips @ self.background.T
        num_spoken = clips.any(dim=2).sum(dim=1, keepdim=True).clamp(min=1)
        spread = background.std(dim=2).sum(dim=1, keepdim=True) / num_spoken
        spread = spread.clamp(min=SMALLEST_SPREAD)[batch.video_index]
        levels = background.mean(dim=2)[batch.video_index] / spread
        groups = QueryGroups(batch.video_of, len(clips), clips.device)
        similarities = groups.ungroup(groups.group(batch.tokens.values[:, 0]) @ clips.mT) / spread

        longest = min(self.spec.longest_span or LONGEST_SPAN, clips.shape[1])
        evidence = Evidence(
            matches=similarities - BACKGROUND_FRACTION * levels,
            keyword_matches=batch.keyword_matches,
            cue_edges=cue_edges,
            clips_per_cue=_clips_per_cue(num_spoken, cue_edges),
            structure=measure_structure(clips, clip_seconds, longest),
            video_index=batch.video_index,
            clip_seconds=clip_seconds,
        )
        return evidence, presence_logits(similarities - levels, evidence)

    @override
    def propose(self, batch: Batch) -> Proposals:
        # This does not call `forward`, whose signals only a trained head reads.
        with torch.autocast(batch.features.device.type, enabled=False):
            evidence, clip_logits = self.gather_evidence(batch)
            scores = score_spans(evidence, self.constants)
            table = _log_probs(scores)
        proposals = span_table.propose(table, _highlight_logits(scores))
        return proposals._replace(scores=_moment_logits(proposals, clip_logits, table.shape[2]))


def _log_probs(scores: SpanScores) -> Tensor:
    """(Q, T, K), of each span if the sentence happens."""
    return scores.table.flatten(1).log_softmax(dim=1).view_as(scores.table)


def _highlight_logits(scores: SpanScores) -> Tensor:
    """(Q, T), zero where a clip's relevance is half the best."""
    best = scores.relevance.amax(dim=1, keepdim=True).clamp(min=1)
    return HIGHLIGHT_SHARPNESS * (scores.relevance / best - 0.5)


def _clips_per_cue(num_spoken: Tensor, cue_edges: Tensor | None) -> Tensor:
    """(V, 1). Every clip of a picture is an observation of its own."""
    if cue_edges is None:
        return torch.ones_like(num_spoken)
    return (num_spoken / cue_edges.sum(dim=1, keepdim=True).clamp(min=1)).clamp(min=1)


def _moment_logits(proposals: Proposals, clip_logits: Tensor, longest: int) -> Tensor:
    """(Q, N). The span of the highest expected overlap scores as its best clip does, and the others rank under it."""
    start, end = proposals.spans.long().unbind(dim=2)
    highest = span_table.highest(clip_logits, longest).flatten(1)
    peaks = highest.gather(1, start * longest + end - start - 1)
    # A span is compared by its middle, so that it gains nothing by reaching into a better one.
    trim = ((end - start) * TRIMMED_FRACTION).long()
    middles = highest.gather(1, (start + trim) * longest + end - start - 2 * trim - 1)

    best_rating, best = proposals.scores.max(dim=1, keepdim=True)
    for_overlap = OVERLAP_WEIGHT * (proposals.scores - best_rating)
    for_weakness = WEAKNESS_WEIGHT * (middles - middles.gather(1, best) + WEAKNESS_MARGIN).clamp(max=0)
    return torch.minimum(peaks.gather(1, best) + for_overlap + for_weakness, peaks)


def _signals(batch: Batch, evidence: Evidence, scores: SpanScores, clip_logits: Tensor) -> Tensor:
    """(Q, T, NUM_SIGNALS), each of about unit size."""
    structure = evidence.structure
    relevance = scores.relevance
    edges = EDGE_SCALE * scores.edges[batch.video_index]

    # Pseudo-relevance feedback: each clip's cosine with the mean of those that match best.
    groups = QueryGroups(batch.video_of, len(batch.features), relevance.device)
    weights = groups.group((FEEDBACK_SHARPNESS * relevance).softmax(dim=1))
    best_clips = F.normalize(weights @ structure.deviations, dim=2)
    feedback = groups.ungroup(best_clips @ structure.deviations.mT)

    signals = [
        clip_logits / 2,
        clip_logits - clip_logits.amax(dim=1, keepdim=True),
        relevance,
        relevance - relevance.amax(dim=1, keepdim=True),
        edges[:, :-1],
        edges[:, 1:],
        structure.novelty[batch.video_index],
        structure.scene_changes[batch.video_index],
        feedback * 2,
    ]
    return torch.stack(signals, dim=2)
