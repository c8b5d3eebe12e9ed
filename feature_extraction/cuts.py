"""Where the picture jumps, measured several times within each row."""

import numpy as np

from feature_extraction import timeline

STEPS = 8
THUMBNAIL = (16, 16)
# A cut is looked for this many steps either side of a boundary. It must exceed the usual change there by far.
REACH, SMALLEST_CUT, OVER_MOTION = 5, 0.04, 2.0


def changes(thumbnails: np.ndarray) -> np.ndarray:
    """The mean difference, from 0 to 1, between each thumbnail and the next."""
    return np.abs(np.diff(thumbnails.astype(np.float32), axis=0)).mean(axis=(1, 2, 3)) / 255


def nearest(times: np.ndarray, changed: np.ndarray, duration: float) -> np.ndarray:
    """Move each time to the sharpest cut within about half a row, if there is one.

    >>> changed = np.zeros((5, STEPS))
    >>> changed[2, 1] = 0.3
    >>> nearest(np.array([4.0, 8.0]), changed, 10.0).tolist()
    [4.375, 8.0]
    """
    steps = changed.ravel()
    edges = np.rint(timeline.to_clips(times, len(steps), duration)).astype(int)
    near = (edges[..., None] + np.arange(-REACH, REACH)).clip(0, len(steps) - 1)
    sizes = steps[near]
    sharpest = np.take_along_axis(near, sizes.argmax(axis=-1)[..., None], axis=-1)[..., 0]
    # The ends of the video are boundaries already.
    inside = (edges > 0) & (edges < len(steps))
    is_cut = inside & (steps[sharpest] > SMALLEST_CUT + OVER_MOTION * np.median(sizes, axis=-1))
    return np.where(is_cut, timeline.to_seconds(sharpest + 0.5, len(steps), duration), times)


def snap(spans: np.ndarray, changed: np.ndarray, duration: float) -> np.ndarray:
    """Spans (n, 2) with their boundaries on the nearest cuts, unless little of a span would be left."""
    moved = nearest(spans, changed, duration)
    return np.where(np.diff(moved) > np.diff(spans) / 3, moved, spans)
