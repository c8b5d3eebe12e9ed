"""Action Search (Alwassel et al., 2018): an LSTM that imitates searches, predicting where to look next."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Normal
from torch.nn import functional as F
from typing_extensions import override

from nlvl.search.policy import SearchContext, register_policy
from nlvl.search.policy_dataset import PolicyDataset, Trajectory
from nlvl.search.recurrent import BATCH_SIZE, RecurrentPolicy, sample_position, to_deviation

log = logging.getLogger(__name__)

# The paper drops shorter searches from training, and every search at test is this long.
NUM_STEPS = 8

# The scripted searcher jumps between these fractions of the way to the moment, with this much noise.
SCRIPTED_JUMP = (0.2, 1.4)
SCRIPTED_NOISE = 0.04
LONGEST_SCRIPTED_SEARCH = 24
SCRIPTED_SEARCHES_PER_STEP = 40


def scripted_search(span: np.ndarray, rng: np.random.Generator) -> list[float]:
    """Stand in for a person: from anywhere, jump part of the way or a little too far, until inside the moment.

    Args:
        span: The moment, as fractions of its video.
        rng: A generator.

    Returns:
        The positions looked at, in order.
    """
    start, end = span
    positions = [rng.random()]
    while len(positions) < LONGEST_SCRIPTED_SEARCH and not start <= positions[-1] <= end:
        jump = (span.mean() - positions[-1]) * rng.uniform(*SCRIPTED_JUMP)
        positions.append(float(np.clip(positions[-1] + jump + rng.normal() * SCRIPTED_NOISE, 0, 1)))
    return positions


@register_policy("action_search")
class ActionSearch(RecurrentPolicy):
    """Predicts a Gaussian over the next position, and the log odds of having arrived.

    The next position is sampled. Taken at its mean, an unsure model would look at one spot again and again.

    Args:
        sentence_dim: The dimension of a query's whitened vector.
    """

    imitates = True
    can_stop: ClassVar[bool] = False
    by_people: Tensor  # whether it imitated people, or the scripted searcher

    def __init__(self, sentence_dim: int) -> None:
        super().__init__(sentence_dim, num_outputs=3)
        self.register_buffer("by_people", torch.tensor(False))

    @property
    @override
    def remark(self) -> str | None:
        return None if self.by_people else "scripted teacher"

    @override
    def run(self, context: SearchContext) -> None:
        while context.budget.left:
            position = context.rng.random()
            state = None
            for _ in range(min(NUM_STEPS, context.budget.left)):
                outputs, state = self.step(context, position, state)
                mean_logit, deviation_logit, arrived_logit = outputs
                if self.can_stop and arrived_logit > 0:
                    return
                position = sample_position(mean_logit.sigmoid(), to_deviation(deviation_logit), context.rng)

    @override
    def objective(self, data: PolicyDataset, num_steps: int, rng: np.random.Generator) -> Callable[[], Tensor]:
        searches = data.human_searches
        self.by_people.fill_(bool(searches))
        if not searches:
            assert data.spans is not None
            queries = rng.integers(len(data.spans), size=SCRIPTED_SEARCHES_PER_STEP * num_steps).tolist()
            searches = [Trajectory(query, scripted_search(data.spans[query], rng)) for query in queries]
        if not self.can_stop:
            # Where moments fill much of their videos no search is long, and all are kept.
            searches = [search for search in searches if len(search.positions) >= NUM_STEPS] or searches
        teacher = "people" if self.by_people else "a scripted searcher"
        log.info("%s imitates %d searches by %s", self.name, len(searches), teacher)
        return partial(self._imitation_loss, data, searches)

    def _imitation_loss(self, data: PolicyDataset, searches: Sequence[Trajectory]) -> Tensor:
        """The negative log likelihood of each next position, and cross-entropy on whether the search ends here."""
        batch = [searches[index] for index in torch.randint(len(searches), (BATCH_SIZE,)).tolist()]
        queries = torch.tensor([search.query for search in batch])
        lengths = torch.tensor([len(search.positions) for search in batch])
        longest = int(lengths.max())
        # A search that has ended stays where it is.
        positions = torch.tensor([path + path[-1:] * (longest + 1 - len(path)) for _, path in batch])

        state = None
        outputs = []
        for step in range(longest):
            output, state = self(*data.observe(queries, positions[:, step]), state)
            outputs.append(output)
        mean_logits, deviation_logits, arrived_logits = torch.stack(outputs, dim=1).unbind(dim=2)

        steps_left = lengths[:, None] - torch.arange(longest)
        loss = -Normal(mean_logits.sigmoid(), to_deviation(deviation_logits)).log_prob(positions[:, 1:])
        if self.can_stop:
            has_arrived = (steps_left == 1).float()
            loss = loss + F.binary_cross_entropy_with_logits(arrived_logits, has_arrived, reduction="none")
        return loss[steps_left > 0].mean()


@register_policy("action_search_stop")
class StoppingActionSearch(ActionSearch):
    """Action Search, trained on searches of every length, and free to stop once it takes itself to have arrived."""

    can_stop = True
