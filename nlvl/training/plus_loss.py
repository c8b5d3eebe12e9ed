"""The loss of `vslnet_plus`."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F

from nlvl.data.batches import Batch, Movable, Tokens
from nlvl.models.plus import Handicap, VSLNetPlus
from nlvl.models.scorer import Outputs, Scorer
from nlvl.training.config import PlusRecipeConfig
from nlvl.training.ridge import coverage

# A boundary is taught as a Gaussian whose deviation is this many rows, plus this share of the moment's length.
ROW_BLUR, LENGTH_BLUR = 0.4, 0.04
BLUR_SAMPLES = 16
CONTRAST_SHARPNESS = 10.0
PRESENCE_WEIGHT = 2.0
BACKGROUND_WEIGHT = 0.3


@dataclass(frozen=True)
class PlusBatch(Movable):
    batch: Batch  # `spans` is (Q, most moments of a query, 2), filled up with empty spans
    handicap: Handicap
    sentences: Tokens  # the batch's distinct sentences, and others to tell them from
    sentence_of: Tensor  # (Q,) index into `sentences`


def plus_loss(network: VSLNetPlus, step: PlusBatch, config: PlusRecipeConfig) -> Tensor:
    assert step.batch.spans is not None
    inside = coverage(step.batch.spans, step.batch.features.shape[1]).amax(dim=1)
    sentences, _ = network.sentences(step.sentences)
    losses = []
    # Each scorer is taught on its own, so that their errors differ.
    for scorer, out in zip(cast(list[Scorer], network.scorers), network(step.batch, step.handicap)):
        loss = config.highlight_weight * F.binary_cross_entropy_with_logits(out.highlight, inside)
        with torch.autocast(inside.device.type, enabled=False):
            loss = loss + span_loss(out, step.batch.spans)
        if config.contrast_weight and not scorer.frugal:
            options = F.normalize(torch.cat([scorer.embed(sentences), scorer.background]), dim=1)
            loss = loss + config.contrast_weight * contrast_loss(out.rows, options, step, inside)
        losses.append(loss)
    return torch.stack(losses).mean()


def span_loss(out: Outputs, spans: Tensor) -> Tensor:
    """Cross-entropy on whether the sentence happens and on which span it is, plus the error of the shifts."""
    _, count, longest = out.table.shape
    real = spans[..., 1] > spans[..., 0]
    present = real.any(dim=1).float()
    edges = torch.stack([spans[..., 0], spans[..., 1] - 1], dim=2)  # the first and last rows, as fractions
    # The blurred target is a stratified sample of spans, which is far cheaper than a weight for every span.
    strata = torch.arange(BLUR_SAMPLES, device=spans.device) + torch.rand(
        *edges.shape, BLUR_SAMPLES, device=spans.device
    )
    deviations = torch.special.ndtri(strata / BLUR_SAMPLES).clamp(-3, 3)
    blur = ROW_BLUR + LENGTH_BLUR * spans.diff(dim=2)[..., None]
    first, last = (edges[..., None] + blur * deviations).round().clamp(0, count - 1).long().unbind(dim=2)
    drawn = first[..., None] * longest + (last[..., None, :] - first[..., None]).clamp(0, longest - 1)
    table = out.table.flatten(1)
    log_chances = table.log_softmax(dim=1).gather(1, drawn.flatten(1))
    taught = (log_chances.view(*real.shape, -1).mean(dim=2) * real).sum(dim=1) / real.sum(dim=1).clamp(min=1)
    # This is logsumexp(table), without another pass over it.
    odds = (table.gather(1, drawn.flatten(1)[:, :1]) - log_chances[:, :1]).squeeze(1)
    loss = PRESENCE_WEIGHT * F.binary_cross_entropy_with_logits(odds, present) - taught.mean()

    nearest = edges.round().clamp(0, count - 1)
    error = (out.shifts.gather(1, nearest.long()) - (edges - nearest)).square().sum(dim=2) * real
    return loss + error.sum() / real.sum().clamp(min=1)


def contrast_loss(rows: Tensor, sentences: Tensor, step: PlusBatch, inside: Tensor) -> Tensor:
    """Each row must pick its own sentences from many, or the last, the background, if it has none."""
    log_chances = (CONTRAST_SHARPNESS * sentences @ rows.mT).float().log_softmax(dim=1)
    covered = inside.new_zeros(rows.shape[:2]).index_add_(0, step.batch.video_index, inside)
    background = BACKGROUND_WEIGHT * (1 - covered).clamp(min=0)
    own = log_chances.flatten(0, 1).index_select(0, step.batch.video_index * len(sentences) + step.sentence_of)
    return -((own * inside).sum() + (log_chances[:, -1] * background).sum()) / (inside.sum() + background.sum())
