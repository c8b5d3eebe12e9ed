"""Lightning's Trainer, with a checkpoint after every epoch."""

import io
import logging
import pickle
import signal
import threading
import warnings
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint, TQDMProgressBar
from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.plugins.io import TorchCheckpointIO
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from feature_extraction.encoders.devices import choose_device
from feature_extraction.errors import InputError
from feature_extraction.files import atomic_write, write_text
from nlvl.data.tables import format_csv
from nlvl.training.config import Config
from nlvl.training.folder import CHECKPOINT_FILE
from nlvl.training.recipe import Recipe
from nlvl.training.schedule import Schedule
from nlvl.training.task import Progress, Task

log = logging.getLogger(__name__)

VALIDATIONS = 10
# Shells report a process that a signal ended as this plus the signal's number.
KILLED_BY = 128


class _WholeFiles(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()
        torch.save(checkpoint, content)
        with atomic_write(Path(path)) as temporary:
            temporary.write_bytes(content.getbuffer())

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError) as error:
            raise InputError(f"{path}: not a checkpoint of nlvl's; delete it to start the run again") from error


class _EveryEpoch(Checkpoint):
    """As a `Checkpoint`, this is called after the task has checked the epoch's losses."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def on_train_epoch_end(self, trainer: pl.Trainer, task: Any) -> None:
        trainer.save_checkpoint(self.folder / CHECKPOINT_FILE)
        if trainer.is_global_zero:
            write_text(self.folder / "logs" / "metrics.csv", _table(task.progress))


class _StopOnSigterm(pl.Callback):
    """Lightning's own handler exits with status 0, and with several devices sends a message that none awaits."""

    def on_train_start(self, trainer: pl.Trainer, task: Any) -> None:
        # Lightning has set its handler by now, and restores the earlier one when it is done.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, _stop)
        if trainer.received_sigterm:
            _stop()


def _stop(*_: object) -> None:
    log.error("Stopped by SIGTERM, with no model saved. The same command goes on from the last whole epoch")
    raise SystemExit(KILLED_BY + signal.SIGTERM)


def _table(progress: Progress) -> str:
    names = [name for point in progress.curve[:1] for name in point if name not in ("epoch", "time", "queries_per_s")]
    points = {point["epoch"]: point for point in progress.curve}
    lines: list[list[Any]] = [["epoch", "train/loss", *(f"val/{name}" for name in names)]]
    lines += [
        [at, loss, *(points.get(at + 1, {}).get(name, "") for name in names)] for at, loss in enumerate(progress.losses)
    ]
    return format_csv(lines)


def build_trainer(options: dict[str, Any], folder: Path | None = None) -> pl.Trainer:
    """Without a `folder` it serves to check the options, and to learn which device and rank this process has."""
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    if options.get("accelerator") == "auto":
        # Lightning would also pick Apple's MPS, on which nothing here has been tried.
        options = options | {"accelerator": choose_device().type}
    if (epochs := options.get("max_epochs")) is not None and (not isinstance(epochs, int) or epochs < 1):
        raise InputError(f"trainer.max_epochs is {epochs!r}; it must be a whole number, 1 or more")
    if options.get("strategy", "ddp") not in ("auto", "ddp"):
        raise InputError("trainer.strategy cannot be set: several devices train with DDP")
    callbacks: list[pl.Callback] = [TQDMProgressBar(refresh_rate=10)] if options.get("enable_progress_bar") else []
    devices = options.get("devices")
    several = (len(devices) if isinstance(devices, list) else devices) != 1 or options.get("num_nodes", 1) != 1
    ours: dict[str, Any] = {
        "logger": bool(folder) and TensorBoardLogger(folder or "", "logs", "", default_hp_metric=False),
        "callbacks": callbacks + ([_EveryEpoch(folder), _StopOnSigterm()] if folder else []),
        "enable_checkpointing": bool(folder),
        "plugins": [_WholeFiles()],
        "use_distributed_sampler": False,
    }
    strategy = DDPStrategy(find_unused_parameters=True, broadcast_buffers=False) if several else "auto"
    chosen: dict[str, Any] = ours | options | {"strategy": strategy}
    try:
        return pl.Trainer(**chosen)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise InputError(f"trainer: {error}") from error


def fit(config: Config, recipe: Recipe, folder: Path) -> Progress:
    """Train from the folder's checkpoint, if it has one, and leave the chosen weights in the network."""
    options = dict(config.trainer)
    options["max_epochs"] = options.get("max_epochs") or recipe.default_epochs()
    if options.get("check_val_every_n_epoch") is None:
        options["check_val_every_n_epoch"] = max(1, options["max_epochs"] // VALIDATIONS)
    trainer, checkpoint = build_trainer(options, folder), folder / CHECKPOINT_FILE
    schedule = Schedule(recipe, config.seed, trainer.global_rank, trainer.world_size)
    task = Task(schedule, select=not config.dataset.train_on_all)
    if resuming := checkpoint.exists():
        log.info("Resuming from %s", checkpoint)
    with warnings.catch_warnings():
        # Lightning's advice is about data loaders and logging intervals that are not in use here.
        warnings.filterwarnings("ignore", module=r"pytorch_lightning\.")
        warnings.filterwarnings("ignore", "Grad strides do not match")
        try:
            val = [0] if recipe.data.val else None
            trainer.fit(task.train(), schedule, val, ckpt_path=checkpoint if resuming else None, weights_only=True)
        except MisconfigurationException as error:
            raise InputError(f"trainer: {error}") from error
    if not trainer.global_step:
        raise InputError("trainer: these settings leave no batch to train on, so no model is saved")
    task.keep_best()
    # Lightning leaves the network on the CPU.
    recipe.model.network.to(recipe.device).eval()
    return task.progress
