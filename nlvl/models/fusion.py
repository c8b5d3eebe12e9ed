"""Bringing a query to each row of its video."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlvl.models.layers import AttentionPool, Dropout, JoinedLinear, hide


class ContextQueryAttention(nn.Module):
    """With S the row-word similarity, R its softmax over words and C over rows: linear([V, RQ, V∘RQ, V∘RCᵀV])."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.row_term, self.word_term, self.product_term = (
            nn.Parameter(nn.init.xavier_uniform_(torch.empty(1, width))) for _ in range(3)
        )
        self.dropout = Dropout(dropout)
        self.output = nn.Linear(4 * width, width)

    def forward(self, videos: Tensor, video: Tensor, mask: Tensor | None, words: Tensor, word_mask: Tensor) -> Tensor:
        """`videos` (V, T, width) are indexed by `video` (Q,); `mask` is (Q, T) and `words` (Q, L, width)."""
        rows, seen_words = videos.index_select(0, video), self.dropout(words)
        seen_rows = self.dropout(videos).index_select(0, video) if self.training else rows
        probes = torch.addcmul(self.row_term, seen_words, self.product_term)
        similarity = torch.baddbmm(F.linear(seen_words, self.word_term), probes, seen_rows.mT)  # (Q, L, T)
        over_words = hide(similarity, word_mask[..., None]).softmax(dim=1).mT
        over_rows = hide(similarity, None if mask is None else mask[:, None]).softmax(dim=2)
        # The linear layer is applied part by part, the first to V videos and the second to L words, not Q by T rows.
        for_rows, for_words, for_a, for_b = self.output.weight.chunk(4, dim=1)
        fused = F.linear(videos, for_rows, self.output.bias).index_select(0, video)
        fused = torch.baddbmm(fused, over_words, F.linear(words, for_words)).flatten(0, 1)
        fused = torch.addmm(fused, (rows * (over_words @ words)).flatten(0, 1), for_a.T)
        fused = torch.addmm(fused, (rows * (over_words @ (over_rows @ rows))).flatten(0, 1), for_b.T)
        return fused.view(rows.shape)


class SentenceJoin(nn.Module):
    """Pools the words into a sentence vector and joins that to each row."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pool = AttentionPool(width)
        self.output = JoinedLinear(width)

    def forward(self, rows: Tensor, words: Tensor, word_mask: Tensor) -> Tensor:
        return self.output(rows, self.pool(words, word_mask)[:, None])
