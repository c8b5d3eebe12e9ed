"""Whether a sentence happens at all: how far its match stands above those of everyday sentences."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from nlvl.models.zero_shot.decoder import Evidence

# A clip's match is averaged with those of its neighbours. A neighbour's log weight is this times its cosine with the
# clip, less its distance over POOLING_SECONDS.
POOLING_SHARPNESS = 4.0
POOLING_SECONDS = 8.0


class _Scaling(NamedTuple):
    """The log odds are `slope * (match - even_match)`."""

    slope: float
    even_match: float


# Unrelated texts match more closely by chance than unrelated pictures do.
PICTURE_SCALING = _Scaling(slope=1.85, even_match=2.3)
TEXT_SCALING = _Scaling(slope=1.45, even_match=3.5)

# The default threshold for one minute of video. It keeps over 90% of the true queries of the four fitting sets.
THRESHOLD = 0.13
# It rises with the amount searched just as the best chance match of a picture does; see `Calibration`.
THRESHOLD_GROWTH = PICTURE_SCALING.slope


def presence_logits(matches: Tensor, evidence: Evidence) -> Tensor:
    """Judge each clip on its own. The result does not depend on how much else is searched.

    Args:
        matches: (Q, T), each clip's similarity with the query, as a z-score among everyday sentences'.
        evidence: Of the same videos and queries.

    Returns:
        (Q, T) log odds that the sentence happens there, if it was as likely as not to be in a video of a few minutes.
    """
    cosines = evidence.structure.neighbours
    reach = cosines.shape[2] // 2
    distances = torch.arange(-reach, reach + 1, device=cosines.device).abs() * evidence.clip_seconds
    weights = (POOLING_SHARPNESS * cosines - distances / POOLING_SECONDS).softmax(dim=2)
    neighbours = F.pad(matches, (reach, reach)).unfold(1, 2 * reach + 1, 1)
    pooled = torch.linalg.vecdot(neighbours, weights[evidence.video_index])
    scaling = PICTURE_SCALING if evidence.cue_edges is None else TEXT_SCALING
    return scaling.slope * (pooled - scaling.even_match)
