import json

import pytest

from feature_extraction.errors import InputError
from nlvl.data.annotations import read_annotations
from nlvl.data.splits import find_split, hold_out

QUERY = "a café, at night"
ENTRY = {"timestamps": [[1.5, 65]], "sentences": [f" {QUERY}"]}
SAME = {
    "activitynet": json.dumps({"007": {"duration": 90, **ENTRY}}, indent=1),
    "charades-cd": json.dumps({"007": {"video_duration": 90, "video_fps": -1.0, **ENTRY}}),
    "tacos": json.dumps({"007": {**ENTRY, "timestamps": [[3, 130]], "fps": 2, "num_frames": 180}}),
    "qvhighlights": json.dumps({"vid": "007", "query": QUERY, "duration": 90, "relevant_windows": [[1.5, 65]]}),
    "jsonl": json.dumps({"video": "007", "start": 1.5, "end": "1:05", "query": QUERY, "duration": 90}) + "\n\n",
    "csv": f'video,start,end,query,duration\n007,1.5,65,"{QUERY}",90\n',
    "tsv": f"query\tvideo_id\tstart_time\tend_time\tduration\n{QUERY}\t007\t1.5\t65\t90",
    "spreadsheet": f"\ufeffTitle\r\n\r\nVideo; Start (s);END;Query;Duration\r\n;;\r\n007;1,5;00:01:05;{QUERY};90\r\n",
    "json list": json.dumps([{"video": "007", "start": 1.5, "end": 65, "query": QUERY, "duration": 90}], indent=1),
    "totals": f"video|start|end|query|duration\n007|1.5|65|{QUERY}|90\nTotal|1.5|65||90",
    "quoted": f'"video","start","end","query","duration"\n"007","1.5","65","{QUERY}","90"',
    "charades": f"007 1.5 65##{QUERY}\n",
}


@pytest.mark.parametrize("name", SAME)
def test_every_format_gives_the_same_record(tmp_path, name):
    (tmp_path / "Charades_v1_train.csv").write_text('id,script,length\n007,"a, b",90\n')
    (tmp_path / "file").write_bytes(SAME[name].encode())
    (row,) = read_annotations(tmp_path / "file")
    assert (row.qid, row.video, row.query, row.spans, row.duration) == ("007#0", "007", QUERY, ((1.5, 65),), 90)


def test_rows_are_numbered_within_their_video_and_duplicates_kept(tmp_path):
    (tmp_path / "charades.json").write_text('{"a": {"duration": 9}}')
    (tmp_path / "f.txt").write_text("a 0 1##x\nb 0 1##y\n\na 0 1##x\n")
    rows = read_annotations(tmp_path / "f.txt")
    assert [(row.qid, row.line, row.duration) for row in rows] == [("a#0", 1, 9), ("b#0", 2, None), ("a#1", 4, 9)]


HEADER = "video,start,end,query\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "a,0,1,x\na,soon,1,x", "f:3: start is 'soon'"),
        (HEADER + "a,0,nan,x", "f:2: end is 'nan'"),
        (HEADER + "a,0,1,x, y", "f:2: more cells than the header"),
        (HEADER + 'a,0,1,"x\nb,0,1,y', "f:2: broken quoting"),
        (HEADER + 'a,0,"1,234",x', "f:2: the comma"),
        (HEADER + "a,0,1", "f:2: the row has no query"),
        (HEADER, "holds no annotations"),
        ("video,start,end,query,duration\na,2,5,x,30\na,2,5,x,40", "f:3: video a lasts 40 s here and 30 s on line 2"),
        ("a 0 1##x\na 0##y", "f:2: expected 'VIDEO START END##sentence'"),
        ('{"a": {"timestamps": [], "sentences": []},\n"b": {"timestamps": [], "sentences": ["x"]}}', "f:2: video b: 0"),
        ('{"a": {},\n"a": {}}', "f:2: the key 'a' appears twice"),
        ('{"a": {\n"duration": }', "f:2: not valid JSON"),
        ('{"qid": 1, "vid": "a", "query": "x"}\n' * 2, "f:2: qid 1 is already used on line 1"),
        ("video,from,end\n", "f:1: not a known annotation format; as a table, its header lacks start, query"),
        ('[{"vid": "a", "query": "x"},\n\n {"vid": "a"}]', "f:3: the row has no query"),
    ],
)
def test_bad_files_name_the_line_and_the_cause(tmp_path, text, message):
    (tmp_path / "f").write_text(text)
    with pytest.raises(InputError, match=message):
        read_annotations(tmp_path / "f")


def test_a_column_of_moment_lengths_is_not_taken_for_the_videos(tmp_path):
    (tmp_path / "f").write_text("video,start,end,query,duration\na,0,5,x,5\na,2,5,y,3")
    assert [(row.spans, row.duration) for row in read_annotations(tmp_path / "f")] == [
        (((0, 5),), None),
        (((2, 5),), None),
    ]


def test_splits_are_found_by_the_last_word_of_their_name(tmp_path):
    for name in ("charades_sta_test.txt", "latest.csv", "interval.csv", "MyTrain.CSV"):
        (tmp_path / name).write_text(HEADER)
    (tmp_path / "Charades_v1_test.csv").write_text("id,length\n")
    assert find_split(tmp_path, "test").name == "charades_sta_test.txt"
    assert find_split(tmp_path, "train").name == "MyTrain.CSV"
    assert find_split(tmp_path, "val") is None
    (tmp_path / "train.json").touch()
    with pytest.raises(InputError, match="could each be train"):
        find_split(tmp_path, "train")


def test_holding_out_ignores_order():
    videos = [f"v{number}" for number in range(50)]
    assert hold_out(videos, 0.1) == hold_out(reversed(videos), 0.1)
    assert len(hold_out(videos, 0.1)) == 5
