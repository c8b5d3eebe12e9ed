"""What learned policies are trained on. A position is a fraction of its video."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Trajectory(NamedTuple):
    """One search, to imitate.

    Attributes:
        query: An index into the `PolicyDataset`.
        positions: Where the searcher looked, in order.
    """

    query: int
    positions: list[float]


class PolicyDataset:
    """N queries on training videos, with each clip's out-of-fold ridge match.

    Args:
        matches: For each query, how each clip of its video matches it, (clips, NUM_CLIP_VIEWS).
        sentences: (N, sentence dim) the queries' whitened vectors.
        spans: (N, 2) the positions of their moments. None where the queries are those of people's searches.
        human_searches: People's searches for these queries, if the run was given any.
    """

    def __init__(
        self,
        matches: Sequence[Tensor],
        sentences: Tensor,
        spans: np.ndarray | None = None,
        human_searches: Sequence[Trajectory] = (),
    ) -> None:
        self.sentences = sentences
        self.spans = spans
        self.human_searches = human_searches
        self._matches = torch.cat(list(matches))
        self._num_clips = torch.tensor([len(query_matches) for query_matches in matches])
        self._offsets = self._num_clips.cumsum(0) - self._num_clips

    def observe(self, queries: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Look at one clip for each of B queries.

        Args:
            queries: (B,) indices.
            positions: (B,). One outside the video gets its first or last clip.

        Returns:
            The clips' matches (B, NUM_CLIP_VIEWS), the positions of their middles (B,), and the queries' vectors.
        """
        num_clips = self._num_clips[queries]
        clips = torch.minimum((positions * num_clips).long().clamp(min=0), num_clips - 1)
        return self._matches[self._offsets[queries] + clips], (clips + 0.5) / num_clips, self.sentences[queries]
