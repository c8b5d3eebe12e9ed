"""One run on several devices. Lightning starts a process for each, and they train under DDP."""

import os
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytorch_lightning.strategies import DDPStrategy
from torch import distributed
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException
from typing_extensions import override

from feature_extraction.errors import InputError
from feature_extraction.files import read_text, write_text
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
        self.error_file = folder / "error"

    @override
    def setup_distributed(self) -> None:
        quiet_lightning()
        # The command's standard output is for its result, which the parent process prints.
        sys.stdout = sys.stderr
        for _, interface in socket.if_nameindex():
            if interface in LOOPBACK_NAMES:
                os.environ["GLOO_SOCKET_IFNAME"] = interface
        self.set_world_ranks()
        backend = "nccl" if self.root_device.type == "cuda" else "gloo"
        meeting = self._meeting_file.as_uri()
        distributed.init_process_group(backend, meeting, rank=self.global_rank, world_size=self.world_size)
        super().setup_distributed()

    @override
    def on_exception(self, exception: BaseException) -> None:
        # The parent process gets only a traceback's text, so a message that is meant for the user is left for it here.
        if isinstance(exception, InputError | OSError):
            write_text(self.error_file, str(exception))
        super().on_exception(exception)


@contextmanager
def local_ddp() -> Iterator[LocalDDP]:
    """Provide a strategy for the devices of this machine, and see that none of its processes outlives the block.

    Yields:
        The strategy.

    Raises:
        InputError: If a process met one, or was killed.
        ProcessRaisedException: With the traceback of any other error in a process.
    """
    with tempfile.TemporaryDirectory() as folder, stopping_on_sigterm(), environment_variables(QUIET_TORCH):
        strategy = LocalDDP(Path(folder))
        try:
            yield strategy
        except ProcessRaisedException as error:
            if strategy.error_file.exists():
                raise InputError(read_text(strategy.error_file)) from error
            raise
        except ProcessExitedException as error:
            raise InputError(f"training {error}. The same command goes on from the last whole epoch") from error
        finally:
            if strategy.launcher:
                strategy.launcher.kill(getattr(signal, "SIGKILL", signal.SIGTERM))
