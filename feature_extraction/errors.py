"""The errors that users see."""

from collections.abc import Iterable


class InputError(Exception):
    """Something is wrong with a file, path or option. The message is complete, and is shown without a traceback."""


class VideoError(InputError):
    """A fault of one video, or of its features. Work on many videos reports it and goes on with the others."""


class DamageError(VideoError):
    """Stored features are not as they were written. Encoding their video again mends that."""


def join_names(names: Iterable[str], most: int = 20) -> str:
    """Join names for a message.

    >>> join_names("abcd", most=2)
    'a, b and 2 more'
    """
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
