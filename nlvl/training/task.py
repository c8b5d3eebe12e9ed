"""The LightningModule: optimization, validation, and keeping the best weights."""

import time
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from feature_extraction.errors import InputError
from nlvl.evaluation import predict
from nlvl.localizer import Localizer
from nlvl.scoring.metrics import score
from nlvl.training.recipe import Recipe


class SpanTask(pl.LightningModule):
    def __init__(self, recipe: Recipe, select: bool) -> None:
        super().__init__()
        self.recipe, self.select = recipe, select
        self.network = recipe.model.network
        self.trainable = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        self.curve: list[dict[str, float]] = []
        self.chosen: dict[str, float] | None = None
        self.training_seconds = 0.0
        self._best: list[Tensor] = []
        self._losses: list[Tensor] = []

    def configure_optimizers(self) -> Any:
        config, steps = self.recipe.config, self.trainer.estimated_stepping_batches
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

    def on_train_epoch_start(self) -> None:
        if self.current_epoch + 1 == self.trainer.max_epochs:
            # The last weights are always candidates, whatever the interval.
            self.trainer.check_val_every_n_epoch = 1
        self._resumed = time.perf_counter()

    def training_step(self, batch: Any) -> Tensor:
        loss = self.recipe.loss(batch)
        self._losses.append(loss.detach())
        return loss

    def _log_loss(self) -> None:
        """The only place where training waits for the device."""
        if self._losses:
            loss = torch.stack(self._losses).mean()
            self._losses.clear()
            if not loss.isfinite():
                raise InputError(f"the loss is not finite in epoch {self.current_epoch + 1}; try a lower recipe.lr")
            self.log("train/loss", loss, prog_bar=True, batch_size=1)
        self.training_seconds += time.perf_counter() - self._resumed
        self._resumed = time.perf_counter()

    def on_train_epoch_end(self) -> None:
        self._log_loss()
        self.recipe.epoch += 1

    def validation_step(self, _: Any) -> None:
        """One step scores the whole split, through the same code as `nlvl evaluate`."""
        if self.trainer.sanity_checking:
            return
        self._log_loss()
        rows = self.recipe.data.val
        with torch.autocast(self.device.type, enabled=False):
            values = score(rows, predict(Localizer(self.recipe.model), rows, self.recipe.video), intervals=False).values
        rate = len(rows) / (time.perf_counter() - self._resumed)
        for name, value in values.items():
            self.log(f"val/{name}", value, prog_bar=name == "miou", batch_size=1)
        self.curve.append({"epoch": self.current_epoch + 1, "time": time.time(), "queries_per_s": rate, **values})
        if self.select and (self.chosen is None or values["miou"] >= self.chosen["miou"]):
            self.chosen, self._best = self.curve[-1], [parameter.clone() for parameter in self.trainable]
        self._resumed = time.perf_counter()

    def on_train_end(self) -> None:
        for parameter, best in zip(self.trainable, self._best):
            parameter.data.copy_(best)
