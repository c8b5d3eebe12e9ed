"""Queries as the vectors of a frozen transformers encoder."""

from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path

import torch
from torch import Tensor

from feature_extraction.encoders.hub import in_equal_batches, load_pretrained, load_tokenizer
from feature_extraction.encoders.pieces import in_pieces
from feature_extraction.errors import InputError
from nlvl.text.frozen import FrozenText

FOLDER = "text_encoder"


class PretrainedText(FrozenText):
    """With `pooled`, a query is one vector: the mean of its tokens'."""

    def __init__(self, name: str | Path, pooled: bool, device: torch.device | str = "cpu") -> None:
        super().__init__()
        try:
            self._tokenizer = load_tokenizer(name)
            self._model = load_pretrained("AutoModel", name)
        except InputError as error:
            raise InputError(f"{error} (text=words needs no text encoder)") from error
        whole = self._model.get_encoder() if self._model.config.is_encoder_decoder else self._model
        self._encoder = getattr(whole, "text_model", whole).to(device).eval()
        self._pooled, self._device = pooled, device
        self.width: int = self._encoder.config.hidden_size

    def save(self, folder: Path) -> None:
        try:
            self._model.save_pretrained(folder / FOLDER)
            self._tokenizer.save_pretrained(folder / FOLDER)
        except Exception as error:  # The Rust writers report a full disk with errors of their own.
            raise OSError(f"{folder / FOLDER}: cannot be written ({error})") from error

    def _identity(self, queries: list[str]) -> Iterable[bytes | memoryview]:
        yield repr((self._pooled, self._token_ids(queries))).encode()
        yield from (weight.detach().cpu().contiguous().numpy().data for weight in self._encoder.parameters())

    def _token_ids(self, queries: list[str]) -> list[list[list[int]]]:
        """For each query, the ids of each of its pieces. Only one that is over the encoder's limit has several."""
        limit = min(self._tokenizer.model_max_length, getattr(self._encoder.config, "max_position_embeddings", 10**6))
        pieces = in_pieces(queries, lambda texts: self._tokenizer(texts, truncation=False)["input_ids"], limit)
        for query, own in zip(queries, pieces):
            if not all(own):
                raise InputError(f"the query {query!r:.80} has no token that the text encoder knows")
        return pieces

    @torch.no_grad()
    def _encode(self, queries: list[str]) -> list[Tensor]:
        def run(ids: Tensor) -> Tensor:
            vectors = self._encoder(input_ids=ids.to(self._device)).last_hidden_state.float()
            return vectors.mean(1, keepdim=True) if self._pooled else vectors

        pieces = self._token_ids(queries)
        encoded = iter(in_equal_batches(list(chain.from_iterable(pieces)), run))
        joined = [torch.cat(list(islice(encoded, len(own)))) for own in pieces]
        return [vectors.mean(0, keepdim=True) for vectors in joined] if self._pooled else joined
