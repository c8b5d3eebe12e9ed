"""Answering one query while a policy chooses which clips are encoded."""

import zlib
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from feature_extraction import timeline
from feature_extraction.errors import InputError
from feature_extraction.transcript import Transcript
from nlvl.inference.outputs import Answer, Video
from nlvl.inference.windows import WindowedPredictor
from nlvl.models.vslnet_plus import VSLNetPlus
from nlvl.search import Belief, Budget, Policy, SearchContext
from nlvl.search.filling import fill, gap_signals


class BudgetedSearch:
    """Connects a policy to a localizer, for one query on one video.

    Args:
        predictor: Runs the localizer.
        policy: Chooses the clips.
        budget: A fresh one, on the video.
        query: The sentence.
        transcript: The video's words, which cost nothing of the budget.
    """

    def __init__(
        self,
        predictor: WindowedPredictor,
        policy: Policy,
        budget: Budget,
        query: str,
        transcript: Transcript | None = None,
    ) -> None:
        self._predictor = predictor
        self._model = predictor.model
        self._policy = policy
        self._budget = budget
        self._query = query
        self._transcript = transcript
        self._answer_by_clips_left: dict[int, Answer] = {}
        # Only a model that compares clips with the sentence itself can read a preview.
        wants_preview = policy.takes_preview and self._model.spec.text.is_tower and budget.left < budget.num_clips
        self._preview = budget.source.preview() if wants_preview else None

    def run(self) -> Answer:
        """Let the policy search, and answer from the clips that it saw.

        Returns:
            The answer, with the policy's `hops`.

        Raises:
            InputError: If the policy looked at nothing.
        """
        budget = self._budget
        spec = self._model.spec
        has_preview = self._preview is not None
        context = SearchContext(
            budget=budget,
            believe=self._believe,
            match=self._match,
            rng=np.random.default_rng([zlib.crc32(self._query.encode(errors="replace")), budget.num_clips]),
            has_preview=has_preview,
            knows_gaps=spec.budgeted and not spec.zero_shot_only and not has_preview,
        )
        self._policy.run(context)
        hops = [
            timeline.to_seconds(clips + 0.5, budget.num_clips, budget.source.duration).tolist()
            for clips in budget.rounds
        ]
        return replace(self._answer(), hops=hops)

    def _answer(self) -> Answer:
        """The answer from what has been seen, worked out again only after a new look."""
        left = self._budget.left
        if left not in self._answer_by_clips_left:
            self._answer_by_clips_left[left] = next(self._predictor.predict([(self._video_so_far(), [self._query])]))
        return self._answer_by_clips_left[left]

    def _video_so_far(self) -> Video:
        source = self._budget.source
        seen, features, changes = self._budget.so_far()
        if not len(seen) and self._preview is None:
            raise InputError(f"the policy {self._policy.name} must look at a clip before there is an answer")
        filled = fill(seen, features, source.num_clips, self._preview)
        on_grid = self._model.spec.grid.fit(filled, source.duration)
        gaps = None
        if len(seen) < source.num_clips:
            gaps = torch.from_numpy(gap_signals(seen, source.num_clips, len(on_grid)))
        known_changes = changes if changes.any() else None
        return Video(
            torch.from_numpy(on_grid), source.duration, known_changes, gaps, source, transcript=self._transcript
        )

    def _believe(self) -> Belief:
        answer = self._answer()
        return Belief.of(answer.starts, answer.ends, answer.highlight, self._budget.num_clips)

    def _match(self, features: np.ndarray) -> tuple[Tensor, Tensor]:
        network = self._model.network
        if not isinstance(network, VSLNetPlus):
            raise InputError(f"the policy {self._policy.name} reads the ridge match of a vslnet_plus model")
        device = self._model.device
        _, sentence = network.encode_sentences(self._model.text.tokens([self._query]).to(device))
        (matches,) = network.projection.match_clips(torch.from_numpy(features).to(device), sentence)
        return matches.cpu(), sentence.cpu()
