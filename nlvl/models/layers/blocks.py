"""Small layers that the networks share. Sequences are (batch, length, dim), and a mask is true on real positions."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

NORM_EPSILON = 1e-6
KERNEL_SIZE = 7
# A dropout mask begins at one of this many offsets into the strip of random draws.
MASK_OFFSETS = 2**20


def layer_norm(dim: int) -> nn.LayerNorm:
    """Make a LayerNorm with VSLNet's epsilon.

    Args:
        dim: The size of the last axis.

    Returns:
        The layer.
    """
    return nn.LayerNorm(dim, eps=NORM_EPSILON)


def mask_logits(logits: Tensor, mask: Tensor | None) -> Tensor:
    """Make padded positions vanish from a softmax.

    Args:
        logits: Any shape.
        mask: True on the positions to keep, broadcast to `logits`. None keeps all.

    Returns:
        The logits, with the lowest finite number elsewhere.
    """
    if mask is None:
        return logits
    return logits.masked_fill(~mask, torch.finfo(logits.dtype).min)


@lru_cache(maxsize=16)
def _mask_strip(rate: float, length: int) -> Tensor:
    """A long run of independent dropout draws, already scaled."""
    keep = np.random.default_rng(0).random(length, np.float32) >= rate
    return torch.from_numpy(keep * np.float32(1 / (1 - rate)))


class Dropout(nn.Dropout):
    """Dropout that is cheap on a CPU, where a random number per element costs more than the layers around it.

    There, each mask is a slice at a random offset of one long strip of independent draws.
    """

    def _cpu_mask(self, x: Tensor) -> Tensor:
        offset = int(torch.randint(MASK_OFFSETS, ()))
        # Lengths are rounded up to a power of two, so that few strips are kept.
        strip = _mask_strip(self.p, 1 << (MASK_OFFSETS + x.numel()).bit_length())
        return strip[offset : offset + x.numel()].view(x.shape).to(x.dtype)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """Apply dropout.

        Args:
            x: Any shape.
            residual: Added to the result, in the same pass over memory.

        Returns:
            `residual + dropout(x)`.
        """
        if self.training and self.p and x.is_cpu:
            mask = self._cpu_mask(x)
            return x * mask if residual is None else residual.addcmul(x, mask)
        dropped = super().forward(x)
        return dropped if residual is None else residual + dropped


class ConvBlock(nn.Module):
    """A residual block of LayerNorm, depthwise convolution over time, linear, ReLU and dropout.

    Args:
        dim: Of the input and the output.
        dropout: The rate.
    """

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.norm = layer_norm(dim)
        # As a one-line image in channels-last order, a sequence is convolved where it lies, without a copy.
        self.depthwise = nn.Conv2d(dim, dim, (1, KERNEL_SIZE), padding=(0, KERNEL_SIZE // 2), groups=dim, bias=False)
        self.pointwise = nn.Linear(dim, dim)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Apply the block.

        Args:
            x: (batch, length, dim), or one sequence (length, dim).
            mask: Like `x` without its last axis. It keeps padding from leaking into the real positions.

        Returns:
            A tensor like `x`.
        """
        normed = self.norm(x)
        if mask is not None:
            normed = normed * mask[..., None]
        image = normed.reshape(-1, 1, *x.shape[-2:]).permute(0, 3, 1, 2)
        convolved = self.depthwise(image).permute(0, 2, 3, 1)
        mixed = self.pointwise(convolved.flatten(0, 2)).relu_().view(x.shape)
        return self.dropout(mixed, residual=x)


class AttentionPool(nn.Module):
    """Pools a sequence into one vector, by a learned softmax weighting.

    Args:
        dim: Of the input and the output.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.score = nn.Linear(dim, 1, bias=False)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """Pool.

        Args:
            x: (batch, length, dim).
            mask: (batch, length).

        Returns:
            (batch, dim).
        """
        weights = mask_logits(self.score(x), mask[..., None]).softmax(dim=1)
        return (weights * x).sum(dim=1)
