"""The clip budget: a policy's only way to see a video."""

from collections.abc import Iterable

import numpy as np

from feature_extraction import cuts
from feature_extraction.sources import ClipSource
from nlvl.data.budget_amounts import BudgetAmount, clips_allowed


class OverBudget(RuntimeError):
    """A policy asked for more than it may see. Nothing was encoded."""


class Budget:
    """Counts every distinct clip that one query sees, whether or not it was cached.

    Args:
        source: The video.
        amount: A fraction of its clips, or a number of them.

    Attributes:
        num_clips: Of the whole video.
        left: How many more may be seen.
        seen: (num_clips,), true on those that were.
        rounds: The new clips of each call to `look`.
    """

    def __init__(self, source: ClipSource, amount: BudgetAmount) -> None:
        self.source = source
        self.num_clips = source.num_clips
        self.left = clips_allowed(amount, source.num_clips)
        self.seen = np.zeros(self.num_clips, bool)
        self.rounds: list[np.ndarray] = []
        self._features: dict[int, np.ndarray] = {}
        self._changes = np.zeros((self.num_clips, cuts.STEPS_PER_CLIP), np.float32)

    def look(self, clips: Iterable[int]) -> np.ndarray:
        """See some clips. Looking at one again is free.

        Args:
            clips: Their indices.

        Returns:
            Their features, (len(clips), D).

        Raises:
            OverBudget: If more are new than are left, or one is not in the video.
        """
        wanted = [int(clip) for clip in clips]
        unseen = np.array([clip for clip in dict.fromkeys(wanted) if clip not in self._features], int)
        if len(unseen) > self.left or not all(0 <= clip < self.num_clips for clip in wanted):
            raise OverBudget(f"asked for clips {wanted} of {self.num_clips}, with {self.left} left")
        if len(unseen):
            fetched = self.source.fetch(unseen)
            self._features |= zip(unseen.tolist(), fetched.features)
            self._changes[unseen] = fetched.changes
            self.seen[unseen] = True
            self.left -= len(unseen)
            self.rounds.append(unseen)
        return np.array([self._features[clip] for clip in wanted], np.float32)

    def nearest_unseen(self, position: float) -> int:
        """Find a clip that is worth paying for.

        Args:
            position: A fraction of the video.

        Returns:
            The index of the unseen clip whose middle is nearest to it.
        """
        unseen = np.flatnonzero(~self.seen)
        return int(unseen[np.abs(unseen + 0.5 - position * self.num_clips).argmin()])

    def so_far(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Gather what has been seen.

        Returns:
            The indices of the seen clips, in order; their features; and the picture changes of all clips, which are
            zero where unseen.
        """
        seen = np.flatnonzero(self.seen)
        return seen, self.look(seen), self._changes.copy()
