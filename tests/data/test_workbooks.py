from datetime import date, time, timedelta

import openpyxl
import pytest

from feature_extraction.errors import InputError
from nlvl.data import workbooks
from nlvl.data.annotations import read_annotations
from nlvl.data.columns import TableOptions
from nlvl.data.splits import find_only_annotation_file, find_split

HEADER = ["video", "start", "end", "query"]
ONE_ROW = [HEADER, ["a", 1, 5, "x"]]


def save(path, formats=None, **sheets):
    """A workbook of these sheets. One named `hidden` is, and `formats` are for cells of the last."""
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    for cell, number_format in (formats or {}).items():
        sheet[cell].number_format = number_format
    book.save(path)
    return path


def test_cells_are_read_as_they_are_shown(tmp_path):
    rows = [
        ["My moments"],
        [],
        HEADER,
        [7, 1.234, "1:05", "café"],
        [7, time(0, 1, 5, 500_000), timedelta(hours=1, seconds=10), 42],
        [],
        ["a", time(1, 5), timedelta(hours=25, minutes=30), "typed as 1:05 and 25:30"],
    ]
    path = save(tmp_path / "f.xlsx", {"A5": "000", "B5": "mm:ss.0", "B7": "h:mm"}, moments=rows)
    assert [(row.line, row.video, *row.spans[0], row.query) for row in read_annotations(path)] == [
        (4, "7", 1.234, 65, "café"),
        (5, "007", 65.5, 3610, "42"),
        (7, "a", 65, 1530, "typed as 1:05 and 25:30"),
    ]


def test_the_one_visible_sheet_of_annotations_is_read_with_the_options(tmp_path):
    rows = [["clip", "start_frame", "end_frame", "query"], ["b", 25, 125, "y"]]
    path = save(tmp_path / "f.xlsx", notes=[["about", "this"]], hidden=rows, blank=rows[:1], moments=rows)
    (row,) = read_annotations(path, TableOptions({"video": "clip"}, fps=25))
    assert (row.video, row.spans) == ("b", ((1, 5),))


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"train": ONE_ROW, "test": ONE_ROW}, "the sheets 'train', 'test' each hold annotations"),
        ({"one": [*ONE_ROW, ["a", date(2024, 1, 5), 9, "x"]]}, "f.xlsx:3: start is '2024-01-05"),
        ({"one": [["clip", *HEADER[1:]]]}, "lacks video. The columns are 'clip', 'start'"),
        ({}, "holds no annotations"),
    ],
)
def test_a_fault_is_named(tmp_path, sheets, message):
    with pytest.raises(InputError, match=message):
        read_annotations(save(tmp_path / "f.xlsx", **sheets))


def test_a_workbook_that_is_cut_short_or_unpacks_too_large_is_refused(tmp_path, monkeypatch):
    path = save(tmp_path / "f.xlsx", moments=ONE_ROW)
    monkeypatch.setattr(workbooks, "MAX_TEXT_BYTES", path.stat().st_size + 1)
    with pytest.raises(InputError, match="unpacks to more than"):
        read_annotations(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="not a readable workbook"):
        read_annotations(path)


def test_a_workbook_is_a_split_unless_its_export_lies_beside_it(tmp_path):
    path = save(tmp_path / "train.xlsx", moments=ONE_ROW)
    (tmp_path / "~$train.xlsx").touch()
    (tmp_path / "README.txt").write_text("Our labels")
    assert find_split(tmp_path, "train") == find_only_annotation_file(tmp_path) == path
    (tmp_path / "train.txt").write_text("a 1 5##x")
    assert find_split(tmp_path, "train") == find_only_annotation_file(tmp_path) == tmp_path / "train.txt"
