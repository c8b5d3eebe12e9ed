"""The public Python API. Every prediction, in training and evaluation too, is made here."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from feature_extraction import timeline
from feature_extraction.errors import InputError
from feature_extraction.features import Features, read_rows
from nlvl.data.batches import collate
from nlvl.data.records import query_fault
from nlvl.runs import Model
from nlvl.scoring.predictions import Moment
from nlvl.spans import nms

BATCH_SIZE = 64
# A span that the edge of a window may have cut short ranks below a whole one by this much evidence.
CUT_SHORT_PENALTY = 2.0


@dataclass(frozen=True)
class Video:
    """A video's rows, ready for one model to be asked about."""

    rows: Tensor = field(repr=False)
    duration: float


class Answer(NamedTuple):
    """Moments, best first, and how relevant each of `len(highlight)` equal clips of the video is, from 0 to 1."""

    moments: list[Moment]
    highlight: np.ndarray


@dataclass
class _Search:
    """One query on one video, and what its windows have found so far."""

    video: Video
    query: str
    windows_left: int
    highlight: np.ndarray
    spans: list[np.ndarray] = field(default_factory=list)
    evidence: list[np.ndarray] = field(default_factory=list)


class _Look(NamedTuple):
    """One query on one window. `weight` is the window's share in the highlight of each of its rows."""

    search: _Search
    offset: int
    rows: Tensor
    weight: np.ndarray


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


class Localizer:
    """Finds sentences in videos. `encode` a video once, then `locate` in it as often as you like."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @classmethod
    def load(cls, folder: str | Path, device: torch.device | str | None = None) -> Self:
        return cls(Model.load(Path(folder), device or default_device()))

    @property
    def threshold(self) -> float:
        """The score under which `locate` finds no match."""
        return self.model.calibration.threshold if self.model.calibration else 0.0

    def encode(self, features: np.ndarray | str | Path, duration: float | None = None) -> Video:
        """Take a video's features: an array (rows, width), or a .npy, .npz or .pt file.

        `duration`, in seconds, may be left out if the model was trained with `dataset.seconds_per_row` or on a store.
        """
        record = self.model.features
        return self._video(read_rows(features, record.normalize), duration, "features")

    def encode_from(self, features: Features, video: str, duration: float | None = None) -> Video:
        """Take one video of a store, or of any other set of features."""
        self.model.features.require(features.provenance, str(features))
        return self._video(features.read(video), duration or features.duration(video), f"features of {video}")

    def _video(self, rows: np.ndarray, duration: float | None, what: str) -> Video:
        shape = self.model.shape
        if not len(rows) or not np.isfinite(rows).all():
            raise InputError(f"the {what} are empty or not finite")
        if rows.shape[1] != shape.feature_width:
            raise InputError(f"the {what} are {rows.shape[1]} wide, but the model takes {shape.feature_width}")
        duration = len(rows) * (self.model.features.seconds_per_row or 0) if duration is None else duration
        if not 0 < duration < np.inf:
            raise InputError(f"the {what} need a duration: the video's length in seconds")
        return Video(torch.tensor(shape.grid.fit(rows, duration)), float(duration))

    def locate(self, video: Video, query: str, top_k: int = 1, threshold: float | None = None) -> list[Moment]:
        """The best moments, best first. An empty list means no match; `threshold=0` always answers."""
        lowest = self.threshold if threshold is None else threshold
        return [moment for moment in self.answer(video, query, top_k).moments if moment.score >= lowest]

    def answer(self, video: Video, query: str, top_k: int = 5) -> Answer:
        """The best moments, however low they score, and the highlight curve."""
        return next(self.answer_many([(video, [query])], top_k))

    def answer_many(
        self, jobs: Iterable[tuple[Video, Sequence[str]]], top_k: int = 5, batch_size: int = BATCH_SIZE
    ) -> Iterator[Answer]:
        """An answer for each query of each (video, queries), in order. Jobs are read only as they are needed."""
        if top_k < 1 or batch_size < 1:
            raise InputError("top_k and batch_size must be at least 1")
        looks: list[_Look] = []
        for look in self._looks(jobs, batch_size):
            fits = not looks or self.model.network.takes_padding or len(look.rows) == len(looks[0].rows)
            if len(looks) == batch_size or not fits:
                yield from self._run(looks, top_k)
                looks = []
            looks.append(look)
        if looks:
            yield from self._run(looks, top_k)

    def _looks(self, jobs: Iterable[tuple[Video, Sequence[str]]], batch_size: int) -> Iterator[_Look]:
        for video, queries in jobs:
            count = len(video.rows)
            windows = timeline.windows(count, self.model.shape.window or count)
            views = [(offset, video.rows[offset : offset + len(weight)], weight) for offset, weight in windows]
            waiting = iter(queries)
            while group := list(islice(waiting, batch_size)):
                if fault := next(filter(None, map(query_fault, group)), None):
                    raise InputError(fault)
                searches = [_Search(video, query, len(views), np.zeros(count, np.float32)) for query in group]
                yield from (_Look(search, *view) for view in views for search in searches)

    def _run(self, looks: list[_Look], top_k: int) -> Iterator[Answer]:
        """Pass one batch through the network, and answer the searches that it completes."""
        distinct = {id(look.rows): look.rows for look in looks}
        index = {key: place for place, key in enumerate(distinct)}
        tokens = self.model.text.tokens([look.search.query for look in looks])
        batch = collate(list(distinct.values()), [index[id(look.rows)] for look in looks], tokens)
        network = self.model.network
        with torch.inference_mode():
            proposals = network.propose(batch.to(next(network.parameters()).device))
        spans, evidence, highlights = (part.float().cpu().numpy() for part in proposals)
        for look, found, strength, highlight in zip(looks, *nms(spans, evidence, top_k), highlights):
            search, offset, rows, weight = look
            end = offset + len(rows)
            if len(rows) < len(search.highlight):
                cut = ((found[:, 0] < 1) & (offset > 0)) | (
                    (found[:, 1] > len(rows) - 1) & (end < len(search.highlight))
                )
                strength = strength - CUT_SHORT_PENALTY * cut
            search.spans.append(found.astype(np.float64) + offset)
            search.evidence.append(strength)
            search.highlight[offset:end] += highlight[: len(rows)] * weight
            search.windows_left -= 1
            if not search.windows_left:
                yield self._finish(search, top_k)

    def _finish(self, search: _Search, top_k: int) -> Answer:
        spans, evidence = np.concatenate(search.spans), np.concatenate(search.evidence)
        if len(search.spans) > 1:
            (spans,), (evidence,) = nms(spans[None], evidence[None], top_k)
        found = np.isfinite(evidence)
        seconds = timeline.to_seconds(spans[found], len(search.highlight), search.video.duration)
        scores = (self.model.calibration or np.exp)(evidence[found].astype(np.float64))
        moments = [Moment(start, end, score) for (start, end), score in zip(seconds.tolist(), scores.tolist())]
        return Answer(moments, search.highlight.clip(0, 1))
