"""Queries as word and character ids."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch

from feature_extraction.files import read_text, write_text
from nlvl.data.batches import Tokens
from nlvl.data.parsing import parse_json
from nlvl.data.queries import words

PAD, UNKNOWN, RESERVED = 0, 1, 2
FILE = "vocabulary.json"


class Vocabulary:
    def __init__(self, known_words: Iterable[str], characters: Iterable[str]) -> None:
        self.words = {word: index for index, word in enumerate(known_words, RESERVED)}
        self.characters = {character: index for index, character in enumerate(characters, RESERVED)}

    @classmethod
    def of(cls, queries: Iterable[str]) -> Self:
        found = sorted({word for query in set(queries) for word in words(query)})
        return cls(found, sorted(set("".join(found))))

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = parse_json(read_text(folder / FILE), folder / FILE)
        return cls(saved["words"], saved["characters"])

    def save(self, folder: Path) -> None:
        write_text(folder / FILE, json.dumps({"words": list(self.words), "characters": list(self.characters)}))

    def sentences(self, ids: Iterable[Iterable[int]]) -> list[str]:
        known = list(self.words)
        joined = (" ".join(known[index - RESERVED] for index in sentence) for sentence in ids)
        return [re.sub(r" ?([-'/]) ?| ([,.;:!?)%])|(\() ", r"\1\2\3", sentence) for sentence in joined]

    def preload(self, queries: Sequence[str]) -> None:
        """Looking words up costs too little to do ahead."""

    def tokens(self, queries: Sequence[str]) -> Tokens:
        distinct = {"": PAD}
        word_index = _padded([[distinct.setdefault(word, len(distinct)) for word in words(text)] for text in queries])
        ids = torch.tensor([self.words.get(word, UNKNOWN) if word else PAD for word in distinct])
        characters = _padded([[self.characters.get(character, UNKNOWN) for character in word] for word in distinct])
        mask = word_index != PAD
        return Tokens(ids[word_index], mask, tuple(mask.sum(dim=1).tolist()), characters, word_index)


def _padded(lists: list[list[int]]) -> torch.Tensor:
    longest = max(map(len, lists))
    return torch.from_numpy(np.array([ids + [PAD] * (longest - len(ids)) for ids in lists], np.int64))
