"""From a network's proposals, window by window, to moments in seconds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from feature_extraction import cuts, timeline
from feature_extraction.errors import InputError
from nlvl.data.batches import collate
from nlvl.inference.model_folder import Model
from nlvl.inference.outputs import Answer, Video
from nlvl.scoring.predictions import Moment
from nlvl.spans import disjoint, nms

# A span that the edge of a window may have cut short ranks below a whole one by this much evidence.
CUT_SHORT_PENALTY = 2.0
# Separate occurrences may be proposed with this much overlap. They are trimmed once their boundaries are final.
NEIGHBOUR_IOU = 0.05
NEIGHBOUR_CONTAINMENT = 0.25


@dataclass
class _Question:
    """One query on one video, and what its windows have found so far."""

    video: Video
    query: str
    windows_left: int
    highlight: np.ndarray
    bounds: np.ndarray  # (rows, 2), in proportion to the chance of a start and of an end
    spans: list[np.ndarray] = field(default_factory=list)
    evidence: list[np.ndarray] = field(default_factory=list)


class _Window(NamedTuple):
    offset: int
    rows: Tensor
    gaps: Tensor | None
    weight: np.ndarray  # its share in the curves at each of its rows


class Answering:
    """Keeps `top_k` moments per query, no two with an IoU above `overlap`. At zero, no two share an instant."""

    def __init__(self, model: Model, top_k: int, batch_size: int, overlap: float) -> None:
        if top_k < 1 or batch_size < 1:
            raise InputError("top_k and batch_size must be at least 1")
        self.model, self.top_k, self.batch_size, self.overlap = model, top_k, batch_size, overlap

    def __call__(self, jobs: Iterable[tuple[Video, Sequence[str]]]) -> Iterator[Answer]:
        looks: list[tuple[_Question, _Window]] = []
        for question, window in self._looks(jobs):
            fits = not looks or self.model.network.takes_padding or len(window.rows) == len(looks[0][1].rows)
            if len(looks) == self.batch_size or not fits:
                yield from self._run(looks)
                looks = []
            looks.append((question, window))
        if looks:
            yield from self._run(looks)

    def _looks(self, jobs: Iterable[tuple[Video, Sequence[str]]]) -> Iterator[tuple[_Question, _Window]]:
        for video, queries in jobs:
            count, windows = len(video.features), []
            for offset, weight in timeline.windows(count, self.model.shape.window or count):
                part = slice(offset, offset + len(weight))
                windows.append(
                    _Window(offset, video.features[part], None if video.gaps is None else video.gaps[part], weight)
                )
            waiting = iter(queries)
            while group := list(islice(waiting, self.batch_size)):
                questions = [
                    _Question(video, query, len(windows), np.zeros(count, np.float32), np.zeros((count, 2)))
                    for query in group
                ]
                yield from ((question, window) for window in windows for question in questions)

    def _run(self, looks: list[tuple[_Question, _Window]]) -> Iterator[Answer]:
        """Pass one batch through the network, and answer the questions that it completes."""
        distinct = {id(window): window for _, window in looks}
        index = {key: place for place, key in enumerate(distinct)}
        batch = collate(
            [window.rows for window in distinct.values()],
            [index[id(window)] for _, window in looks],
            self.model.text.tokens([question.query for question, _ in looks]),
            gaps=[window.gaps for window in distinct.values()],
        )
        network = self.model.network
        with torch.inference_mode():
            proposals = network.propose(batch.to(self.model.device))
        spans, evidence, *curves = (part.float().cpu().numpy() for part in proposals)
        kept = self._suppress(spans, evidence)
        for (question, window), found, strength, highlight, bounds in zip(looks, *kept, *curves):
            first, count, whole = window.offset, len(window.rows), len(question.highlight)
            question.highlight[first : first + count] += highlight[:count] * window.weight
            share = window.weight * np.exp(np.clip(float(strength[0]), -300, 300))
            question.bounds[first : first + count] += bounds[:count] * share[:, None]
            if count < whole:
                cut = ((found[:, 0] < 1) & (first > 0)) | ((found[:, 1] > count - 1) & (first + count < whole))
                strength = strength - CUT_SHORT_PENALTY * cut
            question.spans.append(found.astype(np.float64) + first)
            question.evidence.append(strength)
            question.windows_left -= 1
            if not question.windows_left:
                yield self._finish(question)

    def _suppress(self, spans: np.ndarray, evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.overlap:
            return nms(spans, evidence, self.top_k, self.overlap)
        return nms(spans, evidence, self.top_k, NEIGHBOUR_IOU, NEIGHBOUR_CONTAINMENT)

    def _finish(self, question: _Question) -> Answer:
        video, spans, evidence = question.video, np.concatenate(question.spans), np.concatenate(question.evidence)
        if len(question.spans) > 1:
            (spans,), (evidence,) = self._suppress(spans[None], evidence[None])
        found = np.isfinite(evidence)
        seconds = timeline.to_seconds(spans[found], len(video.features), video.duration)
        if video.changes is not None:
            seconds = cuts.snap(seconds, video.changes, video.duration)
        if not self.overlap:
            seconds = disjoint(seconds)
        scores = (self.model.calibration or np.exp)(evidence[found].astype(np.float64))
        scored = zip(seconds.tolist(), scores.tolist())
        moments = [Moment(start, end, score) for (start, end), score in scored if start < end]
        starts, ends = (question.bounds / question.bounds.sum(axis=0)).T
        clips = video.source.num_clips if video.source else len(video.features)
        return Answer(
            moments, question.highlight.clip(0, 1), starts, ends, question.query, video.duration, clips, video.origin
        )
