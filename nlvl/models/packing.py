"""Laying sequences end to end, so that videos and queries pass a shared encoder together and without padding."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from feature_extraction.encoders.devices import to_device

# Convolution kernels are compiled per shape, so the line's length is rounded up to keep shapes few.
LENGTH_STEP = 32


class Padded(NamedTuple):
    values: Tensor  # (sequences, length, width)
    mask: Tensor | None
    lengths: Sequence[int]


class Line:
    """One long sequence that holds all sequences of all `groups`, with `gap` masked positions after each."""

    def __init__(self, groups: Sequence[Padded], gap: int) -> None:
        lengths = np.concatenate([group.lengths for group in groups])
        strides = np.concatenate([[group.values.shape[1]] * len(group.lengths) for group in groups])
        spaced = lengths + gap
        spaced[-1] += -spaced.sum() % LENGTH_STEP
        on_line, in_groups = spaced.cumsum() - spaced, strides.cumsum() - strides
        places = np.arange(spaced.sum()) - on_line.repeat(spaced)
        real = places < lengths.repeat(spaced)
        # Gaps and padding copy some real position. Masks keep those copies from having any effect.
        to_line = (in_groups.repeat(spaced) + places) * real
        from_line = np.zeros(strides.sum(), np.int64)
        from_line[to_line[real]] = np.flatnonzero(real)
        device = groups[0].values.device
        self.places, self.mask, self._to_line, self._from_line = (
            to_device(torch.from_numpy(array), device)
            for array in (places * real, real.astype(np.float32), to_line, from_line)
        )
        self._shapes = [group.values.shape[:2] for group in groups]

    def pack(self, groups: Sequence[Tensor]) -> Tensor:
        """Tensors shaped like the groups' to (line, width)."""
        return F.embedding(self._to_line, torch.cat([group.flatten(0, 1) for group in groups]))

    def unpack(self, line: Tensor) -> list[Tensor]:
        parts = F.embedding(self._from_line, line).split([shape.numel() for shape in self._shapes])
        return [part.unflatten(0, shape) for part, shape in zip(parts, self._shapes)]
