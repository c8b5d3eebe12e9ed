"""Training the boundary model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from feature_extraction.timeline import Grid
from nlvl.chapters.markers import remove_markers
from nlvl.chapters.peaks import find_peaks
from nlvl.data.batches import Movable
from nlvl.data.records import Annotation, by_video
from nlvl.inference.chapterer import speech_rows, start_chances
from nlvl.models.matching import Maps
from nlvl.models.network import Shape
from nlvl.models.queries import TextShape
from nlvl.models.steps import StepsSettings
from nlvl.scoring.boundaries import score_starts
from nlvl.scoring.calibration import Calibration
from nlvl.training import augment, ridge
from nlvl.training.config import StepsRecipeConfig
from nlvl.training.dataset import Dataset
from nlvl.training.recipe import Recipe

WINDOW, CROP, ROWS_PER_SHORT_STEP = 256, 192, 4
FEWEST_STEPS, FEWEST_EPOCHS = 400, 7
THRESHOLDS = np.arange(0.1, 0.8, 0.025)


@dataclass(frozen=True)
class StepBatch(Movable):
    rows: Tensor
    speech: Tensor
    maps: tuple[Maps, ...]
    share: Tensor
    targets: Tensor  # (V, T, 2): Gaussians around the starts, and how much of each row is inside a step


class StepRecipe(Recipe):
    """Stretches of video, a little faster or slower than they were."""

    default_text = "transformers"
    metric = "f1"
    config: StepsRecipeConfig

    @staticmethod
    def shape(settings: StepsSettings, data: Dataset, text: TextShape) -> Shape:
        seconds = [end - start for row in data.train for start, end in row.usable_spans]
        grid = Grid(seconds_per_row=min(2.0, float(np.quantile(seconds, 0.1)) / ROWS_PER_SHORT_STEP))
        listens = settings.transcript and any(data.transcripts.get(row.video) for row in data.train)
        return Shape(data.width, text, grid, WINDOW, listens=listens)

    @staticmethod
    def texts(settings: StepsSettings, data: Dataset) -> list[str]:
        heard = (cue.text for video in by_video(data.train) for cue in remove_markers(data.transcripts.get(video, [])))
        return [*Recipe.texts(settings, data), *(heard if settings.transcript else ())]

    @torch.no_grad()
    def prepare(self, fine_tuning: bool) -> None:
        spoken = self.data.transcripts.values() if self.model.shape.listens else ()
        self.model.text.preload([*self.data.queries, *(cue.text for cues in spoken for cue in remove_markers(cues))])
        self.spans = [
            np.concatenate([self.positions(row, length) for row in rows])
            for rows, length in zip(self.videos, self.lengths)
        ]
        self.visits = [video for video, length in enumerate(self.lengths) for _ in range(math.ceil(length / CROP))]
        if not fine_tuning:
            ridge.fit_scales(self.model.network.matcher, self._examples())
        self.maps = ridge.fit_maps(self.model.network.matcher, self._examples())

    def _examples(self) -> Iterator[ridge.Example]:
        for rows, spans in zip(self.videos, self.spans):
            tokens = self.model.text.tokens([row.query for row in rows for _ in row.usable_spans]).to(self.device)
            features = self.rows(rows[0])
            yield ridge.Example(features, features.new_tensor(spans), self.model.network.sentence(tokens))

    def _speech(self, row: Annotation) -> Tensor:
        cues = self.data.transcripts.get(row.video, [])
        return self.cache.keep(("speech", row.video), lambda: speech_rows(self.model, self.video(row), cues))

    def default_epochs(self) -> int:
        return max(FEWEST_EPOCHS, math.ceil(FEWEST_STEPS / len(self)))

    def __len__(self) -> int:
        return math.ceil(len(self.visits) / self.config.batch_size)

    def plan(self, rng: np.random.Generator) -> list[list[int]]:
        ordered = sorted(rng.permutation(self.visits).tolist(), key=lambda video: min(self.lengths[video], CROP))
        parts = np.array_split(ordered, len(self))
        return [parts[at].tolist() for at in rng.permutation(len(parts))]

    def samples(self, planned: list[int]) -> list[Annotation]:
        return [self.videos[video][0] for video in planned]

    def batch(self, planned: list[int], rng: np.random.Generator) -> StepBatch:
        config = self.config
        edits = [
            augment.edit(self.lengths[at], self.spans[at], CROP, config.cut, config.crop, config.stretch, rng)
            for at in planned
        ]
        length = max(1, round(np.mean([edit.length for edit in edits])))
        rows, speech, targets = [], [], []
        for video, edit in zip(planned, edits):
            taken, first = (
                torch.from_numpy(augment.stretched(edit.kept, length, rng)).to(self.device),
                self.videos[video][0],
            )
            rows.append(self.rows(first).index_select(0, taken))
            speech.append(self._speech(first).index_select(0, taken) * (rng.random() >= config.mute))
            spans = torch.from_numpy(edit.spans * length).float()
            begun = (edit.surviving > 0) & (self.spans[video][:, 0] >= edit.kept[0])
            bumps = torch.exp(-0.5 * ((torch.arange(length) + 0.5 - spans[begun, :1]) / config.blur) ** 2)
            targets.append(
                torch.stack([F.pad(bumps, (0, 0, 0, 1)).amax(0), ridge.coverage(spans, length).amax(0)], dim=1)
            )
        share = torch.from_numpy(rng.random(len(planned)) < config.learned_share).float()
        return StepBatch(
            torch.stack(rows), torch.stack(speech), tuple(map(self.maps, planned)), share, torch.stack(targets)
        )

    def loss(self, batch: StepBatch) -> Tensor:
        logits = self.model.network(batch.rows, batch.speech, batch.maps, batch.share).float()
        weights = logits.new_tensor([5.0, self.config.highlight_weight])
        return F.binary_cross_entropy_with_logits(logits, batch.targets.expand_as(logits), weights)

    def predict(self, rows: Sequence[Annotation]) -> Mapping[str, Any]:
        """Each video's candidate starts, in seconds, and their chances."""
        found = {}
        for name, (first, *_) in by_video(rows).items():
            video = self.video(first)
            found[name] = find_peaks(
                start_chances(self.model, video, self._speech(first)), video.duration, video.changes
            )
        return found

    def _by_threshold(self, found: Mapping[str, Any]) -> list[dict[str, float]]:
        kept = ({name: times[chances >= lowest] for name, (times, chances) in found.items()} for lowest in THRESHOLDS)
        return [score_starts(self.data.val, starts, intervals=False).values for starts in kept]

    def _best_threshold(self, scores: list[dict[str, float]]) -> int:
        # With few videos the curve is ragged, so its best stretch is taken and not its best point.
        return int(np.convolve([one[self.metric] for one in scores], np.ones(5), "same").argmax())

    def score(self, predictions: Mapping[str, Any]) -> dict[str, float]:
        scores = self._by_threshold(predictions)
        return scores[self._best_threshold(scores)]

    def finish(self) -> None:
        best = self._best_threshold(self._by_threshold(self.predict(self.data.val))) if self.data.val else 8
        self.model.calibration = Calibration(threshold=float(THRESHOLDS[best]))
