"""What the `Localizer` gives: an encoded video, an answer, and a list of moments."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from torch import Tensor

from feature_extraction.locations import Origin
from feature_extraction.sources import ClipSource
from feature_extraction.timeline import Grid
from nlvl.scoring.predictions import Moment


@dataclass(frozen=True)
class Video:
    """A video's features, ready for one model to be asked about.

    Attributes:
        features: (T, D), on the model's grid.
        duration: In seconds.
        changes: Where its picture jumps, if that was measured; see `feature_extraction.cuts`.
        gaps: (T, 2) if some clips were only filled in; see `nlvl.search.filling`.
        source: Its clips as they were encoded, with the record of how.
        grid: The grid to which `features` were fitted.
    """

    features: Tensor = field(repr=False)
    duration: float
    changes: np.ndarray | None = field(default=None, repr=False)
    gaps: Tensor | None = field(default=None, repr=False)
    source: ClipSource | None = field(default=None, repr=False)
    grid: Grid | None = field(default=None, repr=False)

    @property
    def origin(self) -> Origin | None:
        """The file that it was encoded from, if that is known."""
        return self.source.origin if self.source else None


@dataclass(frozen=True)
class Answer:
    """One query's answer on one video. It draws itself in Jupyter.

    Attributes:
        moments: Best first, whatever their scores.
        highlight: How relevant each of some equal stretches of the video is, from 0 to 1.
        starts: The probability that the moment starts in each stretch.
        ends: That it ends there.
        query: The sentence.
        duration: The video's, in seconds.
        clips_total: How many clips the video has.
        origin: The file that it was encoded from, if that is known.
        hops: On a budget, the seconds that the policy looked at, round by round.
    """

    moments: list[Moment]
    highlight: np.ndarray = field(repr=False)
    starts: np.ndarray = field(repr=False)
    ends: np.ndarray = field(repr=False)
    query: str
    duration: float
    clips_total: int
    origin: Origin | None = field(default=None, repr=False)
    hops: list[list[float]] | None = field(default=None, repr=False)

    @property
    def file(self) -> Path | None:
        """The video file that was searched, if it is there and has not changed."""
        return self.origin.find() if self.origin else None

    @property
    def clips_encoded(self) -> int:
        """How many clips this query saw, whether or not they were cached."""
        return self.clips_total if self.hops is None else sum(map(len, self.hops))

    def _repr_png_(self) -> bytes:
        from nlvl.views import plot_timeline, render

        return render(plot_timeline(self), "png")


class Moments(list[Moment]):
    """A list of moments that keeps the answer they came from, and draws it in Jupyter.

    Args:
        moments: Those of the answer that are matches.
        answer: The whole answer.
    """

    def __init__(self, moments: Iterable[Moment], answer: Answer) -> None:
        super().__init__(moments)
        self.answer = answer

    def _repr_png_(self) -> bytes:
        return replace(self.answer, moments=list(self))._repr_png_()
