import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feature_extraction.errors import InputError
from feature_extraction.timeline import format_time
from nlvl.data.annotations import read_annotations
from nlvl.data.records import Annotation
from nlvl.data.subtitles import read_subtitles
from nlvl.data.tables import format_csv
from nlvl.scoring.metrics import score
from nlvl.scoring.predictions import Moment, read_predictions, write_predictions

TENTHS = st.integers(0, 50_000).map(lambda tenths: tenths / 10)
QUERIES = st.text('ab é,;"=+-|漢', min_size=1, max_size=12).map(lambda text: " ".join(text.split())).filter(bool)
ROWS = st.lists(
    st.tuples(st.sampled_from(["007", "7", "-a", "a/b", "../x"]), TENTHS, TENTHS, QUERIES), min_size=1, max_size=5
)
SPANS = st.tuples(st.integers(0, 20), st.integers(1, 9)).map(lambda pair: (float(pair[0]), float(sum(pair))))
ANSWERED = st.lists(
    st.tuples(st.lists(SPANS, min_size=1, max_size=3), st.lists(SPANS, max_size=7)), min_size=1, max_size=4
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "file"


def plain(rows):
    return [(row.video, *row.spans[0], row.query) for row in rows]


@given(
    ROWS,
    st.sampled_from(",;\t"),
    st.sampled_from([str, format_time, lambda time: str(time).replace(".", ",")]),
    *[st.booleans()] * 4,
)
def test_a_table_reads_the_same_however_it_was_saved(path, rows, separator, spelt, mark, windows, shouting, titled):
    text = io.StringIO()
    header = [f" {name.upper()} " if shouting else name for name in ("video", "start", "end", "query")]
    lines = [header, *([video, spelt(start), spelt(end), query] for video, start, end, query in rows)]
    lines = [["My moments"], [], *lines, [""] * 4] if titled else lines
    csv.writer(text, delimiter=separator, lineterminator="\r\n" if windows else "\n").writerows(lines)
    path.write_bytes(("\ufeff" * mark + text.getvalue()).encode())
    assert plain(read_annotations(path)) == rows


@given(ROWS)
def test_our_own_tables_hold_no_formula_and_read_back(path, rows):
    text = format_csv([("video", "start", "end", "query"), *rows])
    assert not any(cell.startswith(tuple("=+-@")) for cells in csv.reader(io.StringIO(text)) for cell in cells)
    path.write_text(text, "utf-8")
    assert plain(read_annotations(path)) == rows


SAMPLES = {
    "video,start,end,query\nv,1,2.5,it\n": read_annotations,
    json.dumps({"v": {"duration": 9, "timestamps": [[1, 2]], "sentences": ["it"]}}): read_annotations,
    json.dumps({"qid": 1, "vid": "v", "query": "it", "relevant_windows": [[1, 2]]}): read_annotations,
    "v 1 2##it\n": read_annotations,
    "1\n00:00:01,000 --> 00:00:02,000\nit\n": read_subtitles,
    '{"qid": "q", "pred_relevant_windows": [[1, 2, 0.5]]}': lambda path: read_predictions(
        path, [Annotation("q", "v", "it", ())]
    ),
}


@pytest.mark.parametrize("sample", SAMPLES, ids=range(len(SAMPLES)))
@given(st.floats(0, 1), st.integers(0, 4), st.text('01e-.:,"[]{}\n #\0', max_size=3))
def test_a_damaged_file_is_read_or_refused_by_name(path, sample, place, lost, added):
    at = int(place * len(sample))
    path.write_text(sample[:at] + added + sample[at + lost :])
    try:
        SAMPLES[sample](path)
    except InputError as error:
        assert str(error).startswith(str(path))


@given(ANSWERED)
def test_metrics_are_ordered_bounded_and_survive_a_file(path, answered):
    rows = [Annotation(str(at), "v", "it", tuple(truths), 30) for at, (truths, _) in enumerate(answered)]
    found = {
        str(at): [Moment(*span, -rank) for rank, span in enumerate(spans)] for at, (_, spans) in enumerate(answered)
    }
    values = score(rows, found, intervals=False).values
    assert all(0 <= value <= 100 for value in values.values())
    assert values["r5@0.3"] >= values["r1@0.3"] >= values["r1@0.5"] >= values["r1@0.7"] <= values["miou"] / 0.7 + 1e-9
    write_predictions(path, rows, found)
    assert score(rows[::-1], read_predictions(path, rows), intervals=False).values == pytest.approx(values)
    perfect = {row.qid: [Moment(*span, 1) for span in row.spans] for row in rows}
    assert set(score(rows, perfect, intervals=False).values.values()) == {100}
