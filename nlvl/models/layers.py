"""Small parts that the networks share. Sequences are (batch, length, width); a mask is true on real positions."""

import torch
from torch import Tensor, nn

NORM_EPSILON = 1e-6
KERNEL = 7


def layer_norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=NORM_EPSILON)


def hide(logits: Tensor, mask: Tensor | None) -> Tensor:
    """Make masked logits vanish from a softmax."""
    return logits if mask is None else logits.masked_fill(~mask, torch.finfo(logits.dtype).min)


class Dropout(nn.Dropout):
    """On a CPU, drawing a random number per element costs more than the layers around it.

    This draws one 64-bit number per eight elements instead, so there the rate is rounded to 1/256.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu):
            return super().forward(x)
        bits = torch.empty((x.numel() + 7) // 8, dtype=torch.int64).random_(-(2**63), None)
        dropped = min(round(self.p * 256), 255)
        scale = bits.view(torch.uint8)[: x.numel()].to(x.dtype).ge_(dropped).mul_(256 / (256 - dropped))
        return x * scale.view(x.shape)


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
        return x + self.dropout(self.pointwise(y.flatten(0, 2)).relu_()).view(x.shape)


class AttentionPool(nn.Module):
    """A sequence to one vector, by a learned softmax weighting."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1, bias=False)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return (hide(self.score(x), mask[..., None]).softmax(dim=1) * x).sum(dim=1)
