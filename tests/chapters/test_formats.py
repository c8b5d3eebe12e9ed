from nlvl.chapters.formats import FORMATS, Chapter
from nlvl.data.subtitles import read_subtitles


def test_each_format_keeps_titles_as_text(tmp_path):
    chapters = [
        Chapter(0, 4, "hello"),
        Chapter(4, 65.5, "a <b> --> c & d"),
        Chapter(65.5, 3700, "wait"),
        Chapter(3700, 3702, "bye"),
    ]
    (tmp_path / "c.vtt").write_text(FORMATS["vtt"](chapters))
    assert read_subtitles(tmp_path / "c.vtt") == chapters
    assert FORMATS["youtube"](chapters) == "0:00 a <b> --> c & d\n1:05 wait"
    assert FORMATS["table"](chapters).endswith("1:01:40.0 - 1:01:42.0  bye")


def test_youtube_numbers_untitled_chapters_after_merging():
    chapters = [Chapter(0, 4, "Step 1"), Chapter(4, 20, "Step 2"), Chapter(20, 40, "Step 9"), Chapter(40, 60, "Step 4")]
    assert FORMATS["youtube"](chapters) == "0:00 Step 1\n0:20 Step 9\n0:40 Step 3"
    assert FORMATS["youtube"]([Chapter(0, 2, "Step 1"), Chapter(2, 5, "Step 2")]) == "0:00 Step 1"
