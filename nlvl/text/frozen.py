"""What frozen query encoders share: each distinct query is encoded once."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from feature_extraction import cache
from feature_extraction.files import cache_folder, content_key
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
    def _identity(self, queries: list[str]) -> Iterable[bytes | memoryview] | None:
        """All that the vectors of these queries depend on. None if that is not known, and they cannot be cached."""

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
        identity = self._identity(new)
        path = cache_folder("text") / f"{content_key(identity)}{cache.SUFFIX}" if identity else None
        if path and (saved := cache.read_cached(path, ("vectors", "lengths"))):
            vectors = list(torch.from_numpy(saved[0]).split(saved[1].tolist()))
        else:
            vectors = self._encode(new)
            if path:
                with suppress(OSError):
                    cache.write_cached(
                        path, {"vectors": torch.cat(vectors).numpy(), "lengths": list(map(len, vectors))}
                    )
        self._preloaded |= dict(zip(new, vectors))
