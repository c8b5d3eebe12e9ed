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
# A gain must exceed one standard error on a large validation split. On a small one the error is itself uncertain, and
# the best of several validations is luckier, so it takes 1 + FEW_QUERIES / queries + FEW_VIDEOS / (videos - 1)^2.
FEW_QUERIES = 25
FEW_VIDEOS = 10
# The gain must also be more than that of its best few queries.
LUCKY_QUERIES = 2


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
    """The mean gain that tells a better model from a lucky one.

    Args:
        gains: For each validation query, the trained model's IoU less the starting model's.
        videos: Each query's video. Queries of one video succeed and fail together.
    """
    _, video_of = np.unique(videos, return_inverse=True)
    deviations = gains - gains.mean()
    by_video = np.bincount(video_of, deviations)
    error = max(_standard_error(deviations, len(gains)), _standard_error(by_video, len(gains)))
    errors = 1 + FEW_QUERIES / len(gains) + FEW_VIDEOS / (len(by_video) - 1) ** 2
    return max(errors * error, float(np.sort(gains)[-LUCKY_QUERIES:].sum()) / len(gains))


def _standard_error(deviations: np.ndarray, queries: int) -> float:
    """Of the mean over `queries`, from the deviations of independent groups of them, each summed over its group."""
    return math.sqrt(deviations @ deviations * len(deviations) / (len(deviations) - 1)) / queries
