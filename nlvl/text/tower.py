"""Queries through the text tower of the video-text encoder that made the features."""

from collections.abc import Callable, Iterable
from functools import cached_property
from importlib.resources import files
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from feature_extraction.encoders.clip import ClipEncoder
from feature_extraction.encoders.protocol import Encoder, VideoTextEncoder
from feature_extraction.errors import InputError
from nlvl.text.frozen import FrozenText

# Everyday sentences, against which a query's match with a frame is measured.
BACKGROUND = (files("nlvl.text") / "background.txt").read_text("utf-8").splitlines()


class TowerText(FrozenText):
    def __init__(self, load: Callable[[], Encoder]) -> None:
        super().__init__()
        self._load = load

    @cached_property
    def encoder(self) -> VideoTextEncoder:
        if not isinstance(encoder := self._load(), VideoTextEncoder):
            raise InputError(f"{encoder.provenance} cannot read sentences; use a model that was trained on it")
        return encoder

    def background(self) -> Tensor:
        self.preload(BACKGROUND)
        return self.tokens(BACKGROUND).values[:, 0]

    def save(self, folder: Path) -> None:
        """The record of the features already names the encoder."""

    def _encode(self, queries: list[str]) -> list[Tensor]:
        return list(F.normalize(torch.from_numpy(self.encoder.embed(queries)) - self._shared).split(1))

    @cached_property
    def _shared(self) -> Tensor | float:
        return torch.from_numpy(self.encoder.embed(BACKGROUND)).mean(dim=0) if self.encoder.center_text else 0.0

    def _identity(self, queries: list[str]) -> Iterable[bytes] | None:
        # Only our own encoder's record is known to change whenever its text tower does.
        if type(self.encoder) is not ClipEncoder:
            return None
        return [ascii((self.encoder.provenance.weights, queries)).encode()]
