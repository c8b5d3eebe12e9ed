"""What the two learned policies share: an LSTM that sees one clip at a time. Places are shares of the video."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from nlvl.models.matching import OBSERVED
from nlvl.search.budget import Errand

WIDTH, QUERY_WIDTH = 64, 24
# The LSTM's two states, the sum of the matches so far, and their number.
State = tuple[Tensor, Tensor, Tensor, int]


def spread(doubt: Tensor) -> Tensor:
    """A network's output as the standard deviation of a place."""
    return 0.01 + 0.4 * doubt.sigmoid()


def draw(mean: Tensor, deviation: Tensor, rng: np.random.Generator) -> float:
    """A place from a Gaussian, folded back into the video at its ends."""
    return 1 - abs(1 - abs(rng.normal(float(mean), float(deviation))))


class Walker(nn.Module):
    takes_preview: ClassVar[bool] = False

    def __init__(self, sentence_width: int, outputs: int) -> None:
        super().__init__()
        self.query = nn.Sequential(nn.Dropout(0.2), nn.Linear(sentence_width, QUERY_WIDTH))
        self.cell = nn.LSTMCell(2 * OBSERVED + 1 + QUERY_WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, outputs)

    def forward(self, matches: Tensor, place: Tensor, sentence: Tensor, state: State | None) -> tuple[Tensor, State]:
        """One step for a batch: how the clip matches the query (B, OBSERVED), its place (B,), the query (B, width)."""
        empty = matches.new_zeros(len(matches), WIDTH)
        hidden, memory, total, steps = state or (empty, empty, torch.zeros_like(matches), 0)
        total, steps = total + matches, steps + 1
        query = self.query(sentence * sentence.shape[1] ** 0.5)
        inputs = torch.cat([matches, matches - total / steps, 4 * place[:, None] - 2, query], dim=1)
        hidden, memory = self.cell(inputs, (hidden, memory))
        return self.head(hidden), (hidden, memory, total, steps)

    @torch.inference_mode()
    def visit(self, errand: Errand, place: float, state: State | None) -> tuple[Tensor, State]:
        """Look at the unseen clip nearest to `place`, and take one step."""
        clip = errand.budget.nearest_unseen(place)
        matches, sentence = errand.observe(errand.budget.look([clip]))
        out, state = self(matches, matches.new_tensor([(clip + 0.5) / errand.budget.count]), sentence, state)
        return out[0], state
