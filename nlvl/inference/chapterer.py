"""The Python API for chapters."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import torch

from feature_extraction import timeline
from feature_extraction.encoders import DEFAULT, build_encoder
from feature_extraction.encoders.devices import choose_device
from feature_extraction.encoders.protocol import Encoder, EncoderOptions
from feature_extraction.errors import InputError
from feature_extraction.features import Features
from feature_extraction.sources import ClipSource
from feature_extraction.transcript import Cue
from nlvl.chapters.change_points import change_points
from nlvl.chapters.formats import Chapter
from nlvl.chapters.markers import headline, remove_markers
from nlvl.chapters.peaks import find_peaks
from nlvl.chapters.sampling import sample_span
from nlvl.data.feature_record import FeatureRecord
from nlvl.data.subtitles import read_subtitles
from nlvl.inference.captioning import write_captions
from nlvl.inference.model import Model
from nlvl.inference.model_folder import load_model
from nlvl.inference.outputs import Video
from nlvl.inference.step_starts import speech_features, start_probs
from nlvl.inference.video_loader import AnyVideo, VideoLoader
from nlvl.models.base import Network
from nlvl.models.s2vt import S2VT
from nlvl.models.step_boundaries import StepNetwork
from nlvl.scoring.boundaries import EDGE_SECONDS

CHANGE_POINT_GRID = timeline.Grid(seconds_per_row=2.0)
# A chapter starts at a whole millisecond.
DECIMALS = 3


class Chapterer:
    """Splits a video into contiguous, titled steps. Get one from `load`.

    Args:
        steps: A boundary model. Without one, steps start at the features' change points.
        captioner: A model that writes the titles.
        loader: Says what the features are, where there is no model to.

    Raises:
        InputError: If a model is one for another task, or they do not all take the same features.
    """

    def __init__(
        self,
        steps: Model[Network] | None = None,
        captioner: Model[Network] | None = None,
        loader: VideoLoader | None = None,
    ) -> None:
        self.steps = steps.require(StepNetwork) if steps else None
        self.captioner = captioner.require(S2VT) if captioner else None
        loaders = [VideoLoader.of(model) for model in (steps, captioner) if model]
        if loader:
            loaders.append(loader)
        if not all(map(loaders[0].is_compatible, loaders[1:])):
            raise InputError("the models were trained on different features, and must share them")
        # Videos are loaded at their own resolution, since each model has a grid of its own.
        self.loader = replace(loaders[0], grid=timeline.Grid())

    @classmethod
    def load(
        cls,
        steps: str | Path | None = None,
        captioner: str | Path | None = None,
        encoder: str | Callable[[], Encoder] = DEFAULT,
        device: torch.device | str | None = None,
        weights: str | None = None,
    ) -> Self:
        """Load any trained models.

        Args:
            steps: A run of `experiment=steps`.
            captioner: A run of `experiment=captions`.
            encoder: What encodes a video if there is neither: a name, or a function that gives the encoder.
            device: Where to run. By default a GPU, if there is one.
            weights: Where the video encoder's weights are.

        Returns:
            The chapterer.

        Raises:
            InputError: If a folder cannot be loaded, or the two models take different features.
        """
        device = choose_device(device)
        if isinstance(encoder, str):
            encoder = partial(build_encoder, encoder, EncoderOptions(weights, device=str(device)))
        return cls(
            load_model(Path(steps), device, weights) if steps else None,
            load_model(Path(captioner), device, weights) if captioner else None,
            VideoLoader(FeatureRecord(), cache(encoder)),
        )

    def encode(self, features: np.ndarray | str | Path, duration: float | None = None, trust: bool = False) -> Video:
        """Encode a video file, or take a video's features, as `Localizer.encode` does.

        Args:
            features: A video file; or an array (clips, D), or a file of one.
            duration: The seconds that the features cover.
            trust: Do not check the features' kind and rate.

        Returns:
            The video.
        """
        return self.loader.encode(features, duration, trust)

    def encode_from(self, features: Features, video: str, duration: float | None = None, trust: bool = False) -> Video:
        """Take one video of a set of features, as `Localizer.encode_from` does.

        Args:
            features: The set.
            video: The video's id in it.
            duration: Its length in seconds.
            trust: Do not check the features' kind and rate.

        Returns:
            The video.
        """
        return self.loader.encode_from(features, video, duration, trust)

    def open(self, file: str | Path) -> ClipSource:
        """Open a video file without encoding any of it.

        Args:
            file: The video.

        Returns:
            Its clips on demand.
        """
        return self.loader.open(file)

    def starts(self, video: Video, cues: Sequence[Cue] = ()) -> np.ndarray:
        """Find where steps begin.

        Args:
            video: What `encode` gave.
            cues: Its transcript, for a boundary model that was trained with transcripts.

        Returns:
            The seconds, in order, but for any at the very start or end.
        """
        if self.steps:
            times = _predicted_starts(self.steps, video, cues)
        else:
            times = change_points(_on_grid(video, CHANGE_POINT_GRID).features.numpy(), video.duration, video.changes)
        return np.unique(times[(times > EDGE_SECONDS) & (times < video.duration - EDGE_SECONDS)])

    def chapters(
        self, video: AnyVideo, transcript: str | Path | Sequence[Cue] | None = None, beam: int | None = None
    ) -> list[Chapter]:
        """Split a video into chapters.

        Args:
            video: What `encode` or `open` gave, or a file's path.
            transcript: An SRT or WebVTT file, or its cues.
            beam: The width of the captioner's beam search.

        Returns:
            Chapters that cover the video. Titles are the captioner's, or else the first words spoken, or else numbers.

        Raises:
            InputError: If the video or the transcript cannot be read.
        """
        cues = transcript or []
        if isinstance(cues, str | Path):
            cues = read_subtitles(Path(cues))
        video = _on_grid(self.loader.to_video(video), self.loader.grid)
        edges = [0.0, *self.starts(video, cues).round(DECIMALS).tolist(), video.duration]
        titles = _captions(self.captioner, video, edges, beam) if self.captioner else _first_words(cues, edges)
        return [
            Chapter(start, end, title or f"Step {number}")
            for number, ((start, end), title) in enumerate(zip(pairwise(edges), titles), 1)
        ]


def _on_grid(video: Video, grid: timeline.Grid) -> Video:
    if video.source:
        features = video.source.fetch(np.arange(video.source.num_clips)).features
    else:
        features = video.features.cpu().numpy()
    return replace(video, features=torch.from_numpy(grid.fit(features, video.duration)))


def _predicted_starts(model: Model[StepNetwork], video: Video, cues: Sequence[Cue]) -> np.ndarray:
    video = _on_grid(video, model.spec.grid)
    speech = speech_features(
        video, cues if model.spec.use_transcript else (), model.text, model.network.sentence_vector
    )
    times, heights = find_peaks(start_probs(model.network, video, speech), video.duration, video.changes)
    return times[heights >= model.calibration.threshold] if model.calibration else times


def _captions(model: Model[S2VT], video: Video, edges: list[float], beam: int | None) -> list[str]:
    spans = timeline.to_clips(np.array(list(pairwise(edges))), len(video.features), video.duration)
    moments = [sample_span(video.features, span, model.network.settings.frames) for span in spans]
    return write_captions(model, moments, beam)


def _first_words(cues: Sequence[Cue], edges: list[float]) -> list[str]:
    """Each chapter's first sentence. A cue belongs to the chapter in which its middle lies."""
    inner_edges = edges[1:-1]
    texts_by_chapter: list[list[str]] = [[] for _ in pairwise(edges)]
    for cue in remove_markers(cues):
        texts_by_chapter[bisect_right(inner_edges, (cue.start + cue.end) / 2)].append(cue.text)
    return [headline(" ".join(texts)) for texts in texts_by_chapter]
