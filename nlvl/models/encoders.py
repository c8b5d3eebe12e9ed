"""VSLNet's sequence encoders. Each takes groups of padded sequences, and returns a tensor of each group's shape."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlvl.models.layers import KERNEL, ConvBlock, Dropout, layer_norm
from nlvl.models.packing import Line, Padded


class CMF(nn.Module):
    """Learned positions, four convolution blocks, pre-norm self-attention with no output projection, and a pre-norm
    residual linear layer. Places past the table of positions share its last entry.
    """

    def __init__(self, width: int, heads: int, positions: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.positions = nn.Parameter(nn.init.xavier_uniform_(torch.empty(positions, width)))
        self.blocks = nn.ModuleList(ConvBlock(width, dropout) for _ in range(4))
        self.attention_norm, self.output_norm = layer_norm(width), layer_norm(width)
        # Queries, keys and values: three square layers, each initialized as such.
        self.qkv = nn.Parameter(torch.cat([nn.init.xavier_uniform_(torch.empty(width, width)) for _ in range(3)]))
        self.qkv_bias = nn.Parameter(torch.zeros(3 * width))
        self.output = nn.Linear(width, width)
        self.dropout = Dropout(dropout)

    def forward(self, *groups: Padded) -> list[Tensor]:
        line = Line(groups, gap=KERNEL // 2)
        positions = F.embedding(line.places.clamp(max=len(self.positions) - 1), self.positions)
        x = line.pack([group.values for group in groups]) + positions
        for block in self.blocks:
            x = block(x, line.mask)
        projected = line.unpack(F.linear(self.dropout(self.attention_norm(x)), self.qkv, self.qkv_bias))
        x = self.dropout(line.pack([self._attend(qkv, group.mask) for qkv, group in zip(projected, groups)]), onto=x)
        return line.unpack(self.dropout(self.output(self.dropout(self.output_norm(x))), onto=x))

    def _attend(self, qkv: Tensor, mask: Tensor | None) -> Tensor:
        parts = qkv.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        keys = None if mask is None else mask[:, None, None]
        rate = self.dropout.p if self.training else 0.0
        if rate and qkv.is_cpu:
            # Under dropout the CPU has no fused kernel, and its fallback draws the slow masks.
            q, k, v = parts.contiguous()
            logits = (q * q.shape[3] ** -0.5) @ k.mT
            logits = logits if keys is None else logits + torch.where(keys, 0.0, -torch.inf)
            attended = self.dropout(logits.softmax(dim=3)) @ v
        else:
            attended = F.scaled_dot_product_attention(parts[0], parts[1], parts[2], keys, rate)
        return attended.transpose(1, 2).flatten(2)


class BiLSTM(nn.Module):
    """Half the width each way. The backward pass starts at a sequence's own end, not at the padding's."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.ahead, self.back = (nn.LSTM(width, width // 2, batch_first=True) for _ in range(2))
        self.dropout = Dropout(dropout)

    def forward(self, *groups: Padded) -> list[Tensor]:
        return [self._encode(group.values, group.mask) for group in groups]

    def _encode(self, x: Tensor, mask: Tensor | None) -> Tensor:
        length = x.shape[1]
        lengths = length if mask is None else mask.sum(dim=1, keepdim=True)
        mirrored = ((lengths - 1 - torch.arange(length, device=x.device)[None]) % length)[..., None]
        back = self.back(x.take_along_dim(mirrored, dim=1))[0].take_along_dim(mirrored, dim=1)
        return self.dropout(torch.cat([self.ahead(x)[0], back], dim=2))
