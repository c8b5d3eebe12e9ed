"""What the two published policies share: an LSTM that sees one clip at a time. A position is a fraction of a video."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nlvl.models.layers.ridge_projection import NUM_CLIP_VIEWS
from nlvl.search.policy import LearnedPolicy, SearchContext

HIDDEN_DIM = 64
QUERY_DIM = 24
QUERY_DROPOUT = 0.2
# A position enters the LSTM stretched over [-POSITION_SCALE, POSITION_SCALE].
POSITION_SCALE = 2
# The standard deviation of the next position lies between the first and their sum.
SMALLEST_DEVIATION = 0.01
DEVIATION_RANGE = 0.4
# Searches in a training batch.
BATCH_SIZE = 128


class RecurrentState(NamedTuple):
    """What a batch of searches remembers.

    Attributes:
        hidden: (B, HIDDEN_DIM), the LSTM's.
        cell: Likewise.
        match_sum: (B, NUM_CLIP_VIEWS), over the clips seen so far.
        num_steps: How many those are.
    """

    hidden: Tensor
    cell: Tensor
    match_sum: Tensor
    num_steps: int


def to_deviation(logit: Tensor) -> Tensor:
    """Read a network's output as the standard deviation of a position.

    Args:
        logit: Any shape.

    Returns:
        A tensor like it.
    """
    return SMALLEST_DEVIATION + DEVIATION_RANGE * logit.sigmoid()


def sample_position(mean: Tensor, deviation: Tensor, rng: np.random.Generator) -> float:
    """Draw where to look next.

    Args:
        mean: Of a Gaussian.
        deviation: Its standard deviation.
        rng: The search's generator.

    Returns:
        A sample, reflected back into the video at its ends.
    """
    return 1 - abs(1 - abs(rng.normal(float(mean), float(deviation))))


class RecurrentPolicy(LearnedPolicy):
    """An LSTM over each seen clip's match with the query, its position, and the query.

    Args:
        sentence_dim: The dimension of a query's whitened vector.
        num_outputs: How many numbers it gives at each step.
    """

    def __init__(self, sentence_dim: int, num_outputs: int) -> None:
        super().__init__(sentence_dim)
        self.query = nn.Sequential(nn.Dropout(QUERY_DROPOUT), nn.Linear(sentence_dim, QUERY_DIM))
        self.cell = nn.LSTMCell(2 * NUM_CLIP_VIEWS + 1 + QUERY_DIM, HIDDEN_DIM)
        self.head = nn.Linear(HIDDEN_DIM, num_outputs)

    def forward(
        self, matches: Tensor, positions: Tensor, sentences: Tensor, state: RecurrentState | None
    ) -> tuple[Tensor, RecurrentState]:
        """Take one step of B searches.

        Args:
            matches: (B, NUM_CLIP_VIEWS), how the clip matches the query.
            positions: (B,), where it is.
            sentences: (B, sentence dim), the queries' whitened vectors.
            state: From the last step, or None at the first.

        Returns:
            The outputs (B, num_outputs), and the new state.
        """
        if state is None:
            zeros = matches.new_zeros(len(matches), HIDDEN_DIM)
            state = RecurrentState(zeros, zeros, torch.zeros_like(matches), num_steps=0)
        match_sum = state.match_sum + matches
        num_steps = state.num_steps + 1
        above_usual = matches - match_sum / num_steps
        centred_positions = 2 * POSITION_SCALE * positions[:, None] - POSITION_SCALE
        queries = self.query(sentences * sentences.shape[1] ** 0.5)
        inputs = torch.cat([matches, above_usual, centred_positions, queries], dim=1)
        hidden, cell = self.cell(inputs, (state.hidden, state.cell))
        return self.head(hidden), RecurrentState(hidden, cell, match_sum, num_steps)

    @torch.inference_mode()
    def step(
        self, context: SearchContext, position: float, state: RecurrentState | None
    ) -> tuple[Tensor, RecurrentState]:
        """Look at the unseen clip nearest to a position, and take one step of a real search.

        Args:
            context: The search.
            position: Where to look.
            state: From the last step, or None at the first.

        Returns:
            The outputs (num_outputs,), and the new state.
        """
        budget = context.budget
        clip = budget.nearest_unseen(position)
        matches, sentence = context.match(budget.look([clip]))
        middle = matches.new_tensor([(clip + 0.5) / budget.num_clips])
        outputs, new_state = self(matches, middle, sentence, state)
        return outputs[0], new_state
