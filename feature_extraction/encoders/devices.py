"""Choosing the device that a network runs on, and copying tensors to it."""

import torch

from feature_extraction.errors import InputError

# A message quotes at most this many characters of PyTorch's error.
MAX_CAUSE_CHARACTERS = 100


def to_device(tensor: torch.Tensor, device: torch.device | str) -> torch.Tensor:
    """Move a tensor to a device, without waiting for the copy where that is safe.

    It is safe on CUDA, which stages pageable memory before it returns. MPS reads the memory later, when a temporary
    tensor may have been freed.

    Args:
        tensor: Any tensor.
        device: Where it is needed.

    Returns:
        The tensor on that device.
    """
    is_cuda = torch.device(device).type == "cuda"
    return tensor.to(device, non_blocking=is_cuda)


def choose_device(name: torch.device | str | None = None) -> torch.device:
    """Choose a device, and check that it works.

    Args:
        name: A PyTorch device, such as "cpu" or "cuda:1". None means CUDA if it is available, and else the CPU.

    Returns:
        The device.

    Raises:
        InputError: If the name is unknown, or no tensor can be made on the device.
    """
    try:
        device = torch.device(name or _default_device())
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        first_sentence = str(error).partition(".")[0]
        raise InputError(f"the device {name} cannot be used: {first_sentence[:MAX_CAUSE_CHARACTERS]}") from error
    return device


def _default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"
