"""Resampling a moment's features to the fixed length that a captioner reads."""

import numpy as np
import torch
from torch import Tensor


def sample_span(features: Tensor, span: np.ndarray, num_frames: int) -> Tensor:
    """Cut a span into equal parts, and average the features of each. Every part takes at least one clip.

    Args:
        features: The whole video's, of shape (num_clips, dim).
        span: The start and end, in fractional clip positions.
        num_frames: The number of parts.

    Returns:
        Features of shape (num_frames, dim).

    >>> sample_span(torch.arange(6.0)[:, None], np.array([2.0, 6.0]), 2).tolist()
    [[2.5], [4.5]]
    """
    num_clips = len(features)
    edges = np.linspace(span[0], span[1], num_frames + 1)
    starts = np.floor(edges[:-1]).clip(0, num_clips - 1).astype(int)
    ends = np.rint(edges[1:]).clip(0, num_clips).astype(int)
    ends = np.maximum(ends, starts + 1)
    return torch.stack([features[start:end].mean(dim=0) for start, end in zip(starts.tolist(), ends.tolist())])
