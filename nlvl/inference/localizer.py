"""The public Python API. Every prediction, in training and evaluation too, is made here."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import torch

from feature_extraction import timeline
from feature_extraction.encoders import DEFAULT, build_encoder
from feature_extraction.encoders.devices import choose_device
from feature_extraction.encoders.protocol import Encoder, EncoderOptions
from feature_extraction.errors import InputError
from nlvl.data.amount import Amount, parse_amount
from nlvl.data.queries import validate_query
from nlvl.inference.model_folder import Model
from nlvl.inference.outputs import Answer, Moments, Video
from nlvl.inference.video_loader import AnyVideo, Reader
from nlvl.inference.windows import Answering
from nlvl.search import choose_policy
from nlvl.search.budget import Belief, Budget, Errand
from nlvl.search.filling import fill, gap_cues

BATCH_SIZE = 64
# The IoU that two moments may have: in the benchmarks' rankings, and where they should be separate occurrences.
RANKED_OVERLAP, DISTINCT_OVERLAP = 0.5, 0.0

Device = torch.device | str | None


class Localizer(Reader):
    """Finds sentences in videos. `encode` a video once, then `locate` in it as often as you like."""

    def __init__(self, model: Model) -> None:
        self.model = model
        super().__init__(**vars(Reader.of(model)))

    @classmethod
    def load(cls, folder: str | Path, device: Device = None, weights: str | None = None) -> Self:
        """A trained model. `weights` says where its video encoder's weights are now, if they have moved."""
        return cls(Model.load(Path(folder), choose_device(device), weights).require("locate"))

    @classmethod
    def zero_shot(cls, encoder: str | Encoder = DEFAULT, device: Device = None) -> Self:
        """No training: sentences are compared with frames by a video-text encoder."""
        device = choose_device(device)
        built = build_encoder(encoder, EncoderOptions(device=str(device))) if isinstance(encoder, str) else encoder
        return cls(Model.zero_shot(built, device))

    @property
    def threshold(self) -> float:
        """The score under which `locate` finds no match."""
        return self.model.calibration.threshold if self.model.calibration else 0.0

    def _partial(self, budget: Budget, preview: np.ndarray | None) -> Video:
        """The video as far as `budget` has seen it."""
        source, (seen, rows, changes) = budget.source, budget.so_far()
        filled = self.model.shape.grid.fit(fill(seen, rows, source.num_clips, preview), source.duration)
        gaps = (
            None if len(seen) == source.num_clips else torch.from_numpy(gap_cues(seen, source.num_clips, len(filled)))
        )
        return Video(torch.from_numpy(filled), source.duration, changes if changes.any() else None, gaps, source)

    def locate(
        self,
        video: AnyVideo,
        query: str,
        top_k: int = 1,
        threshold: float | None = None,
        policy: str | None = None,
        budget: Amount | None = None,
    ) -> Moments:
        """Moments that do not overlap, best first. An empty list means no match; `threshold=0` always answers."""
        lowest = self.threshold if threshold is None else threshold
        answer = self.answer(video, query, top_k, policy, budget, DISTINCT_OVERLAP)
        return Moments((moment for moment in answer.moments if moment.score >= lowest), answer)

    def answer(
        self,
        video: AnyVideo,
        query: str,
        top_k: int = 5,
        policy: str | None = None,
        budget: Amount | None = None,
        overlap: float = RANKED_OVERLAP,
    ) -> Answer:
        """The best moments, however low they score, and the curves behind them."""
        return next(self.answer_many([(video, [query])], top_k, policy=policy, budget=budget, overlap=overlap))

    def answer_many(
        self,
        jobs: Iterable[tuple[AnyVideo, str | Sequence[str]]],
        top_k: int = 5,
        batch_size: int = BATCH_SIZE,
        policy: str | None = None,
        budget: Amount | None = None,
        overlap: float = RANKED_OVERLAP,
    ) -> Iterator[Answer]:
        """An answer for each query of each (video, queries), in order. Jobs are read only as they are needed."""
        answering = Answering(self.model, top_k, batch_size, overlap)
        checked = ((video, _checked(queries)) for video, queries in jobs)
        if policy is None and budget is None:
            return answering((self.whole(video), queries) for video, queries in checked)
        if budget is None:
            raise InputError(f"the policy {policy} needs a budget: a share of the clips such as 0.1, or a number")
        parse_amount(budget)
        choose_policy(policy, self.model.policies)
        sources = ((self.source(video), queries) for video, queries in checked)
        return (
            self._search(answering, Budget(source, budget), policy, query) for source, qs in sources for query in qs
        )

    def _search(self, answering: Answering, budget: Budget, name: str | None, query: str) -> Answer:
        model, source, policy = self.model, budget.source, choose_policy(name, self.model.policies)
        # Only a model that compares rows with the sentence itself can read a preview.
        wanted = policy.takes_preview and model.shape.text.kind == "tower" and budget.left < source.num_clips
        preview = source.preview() if wanted else None
        latest: dict[int, Answer] = {}

        def answer() -> Answer:
            if budget.left not in latest:
                latest[budget.left] = next(answering([(self._partial(budget, preview), [query])]))
            return latest[budget.left]

        def believe() -> Belief:
            now = answer()
            return Belief.of(now.starts, now.ends, now.highlight, source.num_clips)

        rng = np.random.default_rng([zlib.crc32(query.encode(errors="replace")), source.num_clips])
        policy.run(
            Errand(
                budget,
                believe,
                lambda rows: self._observe(rows, query),
                rng,
                preview is not None,
                model.shape.budgeted and not model.shape.zero_shot_only and preview is None,
            )
        )
        hops = [timeline.to_seconds(clips + 0.5, source.num_clips, source.duration).tolist() for clips in budget.rounds]
        return replace(answer(), hops=hops)

    def _observe(self, rows: np.ndarray, query: str) -> tuple[torch.Tensor, torch.Tensor]:
        network, device = self.model.network, self.model.device
        _, sentence = network.sentences(self.model.text.tokens([query]).to(device))
        return network.matcher.observe(torch.from_numpy(rows).to(device), sentence)[0].cpu(), sentence.cpu()


def _checked(queries: str | Sequence[str]) -> list[str]:
    """One sentence or several, as a list."""
    listed = list(queries) if isinstance(queries, Iterable) and not isinstance(queries, str) else [queries]
    return [validate_query(query) for query in listed]
