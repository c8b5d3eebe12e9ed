"""Random edits of a training video: cutting a moment out, cropping, and changing its speed."""

import math
from typing import NamedTuple, Protocol

import numpy as np

# A crop keeps at least this fraction of the video.
SHORTEST_CROP = 0.6


class EditConfig(Protocol):
    """The settings of `random_edit`.

    Attributes:
        cut: The probability, per moment, that one is cut out.
        crop: The probability that the video is cropped.
        stretch: The speed changes by a factor of up to exp(stretch).
    """

    cut: float
    crop: float
    stretch: float


class Edit(NamedTuple):
    """What an edit leaves of a video and its labels.

    Attributes:
        clips: The indices of the clips that remain.
        spans: (moments, 2) as fractions of what remains.
        surviving: (moments,) the fraction of each moment that remains.
        length: In clips, after the change of speed.
    """

    clips: np.ndarray
    spans: np.ndarray
    surviving: np.ndarray
    length: float

    def sample_clips(self, length: int, rng: np.random.Generator) -> np.ndarray:
        """Stretch what remains to a given length.

        Args:
            length: In clips.
            rng: A generator.

        Returns:
            (length,) indices into the original video, one at random from each equal part of what remains.
        """
        positions = (np.arange(length) + rng.random(length)) * len(self.clips) / length
        return self.clips[positions.astype(int).clip(max=len(self.clips) - 1)]


def random_edit(num_clips: int, spans: np.ndarray, window: int, config: EditConfig, rng: np.random.Generator) -> Edit:
    """Edit a video at random.

    Args:
        num_clips: Its length.
        spans: Its moments, (moments, 2) in clips.
        window: A longer video is always cropped to this many clips.
        config: How likely and how strong each kind of edit is.
        rng: A generator.

    Returns:
        The edit.
    """
    clips = np.arange(num_clips)
    if rng.random() < config.cut * len(spans):
        start, end = spans[rng.integers(len(spans))]
        if end - start < (num_clips - 1) / 2:
            middles = clips + 0.5
            clips = clips[(middles < start) | (middles > end)]

    size = len(clips)
    if rng.random() < config.crop:
        size = math.ceil(size * rng.uniform(SHORTEST_CROP, 1))
    size = min(size, window)
    if size < len(clips):
        # Drawing from a wider range and clipping keeps the ends of the video in view as often as its middle.
        overhang = size // 3
        last_start = len(clips) - size
        first = int(np.clip(rng.integers(-overhang, last_start + overhang + 1), 0, last_start))
        clips = clips[first : first + size]

    edges = np.arange(num_clips + 1)
    moved_spans = np.interp(spans, edges, np.searchsorted(clips, edges))
    surviving = (moved_spans[:, 1] - moved_spans[:, 0]) / (spans[:, 1] - spans[:, 0])
    length = size * math.exp(rng.uniform(-config.stretch, config.stretch))
    return Edit(clips, moved_spans / size, surviving, length)
