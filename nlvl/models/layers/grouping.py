"""Grouping a batch's queries by video, so that a product of queries and clips never copies the clips."""

import math
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from feature_extraction.encoders.devices import to_device


class QueryGroups:
    """Converts between (Q, ...) and (V, most queries of one video, ...).

    Args:
        video_of: For each query, the index of its video.
        num_videos: V.
        device: Where the tensors are.
    """

    def __init__(self, video_of: Sequence[int], num_videos: int, device: torch.device) -> None:
        group_size = max(Counter(video_of).values())
        self._shape = (num_videos, group_size)
        next_free = [video * group_size for video in range(num_videos)]
        slots = []
        for video in video_of:
            slots.append(next_free[video])
            next_free[video] += 1
        self._slots = to_device(torch.tensor(slots), device)

    def group(self, queries: Tensor) -> Tensor:
        """Put each query with its video.

        Args:
            queries: (Q, ...).

        Returns:
            (V, most queries of one video, ...), with zeros in the unused slots.
        """
        slots = queries.new_zeros(math.prod(self._shape), *queries.shape[1:])
        return slots.index_copy(0, self._slots, queries).unflatten(0, self._shape)

    def ungroup(self, grouped: Tensor) -> Tensor:
        """Undo `group`.

        Args:
            grouped: (V, most queries of one video, ...).

        Returns:
            (Q, ...).
        """
        return grouped.flatten(0, 1).index_select(0, self._slots)
