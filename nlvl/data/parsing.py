"""Parsing the values and the JSON that the annotation formats share."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from feature_extraction.errors import InputError
from nlvl.data.records import Span
from nlvl.data.times import parse_seconds

_ARRAY_OF_OBJECTS = re.compile(r"\s*\[\s*\{")
_BETWEEN_ENTRIES = re.compile(r"[\s,]*")


def parse_text(value: object, where: str, what: str) -> str:
    """Read a value that is meant as text. A whole number counts, since ids are often written as numbers.

    Args:
        value: A cell of a table, or a JSON value.
        where: The file and line, to begin a message with.
        what: The value's name in a message. In a "query", each run of white space becomes one space.

    Returns:
        The text, without white space at its ends.

    Raises:
        InputError: If it is neither text nor a whole number.
    """
    if not isinstance(value, str):
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if not isinstance(value, int):
            raise InputError(f"{where}: {what} should be text, found {value!r:.60}")
        value = str(value)
    if what == "query":
        return " ".join(value.split())
    return value.strip()


def parse_span(value: object, where: str) -> Span:
    """Read a span that is written as [start, end].

    Args:
        value: A JSON value.
        where: The file and line, to begin a message with.

    Returns:
        The start and the end in seconds, as written.

    Raises:
        InputError: If it is not a list of two times.
    """
    if not isinstance(value, list) or len(value) != 2:
        raise InputError(f"{where}: expected a span as [start, end], found {value!r:.60}")
    start, end = value
    return parse_seconds(start, where, "start"), parse_seconds(end, where, "end")


def parse_duration(value: object, where: str, what: str = "duration") -> float | None:
    """Read a duration, or another number that is optional but must be above zero.

    Args:
        value: A cell of a table, or a JSON value.
        where: The file and line, to begin a message with.
        what: The value's name in a message.

    Returns:
        The number, in seconds if it is a time, or None if the value is missing or empty.

    Raises:
        InputError: If it is not a time above zero.
    """
    if value is None or value == "":
        return None
    duration = parse_seconds(value, where, what)
    if duration <= 0:
        raise InputError(f"{where}: {what} is {value!r}; it must be above zero")
    return duration


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    """Parse one JSON document, refusing an object that has a key twice.

    Args:
        text: The document.
        path: Its file, for messages.
        first_line: The line of that file on which the text begins.

    Returns:
        The document's value.

    Raises:
        InputError: If it is not valid JSON, or repeats a key. The message gives the line.
    """

    def refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        entries = dict(pairs)
        if len(entries) < len(pairs):
            key = _first_repeated_key(pairs)
            offset = max(0, text.rfind(json.dumps(key)))
            line = first_line + text.count("\n", 0, offset)
            raise InputError(f"{path}:{line}: the key {key!r} appears twice, so one entry would be lost")
        return entries

    try:
        return json.loads(text, object_pairs_hook=refuse_repeats)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}:{line}: not valid JSON ({error.msg}, column {error.colno})") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}:{first_line}: not readable JSON ({error})") from error


def _first_repeated_key(pairs: list[tuple[str, Any]]) -> str | None:
    seen = set()
    for key, _ in pairs:
        if key in seen:
            return key
        seen.add(key)
    return None


def json_objects(text: str, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Parse JSON Lines, or one JSON array, as a sequence of objects.

    Args:
        text: The whole file.
        path: The file, for messages.

    Yields:
        The number of the line on which each object begins, and the object.

    Raises:
        InputError: If the JSON is not valid, or an entry is not an object.
    """
    entries = _array_entries(text, path) if _ARRAY_OF_OBJECTS.match(text) else _line_entries(text, path)
    for line, entry in entries:
        if not isinstance(entry, dict):
            raise InputError(f"{path}:{line}: expected a JSON object, found {entry!r:.60}")
        yield line, entry


def _line_entries(text: str, path: Path) -> Iterator[tuple[int, object]]:
    """Parse each line of JSON Lines that is not blank, and give it with its number."""
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield number, parse_json(line, path, number)


def _array_entries(text: str, path: Path) -> Iterator[tuple[int, object]]:
    """Parse a JSON array, and walk its text a second time to learn the line of each entry."""
    decoder = json.JSONDecoder()
    line = 1
    previous_start = 0
    previous_end = text.index("[") + 1
    for entry in parse_json(text, path):
        start = next(_BETWEEN_ENTRIES.finditer(text, previous_end)).end()
        line += text.count("\n", previous_start, start)
        previous_start = start
        _, previous_end = decoder.raw_decode(text, start)
        yield line, entry
