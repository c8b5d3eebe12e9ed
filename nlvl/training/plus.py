"""Training `vslnet_plus`. The grid, the batch shape and the number of epochs all follow from the data."""

import math
from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from feature_extraction.encoders.devices import to_device
from feature_extraction.timeline import Grid
from nlvl.data.batches import collate
from nlvl.data.records import Annotation
from nlvl.inference.localizer import Localizer
from nlvl.models.network import Shape
from nlvl.models.plus import Handicap, VSLNetPlus
from nlvl.models.queries import TextShape
from nlvl.models.scorer import PlusSettings
from nlvl.training import augment, ridge
from nlvl.training.calibrate import calibrate
from nlvl.training.config import PlusRecipeConfig
from nlvl.training.dataset import Dataset
from nlvl.training.masks import masked
from nlvl.training.plus_loss import PlusBatch, plus_loss
from nlvl.training.recipe import Recipe

# Rows are averaged as long as nine moments in ten still span this many.
ROWS_PER_SHORT_MOMENT = 4
WINDOW_RANGE = (64, 1024)
FEWEST_STEPS, FEWEST_EPOCHS = 500, 7
# Long videos with few moments fill a batch with rows before they fill it with queries.
ROWS_PER_BATCH = 4096
# Averaging scorers helps most on small sets, where it also costs least: a run gets as many as fit this many pairs of
# a query and a row.
WORK, MOST_SCORERS = 16e6, 3
# A moment counts as there if an edit leaves more than the first share, and as gone if it leaves less than the second.
PRESENT, ABSENT = 0.5, 0.1
# Negative queries come from the video's own removed moments, where it has any, this often.
OWN_NEGATIVES = 0.5
OTHER_SENTENCES = 96
LEARNED_SHARE = 0.5
# On fewer moments than this, a match that is learned by gradient only spoils a video-text encoder's own.
FEW_MOMENTS = 4000


class _Video(NamedTuple):
    """A training video, or as much of its annotation as fits a batch."""

    number: int
    queries: list[str]  # one per moment
    spans: np.ndarray  # (moments, 2) row positions


class PlusRecipe(Recipe):
    """Each video once an epoch, freshly edited, with all its queries and some that do not happen in it."""

    default_text = "transformers"
    config: PlusRecipeConfig

    @staticmethod
    def shape(settings: PlusSettings, data: Dataset, text: TextShape) -> Shape:
        seconds = np.array([end - start for row in data.train for start, end in row.usable_spans])
        durations = {row.video: row.duration or 0 for row in data.train}
        native = np.median([duration / data.num_clips[video] for video, duration in durations.items()])
        # The last term keeps nearly every moment within half of the largest window.
        coarsest = np.quantile(seconds, 0.1) / ROWS_PER_SHORT_MOMENT, np.quantile(seconds, 0.99) * 2 / WINDOW_RANGE[1]
        grid = Grid(seconds_per_row=float(max(native, *coarsest)))
        rows = {video: grid.num_clips(data.num_clips[video], duration) for video, duration in durations.items()}
        longest = max(np.ptp(Recipe.positions(row, rows[row.video]), axis=1).max() for row in data.train)
        window = int(np.clip(max(rows.values()), *WINDOW_RANGE))
        longest = min(window, max(WINDOW_RANGE[0], math.ceil(1.25 * longest)))
        queries = max(FEWEST_STEPS * PlusRecipeConfig.batch_size, FEWEST_EPOCHS * len(data.train))
        work = queries * np.mean([min(rows[row.video], window) for row in data.train])
        scorers = settings.scorers or int(np.clip(round(WORK / work), 1, MOST_SCORERS))
        frugal = text.kind == "tower" and len(data.train) < FEW_MOMENTS
        return Shape(data.width, text, grid, window, longest, scorers, frugal=frugal)

    @property
    def network(self) -> VSLNetPlus:
        return cast(VSLNetPlus, self.model.network)

    @torch.no_grad()
    def prepare(self, fine_tuning: bool) -> None:
        self.whole = [self._moments(index, rows) for index, rows in enumerate(self.videos)]
        self.sentences = sorted({row.query for row in self.data.train})
        self.happening = [set(video.queries) for video in self.whole]
        self.parts = [part for video in self.whole for part in self._split(video)]
        if not fine_tuning:
            ridge.fit_scales(self.network.matcher, self._examples())
        self.maps = ridge.fit_maps(self.network.matcher, self._examples())

    def _moments(self, index: int, rows: list[Annotation]) -> _Video:
        spans = [self.positions(row, self.lengths[index]) for row in rows]
        return _Video(index, [row.query for row, own in zip(rows, spans) for _ in own], np.concatenate(spans))

    def _split(self, video: _Video) -> Iterator[_Video]:
        """A long video is visited once per window's worth of rows, and a busy one once per batch of its queries."""
        distinct = {query: number for number, query in enumerate(dict.fromkeys(video.queries))}
        visits = math.ceil(self.lengths[video.number] / self._window)
        groups = math.ceil(len(distinct) / visits / self.config.batch_size)
        for group in range(groups):
            chosen = [at for at, query in enumerate(video.queries) if distinct[query] % groups == group]
            yield from [_Video(video.number, [video.queries[at] for at in chosen], video.spans[chosen])] * visits

    @property
    def _window(self) -> int:
        return self.model.shape.window or WINDOW_RANGE[1]

    def _examples(self) -> Iterator[ridge.Example]:
        for video in tqdm(self.whole, "Fitting the closed-form match", delay=2, leave=False, disable=None):
            rows = self.rows(self.videos[video.number][0])
            sentences = self.network.sentence(self.model.text.tokens(video.queries).to(rows.device))
            yield ridge.Example(rows * (not self.network.settings.blind), rows.new_tensor(video.spans), sentences)

    def default_epochs(self) -> int:
        return max(FEWEST_EPOCHS, math.ceil(FEWEST_STEPS / len(self)))

    def __len__(self) -> int:
        moments = sum(len(video.queries) for video in self.whole)
        rows = sum(min(self.lengths[part.number], self._window) for part in self.parts)
        return min(len(self.parts), math.ceil(max(moments / self.config.batch_size, rows / ROWS_PER_BATCH)))

    def plan(self, rng: np.random.Generator) -> list[list[tuple[_Video, augment.Edit]]]:
        chances = self.config.cut, self.config.crop, self.config.stretch
        edits = [
            (part, augment.edit(self.lengths[part.number], part.spans, self._window, *chances, rng))
            for part in self.parts
        ]
        edits.sort(key=lambda pair: pair[1].length)
        # Cut the list where the moments so far pass each multiple of a batch, leaving no batch without a video.
        moments = np.cumsum([1 + (edit.surviving > PRESENT).sum() for _, edit in edits])
        count = len(self)
        steps = np.arange(count + 1)
        cuts = np.searchsorted(moments, steps * moments[-1] / count, side="right")
        cuts = np.minimum(np.maximum.accumulate(cuts - steps), len(edits) - count) + steps
        return [edits[cuts[step] : cuts[step + 1]] for step in rng.permutation(count)]

    def samples(self, planned: list[tuple[_Video, augment.Edit]]) -> list[Annotation]:
        return [row for part, _ in planned for row in self.videos[part.number] if row.query in part.queries]

    def batch(self, edits: list[tuple[_Video, augment.Edit]], rng: np.random.Generator) -> PlusBatch:
        # Stretching every video of a batch to one length leaves nothing to pad.
        length = max(1, round(np.mean([edit.length for _, edit in edits])))
        length = length if length < 64 else round(length / 16) * 16
        videos, video_of, queries, moments = [], [], [], []
        for place, (video, edit) in enumerate(edits):
            videos.append(self._take(video.number, augment.stretched(edit.kept, length, rng)))
            for query, spans in self._questions(video, edit, rng).items():
                video_of.append(place)
                queries.append(query)
                moments.append(spans)
        gaps: tuple[Tensor, ...] = ()
        if self.model.shape.budgeted:
            videos, gaps = zip(*(masked(rows, rng) for rows in videos))  # type: ignore[assignment]
        padded = np.zeros((len(queries), max(1, *map(len, moments)), 2), np.float32)
        for own, spans in zip(padded, moments):
            own[: len(spans)] = np.reshape(spans, (-1, 2)) * length
        others = (self.sentences[at] for at in rng.integers(len(self.sentences), size=OTHER_SENTENCES))
        distinct = {query: at for at, query in enumerate(dict.fromkeys([*queries, *others]))}
        return PlusBatch(
            collate(videos, video_of, self.model.text.tokens(queries), torch.from_numpy(padded), gaps),
            Handicap(
                tuple(self.maps(video.number) for video, _ in edits),
                torch.stack([self._noise(length, rng) for _ in edits]),
                torch.from_numpy(rng.random((self.model.shape.scorers, len(queries))) < LEARNED_SHARE),
            ),
            self.model.text.tokens(list(distinct)),
            torch.tensor([distinct[query] for query in queries]),
        )

    def _take(self, index: int, chosen: np.ndarray) -> Tensor:
        rows = self.rows(self.videos[index][0])
        return rows.index_select(0, to_device(torch.from_numpy(chosen % len(rows)), rows.device))

    def _noise(self, length: int, rng: np.random.Generator) -> Tensor:
        """A faint stretch of some other video."""
        index = int(rng.integers(len(self.videos)))
        rows = self._take(index, np.arange(length) + rng.integers(self.lengths[index]))
        return self.network.matcher.standardize(rows)[0].mul_(rng.uniform(0, self.config.mix))

    def _questions(self, video: _Video, edit: augment.Edit, rng: np.random.Generator) -> dict[str, list[np.ndarray]]:
        """Queries for an edited video, each with its moments: none, if it does not happen."""
        asked: dict[str, list[np.ndarray]] = {}
        for query, span, share in zip(video.queries, edit.spans, edit.surviving):
            if share > PRESENT:
                asked.setdefault(query, []).append(span)
        visible = {query for query, share in zip(video.queries, edit.surviving) if share > ABSENT}
        removed = [query for query in video.queries if query not in visible]
        for _ in range(max(not asked, int(len(asked) * self.config.negatives + rng.random()))):
            if removed and rng.random() < OWN_NEGATIVES:
                asked[removed.pop(rng.integers(len(removed)))] = []
            elif (query := self.sentences[rng.integers(len(self.sentences))]) not in self.happening[video.number]:
                asked[query] = []
        return asked or {video.queries[0]: [edit.spans[0]] if edit.surviving[0] > ABSENT else []}

    def loss(self, batch: PlusBatch) -> Tensor:
        return plus_loss(self.network, batch, self.config)

    def finish(self) -> None:
        self.model.calibration = calibrate(Localizer(self.model), self.data.val, self.video, self.sentences)
