"""Give it a video and a sentence; it returns the seconds where the sentence happens."""

from importlib import import_module
from typing import Any

from feature_extraction.errors import InputError

__all__ = ["InputError", "Localizer", "Moment"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that commands which need no network never import torch.
    if name in __all__:
        return getattr(import_module("nlvl.localizer"), name)
    raise AttributeError(f"module 'nlvl' has no attribute {name!r}")
