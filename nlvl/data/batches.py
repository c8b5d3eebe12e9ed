"""What a network is given: videos once each, and queries that point at them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


@dataclass(frozen=True)
class _Movable:
    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        parts = (getattr(self, field.name) for field in fields(self))
        return type(self)(*(part if part is None else part.to(device, non_blocking=non_blocking) for part in parts))


@dataclass(frozen=True)
class Tokens(_Movable):
    """Q queries of at most L tokens."""

    values: Tensor  # (Q, L) word ids, or (Q, L, width) vectors from a frozen encoder
    mask: Tensor  # (Q, L), true on tokens
    spellings: Tensor | None = None  # (distinct words, characters) ids
    spelling_of: Tensor | None = None  # (Q, L) index into `spellings`


@dataclass(frozen=True)
class Batch(_Movable):
    """V videos of at most T rows, and Q queries."""

    rows: Tensor  # (V, T, width)
    mask: Tensor | None  # (V, T), true on rows; None when nothing is padded
    video: Tensor  # (Q,) index into V
    tokens: Tokens
    spans: Tensor | None = None  # (Q, 2) row positions of the answers, in training


def lengths_to_mask(sequences: Sequence[Tensor]) -> Tensor:
    lengths = [len(sequence) for sequence in sequences]
    return torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]


def collate(videos: Sequence[Tensor], video: Sequence[int], tokens: Tokens, spans: Tensor | None = None) -> Batch:
    mask = lengths_to_mask(videos) if len({len(rows) for rows in videos}) > 1 else None
    return Batch(pad_sequence(list(videos), batch_first=True), mask, torch.tensor(video), tokens, spans)
