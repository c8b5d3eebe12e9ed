"""The checkpoint that an interrupted run goes on from."""

import io
import pickle
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO
from typing_extensions import override

from feature_extraction.errors import InputError
from feature_extraction.files import atomic_write, write_text
from nlvl.inference.migrations import rename_weights
from nlvl.training.run_folder import CHECKPOINT_FILE, METRICS_FILE

# The key under which torch puts a module's extra state into its state dict.
EXTRA_STATE = "_extra_state"


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes a checkpoint beside its place and renames it, and reads one as tensors alone.

    Lightning's own writer goes through the system's temporary folder. From another disk that is a copy, during which
    a kill or a full disk would spoil the only checkpoint.
    """

    @override
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()
        torch.save(checkpoint, content)
        with atomic_write(Path(path)) as temporary:
            temporary.write_bytes(content.getbuffer())

    @override
    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError) as error:
            raise InputError(f"{path}: not a checkpoint of nlvl's; delete it to start the run again") from error


class ResumeCheckpoint(ModelCheckpoint):
    """Replaces the run's checkpoint after every epoch, and then its table of metrics.

    The table is written whole from the checkpointed history. Lightning's CSVLogger, which `logger=csv` adds, starts a
    new file on resuming, and loses the lines that it has not flushed when it is killed.

    Args:
        folder: The run's.
    """

    def __init__(self, folder: Path) -> None:
        name = Path(CHECKPOINT_FILE).stem
        super().__init__(folder, name, save_on_train_epoch_end=True, enable_version_counter=False)
        self._metrics_file = folder / METRICS_FILE

    @override
    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        super().on_train_epoch_end(trainer, pl_module)
        if trainer.is_global_zero:
            write_text(self._metrics_file, pl_module.progress.to_csv())


def upgrade_checkpoint(checkpoint: dict[str, Any], model_name: str) -> None:
    """Bring up to date a checkpoint that was written along with model format 3 or earlier, so that its run goes on.

    Args:
        checkpoint: Changed in place, if it is such a one.
        model_name: The run's model.
    """
    if "progress" in checkpoint:
        progress = checkpoint.pop("progress")
        progress |= {"losses": [{"loss": loss} for loss in progress["losses"]], "has_stopped": False}
        checkpoint["state_dict"] = rename_weights(model_name, checkpoint["state_dict"]) | {EXTRA_STATE: progress}
