"""Give it a video and a sentence; it returns the seconds where the sentence happens."""

from importlib import import_module
from typing import Any

from feature_extraction.errors import InputError

__all__ = ["Chapter", "Chapterer", "InputError", "Localizer", "Moment"]
_HOMES = {
    "Chapter": "chapters.formats",
    "Chapterer": "inference.chapterer",
    "Localizer": "inference.localizer",
    "Moment": "scoring.predictions",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that commands which need no network never import torch.
    if name in _HOMES:
        return getattr(import_module(f"nlvl.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'nlvl' has no attribute {name!r}")
