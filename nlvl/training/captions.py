"""Training S2VT on a data set's moments."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from feature_extraction.errors import InputError
from feature_extraction.timeline import Grid
from nlvl.chapters.sampling import sample_span
from nlvl.data.batches import Movable
from nlvl.data.records import Annotation
from nlvl.evaluation.captions import describe_moments
from nlvl.models.network import Shape
from nlvl.models.queries import TextShape
from nlvl.models.s2vt import EDGE, S2VTSettings
from nlvl.scoring.caption_metrics import score_captions
from nlvl.training.config import CaptionsRecipeConfig
from nlvl.training.dataset import Dataset
from nlvl.training.recipe import Recipe

FEWEST_STEPS, FEWEST_EPOCHS = 900, 10
FUSION_WEIGHTS = (0.5, 0.3, 0.7, 0.1, 0.9)


@dataclass(frozen=True)
class CaptionBatch(Movable):
    clips: Tensor  # (B, frames, width)
    words: Tensor  # (B, L)


class CaptionRecipe(Recipe):
    """Each moment once an epoch, with a random part of it in view."""

    default_text = "words"
    metric = "cider"
    config: CaptionsRecipeConfig

    @staticmethod
    def shape(settings: S2VTSettings, data: Dataset, text: TextShape) -> Shape:
        if text.kind != "words":
            raise InputError("s2vt learns its own words; leave text out")
        widths = [part.shape[1] for part in data.features.parts(data.train[0].video)]
        if settings.first_stream is not None and len(widths) != 2:
            raise InputError("model.first_stream weighs two streams: dataset.features=[FIRST,SECOND]")
        return Shape(data.width, text, Grid(), streams=widths)

    def _clip(self, row: Annotation, rng: np.random.Generator | None = None) -> Tensor:
        rows = self.rows(row)
        spans = self.positions(row, len(rows))
        span = spans[rng.integers(len(spans)) if rng else 0]
        if rng:
            span = span + (span[1] - span[0]) * rng.uniform(-0.05, self.config.crop, 2) * [1, -1]
        return sample_span(rows, span, self.model.network.settings.frames)

    @torch.no_grad()
    def prepare(self, fine_tuning: bool) -> None:
        if not fine_tuning:
            rows = torch.cat([self._clip(row) for row in self.data.train[:: math.ceil(len(self.data.train) / 4000)]])
            spread = rows.std(dim=0, correction=0)
            self.model.network.mean, self.model.network.scale = (
                rows.mean(dim=0),
                spread.clamp(min=0.1 * spread.mean() + 1e-6),
            )
        if (weight := self.model.network.settings.first_stream) is not None:
            self._fuse(weight)

    def _fuse(self, weight: float) -> None:
        self.model.network.fusion = torch.tensor([weight, 1 - weight], device=self.device)

    def default_epochs(self) -> int:
        return max(FEWEST_EPOCHS, math.ceil(FEWEST_STEPS / len(self)))

    def __len__(self) -> int:
        return math.ceil(len(self.data.train) / self.config.batch_size)

    def plan(self, rng: np.random.Generator) -> list[list[Annotation]]:
        return [
            [self.data.train[at] for at in part]
            for part in np.array_split(rng.permutation(len(self.data.train)), len(self))
        ]

    def samples(self, planned: list[Annotation]) -> list[Annotation]:
        return planned

    def batch(self, planned: list[Annotation], rng: np.random.Generator) -> CaptionBatch:
        words = self.model.text.tokens([row.query for row in planned]).values[:, : self.model.network.settings.longest]
        return CaptionBatch(torch.stack([self._clip(row, rng) for row in planned]), words)

    def loss(self, batch: CaptionBatch) -> Tensor:
        """Each stream is taught on its own, up to and including the word that ends the sentence."""
        logits, targets = self.model.network(batch.clips, batch.words), F.pad(batch.words, (0, 1), value=EDGE)
        targets = targets.masked_fill(F.pad(batch.words == EDGE, (1, 0)), -100)
        return F.cross_entropy(logits.float().flatten(0, 2), targets.repeat(len(logits), 1).flatten())

    def predict(self, rows: Sequence[Annotation]) -> Mapping[str, Any]:
        return describe_moments(self.model, rows, self.video, beam=1)

    def score(self, predictions: Mapping[str, Any]) -> dict[str, float]:
        return score_captions(self.data.val, predictions, intervals=False).values

    def finish(self) -> None:
        """Choose the weight of two streams on the validation split, unless it was given."""
        network, scores = self.model.network, {}
        if len(network.fusion) == 2 and network.settings.first_stream is None and self.data.val:
            for weight in FUSION_WEIGHTS:
                self._fuse(weight)
                scores[weight] = self.score(self.predict(self.data.val))[self.metric]
            self._fuse(max(scores, key=scores.__getitem__))
