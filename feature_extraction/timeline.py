"""Seconds and rows. Row i of n covers [i, i + 1] * duration / n, and only this module knows it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# Streams of one video that differ by this many rows have the same rate and lost a window at the end.
SPARE_ROWS = 2


def num_clips_in(duration: float, seconds_per_row: float) -> int:
    # Rounding first keeps a container's rounded clock from tipping a half one way or the other.
    return max(1, int(round(duration / seconds_per_row, 2) + 0.5))


def to_clips(seconds: np.ndarray, rows: int, duration: float) -> np.ndarray:
    """Times as fractional positions, from 0 at the first row's start to `rows` at the last row's end."""
    return seconds / duration * rows


def to_seconds(positions: np.ndarray, rows: int | np.ndarray, duration: float | np.ndarray) -> np.ndarray:
    """The inverse of `to_clips`, in float64.

    >>> to_seconds(np.array([0, 1, 4]), rows=4, duration=10.0).tolist()
    [0.0, 2.5, 10.0]
    """
    return positions.astype(np.float64) / rows * duration


def format_time(seconds: float, decimals: int = 1) -> str:
    """
    >>> format_time(59.96), format_time(3725.0, decimals=0)
    ('1:00.0', '1:02:05')
    """
    whole, fraction = divmod(round(seconds * 10**decimals), 10**decimals)
    hours, minutes = divmod(whole // 60, 60)
    head = f"{hours}:{minutes:02}" if hours else str(minutes)
    return f"{head}:{whole % 60:02}" + (f".{fraction:0{decimals}}" if decimals else "")


def evenly_spaced(count: int, clips: int) -> np.ndarray:
    """The middles of `clips` equal stretches of `count` rows.

    >>> evenly_spaced(10, 2).tolist()
    [2, 7]
    """
    return ((np.arange(clips) + 0.5) * count / clips).astype(int)


def resample(features: np.ndarray, rows: int) -> np.ndarray:
    """Spread `features` over `rows` rows: by averaging neighbours to shrink, by repeating to grow.

    >>> resample(np.array([[0.0], [2.0], [4.0], [8.0]]), 2).tolist()
    [[1.0], [6.0]]
    """
    count = len(features)
    if rows == count:
        return features
    if rows > count:
        return features[evenly_spaced(count, rows)]
    edges = np.rint(np.arange(rows + 1) * count / rows).astype(int)
    sizes = np.diff(edges)
    totals = features[edges[:-1]]
    # Whole-row additions are many times faster than `np.add.reduceat` along the first axis.
    for offset in range(1, sizes.max()):
        longer = slice(None) if offset < sizes.min() else sizes > offset
        totals[longer] += features[edges[:-1][longer] + offset]
    return totals / sizes[:, None].astype(features.dtype)


def join(streams: Sequence[np.ndarray]) -> np.ndarray:
    """Put streams of one video side by side, matching their rows by time."""
    if len(streams) == 1:
        return streams[0]
    fewest, most = min(map(len, streams)), max(map(len, streams))
    if most - fewest <= SPARE_ROWS and most < 1.25 * fewest:
        return np.hstack([stream[:fewest] for stream in streams])
    return np.hstack([resample(stream, most) for stream in streams])


def windows(rows: int, size: int) -> list[tuple[int, np.ndarray]]:
    """Cover `rows` rows with equal windows that overlap by at least half.

    Gives each window's first row, and its share in each of its rows: most at its middle, summing to one over windows.

    >>> [(first, len(share)) for first, share in windows(10, 4)]
    [(0, 4), (2, 4), (4, 4), (6, 4)]
    """
    if rows <= size:
        return [(0, np.ones(rows))]
    firsts = np.linspace(0, rows - size, -((size - rows) // max(1, size // 2)) + 1).round().astype(int).tolist()
    taper = np.minimum(np.arange(1, size + 1), np.arange(size, 0, -1))
    total = np.zeros(rows)
    for first in firsts:
        total[first : first + size] += taper
    return [(first, taper / total[first : first + size]) for first in firsts]


@dataclass(frozen=True)
class Grid:
    """How finely a network sees time. Finer features are averaged down to it; coarser ones are left alone."""

    max_rows: int | None = None
    seconds_per_row: float | None = None

    def num_clips(self, available: int, duration: float) -> int:
        if self.seconds_per_row:
            wanted = max(1, round(duration / self.seconds_per_row))
            # Averaging away a few rows would blur the rest and save little.
            if available > 1.25 * wanted + 1:
                available = wanted
        return min(available, self.max_rows or available)

    def fit(self, features: np.ndarray, duration: float) -> np.ndarray:
        return resample(features, self.num_clips(len(features), duration))
