"""Choosing and building the query encoder for a new model."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from feature_extraction.encoders.protocol import Encoder
from feature_extraction.errors import InputError
from nlvl.models.queries import TextShape
from nlvl.text import QueryEncoder
from nlvl.text.glove import read_glove
from nlvl.text.pretrained import PretrainedText
from nlvl.text.tower import TowerText
from nlvl.text.vocabulary import RESERVED, Vocabulary
from nlvl.training.config import TextConfig

DEFAULT_TRANSFORMER = "sentence-transformers/all-MiniLM-L6-v2"


def _kind(config: TextConfig, default: str) -> str:
    given = [kind for kind, source in (("glove", config.glove), ("transformers", config.model)) if source]
    kind = (given or [default])[0] if config.kind == "auto" else config.kind
    if kind not in ("words", "glove", "transformers", "tower"):
        raise InputError(f"text.kind is {kind!r}; choose auto, words, glove, transformers or tower")
    if set(given) - {kind}:
        raise InputError("choose one query encoder: text=words, text.glove=FILE or text.model=NAME")
    if kind == "glove" and not config.glove:
        raise InputError("GloVe needs its text file: text.glove=FILE. text=words needs none")
    return kind


def build_text(
    config: TextConfig,
    default: str,
    queries: list[str],
    sentences: bool,
    device: torch.device,
    tower: Callable[[], Encoder] | None,
) -> tuple[QueryEncoder, TextShape, Tensor | None]:
    """The encoder, its shape and any frozen vectors (words, or a tower's background), from training queries."""
    kind = _kind(config, default)
    if kind == "tower":
        if tower is None:
            raise InputError("text=tower takes vslnet_plus, and a store made by a video-text encoder")
        background = (text := TowerText(tower)).background()
        return text, TextShape(kind, background.shape[1], len(background)), background
    if kind == "transformers":
        encoder = PretrainedText(config.model or DEFAULT_TRANSFORMER, sentences, device)
        return encoder, TextShape(kind, encoder.width), None
    vocabulary, vectors, width = Vocabulary.of(queries), None, config.word_width
    if config.glove:
        glove = read_glove(Path(config.glove).expanduser(), vocabulary.words, config.common_words)
        vocabulary = Vocabulary(glove, vocabulary.characters)
        vectors = torch.from_numpy(np.pad(np.stack(list(glove.values())), ((RESERVED, 0), (0, 0))))
        width = vectors.shape[1]
    sizes = RESERVED + len(vocabulary.words), RESERVED + len(vocabulary.characters)
    return vocabulary, TextShape(kind, width, *sizes, config.character_width), vectors
