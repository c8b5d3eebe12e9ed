"""The errors that are shown to users, and a helper for their messages."""

from collections.abc import Iterable

# By default, a message lists this many names and counts the rest.
MAX_NAMES_IN_MESSAGE = 20


class InputError(Exception):
    """Something is wrong with a file, path or option. The message is complete, and is shown without a traceback."""


class VideoError(InputError):
    """Something is wrong with one video or its features. Work on many videos reports it and goes on with the others."""


class DamageError(VideoError):
    """Stored features differ from what was written. Encoding their video again repairs them."""


def join_names(names: Iterable[str], limit: int = MAX_NAMES_IN_MESSAGE) -> str:
    """Join names with commas, for a message.

    Args:
        names: The names, in the order in which to show them.
        limit: How many to show. The rest are only counted.

    Returns:
        The list as one line of text.

    >>> join_names("abcd", limit=2)
    'a, b and 2 more'
    """
    names = list(names)
    shown = ", ".join(names[:limit])
    if len(names) <= limit:
        return shown
    return f"{shown} and {len(names) - limit} more"
