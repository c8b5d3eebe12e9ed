"""Query encoders: sentences in, `Tokens` out. Whatever is trainable lives in `nlvl.models.queries`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from nlvl.data.batches import Tokens


class QueryEncoder(Protocol):
    def preload(self, queries: Sequence[str]) -> None:
        """Do ahead of time whatever makes `tokens` quick for these queries."""

    def tokens(self, queries: Sequence[str]) -> Tokens: ...

    def save(self, folder: Path) -> None:
        """Write into a model folder all that is needed to encode queries again."""
