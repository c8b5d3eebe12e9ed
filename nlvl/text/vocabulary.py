"""Queries as word and character ids, whose vectors are the network's."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from feature_extraction.errors import InputError
from feature_extraction.files import read_text, write_text
from nlvl.data.batches import Tokens
from nlvl.data.parsing import parse_json
from nlvl.data.queries import words
from nlvl.text.glove import read_glove
from nlvl.text.query_encoder import QueryEncoder, TextConfig, TextContext, TextSpec, register_query_encoder

# The first ids, of words and of characters alike.
PAD = 0
UNKNOWN = 1
NUM_RESERVED = 2
FILE = "vocabulary.json"

# The spaces that splitting put around punctuation.
_SPACED_PUNCTUATION = re.compile(r" ?([-'/]) ?| ([,.;:!?)%])|(\() ")


@register_query_encoder("words")
class Vocabulary(QueryEncoder):
    """The words of the training queries, and their characters.

    Args:
        known_words: In the order of their ids.
        characters: Likewise.
    """

    def __init__(self, known_words: Iterable[str], characters: Iterable[str]) -> None:
        self.words = {word: index for index, word in enumerate(known_words, NUM_RESERVED)}
        self.characters = {character: index for index, character in enumerate(characters, NUM_RESERVED)}

    @classmethod
    def of(cls, queries: Iterable[str]) -> Self:
        """Collect a vocabulary.

        Args:
            queries: Sentences.

        Returns:
            The vocabulary of all their words, in alphabetical order.
        """
        known_words = sorted({word for query in set(queries) for word in words(query)})
        return cls(known_words, sorted(set("".join(known_words))))

    @classmethod
    @override
    def build(cls, context: TextContext) -> Self:
        return cls.of(context.training_texts)

    @classmethod
    @override
    def load(cls, folder: Path, context: TextContext) -> Self:
        saved = parse_json(read_text(folder / FILE), folder / FILE)
        return cls(saved["words"], saved["characters"])

    @override
    def save(self, folder: Path) -> None:
        write_text(folder / FILE, json.dumps({"words": list(self.words), "characters": list(self.characters)}))

    @override
    def spec(self, kind: str, config: TextConfig) -> TextSpec:
        return TextSpec(
            kind,
            dim=config.word_width,
            num_words=NUM_RESERVED + len(self.words),
            num_characters=NUM_RESERVED + len(self.characters),
            character_dim=config.character_width,
        )

    @override
    def tokens(self, queries: Sequence[str]) -> Tokens:
        # Each distinct word is spelled once. The empty word stands for padding.
        distinct = {"": PAD}
        word_index = _padded([[distinct.setdefault(word, len(distinct)) for word in words(text)] for text in queries])
        word_ids = torch.tensor([self.words.get(word, UNKNOWN) if word else PAD for word in distinct])
        characters = _padded([[self.characters.get(character, UNKNOWN) for character in word] for word in distinct])
        mask = word_index != PAD
        lengths = tuple(mask.sum(dim=1).tolist())
        return Tokens(word_ids[word_index], mask, lengths, characters, word_index)

    def decode(self, sentences: Iterable[Iterable[int]]) -> list[str]:
        """Turn word ids back into text.

        Args:
            sentences: The ids of each, none of them reserved.

        Returns:
            The sentences, with punctuation spaced as in writing.
        """
        known_words = list(self.words)
        spaced = [" ".join(known_words[index - NUM_RESERVED] for index in ids) for ids in sentences]
        return [_SPACED_PUNCTUATION.sub(r"\1\2\3", sentence) for sentence in spaced]


@register_query_encoder("glove")
class GloveVocabulary(Vocabulary):
    """The training words that GloVe knows, and its commonest others.

    Attributes:
        vectors: (words, dim), for a new network to copy. A saved network has its own.
    """

    vectors: Tensor

    @classmethod
    @override
    def build(cls, context: TextContext) -> Self:
        if not context.config.glove:
            raise InputError("GloVe needs its text file: text.glove=FILE. text=words needs none")
        training = Vocabulary.of(context.training_texts)
        glove = read_glove(Path(context.config.glove).expanduser(), training.words, context.config.common_words)
        vocabulary = cls(glove, training.characters)
        vocabulary.vectors = torch.from_numpy(np.pad(np.stack(list(glove.values())), ((NUM_RESERVED, 0), (0, 0))))
        return vocabulary

    @override
    def spec(self, kind: str, config: TextConfig) -> TextSpec:
        return replace(super().spec(kind, config), dim=self.vectors.shape[1])


def _padded(lists: list[list[int]]) -> Tensor:
    longest = max(map(len, lists))
    return torch.from_numpy(np.array([ids + [PAD] * (longest - len(ids)) for ids in lists], np.int64))
