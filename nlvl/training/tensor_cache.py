"""Keeping tensors in memory as far as they fit."""

from collections.abc import Callable, Hashable
from typing import Any

from torch import Tensor


class TensorCache:
    """Holds tensors up to a budget. Those beyond it are made anew each time.

    Nothing is evicted: training visits videos in random order, so no video is worth more than another.

    Args:
        budget_bytes: The most to hold.

    Attributes:
        is_full: Whether a tensor has been turned away.
    """

    def __init__(self, budget_bytes: float) -> None:
        self.budget_bytes = budget_bytes
        self.clear()

    def clear(self) -> None:
        """Let go of every tensor."""
        self.is_full = False
        self._used_bytes = 0
        self._tensors: dict[Hashable, Tensor] = {}

    def get(self, key: Hashable, make: Callable[[], Tensor]) -> Tensor:
        """Get a tensor.

        Args:
            key: What it is known by.
            make: Makes it, if it is not held.

        Returns:
            The tensor.
        """
        if key in self._tensors:
            return self._tensors[key]
        tensor = make()
        if self._used_bytes + tensor.nbytes <= self.budget_bytes:
            self._tensors[key] = tensor
            self._used_bytes += tensor.nbytes
        else:
            self.is_full = True
        return tensor

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process starts with an empty cache, and reads for itself.
        return type(self), (self.budget_bytes,)
