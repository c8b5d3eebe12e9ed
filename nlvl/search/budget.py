"""The clip budget: a policy's only way to see a video."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from torch import Tensor

from feature_extraction import cuts, timeline
from feature_extraction.sources import Source
from nlvl.data.amount import Amount, clips_allowed


class OverBudget(RuntimeError):
    """A policy asked for more than it may see. Nothing was encoded."""


class Budget:
    """Counts every distinct clip that one query sees, cached or not."""

    def __init__(self, source: Source, amount: Amount) -> None:
        self.source, self.count, self.left = source, source.num_clips, clips_allowed(amount, source.num_clips)
        self.seen = np.zeros(self.count, bool)
        self.rounds: list[np.ndarray] = []
        self._rows: dict[int, np.ndarray] = {}
        self._changes = np.zeros((self.count, cuts.STEPS), np.float32)

    def look(self, clips: Iterable[int]) -> np.ndarray:
        """The rows of these clips. Looking at one again is free."""
        wanted = [int(clip) for clip in clips]
        new = np.array([clip for clip in dict.fromkeys(wanted) if clip not in self._rows], int)
        if len(new) > self.left or not all(0 <= clip < self.count for clip in wanted):
            raise OverBudget(f"asked for clips {wanted} of {self.count}, with {self.left} left")
        if len(new):
            rows, self._changes[new] = self.source.fetch(new)
            self._rows |= zip(new.tolist(), rows)
            self.seen[new], self.left = True, self.left - len(new)
            self.rounds.append(new)
        return np.array([self._rows[clip] for clip in wanted], np.float32)

    def nearest_unseen(self, share: float) -> int:
        """The unseen clip nearest to a place given as a share of the video."""
        unseen = np.flatnonzero(~self.seen)
        return int(unseen[np.abs(unseen + 0.5 - share * self.count).argmin()])

    def so_far(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The numbers of the seen clips in order, their rows, and the changes of all clips, zero where unseen."""
        seen = np.flatnonzero(self.seen)
        return seen, self.look(seen), self._changes.copy()


class Belief(NamedTuple):
    """What the localizer makes of each clip, given those seen so far."""

    inside: np.ndarray  # the chance that it lies in the moment
    highlight: np.ndarray

    @classmethod
    def of(cls, starts: np.ndarray, ends: np.ndarray, highlight: np.ndarray, clips: int) -> Self:
        inside = (starts.cumsum() - ends.cumsum() + ends).clip(0, 1)
        return cls(timeline.resample(inside, clips), timeline.resample(highlight, clips))


@dataclass(frozen=True)
class Errand:
    """All that a policy has for one query."""

    budget: Budget
    believe: Callable[[], Belief]
    observe: Callable[[np.ndarray], tuple[Tensor, Tensor]]  # see `Matcher.observe`
    rng: np.random.Generator  # seeded by the query
    previewed: bool  # whether `believe` already knows something of every clip
    knows_gaps: bool  # whether it allows for the clips that were not seen


class Policy(Protocol):
    @property
    def takes_preview(self) -> bool: ...

    def run(self, errand: Errand) -> None:
        """Look at one clip or more. The localizer then answers from what was seen."""
