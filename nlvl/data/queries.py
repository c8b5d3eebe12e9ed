"""What counts as a query, and its words."""

import re

from feature_extraction.errors import InputError

MAX_QUERY_WORDS = 128
MAX_QUERY_CHARACTERS = 2000

_WORD = re.compile(r"\w+|[^\w\s]")


def words(query: str) -> list[str]:
    """Split a query into lower-case words and punctuation marks.

    Args:
        query: Any text.

    Returns:
        Its words, in order.

    >>> words("She's done.")
    ['she', "'", 's', 'done', '.']
    """
    return _WORD.findall(query.lower())


def validate_query(query: object, where: str | None = None) -> str:
    """Check that a model can take a query. Every interface checks its queries here.

    Args:
        query: What the user gave as one sentence.
        where: The file and line that it came from, to begin the message with.

    Returns:
        The query, unchanged.

    Raises:
        InputError: If it is not text, is empty, or is too long.
    """
    prefix = f"{where}: " if where else ""
    if not isinstance(query, str):
        raise InputError(f"{prefix}a query is one sentence, and not {query!r:.60}; `answer_many` takes several")
    if not query.strip():
        raise InputError(f"{prefix}the query is empty")
    if _is_too_long(query):
        raise InputError(
            f"{prefix}the query is over the limit of {MAX_QUERY_WORDS} words or {MAX_QUERY_CHARACTERS} characters"
        )
    return query


def is_valid_query(query: str) -> bool:
    """Tell whether `validate_query` accepts a query.

    Args:
        query: Any text.

    Returns:
        True if a model can take it.
    """
    try:
        validate_query(query)
    except InputError:
        return False
    return True


def _is_too_long(query: str) -> bool:
    if len(query) > MAX_QUERY_CHARACTERS:
        return True
    # A word has at least one character, so a short query need not be split.
    return len(query) > MAX_QUERY_WORDS and len(words(query)) > MAX_QUERY_WORDS
