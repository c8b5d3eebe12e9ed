"""Boundaries with no training: the split of a video into stretches whose rows are most alike."""

import numpy as np

from feature_extraction import timeline
from nlvl.chapters.peaks import on_cuts

LONGEST_ROWS, SHORTEST_ROWS = 300, 2
# A boundary must explain this many rows' worth of the video's spread.
PENALTY = 2.5
# Rows that differ by less than this share of their size are the same picture.
SMALLEST_SPREAD = 0.02


def change_points(rows: np.ndarray, duration: float, changes: np.ndarray | None = None) -> np.ndarray:
    """Penalized least squares by dynamic programming, in time linear in the length. Returns seconds."""
    count = len(rows)
    centred = rows.astype(np.float64) - rows.mean(axis=0)
    spread = max((centred**2).sum(axis=1).mean(), SMALLEST_SPREAD * (rows**2).sum(axis=1).mean(), 1e-12)
    sums = np.vstack([np.zeros(rows.shape[1]), centred.cumsum(axis=0)]) / np.sqrt(spread)
    squares = (sums**2).sum(axis=1)
    best, start = np.zeros(count + 1), np.zeros(count + 1, int)
    best[1:SHORTEST_ROWS] = -np.inf
    for end in range(SHORTEST_ROWS, count + 1):
        firsts = slice(max(0, end - LONGEST_ROWS), end - SHORTEST_ROWS + 1)
        explained = squares[end] + squares[firsts] - 2 * sums[firsts] @ sums[end]
        totals = best[firsts] + explained / (end - np.arange(firsts.start, firsts.stop)) - PENALTY
        best[end], start[end] = totals.max(), firsts.start + totals.argmax()
    edges, end = [], count
    while end := start[end]:
        edges.append(end)
    return on_cuts(timeline.to_seconds(np.array(edges[::-1]), count, duration), duration, changes)
