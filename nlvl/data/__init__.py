"""Annotation and subtitle readers, the data check, splits, batches and the demo set.

The names exported here are all that a package needs to add an annotation format; see `register_reader`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nlvl.data.annotations import read_annotations
    from nlvl.data.columns import TableOptions
    from nlvl.data.readers import register_reader
    from nlvl.data.records import Annotation

__all__ = ["Annotation", "TableOptions", "read_annotations", "register_reader"]
_MODULES = {
    "Annotation": "records",
    "TableOptions": "columns",
    "read_annotations": "annotations",
    "register_reader": "readers",
}


def __getattr__(name: str) -> object:
    # Imported on first use, since every command imports this package and few of them read annotations.
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
