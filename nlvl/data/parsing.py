"""Parsing the values and the JSON that the annotation formats share."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from feature_extraction.errors import InputError
from nlvl.data.records import Span
from nlvl.data.times import parse_seconds

_BETWEEN_ENTRIES = re.compile(r"[\s,]*")


def parse_text(value: Any, where: str, what: str) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int):
        raise InputError(f"{where}: {what} should be text, found {value!r:.60}")
    return " ".join(str(value).split()) if what == "query" else str(value).strip()


def parse_span(value: Any, where: str) -> Span:
    if not isinstance(value, list) or len(value) != 2:
        raise InputError(f"{where}: expected a span as [start, end], found {value!r:.60}")
    return parse_seconds(value[0], where, "start"), parse_seconds(value[1], where, "end")


def parse_duration(value: Any, where: str, what: str = "duration") -> float | None:
    if value is None or value == "":
        return None
    if (duration := parse_seconds(value, where, what)) <= 0:
        raise InputError(f"{where}: {what} is {value!r}; it must be above zero")
    return duration


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    def refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            repeated = next(key for key, value in pairs if found.pop(key, found) is found)
            line = first_line + text.count("\n", 0, max(0, text.rfind(json.dumps(repeated))))
            raise InputError(f"{path}:{line}: the key {repeated!r} appears twice, so one entry would be lost")
        return found

    try:
        return json.loads(text, object_pairs_hook=refuse_repeats)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}:{line}: not valid JSON ({error.msg}, column {error.colno})") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}:{first_line}: not readable JSON ({error})") from error


def json_objects(text: str, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object of a JSON Lines file or of one JSON array, with its line number."""
    lines = (
        (number, parse_json(line, path, number)) for number, line in enumerate(text.split("\n"), 1) if line.strip()
    )
    for number, entry in _array_entries(text, path) if re.match(r"\s*\[\s*\{", text) else lines:
        if not isinstance(entry, dict):
            raise InputError(f"{path}:{number}: expected a JSON object, found {entry!r:.60}")
        yield number, entry


def _array_entries(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """The array is walked a second time to learn its entries' lines."""
    offset, end, line, decoder = 0, text.index("[") + 1, 1, json.JSONDecoder()
    for entry in parse_json(text, path):
        start = next(_BETWEEN_ENTRIES.finditer(text, end)).end()
        offset, line, end = start, line + text.count("\n", offset, start), decoder.raw_decode(text, start)[1]
        yield line, entry
