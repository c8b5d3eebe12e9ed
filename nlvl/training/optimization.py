"""Building the optimizer, and the learning rate schedules of conf/scheduler/."""

import inspect
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from torch import nn
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, ReduceLROnPlateau

from feature_extraction.errors import InputError

# Takes parameter groups, as an optimizer's class does.
OptimizerFactory = Callable[..., Optimizer]
# Takes the optimizer, and `total_steps` if it has a parameter of that name.
SchedulerFactory = Callable[..., LRScheduler]


def build_optimizer(factory: OptimizerFactory, parameters: Iterable[nn.Parameter], can_fuse: bool) -> Optimizer:
    """Make an optimizer that leaves biases and norms out of its weight decay.

    Args:
        factory: Such as `partial(torch.optim.SGD, lr=0.1)`.
        parameters: The trainable ones.
        can_fuse: Whether AdamW may use its fused kernel, unless the factory says otherwise.

    Returns:
        The optimizer.

    Raises:
        InputError: If the factory refuses its arguments.
    """
    parameters = list(parameters)
    groups: list[dict[str, Any]] = [
        {"params": [parameter for parameter in parameters if parameter.ndim > 1]},
        {"params": [parameter for parameter in parameters if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    if can_fuse and _is_adamw_with_open_kernel(factory):
        factory = partial(factory, fused=True)
    try:
        return factory(groups)
    except (TypeError, ValueError) as error:
        raise InputError(f"optimizer: {error}") from error


def _is_adamw_with_open_kernel(factory: OptimizerFactory) -> bool:
    return isinstance(factory, partial) and factory.func is AdamW and not {"fused", "foreach"} & factory.keywords.keys()


def build_scheduler(factory: SchedulerFactory, optimizer: Optimizer, total_steps: int) -> LRScheduler:
    """Make a scheduler, which is stepped after every batch.

    Args:
        factory: Such as `partial(torch.optim.lr_scheduler.StepLR, step_size=1000)`.
        optimizer: The one to schedule.
        total_steps: Of the whole run.

    Returns:
        The scheduler.

    Raises:
        InputError: If the factory refuses its arguments, or makes a scheduler that needs a metric.
    """
    is_given = isinstance(factory, partial) and "total_steps" in factory.keywords
    if "total_steps" in inspect.signature(factory).parameters and not is_given:
        factory = partial(factory, total_steps=total_steps)
    try:
        scheduler = factory(optimizer)
    except (TypeError, ValueError) as error:
        raise InputError(f"scheduler: {error}") from error
    if isinstance(scheduler, ReduceLROnPlateau):
        # Lightning steps it after the epoch's checkpoint is written, so a resumed run would miss a step.
        raise InputError("scheduler: ReduceLROnPlateau cannot be used, since a scheduler is stepped after every batch")
    return scheduler


def linear(optimizer: Optimizer, total_steps: int, warmup: float = 0.0) -> LRScheduler:
    """Warm up, under a line that falls from the full rate to zero.

    Args:
        optimizer: The one to schedule.
        total_steps: Of the whole run.
        warmup: The fraction of them over which the rate rises.

    Returns:
        The scheduler.
    """
    return _with_warmup(optimizer, total_steps, warmup, lambda progress: 1 - progress)


def cosine(optimizer: Optimizer, total_steps: int, warmup: float = 0.0) -> LRScheduler:
    """Warm up, under half a cosine wave that falls from the full rate to zero.

    Args:
        optimizer: The one to schedule.
        total_steps: Of the whole run.
        warmup: The fraction of them over which the rate rises.

    Returns:
        The scheduler.
    """
    return _with_warmup(optimizer, total_steps, warmup, lambda progress: (1 + math.cos(math.pi * progress)) / 2)


def constant(optimizer: Optimizer, total_steps: int, warmup: float = 0.0) -> LRScheduler:
    """Warm up, and stay at the full rate.

    Args:
        optimizer: The one to schedule.
        total_steps: Of the whole run.
        warmup: The fraction of them over which the rate rises.

    Returns:
        The scheduler.
    """
    return _with_warmup(optimizer, total_steps, warmup, lambda progress: 1.0)


def _with_warmup(optimizer: Optimizer, total_steps: int, warmup: float, decay: Callable[[float], float]) -> LRScheduler:
    warmup_steps = max(1, warmup * total_steps)

    def factor(step: int) -> float:
        return min((step + 1) / warmup_steps, decay(min(1.0, step / total_steps)))

    return LambdaLR(optimizer, factor)
