"""Where a video changes and what hangs together in it, whatever the query. Both come from its self-similarity."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

# An edge is judged by this many seconds on each side of it.
EDGE_REACH_SECONDS = 8.0
# A clip that differs from the video's mean by less than this is not scaled up to unit length, so that the noise of a
# still picture makes no edges.
SMALLEST_DEVIATION = 0.05
# A video's autocorrelation is measured at lags of under this many clips.
NUM_LAGS = 32
# An autocorrelation under this is not divided by.
SMALLEST_CORRELATION = 0.05
# Keeps a square root and a cosine defined for clips of zeros.
EPSILON = 1e-4


class Structure(NamedTuple):
    """A video's own shape. Edge i is the one before clip i.

    Attributes:
        deviations: (V, T, D), each clip less the video's mean, at unit length. A silent clip is zero.
        neighbours: (V, T, 2 * reach + 1), the cosines of each with those around it, and -inf past the video's ends.
        novelty: (V, T), one minus the cosine of the means of the clips on the two sides of each edge.
        scene_changes: (V, T), one minus the highest cosine of any pair across the edge. A cut back and forth within
            one scene leaves it low.
        cohesion: (V, T, K), the length of the mean deviation of each span: 1 if all its clips are alike.
        autocorrelation: (V, NUM_LAGS), of the deviations.
        persistence: (V, 1), the seconds over which that dies away: the video's own pace.
    """

    deviations: Tensor
    neighbours: Tensor
    novelty: Tensor
    scene_changes: Tensor
    cohesion: Tensor
    autocorrelation: Tensor
    persistence: Tensor


def clips_within(seconds: float, clip_seconds: float, num_clips: int) -> int:
    """Convert a reach to clips.

    Args:
        seconds: The reach.
        clip_seconds: The length of a clip.
        num_clips: Of the video.

    Returns:
        At least one, and at most the video.
    """
    return min(max(1, round(seconds / clip_seconds)), num_clips)


def measure_structure(clips: Tensor, clip_seconds: float, longest: int) -> Structure:
    """Measure the edges and the spans of some videos, in time and memory that are linear in their length.

    Args:
        clips: (V, T, D) unit vectors, or zeros where nothing is said.
        clip_seconds: The length of a clip.
        longest: K, the most clips in a span. It is at most T.

    Returns:
        The measures. Those of the edge before the first clip mean nothing.
    """
    deviations = clips - clips.mean(dim=1, keepdim=True)
    deviations = F.normalize(deviations, dim=2, eps=SMALLEST_DEVIATION) * clips.any(dim=2, keepdim=True)
    reach = clips_within(EDGE_REACH_SECONDS, clip_seconds, clips.shape[1])
    cosines = _cosines_with_earlier(deviations, max(longest, 2 * reach, NUM_LAGS))
    products = cosines[..., :NUM_LAGS].mean(dim=1)
    autocorrelation = products / products[:, :1].clamp(min=SMALLEST_CORRELATION)
    squared_sums = _squared_sums(cosines)
    lengths = torch.arange(1, longest + 1, device=clips.device)
    return Structure(
        deviations=deviations,
        neighbours=_neighbours(cosines, reach),
        novelty=_novelty(squared_sums, reach),
        scene_changes=_scene_changes(cosines, reach),
        cohesion=squared_sums[..., :longest].sqrt() / lengths,
        autocorrelation=autocorrelation,
        persistence=clip_seconds * _correlation_length(autocorrelation),
    )


def _correlation_length(autocorrelation: Tensor) -> Tensor:
    """(V, 1) in clips. It leaves out each clip's own noise, and the slow drift of a long video."""
    beyond_noise = autocorrelation[:, 1:]
    above_drift = beyond_noise - beyond_noise.amin(dim=1, keepdim=True).clamp(min=0)
    remaining = above_drift / above_drift[:, :1].clamp(min=SMALLEST_CORRELATION)
    return remaining.clamp(0, 1).sum(dim=1, keepdim=True).clamp(min=1)


def _cosines_with_earlier(clips: Tensor, width: int) -> Tensor:
    """(V, T, D) to (V, T, width), with the product of clips t and t - d at [t, d], and zero before the video."""
    num_clips = clips.shape[1]
    # Each block of clips is multiplied by itself and the block before it.
    block_size = min(width, num_clips)
    blocks = F.pad(clips, (0, 0, 0, -num_clips % block_size)).unflatten(1, (-1, block_size))
    with_own = blocks @ blocks.mT
    with_previous = F.pad(blocks[:, 1:] @ blocks[:, :-1].mT, (0, 0, 0, 0, 1, 0))
    products = torch.cat([with_previous, with_own], dim=3)
    positions = torch.arange(block_size, device=clips.device)
    band = products[..., positions[:, None], block_size + positions[:, None] - positions]
    return F.pad(band.flatten(1, 2)[:, :num_clips], (0, width - block_size))


def _neighbours(cosines: Tensor, reach: int) -> Tensor:
    num_clips = cosines.shape[1]
    clips = torch.arange(num_clips, device=cosines.device)[:, None]
    others = clips + torch.arange(-reach, reach + 1, device=cosines.device)
    later_clips = torch.maximum(clips, others).clamp(max=num_clips - 1)
    return cosines[:, later_clips, (others - clips).abs()].masked_fill((others < 0) | (others >= num_clips), -torch.inf)


def _squared_sums(cosines: Tensor) -> Tensor:
    """(V, T, width), the squared norm of the sum of the k + 1 clips from clip t on, at [t, k]."""
    _, num_clips, width = cosines.shape
    # What a clip adds to the squared norm of the d clips before it.
    additions = 2 * cosines.cumsum(dim=2) - cosines[..., :1]
    offsets = torch.arange(width, device=cosines.device)
    last_clips = torch.arange(num_clips, device=cosines.device)[:, None] + offsets
    return F.pad(additions, (0, 0, 0, width))[:, last_clips, offsets].cumsum(dim=2).clamp(min=EPSILON)


def _novelty(squared_sums: Tensor, reach: int) -> Tensor:
    edges = torch.arange(squared_sums.shape[1], device=squared_sums.device)
    num_before = edges.clamp(1, reach)
    first = (edges - num_before).clamp(min=0)
    before = squared_sums[:, first, num_before - 1]
    after = squared_sums[:, :, reach - 1]
    both = squared_sums[:, first, num_before + reach - 1]
    product = (both - before - after) / 2
    return 1 - product / (before * after).sqrt()


def _scene_changes(cosines: Tensor, reach: int) -> Tensor:
    num_clips = cosines.shape[1]
    clips = torch.arange(num_clips, device=cosines.device)[:, None]
    distances = torch.arange(cosines.shape[2], device=cosines.device)
    cosines = F.pad(cosines.masked_fill(distances > clips, -1), (0, 0, 0, reach), value=-1)
    # For the clip this far after each edge, its best link to the clips before the edge.
    links = [cosines[:, after : after + num_clips, after + 1 : after + 1 + reach].amax(dim=2) for after in range(reach)]
    return 1 - torch.stack(links).amax(dim=0)
