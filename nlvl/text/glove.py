"""Word vectors from a GloVe text file."""

from collections.abc import Container, Iterable
from pathlib import Path

import numpy as np

from feature_extraction.errors import InputError


def read_glove(path: Path, wanted: Container[str], num_common: int) -> dict[str, np.ndarray]:
    """Read some of a GloVe file's vectors.

    Args:
        path: A text file with a word and its numbers on each line, commonest first.
        wanted: The words to keep wherever they stand.
        num_common: Other lower-case words are kept until there are this many in all.

    Returns:
        The vectors by word, in the file's order.

    Raises:
        InputError: If the file cannot be read, a kept line is malformed, or it has none of the wanted words.
    """
    try:
        with path.open(encoding="utf-8-sig") as lines:
            vectors = _read_lines(lines, path, wanted, num_common)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; expected an unzipped GloVe .txt file") from error
    if not any(word in wanted for word in vectors):
        raise InputError(f"{path}: has a vector for none of the training words")
    return vectors


def _read_lines(lines: Iterable[str], path: Path, wanted: Container[str], num_common: int) -> dict[str, np.ndarray]:
    vectors: dict[str, np.ndarray] = {}
    dim = 0
    for line_number, line in enumerate(lines, 1):
        word, _, numbers = line.partition(" ")
        # A first line of just two numbers is word2vec's header.
        if not dim and len(numbers.split()) > 1:
            dim = len(numbers.split())
        is_common = len(vectors) < num_common and word.islower()
        if not dim or word in vectors or not (word in wanted or is_common):
            continue
        fields = numbers.split()
        # Some entries of the 840B file are several words long, and show as too many fields.
        if len(fields) <= dim:
            vectors[word] = _parse_vector(fields, dim, f"{path}:{line_number}")
    return vectors


def _parse_vector(fields: list[str], dim: int, where: str) -> np.ndarray:
    malformed = f"{where}: expected a word and {dim} numbers"
    try:
        vector = np.array(fields, np.float32).reshape(dim)
    except ValueError as error:
        raise InputError(malformed) from error
    if not np.isfinite(vector).all():
        raise InputError(malformed)
    return vector
