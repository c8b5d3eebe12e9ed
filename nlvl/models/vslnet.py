"""VSLBase and VSLNet (Zhang et al., ACL 2020), with the paper's ablations as switches."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from feature_extraction.errors import InputError
from nlvl.data.batches import Batch
from nlvl.data.queries import MAX_QUERY_WORDS
from nlvl.models.encoders import CMF, BiLSTM
from nlvl.models.fusion import ContextQueryAttention, SentenceJoin
from nlvl.models.layers import Dropout, hide
from nlvl.models.network import Proposals, Shape, SpanNetwork
from nlvl.models.packing import Padded
from nlvl.models.predictors import RecurrentPredictor, TransformerPredictor
from nlvl.models.queries import query_embedding

CHOICES = {"encoder": ("cmf", "bilstm"), "fusion": ("cqa", "cat"), "predictor": ("rnn", "transformer")}


@dataclass
class VSLNetSettings:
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


class Logits(NamedTuple):
    """Each (Q, T), with padded rows hidden."""

    start: Tensor
    end: Tensor
    highlight: Tensor | None


class VSLNet(SpanNetwork):
    takes_padding = True
    takes_sentences = False
    compares_videos = False

    def __init__(self, settings: VSLNetSettings, shape: Shape) -> None:
        super().__init__()
        width, dropout = settings.width, settings.dropout

        def cmf() -> CMF:
            return CMF(width, settings.heads, max(settings.max_rows, MAX_QUERY_WORDS), dropout)

        self.blind = settings.blind
        self.words = query_embedding(shape.text, width, dropout)
        self.rows = nn.Sequential(Dropout(dropout), nn.Linear(shape.feature_width, width))
        self.encoder = cmf() if settings.encoder == "cmf" else BiLSTM(width, dropout)
        self.fusion = ContextQueryAttention(width, dropout) if settings.fusion == "cqa" else SentenceJoin(width)
        self.join = SentenceJoin(width) if settings.highlight else None
        self.highlight = nn.Linear(width, 1) if settings.highlight else None
        recurrent = settings.predictor == "rnn"
        self.predictor = RecurrentPredictor(width) if recurrent else TransformerPredictor(cmf(), width)
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Conv2d):
                nn.init.xavier_uniform_(module.weight)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)

    def forward(self, batch: Batch) -> Logits:
        word_mask = batch.tokens.mask
        mask = None if batch.mask is None else batch.mask[batch.video_index]
        videos, words = self.encoder(
            Padded(
                self.rows(torch.zeros_like(batch.features) if self.blind else batch.features), batch.mask, batch.lengths
            ),
            Padded(self.words(batch.tokens), word_mask, batch.tokens.lengths),
        )
        if isinstance(self.fusion, SentenceJoin):
            x = self.fusion(videos.index_select(0, batch.video_index), words, word_mask)
            x = self.join(x, words, word_mask) if self.join else x
        else:
            x = self.fusion(videos, batch.video_index, mask, words, word_mask, then=self.join)
        highlight = None
        if self.highlight:
            highlight = self.highlight(x)
            x, highlight = x * highlight.sigmoid(), hide(highlight.squeeze(2), mask)
        start, end = self.predictor(Padded(x, mask, [batch.lengths[video] for video in batch.video_of]))
        return Logits(hide(start, mask), hide(end, mask), highlight)

    def propose(self, batch: Batch) -> Proposals:
        """Each row as an end with its best start, and as a start with its best end; the best span is among these."""
        logits = self(batch)
        start, end = logits.start.float().log_softmax(dim=1), logits.end.float().log_softmax(dim=1)
        count = start.shape[1]
        rows = torch.arange(count, device=start.device).expand_as(start)
        before, first = start.cummax(dim=1)
        after, last = (part.flip(1) for part in end.flip(1).cummax(dim=1))
        spans = torch.stack([torch.cat([first, rows], dim=1), torch.cat([rows + 1, count - last], dim=1)], dim=2)
        scores = torch.cat([before + end, start + after], dim=1)
        if batch.mask is not None:
            scores = scores.masked_fill(~batch.mask[batch.video_index].repeat(1, 2), -torch.inf)
        if logits.highlight is None:
            highlight = start.exp().cumsum(dim=1) * end.exp().flip(1).cumsum(dim=1).flip(1)
        else:
            highlight = logits.highlight.float().sigmoid()
        return Proposals(spans.float(), scores, highlight.clamp(max=1), torch.stack([start, end], dim=2).exp())
