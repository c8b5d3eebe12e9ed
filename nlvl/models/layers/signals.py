"""Signals: numbers for each clip that are computed from a video, and maybe a query, with no weight learned by gradient.

They mean the same in every video, so a network that reads them cannot memorize its training set through them.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from feature_extraction.encoders.devices import to_device
from nlvl.models.layers.grouping import QueryGroups
from nlvl.models.layers.ridge_projection import (
    EARLY_VIEW,
    INSIDE_VIEW,
    LATE_VIEW,
    MATCH_SCALE,
    NUM_CLIP_VIEWS,
    NUM_VIEWS,
)

# Continuity is measured between this many clips before an edge and as many after it. Each is twice the last.
CONTINUITY_REACHES = (1, 2, 4, 8)
# Nearness to an end of the video fades over this many clips.
END_REACHES = (1.0, 4.0, 16.0)
NUM_POSITION_WAVES = 6
# A match is smoothed over this many clips on each side.
SMOOTHING_REACH = 2
# The best-matching clips are picked by a softmax over time, once gently and once sharply.
FEEDBACK_SHARPNESS = (1.5, 6.0)
# Brings a cosine to about unit size.
COSINE_SCALE = 2
# Keeps the cosine of a vanishing vector near zero.
NORM_FLOOR = 1e-3

NUM_POSITION_SIGNALS = NUM_POSITION_WAVES + 2 * len(END_REACHES)
NUM_VIDEO_SIGNALS = 2 * len(CONTINUITY_REACHES) + 1
NUM_STEP_SIGNALS = NUM_VIDEO_SIGNALS + 2 * len(CONTINUITY_REACHES) + math.comb(NUM_CLIP_VIEWS, 2)
NUM_QUERY_SIGNALS = NUM_VIEWS + 2 + len(FEEDBACK_SHARPNESS)


def position_signals(num_clips: int, device: torch.device) -> Tensor:
    """Describe where each clip lies: cosine waves over the video, and its nearness to the start and to the end.

    Args:
        num_clips: T.
        device: Where the result is to be.

    Returns:
        (T, NUM_POSITION_SIGNALS).
    """
    middles = torch.arange(num_clips, device=device)[:, None] + 0.5
    frequencies = torch.arange(1, NUM_POSITION_WAVES + 1, device=device)
    waves = torch.cos(middles / num_clips * math.pi * frequencies)
    reaches = to_device(torch.tensor(END_REACHES), device)
    near_start = torch.exp(-middles / reaches)
    near_end = torch.exp((middles - num_clips) / reaches)
    return torch.cat([waves, near_start, near_end], dim=1)


def _continuity(x: Tensor) -> Tensor:
    """(V, T, dim) to (V, T, reaches): the scaled cosine of the sums of the clips before and after each clip's end."""
    num_clips = x.shape[1]
    margin = max(CONTINUITY_REACHES)
    # At each reach, position i holds the sum of that many clips from i on.
    sums = F.pad(x, (0, 0, margin, margin))
    first_after = margin + 1
    cosines = []
    for reach in CONTINUITY_REACHES:
        before = sums[:, first_after - reach : first_after - reach + num_clips]
        after = sums[:, first_after : first_after + num_clips]
        norms = torch.linalg.vector_norm(before, dim=2) * torch.linalg.vector_norm(after, dim=2)
        cosines.append((before * after).sum(dim=2) / (norms + NORM_FLOOR))
        sums = sums[:, :-reach] + sums[:, reach:]
    return COSINE_SCALE * torch.stack(cosines, dim=2)


def video_signals(features: Tensor, views: Tensor) -> Tensor:
    """Describe where a video changes, in looks and in meaning, and how much each clip is about anything.

    Args:
        features: (V, T, D), standardized.
        views: (V, T, NUM_VIEWS, sentence dim), from a `RidgeProjection`.

    Returns:
        (V, T, NUM_VIDEO_SIGNALS).
    """
    meaning = views[:, :, INSIDE_VIEW]
    return torch.cat([_continuity(features), _continuity(meaning), meaning.norm(dim=2, keepdim=True)], dim=2)


def step_signals(features: Tensor, views: Tensor) -> Tensor:
    """Add to `video_signals` how a clip's views agree, which tells whether it is early in a step, late, or between two.

    Args:
        features: (V, T, D), standardized.
        views: (V, T, NUM_VIEWS, sentence dim), from a `RidgeProjection`.

    Returns:
        (V, T, NUM_STEP_SIGNALS).
    """
    clip_views = F.normalize(views[:, :, :NUM_CLIP_VIEWS], dim=3)
    first, second = torch.triu_indices(NUM_CLIP_VIEWS, NUM_CLIP_VIEWS, 1, device=features.device)
    agreement = COSINE_SCALE * (clip_views @ clip_views.mT)[..., first, second]
    early = _continuity(views[:, :, EARLY_VIEW])
    late = _continuity(views[:, :, LATE_VIEW])
    return torch.cat([video_signals(features, views), early, late, agreement], dim=2)


def query_signals(features: Tensor, views: Tensor, sentences: Tensor, groups: QueryGroups) -> Tensor:
    """Describe how each view of a clip matches the query, and how much the clip looks like the best-matching ones.

    Args:
        features: (V, T, D), standardized.
        views: (V, T, NUM_VIEWS, sentence dim), from a `RidgeProjection`.
        sentences: (Q, sentence dim), whitened.
        groups: Which query is about which video.

    Returns:
        (Q, T, NUM_QUERY_SIGNALS).
    """
    products = groups.group(sentences) @ views.flatten(1, 2).mT
    matches = MATCH_SCALE * products.unflatten(2, views.shape[1:3])  # (V, queries, T, NUM_VIEWS)
    inside = matches[..., INSIDE_VIEW]
    cosine = inside / (views[:, None, :, INSIDE_VIEW].norm(dim=3) + NORM_FLOOR)
    neighbourhoods = F.pad(inside, (SMOOTHING_REACH, SMOOTHING_REACH)).unfold(2, 2 * SMOOTHING_REACH + 1, 1)
    smoothed = neighbourhoods.mean(dim=3)
    below_best = smoothed - smoothed.amax(dim=2, keepdim=True)

    # Pseudo-relevance feedback: compare each clip with the weighted mean of those that match best.
    unit_clips = F.normalize(features, dim=2)
    feedback = []
    for sharpness in FEEDBACK_SHARPNESS:
        best_clips = (smoothed * sharpness).softmax(dim=2) @ unit_clips
        feedback.append(COSINE_SCALE * F.normalize(best_clips, dim=2) @ unit_clips.mT)

    derived = torch.stack([cosine, below_best, *feedback], dim=3)
    return groups.ungroup(torch.cat([matches, derived], dim=3))
