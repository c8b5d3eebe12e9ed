"""What training needs to know about a family of models."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from feature_extraction import timeline
from nlvl.data.records import Annotation, by_video
from nlvl.evaluation.localization import predict
from nlvl.inference.localizer import Localizer
from nlvl.inference.model_folder import Model
from nlvl.inference.outputs import Video
from nlvl.models.network import Shape
from nlvl.models.queries import TextShape
from nlvl.scoring.metrics import score
from nlvl.training.dataset import Dataset
from nlvl.training.tensor_cache import TensorCache


class Recipe(ABC):
    """An epoch's batches, the loss on them, and the validation. As it stands, it validates a localizer."""

    default_text: ClassVar[str]
    metric: ClassVar[str] = "miou"  # the one that chooses the weights

    def __init__(self, config: Any, model: Model, data: Dataset, cache: TensorCache) -> None:
        self.config, self.model, self.data, self.cache = config, model, data, cache
        self.videos = list(by_video(data.train).values())
        self.lengths = [
            model.shape.grid.num_clips(data.num_clips[row.video], row.duration or 0) for row, *_ in self.videos
        ]
        self.device = model.device
        self.start: Model | None = None  # a model that training has to beat, or else leave in place
        self._changes: dict[str, np.ndarray | None] = {}  # by video; a store reads the features too to verify them

    @staticmethod
    @abstractmethod
    def shape(settings: Any, data: Dataset, text: TextShape) -> Shape:
        """What a new network takes from the data."""

    @staticmethod
    def texts(settings: Any, data: Dataset) -> list[str]:
        """What a vocabulary is made from."""
        return [row.query for row in data.train]

    def prepare(self, fine_tuning: bool) -> None:  # noqa: B027
        """Fit whatever is not learned by gradient."""

    def finish(self) -> None:  # noqa: B027
        """Fit whatever needs the final weights."""

    @abstractmethod
    def default_epochs(self) -> int: ...

    @abstractmethod
    def __len__(self) -> int:
        """The length of every epoch's plan."""

    @abstractmethod
    def plan(self, rng: np.random.Generator) -> Sequence[Any]:
        """What each batch of an epoch is to hold. Every device makes the same plan, and builds its own batches."""

    @abstractmethod
    def batch(self, planned: Any, rng: np.random.Generator) -> Any: ...

    @abstractmethod
    def samples(self, planned: Any) -> list[Annotation]:
        """The rows that a batch was made from."""

    @abstractmethod
    def loss(self, batch: Any) -> Tensor: ...

    def predict(self, rows: Sequence[Annotation]) -> Mapping[str, Any]:
        """Predictions for some whole videos of the validation split."""
        return predict(Localizer(self.model), rows, self.video)

    def score(self, predictions: Mapping[str, Any]) -> dict[str, float]:
        return score(self.data.val, predictions, intervals=False).values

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
        if row.video not in self._changes:
            self._changes[row.video] = self.data.features.changes(row.video)
        return Video(self.rows(row), row.duration or 0, self._changes[row.video])

    @staticmethod
    def positions(row: Annotation, length: int) -> np.ndarray:
        """The row's usable spans, (n, 2), as positions among `length` rows."""
        assert row.duration
        return timeline.to_clips(np.array(row.usable_spans), length, row.duration)
