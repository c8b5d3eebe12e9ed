"""A whole video's rows from the few that were seen."""

import numpy as np

from feature_extraction import timeline

# Over about this many clips, a seen clip's difference from its preview fades from its neighbours.
PREVIEW_FADE = 3.0


def neighbours(seen: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each clip: the places in `seen` of its two neighbours, and how far it lies towards the second."""
    place = np.interp(np.arange(count), seen, np.arange(len(seen)))
    before = place.astype(int)
    return before, np.minimum(before + 1, len(seen) - 1), (place - before).astype(np.float32)


def distances(seen: np.ndarray, count: int) -> np.ndarray:
    """How far each clip is from the nearest seen one."""
    before, after, _ = neighbours(seen, count)
    return np.minimum(np.abs(np.arange(count) - seen[before]), np.abs(seen[after] - np.arange(count)))


def fill(seen: np.ndarray, rows: np.ndarray, count: int, preview: np.ndarray | None = None) -> np.ndarray:
    """An unseen row is a blend of the seen ones around it, or else its preview, corrected as theirs needed to be.

    >>> fill(np.array([1, 3]), np.array([[0.0], [4.0]]), 5).ravel().tolist()
    [0.0, 0.0, 2.0, 4.0, 4.0]
    """
    if preview is not None and not len(seen):
        return preview
    before, after, towards = neighbours(seen, count)
    known = rows if preview is None else rows - preview[seen]
    blend = known[before] + towards[:, None] * (known[after] - known[before])
    if preview is None:
        return blend
    return preview + blend * np.exp(-distances(seen, count) / PREVIEW_FADE).astype(np.float32)[:, None]


def gap_cues(seen: np.ndarray, count: int, length: int) -> np.ndarray:
    """(length, 2): how far each row is from a seen one, and how wide its gap is. Both are zero on a seen row."""
    seen = seen if len(seen) else np.array([-1])
    before, after, _ = neighbours(seen, count)
    far = distances(seen, count)
    wide = np.maximum(seen[after] - seen[before], 2 * far) * (far > 0)
    return timeline.resample(np.log1p(np.stack([far, wide], axis=1) * length / count).astype(np.float32), length)
