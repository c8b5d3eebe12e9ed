"""Small parts that the networks share. Sequences are (batch, length, width); a mask is true on real positions."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

NORM_EPSILON = 1e-6
KERNEL = 7
MASK_PLACES = 2**20


def layer_norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=NORM_EPSILON)


def hide(logits: Tensor, mask: Tensor | None) -> Tensor:
    """Make masked logits vanish from a softmax."""
    return logits if mask is None else logits.masked_fill(~mask, torch.finfo(logits.dtype).min)


@lru_cache(maxsize=16)
def _mask_strip(rate: float, length: int) -> Tensor:
    kept = np.random.default_rng(0).random(length, np.float32) >= rate
    return torch.from_numpy(kept * np.float32(1 / (1 - rate)))


class Dropout(nn.Dropout):
    """On a CPU, drawing a random number per element costs more than the layers around it.

    There each mask is instead cut, at a random place, from one long strip of independent draws.
    """

    def _mask(self, x: Tensor) -> Tensor:
        first, count = int(torch.randint(MASK_PLACES, ())), x.numel()
        strip = _mask_strip(self.p, 1 << (MASK_PLACES + count).bit_length())
        return strip[first : first + count].view(x.shape).to(x.dtype)

    def forward(self, x: Tensor, onto: Tensor | None = None) -> Tensor:
        """With `onto`, the result is added to that in the same pass."""
        if self.training and self.p and x.is_cpu:
            return x * self._mask(x) if onto is None else onto.addcmul(x, self._mask(x))
        return super().forward(x) if onto is None else onto + super().forward(x)


class ConvBlock(nn.Module):
    """Residual: LayerNorm, depthwise convolution over time, linear, ReLU, dropout."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm = layer_norm(width)
        # As a one-line image in channels-last order, a sequence is convolved where it lies, without a copy.
        self.depthwise = nn.Conv2d(width, width, (1, KERNEL), padding=(0, KERNEL // 2), groups=width, bias=False)
        self.pointwise = nn.Linear(width, width)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """`x` is a batch of sequences, or one."""
        y = self.norm(x) if mask is None else self.norm(x) * mask[..., None]
        y = self.depthwise(y.reshape(-1, 1, *x.shape[-2:]).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return self.dropout(self.pointwise(y.flatten(0, 2)).relu_().view(x.shape), onto=x)


class AttentionPool(nn.Module):
    """A sequence to one vector, by a learned softmax weighting."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1, bias=False)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return (hide(self.score(x), mask[..., None]).softmax(dim=1) * x).sum(dim=1)
