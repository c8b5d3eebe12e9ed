"""One run on several devices: a process for each, under Lightning's DDP."""

import logging
import multiprocessing
import os
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import distributed

from feature_extraction.errors import InputError


def gather(own: Mapping[Any, Any]) -> dict[Any, Any]:
    """The union of every device's mapping."""
    if not distributed.is_initialized():
        return dict(own)
    parts: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(parts, dict(own))
    return {key: value for part in parts for key, value in part.items()}


@contextmanager
def _joined(meeting: str, rank: int, count: int, backend: str) -> Iterator[None]:
    # The processes meet in a file and talk over loopback, so nothing listens on the network.
    loopback = next((name for _, name in socket.if_nameindex() if name in ("lo", "lo0")), None)
    local = {"LOCAL_RANK": str(rank), "LOCAL_WORLD_SIZE": str(count)} | (
        {"GLOO_SOCKET_IFNAME": loopback} if loopback else {}
    )
    threads = torch.get_num_threads()
    with patch.dict(os.environ, local):
        torch.set_num_threads(max(1, threads // count))
        distributed.init_process_group(backend, Path(meeting).as_uri(), rank=rank, world_size=count)
        try:
            yield
        finally:
            distributed.destroy_process_group()
            torch.set_num_threads(threads)


def _follow(work: Callable[[], object], *place: Any) -> None:
    def leave_with_the_first() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=leave_with_the_first, daemon=True).start()
    logging.getLogger("nlvl").setLevel(logging.ERROR)
    # The first process meets the same faults, and reports them.
    with suppress(InputError, KeyboardInterrupt), _joined(*place):
        work()


@contextmanager
def companions(count: int, device: torch.device, work: Callable[[], object]) -> Iterator[None]:
    """Run `work` in `count` - 1 further processes, in one group with this one."""
    if count == 1:
        yield
        return
    backend, context = "nccl" if device.type == "cuda" else "gloo", multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        meeting = str(Path(folder, "meeting"))
        others = [
            context.Process(target=_follow, args=(work, meeting, rank, count, backend)) for rank in range(1, count)
        ]
        try:
            for process in others:
                process.start()
            with _joined(meeting, 0, count, backend):
                yield
        finally:
            for process in others:
                if process.pid:
                    process.kill()
                    process.join()
