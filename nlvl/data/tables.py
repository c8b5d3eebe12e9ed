"""CSV and TSV files as spreadsheets save them, and the names that people give to their columns."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path

from feature_extraction.errors import InputError

HEADER_WITHIN_LINES = 30
# A spreadsheet takes text that starts with one of these for a formula, unless an apostrophe comes first.
_FORMULA = "=+-@\t\r"
_GUARD = re.compile(rf"^'(?=[{re.escape(_FORMULA)}])")

# Each field's accepted names, the most specific first.
_NAMES = {
    "qid": ("qid", "queryid"),
    "video": ("video", "videoid", "vid", "videoname", "filename", "file", "id"),
    "query": ("query", "sentence", "caption", "description", "text"),
    "start": ("start", "starttime", "startseconds", "startsec", "begin"),
    "end": ("end", "endtime", "endseconds", "endsec", "stop"),
    "duration": ("videoduration", "videolength", "duration", "length"),
    "windows": ("relevantwindows",),
}
_SEARCH_NAMES = {"search": ("searchid",), "step": ("stepid",), "time": ("time",), "action": ("targetaction",)}


@lru_cache(maxsize=64)
def fields_of(names: tuple[str, ...]) -> dict[str, list[int]]:
    """Which of these column names stand for each field, whatever their case, spacing or unit.

    >>> fields_of(("Video ID", "notes", " Start (s)"))
    {'video': [0], 'start': [2]}
    """
    plain = [re.sub(r"[(\[]\s*s(ec(ond)?s?)?\s*[)\]]|[\W_]", "", name.lower()) for name in names]
    known = _NAMES | _SEARCH_NAMES if "searchid" in plain else _NAMES
    chosen = {field: next((name for name in accepted if name in plain), None) for field, accepted in known.items()}
    return {field: [i for i, name in enumerate(plain) if name == best] for field, best in chosen.items() if best}


def find_header(text: str, required: Collection[str]) -> tuple[int, str] | None:
    """The index of the line that names all `required` fields, and the separator it uses."""
    for index, line in enumerate(islice(io.StringIO(text), HEADER_WITHIN_LINES)):
        for separator in ",;\t|":
            if all(field in fields_of(tuple(line[:10_000].split(separator))) for field in required):
                return index, separator
    return None


def _records(lines: Iterable[str], path: Path, separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield line, [_GUARD.sub("", cell.strip()) for cell in cells]
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f'{path}:{line}: broken quoting ({error}); write a " inside a quoted cell as ""') from error


def _filled(cells: Sequence[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def read_table(text: str, path: Path, header: tuple[int, str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row under the header as {field: cell}, with its line number. Empty rows are skipped."""
    index, separator = header
    records = _records(islice(io.StringIO(text), index, None), path, separator, index)
    _, names = next(records)
    columns = fields_of(tuple(names))
    for field, places in columns.items():
        if len(places) > 1:
            raise InputError(f"{path}:{index + 1}: more than one column is named {field}")
    for line, cells in records:
        if _filled(cells) > len(names):
            raise InputError(f"{path}:{line}: more cells than the header has; quote text that holds {separator!r}")
        if any(cells) and cells != names:
            yield line, {field: cells[place] for field, (place,) in columns.items() if place < len(cells)}


def table_text(rows: Iterable[Iterable[object]]) -> str:
    """CSV in which text stays text.

    >>> table_text([["=1+1", -2]])
    "'=1+1,-2\\n"
    """
    text = io.StringIO()
    guarded = (
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple(_FORMULA)) else cell for cell in row]
        for row in rows
    )
    csv.writer(text, lineterminator="\n").writerows(guarded)
    return text.getvalue()
