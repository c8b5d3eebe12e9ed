"""From a chance for each row to boundaries in seconds."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from feature_extraction import cuts, timeline

# A peak suppresses lower ones this many rows away, and is placed at the weighted mean of those rows.
REACH = 3


def peaks(chances: np.ndarray, duration: float, changes: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The times and heights of the peaks that survive non-maximum suppression.

    >>> peaks(np.array([0, 0, 0.8, 0.8, 0, 0]), 12.0)[0].tolist()
    [6.0]
    >>> peaks(np.array([0.9, 0.6, 0.1, 0]), 8.0)[0].tolist()
    []
    """
    around = sliding_window_view(np.pad(chances, REACH), 2 * REACH + 1)
    # A peak on the first row is a step that starts with the video, which is no boundary.
    rows = 1 + np.flatnonzero(around[1:].argmax(axis=1) == REACH)
    weights = around[rows] ** 2
    places = rows + 0.5 + weights @ np.arange(-REACH, REACH + 1) / weights.sum(axis=1)
    return on_cuts(timeline.to_seconds(places, len(chances), duration), duration, changes), chances[rows]


def on_cuts(times: np.ndarray, duration: float, changes: np.ndarray | None) -> np.ndarray:
    return times if changes is None else cuts.nearest(times, changes, duration)
