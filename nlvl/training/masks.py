"""Which rows a budget-trained localizer sees. The choice never depends on where a moment is."""

import numpy as np
import torch
from torch import Tensor

from nlvl.search.filling import gap_cues, neighbours

SHARES = (0.04, 0.7)
WHOLE_VIDEO = 0.2


def random_mask(length: int, rng: np.random.Generator) -> np.ndarray:
    """Like any policy's: an even cover, with a few stretches looked at more closely and some stray looks."""
    if rng.random() < WHOLE_VIDEO:
        return np.arange(length)
    count = max(2, round(length * np.exp(rng.uniform(*np.log(SHARES)))))
    cover = max(1, round(count * rng.uniform(0.3, 1)))
    places = [(np.arange(cover) + rng.random()) * length / cover]
    # More stretches than one query would have, since all of a video's queries share the mask.
    for _ in range(rng.integers(6)):
        places.append(
            rng.uniform(0, length) + rng.normal(size=rng.integers(2, 14)) * length / cover * rng.uniform(0.2, 1)
        )
    return np.unique(np.concatenate(places).clip(0, length - 1).astype(int))


def masked(rows: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """The rows as `nlvl.search.filling` would fill them in, and their gap cues."""
    seen = random_mask(len(rows), rng)
    before, after, towards = neighbours(seen, len(rows))
    first, second = (rows.index_select(0, torch.from_numpy(seen[at]).to(rows.device)) for at in (before, after))
    gaps = torch.from_numpy(gap_cues(seen, len(rows), len(rows)))
    return first.lerp_(second, torch.from_numpy(towards).to(rows.device)[:, None]), gaps
