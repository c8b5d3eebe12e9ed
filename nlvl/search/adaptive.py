"""The default policy: cover the video, then look wherever the localizer is least sure."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nlvl.search.budget import Belief, Errand
from nlvl.search.filling import distances, even


@dataclass(frozen=True)
class Adaptive:
    """A clip is worth seeing if it is as likely inside the moment as not, and far from any that was seen.

    That one rule first follows the evidence, since a likely place is in doubt, and then bisects the boundaries.
    """

    takes_preview: ClassVar[bool] = True
    cover: float = 0.45  # the share of the budget spent evenly, where there is no preview
    rounds: int = 7
    boldness: float = 0.5  # below 1, long shots count for more than the localizer says
    curiosity: float = 0.1  # the weight of the highlight, which also shows places that rank second
    sure: float = 0.02  # stop when fewer than this share of the moment's clips are expected to be misjudged
    largest_round: int = 16  # where there is a preview

    def run(self, errand: Errand) -> None:
        budget = errand.budget
        if budget.left == budget.count:
            budget.look(range(budget.count))
            return
        if not errand.previewed:
            budget.look(even(budget.count, math.ceil(self.cover * budget.left)))
        size = math.ceil(budget.left / self.rounds)
        size = min(size, self.largest_round) if errand.previewed else size
        while budget.left:
            belief = errand.believe()
            doubt = np.minimum(belief.inside, 1 - belief.inside)[~budget.seen].sum()
            if budget.rounds and doubt < self.sure * belief.inside.sum():
                return
            budget.look(self._choose(belief, budget.seen, min(size, budget.left)))

    def _choose(self, belief: Belief, seen: np.ndarray, clips: int) -> list[int]:
        places = np.arange(len(seen))
        worth = (
            belief.inside * (1 - belief.inside) + self.curiosity * belief.highlight * (1 - belief.inside) + 1e-9
        ) ** self.boldness
        far = distances(np.flatnonzero(seen), len(seen)) if seen.any() else np.full(len(seen), len(seen))
        # A clip tells of its neighbours only as far as the moment is long.
        far = np.minimum(far, max(2, belief.inside.sum()))
        chosen = []
        for _ in range(clips):
            chosen.append(int((worth * far).argmax()))
            far = np.minimum(far, np.abs(places - chosen[-1]))
        return chosen
