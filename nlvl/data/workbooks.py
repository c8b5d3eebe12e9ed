"""Excel workbooks, read as the text that their cells show."""

import re
import warnings
import zipfile
from datetime import time, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from feature_extraction.errors import InputError, join_names
from feature_extraction.files import MAX_TEXT_BYTES, require_file
from nlvl.data.tables import HEADER_WITHIN_LINES, Header, Lacking, Table, clean, likeliest_header

SUFFIX = ".xlsx"
_HOURS_AND_MINUTES = re.compile(r"h\]?\\?:mm(?!\\?:s)", re.IGNORECASE)
_PADDED_WITH_ZEROS = re.compile(r"0+")


class _Cell(NamedTuple):
    value: Any
    number_format: str


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX or (path.is_file() and zipfile.is_zipfile(path))


def read_workbook(path: Path, lacking: Lacking) -> Table:
    """The one visible sheet whose header lacks no field, or else the closest. Lines are the sheet's row numbers."""
    tables = {title: _table(path, rows, lacking) for title, rows in _sheets(path).items()}
    filled = [title for title, table in tables.items() if table.rows and not lacking(table.header.names)]
    if len(filled) > 1:
        raise InputError(
            f"{path}: the sheets {join_names(map(repr, filled))} each hold annotations; "
            "put them on one sheet, hide the others, or save each split as a file of its own"
        )
    if filled:
        return tables[filled[0]]
    if not any(table.header.names for table in tables.values()):
        raise InputError(f"{path}: holds no annotations")
    return min(tables.values(), key=lambda table: (len(lacking(table.header.names)), -len(table.rows)))


def _sheets(path: Path) -> dict[str, dict[int, list[_Cell]]]:
    """The rows that are not empty, by their numbers, of each visible sheet."""
    import openpyxl

    require_file(path)
    sheets = {}
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            # These are about styles and extensions, which only a program that saves the file would lose.
            warnings.filterwarnings("ignore", module="openpyxl")
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_TEXT_BYTES:
                raise InputError(f"{path}: unpacks to more than the limit of 1 GiB")
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    # Some programs record too small a size, which would cut rows off.
                    sheet.reset_dimensions()
                    sheets[sheet.title] = {
                        number: [_Cell(cell.value, cell.number_format or "") for cell in row]
                        for number, row in enumerate(sheet.iter_rows(), 1)
                        if any(cell.value is not None for cell in row)
                    }
    except InputError:
        raise
    # openpyxl has no error type of its own: damage surfaces as whatever its zip and XML readers raise.
    except Exception as error:
        raise InputError(f"{path}: not a readable workbook ({error}); save it again as .xlsx or CSV") from error
    return sheets


def _table(path: Path, rows: dict[int, list[_Cell]], lacking: Lacking) -> Table:
    has_short_clocks = any(_is_short_clock(cell) for cells in rows.values() for cell in cells)
    texts = [(number, [_shown(cell, has_short_clocks) for cell in cells]) for number, cells in rows.items()]
    header = likeliest_header((Header(*row) for row in texts if row[0] <= HEADER_WITHIN_LINES), lacking)
    below = [(number, cells) for number, cells in texts if number > header.line]
    return Table(path, header, [(number, cells) for number, cells in below if any(cells) and cells != header.names])


def _is_short_clock(cell: _Cell) -> bool:
    """Excel stores a typed 1:05 as an hour and five minutes, and shows it as typed."""
    return isinstance(cell.value, time | timedelta) and bool(_HOURS_AND_MINUTES.search(cell.number_format))


def _shown(cell: _Cell, has_short_clocks: bool) -> str:
    """A cell as text. Numbers and times keep their full precision."""
    value = cell.value
    if isinstance(value, time):
        value = timedelta(hours=value.hour, minutes=value.minute, seconds=value.second, microseconds=value.microsecond)
    if isinstance(value, timedelta) and value >= timedelta(0):
        all_minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
        hours, minutes = divmod(int(all_minutes), 60)
        # From 24:00 on, Excel adds ":00" to what was typed.
        is_short = _is_short_clock(cell) or (has_short_clocks and value.days > 0)
        return f"{hours}:{minutes:02}" if is_short and not seconds else f"{hours}:{minutes:02}:{seconds:06.3f}"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and _PADDED_WITH_ZEROS.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))
    # A carriage return is stored in this escaped form.
    return "" if value is None else clean(str(value).replace("_x000D_", ""))
