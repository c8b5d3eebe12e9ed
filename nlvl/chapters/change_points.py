"""Step boundaries without training, by change-point detection on a video's features."""

import numpy as np

from feature_extraction import timeline
from nlvl.chapters.peaks import snap_to_cuts

# The limits on a segment's length. The upper one makes the search linear in the length of the video.
MIN_SEGMENT_CLIPS = 2
MAX_SEGMENT_CLIPS = 300
# The cost of a boundary: it must explain this many clips' worth of the video's variance.
BOUNDARY_PENALTY = 2.5
# Clips whose variance is less than this fraction of their mean squared norm show the same picture.
MIN_RELATIVE_VARIANCE = 0.02
# The smallest variance to divide by, for features that are all zero.
_EPSILON = 1e-12


def change_points(features: np.ndarray, duration: float, changes: np.ndarray | None = None) -> np.ndarray:
    """Split a video into segments whose clips are most alike, by penalized least squares.

    Args:
        features: Shape (num_clips, dim).
        duration: The video's length in seconds.
        changes: The picture's changes, from `feature_extraction.cuts`. If given, boundaries move to nearby shot cuts.

    Returns:
        The seconds at which the segments after the first begin, in order.
    """
    boundaries = _best_boundaries(_standardized_prefix_sums(features))
    times = timeline.to_seconds(np.array(boundaries), len(features), duration)
    return snap_to_cuts(times, duration, changes)


def _standardized_prefix_sums(features: np.ndarray) -> np.ndarray:
    """Cumulative sums (num_clips + 1, dim) of the features, once centered and scaled to a total variance of 1."""
    centered = features.astype(np.float64) - features.mean(axis=0)
    variance = (centered**2).sum(axis=1).mean()
    mean_squared_norm = (features**2).sum(axis=1).mean()
    variance = max(variance, MIN_RELATIVE_VARIANCE * mean_squared_norm, _EPSILON)
    prefix_sums = np.vstack([np.zeros(features.shape[1]), centered.cumsum(axis=0)])
    return prefix_sums / np.sqrt(variance)


def _best_boundaries(prefix_sums: np.ndarray) -> list[int]:
    """The first clip of each segment after the first, found by dynamic programming."""
    num_clips = len(prefix_sums) - 1
    squared_norms = (prefix_sums**2).sum(axis=1)
    # For the best split of the first `end` clips: its explained variance less penalties, and its last segment's start.
    best_gain = np.zeros(num_clips + 1)
    last_start = np.zeros(num_clips + 1, int)
    best_gain[1:MIN_SEGMENT_CLIPS] = -np.inf
    for end in range(MIN_SEGMENT_CLIPS, num_clips + 1):
        starts = slice(max(0, end - MAX_SEGMENT_CLIPS), end - MIN_SEGMENT_CLIPS + 1)
        lengths = end - np.arange(starts.start, starts.stop)
        # A segment's mean explains |sum of its features|^2 / length of the variance.
        squared_sums = squared_norms[end] + squared_norms[starts] - 2 * prefix_sums[starts] @ prefix_sums[end]
        gains = best_gain[starts] + squared_sums / lengths - BOUNDARY_PENALTY
        best_gain[end] = gains.max()
        last_start[end] = starts.start + gains.argmax()

    boundaries = []
    boundary = last_start[num_clips]
    while boundary > 0:
        boundaries.append(boundary)
        boundary = last_start[boundary]
    return boundaries[::-1]
