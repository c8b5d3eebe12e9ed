"""What the `Localizer` takes and gives."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from feature_extraction.locations import Origin
from feature_extraction.sources import Source
from feature_extraction.timeline import Grid
from nlvl.scoring.predictions import Moment


@dataclass(frozen=True)
class Video:
    """A video's rows, ready for one model to be asked about."""

    features: Tensor = field(repr=False)
    duration: float
    changes: np.ndarray | None = field(default=None, repr=False)  # see `feature_extraction.cuts`
    gaps: Tensor | None = field(default=None, repr=False)  # see `nlvl.search.filling`; None if every clip was seen
    source: Source | None = field(default=None, repr=False)  # its clips, with the record of how they were made
    grid: Grid | None = field(default=None, repr=False)  # to which `rows` were fitted

    @property
    def origin(self) -> Origin | None:
        return self.source.origin if self.source else None


@dataclass(frozen=True)
class Answer:
    """Moments, best first, and three curves over equal stretches of the video. Unpacks as `moments, highlight`."""

    moments: list[Moment]
    highlight: np.ndarray = field(repr=False)  # how relevant each stretch is, from 0 to 1
    starts: np.ndarray = field(repr=False)  # the chance that the moment starts in each
    ends: np.ndarray = field(repr=False)
    query: str
    duration: float
    clips_total: int
    origin: Origin | None = field(default=None, repr=False)
    hops: list[list[float]] | None = field(default=None, repr=False)  # the seconds that a policy looked at, by round

    def __iter__(self) -> Iterator[Any]:
        return iter((self.moments, self.highlight))

    @property
    def file(self) -> Path | None:
        """The video file that was searched, if it is there and has not changed."""
        return self.origin.find() if self.origin else None

    @property
    def clips_encoded(self) -> int:
        """The clips that this query saw, whether or not they were cached."""
        return self.clips_total if self.hops is None else sum(map(len, self.hops))

    def _repr_png_(self) -> bytes:
        from nlvl.views import plot_timeline, render

        return render(plot_timeline(self), "png")


class Moments(list[Moment]):
    """A list of moments that keeps the answer they came from, and shows it in Jupyter."""

    def __init__(self, moments: Iterable[Moment], answer: Answer) -> None:
        super().__init__(moments)
        self.answer = answer

    def _repr_png_(self) -> bytes:
        return replace(self.answer, moments=list(self))._repr_png_()
