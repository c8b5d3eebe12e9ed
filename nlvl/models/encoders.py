"""VSLNet's sequence encoders: (batch, length, width) and a mask in, the same shape out."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlvl.models.layers import ConvBlock, Dropout, layer_norm


class SelfAttention(nn.Module):
    """Pre-norm attention with no output projection, then a pre-norm residual linear layer."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.norm, self.output_norm = layer_norm(width), layer_norm(width)
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        y = self.dropout(self.norm(x))
        q, k, v = (
            part(y).unflatten(2, (self.heads, -1)).transpose(1, 2) for part in (self.query, self.key, self.value)
        )
        keys = None if mask is None else mask[:, None, None]
        rate = self.dropout.p if self.training else 0.0
        if rate and x.is_cpu:
            # Under dropout the CPU has no fused kernel, and its fallback draws the slow masks.
            logits = (q * q.shape[3] ** -0.5) @ k.transpose(2, 3)
            logits = logits if keys is None else logits + torch.where(keys, 0.0, -torch.inf)
            attended = self.dropout(logits.softmax(dim=3)) @ v
        else:
            attended = F.scaled_dot_product_attention(q, k, v, keys, rate)
        x = x + self.dropout(attended.transpose(1, 2).flatten(2))
        return x + self.dropout(self.output(self.dropout(self.output_norm(x))))


class CMF(nn.Module):
    """Learned positions, four convolution blocks, self-attention. Places past the table share its last entry."""

    def __init__(self, width: int, heads: int, positions: int, dropout: float) -> None:
        super().__init__()
        self.positions = nn.Parameter(nn.init.xavier_uniform_(torch.empty(positions, width)))
        self.blocks = nn.ModuleList(ConvBlock(width, dropout) for _ in range(4))
        self.attention = SelfAttention(width, heads, dropout)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        places = torch.arange(x.shape[1], device=x.device).clamp_(max=len(self.positions) - 1)
        x = x + F.embedding(places, self.positions)
        for block in self.blocks:
            x = block(x, mask)
        return self.attention(x, mask)


class BiLSTM(nn.Module):
    """Half the width each way. The backward pass starts at a sequence's own end, not at the padding's."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.ahead, self.back = (nn.LSTM(width, width // 2, batch_first=True) for _ in range(2))
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        length = x.shape[1]
        lengths = length if mask is None else mask.sum(dim=1, keepdim=True)
        mirrored = ((lengths - 1 - torch.arange(length, device=x.device)[None]) % length)[..., None]
        back = self.back(x.take_along_dim(mirrored, dim=1))[0].take_along_dim(mirrored, dim=1)
        return self.dropout(torch.cat([self.ahead(x)[0], back], dim=2))
