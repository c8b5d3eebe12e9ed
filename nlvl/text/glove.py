"""Word vectors from a GloVe text file."""

from collections.abc import Container
from pathlib import Path

import numpy as np

from feature_extraction.errors import InputError


def read_glove(path: Path, wanted: Container[str], common: int) -> dict[str, np.ndarray]:
    """The vectors of the `wanted` words and of the first `common` lower-case ones; GloVe lists words by frequency."""
    vectors: dict[str, np.ndarray] = {}
    width = number = 0
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):  # noqa: B007
                word, _, rest = line.partition(" ")
                # A first line of two numbers is word2vec's header.
                width = width or (len(rest.split()) if len(rest.split()) > 1 else 0)
                keep = word in wanted or (len(vectors) < common and word.islower())
                # Some entries of the 840B file are several words long, and show as too many fields.
                if width and keep and word not in vectors and len(fields := rest.split()) <= width:
                    vectors[word] = np.array(fields, np.float32).reshape(width)
                    if not np.isfinite(vectors[word]).all():
                        raise ValueError
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; expected an unzipped GloVe .txt file") from error
    except ValueError as error:
        raise InputError(f"{path}:{number}: expected a word and {width} numbers") from error
    if not any(word in wanted for word in vectors):
        raise InputError(f"{path}: has a vector for none of the training words")
    return vectors
