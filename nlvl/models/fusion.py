"""Bringing a query to each row of its video."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlvl.models.layers import AttentionPool, Dropout, hide


class ContextQueryAttention(nn.Module):
    """With S the row-word similarity, R its softmax over words and C over rows: linear([V, RQ, V∘RQ, V∘RCᵀV])."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.row_term, self.word_term, self.product_term = (
            nn.Parameter(nn.init.xavier_uniform_(torch.empty(1, width))) for _ in range(3)
        )
        self.dropout = Dropout(dropout)
        self.output = nn.Linear(4 * width, width)

    def forward(
        self,
        videos: Tensor,
        video: Tensor,
        mask: Tensor | None,
        words: Tensor,
        word_mask: Tensor,
        then: "SentenceJoin | None" = None,
    ) -> Tensor:
        """`videos` (V, T, width) are indexed by `video` (Q,); `mask` is (Q, T) and `words` (Q, L, width).

        `then` is applied to the result. Both layers are linear, so their weights are multiplied and applied once.
        """
        rows, seen_words = videos.index_select(0, video), self.dropout(words)
        seen_rows = self.dropout(videos).index_select(0, video) if self.training else rows
        probes = torch.addcmul(self.row_term, seen_words, self.product_term)
        similarity = torch.baddbmm(F.linear(seen_words, self.word_term), probes, seen_rows.mT)  # (Q, L, T)
        over_words = hide(similarity, word_mask[..., None]).softmax(dim=1).mT
        over_rows = hide(similarity, None if mask is None else mask[:, None]).softmax(dim=2)
        weight: Tensor = self.output.weight
        bias: Tensor = self.output.bias
        if then:
            for_fused, sentence = then.split(words, word_mask)
            weight, bias = for_fused @ weight, for_fused @ bias + sentence
        # The weight is applied part by part: the first to V videos and the second to L words, not to Q by T rows.
        # R's rows sum to one, so a bias on the words is a bias on the result.
        for_rows, for_words, for_a, for_b = weight.chunk(4, dim=1)
        fused = F.linear(videos, for_rows).index_select(0, video)
        fused = fused.baddbmm(over_words, F.linear(words, for_words) + bias).flatten(0, 1)
        fused = fused.addmm((rows * (over_words @ words)).flatten(0, 1), for_a.T)
        return fused.addmm((rows * (over_words @ (over_rows @ rows))).flatten(0, 1), for_b.T).view(rows.shape)


class SentenceJoin(nn.Module):
    """Pools the words into a sentence vector: linear([row, sentence]) for each row."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pool = AttentionPool(width)
        self.output = nn.Linear(2 * width, width)

    def split(self, words: Tensor, word_mask: Tensor) -> tuple[Tensor, Tensor]:
        """The layer as a weight for rows, and a bias (Q, 1, width) for each query."""
        for_rows, for_sentence = self.output.weight.chunk(2, dim=1)
        return for_rows, F.linear(self.pool(words, word_mask), for_sentence, self.output.bias)[:, None]

    def forward(self, rows: Tensor, words: Tensor, word_mask: Tensor) -> Tensor:
        weight, bias = self.split(words, word_mask)
        return F.linear(rows, weight) + bias
