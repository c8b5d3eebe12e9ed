"""The LightningModule: optimization, validation, and keeping the best weights."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from feature_extraction.errors import InputError, join_names
from nlvl.data.records import by_video
from nlvl.training.devices import gather
from nlvl.training.schedule import Schedule


@dataclass
class Progress:
    """What a run has come to, beside its weights and its optimizer."""

    epochs: int = 0
    seconds: float = 0.0
    losses: list[float] = field(default_factory=list)  # by epoch
    curve: list[dict[str, float]] = field(default_factory=list)
    chosen: dict[str, float] | None = None
    to_beat: float = -math.inf
    best: list[Tensor] = field(default_factory=list)


class Task(pl.LightningModule):
    def __init__(self, schedule: Schedule, select: bool) -> None:
        super().__init__()
        self.schedule, self.recipe, self.select = schedule, schedule.recipe, select
        self.network = self.recipe.model.network
        self.trainable = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        self.progress = Progress()
        self._losses: dict[int, Tensor] = {}

    def configure_optimizers(self) -> Any:
        config, steps = self.recipe.config, max(1, self.trainer.estimated_stepping_batches)
        groups = [
            {"params": [p for p in self.trainable if p.ndim > 1], "weight_decay": config.weight_decay},
            {"params": [p for p in self.trainable if p.ndim <= 1], "weight_decay": 0.0},
        ]
        # Under float16 scaling a fused optimizer unscales too late for gradients to be clipped.
        fused = self.device.type in ("cpu", "cuda") and self.trainer.precision != "16-mixed"
        optimizer = torch.optim.AdamW(groups, config.lr, betas=(0.9, config.beta2), eps=1e-6, fused=fused)
        warm = config.warmup * steps
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / max(warm, 1), max(0.0, 1 - step / steps))
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        if gradient_clip_val and gradient_clip_algorithm == "value":
            torch.nn.utils.clip_grad_value_(self.trainable, gradient_clip_val)
        elif gradient_clip_val:
            torch.nn.utils.clip_grad_norm_(self.trainable, gradient_clip_val, foreach=self.device.type != "mps")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["progress"] = vars(self.progress)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.progress = Progress(**checkpoint["progress"])
        self.schedule.epoch = self.progress.epochs

    def on_train_epoch_start(self) -> None:
        if self.current_epoch + 1 == self.trainer.max_epochs:
            # The last weights are always candidates, whatever the interval.
            self.trainer.check_val_every_n_epoch = 1
        self._resumed = time.perf_counter()

    def training_step(self, numbered: tuple[int, Any]) -> Tensor:
        number, batch = numbered
        self.schedule.seed_step(number)
        loss = self.recipe.loss(batch)
        if number >= len(self.recipe):
            return loss * 0
        self._losses[number] = loss.detach()
        return loss

    def _check_losses(self) -> None:
        """The only place where training waits for the device."""
        own = torch.stack(list(self._losses.values())).tolist() if self._losses else []
        losses = dict(sorted(gather(dict(zip(self._losses, own))).items()))
        self._losses.clear()
        faulty = [number for number, loss in losses.items() if not math.isfinite(loss)]
        if losses and (faulty or not all(parameter.isfinite().all() for parameter in self.trainable)):
            rows = self.recipe.samples(self.schedule.plan()[faulty[0] if faulty else max(losses)])
            kept = f"The checkpoint of epoch {self.progress.epochs} is kept. " if self.progress.epochs else ""
            raise InputError(
                f"the loss stopped being finite in epoch {self.current_epoch + 1}, on the batch of "
                f"{join_names(f'{row.qid} (line {row.line})' for row in rows)} in {rows[0].file}. {kept}"
                "Check these features, or try a lower recipe.lr"
            )
        if losses:
            self.progress.losses[self.current_epoch :] = [sum(losses.values()) / len(losses)]
            self.log("train/loss", self.progress.losses[-1], prog_bar=True, batch_size=1)
        self.progress.seconds += time.perf_counter() - self._resumed
        self._resumed = time.perf_counter()

    def on_train_epoch_end(self) -> None:
        self._check_losses()
        self.schedule.epoch = self.progress.epochs = self.current_epoch + 1

    def validation_step(self, _: Any) -> None:
        """One step scores the whole split, through the same code as `nlvl evaluate`."""
        if not self.trainer.sanity_checking:
            self._check_losses()
            self._validate()
            for name, value in self.progress.curve[-1].items():
                if name not in ("epoch", "time", "queries_per_s"):
                    self.log(f"val/{name}", value, prog_bar=name == self.recipe.metric, batch_size=1)
            self._resumed = time.perf_counter()

    def _validate(self) -> None:
        """Each video goes to one device, so each query is scored exactly once."""
        recipe, progress, began = self.recipe, self.progress, time.perf_counter()
        videos = list(by_video(recipe.data.val).values())[self.schedule.rank :: self.schedule.devices]
        with torch.autocast(self.device.type, enabled=False), torch.inference_mode():
            predictions = gather(recipe.predict([row for rows in videos for row in rows]))
        values = recipe.score(predictions)
        rate = len(recipe.data.val) / (time.perf_counter() - began)
        progress.curve.append({"epoch": self.current_epoch + 1, "time": time.time(), "queries_per_s": rate, **values})
        if self.select and values[recipe.metric] >= progress.to_beat:
            progress.chosen, progress.to_beat = progress.curve[-1], values[recipe.metric]
            progress.best = [tensor.detach().clone() for tensor in self._changing()]

    def _changing(self) -> list[Tensor]:
        """All that training may change: the parameters, and buffers such as running means."""
        return [*self.trainable, *self.network.buffers()]

    def keep_best(self) -> None:
        for tensor, best in zip(self._changing(), self.progress.best):
            tensor.data.copy_(best)
