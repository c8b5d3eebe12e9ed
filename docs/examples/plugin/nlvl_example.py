"""A span model in its own package: each clip says whether it is in the moment, and how far away the two ends are."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from typing_extensions import override

from nlvl.models import (
    AttentionPool,
    Batch,
    ConvBlock,
    InputSpec,
    ModelSettings,
    Proposals,
    SpanNetwork,
    query_embedding,
    register_model,
)


@dataclass
class ExampleSettings(ModelSettings):
    """Each field can be set on the command line, as in `model.dim=64`."""

    dim: int = 96
    layers: int = 3
    dropout: float = 0.1


@register_model("example", ExampleSettings, defaults={"recipe.lr": 2e-3, "trainer.max_epochs": 15})
class Example(SpanNetwork):
    """Multiplies each clip by the sentence, convolves over time, and regresses a span from each clip.

    Args:
        settings: The hyperparameters.
        spec: The dimensions of the features and of the query encoder.
    """

    def __init__(self, settings: ExampleSettings, spec: InputSpec) -> None:
        super().__init__(settings, spec)
        self.embed_words = query_embedding(spec.text, settings.dim, settings.dropout)
        self.mix_words = ConvBlock(settings.dim, settings.dropout)
        self.pool_words = AttentionPool(settings.dim)
        self.embed_clips = nn.Sequential(nn.Linear(spec.feature_dim, settings.dim), nn.LayerNorm(settings.dim))
        self.blocks = nn.ModuleList(ConvBlock(settings.dim, settings.dropout) for _ in range(settings.layers))
        self.head = nn.Linear(settings.dim, 3)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Predict from each clip.

        Args:
            batch: V videos of T clips, and Q queries.

        Returns:
            The logit that each clip is inside the moment, (Q, T), and the span that it predicts, (Q, T, 2).
        """
        word_mask = batch.tokens.mask
        words = self.mix_words(self.embed_words(batch.tokens), word_mask)  # (Q, L, dim)
        sentences = self.pool_words(words, word_mask)  # (Q, dim)
        clips = self.embed_clips(batch.features)[batch.video_index]  # (Q, T, dim)

        fused = clips * sentences[:, None]
        for block in self.blocks:
            fused = block(fused, batch.clip_mask)
        inside_logits, to_start, to_end = self.head(fused).unbind(dim=2)

        middles = torch.arange(fused.shape[1], device=fused.device) + 0.5
        spans = torch.stack([middles - F.softplus(to_start), middles + F.softplus(to_end)], dim=2)
        return inside_logits, spans

    @override
    def loss(self, batch: Batch) -> dict[str, Tensor]:
        assert batch.spans is not None
        inside_logits, spans = self(batch)
        truth = batch.spans[:, None]  # (Q, 1, 2), in clips
        clip_starts = torch.arange(spans.shape[1], device=spans.device)
        # The fraction of each clip that the moment covers. It is zero on padding.
        inside = (torch.minimum(clip_starts + 1, truth[..., 1]) - torch.maximum(clip_starts, truth[..., 0])).clamp(0, 1)

        mask = batch.clip_mask
        inside_loss = F.binary_cross_entropy_with_logits(inside_logits[mask], inside[mask])
        relative_errors = (spans - truth).abs().sum(dim=2) / (truth[..., 1] - truth[..., 0] + 1)
        span_loss = (relative_errors * inside).sum() / inside.sum()
        return {"inside": inside_loss, "span": span_loss}

    @override
    def propose(self, batch: Batch) -> Proposals:
        inside_logits, spans = self(batch)
        return Proposals(spans, scores=F.logsigmoid(inside_logits))
