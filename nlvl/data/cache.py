"""Feature rows on a network's grid, kept in memory as far as they fit."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from feature_extraction.features import Features


class RowCache:
    """Reads and prepares a video on first use. Once `budget_bytes` are held, further videos are read every time.

    Nothing is evicted: training visits videos in random order, so no video is worth more than another.
    """

    def __init__(
        self,
        features: Features,
        prepare: Callable[[np.ndarray, float], np.ndarray],
        budget_bytes: float,
        device: torch.device | str = "cpu",
    ) -> None:
        self._features, self._prepare, self._free, self._device = features, prepare, budget_bytes, device
        self._held: dict[tuple[str, float], Tensor] = {}

    def get(self, video: str, duration: float) -> Tensor:
        rows = self._held.get((video, duration))
        if rows is None:
            rows = torch.from_numpy(self._prepare(self._features.read(video), duration)).to(self._device)
            if rows.nbytes <= self._free:
                self._held[video, duration] = rows
                self._free -= rows.nbytes
        return rows
