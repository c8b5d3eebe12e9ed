"""Queries as the vectors of a frozen transformers encoder."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import platformdirs
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm import tqdm

from feature_extraction.errors import InputError
from feature_extraction.files import atomic, content_key
from nlvl.data.batches import Tokens, pad

FOLDER = "text_encoder"
TOKENS_PER_BATCH = 1024
# A live process forgets the queries that were not preloaded once it has seen this many.
RECENT_QUERIES = 4096


class PretrainedText:
    """Encodes each distinct query once. With `pooled`, a query is one vector: the mean of its tokens'."""

    def __init__(self, name: str | Path, pooled: bool, device: torch.device | str = "cpu") -> None:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            # A run's own copy is read as safetensors only, and no config may name an attention kernel to fetch.
            self._model = transformers.AutoModel.from_pretrained(
                name,
                trust_remote_code=False,
                use_safetensors=isinstance(name, Path) or None,
                attn_implementation="eager",
                dtype=torch.float32,
            )
        except (OSError, ValueError, SafetensorError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"cannot load the text encoder {name} (text=words needs none): {cause}") from error
        whole = self._model.get_encoder() if self._model.config.is_encoder_decoder else self._model
        self._encoder = getattr(whole, "text_model", whole).to(device).eval()
        self._pooled, self._device = pooled, device
        self._preloaded: dict[str, Tensor] = {}
        self._recent: dict[str, Tensor] = {}
        self.width: int = self._encoder.config.hidden_size

    def save(self, folder: Path) -> None:
        self._model.save_pretrained(folder / FOLDER)
        self._tokenizer.save_pretrained(folder / FOLDER)

    def tokens(self, queries: Sequence[str]) -> Tokens:
        known = {query: self._preloaded.get(query, self._recent.get(query)) for query in queries}
        if new := [query for query, vectors in known.items() if vectors is None]:
            fresh = dict(zip(new, self._encode(self._token_ids(new))))
            self._recent = fresh if len(self._recent) > RECENT_QUERIES else self._recent | fresh
            known |= fresh
        vectors = [found for query in queries if (found := known[query]) is not None]
        return Tokens(*pad(vectors))

    def preload(self, queries: Sequence[str]) -> None:
        """Encode `queries` through a cache on disk, whose key is the weights and the tokens."""
        if not (new := sorted(set(queries) - self._preloaded.keys())):
            return
        ids = self._token_ids(new)
        weights = (weight.detach().cpu().contiguous().numpy().data for weight in self._encoder.parameters())
        key = content_key([repr((self._pooled, ids)).encode(), *weights])
        path = platformdirs.user_cache_path("nlvl") / "text" / f"{key}.safetensors"
        try:
            vectors = load_file(path)["vectors"]
        except (OSError, SafetensorError):
            vectors = torch.cat(self._encode(ids))
            with suppress(OSError, SafetensorError), atomic(path) as temporary:
                save_file({"vectors": vectors}, temporary)
        self._preloaded |= dict(zip(new, vectors.split([1 if self._pooled else len(tokens) for tokens in ids])))

    def _token_ids(self, queries: list[str]) -> list[list[int]]:
        ids: list[list[int]] = self._tokenizer(queries, truncation=False, padding=False)["input_ids"]
        limit = min(self._tokenizer.model_max_length, getattr(self._encoder.config, "max_position_embeddings", 10**6))
        for query, tokens in zip(queries, ids):
            if not 0 < len(tokens) <= limit:
                raise InputError(f"the query {query!r:.80} has {len(tokens)} tokens; the encoder takes 1 to {limit}")
        return ids

    @torch.no_grad()
    def _encode(self, ids: list[list[int]]) -> list[Tensor]:
        """Only queries of equal length share a batch, so nothing is padded."""
        done: dict[int, Tensor] = {}
        order = sorted(range(len(ids)), key=lambda index: len(ids[index]))
        with tqdm(total=len(ids), desc="Encoding queries", delay=2, leave=False, disable=None) as progress:
            for length, group in groupby(order, key=lambda index: len(ids[index])):
                for part in torch.tensor(list(group)).split(max(1, TOKENS_PER_BATCH // length)):
                    inputs = torch.tensor([ids[index] for index in part.tolist()], device=self._device)
                    vectors = self._encoder(input_ids=inputs).last_hidden_state.float()
                    done |= zip(part.tolist(), (vectors.mean(1, keepdim=True) if self._pooled else vectors).cpu())
                    progress.update(len(part))
        return [done[index] for index in range(len(ids))]
