"""Which clips a localizer sees while it is trained for budgets. The choice never depends on where a moment is."""

import numpy as np
import torch
from torch import Tensor

from nlvl.search.filling import fill, gap_signals

WHOLE_VIDEO_PROB = 0.2
# The budget is drawn log-uniformly between these fractions of the video.
BUDGET_RANGE = (0.04, 0.7)
SMALLEST_BUDGET = 2
# Between these fractions of it are spread evenly.
COVER_RANGE = (0.3, 1)
# Some stretches are then looked at more closely. There are more than one query would have, since all of a video's
# queries share the mask.
MAX_STRETCHES = 5
LOOKS_PER_STRETCH = (2, 14)
# The standard deviation of those looks, as a fraction of the even cover's spacing.
STRETCH_SPREAD = (0.2, 1)


def random_mask(num_clips: int, rng: np.random.Generator) -> np.ndarray:
    """Draw a mask like any policy's: an even cover, and a few stretches that are looked at more closely.

    Args:
        num_clips: The video's length.
        rng: A generator.

    Returns:
        The indices of the seen clips, in order.
    """
    if rng.random() < WHOLE_VIDEO_PROB:
        return np.arange(num_clips)
    budget = max(SMALLEST_BUDGET, round(num_clips * np.exp(rng.uniform(*np.log(BUDGET_RANGE)))))
    num_even = max(1, round(budget * rng.uniform(*COVER_RANGE)))
    positions = [(np.arange(num_even) + rng.random()) * num_clips / num_even]
    for _ in range(rng.integers(MAX_STRETCHES + 1)):
        centre = rng.uniform(0, num_clips)
        offsets = rng.normal(size=rng.integers(*LOOKS_PER_STRETCH))
        positions.append(centre + offsets * num_clips / num_even * rng.uniform(*STRETCH_SPREAD))
    return np.unique(np.concatenate(positions).clip(0, num_clips - 1).astype(int))


def mask_video(features: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Show a video as a search on a random budget would.

    Args:
        features: (T, D).
        rng: A generator.

    Returns:
        The features with the unseen clips filled in, and their gap signals (T, 2).
    """
    num_clips = len(features)
    seen = random_mask(num_clips, rng)
    filled = fill(seen, features.numpy()[seen], num_clips)
    return torch.from_numpy(filled), torch.from_numpy(gap_signals(seen, num_clips, num_clips))
