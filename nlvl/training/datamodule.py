"""The LightningDataModule. A batch depends on the seed, the epoch and its own number alone, so resuming is exact."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler, get_worker_info
from typing_extensions import override

from nlvl.data.batches import Movable
from nlvl.data.records import by_video
from nlvl.training.progress import Progress
from nlvl.training.recipes import Recipe

MAX_DEFAULT_WORKERS = 4
# Forked workers share the features that are in memory. Elsewhere each is sent a copy of the recipe, network and all.
CAN_FORK = sys.platform == "linux"
# On Linux, workers hand their batches over through this folder, of which a container may have as little as 64 MB.
SHARED_MEMORY = Path("/dev/shm")
SHARED_MEMORY_NEEDED = 2**30


@dataclass(frozen=True)
class NumberedBatch(Movable):
    """A recipe's batch, with its place in the run.

    Attributes:
        content: What the recipe's `loss` takes.
        number: Within its epoch. One past the recipe's length is a repeat, which keeps a device in step.
        seed: For torch's generators during its step.
    """

    content: Any
    number: int
    seed: int


class EpochBatches(Dataset[NumberedBatch]):
    """A recipe's batches, indexed by (epoch, number).

    Args:
        recipe: Plans and builds them.
        seed: The run's.
    """

    def __init__(self, recipe: Recipe[Any], seed: int) -> None:
        self.recipe = recipe
        self.seed = seed
        self._latest_plan: dict[int, Sequence[Any]] = {}

    def __len__(self) -> int:
        return len(self.recipe)

    def plan(self, epoch: int) -> Sequence[Any]:
        """Get an epoch's plan.

        Args:
            epoch: From zero.

        Returns:
            An entry for each batch, the same in every process.
        """
        if epoch not in self._latest_plan:
            self._latest_plan = {epoch: self.recipe.plan(np.random.default_rng([self.seed, epoch]))}
        return self._latest_plan[epoch]

    def __getitem__(self, index: tuple[int, int]) -> NumberedBatch:
        epoch, number = index
        plan = self.plan(epoch)
        # A trailing zero does not change a numpy seed, so batches count from one, and differ from the plan's.
        batch_seed = [self.seed, epoch, number + 1]
        content = self.recipe.batch(plan[number % len(plan)], np.random.default_rng(batch_seed))
        (torch_seed,) = np.random.SeedSequence([*batch_seed, 1]).generate_state(1)
        return NumberedBatch(content, number, int(torch_seed))


class EpochSampler(DistributedSampler[Any]):
    """Deals an epoch's batches out to the devices in turn. As a `DistributedSampler`, Lightning leaves it in place."""

    @override
    def __iter__(self) -> Iterator[tuple[int, int]]:
        return ((self.epoch, number) for number in range(self.rank, self.total_size, self.num_replicas))


def _stop_caching(worker_id: int) -> None:
    """Keep a worker from filling a cache of its own, beside the main process's."""
    worker = get_worker_info()
    assert worker and isinstance(worker.dataset, EpochBatches)
    worker.dataset.recipe.cache.budget_bytes = 0


class RecipeDataModule(pl.LightningDataModule):
    """Feeds a recipe's batches to a `Trainer`.

    Args:
        recipe: A prepared recipe.
        seed: Of the batches, and of dropout.
        num_workers: How many processes build batches. None takes some only if the features do not all fit in memory.

    Attributes:
        batches: The training batches.
    """

    def __init__(self, recipe: Recipe[Any], seed: int = 0, num_workers: int | None = None) -> None:
        super().__init__()
        self.recipe = recipe
        self.num_workers = num_workers
        self.batches = EpochBatches(recipe, seed)

    @override
    def setup(self, stage: str) -> None:
        # A spawned process arrives with an empty cache.
        self.recipe.fill_cache()

    @property
    def _rank(self) -> int:
        return self.trainer.global_rank if self.trainer else 0

    @property
    def _num_devices(self) -> int:
        return self.trainer.world_size if self.trainer else 1

    @override
    def train_dataloader(self) -> DataLoader[NumberedBatch]:
        sampler = EpochSampler(self.batches, self._num_devices, self._rank, shuffle=False)
        # On resuming, Lightning starts the workers before it has restored its own count of epochs.
        progress = getattr(self.trainer.lightning_module, "progress", None) if self.trainer else None
        if isinstance(progress, Progress):
            sampler.set_epoch(progress.epochs)
        num_workers = self._default_workers() if self.num_workers is None else self.num_workers
        worker_options: dict[str, Any] = {}
        if num_workers:
            worker_options = {
                "persistent_workers": True,
                "multiprocessing_context": "fork" if CAN_FORK else "spawn",
                "worker_init_fn": _stop_caching,
            }
        return DataLoader(
            self.batches,
            batch_size=None,
            sampler=sampler,
            num_workers=num_workers,
            generator=torch.Generator(),
            **worker_options,
        )

    def _default_workers(self) -> int:
        """Count the workers. Where the features are in memory, a batch takes less time to build than to send."""
        if not (self.recipe.cache.is_full and CAN_FORK):
            return 0
        if not SHARED_MEMORY.is_dir() or shutil.disk_usage(SHARED_MEMORY).free < SHARED_MEMORY_NEEDED:
            return 0
        cores = len(os.sched_getaffinity(0)) // (self.trainer.num_devices if self.trainer else 1)
        # A worker that has to share a core with torch's own threads slows training by more than it saves.
        is_on_cpu = self.trainer is None or self.trainer.strategy.root_device.type == "cpu"
        busy_cores = torch.get_num_threads() if is_on_cpu else 1
        return max(0, min(MAX_DEFAULT_WORKERS, cores - busy_cores))

    @override
    def val_dataloader(self) -> DataLoader[list[str]] | list[Any]:
        """Give each device one batch: the names of its part of the validation videos, so each query is scored once."""
        videos = list(by_video(self.recipe.data.val))
        if not videos:
            return []
        parts: Any = [videos[rank :: self._num_devices] for rank in range(self._num_devices)]
        sampler: DistributedSampler[int] = DistributedSampler(parts, self._num_devices, self._rank, shuffle=False)
        return DataLoader(parts, batch_size=None, sampler=sampler, generator=torch.Generator())
