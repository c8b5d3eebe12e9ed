"""VSLBase and VSLNet (Zhang et al., ACL 2020), with the paper's ablations as switches."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from typing_extensions import override

from feature_extraction.errors import InputError
from feature_extraction.timeline import Grid
from nlvl.data.batches import Batch
from nlvl.data.queries import MAX_QUERY_WORDS
from nlvl.models.base import InputSpec, ModelSettings, Proposals, SpanNetwork, register_model
from nlvl.models.layers.blocks import Dropout, mask_logits
from nlvl.models.layers.query_embeddings import query_embedding
from nlvl.models.vslnet.fusion import ContextQueryAttention, SentenceFusion
from nlvl.models.vslnet.packing import Padded
from nlvl.models.vslnet.predictors import RecurrentPredictor, TransformerPredictor
from nlvl.models.vslnet.sequence_encoders import CMF, BiLSTM

CHOICES = {"encoder": ("cmf", "bilstm"), "fusion": ("cqa", "cat"), "predictor": ("rnn", "transformer")}


@dataclass
class VSLNetSettings(ModelSettings):
    """VSLNet's hyperparameters, at their published values.

    Attributes:
        highlight: Use query-guided highlighting. Without it, the model is VSLBase.
        encoder: "cmf" or "bilstm".
        fusion: "cqa" for context-query attention, or "cat" to join a sentence vector to each clip.
        predictor: "rnn" or "transformer".
        width: The hidden dimension.
        heads: Of the self-attention.
        max_rows: A video of more clips is averaged down to this many.
        dropout: The rate.
        blind: See zeros in place of the video, to measure what the sentence alone gives away.
    """

    name: str = "vslnet"
    highlight: bool = True
    encoder: str = "cmf"
    fusion: str = "cqa"
    predictor: str = "rnn"
    width: int = 128
    heads: int = 8
    max_rows: int = 128
    dropout: float = 0.2
    blind: bool = False

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"model.{name} is {getattr(self, name)!r}; choose {' or '.join(choices)}")
        if min(self.width, self.heads, self.max_rows) < 1 or self.width % self.heads or self.width % 2:
            raise InputError("model.width, heads and max_rows must be positive, the width even and a multiple of heads")
        if not 0 <= self.dropout < 1:
            raise InputError("model.dropout must be at least 0 and below 1")


class VSLNetLogits(NamedTuple):
    """The network's outputs, with padded clips masked.

    Attributes:
        start: (Q, T).
        end: (Q, T).
        highlight: (Q, T), or None for VSLBase.
    """

    start: Tensor
    end: Tensor
    highlight: Tensor | None


@register_model("vslbase", VSLNetSettings, defaults={"model.highlight": False})
@register_model("vslnet", VSLNetSettings)
class VSLNet(SpanNetwork):
    """Reads the video as a passage and the query as a question, and predicts the answer's first and last clip.

    Args:
        settings: The hyperparameters.
        spec: The dimensions of the inputs.
    """

    takes_padding = True
    settings: VSLNetSettings

    def __init__(self, settings: VSLNetSettings, spec: InputSpec) -> None:
        super().__init__(settings, spec)
        dim = settings.width
        dropout = settings.dropout
        self.query_embedding = query_embedding(spec.text, dim, dropout)
        self.video_embedding = nn.Sequential(Dropout(dropout), nn.Linear(spec.feature_dim, dim))
        self.encoder = self._new_cmf() if settings.encoder == "cmf" else BiLSTM(dim, dropout)
        self.fusion = ContextQueryAttention(dim, dropout) if settings.fusion == "cqa" else SentenceFusion(dim)
        self.highlight_fusion = SentenceFusion(dim) if settings.highlight else None
        self.highlight_head = nn.Linear(dim, 1) if settings.highlight else None
        is_recurrent = settings.predictor == "rnn"
        self.predictor = RecurrentPredictor(dim) if is_recurrent else TransformerPredictor(self._new_cmf(), dim)
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Conv2d):
                nn.init.xavier_uniform_(module.weight)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)

    def _new_cmf(self) -> CMF:
        num_positions = max(self.settings.max_rows, MAX_QUERY_WORDS)
        return CMF(self.settings.width, self.settings.heads, num_positions, self.settings.dropout)

    @staticmethod
    @override
    def grid(settings: VSLNetSettings) -> Grid:
        return Grid(max_rows=settings.max_rows)

    def forward(self, batch: Batch) -> VSLNetLogits:
        """Embed, encode, fuse, highlight and predict.

        Args:
            batch: Videos and queries.

        Returns:
            The logits for each query and clip.
        """
        features = torch.zeros_like(batch.features) if self.settings.blind else batch.features
        word_mask = batch.tokens.mask
        clip_mask = None if batch.mask is None else batch.clip_mask
        videos, words = self.encoder(
            Padded(self.video_embedding(features), batch.mask, batch.lengths),
            Padded(self.query_embedding(batch.tokens), word_mask, batch.tokens.lengths),
        )

        if isinstance(self.fusion, ContextQueryAttention):
            clips = self.fusion(videos, batch.video_index, clip_mask, words, word_mask, self.highlight_fusion)
        else:
            clips = self.fusion(videos.index_select(0, batch.video_index), words, word_mask)
            if self.highlight_fusion:
                clips = self.highlight_fusion(clips, words, word_mask)

        highlight = None
        if self.highlight_head:
            highlight = self.highlight_head(clips)
            clips = clips * highlight.sigmoid()
            highlight = mask_logits(highlight.squeeze(2), clip_mask)

        lengths = [batch.lengths[video] for video in batch.video_of]
        start, end = self.predictor(Padded(clips, clip_mask, lengths))
        return VSLNetLogits(mask_logits(start, clip_mask), mask_logits(end, clip_mask), highlight)

    @override
    def propose(self, batch: Batch) -> Proposals:
        logits = self(batch)
        log_start = logits.start.float().log_softmax(dim=1)
        log_end = logits.end.float().log_softmax(dim=1)
        spans, scores = _best_pairs(log_start, log_end)
        if batch.mask is not None:
            scores = scores.masked_fill(~batch.clip_mask.repeat(1, 2), -torch.inf)
        if logits.highlight is None:
            has_started = log_start.exp().cumsum(dim=1)
            has_not_ended = log_end.exp().flip(1).cumsum(dim=1).flip(1)
            highlight = has_started * has_not_ended
        else:
            highlight = logits.highlight.float().sigmoid()
        boundary_probs = torch.stack([log_start, log_end], dim=2).exp()
        return Proposals(spans, scores, highlight.clamp(max=1), boundary_probs)


def _best_pairs(log_start: Tensor, log_end: Tensor) -> tuple[Tensor, Tensor]:
    """Pair each clip as an end with its best start, and as a start with its best end. The best span is among these.

    Returns:
        The spans (Q, 2T, 2), and the log of P(start) · P(end) for each, (Q, 2T).
    """
    num_clips = log_start.shape[1]
    each_clip = torch.arange(num_clips, device=log_start.device).expand_as(log_start)
    best_start_score, best_start = log_start.cummax(dim=1)
    best_from_the_right = log_end.flip(1).cummax(dim=1)
    best_end_score = best_from_the_right.values.flip(1)
    best_end = num_clips - best_from_the_right.indices.flip(1)

    starts = torch.cat([best_start, each_clip], dim=1)
    ends = torch.cat([each_clip + 1, best_end], dim=1)
    scores = torch.cat([best_start_score + log_end, log_start + best_end_score], dim=1)
    return torch.stack([starts, ends], dim=2).float(), scores
