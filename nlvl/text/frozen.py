"""What frozen query encoders share: each distinct query is encoded once."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from feature_extraction.files import atomic, cache_folder, content_key
from nlvl.data.batches import Tokens, pad

# A live process forgets the queries that were not preloaded once it has seen this many.
RECENT_QUERIES = 4096


class FrozenText(ABC):
    def __init__(self) -> None:
        self._preloaded: dict[str, Tensor] = {}
        self._recent: dict[str, Tensor] = {}

    @abstractmethod
    def _encode(self, queries: list[str]) -> list[Tensor]:
        """Vectors (tokens, width) for each query."""

    @abstractmethod
    def _identity(self, queries: list[str]) -> Iterable[bytes | memoryview]:
        """All that the vectors of these queries depend on."""

    def tokens(self, queries: Sequence[str]) -> Tokens:
        known = {query: self._preloaded.get(query, self._recent.get(query)) for query in queries}
        if new := [query for query, vectors in known.items() if vectors is None]:
            fresh = dict(zip(new, self._encode(new)))
            self._recent = fresh if len(self._recent) > RECENT_QUERIES else self._recent | fresh
            known |= fresh
        return Tokens(*pad([found for query in queries if (found := known[query]) is not None]))

    def preload(self, queries: Sequence[str]) -> None:
        """Encode `queries` through a cache on disk."""
        if not (new := sorted(set(queries) - self._preloaded.keys())):
            return
        path = cache_folder("text") / f"{content_key(self._identity(new))}.safetensors"
        try:
            saved = load_file(path)
            vectors = list(saved["vectors"].clone().split(saved["lengths"].tolist()))
        except (OSError, KeyError, SafetensorError):
            vectors = self._encode(new)
            with suppress(OSError), atomic(path) as temporary:
                lengths = torch.tensor([len(one) for one in vectors])
                temporary.write_bytes(save({"vectors": torch.cat(vectors), "lengths": lengths}))
        self._preloaded |= dict(zip(new, vectors))
