"""What every span network offers to the `Localizer`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from feature_extraction.timeline import Grid
from nlvl.data.batches import Batch
from nlvl.models.queries import TextShape


@dataclass(frozen=True)
class Shape:
    """What a network takes from its training data."""

    feature_width: int
    text: TextShape
    grid: Grid
    window: int | None = None  # a video of more rows is searched in overlapping windows of this many
    longest_span: int | None = None  # in rows
    scorers: int = 1
    budgeted: bool = False  # whether it is told which rows were seen
    frugal: bool = False  # whether it is kept from learning anything about particular sentences by gradient
    listens: bool = False  # whether it reads transcripts
    zero_shot_only: bool = False  # whether it answers as the zero-shot localizer, which training did not beat
    streams: list[int] = field(default_factory=list)  # the widths of joined features, for a network that parts them


class Proposals(NamedTuple):
    spans: Tensor  # (Q, N, 2) row positions
    scores: Tensor  # (Q, N) on a log scale; -inf marks an unused place
    highlight: Tensor  # (Q, T) from 0 to 1
    bounds: Tensor  # (Q, T, 2) the chances that the moment starts, and ends, in each row


class SpanNetwork(nn.Module, ABC):
    task: ClassVar[str] = "locate"
    # Whether videos of different lengths may share a batch.
    takes_padding: ClassVar[bool]
    # Whether a frozen text encoder should hand over one vector per query, and not one per token.
    takes_sentences: ClassVar[bool]
    # Whether a score says if the sentence happens at all, and so can rank one video against another.
    compares_videos: ClassVar[bool] = True

    @abstractmethod
    def propose(self, batch: Batch) -> Proposals: ...
