"""An epoch's batches for one device. Each depends on the seed, the epoch and its own number alone."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from nlvl.training.recipe import Recipe


class Schedule:
    def __init__(self, recipe: Recipe, seed: int, rank: int = 0, devices: int = 1) -> None:
        self.recipe, self.seed, self.rank, self.devices = recipe, seed, rank, devices
        self.epoch = 0

    def __len__(self) -> int:
        return math.ceil(len(self.recipe) / self.devices)

    def plan(self) -> list[Any]:
        return list(self.recipe.plan(np.random.default_rng([self.seed, self.epoch])))

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        """Numbered batches. Where the last step has too few, a device repeats one under a number past the end."""
        plan = self.plan()
        for number in range(self.rank, len(self) * self.devices, self.devices):
            rng = np.random.default_rng([self.seed, self.epoch, number + 1])
            yield number, self.recipe.batch(plan[number % len(plan)], rng)

    def seed_step(self, number: int) -> None:
        """Make dropout the same whether or not the run was interrupted before this batch."""
        seed = int(np.random.SeedSequence([self.seed, self.epoch, number + 1, 1]).generate_state(1)[0])
        # `torch.manual_seed` would also note a traceback for each kind of device that is absent, at every step.
        torch.default_generator.manual_seed(seed)
        if self.recipe.device.type == "cuda":
            torch.cuda.manual_seed(seed)
