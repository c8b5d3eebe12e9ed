"""What training needs to know about a family of models."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from feature_extraction import timeline
from nlvl.data.cache import TensorCache
from nlvl.data.records import Annotation, by_video
from nlvl.localizer import Video
from nlvl.models.network import Shape
from nlvl.models.queries import TextShape
from nlvl.runs import Model
from nlvl.training.dataset import Dataset


class Recipe(ABC):
    """An epoch's batches, which depend on the seed and the epoch's number alone, and the loss on them."""

    default_text: ClassVar[str]

    def __init__(self, config: Any, model: Model, data: Dataset, cache: TensorCache, seed: int) -> None:
        self.config, self.model, self.data, self.cache, self.seed = config, model, data, cache, seed
        self.videos = list(by_video(data.train).values())
        self.lengths = [model.shape.grid.rows(data.row_counts[row.video], row.duration or 0) for row, *_ in self.videos]
        self.device = next(model.network.parameters()).device
        self.epoch = 0

    @staticmethod
    @abstractmethod
    def shape(settings: Any, data: Dataset, text: TextShape) -> Shape:
        """What a new network takes from the data."""

    def prepare(self, fine_tuning: bool) -> None:  # noqa: B027
        """Fit whatever is not learned by gradient."""

    def finish(self) -> None:  # noqa: B027
        """Fit whatever needs the final weights."""

    @abstractmethod
    def default_epochs(self) -> int: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def batches(self, rng: np.random.Generator) -> Iterator[Any]: ...

    @abstractmethod
    def loss(self, batch: Any) -> Tensor: ...

    def __iter__(self) -> Iterator[Any]:
        yield from self.batches(np.random.default_rng([self.seed, self.epoch]))

    def rows(self, row: Annotation) -> Tensor:
        """The rows of the video that `row` is about, on the network's grid and its device."""

        def read() -> Tensor:
            fitted = self.model.shape.grid.fit(self.data.features.read(row.video), row.duration or 0)
            return torch.from_numpy(fitted).to(self.device)

        return self.cache.keep((row.video, row.duration), read)

    def fill_cache(self) -> None:
        for row in takewhile(lambda _: not self.cache.full, self.data.train + self.data.val):
            self.rows(row)

    def video(self, row: Annotation) -> Video:
        return Video(self.rows(row), row.duration or 0)

    @staticmethod
    def positions(row: Annotation, length: int) -> np.ndarray:
        """The row's usable spans, (n, 2), as positions among `length` rows."""
        assert row.duration
        return timeline.to_rows(np.array(row.usable_spans), length, row.duration)
