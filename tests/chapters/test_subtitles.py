import pytest

from feature_extraction.errors import InputError
from nlvl.data.steps import hide_markers, markers
from nlvl.data.subtitles import Cue, read_subtitles, subtitles_beside

CUES = [Cue(1.5, 4, "Cut the onion & fry it"), Cue(65, 70.25, "2"), Cue(71, 72, "Serve")]
SRT = "1\n00:00:01,500 --> 00:00:04,000\nCut the onion\n& fry it\n\n2\n00:01:05,000 --> 00:01:10,250\n2\n\n3\n00:01:11,000 --> 00:01:12,000\nServe\n"  # noqa: E501
VTT = """WEBVTT - a title

NOTE made by hand

opening
00:01.500 --> 00:04.000 align:start
<v Ann>Cut the <i>onion</i> &amp; fry it

NOTE
a remark

01:05.000 --> 01:10.250
2

last one
01:11.000 --> 01:12.000
Serve
"""
ROLLING = "\n".join(
    [
        "WEBVTT\n\n00:00:00.000 --> 00:00:02.000\n \nstep<00:00:00.500><c> one</c>\n",
        "00:00:02.000 --> 00:00:02.010\nstep one\n \n",
        "00:00:02.010 --> 00:00:04.000\nstep one\nstir<00:00:03.000><c> well</c>\n",
        "00:00:04.000 --> 00:00:04.010\nstir well\n \n",
        "00:00:09.000 --> 00:00:10.000\nstir well\n",
    ]
)


@pytest.mark.parametrize("text", [SRT, VTT], ids=["srt", "vtt"])
@pytest.mark.parametrize(
    "change",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n\n", "\n\n\n") + "\n\n",
        lambda text: text.replace("\n", " \n"),
        lambda text: text.replace(" --> ", "-->").replace(",", ".").rstrip(),
        lambda text: "My film\n\n" + text,
    ],
)
def test_everyday_variations_read_the_same(tmp_path, text, change):
    (tmp_path / "a.srt").write_bytes(change(text).encode())
    assert read_subtitles(tmp_path / "a.srt") == CUES


def test_rolling_captions_say_each_line_once(tmp_path):
    (tmp_path / "film.v2.en.vtt").write_text(ROLLING)
    (tmp_path / "film.v2.de.vtt").write_text(VTT)
    cues = read_subtitles(subtitles_beside(tmp_path / "film.v2.mp4"))
    assert [(cue.start, cue.text) for cue in cues] == [(0, "step one"), (2.01, "stir well"), (9, "stir well")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hello", ":1: not SRT"),
        (SRT.replace("01:05,000", "01:xx"), ":7: start is"),
        (SRT.replace("00:01:10", "00:00:10"), ":7: the cue ends"),
        (SRT.replace("05,000 -->", "05,000 ->"), ":7: expected START --> END"),
    ],
)
def test_a_fault_names_its_line(tmp_path, text, message):
    (tmp_path / "a.srt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_subtitles(tmp_path / "a.srt")


def test_markers_are_found_in_any_wording_and_then_hidden():
    said = [
        "Step 1: cut",
        "now step number two",
        "the third step is to fry",
        "4th step, as in step two",
        "step",
        "five wait",
        "a footstep 6",
    ]
    cues = [Cue(at, at + 1, text) for at, text in enumerate(said)]
    assert [(marker.number, int(marker.time)) for marker in markers(cues)] == [(1, 0), (2, 1), (3, 2), (4, 3), (5, 4)]
    assert [cue.text for cue in hide_markers(cues)] == ["cut", "now", "fry", "wait", "a footstep 6"]
