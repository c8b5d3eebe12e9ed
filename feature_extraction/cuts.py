"""Detecting shot cuts, and moving predicted boundaries onto them.

Each clip is divided into `STEPS_PER_CLIP` equal steps. Its `changes` say how much the picture changes across each
step, so a cut can be placed more finely than a clip.
"""

import numpy as np

from feature_extraction import timeline

# The steps per clip. Stores and the clip cache hold this many changes for each clip.
STEPS_PER_CLIP = 8
# The (width, height) to which frames are shrunk before they are compared.
THUMBNAIL_SIZE = (16, 16)
# A cut is looked for this many steps either side of a boundary, which is a little over half a clip.
SEARCH_STEPS = 5
# A change is a cut if it exceeds `MIN_CUT_CHANGE` plus `MOTION_FACTOR` times the median change in the steps searched.
MIN_CUT_CHANGE = 0.04
MOTION_FACTOR = 2.0
# Snapping is undone if it shrinks a span by this factor or more.
MAX_SHRINK_FACTOR = 3


def measure_changes(thumbnails: np.ndarray) -> np.ndarray:
    """Measure how much each thumbnail differs from the next.

    Args:
        thumbnails: uint8 (num_thumbnails, height, width, 3).

    Returns:
        (num_thumbnails - 1,) mean absolute differences, from 0 to 1.
    """
    differences = np.diff(thumbnails.astype(np.float32), axis=0)
    return np.abs(differences).mean(axis=(1, 2, 3)) / 255


def snap_times(times: np.ndarray, changes: np.ndarray, duration: float) -> np.ndarray:
    """Move each time to the sharpest cut within about half a clip, if there is one.

    Args:
        times: Seconds, of any shape.
        changes: (num_clips, STEPS_PER_CLIP) for the whole video.
        duration: The video's length in seconds.

    Returns:
        Seconds, of the same shape. A time that is moved lands in the middle of the step that holds the cut.

    >>> changes = np.zeros((5, STEPS_PER_CLIP))
    >>> changes[2, 1] = 0.3
    >>> snap_times(np.array([4.0, 8.0]), changes, 10.0).tolist()
    [4.375, 8.0]
    """
    step_changes = changes.ravel()
    num_steps = len(step_changes)
    boundaries = np.rint(timeline.to_clips(times, num_steps, duration)).astype(int)

    # These two have the shape of `times`, plus an axis of the steps searched.
    nearby_steps = (boundaries[..., None] + np.arange(-SEARCH_STEPS, SEARCH_STEPS)).clip(0, num_steps - 1)
    nearby_changes = step_changes[nearby_steps]
    peaks = nearby_changes.argmax(axis=-1, keepdims=True)
    sharpest_steps = np.take_along_axis(nearby_steps, peaks, axis=-1)[..., 0]

    thresholds = MIN_CUT_CHANGE + MOTION_FACTOR * np.median(nearby_changes, axis=-1)
    is_cut = step_changes[sharpest_steps] > thresholds
    # The ends of the video are boundaries already.
    is_inside = (boundaries > 0) & (boundaries < num_steps)
    cut_times = timeline.to_seconds(sharpest_steps + 0.5, num_steps, duration)
    return np.where(is_inside & is_cut, cut_times, times)


def snap_spans(spans: np.ndarray, changes: np.ndarray, duration: float) -> np.ndarray:
    """Move the boundaries of spans onto nearby cuts, unless little of a span would be left.

    Args:
        spans: (num_spans, 2) starts and ends in seconds.
        changes: (num_clips, STEPS_PER_CLIP) for the whole video.
        duration: The video's length in seconds.

    Returns:
        (num_spans, 2) in seconds.
    """
    snapped = snap_times(spans, changes, duration)
    is_long_enough = np.diff(snapped) > np.diff(spans) / MAX_SHRINK_FACTOR
    return np.where(is_long_enough, snapped, spans)
