"""Whether training has earned the right to replace the model that it started from.

On a video-text encoder's features there is a good model before any training: the zero-shot one, or the run that is
being fine-tuned. A few labels easily make it worse, and a few validation queries easily hide that.
"""

import math
from collections.abc import Sequence

import numpy as np

from nlvl.data.records import Annotation

# With less than this, validation cannot show a gain, and nothing is trained.
FEWEST_QUERIES = 15
FEWEST_VIDEOS = 3
# Student's t at 97.5%, one-sided, is within 5% of this polynomial in 1 / degrees of freedom, from two degrees up.
T_COEFFICIENTS = (1.96, 2.4, 4.0)


def too_little_to_judge(val: Sequence[Annotation]) -> str | None:
    """What the validation split lacks to tell two models apart, if anything."""
    usable = [row for row in val if row.usable_spans]
    videos = len({row.video for row in usable})
    if len(usable) >= FEWEST_QUERIES and videos >= FEWEST_VIDEOS:
        return None
    return (
        f"validation has {len(usable)} queries in {videos} video(s), and it takes {FEWEST_QUERIES} in {FEWEST_VIDEOS} "
        "to show that training helps"
    )


def gain_needed(gains: np.ndarray, videos: Sequence[str]) -> float:
    """The mean gain that chance would reach in one case of forty: a paired t-test.

    Args:
        gains: For each validation query, the trained model's IoU less the starting model's.
        videos: Each query's video. Queries of one video succeed and fail together.
    """
    _, video_of = np.unique(videos, return_inverse=True)
    deviations = gains - gains.mean()
    return max(_margin(deviations, len(gains)), _margin(np.bincount(video_of, deviations), len(gains)))


def _margin(deviations: np.ndarray, queries: int) -> float:
    """From the deviations of independent groups of queries, each summed over its group."""
    freedom = len(deviations) - 1
    standard_error = math.sqrt(deviations @ deviations * len(deviations) / freedom) / queries
    return standard_error * float(np.polynomial.polynomial.polyval(1 / freedom, T_COEFFICIENTS))
