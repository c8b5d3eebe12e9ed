"""A score for every span, as a table (Q, T, K) of start rows by lengths 1 to K, and answers drawn from it."""

import torch
from torch import Tensor
from torch.nn import functional as F

from nlvl.models.network import Proposals

IMPOSSIBLE = -1e4
LENGTH_BUMPS = 12
LIKELIEST = 256
# The video is cut into this many stretches, and each adds its best span, so that later answers lie elsewhere.
STRETCHES = 64


def by_length(ends: Tensor, longest: int, beyond: float = 0.0) -> Tensor:
    """A view (..., T, K) of (..., T), holding at [i, k] the value of the last row of the span from i, k + 1 long."""
    return F.pad(ends, (0, longest - 1), value=beyond).unfold(-1, longest, 1)


def span_table(start: Tensor, end: Tensor, inside: Tensor, prior: Tensor, longest: int) -> Tensor:
    """A span scores `start` at its first row, `end` at its last, the mean of `inside` over its rows (all Q by T), and
    a smooth function of its log length with the coefficients `prior` (Q, LENGTH_BUMPS).
    """
    lengths = torch.arange(1, longest + 1, device=start.device)
    centres = torch.linspace(0, 5.5, LENGTH_BUMPS, device=start.device)[:, None]
    by_size = prior @ torch.exp(-((lengths.log() - centres) ** 2) / 0.4)
    sums, ones = inside.cumsum(dim=1), torch.ones_like(by_size)
    # All but `end` and the running sum at the last row is one product of rank three.
    by_first = torch.stack([start, inside - sums, torch.ones_like(start)], dim=2)
    table = by_first @ torch.stack([ones, ones / lengths, by_size], dim=1)
    return table.add_(by_length(end, longest, IMPOSSIBLE)).addcmul_(by_length(sums, longest), 1 / lengths)


def candidates(table: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The likeliest spans, then the best of the rest in each stretch: first rows, last rows and scores, (Q, N)."""
    _, count, longest = table.shape
    flat = table.flatten(1)
    scores, index = flat.topk(min(LIKELIEST, flat.shape[1]), dim=1)
    size = -(-count // STRETCHES) * longest
    rest = F.pad(flat.scatter(1, index, IMPOSSIBLE), (0, -flat.shape[1] % size), value=IMPOSSIBLE)
    more, within = rest.unflatten(1, (-1, size)).max(dim=2)
    index = torch.cat([index, within + size * torch.arange(more.shape[1], device=table.device)], dim=1)
    scores = torch.cat([scores, more], dim=1)
    first = (index // longest).clamp(max=count - 1)
    last = (first + index % longest).clamp(max=count - 1)
    return first, last, scores.masked_fill(scores < IMPOSSIBLE / 2, -torch.inf)


def log_expected_overlap(spans: Tensor, scores: Tensor) -> Tensor:
    """How well each of the spans (Q, N, 2) would do if the truth were drawn from them by softmax(`scores`).

    Doing well is two parts IoU and one part passing an IoU of 0.7.
    """
    values = []
    # A query at a time, so that the N by N tables stay in the processor's cache.
    for (start, end), weights in zip(spans.mT.contiguous(), scores.softmax(dim=1).clamp(min=1e-30)):
        shared = torch.minimum(end[:, None], end).sub_(torch.maximum(start[:, None], start)).clamp_(min=0)
        overlap = shared / ((end - start)[:, None] + (end - start)).sub_(shared)
        passing = (overlap * 5).sub_(3).clamp_(0, 1)
        values.append(overlap.add_(passing, alpha=0.5) @ weights)
    return (torch.stack(values) / 1.5).log().masked_fill(scores.isinf(), -torch.inf)


def propose(table: Tensor, highlight: Tensor, shifts: Tensor | None = None, expected_iou: bool = True) -> Proposals:
    """A span's score is the log odds that the sentence happens at all, plus the log of its expected overlap."""
    _, count, longest = table.shape
    first, last, scores = candidates(table)
    spans = torch.stack([first, last + 1], dim=2).float()
    if shifts is not None:
        spans = (spans + shifts.gather(1, torch.stack([first, last], dim=2))).clamp(0, count)
    fit = log_expected_overlap(spans, scores) if expected_iou else scores.log_softmax(dim=1)
    top = scores[:, :1]
    # The floor keeps clear of denormal numbers, which are slow.
    weights = (table - top[..., None]).clamp_(min=-50).exp_()
    # Read with rows one place shorter, the padded table has the spans that end on one row in one column.
    skewed = F.pad(weights.mT, (0, longest)).flatten(1)[:, : longest * (count + longest - 1)]
    bounds = torch.stack([weights.sum(dim=2), skewed.unflatten(1, (longest, -1)).sum(dim=1)[:, :count]], dim=2)
    total = bounds[..., 0].sum(dim=1, keepdim=True)
    return Proposals(spans, top + total.log() + fit, highlight.sigmoid(), bounds / total[..., None])
