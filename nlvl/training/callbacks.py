"""The callbacks that every run of `nlvl train` has, besides its checkpoint."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import pytorch_lightning as pl
from pytorch_lightning.callbacks import TQDMProgressBar
from typing_extensions import override

log = logging.getLogger(__name__)

# Shells report a process that a signal ended as this plus the signal's number.
KILLED_BY = 128
STEPS_PER_BAR_REFRESH = 10


class LogSettings(pl.Callback):
    """Gives each logger the run's settings, as its hyperparameters.

    Args:
        settings: As plain containers.
    """

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings

    @override
    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        for logger in trainer.loggers:
            logger.log_hyperparams(self._settings)


class StepsBar(TQDMProgressBar):
    """Lightning's progress bar, which here gives up its line before an error's message is printed."""

    def __init__(self) -> None:
        super().__init__(refresh_rate=STEPS_PER_BAR_REFRESH)

    @override
    def on_exception(self, trainer: pl.Trainer, pl_module: pl.LightningModule, exception: BaseException) -> None:
        for bar in (self._val_progress_bar, self._train_progress_bar):
            if bar is not None:
                bar.close()


class StopOnSigterm(pl.Callback):
    """Ends the run at once on SIGTERM, with a status that says so.

    Lightning's own handler exits with status 0, and with several devices sends a message that none awaits.
    """

    @override
    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        # Lightning has set its handler by now, and restores the earlier one when it is done.
        if _is_main_thread():
            signal.signal(signal.SIGTERM, _stop)
        if trainer.received_sigterm:
            _stop()


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    """Do as `StopOnSigterm` does in a process that runs no callbacks, because it only waits for those it spawned."""
    if not _is_main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, _stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _stop(*_: object) -> NoReturn:
    exit_for(signal.SIGTERM)


def exit_for(received: signal.Signals) -> NoReturn:
    """End a run that a signal has interrupted.

    Args:
        received: The signal.

    Raises:
        SystemExit: With the status by which shells report that signal.
    """
    log.error("Stopped by %s, with no model saved. The same command goes on from the last whole epoch", received.name)
    raise SystemExit(KILLED_BY + received)
