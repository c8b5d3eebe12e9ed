"""Excel workbooks, read as the text that their cells show."""

import re
import warnings
import zipfile
from datetime import time, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from feature_extraction.errors import InputError, join_names
from feature_extraction.files import MAX_TEXT_BYTES, require_file
from nlvl.data.tables import HEADER_WITHIN_LINES, Header, MissingFields, Table, clean_cell, likeliest_header

SUFFIX = ".xlsx"
# Excel shows times to a millisecond at most.
_TIME_DECIMALS = 3
# Number formats: "h:mm" or "[h]:mm" without seconds, and "0000".
_HOURS_AND_MINUTES = re.compile(r"h\]?\\?:mm(?!\\?:s)", re.IGNORECASE)
_PADDED_WITH_ZEROS = re.compile(r"0+")
# The form in which a workbook stores a carriage return.
_ESCAPED_CARRIAGE_RETURN = "_x000D_"


class _Cell(NamedTuple):
    value: object
    number_format: str


# The rows of a sheet that are not empty, by their numbers.
_Sheet = dict[int, list[_Cell]]


def is_workbook(path: Path) -> bool:
    """Tell whether a file is to be read as a workbook.

    Args:
        path: The file, which need not exist.

    Returns:
        True if its name ends in .xlsx, or it is a zip archive under any name.
    """
    return path.suffix.lower() == SUFFIX or (path.is_file() and zipfile.is_zipfile(path))


def read_workbook(path: Path, missing: MissingFields) -> Table:
    """Read the sheet of a workbook that holds the annotations.

    Args:
        path: The .xlsx file.
        missing: Tells which of the needed fields a row lacks as a header.

    Returns:
        The one visible sheet whose header lacks no field, or else the closest. Its lines are the sheet's row numbers.

    Raises:
        InputError: If the file is damaged, too large or empty, or several sheets hold annotations.
    """
    tables = {title: _as_table(sheet, path, missing) for title, sheet in _read_visible_sheets(path).items()}
    complete = [title for title, table in tables.items() if table.rows and not missing(table.header.names)]
    if len(complete) > 1:
        raise InputError(
            f"{path}: the sheets {join_names(map(repr, complete))} each hold annotations; "
            "put them on one sheet, hide the others, or save each split as a file of its own"
        )
    if complete:
        return tables[complete[0]]
    if not any(table.header.names for table in tables.values()):
        raise InputError(f"{path}: holds no annotations")
    return min(tables.values(), key=lambda table: (len(missing(table.header.names)), -len(table.rows)))


def _read_visible_sheets(path: Path) -> dict[str, _Sheet]:
    """Read the sheets that are not hidden, by their titles."""
    import openpyxl

    require_file(path)
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            # These are about styles and extensions, which only a program that saves the file would lose.
            warnings.filterwarnings("ignore", module="openpyxl")
            unpacked_bytes = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
            if unpacked_bytes > MAX_TEXT_BYTES:
                raise InputError(f"{path}: unpacks to more than the limit of 1 GiB")
            worksheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            return {sheet.title: _read_sheet(sheet) for sheet in worksheets if sheet.sheet_state == "visible"}
    except InputError:
        raise
    # openpyxl has no error type of its own: damage surfaces as whatever its zip and XML readers raise.
    except Exception as error:
        raise InputError(f"{path}: not a readable workbook ({error}); save it again as .xlsx or CSV") from error


def _read_sheet(worksheet: Any) -> _Sheet:
    """Copy the rows that are not empty out of one of openpyxl's worksheets."""
    # Some programs record too small a size, which would cut rows off.
    worksheet.reset_dimensions()
    sheet = {}
    for number, row in enumerate(worksheet.iter_rows(), 1):
        if any(cell.value is not None for cell in row):
            sheet[number] = [_Cell(cell.value, cell.number_format or "") for cell in row]
    return sheet


def _as_table(sheet: _Sheet, path: Path, missing: MissingFields) -> Table:
    """Turn a sheet into text, and find its header. Empty rows and repeats of the header are skipped."""
    has_short_clocks = any(any(map(_is_short_clock, cells)) for cells in sheet.values())
    rows = []
    for number, cells in sheet.items():
        rows.append((number, [_cell_text(cell, has_short_clocks) for cell in cells]))
    possible_headers = (Header(number, texts) for number, texts in rows if number <= HEADER_WITHIN_LINES)
    header = likeliest_header(possible_headers, missing)
    body = [(number, texts) for number, texts in rows if number > header.line and any(texts) and texts != header.names]
    return Table(path, header, body)


def _is_short_clock(cell: _Cell) -> bool:
    """Tell whether a time is shown without seconds. Excel stores a typed 1:05 as an hour and five minutes."""
    return isinstance(cell.value, time | timedelta) and bool(_HOURS_AND_MINUTES.search(cell.number_format))


def _cell_text(cell: _Cell, has_short_clocks: bool) -> str:
    """Write a cell as Excel shows it, but with the full precision of its number or time."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, time):
        value = timedelta(hours=value.hour, minutes=value.minute, seconds=value.second, microseconds=value.microsecond)
    if isinstance(value, timedelta) and value >= timedelta(0):
        # From 24:00 on, Excel adds ":00" to what was typed.
        is_short = _is_short_clock(cell) or (has_short_clocks and value.days > 0)
        return _clock_text(value, is_short)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and _PADDED_WITH_ZEROS.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return clean_cell(str(value).replace(_ESCAPED_CARRIAGE_RETURN, ""))


def _clock_text(value: timedelta, is_short: bool) -> str:
    """Write a time as h:mm:ss.fff, or as it was typed if it was typed in two parts."""
    total_minutes, seconds = divmod(round(value.total_seconds(), _TIME_DECIMALS), 60)
    hours, minutes = divmod(int(total_minutes), 60)
    if is_short and not seconds:
        return f"{hours}:{minutes:02}"
    return f"{hours}:{minutes:02}:{seconds:06.3f}"
