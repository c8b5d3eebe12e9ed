"""A moment as a captioner sees it."""

import numpy as np
import torch
from torch import Tensor


def sample_span(rows: Tensor, span: np.ndarray, frames: int) -> Tensor:
    """(frames, width): the mean row of each equal part of `span`, which is in row positions."""
    edges = np.linspace(span[0], span[1], frames + 1)
    firsts = np.floor(edges[:-1]).clip(0, len(rows) - 1).astype(int)
    ends = np.maximum(np.rint(edges[1:]).clip(0, len(rows)).astype(int), firsts + 1)
    return torch.stack([rows[first:end].mean(dim=0) for first, end in zip(firsts.tolist(), ends.tolist())])
