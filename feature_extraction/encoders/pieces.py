"""Sentences that are longer than a text encoder takes are read in pieces, so that no word is lost."""

from collections.abc import Callable, Sequence

# Gives the token ids of each text.
Tokenize = Callable[[list[str]], list[list[int]]]


def in_pieces(sentences: Sequence[str], tokenize: Tokenize, limit: int) -> list[list[list[int]]]:
    """For each sentence, the token ids of its pieces: itself if it has at most `limit` tokens, or else its halves'.

    >>> in_pieces(["a bb ccc dddd", "ee"], lambda texts: [list(map(len, text.split())) for text in texts], limit=2)
    [[[1, 2], [3, 4]], [[2]]]
    """
    pieces = []
    for sentence, ids in zip(sentences, tokenize(list(sentences))):
        if len(ids) <= limit or len(sentence) < 2:
            pieces.append([ids])
        else:
            first, second = in_pieces(_halves(sentence), tokenize, limit)
            pieces.append(first + second)
    return pieces


def _halves(sentence: str) -> list[str]:
    """Parted between words, unless it is written without spaces."""
    words = sentence.split()
    if len(words) < 2:
        return [sentence[: len(sentence) // 2], sentence[len(sentence) // 2 :]]
    return [" ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :])]
