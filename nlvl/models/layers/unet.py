"""A U-Net over time: wide context at the full resolution, for a cost that is linear in the length."""

import torch
from torch import Tensor, nn

from nlvl.models.layers.blocks import ConvBlock


class TemporalUNet(nn.Module):
    """Halves a sequence several times and doubles it back, with a convolution block at each step.

    Args:
        dim: Of the input and the output.
        levels: How many times it is halved.
    """

    def __init__(self, dim: int, levels: int) -> None:
        super().__init__()
        self.first = ConvBlock(dim, dropout=0.0)
        self.down = nn.ModuleList(ConvBlock(dim, dropout=0.0) for _ in range(levels))
        self.up = nn.ModuleList(ConvBlock(dim, dropout=0.0) for _ in range(levels))

    def forward(self, x: Tensor) -> Tensor:
        """Apply the U-Net.

        Args:
            x: (batch, length, dim), without padding.

        Returns:
            A tensor like `x`.
        """
        x = self.first(x)
        skips = []
        for block in self.down:
            length = x.shape[1]
            if length % 2:
                x = torch.cat([x, x[:, -1:]], dim=1)
            pairs = x.unflatten(1, (-1, 2))
            skips.append((pairs, length))
            x = block(pairs.sum(dim=2) * 0.5)
        for block, (pairs, length) in zip(self.up, reversed(skips)):
            # Each coarse position is averaged with the two finer ones that it came from.
            x = torch.lerp(pairs, x[:, :, None].to(pairs.dtype), 0.5).flatten(1, 2)
            if length % 2:
                x = x[:, :length]
            x = block(x)
        return x
