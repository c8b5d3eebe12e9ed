import json
import re

import pytest

from feature_extraction.errors import InputError
from nlvl.data.annotations import read_annotations
from nlvl.data.columns import TableOptions
from nlvl.data.splits import find_split
from nlvl.scoring.predictions import Moment, read_predictions, write_predictions

HEADER = "video,start,end,query\n"
OBSERVATIONS = (
    "Observation id,Description,Media file name,Subject,Behavior,Start (s),Stop (s),Duration (s)\n"
    "first,at noon,a.mp4,dog,digging,2.5,7,4.5\n"
)


@pytest.fixture
def read(tmp_path):
    def read_text(text, fps=None, **columns):
        (tmp_path / "f").write_text(text, "utf-8")
        rows = read_annotations(tmp_path / "f", TableOptions(columns, fps))
        return [(row.video, *row.spans[0], row.query, row.duration) for row in rows]

    return read_text


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("start,end", "1m30s,1h2m3s"),
        ("start,end", "90 seconds,62 min 3 sec"),
        ("start,end", "1.5 Min,3 723"),
        ("start_ms,end_ms", '90000,"3,723,000"'),
        ("Start (ms),End time [in ms]", "90000,3723 s"),
        ("startMs,endms", "90000,3723000"),
        ("start (min),end (min)", "1.5,62.05"),
        ("start (mm:ss),stop (hh:mm:ss)", "1:30,1:02:03"),
        ("start_s,end_secs", "90,3723"),
        ("start_frame,frame_end,fps", "900,37230,10"),
        ("start_frame,stop_frame,start_timestamp,stop_timestamp", "1,2,00:01:30.00,01:02:03.00"),
        ("start_min,start,end_min,end", "1.5,90,62.05,3723"),
        ("start,end,Length (min),video_length_frames", "90,3723,61,99000"),
        ("start,duration", "90,3633"),
        ("start_ms,length_ms,notes", "90000,3633000,7"),
    ],
)
def test_times_in_any_unit(read, names, cells):
    assert read(f"video,{names},query\na,{cells},x") == [("a", 90, pytest.approx(3723), "x", None)]


@pytest.mark.parametrize(
    ("names", "cells", "fps", "span"),
    [
        ("start,end", "00:01:05:12,00:01:10:00", 25, (65.48, 70)),
        ("start,end", "00:00:00:15,01:00:00:00", 30000 / 1001, (0.5005, 3603.6)),
        ("start,end", "00:01:00;02,01:00:00;00", 30000 / 1001, (60.06, 3599.9964)),
        ("start_frame,end_frame", "25,125", 25, (1, 5)),
        ("start_frame,end_frame,fps", "50,250,50", 25, (1, 5)),
        ("start,end", "25,125", 25, (25, 125)),
    ],
)
def test_the_frame_rate_applies_to_timecodes_and_frame_numbers(read, names, cells, fps, span):
    assert read(f"video,{names},query\na,{cells},x", fps)[0][1:3] == pytest.approx(span)


@pytest.mark.parametrize(
    "text",
    [
        "video_path,start,end,query\nb.mp4,1,5,x\nb.mp4,6,9,y",
        "id,video_path,start,end,query\n1,b.mp4,1,5,x\n2,b.mp4,6,9,y\nTotal,,7,14,",
        "id,start,end,query\nb.mp4,1,5,x\nb.mp4,6,9,y",
        "id,video_path,start,end,query\nb.mp4,C:\\films\\b.mp4,1,5,x\nb.mp4,films/b.mp4,6,9,y",
        "video,label,start,end,notes\nb.mp4,x,1,5,dark\nb.mp4,y,6,9,",
        "video,label,start,end,description\nb.mp4,p,1,5,x\nb.mp4,q,6,9,y",
        '{"id": 1, "video_path": "b.mp4", "start_ms": 1000, "end_ms": 5000, "query": "x"}\n'
        '{"video": "b.mp4", "start": 6, "duration": 3, "label": "y"}',
    ],
)
def test_the_video_and_the_query_under_other_names(read, text):
    assert read(text) == [("b.mp4", 1, 5, "x", None), ("b.mp4", 6, 9, "y", None)]


@pytest.mark.parametrize(
    ("rows", "durations"),
    [
        ("a,2.4,19.7,x,17\nb,1.2,9.6,y,8", [None, None]),
        ("a,2.4,19.7,x,18\na,4.1,4.3,y,0\na,5,9,z,", [None, None, None]),
        ("a,2,20,x,17.3\na,1,10,y,8.4", [None, None]),
        ("a,0.4,19.7,x,20\nb,0,9.6,y,10", [20, 10]),
        ("a,2.4,19.7,x,30", [30]),
    ],
)
def test_rounded_moment_lengths_are_not_the_videos(read, rows, durations):
    assert [row[-1] for row in read(f"video,start,end,query,duration\n{rows}")] == durations


def test_a_length_and_the_videos_duration_side_by_side(read):
    assert read("video,start,duration,video_duration,query\na,0.1,0.2,30,x") == [("a", 0.1, 0.3, "x", 30)]


def test_a_quotation_mark_in_a_tsv_file_is_text_unless_it_encloses_the_cell(read):
    cells = ['"Hi" he says', '"Go on', "plain", 'he is 6"', '"a ""b""\nc"']
    text = HEADER.replace(",", "\t") + "".join(f"a\t1\t5\t{cell}\n" for cell in cells)
    assert [row[3] for row in read(text)] == [*cells[:-1], 'a "b" c']


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (OBSERVATIONS, {}, "'Media file name', 'Subject', 'Behavior', 'Start (s)'"),
        (OBSERVATIONS, {}, "--column video=NAME --column query=NAME (to train, dataset.columns.video=NAME"),
        (OBSERVATIONS, {"video": "Media file name"}, "f:1: more than one column could be the query"),
        (OBSERVATIONS, {"video": "Media"}, "no column 'Media' to take the video from. The columns are 'Observation"),
        (HEADER + "a,1,5,x", {"qid": "n"}, "f:1: there is no column 'n'"),
        ("video,start,end,label,question\na,1,5,yes,x", {}, "more than one column could be the query"),
        ("video,start,end,label\na,1,5,3", {}, "'label' holds numbers"),
        ("id,start,end,query\n1,1,5,x\n2,1,5,y", {}, "'id' seems to number the rows"),
        ("id,clip,start,end,query\n17,b,1,5,x", {}, "'id' seems to number the rows"),
        ("video,start,until,duration,query\na,1,5,30,x", {}, "f:1: name the end"),
        ("video,start,video_duration,query\na,1,30,x", {}, "its header lacks end"),
        ("video,start_ms,end_ms,duration,query\na,1,5,30,x", {}, "'duration' has no unit"),
        ("video,start_min,start_sec,end_min,end_sec,query\na,1,5,1,20,x", {}, "the start is split over"),
        ("video,start (mm:ss),end (mm:ss),query\na,1.30,1.45,x", {}, "f:2: start is '1.30'"),
        ("video;start;end;query\na;1,5;9;x\na;2;1.400;x", {}, "f:3: the point in '1.400'"),
        (HEADER + "a,5s1m,9,x", {}, "f:2: start is '5s1m'"),
        (HEADER + "a,00:01:05:12,00:01:10:00,x", {}, "frame rate; give it as --fps 25 (dataset.fps=25"),
        (HEADER + "a,00:01:05:27,00:01:10:00,x", {"fps": 25}, "f:2: the timecode 00:01:05:27 names frame 27"),
        (HEADER + "a,00:01:05;12,00:01:10;00,x", {"fps": 25}, "drop-frame timecode, so fps is 29.97"),
        ("video,start_frame,end_frame,query\na,25,125,x", {}, "f:2: start is counted in frames"),
        ('{"clip": "a", "query": "x"}', {}, "f:1: the row has no video. The columns are 'clip', 'query'"),
        (HEADER, {"sentence": "x"}, "the fields are video, query, start, end, duration, qid"),
        (HEADER, {"query": " "}, "the column for query is ' '"),
        (HEADER, {"start": "t", "end": "t"}, "named for both start and end"),
        (HEADER, {"fps": 0}, "fps is 0"),
        (HEADER, {"fps": float("nan")}, "fps is nan"),
    ],
)
def test_doubt_is_refused_with_a_way_on(read, text, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(text, **options)


def test_named_columns(read):
    assert read(OBSERVATIONS, video="Media file name", query="behavior") == [("a.mp4", 2.5, 7, "digging", None)]
    assert read("id,start,end,query\n1,1,5,x\n2,1,5,y", video="id")[1][0] == "2"
    assert read("video,min_start,end,query\na,1,5,x", start="min_start") == [("a", 1, 5, "x", None)]
    named = {"video": "clip", "start": "In, ms", "duration": "held (ms)", "query": "video"}
    assert read('Title\nclip,"In, ms",held (ms),video\na,1000,4000,x', **named) == [("a", 1, 5, "x", None)]
    assert read('[{"clip": "a", "In, ms": 1000, "held (ms)": 4000, "video": "x"}]', **named) == [("a", 1, 5, "x", None)]


@pytest.mark.parametrize(
    "text",
    [
        "a 1 5##x",
        '{"a": {"timestamps": [[1, 5]], "sentences": ["x"]}}',
        '{"qid": 1, "vid": "a", "query": "x", "duration": null, "relevant_windows": [[1, 5]]}',
    ],
)
def test_the_benchmarks_formats_ignore_the_options(read, text):
    assert read(text, fps=25, query="what") == [("a", 1, 5, "x", None)]


def test_a_split_with_unknown_columns_is_not_taken_for_a_table_of_durations(tmp_path):
    (tmp_path / "test.csv").write_text("video,from,to,what,duration\n")
    (tmp_path / "lengths_val.csv").write_text("video,duration\n")
    assert find_split(tmp_path, "test").name == "test.csv"
    assert find_split(tmp_path, "val") is None


@pytest.mark.parametrize("fields", [{"vid": "a", "duration": 9}, {"video": "a"}], ids=["qvhighlights", "flat"])
def test_predictions_keep_the_type_of_each_qid(tmp_path, fields):
    qids = [0, 2579, "7", "007"]
    (tmp_path / "f").write_text("\n".join(json.dumps({"qid": qid, "query": "x", **fields}) for qid in qids))
    rows = read_annotations(tmp_path / "f")
    found = {str(qid): [Moment(1, 2, 0.5)] for qid in qids}
    write_predictions(tmp_path / "out", rows, found)
    assert [json.loads(line)["qid"] for line in (tmp_path / "out").read_text().splitlines()] == qids
    assert read_predictions(tmp_path / "out", rows) == found
