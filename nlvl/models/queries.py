"""The trainable half of a query encoder: `Tokens` to one vector per token."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlvl.data.batches import Tokens
from nlvl.models.layers import Dropout
from nlvl.text.vocabulary import PAD, RESERVED, UNKNOWN

CHARACTER_CHANNELS = (10, 20, 30, 40)  # for convolutions 1, 2, 3 and 4 characters wide
WORD_SCALE = 0.4  # the spread of GloVe's numbers, at which learned vectors start


@dataclass(frozen=True)
class TextShape:
    """What a query encoder hands over. `kind` is words, glove, transformers or tower."""

    kind: str
    width: int
    words: int = 0  # for a tower, the number of background sentences
    characters: int = 0
    character_width: int = 0


class Spelling(nn.Module):
    """Convolutions over a word's characters, then the maximum of each channel."""

    widths: Tensor

    def __init__(self, characters: int, width: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(characters, width, padding_idx=PAD)
        self.dropout = Dropout(dropout)
        self.filters = nn.ModuleList(nn.Linear(k * width, n) for k, n in enumerate(CHARACTER_CHANNELS, 1))
        widths = [k for k, n in enumerate(CHARACTER_CHANNELS, 1) for _ in range(n)]
        self.register_buffer("widths", torch.tensor(widths), persistent=False)

    def forward(self, characters: Tensor) -> Tensor:
        """(words, characters) ids to (words, 100). A word shorter than a filter gets one zero-padded window."""
        longest, length, width = len(self.filters), characters.shape[1], self.embedding.embedding_dim
        inside = F.pad(characters != PAD, (0, longest - 1))
        embedded = F.pad(self.dropout(self.embedding(characters)), (0, 0, 0, longest - 1)) * inside[..., None]
        windows = torch.cat([embedded[:, k : k + length] for k in range(longest)], dim=2)
        # All filters as one layer, the narrower ones filled up with zeros.
        filters = cast(list[nn.Linear], self.filters)
        weight = torch.cat([F.pad(one.weight, (0, longest * width - one.in_features)) for one in filters])
        responses = F.linear(windows, weight, torch.cat([one.bias for one in filters]))
        last_start = (inside.sum(dim=1, keepdim=True) - self.widths).clamp(min=0)
        whole = torch.arange(length, device=characters.device)[:, None] <= last_start[:, None]
        return (responses * whole).max(dim=1).values.relu()


class WordEmbedding(nn.Module):
    """A vector for the word, learned or frozen, joined to one for its spelling."""

    def __init__(self, shape: TextShape, width: int, dropout: float) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.randn(shape.words, shape.width) * WORD_SCALE, shape.kind == "words")
        self.unknown = nn.Parameter(torch.zeros(1, shape.width))
        self.spelling = Spelling(shape.characters, shape.character_width, dropout)
        self.dropout = Dropout(dropout)
        self.project = nn.Linear(shape.width + sum(CHARACTER_CHANNELS), width)

    def forward(self, tokens: Tokens) -> Tensor:
        assert tokens.word_index is not None
        word = torch.where(
            (tokens.values == UNKNOWN)[..., None], self.unknown, F.embedding(tokens.values, self.vectors)
        )
        for_word, for_spelling = self.project.weight.split([word.shape[2], sum(CHARACTER_CHANNELS)], dim=1)
        spelling = F.linear(self.spelling(tokens.characters), for_spelling, self.project.bias)
        return F.linear(self.dropout(word), for_word) + F.embedding(tokens.word_index, spelling)


class VectorEmbedding(nn.Module):
    """A frozen encoder's vectors, brought to the network's width."""

    def __init__(self, shape: TextShape, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.project = nn.Linear(shape.width, width)

    def forward(self, tokens: Tokens) -> Tensor:
        return self.project(self.dropout(tokens.values))


class SentenceVector(nn.Module):
    """A fixed vector for a query: the mean of its tokens'. Without GloVe, each known word has a random vector."""

    def __init__(self, shape: TextShape) -> None:
        super().__init__()
        self.vectors = nn.Parameter(
            torch.randn(0 if shape.kind == "tower" else shape.words, shape.width), requires_grad=False
        )
        self.vectors[:RESERVED] = 0

    def forward(self, tokens: Tokens) -> Tensor:
        vectors = F.embedding(tokens.values, self.vectors) if len(self.vectors) else tokens.values
        return vectors.sum(dim=1) / tokens.mask.sum(dim=1, keepdim=True)


def query_embedding(shape: TextShape, width: int, dropout: float) -> nn.Module:
    return (WordEmbedding if shape.kind in ("words", "glove") else VectorEmbedding)(shape, width, dropout)
