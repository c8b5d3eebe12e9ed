"""CSV and TSV files as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from feature_extraction.errors import InputError
from nlvl.data.columns import Column, TableOptions, candidates

__all__ = ["Header", "Table", "TableOptions", "find_header", "read_fields", "read_table", "table_text"]

HEADER_WITHIN_LINES = 30
MAX_HEADER_CHARACTERS = 10_000
SEPARATORS = ",;\t|"
# A spreadsheet takes text that starts with one of these for a formula, unless an apostrophe comes first.
_FORMULA = "=+-@\t\r"
_GUARDED = tuple(f"'{start}" for start in _FORMULA)
_QUOTED = re.compile(r'\s*"((?:[^"]|"")*)"\s*')

# Given the cells of a line, the fields that it would lack as a header.
Lacking = Callable[[Sequence[str]], Collection[str]]


class Header(NamedTuple):
    line: int
    names: list[str]
    separator: str = ""


class Table(NamedTuple):
    """Rows under a header, each with its line number. A row may have fewer cells than the header."""

    path: Path
    header: Header
    rows: list[tuple[int, list[Any]]]

    @property
    def where(self) -> str:
        return f"{self.path}:{self.header.line}"

    def values(self, place: int) -> list[str]:
        """The filled cells of one column, as text."""
        return [str(cells[place]) for _, cells in self.rows if place < len(cells) and cells[place] not in (None, "")]

    def best(self, found: Mapping[str, Sequence[Column]]) -> dict[str, Column]:
        """The first of each field's candidates, unless the second is just as good."""
        for field, (first, *others) in found.items():
            if others and others[0].rank == first.rank:
                raise InputError(f"{self.where}: more than one column is named {field}")
        return {field: columns[0] for field, columns in found.items()}


def clean(cell: str) -> str:
    text = cell.strip()
    return text[1:] if text.startswith(_GUARDED) else text


def likeliest_header(lines: Iterable[Header], lacking: Lacking) -> Header:
    """The first of the lines that lacks no field, or else the widest of those that lack fewest."""
    incomplete = []
    for header in lines:
        if not (absent := lacking(header.names)):
            return header
        incomplete.append((len(absent), -sum(1 for name in header.names if name), header.line, header))
    return min(incomplete)[-1] if incomplete else Header(1, [])


def find_header(text: str, lacking: Lacking) -> Header:
    """The line of a text that is most like a header, with its separator. It may still lack fields."""

    def split(line: str, separator: str) -> list[str]:
        reader = csv.reader([line[:MAX_HEADER_CHARACTERS]], delimiter=separator, skipinitialspace=True)
        return [clean(cell) for cell in next(reader)]

    lines = text.split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES]
    readings = (
        Header(number, split(line, separator), separator)
        for number, line in enumerate(lines, 1)
        for separator in SEPARATORS
        if separator in line
    )
    return likeliest_header(readings, lacking)


def read_table(text: str, path: Path, header: Header) -> Table:
    """The rows under the header. Empty rows and repeats of the header are skipped."""
    records = _records(text, path, header)
    _, names = next(records)
    rows = []
    for line, cells in records:
        if any(cells[len(names) :]):
            raise InputError(
                f"{path}:{line}: more cells than the header has; quote text that holds {header.separator!r}"
            )
        if any(cells) and cells != names:
            rows.append((line, cells))
    return Table(path, header._replace(names=names), rows)


def read_fields(text: str, path: Path, known: Mapping[str, Sequence[str]]) -> list[tuple[int, dict[str, str]]] | None:
    """Each row as {field: cell}, with its line number, or None if no header has all the fields.

    Args:
        known: each field's accepted names.
    """

    def lacking(names: Sequence[str]) -> set[str]:
        return known.keys() - candidates(names, {}, known).keys()

    header = find_header(text, lacking)
    if lacking(header.names):
        return None
    table = read_table(text, path, header)
    columns = table.best(candidates(table.header.names, {}, known))
    return [(line, by_field(cells, columns)) for line, cells in table.rows]


def by_field(cells: Sequence[Any], columns: Mapping[str, Column]) -> dict[str, Any]:
    return {field: cells[column.place] for field, column in columns.items() if column.place < len(cells)}


def _records(text: str, path: Path, header: Header) -> Iterator[tuple[int, list[str]]]:
    """The cells of each record from the header on, with its first line's number."""
    lines = text.split("\n")
    at = header.line - 1
    while at < len(lines):
        try:
            cells, num_lines = _record_at(lines, at, header.separator)
        except csv.Error as error:
            if header.separator != "\t":
                raise InputError(
                    f'{path}:{at + 1}: broken quoting ({error}); write a " inside a quoted cell as ""'
                ) from error
            # Most programs write TSV with no quoting, so a quotation mark that does not enclose its cell is text.
            cells = [_unquoted(cell) for cell in lines[at].split("\t")]
            num_lines = 1
        yield at + 1, [clean(cell) for cell in cells]
        at += num_lines


def _record_at(lines: Sequence[str], at: int, separator: str) -> tuple[list[str], int]:
    """The record that starts at a line, and how many lines it takes."""
    if '"' not in lines[at]:
        return lines[at].split(separator), 1
    onward = (lines[index] + "\n" for index in range(at, len(lines)))
    reader = csv.reader(onward, delimiter=separator, skipinitialspace=True, strict=True)
    cells = next(reader)
    if separator == "\t" and any("\n" in cell and cell.count("\t") > 1 for cell in cells):
        raise csv.Error("a quotation takes in the rows after it")
    return cells, reader.line_num


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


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
