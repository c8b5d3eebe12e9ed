"""Where networks run."""

import torch

from feature_extraction.errors import InputError


def to_device(tensor: torch.Tensor, device: torch.device | str) -> torch.Tensor:
    """A copy that does not wait for a CUDA device.

    CUDA stages pageable memory before it returns. MPS reads it later, when a temporary tensor may have been freed.
    """
    return tensor.to(device, non_blocking=torch.device(device).type == "cuda")


def choose_device(name: torch.device | str | None = None) -> torch.device:
    """The named device, or else a CUDA device if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"the device {name} cannot be used: {str(error).partition('.')[0]:.100}") from error
    return device
