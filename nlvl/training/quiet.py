"""Hiding those of Lightning's notices that do not apply to nlvl's runs."""

import logging
import warnings

_NOTICES = (
    # A step count, or a number of workers, that is meant.
    "The number of training batches .* is smaller than the logging interval",
    ".* does not have many workers",
    # The checkpoint shares the run's folder, and is written between epochs.
    "Checkpoint directory .* exists and is not empty",
    "You're resuming from a checkpoint that ended before the epoch ended",
    "Be aware that when using `ckpt_path`",
    "The dirpath has changed",
    # Every device logs the same values, which were gathered first.
    "It is recommended to use .*sync_dist=True",
    # A run may have no validation split, or a frozen part.
    "Total length of .* is zero",
    "Found .* module.* in eval mode",
    "GPU available but not used",
    "Grad strides do not match",
    ".*isinstance\\(treespec, LeafSpec\\)",
)


def quiet_lightning() -> None:
    """Filter the notices from now on. Call it within `warnings.catch_warnings` to undo that afterwards."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("torch.multiprocessing.spawn").setLevel(logging.ERROR)
    for notice in _NOTICES:
        warnings.filterwarnings("ignore", notice)
