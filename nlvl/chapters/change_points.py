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
    boundaries = best_boundaries(
        standardized_prefix_sums(features),
        weights=np.ones(len(features)),
        penalties=np.full(len(features), BOUNDARY_PENALTY),
        length_limits=(MIN_SEGMENT_CLIPS, MAX_SEGMENT_CLIPS),
    )
    times = timeline.to_seconds(np.array(boundaries), len(features), duration)
    return snap_to_cuts(times, duration, changes)


def standardized_prefix_sums(features: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Center a sequence of vectors, scale it to a total variance of 1, and sum it cumulatively.

    Args:
        features: Shape (length, dim).
        weights: How much each vector counts, of shape (length,). By default 1.

    Returns:
        The weighted sum of the first 0, 1, 2, ... vectors, of shape (length + 1, dim).
    """
    centered = features.astype(np.float64) - np.average(features, axis=0, weights=weights)
    variance = np.average((centered**2).sum(axis=1), weights=weights)
    mean_squared_norm = np.average((features**2).sum(axis=1), weights=weights)
    variance = max(variance, MIN_RELATIVE_VARIANCE * mean_squared_norm, _EPSILON)
    if weights is not None:
        centered *= weights[:, None]
    prefix_sums = np.vstack([np.zeros(features.shape[1]), centered.cumsum(axis=0)])
    return prefix_sums / np.sqrt(variance)


def best_boundaries(
    prefix_sums: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
    length_limits: tuple[int, int],
    shortness_penalty: float = 0.0,
) -> list[int]:
    """Find the split of a sequence that explains the most variance, less its penalties, by dynamic programming.

    Args:
        prefix_sums: From `standardized_prefix_sums`, of shape (length + 1, dim).
        weights: The positive weights that they were summed with, of shape (length,).
        penalties: The cost of starting a segment at each position, of shape (length,).
        length_limits: The fewest and the most positions in a segment.
        shortness_penalty: A segment also costs this, divided by its total weight.

    Returns:
        The first position of each segment after the first.
    """
    min_length, max_length = length_limits
    length = len(weights)
    prefix_weights = np.r_[0, weights.cumsum()]
    squared_norms = (prefix_sums**2).sum(axis=1)
    # For the best split of the first `end` positions: its gain, and its last segment's start.
    best_gain = np.zeros(length + 1)
    last_start = np.zeros(length + 1, int)
    best_gain[1:min_length] = -np.inf
    for end in range(min_length, length + 1):
        starts = slice(max(0, end - max_length), end - min_length + 1)
        segment_weights = prefix_weights[end] - prefix_weights[starts]
        # A segment's mean explains |sum of its features|^2 / weight of the variance.
        squared_sums = squared_norms[end] + squared_norms[starts] - 2 * (prefix_sums[starts] @ prefix_sums[end])
        gains = best_gain[starts] + (squared_sums - shortness_penalty) / segment_weights - penalties[starts]
        best_gain[end] = gains.max()
        last_start[end] = starts.start + gains.argmax()

    boundaries = []
    boundary = last_start[length]
    while boundary > 0:
        boundaries.append(boundary)
        boundary = last_start[boundary]
    return boundaries[::-1]
