"""A temporal pyramid: wide context at the full resolution, for a cost linear in the length."""

import torch
from torch import Tensor, nn

from nlvl.models.layers import ConvBlock


class Pyramid(nn.Module):
    """Halves the sequence `levels` times and doubles it back, with a convolution block at each step."""

    def __init__(self, width: int, levels: int) -> None:
        super().__init__()
        self.first = ConvBlock(width, dropout=0.0)
        self.down = nn.ModuleList(ConvBlock(width, dropout=0.0) for _ in range(levels))
        self.up = nn.ModuleList(ConvBlock(width, dropout=0.0) for _ in range(levels))

    def forward(self, x: Tensor) -> Tensor:
        x, finer = self.first(x), []
        for block in self.down:
            length = x.shape[1]
            pairs = (torch.cat([x, x[:, -1:]], dim=1) if length % 2 else x).unflatten(1, (-1, 2))
            finer.append((pairs, length))
            x = block(pairs.sum(dim=2) * 0.5)
        for block, (pairs, length) in zip(self.up, reversed(finer)):
            x = torch.lerp(pairs, x[:, :, None].to(pairs.dtype), 0.5).flatten(1, 2)
            x = block(x[:, :length] if length % 2 else x)
        return x
