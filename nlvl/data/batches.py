"""What a network is given: videos once each, and queries that point at them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


@dataclass(frozen=True)
class Movable:
    """Tensors move to a device. Tuples stay behind, so that reading them never waits for it."""

    def to(self, device: torch.device | str) -> Self:
        parts = vars(self).values()
        return type(self)(*(p.to(device) if hasattr(p, "to") else p for p in parts))


@dataclass(frozen=True)
class Tokens(Movable):
    """Q queries of at most L tokens."""

    values: Tensor  # (Q, L) word ids, or (Q, L, width) vectors from a frozen encoder
    mask: Tensor  # (Q, L), true on tokens
    lengths: tuple[int, ...]
    characters: Tensor | None = None  # (distinct words, characters) ids
    word_index: Tensor | None = None  # (Q, L) index into `characters`


@dataclass(frozen=True)
class Batch(Movable):
    """V videos of at most T rows, and Q queries."""

    features: Tensor  # (V, T, width)
    mask: Tensor | None  # (V, T), true on rows; None when nothing is padded
    lengths: tuple[int, ...]
    video_index: Tensor  # (Q,) index into V
    video_of: tuple[int, ...]  # the same
    tokens: Tokens
    spans: Tensor | None = None  # (Q, 2) row positions of the answers, in training
    gaps: Tensor | None = None  # (V, T, 2), where rows were filled in and not seen


def pad(sequences: Sequence[Tensor]) -> tuple[Tensor, Tensor, tuple[int, ...]]:
    """The sequences as one tensor, its mask, and their lengths."""
    lengths = tuple(len(sequence) for sequence in sequences)
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    return pad_sequence(list(sequences), batch_first=True), mask, lengths


def collate(
    videos: Sequence[Tensor],
    video_of: Sequence[int],
    tokens: Tokens,
    spans: Tensor | None = None,
    gaps: Sequence[Tensor | None] = (),
) -> Batch:
    rows, mask, lengths = pad(videos)
    padded = min(lengths) < max(lengths)
    every = None
    if any(one is not None for one in gaps):
        every = pad([torch.zeros(length, 2) if one is None else one for one, length in zip(gaps, lengths)])[0]
    return Batch(rows, mask if padded else None, lengths, torch.tensor(video_of), tuple(video_of), tokens, spans, every)
