"""Fitting a `Matcher`, along with copies of its maps that have each not seen one fold of the training videos."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from nlvl.models.matching import VIEWS, Maps, Matcher, scenery_share

FOLDS = 8
# Penalties per sample, on inputs with a mean square of one.
ROW_PENALTY, VIDEO_PENALTY = 0.3, 1.0
# Whitening stops short of amplifying directions that hold less than this share of the mean variance.
WHITENING_FLOOR = 0.3


class Example(NamedTuple):
    rows: Tensor  # (T, feature width)
    spans: Tensor  # (moments, 2) row positions
    sentences: Tensor  # (moments, text width)


def coverage(spans: Tensor, length: int) -> Tensor:
    """(..., 2) spans to (..., length): the share of each row that they cover."""
    rows = torch.arange(length, device=spans.device)
    return (torch.minimum(rows + 1, spans[..., 1:]) - torch.maximum(rows, spans[..., :1])).clamp(0, 1)


def fit_scales(matcher: Matcher, examples: Iterable[Example]) -> None:
    """Fit how rows are standardized and sentences whitened."""
    means, variances, counts, sentences = zip(
        *((rows.mean(dim=0), rows.var(dim=0, correction=0), len(rows), texts) for rows, _, texts in examples)
    )
    mean = torch.stack(means)
    weights = mean.new_tensor(counts) / sum(counts)
    matcher.row_mean = weights @ mean
    left = mean.new_tensor([1 - scenery_share(count) for count in counts])[:, None] * (mean - matcher.row_mean)
    spread = (weights @ (torch.stack(variances) + left**2)).sqrt()
    # A feature that is all but constant in training must not be blown up in use.
    matcher.row_scale = spread.clamp(min=0.1 * spread.mean()) if spread.any() else torch.ones_like(spread)

    texts = torch.cat(sentences)
    matcher.sentence_mean = texts.mean(dim=0)
    centred = texts - matcher.sentence_mean
    variance, directions = torch.linalg.eigh(centred.T @ centred / len(texts))
    typical = variance.clamp(min=0).mean() + 1e-3 * texts.square().mean() + 1e-12
    matcher.sentence_scale = typical.sqrt()
    matcher.sentence_basis = (directions / (variance + WHITENING_FLOOR * typical).sqrt())[:, -matcher.width :]


def _row_targets(spans: Tensor, sentences: Tensor, length: int) -> Tensor:
    start, end = spans.T
    third, near = (end - start) / 3, (end - start) / 2 + 3
    parts = [(start, end), (start, start + third), (end - third, end), (start - near, start), (end, end + near)]
    covered = coverage(torch.stack([torch.stack(part, dim=1) for part in parts]), length)
    # Long moments would otherwise drown out short ones.
    targets = torch.einsum("pmt,mw->tpw", covered / (covered.sum(dim=2, keepdim=True) + 0.1).sqrt(), sentences)
    return (targets - scenery_share(length) * targets.mean(dim=0)).flatten(1)


class _Regression:
    """Ridge regression that shrinks towards `prior`, from sums kept fold by fold."""

    def __init__(self, prior: Tensor, penalty: float) -> None:
        self.prior, self.penalty, self.samples = prior, penalty, 0
        self.grams = prior.new_zeros(FOLDS, len(prior), len(prior))
        self.moments = prior.new_zeros(FOLDS, *prior.shape)

    def add(self, fold: int, inputs: Tensor, targets: Tensor) -> None:
        self.grams[fold].addmm_(inputs.T, inputs)
        self.moments[fold].addmm_(inputs.T, targets)
        self.samples += len(inputs)

    def solve(self, without: int | None = None) -> Tensor:
        gram, moment = self.grams.sum(dim=0), self.moments.sum(dim=0)
        if without is not None:
            gram, moment = gram - self.grams[without], moment - self.moments[without]
        gram.diagonal().add_(self.penalty * self.samples)
        return torch.linalg.solve(gram, moment + self.penalty * self.samples * self.prior).contiguous()

    def squares(self, maps: Iterable[Tensor]) -> Tensor:
        """The mean square of each output, with each fold passed through its own map."""
        return (
            torch.stack([(one * (gram @ one)).sum(dim=0) for one, gram in zip(maps, self.grams)]).sum(0) / self.samples
        )


def fit_maps(matcher: Matcher, examples: Iterable[Example]) -> Callable[[int], Maps]:
    """Fit the matcher's maps, starting from those it has. Returns, for an example's index, maps fitted without it."""
    rows, videos = _Regression(matcher.row_map, ROW_PENALTY), _Regression(matcher.video_map, VIDEO_PENALTY)
    for index, example in enumerate(examples):
        (x, mean), (_, sentences) = matcher.standardize(example.rows), matcher.sentences(example.sentences)
        rows.add(index % FOLDS, matcher.damp(x), _row_targets(example.spans, sentences, len(x)))
        videos.add(index % FOLDS, mean, F.normalize(sentences.sum(dim=0, keepdim=True), dim=1))
    matcher.row_map, matcher.video_map = rows.solve(), videos.solve()
    folds = range(min(FOLDS, videos.samples)) if videos.samples > 1 else [None]
    row_maps, video_maps = ([regression.solve(fold) for fold in folds] for regression in (rows, videos))
    sizes = (
        torch.cat([rows.squares(row_maps), videos.squares(video_maps)]).view(VIEWS, -1).sum(dim=1).clamp(min=0).sqrt()
    )
    matcher.gain = 1 / sizes.clamp(min=1e-3)
    return lambda index: (row_maps[index % FOLDS], video_maps[index % FOLDS])
