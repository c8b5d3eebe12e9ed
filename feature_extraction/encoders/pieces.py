"""Splitting sentences that are too long for a text encoder into pieces, so that no word is lost to truncation."""

from collections.abc import Callable, Sequence

TokenIds = list[int]
# Gives the token ids of each text.
Tokenize = Callable[[list[str]], list[TokenIds]]


def tokenize_in_pieces(sentences: Sequence[str], tokenize: Tokenize, limit: int) -> list[list[TokenIds]]:
    """Tokenize sentences, halving any that is too long until its pieces fit.

    Args:
        sentences: Texts of any length.
        tokenize: The encoder's tokenizer. It must not truncate.
        limit: The most tokens that the encoder takes. A single character is never split, even if it is over this.

    Returns:
        For each sentence, the token ids of each of its pieces, in order. A sentence that fits is one piece.

    >>> word_lengths = lambda texts: [list(map(len, text.split())) for text in texts]
    >>> tokenize_in_pieces(["a bb ccc dddd", "ee"], word_lengths, limit=2)
    [[[1, 2], [3, 4]], [[2]]]
    """
    pieces_by_sentence = []
    for sentence, token_ids in zip(sentences, tokenize(list(sentences))):
        if len(token_ids) <= limit or len(sentence) < 2:
            pieces_by_sentence.append([token_ids])
        else:
            first_half, second_half = tokenize_in_pieces(_halves(sentence), tokenize, limit)
            pieces_by_sentence.append(first_half + second_half)
    return pieces_by_sentence


def _halves(sentence: str) -> list[str]:
    """Split a sentence in the middle: between words, unless it is written without spaces."""
    words = sentence.split()
    if len(words) < 2:
        middle = len(sentence) // 2
        return [sentence[:middle], sentence[middle:]]
    middle = len(words) // 2
    return [" ".join(words[:middle]), " ".join(words[middle:])]
