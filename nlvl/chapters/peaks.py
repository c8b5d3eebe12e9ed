"""Peak picking: from each clip's probability of starting a step to boundaries in seconds."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from feature_extraction import cuts, timeline

# A peak suppresses lower ones up to this many clips away, and is placed at the weighted mean of those clips.
PEAK_RADIUS = 3


def find_peaks(probs: np.ndarray, duration: float, changes: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Find the peaks of a boundary curve that survive non-maximum suppression.

    Args:
        probs: The probability that a step starts in each clip, of shape (num_clips,).
        duration: The video's length in seconds.
        changes: The picture's changes, from `feature_extraction.cuts`. If given, peaks move to nearby shot cuts.

    Returns:
        The time of each peak in seconds, and its probability, both of shape (num_peaks,).

    >>> find_peaks(np.array([0, 0, 0.8, 0.8, 0, 0]), 12.0)[0].tolist()
    [6.0]
    >>> find_peaks(np.array([0.9, 0.6, 0.1, 0]), 8.0)[0].tolist()
    []
    """
    windows = sliding_window_view(np.pad(probs, PEAK_RADIUS), 2 * PEAK_RADIUS + 1)
    is_peak = windows.argmax(axis=1) == PEAK_RADIUS
    # A peak on the first clip is a step that starts with the video, which is no boundary.
    is_peak[0] = False
    peak_clips = np.flatnonzero(is_peak)

    weights = windows[peak_clips] ** 2
    offsets = weights @ np.arange(-PEAK_RADIUS, PEAK_RADIUS + 1) / weights.sum(axis=1)
    clip_centers = peak_clips + 0.5
    times = timeline.to_seconds(clip_centers + offsets, len(probs), duration)
    return snap_to_cuts(times, duration, changes), probs[peak_clips]


def snap_to_cuts(times: np.ndarray, duration: float, changes: np.ndarray | None) -> np.ndarray:
    """Move each boundary to a nearby shot cut, where there is one.

    Args:
        times: Boundaries in seconds, of shape (num_boundaries,).
        duration: The video's length in seconds.
        changes: The picture's changes, from `feature_extraction.cuts`. With None, no boundary moves.

    Returns:
        The boundaries in seconds, in the same shape.
    """
    if changes is None:
        return times
    return cuts.snap_times(times, changes, duration)
