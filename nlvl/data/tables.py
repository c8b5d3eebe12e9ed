"""Reading and writing CSV and TSV files, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from feature_extraction.errors import InputError
from nlvl.data.columns import Candidates, Column, find_candidates, missing_fields

# A title and notes may come before the header, which is looked for in this many lines.
HEADER_WITHIN_LINES = 30
# Only this much of a line is tried as a header, since a file of another kind may be one long line.
MAX_HEADER_CHARACTERS = 10_000
SEPARATORS = ",;\t|"
# A spreadsheet takes text that starts with one of these for a formula, unless an apostrophe comes first.
_FORMULA_STARTS = tuple("=+-@\t\r")
_ESCAPED_FORMULA_STARTS = tuple(f"'{start}" for start in _FORMULA_STARTS)
_QUOTED = re.compile(r'\s*"((?:[^"]|"")*)"\s*')

# Given the cells of a line, the fields that it would lack as a header.
MissingFields = Callable[[Sequence[str]], Collection[str]]


class Header(NamedTuple):
    """The line of a table that names its columns.

    Attributes:
        line: Its number, from 1.
        names: Its cells.
        separator: What parts the cells in a text file. It is empty for a workbook or JSON.
    """

    line: int
    names: list[str]
    separator: str = ""


class Table(NamedTuple):
    """Rows under a header.

    Attributes:
        path: The file, for messages.
        header: The names of the columns.
        rows: Each row's line number and cells. A row may have fewer cells than the header. Cells are text, but for
            the values of JSON rows.
    """

    path: Path
    header: Header
    rows: list[tuple[int, list[Any]]]

    @property
    def where(self) -> str:
        """The file and the header's line, to begin a message with."""
        return f"{self.path}:{self.header.line}"

    def values(self, position: int) -> list[str]:
        """Collect one column.

        Args:
            position: The column's index in the header.

        Returns:
            Its cells that are not empty, as text.
        """
        return [
            str(cells[position])
            for _, cells in self.rows
            if position < len(cells) and cells[position] not in (None, "")
        ]

    def best_columns(self, candidates: Candidates) -> dict[str, Column]:
        """Choose one column for each field.

        Args:
            candidates: Each field's candidates, the best first.

        Returns:
            The first candidate of each field.

        Raises:
            InputError: If a field's second candidate is just as good as its first.
        """
        for field, columns in candidates.items():
            if len(columns) > 1 and columns[1].rank == columns[0].rank:
                raise InputError(f"{self.where}: more than one column is named {field}")
        return {field: columns[0] for field, columns in candidates.items()}


def clean_cell(cell: str) -> str:
    """Remove from a cell what is not part of its value.

    Args:
        cell: The cell as it was saved.

    Returns:
        Its text, without white space at its ends or the apostrophe that kept it from being a formula.
    """
    text = cell.strip()
    return text[1:] if text.startswith(_ESCAPED_FORMULA_STARTS) else text


def likeliest_header(headers: Iterable[Header], missing: MissingFields) -> Header:
    """Choose among the lines that could be a table's header.

    Args:
        headers: The lines, in order.
        missing: Tells which of the needed fields a line lacks.

    Returns:
        The first line that lacks no field, or else the widest of those that lack fewest. If there are no lines, a
        header without names.
    """
    incomplete = []
    for header in headers:
        num_missing = len(missing(header.names))
        if num_missing == 0:
            return header
        num_names = sum(1 for name in header.names if name)
        incomplete.append((num_missing, -num_names, header))
    if not incomplete:
        return Header(1, [])
    # Headers compare by their line first, so a tie goes to the earliest.
    _, _, closest = min(incomplete)
    return closest


def find_header(text: str, missing: MissingFields) -> Header:
    """Find the line of a text that is most like a header, and its separator.

    Args:
        text: The whole file.
        missing: Tells which of the needed fields a line lacks.

    Returns:
        The likeliest header. It may still lack fields.
    """
    return likeliest_header(_possible_headers(text), missing)


def _possible_headers(text: str) -> Iterator[Header]:
    """Split each of the first lines at each separator that it holds."""
    first_lines = text.split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES]
    for number, line in enumerate(first_lines, 1):
        for separator in SEPARATORS:
            if separator in line:
                reader = csv.reader([line[:MAX_HEADER_CHARACTERS]], delimiter=separator, skipinitialspace=True)
                names = [clean_cell(cell) for cell in next(reader)]
                yield Header(number, names, separator)


def read_table(text: str, path: Path, header: Header) -> Table:
    """Read the rows under a header. Empty rows and repeats of the header are skipped.

    Args:
        text: The whole file.
        path: The file, for messages.
        header: What `find_header` found.

    Returns:
        The table. Its header is read again in full, so the names differ from those given if a quoted name goes on
        in the next line.

    Raises:
        InputError: If the quoting is broken, or a row has more cells than the header.
    """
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


def read_fields(
    text: str, path: Path, accepted_names: Mapping[str, Sequence[str]]
) -> list[tuple[int, dict[str, str]]] | None:
    """Read some fields of a table of something other than annotations.

    Args:
        text: The whole file.
        path: The file, for messages.
        accepted_names: The fields that are needed, each with its normalized names.

    Returns:
        Each row's line number and its cells by field, or None if no header has all the fields.
    """
    missing = partial(missing_fields, accepted_names=accepted_names)
    header = find_header(text, missing)
    if missing(header.names):
        return None
    table = read_table(text, path, header)
    columns = table.best_columns(find_candidates(table.header.names, {}, accepted_names))
    return [(line, cells_by_field(cells, columns)) for line, cells in table.rows]


def cells_by_field(cells: Sequence[Any], columns: Mapping[str, Column]) -> dict[str, Any]:
    """Pick each field's cell from a row.

    Args:
        cells: The row.
        columns: The column of each field.

    Returns:
        The cells by field, without the fields that the row is too short for.
    """
    num_cells = len(cells)
    return {field: cells[column.position] for field, column in columns.items() if column.position < num_cells}


def _records(text: str, path: Path, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Split the text from the header on into records, and give each with the number of its first line."""
    lines = text.split("\n")
    index = header.line - 1
    while index < len(lines):
        try:
            cells, num_lines = _record_at(lines, index, header.separator)
        except csv.Error as error:
            if header.separator != "\t":
                raise InputError(
                    f'{path}:{index + 1}: broken quoting ({error}); write a " inside a quoted cell as ""'
                ) from error
            # Most programs write TSV with no quoting, so a quotation mark that does not enclose its cell is text.
            cells = [_unquoted(cell) for cell in lines[index].split("\t")]
            num_lines = 1
        yield index + 1, [clean_cell(cell) for cell in cells]
        index += num_lines


def _record_at(lines: Sequence[str], first: int, separator: str) -> tuple[list[str], int]:
    """Split the record that starts at the line of index `first`, and count the lines that it takes."""
    if '"' not in lines[first]:
        return lines[first].split(separator), 1
    remaining_lines = (lines[index] + "\n" for index in range(first, len(lines)))
    reader = csv.reader(remaining_lines, delimiter=separator, skipinitialspace=True, strict=True)
    cells = next(reader)
    if separator == "\t" and any("\n" in cell and cell.count("\t") > 1 for cell in cells):
        raise csv.Error("a quotation takes in the rows after it")
    return cells, reader.line_num


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


def format_csv(rows: Iterable[Iterable[object]]) -> str:
    r"""Write CSV in which a spreadsheet takes no text for a formula.

    Args:
        rows: The cells of each row, the header first.

    Returns:
        The text of the file.

    >>> format_csv([["=1+1", -2]])
    "'=1+1,-2\n"
    """
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        writer.writerow([_escape_formula(cell) for cell in row])
    return text.getvalue()


def _escape_formula(cell: object) -> object:
    if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell
