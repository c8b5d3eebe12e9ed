"""Bringing a query to each clip of its video."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlvl.models.layers.blocks import AttentionPool, Dropout, mask_logits


class SentenceFusion(nn.Module):
    """Pools a query's words into a sentence vector, and gives linear([clip, sentence]) for each clip.

    It is the paper's "CAT", and the first step of query-guided highlighting.

    Args:
        dim: Of the clips, the words and the output.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.pool = AttentionPool(dim)
        self.output = nn.Linear(2 * dim, dim)

    def as_affine(self, words: Tensor, word_mask: Tensor) -> tuple[Tensor, Tensor]:
        """Write the layer as an affine map of the clips, whose bias depends on the query.

        Args:
            words: (Q, L, dim).
            word_mask: (Q, L).

        Returns:
            The weight (dim, dim) and the bias (Q, 1, dim).
        """
        clip_weight, sentence_weight = self.output.weight.chunk(2, dim=1)
        bias = F.linear(self.pool(words, word_mask), sentence_weight, self.output.bias)
        return clip_weight, bias[:, None]

    def forward(self, clips: Tensor, words: Tensor, word_mask: Tensor) -> Tensor:
        """Fuse.

        Args:
            clips: (Q, T, dim).
            words: (Q, L, dim).
            word_mask: (Q, L).

        Returns:
            (Q, T, dim).
        """
        weight, bias = self.as_affine(words, word_mask)
        return F.linear(clips, weight) + bias


class ContextQueryAttention(nn.Module):
    """The paper's "CQA", between a video's clips V and a query's words W.

        S[i, j] = a · V[i] + b · W[j] + c · (V[i] ∘ W[j])
        R = softmax of S over the words
        C = softmax of S over the clips
        A = R W
        B = R Cᵀ V
        output = linear([V, A, V ∘ A, V ∘ B])

    Args:
        dim: Of the clips, the words and the output.
        dropout: The rate on the inputs of S.
    """

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.clip_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(1, dim)))  # a
        self.word_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(1, dim)))  # b
        self.product_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(1, dim)))  # c
        self.dropout = Dropout(dropout)
        self.output = nn.Linear(4 * dim, dim)

    def forward(
        self,
        videos: Tensor,
        video_index: Tensor,
        clip_mask: Tensor | None,
        words: Tensor,
        word_mask: Tensor,
        followed_by: SentenceFusion | None = None,
    ) -> Tensor:
        """Fuse.

        Args:
            videos: (V, T, dim).
            video_index: (Q,) each query's video.
            clip_mask: (Q, T), or None if no video is padded.
            words: (Q, L, dim).
            word_mask: (Q, L).
            followed_by: A layer to apply to the result. Both are linear, so their weights are multiplied and the
                clips pass through them once.

        Returns:
            (Q, T, dim).
        """
        clips = videos.index_select(0, video_index)
        dropped_words = self.dropout(words)
        dropped_clips = self.dropout(videos).index_select(0, video_index) if self.training else clips
        # S, transposed to (Q, L, T), as b · W[j] + (a + c ∘ W[j]) · V[i].
        keys = torch.addcmul(self.clip_weight, dropped_words, self.product_weight)
        similarity = torch.baddbmm(F.linear(dropped_words, self.word_weight), keys, dropped_clips.mT)
        over_words = mask_logits(similarity, word_mask[..., None]).softmax(dim=1).mT  # R
        over_clips = mask_logits(similarity, None if clip_mask is None else clip_mask[:, None]).softmax(dim=2)  # Cᵀ

        weight: Tensor = self.output.weight
        bias: Tensor = self.output.bias
        if followed_by:
            next_weight, next_bias = followed_by.as_affine(words, word_mask)
            weight = next_weight @ weight
            bias = next_weight @ bias + next_bias

        # The output layer is applied part by part: its first part to the V videos and its second to the L words, and
        # not to Q by T clips. R sums to one over the words, so a bias on the words is a bias on the result.
        weight_v, weight_a, weight_va, weight_vb = weight.chunk(4, dim=1)
        fused = F.linear(videos, weight_v).index_select(0, video_index)
        fused = fused.baddbmm(over_words, F.linear(words, weight_a) + bias).flatten(0, 1)
        clip_to_query = over_words @ words  # A
        fused = fused.addmm((clips * clip_to_query).flatten(0, 1), weight_va.T)
        query_to_clip = over_words @ (over_clips @ clips)  # B
        fused = fused.addmm((clips * query_to_clip).flatten(0, 1), weight_vb.T)
        return fused.view(clips.shape)
