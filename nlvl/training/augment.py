"""Random edits of a training video: cutting a moment out, cropping, and changing its speed."""

import math
from typing import NamedTuple

import numpy as np

SHORTEST_CROP = 0.6


class Edit(NamedTuple):
    kept: np.ndarray  # indices of the rows that remain
    spans: np.ndarray  # (moments, 2) as shares of what remains
    surviving: np.ndarray  # (moments,) how much of each moment remains
    length: float  # in rows, after the change of speed


def edit(
    rows: int, spans: np.ndarray, window: int, cut: float, crop: float, stretch: float, rng: np.random.Generator
) -> Edit:
    """`cut` is a chance per moment, `crop` per video; the speed changes by a factor of up to exp(`stretch`)."""
    kept = np.arange(rows)
    if rng.random() < cut * len(spans):
        start, end = spans[rng.integers(len(spans))]
        if end - start < (rows - 1) / 2:
            kept = kept[(kept + 0.5 < start) | (kept + 0.5 > end)]
    size = math.ceil(len(kept) * rng.uniform(SHORTEST_CROP, 1)) if rng.random() < crop else len(kept)
    if (size := min(size, window)) < len(kept):
        # Drawing from a wider range and clipping keeps the ends of the video in view as often as its middle.
        first = min(max(int(rng.integers(-(size // 3), len(kept) - size + size // 3 + 1)), 0), len(kept) - size)
        kept = kept[first : first + size]
    edges = np.arange(rows + 1)
    moved = np.interp(spans, edges, np.searchsorted(kept, edges))
    surviving = (moved[:, 1] - moved[:, 0]) / (spans[:, 1] - spans[:, 0])
    return Edit(kept, moved / size, surviving, size * math.exp(rng.uniform(-stretch, stretch)))


def stretched(kept: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
    """`length` of the indices, one at random from each equal stretch."""
    return kept[((np.arange(length) + rng.random(length)) * len(kept) / length).astype(int).clip(max=len(kept) - 1)]
