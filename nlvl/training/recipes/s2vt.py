"""Training S2VT on a data set's moments."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from typing_extensions import override

from feature_extraction import timeline
from feature_extraction.errors import InputError
from nlvl.chapters.sampling import sample_span
from nlvl.data.batches import Movable
from nlvl.data.records import Annotation
from nlvl.evaluation.captions import describe_moments
from nlvl.models.base import InputSpec
from nlvl.models.s2vt import EOS, S2VT, S2VTSettings
from nlvl.scoring.caption_metrics import score_captions
from nlvl.text import TextSpec
from nlvl.training.recipes.recipe import Recipe, RecipeConfig, register_recipe
from nlvl.training.training_data import TrainingData

FEWEST_STEPS = 900
FEWEST_EPOCHS = 10
# A training moment's end may also move outwards, by this fraction of its length.
LARGEST_EXTENSION = 0.05
# The features' mean and deviation are measured on at most this many moments.
MOMENTS_IN_SAMPLE = 4000
# A feature that is all but constant in training is scaled as if it had this fraction of the mean deviation.
SMALLEST_RELATIVE_SCALE = 0.1
SMALLEST_SCALE = 1e-6
# The weights of the first of two streams that are tried. A tie goes to the earlier.
STREAM_WEIGHTS = (0.5, 0.3, 0.7, 0.1, 0.9)
IGNORED_TARGET = -100


@dataclass
class S2VTRecipeConfig(RecipeConfig):
    """The settings for training S2VT. Its `batch_size` is in moments.

    Attributes:
        crop: Each end of a moment moves inwards by up to this fraction of its length.
    """

    lr: float = 3e-3
    warmup: float = 0.05
    beta2: float = 0.98
    batch_size: int = 32
    crop: float = 0.3


@dataclass(frozen=True)
class CaptionBatch(Movable):
    """A training batch.

    Attributes:
        moments: (B, frames, D).
        words: (B, L) ids.
    """

    moments: Tensor
    words: Tensor


@register_recipe(S2VT)
class S2VTRecipe(Recipe[S2VT]):
    """Each moment once an epoch, with a random part of it in view. A planned batch is a list of annotations."""

    config_class = S2VTRecipeConfig
    metric = "cider"
    config: S2VTRecipeConfig

    @staticmethod
    @override
    def input_spec(settings: S2VTSettings, data: TrainingData, text: TextSpec) -> InputSpec:
        if text.kind != "words":
            raise InputError("s2vt learns its own words; leave text out")
        stream_dims = data.feature_record.stream_dims
        if settings.first_stream is not None and len(stream_dims) != 2:
            raise InputError("model.first_stream weighs two streams: dataset.features=[FIRST,SECOND]")
        return InputSpec(data.feature_dim, text, stream_dims=stream_dims)

    def _moment(self, annotation: Annotation, rng: np.random.Generator | None = None) -> Tensor:
        """(frames, D): an annotation's first moment, or with a generator, a random part of any of its moments."""
        assert annotation.duration
        features = self.features_of(annotation)
        spans = timeline.to_clips(np.array(annotation.usable_spans), len(features), annotation.duration)
        span = spans[0]
        if rng:
            start, end = spans[rng.integers(len(spans))]
            start_shift, end_shift = (end - start) * rng.uniform(-LARGEST_EXTENSION, self.config.crop, 2)
            span = np.array([start + start_shift, end - end_shift])
        return sample_span(features, span, self.network.settings.frames)

    @override
    def prepare(self, fine_tuning: bool) -> None:
        if not fine_tuning:
            sample = self.data.train[:: math.ceil(len(self.data.train) / MOMENTS_IN_SAMPLE)]
            features = torch.cat([self._moment(annotation) for annotation in sample]).to(self.model.device)
            deviation = features.std(dim=0, correction=0)
            self.network.feature_mean = features.mean(dim=0)
            self.network.feature_scale = deviation.clamp(
                min=SMALLEST_RELATIVE_SCALE * deviation.mean() + SMALLEST_SCALE
            )
        if self.network.settings.first_stream is not None:
            self._weigh_streams(self.network.settings.first_stream)

    def _weigh_streams(self, first: float) -> None:
        self.network.stream_weights = torch.tensor([first, 1 - first], device=self.model.device)

    @override
    def default_epochs(self) -> int:
        return max(FEWEST_EPOCHS, math.ceil(FEWEST_STEPS / len(self)))

    @override
    def __len__(self) -> int:
        return math.ceil(len(self.data.train) / self.config.batch_size)

    @override
    def plan(self, rng: np.random.Generator) -> list[list[Annotation]]:
        batches = np.array_split(rng.permutation(len(self.data.train)), len(self))
        return [[self.data.train[index] for index in indices] for indices in batches]

    @override
    def annotations_in(self, planned: list[Annotation]) -> list[Annotation]:
        return planned

    @override
    def batch(self, planned: list[Annotation], rng: np.random.Generator) -> CaptionBatch:
        words = self.model.text.tokens([annotation.query for annotation in planned]).values
        moments = torch.stack([self._moment(annotation, rng) for annotation in planned])
        return CaptionBatch(moments, words[:, : self.network.settings.longest])

    @override
    def loss(self, batch: CaptionBatch) -> dict[str, Tensor]:
        # Each stream is taught on its own, up to and including the word that ends the sentence.
        logits = self.network(batch.moments, batch.words)
        is_past_the_end = F.pad(batch.words == EOS, (1, 0))
        targets = F.pad(batch.words, (0, 1), value=EOS).masked_fill(is_past_the_end, IGNORED_TARGET)
        targets = targets.repeat(len(logits), 1).flatten()
        return {"words": F.cross_entropy(logits.float().flatten(0, 2), targets, ignore_index=IGNORED_TARGET)}

    @override
    def predict(self, annotations: Sequence[Annotation]) -> Mapping[str, Any]:
        return describe_moments(self.model, annotations, self.video_of, beam=1)

    @override
    def score(self, predictions: Mapping[str, Any]) -> dict[str, float]:
        return score_captions(self.data.val, predictions, intervals=False).values

    @override
    def finish(self) -> None:
        is_open = len(self.network.stream_dims) == 2 and self.network.settings.first_stream is None
        if is_open and self.data.val:
            self._weigh_streams(max(STREAM_WEIGHTS, key=self._score_with_weight))

    def _score_with_weight(self, first: float) -> float:
        self._weigh_streams(first)
        return self.score(self.predict(self.data.val))[self.metric]
