"""One run on several devices. Lightning starts a process for each, and they train under DDP."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytorch_lightning.strategies import DDPStrategy
from torch import distributed
from torch.multiprocessing import ProcessExitedException
from typing_extensions import override

from feature_extraction.errors import InputError
from nlvl.training.callbacks import stopping_on_sigterm
from nlvl.training.environment import environment_variables
from nlvl.training.quiet import quiet_lightning

# A part of a network may go unused in a step. Whenever none does, torch's C++ side says so unless it is told not to.
DDP_OPTIONS: dict[str, Any] = {"find_unused_parameters": True}
QUIET_TORCH = {"TORCH_CPP_LOG_LEVEL": "ERROR"}
LOOPBACK_NAMES = ("lo", "lo0")


def gather(local: Mapping[Any, Any]) -> dict[Any, Any]:
    """Join what every device has.

    Args:
        local: This device's part.

    Returns:
        The union of all the parts, on every device.
    """
    if not distributed.is_initialized():
        return dict(local)
    parts: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(parts, dict(local))
    union: dict[Any, Any] = {}
    for part in parts:
        union |= part
    return union


class LocalDDP(DDPStrategy):
    """Lightning's `ddp_spawn`, with processes that meet in a file and talk over loopback.

    They would otherwise meet at a port that is open to the network. Spawning is taken over Lightning's `ddp`, which
    runs the whole command again in each process, and so cannot be one job of a sweep or a call from a notebook.

    Args:
        folder: An empty one, for the processes to meet in.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__(start_method="spawn", **DDP_OPTIONS)
        self._meeting_file = folder / "meeting"

    @override
    def setup_distributed(self) -> None:
        quiet_lightning()
        # The parent process prints the command's result, and says why it stopped.
        sys.stdout = sys.stderr
        logging.getLogger("nlvl").setLevel(logging.CRITICAL)
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        for _, interface in socket.if_nameindex():
            if interface in LOOPBACK_NAMES:
                os.environ["GLOO_SOCKET_IFNAME"] = interface
        self.set_world_ranks()
        backend = "nccl" if self.root_device.type == "cuda" else "gloo"
        meeting = self._meeting_file.as_uri()
        distributed.init_process_group(backend, meeting, rank=self.global_rank, world_size=self.world_size)
        super().setup_distributed()


def _exit_with_parent() -> None:
    """Wait for the parent to die. torch would send SIGINT then, which a job that runs in the background ignores."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def local_ddp() -> Iterator[LocalDDP]:
    """Provide a strategy for the devices of this machine, and see that none of its processes outlives the block.

    Yields:
        The strategy.

    Raises:
        InputError: If a process was killed.
    """
    with tempfile.TemporaryDirectory() as folder, stopping_on_sigterm(), environment_variables(QUIET_TORCH):
        strategy = LocalDDP(Path(folder))
        try:
            yield strategy
        except ProcessExitedException as error:
            raise InputError(f"training {error}. The same command goes on from the last whole epoch") from error
        finally:
            if strategy.launcher:
                strategy.launcher.kill(getattr(signal, "SIGKILL", signal.SIGTERM))
