"""Action Search (Alwassel et al., 2018): an LSTM that imitates searches, predicting where to look next."""

import torch

from nlvl.search.budget import Errand
from nlvl.search.walker import Walker, draw, spread

# The paper drops shorter searches from training, and every search at test is this long.
STEPS = 8


class ActionSearch(Walker):
    """Its outputs are the next place, how far off that may be, and the odds of having arrived.

    The next place is drawn, and not taken at its mean: a model that is unsure would look at one spot again and again.
    """

    stops = False
    by_people: torch.Tensor  # whether it imitated people, or a scripted searcher

    def __init__(self, sentence_width: int) -> None:
        super().__init__(sentence_width, outputs=3)
        self.register_buffer("by_people", torch.tensor(False))

    def run(self, errand: Errand) -> None:
        while errand.budget.left:
            place, state = errand.rng.random(), None
            for _ in range(min(STEPS, errand.budget.left)):
                (onward, doubt, arrived), state = self.visit(errand, place, state)
                if self.stops and arrived > 0:
                    return
                place = draw(onward.sigmoid(), spread(doubt), errand.rng)


class StoppingActionSearch(ActionSearch):
    """Trained on searches of every length, and free to stop once it takes itself to be inside the moment."""

    stops = True
