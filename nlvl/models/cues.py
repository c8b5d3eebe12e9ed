"""What `vslnet_plus` reads off a video without any learned weight. Videos are (V, T, ...), queries (Q, ...)."""

import math
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from feature_extraction.encoders.devices import to_device
from nlvl.models.matching import ROW_VIEWS, VIEWS

CHANGE_REACHES = (1, 2, 4, 8)
POSITION_CUES = 12
VIDEO_CUES = 2 * len(CHANGE_REACHES) + 1
STEP_CUES = VIDEO_CUES + 2 * len(CHANGE_REACHES) + 10
QUERY_CUES = VIEWS + 4


class ByVideo:
    """Regroups queries as (V, most queries of a video, ...), so that a product with rows never copies the rows."""

    def __init__(self, video_of: Sequence[int], videos: int, device: torch.device) -> None:
        self._shape = (videos, max(Counter(video_of).values()))
        free = [video * self._shape[1] for video in range(videos)]
        slots = []
        for video in video_of:
            slots.append(free[video])
            free[video] += 1
        self._slots = to_device(torch.tensor(slots), device)

    def spread(self, queries: Tensor) -> Tensor:
        empty = queries.new_zeros(math.prod(self._shape), *queries.shape[1:])
        return empty.index_copy(0, self._slots, queries).unflatten(0, self._shape)

    def gather(self, grouped: Tensor) -> Tensor:
        return grouped.flatten(0, 1).index_select(0, self._slots)


def position_cues(length: int, device: torch.device) -> Tensor:
    """(T, 12): where each row lies as a share of the video, and how near it is to either end."""
    middle = torch.arange(length, device=device)[:, None] + 0.5
    reach = 4.0 ** torch.arange(3, device=device)
    waves = torch.cos(middle / length * math.pi * torch.arange(1, 7, device=device))
    return torch.cat([waves, torch.exp(-middle / reach), torch.exp((middle - length) / reach)], dim=1)


def _continuity(x: Tensor) -> Tensor:
    """How alike the rows before and after each row's end are, over several reaches."""
    most = max(CHANGE_REACHES)
    sums, reach, cosines = F.pad(x, (0, 0, most, most)), 1, []
    while reach <= most:
        before, after = (sums[:, first : first + x.shape[1]] for first in (most + 1 - reach, most + 1))
        size = torch.linalg.vector_norm(before, dim=2) * torch.linalg.vector_norm(after, dim=2)
        cosines.append((before * after).sum(dim=2) / (size + 1e-3))
        sums, reach = sums[:, :-reach] + sums[:, reach:], 2 * reach
    return torch.stack(cosines, dim=2)


def video_cues(rows: Tensor, views: Tensor) -> Tensor:
    """(V, T, VIDEO_CUES): where the video changes, in looks and in meaning, and how much each row is about anything."""
    inside = views[:, :, 0]
    return torch.cat([2 * _continuity(rows), 2 * _continuity(inside), inside.norm(dim=2, keepdim=True)], dim=2)


def step_cues(rows: Tensor, views: Tensor) -> Tensor:
    """(V, T, STEP_CUES): `video_cues`, and whether a row's step is rather the one it is early in, late in or before."""
    local = views[:, :, :ROW_VIEWS]
    first, second = torch.triu_indices(ROW_VIEWS, ROW_VIEWS, 1, device=rows.device)
    units = F.normalize(local, dim=3)
    agreement = (units @ units.mT)[..., first, second]
    early, late = (2 * _continuity(local[:, :, view]) for view in (1, 2))
    return torch.cat([video_cues(rows, views), early, late, 2 * agreement], dim=2)


def query_cues(rows: Tensor, views: Tensor, sentences: Tensor, by_video: ByVideo) -> Tensor:
    """(Q, T, QUERY_CUES): how each view matches the sentence, and how much a row looks like the best-matching ones."""
    matches = 4 * (by_video.spread(sentences) @ views.flatten(1, 2).mT).unflatten(2, views.shape[1:3])
    smooth = F.pad(matches[..., 0], (2, 2)).unfold(2, 5, 1).mean(dim=3)
    cosine = matches[..., 0] / (views[:, None, :, 0].norm(dim=3) + 1e-3)
    looks = F.normalize(rows, dim=2)
    alike = [2 * F.normalize((smooth * sharp).softmax(dim=2) @ looks, dim=2) @ looks.mT for sharp in (1.5, 6.0)]
    others = torch.stack([cosine, smooth - smooth.amax(dim=2, keepdim=True), *alike], dim=3)
    return by_video.gather(torch.cat([matches, others], dim=3))
