"""Give it a video and a sentence; it returns the seconds where the sentence happens."""

from importlib import import_module
from typing import TYPE_CHECKING

from feature_extraction.errors import InputError

__version__ = "0.4.0"
__all__ = ["Chapter", "Chapterer", "InputError", "Localizer", "Moment"]

_MODULES = {
    "Chapter": "nlvl.chapters.formats",
    "Chapterer": "nlvl.inference.chapterer",
    "Localizer": "nlvl.inference.localizer",
    "Moment": "nlvl.scoring.predictions",
}

if TYPE_CHECKING:
    from nlvl.chapters.formats import Chapter
    from nlvl.inference.chapterer import Chapterer
    from nlvl.inference.localizer import Localizer
    from nlvl.scoring.predictions import Moment
else:

    def __getattr__(name: str) -> object:
        # Each is imported on first use, so that a command which needs no network never imports torch.
        if name not in _MODULES:
            raise AttributeError(f"module 'nlvl' has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)
