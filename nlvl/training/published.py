"""Training VSLBase and VSLNet as published."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from feature_extraction.timeline import Grid
from nlvl.data.batches import Batch, collate
from nlvl.data.records import Annotation
from nlvl.models.network import Shape
from nlvl.models.queries import TextShape
from nlvl.models.vslnet import VSLNetSettings
from nlvl.spans import snap_to_clips
from nlvl.training.config import PublishedRecipeConfig
from nlvl.training.dataset import Dataset
from nlvl.training.recipe import Recipe

EPOCHS = 100
# Videos are sorted by length within pools of this many batches: enough to leave little padding, and still mix.
POOL = 32


class PublishedRecipe(Recipe):
    """Each query once an epoch. A few queries of one video travel together, so that it is encoded once for them."""

    default_text = "words"
    config: PublishedRecipeConfig

    @staticmethod
    def shape(settings: VSLNetSettings, data: Dataset, text: TextShape) -> Shape:
        return Shape(data.width, text, Grid(max_rows=settings.max_rows))

    def prepare(self, fine_tuning: bool) -> None:
        self.labels = [
            [snap_to_clips(self.positions(row, length), length) for row in rows]
            for rows, length in zip(self.videos, self.lengths)
        ]

    def default_epochs(self) -> int:
        return EPOCHS

    def __len__(self) -> int:
        return math.ceil(len(self.data.train) / self.config.batch_size)

    def plan(self, rng: np.random.Generator) -> list[list[tuple[int, int]]]:
        size, together = self.config.batch_size, self.config.queries_per_video
        groups, plan = [], []
        for video, rows in enumerate(self.videos):
            order = rng.permutation(len(rows)).tolist()
            groups += [[(video, row) for row in order[i : i + together]] for i in range(0, len(order), together)]
        queries = [query for index in rng.permutation(len(groups)) for query in groups[index]]
        for first in range(0, len(queries), POOL * size):
            pool = sorted(queries[first : first + POOL * size], key=lambda query: self.lengths[query[0]])
            plan += [pool[start : start + size] for start in rng.permutation(np.arange(0, len(pool), size))]
        return plan

    def samples(self, planned: list[tuple[int, int]]) -> list[Annotation]:
        return [self.videos[video][row] for video, row in planned]

    def batch(self, queries: list[tuple[int, int]], rng: np.random.Generator) -> Batch:
        places: dict[int, int] = {}
        index = [places.setdefault(video, len(places)) for video, _ in queries]
        # A query that happens several times is taught one of its moments at a time.
        options = (self.labels[video][row] for video, row in queries)
        spans = np.array([labels[rng.integers(len(labels))] for labels in options], np.int64)
        tokens = self.model.text.tokens([self.videos[video][row].query for video, row in queries])
        return collate([self.rows(self.videos[video][0]) for video in places], index, tokens, torch.from_numpy(spans))

    def loss(self, batch: Batch) -> Tensor:
        assert batch.spans is not None
        logits = self.model.network(batch)
        start, end = batch.spans.unbind(dim=1)
        loss = F.cross_entropy(logits.start, start) + F.cross_entropy(logits.end, end - 1)
        if logits.highlight is None:
            return loss
        mask = None if batch.mask is None else batch.mask[batch.video_index]
        extra = highlight_loss(logits.highlight, batch.spans, mask, self.config.highlight_extension)
        return loss + self.config.highlight_weight * extra


def highlight_loss(logits: Tensor, spans: Tensor, mask: Tensor | None, extension: float) -> Tensor:
    """Cross-entropy against the moment, extended each way by a share of its length. Positives count twice."""
    start, end = spans[:, :1], spans[:, 1:]
    margin = (extension * (end - start)).round()
    rows = torch.arange(logits.shape[1], device=logits.device)
    real = torch.ones_like(logits, dtype=torch.bool) if mask is None else mask
    inside = ((rows >= start - margin) & (rows < end + margin) & real).float()
    return F.binary_cross_entropy_with_logits(logits, inside, (1 + inside) * real, reduction="sum") / real.sum()
