"""Keeping tensors in memory as far as they fit."""

from collections.abc import Callable, Hashable

from torch import Tensor


class TensorCache:
    """Once `budget_bytes` are held, further tensors are made anew each time.

    Nothing is evicted: training visits videos in random order, so no video is worth more than another.
    """

    def __init__(self, budget_bytes: float) -> None:
        self._free = budget_bytes
        self.full = False
        self._held: dict[Hashable, Tensor] = {}

    def keep(self, key: Hashable, make: Callable[[], Tensor]) -> Tensor:
        if (tensor := self._held.get(key)) is None:
            tensor = make()
            if tensor.nbytes <= self._free:
                self._held[key] = tensor
                self._free -= tensor.nbytes
            else:
                self.full = True
        return tensor
