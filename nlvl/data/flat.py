"""Annotation files that give each query a row: tables, JSON Lines and JSON lists."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from feature_extraction.errors import InputError
from nlvl.data.columns import Column, TableOptions, candidates, lacking
from nlvl.data.layout import ask_for, choose_columns, in_doubt, require_named
from nlvl.data.parsing import json_objects, parse_duration, parse_span, parse_text
from nlvl.data.records import Annotation, Span
from nlvl.data.tables import Header, Table, by_field
from nlvl.data.times import parse_time

# Lengths are often rounded to whole seconds, up or down.
ROUNDING_SECONDS = 1.0
_QVHIGHLIGHTS_KEYS = {"qid", "query", "vid", "duration"}
_QVHIGHLIGHTS_LABELS = {"relevant_windows", "relevant_clip_ids", "saliency_scores"}
_DECIMAL_COMMA = re.compile(r"^[\d.]+,\d+$", re.MULTILINE)
_POINT_BEFORE_THREE_DIGITS = re.compile(r"^[1-9]\d{0,2}\.\d{3}$", re.MULTILINE)


def require_header(table: Table, options: TableOptions) -> None:
    """Stop unless the header has a candidate for all that an annotation needs."""
    if absent := lacking(table.header.names, options.columns):
        if any(table.header.names):
            require_named(table, options.columns)
        cause = f"not a known annotation format; as a table, its header lacks {', '.join(absent)}"
        doubtful = in_doubt(table.header.names, options.columns)
        if doubtful:
            cause += ", and more than one column could be the query"
        raise ask_for(table, cause, *absent, *doubtful)


def table_annotations(table: Table, options: TableOptions) -> Iterator[Annotation]:
    require_header(table, options)
    table = _without_totals(table, options)
    columns = choose_columns(table, options.columns)
    _require_one_decimal_mark(table, columns)
    for line, cells in table.rows:
        yield _annotation(by_field(cells, columns), columns, options.fps, table.path, line)


def json_annotations(text: str, path: Path, options: TableOptions) -> list[Annotation]:
    """Objects with the same keys are read as the rows of one table. QVHighlights' have a fixed form."""
    by_place: dict[int, Annotation] = {}
    groups: dict[tuple[str, ...], dict[int, tuple[int, list[Any]]]] = {}
    for place, (line, entry) in enumerate(json_objects(text, path)):
        if _QVHIGHLIGHTS_KEYS <= entry.keys() <= _QVHIGHLIGHTS_KEYS | _QVHIGHLIGHTS_LABELS:
            by_place[place] = _qvhighlights(entry, path, line)
        else:
            groups.setdefault(tuple(entry), {})[place] = (line, list(entry.values()))
    for keys, group in groups.items():
        rows = list(group.values())
        columns = _json_columns(Table(path, Header(rows[0][0], list(keys)), rows), options)
        for place, (line, values) in group.items():
            by_place[place] = _annotation(by_field(values, columns), columns, options.fps, path, line)
    return [by_place[place] for place in range(len(by_place))]


def _qvhighlights(entry: Mapping[str, Any], path: Path, line: int) -> Annotation:
    where = f"{path}:{line}"
    if entry["vid"] in (None, ""):
        raise InputError(f"{where}: the row has no video")
    return Annotation(
        parse_text(entry["qid"], where, "qid"),
        parse_text(entry["vid"], where, "video"),
        parse_text(entry["query"], where, "query"),
        _windows(entry.get("relevant_windows", []), where),
        parse_duration(entry["duration"], where),
        str(path),
        line,
        qid_is_number=type(entry["qid"]) in (int, float),
    )


def _windows(windows: Any, where: str) -> tuple[Span, ...]:
    if not isinstance(windows, list):
        raise InputError(f"{where}: relevant_windows should be a list of [start, end]")
    return tuple(parse_span(window, where) for window in windows)


def _without_totals(table: Table, options: TableOptions) -> Table:
    """Leave out the rows that say "Total" in place of a video or an id, and have no query."""
    found = candidates(table.header.names, options.columns)
    query = (found.get("query") or found["label"])[0].place
    places = [found[field][0].place for field in ("video", "path", "id") if field in found]

    def is_total(cells: list[str]) -> bool:
        if query < len(cells) and cells[query]:
            return False
        return any(cells[place].lower().rstrip("s:") == "total" for place in places if place < len(cells))

    return table._replace(rows=[(line, cells) for line, cells in table.rows if not is_total(cells)])


def _require_one_decimal_mark(table: Table, columns: Mapping[str, Column]) -> None:
    """Among times with a decimal comma, 1.400 is more likely over a thousand than under two."""
    places = [columns[field].place for field in ("start", "end", "length", "duration") if field in columns]
    times = "\n".join(value for place in places for value in table.values(place))
    if "," in times and _DECIMAL_COMMA.search(times) and (unclear := _POINT_BEFORE_THREE_DIGITS.search(times)):
        line = next(line for line, cells in table.rows if unclear[0] in cells)
        raise InputError(
            f"{table.path}:{line}: the point in {unclear[0]!r} may mark decimals or thousands, since other times "
            "have a decimal comma; save the times without a thousands separator, and with one kind of decimal mark"
        )


def _json_columns(table: Table, options: TableOptions) -> dict[str, Column]:
    columns = choose_columns(table, options.columns)
    # A row with no times at all is a query that is still to be answered.
    needed = ["video", "query"]
    if "end" in columns or "length" in columns:
        needed.append("start")
    elif "start" in columns:
        needed.append("end")
    if absent := [field for field in needed if field not in columns]:
        raise ask_for(table, f"the row has no {' or '.join(absent)}", *absent)
    return columns


def _annotation(
    fields: Mapping[str, Any], columns: Mapping[str, Column], fps: float | None, path: Path, line: int
) -> Annotation:
    where = f"{path}:{line}"
    if fields.get("video") in (None, "") or "query" not in fields:
        raise InputError(f"{where}: the row has no {'video' if 'query' in fields else 'query'}")

    rate = fields.get("fps") or fps

    def seconds(field: str) -> float:
        return parse_time(fields.get(field), where, field, columns[field].unit, rate)

    spans: tuple[Span, ...]
    if "start" in fields or "end" in fields:
        start = seconds("start")
        # Rounding takes off what binary fractions add: 0.1 + 0.2.
        end = round(start + seconds("length"), 9) if "length" in columns else seconds("end")
        spans = ((start, end),)
    else:
        spans = _windows(fields.get("windows", []), where)

    duration = None if fields.get("duration") in (None, "") else seconds("duration")
    if duration == 0 and len(spans) == 1 and spans[0][1] - spans[0][0] < ROUNDING_SECONDS:
        duration = None
    if duration is not None and duration <= 0:
        raise InputError(f"{where}: duration is {fields['duration']!r}; it must be above zero")
    qid = fields.get("qid", "")
    return Annotation(
        parse_text(qid, where, "qid"),
        parse_text(fields["video"], where, "video"),
        parse_text(fields["query"], where, "query"),
        spans,
        duration,
        str(path),
        line,
        qid_is_number=type(qid) in (int, float),
    )
