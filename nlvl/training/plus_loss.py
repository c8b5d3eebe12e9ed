"""The loss of `vslnet_plus`."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from nlvl.data.batches import Batch, Movable, Tokens
from nlvl.models.plus import Handicap, Outputs, VSLNetPlus
from nlvl.models.span_table import by_length
from nlvl.training.config import PlusRecipeConfig
from nlvl.training.ridge import coverage

# A boundary is taught as a Gaussian whose deviation is half a row plus this share of the moment's length.
BOUNDARY_BLUR = 0.04
CONTRAST_SHARPNESS = 10.0
BACKGROUND_WEIGHT = 0.3


@dataclass(frozen=True)
class PlusBatch(Movable):
    batch: Batch  # `spans` is (Q, most moments of a query, 2), filled up with empty spans
    handicap: Handicap
    sentences: Tokens  # the batch's distinct sentences, and others to tell them from
    sentence_of: Tensor  # (Q,) index into `sentences`


def plus_loss(network: VSLNetPlus, step: PlusBatch, config: PlusRecipeConfig) -> Tensor:
    assert step.batch.spans is not None
    out, spans = network(step.batch, step.handicap), step.batch.spans
    inside = coverage(spans, out.highlight.shape[1]).amax(dim=1)
    loss = config.highlight_weight * F.binary_cross_entropy_with_logits(out.highlight, inside)
    with torch.autocast(spans.device.type, enabled=False):
        loss = loss + span_loss(out, spans)
    if config.contrast_weight:
        loss = loss + config.contrast_weight * contrast_loss(network, out, step, inside)
    return loss


def span_loss(out: Outputs, spans: Tensor) -> Tensor:
    """Cross-entropy over all spans and "it does not happen", plus the error of the shifts within a row."""
    _, count, longest = out.table.shape
    rows = torch.arange(count, device=spans.device)
    start, end = spans[..., :1], spans[..., 1:]
    real, blur = end > start, 0.5 + BOUNDARY_BLUR * (end - start)
    firsts, lasts = (torch.exp(-(((rows - at) / blur) ** 2).clamp(max=40) / 2) * real for at in (start, end - 1))
    target = (firsts / blur)[..., None] * by_length(lasts / blur, longest)
    target = (target.sum(dim=1) if target.shape[1] > 1 else target).flatten(1)
    table = out.table.flatten(1)
    taught = torch.linalg.vecdot(target, table) / target.sum(dim=1).clamp(min=1e-30)
    loss = (F.softplus(table.logsumexp(dim=1)) - taught).mean()

    edges = spans - spans.new_tensor([0, 1])
    nearest = edges.round().clamp(0, count - 1)
    error = (out.shifts.gather(1, nearest.long()) - (edges - nearest)).square() * real
    return loss + error.sum() / real.sum().clamp(min=1)


def contrast_loss(network: VSLNetPlus, out: Outputs, step: PlusBatch, inside: Tensor) -> Tensor:
    """Each row must pick its own sentences from many, or the background if it has none."""
    sentences = F.normalize(torch.cat([network.embed(step.sentences)[0], network.background]), dim=1)
    log_chances = (CONTRAST_SHARPNESS * sentences @ out.rows.mT).float().log_softmax(dim=1)
    covered = inside.new_zeros(out.rows.shape[:2]).index_add_(0, step.batch.video, inside)
    background = BACKGROUND_WEIGHT * (1 - covered).clamp(min=0)
    own = log_chances.flatten(0, 1).index_select(0, step.batch.video * len(sentences) + step.sentence_of)
    return -((own * inside).sum() + (log_chances[:, -1] * background).sum()) / (inside.sum() + background.sum())
