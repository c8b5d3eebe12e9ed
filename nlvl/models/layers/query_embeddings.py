"""The half of a query encoder that lives in the network: from `Tokens` to vectors."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlvl.data.batches import Tokens
from nlvl.models.layers.blocks import Dropout
from nlvl.text import TextSpec
from nlvl.text.vocabulary import NUM_RESERVED, PAD, UNKNOWN

# The output channels of the character convolutions, by kernel size.
CHARACTER_CHANNELS = {1: 10, 2: 20, 3: 30, 4: 40}
CHAR_CNN_DIM = sum(CHARACTER_CHANNELS.values())
# The standard deviation of GloVe's numbers, at which learned word vectors start.
WORD_SCALE = 0.4


class CharCNN(nn.Module):
    """Convolutions over a word's characters, then the maximum of each channel.

    Args:
        num_characters: The size of the character vocabulary.
        dim: Of a character's embedding.
        dropout: The rate on those embeddings.
    """

    kernel_sizes: Tensor  # of each output channel

    def __init__(self, num_characters: int, dim: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(num_characters, dim, padding_idx=PAD)
        self.dropout = Dropout(dropout)
        self.filters = nn.ModuleList(nn.Linear(size * dim, channels) for size, channels in CHARACTER_CHANNELS.items())
        kernel_sizes = torch.cat([torch.full((channels,), size) for size, channels in CHARACTER_CHANNELS.items()])
        self.register_buffer("kernel_sizes", kernel_sizes, persistent=False)

    def forward(self, characters: Tensor) -> Tensor:
        """Encode words. One that is shorter than a kernel gets a single window, padded with zeros.

        Args:
            characters: (words, longest word) character ids.

        Returns:
            (words, CHAR_CNN_DIM).
        """
        widest = max(CHARACTER_CHANNELS)
        length = characters.shape[1]
        is_character = F.pad(characters != PAD, (0, widest - 1))
        embedded = self.dropout(self.embedding(characters))
        embedded = F.pad(embedded, (0, 0, 0, widest - 1)) * is_character[..., None]
        windows = torch.cat([embedded[:, offset : offset + length] for offset in range(widest)], dim=2)

        # All the convolutions run as one linear layer, the narrower kernels filled up with zeros.
        filters = cast(list[nn.Linear], self.filters)
        weight = torch.cat([F.pad(layer.weight, (0, windows.shape[2] - layer.in_features)) for layer in filters])
        bias = torch.cat([layer.bias for layer in filters])
        responses = F.linear(windows, weight, bias)

        last_start = (is_character.sum(dim=1, keepdim=True) - self.kernel_sizes).clamp(min=0)
        is_within_word = torch.arange(length, device=characters.device)[:, None] <= last_start[:, None]
        return (responses * is_within_word).max(dim=1).values.relu()


class WordEmbedding(nn.Module):
    """A word's vector, learned or frozen GloVe, joined to an encoding of its characters and projected.

    Args:
        spec: Of a query encoder that gives word ids.
        dim: Of the output.
        dropout: The rate on words and characters.
    """

    def __init__(self, spec: TextSpec, dim: int, dropout: float) -> None:
        super().__init__()
        vectors = torch.randn(spec.num_words, spec.dim) * WORD_SCALE
        self.vectors = nn.Parameter(vectors, requires_grad=spec.kind != "glove")
        self.unknown = nn.Parameter(torch.zeros(1, spec.dim))
        self.char_cnn = CharCNN(spec.num_characters, spec.character_dim, dropout)
        self.dropout = Dropout(dropout)
        self.project = nn.Linear(spec.dim + CHAR_CNN_DIM, dim)

    def forward(self, tokens: Tokens) -> Tensor:
        """Embed.

        Args:
            tokens: Word and character ids.

        Returns:
            (Q, L, dim).
        """
        assert tokens.word_index is not None
        is_unknown = (tokens.values == UNKNOWN)[..., None]
        words = torch.where(is_unknown, self.unknown, F.embedding(tokens.values, self.vectors))
        # The projection of [word, characters] is applied in two parts, so that each distinct word is spelled once.
        word_weight, character_weight = self.project.weight.split([words.shape[2], CHAR_CNN_DIM], dim=1)
        spelled = F.linear(self.char_cnn(tokens.characters), character_weight, self.project.bias)
        return F.linear(self.dropout(words), word_weight) + F.embedding(tokens.word_index, spelled)


class VectorEmbedding(nn.Module):
    """A frozen encoder's vectors, projected.

    Args:
        spec: Of a query encoder that gives vectors.
        dim: Of the output.
        dropout: The rate on its vectors.
    """

    def __init__(self, spec: TextSpec, dim: int, dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.project = nn.Linear(spec.dim, dim)

    def forward(self, tokens: Tokens) -> Tensor:
        """Embed.

        Args:
            tokens: Vectors (Q, L, spec.dim).

        Returns:
            (Q, L, dim).
        """
        return self.project(self.dropout(tokens.values))


class SentenceVector(nn.Module):
    """A fixed vector for a query: the mean of its tokens'. Word ids get GloVe's vectors, or else random ones.

    Args:
        spec: Of any query encoder.
    """

    def __init__(self, spec: TextSpec) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.randn(spec.num_words, spec.dim), requires_grad=False)
        self.vectors[:NUM_RESERVED] = 0

    def forward(self, tokens: Tokens) -> Tensor:
        """Average.

        Args:
            tokens: Word ids or vectors.

        Returns:
            (Q, spec.dim).
        """
        vectors = F.embedding(tokens.values, self.vectors) if len(self.vectors) else tokens.values
        return vectors.sum(dim=1) / tokens.mask.sum(dim=1, keepdim=True)


def query_embedding(spec: TextSpec, dim: int, dropout: float = 0.0) -> nn.Module:
    """Make the layer that suits whichever query encoder was chosen.

    Args:
        spec: The network's `spec.text`.
        dim: Of the output.
        dropout: The rate on its inputs.

    Returns:
        A module from `batch.tokens` to (Q, L, dim). Its output is not zero on padding, so use `batch.tokens.mask`.
    """
    if spec.num_words:
        return WordEmbedding(spec, dim, dropout)
    return VectorEmbedding(spec, dim, dropout)
