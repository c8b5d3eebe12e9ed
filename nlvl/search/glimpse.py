"""Frame Glimpses (Yeung et al., 2016): an agent that decides where to look next, and when to emit a span."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from nlvl.search.budget import Errand
from nlvl.search.walker import Walker, draw, spread

GLIMPSES = 6


class Decision(NamedTuple):
    span: Tensor  # (..., 2)
    confidence: Tensor  # logits
    emit: Tensor  # logits
    onward: Tensor  # the mean of the next place
    deviation: Tensor  # of the next place, and of the span's middle
    baseline: Tensor  # the reward that is still expected

    @classmethod
    def of(cls, out: Tensor) -> Self:
        middle, size, confidence, emit, aside, doubt, baseline = out.unbind(dim=-1)
        middle, half = middle.sigmoid(), (size - 2).sigmoid() / 2
        span = torch.stack([middle - half, middle + half], dim=-1)
        # The next glimpse is taken relative to the candidate, so that supervising one also steers the other.
        return cls(span, confidence, emit, middle.detach() + 0.1 * aside.tanh(), spread(doubt), baseline)


class Glimpse(Walker):
    def __init__(self, sentence_width: int) -> None:
        super().__init__(sentence_width, outputs=7)

    def run(self, errand: Errand) -> None:
        """Episodes from random starts. The two ends of an emitted span are looked at, for the localizer to judge."""
        budget = errand.budget
        while budget.left:
            place, state = errand.rng.random(), None
            for _ in range(min(GLIMPSES, budget.left)):
                out, state = self.visit(errand, place, state)
                decision = Decision.of(out)
                place = draw(decision.onward, decision.deviation, errand.rng)
                if decision.emit > 0:
                    for end in decision.span.tolist()[: budget.left]:
                        budget.look([budget.nearest_unseen(end)])
                    break
