"""The Python API for chapters."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from feature_extraction import timeline
from feature_extraction.encoders import DEFAULT, build_encoder
from feature_extraction.encoders.devices import choose_device
from feature_extraction.encoders.protocol import Encoder, EncoderOptions
from feature_extraction.errors import InputError
from nlvl.chapters.change_points import change_points
from nlvl.chapters.formats import Chapter
from nlvl.chapters.markers import headline, hide_markers
from nlvl.chapters.peaks import peaks
from nlvl.chapters.sampling import sample_span
from nlvl.data.feature_record import FeatureRecord
from nlvl.data.subtitles import Cue, read_subtitles
from nlvl.inference.model_folder import Model
from nlvl.inference.outputs import Video
from nlvl.inference.video_loader import AnyVideo, Reader
from nlvl.scoring.boundaries import EDGE_SECONDS
from nlvl.text.vocabulary import Vocabulary

CLIPS_PER_BATCH, CUES_PER_BATCH = 64, 256
CHANGE_GRID = timeline.Grid(seconds_per_row=2.0)


@torch.no_grad()
def speech_rows(model: Model, video: Video, cues: Sequence[Cue]) -> Tensor:
    """(rows, text width): what is being said during each row, with spoken step numbers hidden."""
    speech = torch.zeros(len(video.features), model.shape.text.width, device=model.device)
    heard = hide_markers(cues) if model.shape.listens else []
    for first in range(0, len(heard), CUES_PER_BATCH):
        part = heard[first : first + CUES_PER_BATCH]
        vectors = model.network.sentence(model.text.tokens([cue.text for cue in part]).to(model.device))
        spans = timeline.to_clips(np.array([cue[:2] for cue in part]), len(speech), video.duration).round().astype(int)
        for (start, end), vector in zip(spans.tolist(), vectors):
            speech[start : max(end, start + 1)] += vector
    return speech


@torch.no_grad()
def start_chances(model: Model, video: Video, speech: Tensor) -> np.ndarray:
    """For each row, how likely a step is to start there."""
    rows = video.features.to(model.device)
    chances = np.zeros(len(rows))
    for first, weight in timeline.windows(len(rows), model.shape.window or len(rows)):
        part = slice(first, first + len(weight))
        logits = model.network(rows[None, part], speech[None, part])
        chances[part] += logits[:, 0, :, 0].sigmoid().mean(dim=0).cpu().numpy() * weight
    return chances


@torch.no_grad()
def write_captions(model: Model, clips: Sequence[Tensor], beam: int | None = None) -> list[str]:
    assert isinstance(model.text, Vocabulary)
    sentences = []
    for first in range(0, len(clips), CLIPS_PER_BATCH):
        batch = torch.stack(list(clips[first : first + CLIPS_PER_BATCH])).to(model.device)
        sentences += model.network.decode(batch, beam or model.network.settings.beam)
    return model.text.sentences(sentences)


class Chapterer(Reader):
    """Splits a video into contiguous, titled steps. Without a model, `reader` says what the rows are."""

    def __init__(
        self, steps: Model | None = None, captioner: Model | None = None, reader: Reader | None = None
    ) -> None:
        self.steps, self.captioner = steps and steps.require("steps"), captioner and captioner.require("captions")
        first, *others = [Reader.of(model) for model in (steps, captioner) if model] + ([reader] if reader else [])
        if not all(map(first.agrees, others)):
            raise InputError("the models were trained on different features, and must share them")
        # Rows stay as they are, since each part has a grid of its own.
        super().__init__(first.record, first.encoder, first.width)

    @classmethod
    def load(
        cls,
        steps: str | Path | None = None,
        captioner: str | Path | None = None,
        encoder: str | Callable[[], Encoder] = DEFAULT,
        device: torch.device | str | None = None,
        weights: str | None = None,
    ) -> Self:
        """Runs of `experiment=steps` and `experiment=captions`. With neither, a video goes through `encoder`."""
        place = choose_device(device)
        first, second = (Model.load(Path(folder), place, weights) if folder else None for folder in (steps, captioner))
        build = (
            partial(build_encoder, encoder, EncoderOptions(weights, device=str(place)))
            if isinstance(encoder, str)
            else encoder
        )
        return cls(first, second, Reader(FeatureRecord(), cache(build)))

    def starts(self, video: Video, cues: Sequence[Cue] = ()) -> np.ndarray:
        """The seconds at which steps begin, but for any at the very start."""
        if self.steps:
            fitted = _on_grid(video, self.steps.shape.grid)
            times, heights = peaks(
                start_chances(self.steps, fitted, speech_rows(self.steps, fitted, cues)), video.duration, video.changes
            )
            times = times[heights >= (self.steps.calibration.threshold if self.steps.calibration else 0)]
        else:
            times = change_points(_on_grid(video, CHANGE_GRID).features.numpy(), video.duration, video.changes)
        return np.unique(times[(times > EDGE_SECONDS) & (times < video.duration - EDGE_SECONDS)])

    def chapters(
        self, video: AnyVideo, transcript: str | Path | Sequence[Cue] | None = None, beam: int | None = None
    ) -> list[Chapter]:
        """Titles are the captioner's, or else the first words spoken, or else numbers."""
        cues = transcript or []
        if isinstance(cues, str | Path):
            cues = read_subtitles(Path(cues))
        video = _on_grid(self.whole(video), self.grid)
        edges = [0.0, *self.starts(video, cues).round(3).tolist(), video.duration]
        spans = np.array([edges[:-1], edges[1:]]).T
        if self.captioner:
            positions, frames = (
                timeline.to_clips(spans, len(video.features), video.duration),
                self.captioner.network.settings.frames,
            )
            titles = write_captions(
                self.captioner, [sample_span(video.features, span, frames) for span in positions], beam
            )
        else:
            said: list[list[str]] = [[] for _ in spans]
            for cue in hide_markers(cues):
                said[bisect_right(edges, (cue.start + cue.end) / 2, 1, len(spans)) - 1].append(cue.text)
            titles = [headline(" ".join(texts)) for texts in said]
        return [Chapter(edges[at], edges[at + 1], title or f"Step {at + 1}") for at, title in enumerate(titles)]


def _on_grid(video: Video, grid: timeline.Grid) -> Video:
    rows = (
        video.source.fetch(np.arange(video.source.num_clips)).features if video.source else video.features.cpu().numpy()
    )
    return replace(video, features=torch.from_numpy(grid.fit(rows, video.duration)))
