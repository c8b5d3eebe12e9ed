"""A whole video's features from the few clips that were seen, in training and in search alike."""

import numpy as np

from feature_extraction import timeline

# Over about this many clips, a seen clip's difference from its preview fades from its neighbours.
PREVIEW_FADE = 3.0


def _neighbours(seen: np.ndarray, num_clips: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each clip, the indices into `seen` of the seen clips before and after it, and how far along it lies."""
    position = np.interp(np.arange(num_clips), seen, np.arange(len(seen)))
    before = position.astype(int)
    after = np.minimum(before + 1, len(seen) - 1)
    return before, after, (position - before).astype(np.float32)


def distances_to_seen(seen: np.ndarray, num_clips: int) -> np.ndarray:
    """Measure how far each clip is from the nearest seen one.

    Args:
        seen: The indices of one or more seen clips, in order.
        num_clips: Of the whole video.

    Returns:
        (num_clips,) distances in clips.
    """
    before, after, _ = _neighbours(seen, num_clips)
    clips = np.arange(num_clips)
    return np.minimum(np.abs(clips - seen[before]), np.abs(seen[after] - clips))


def _interpolate(seen: np.ndarray, values: np.ndarray, num_clips: int) -> np.ndarray:
    before, _, fraction = _neighbours(seen, num_clips)
    slopes = np.diff(values, axis=0, append=values[-1:])
    blend = slopes[before]
    blend *= fraction[:, None]
    blend += values[before]
    return blend


def fill(seen: np.ndarray, features: np.ndarray, num_clips: int, preview: np.ndarray | None = None) -> np.ndarray:
    """Fill in the unseen clips: by linear interpolation, or from the preview, corrected as the seen clips' had to be.

    Args:
        seen: The indices of the seen clips, in order. There may be none if there is a preview.
        features: (len(seen), D), theirs.
        num_clips: Of the whole video.
        preview: (num_clips, D), a cheap stand-in for every clip.

    Returns:
        (num_clips, D).

    >>> fill(np.array([1, 3]), np.array([[0.0], [4.0]]), 5).ravel().tolist()
    [0.0, 0.0, 2.0, 4.0, 4.0]
    """
    if preview is None:
        return _interpolate(seen, features, num_clips)
    if not len(seen):
        return preview
    correction = _interpolate(seen, features - preview[seen], num_clips)
    fade = np.exp(-distances_to_seen(seen, num_clips) / PREVIEW_FADE).astype(np.float32)
    return preview + correction * fade[:, None]


def gap_signals(seen: np.ndarray, num_clips: int, length: int) -> np.ndarray:
    """Tell a network which clips were only filled in.

    Args:
        seen: The indices of the seen clips, in order.
        num_clips: Of the whole video.
        length: Its number of clips on the network's grid.

    Returns:
        (length, 2): log(1 + x) of each clip's distance to a seen one, and of the size of its gap. Both are zero on a
        seen clip.
    """
    if not len(seen):
        seen = np.array([-1])
    before, after, _ = _neighbours(seen, num_clips)
    distances = distances_to_seen(seen, num_clips)
    # Before the first seen clip and after the last, a gap counts as twice the distance.
    gap_sizes = np.where(distances > 0, np.maximum(seen[after] - seen[before], 2 * distances), 0)
    on_grid = np.stack([distances, gap_sizes], axis=1) * length / num_clips
    return timeline.resample(np.log1p(on_grid).astype(np.float32), length)
