"""The default policy: cover the video, then look wherever the localizer is least sure."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from feature_extraction.timeline import evenly_spaced
from nlvl.search.budget import Errand
from nlvl.search.filling import distances


@dataclass(frozen=True)
class Adaptive:
    """A clip is worth seeing if it is as likely inside the moment as not, and far from any that was seen.

    That one rule first follows the evidence, since a likely place is in doubt, and then bisects the boundaries.
    """

    takes_preview: ClassVar[bool] = True
    # The share of the budget spent evenly where there is no preview. A localizer that was not trained on budgets
    # trusts rows that were only filled in, and so needs more.
    cover: tuple[float, float] = (0.75, 0.3)
    rounds: int = 8
    largest_round: int = 12  # where there is a preview
    boldness: tuple[float, float] = (0.35, 0.5)  # without and with a preview; the lower, the more long shots count
    curiosity: tuple[float, float] = (0.1, 0.02)  # the weight of the highlight, which also shows the runners-up
    sure: float = 0.05  # the share of the moment's clips that may be misjudged in a settled answer
    patience: int = 2  # rounds for which it must stay settled before the search stops

    def run(self, errand: Errand) -> None:
        budget, count, settled = errand.budget, errand.budget.count, 0
        if budget.left == count:
            budget.look(range(count))
        elif not errand.previewed:
            budget.look(evenly_spaced(count, math.ceil(self.cover[errand.knows_gaps] * budget.left)))
        size = min(math.ceil(budget.left / self.rounds), self.largest_round if errand.previewed else count)
        while budget.left:
            belief = errand.believe()
            length = belief.inside.sum()
            far = distances(np.flatnonzero(budget.seen), count) if budget.rounds else np.full(count, count)
            # A clip tells of its neighbours only as far as the moment is long.
            far = np.minimum(far, max(2, round(length)))
            inside = belief.inside if errand.knows_gaps else _blurred(belief.inside, far)
            settled = settled + 1 if np.minimum(inside, 1 - inside)[far > 0].sum() < self.sure * length else 0
            if settled > self.patience:
                return
            worth = (inside + self.curiosity[errand.previewed] * belief.highlight) * (1 - inside) + 1e-9
            budget.look(_spread(worth ** self.boldness[errand.previewed], far, min(size, budget.left)))


def _blurred(values: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Each value as the mean of those within its own `reach`. A boundary is known no better than the gap it lies in."""
    places, sums = np.arange(len(values)), np.r_[0, values.cumsum()]
    first, end = (places - reach).clip(0), (places + reach + 1).clip(max=len(values))
    return ((sums[end] - sums[first]) / (end - first)).clip(0, 1)


def _spread(worth: np.ndarray, far: np.ndarray, clips: int) -> list[int]:
    """The clips of most worth, each chosen as if those before it had been seen."""
    places, chosen = np.arange(len(worth)), []
    for _ in range(clips):
        chosen.append(int((worth * far).argmax()))
        far = np.minimum(far, np.abs(places - chosen[-1]))
    return chosen
