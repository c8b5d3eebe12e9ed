"""Converting between seconds and clips, and changing the number of clips that cover a video.

Clip i of n covers the seconds from i * duration / n to (i + 1) * duration / n. Only this module relies on that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# A duration in clips is rounded to this many decimals before it is rounded to a whole number. That keeps a
# container's rounded clock from tipping half a clip one way or the other.
NUM_CLIPS_DECIMALS = 2
# Feature streams of one video have the same rate, and only lost a window at the end, if their lengths differ by at
# most this many clips and by less than this ratio.
SAME_RATE_MAX_SPARE_CLIPS = 2
SAME_RATE_MAX_RATIO = 1.25
# Features are pooled to a grid's rate only if they have over this many times its clips, plus one. Averaging away just
# a few clips would blur the rest and save little.
MIN_POOLING_RATIO = 1.25


def num_clips_in(duration: float, seconds_per_clip: float) -> int:
    """Count the clips into which a video is divided.

    Args:
        duration: The video's length in seconds.
        seconds_per_clip: The nominal length of a clip. Clips are stretched or shrunk to cover the video exactly.

    Returns:
        The nearest whole number, with halves rounded up, and at least 1.

    >>> num_clips_in(8.999, 2.0), num_clips_in(0.1, 2.0)
    (5, 1)
    """
    fractional_clips = round(duration / seconds_per_clip, NUM_CLIPS_DECIMALS)
    return max(1, int(fractional_clips + 0.5))


def to_clips(seconds: np.ndarray, num_clips: int, duration: float) -> np.ndarray:
    """Convert times to fractional clip positions.

    Args:
        seconds: Times, of any shape.
        num_clips: How many clips cover the video.
        duration: The video's length in seconds.

    Returns:
        Positions of the same shape, from 0 at the first clip's start to `num_clips` at the last clip's end.
    """
    return seconds / duration * num_clips


def to_seconds(positions: np.ndarray, num_clips: int | np.ndarray, duration: float | np.ndarray) -> np.ndarray:
    """Convert fractional clip positions to times. This is the inverse of `to_clips`.

    Args:
        positions: Of any shape. Clip i starts at position i, and its middle is at i + 0.5.
        num_clips: How many clips cover the video. An array is broadcast against `positions`.
        duration: The video's length in seconds. An array is broadcast too.

    Returns:
        Seconds, in float64.

    >>> to_seconds(np.array([0, 1, 4]), num_clips=4, duration=10.0).tolist()
    [0.0, 2.5, 10.0]
    """
    return positions.astype(np.float64) / num_clips * duration


def format_time(seconds: float, decimals: int = 1) -> str:
    """Write a time as a player shows it.

    Args:
        seconds: A time that is not negative.
        decimals: The digits to give after the seconds.

    Returns:
        `M:SS`, or `H:MM:SS` from one hour on, followed by the decimals.

    >>> format_time(59.96), format_time(3725.0, decimals=0)
    ('1:00.0', '1:02:05')
    """
    units_per_second = 10**decimals
    total_seconds, fraction = divmod(round(seconds * units_per_second), units_per_second)
    total_minutes, whole_seconds = divmod(total_seconds, 60)
    hours, minutes = divmod(total_minutes, 60)
    text = f"{hours}:{minutes:02}:{whole_seconds:02}" if hours else f"{minutes}:{whole_seconds:02}"
    if decimals:
        text += f".{fraction:0{decimals}}"
    return text


def evenly_spaced(length: int, num_samples: int) -> np.ndarray:
    """Sample a sequence uniformly, at the middles of equal stretches.

    Args:
        length: The number of items to choose from.
        num_samples: How many to choose. If it is over `length`, indices repeat.

    Returns:
        (num_samples,) ascending indices.

    >>> evenly_spaced(10, 2).tolist()
    [2, 7]
    """
    middles = (np.arange(num_samples) + 0.5) * length / num_samples
    return middles.astype(int)


def resample(features: np.ndarray, num_clips: int) -> np.ndarray:
    """Change the number of clips: by average pooling to shrink it, and by repeating the nearest clip to grow it.

    Args:
        features: (any number of clips, dim).
        num_clips: How many clips are to cover the same video.

    Returns:
        (num_clips, dim). It is `features` itself, not a copy, if that has the right length.

    >>> resample(np.array([[0.0], [2.0], [4.0], [8.0]]), 2).tolist()
    [[1.0], [6.0]]
    """
    if num_clips == len(features):
        return features
    if num_clips > len(features):
        return features[evenly_spaced(len(features), num_clips)]
    return _average_pool(features, num_clips)


def _average_pool(features: np.ndarray, num_bins: int) -> np.ndarray:
    """Average the features in consecutive bins of nearly equal size."""
    edges = np.rint(np.arange(num_bins + 1) * len(features) / num_bins).astype(int)
    bin_starts = edges[:-1]
    bin_sizes = np.diff(edges)
    smallest_size = bin_sizes.min()
    sums = features[bin_starts]
    # Adding the next clip of every bin at once is many times faster than `np.add.reduceat` along the first axis.
    for offset in range(1, bin_sizes.max()):
        if offset < smallest_size:
            sums += features[bin_starts + offset]
        else:
            has_more = bin_sizes > offset
            sums[has_more] += features[bin_starts[has_more] + offset]
    return sums / bin_sizes[:, None].astype(features.dtype)


def concat_streams(streams: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate the feature streams of one video, such as RGB and flow, matching their clips by time.

    Streams of the same rate are trimmed to the shortest. Otherwise all are resampled to the longest.

    Args:
        streams: Each (its number of clips, its dim).

    Returns:
        (num_clips, the sum of the dims).
    """
    if len(streams) == 1:
        return streams[0]
    shortest = min(len(stream) for stream in streams)
    longest = max(len(stream) for stream in streams)
    have_same_rate = longest - shortest <= SAME_RATE_MAX_SPARE_CLIPS and longest < SAME_RATE_MAX_RATIO * shortest
    if have_same_rate:
        return np.hstack([stream[:shortest] for stream in streams])
    return np.hstack([resample(stream, longest) for stream in streams])


def sliding_windows(num_clips: int, window_size: int) -> list[tuple[int, np.ndarray]]:
    """Cover a video with sliding windows of equal size that overlap by at least half.

    Args:
        num_clips: The video's length in clips.
        window_size: A window's length in clips. A video that is no longer gets one window of its own length.

    Returns:
        For each window, its first clip and a weight for each of its clips, with which to blend the windows' outputs.
        The weights favour a window's middle, and each clip's weights sum to one over the windows.

    >>> [(start, len(weights)) for start, weights in sliding_windows(10, 4)]
    [(0, 4), (2, 4), (4, 4), (6, 4)]
    """
    if num_clips <= window_size:
        return [(0, np.ones(num_clips))]
    last_start = num_clips - window_size
    max_stride = max(1, window_size // 2)
    num_windows = math.ceil(last_start / max_stride) + 1
    starts = np.linspace(0, last_start, num_windows).round().astype(int).tolist()

    ramp = np.arange(1, window_size + 1)
    triangle = np.minimum(ramp, ramp[::-1])
    total_weights = np.zeros(num_clips)
    for start in starts:
        total_weights[start : start + window_size] += triangle
    return [(start, triangle / total_weights[start : start + window_size]) for start in starts]


@dataclass(frozen=True)
class Grid:
    """The temporal resolution of a network's input. Finer features are pooled down to it; coarser ones are left alone.

    Attributes:
        max_rows: The most clips in a video, or None for no limit.
        seconds_per_row: The length of a clip in seconds, or None to keep the features' own rate.
    """

    max_rows: int | None = None
    seconds_per_row: float | None = None

    def num_clips(self, available: int, duration: float) -> int:
        """Count the clips that a video has on this grid.

        Args:
            available: How many clips its features have.
            duration: Its length in seconds.

        Returns:
            The number of clips, which is at most `available`.
        """
        num_clips = available
        if self.seconds_per_row:
            clips_at_grid_rate = max(1, round(duration / self.seconds_per_row))
            if available > MIN_POOLING_RATIO * clips_at_grid_rate + 1:
                num_clips = clips_at_grid_rate
        if self.max_rows:
            num_clips = min(num_clips, self.max_rows)
        return num_clips

    def fit(self, features: np.ndarray, duration: float) -> np.ndarray:
        """Pool a video's features down to this grid.

        Args:
            features: (any number of clips, dim).
            duration: The video's length in seconds.

        Returns:
            (num_clips, dim), with as many clips as `num_clips` gives.
        """
        return resample(features, self.num_clips(len(features), duration))
