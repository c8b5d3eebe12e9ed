import logging
import re

import pytest

from feature_extraction.errors import InputError
from feature_extraction.transcript import Cue
from nlvl.chapters.markers import find_markers, remove_markers
from nlvl.data.subtitles import read_subtitles, subtitles_beside, transcripts_in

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


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "a.srt").write_bytes(text.encode(encoding))
        return read_subtitles(tmp_path / "a.srt")

    return read_text


def srt(*texts):
    """Cues of one second each, from second 1, with no pause between them."""
    return "".join(f"{at}\n00:00:{at:02},000 --> 00:00:{at + 1:02},000\n{text}\n\n" for at, text in enumerate(texts, 1))


def test_a_file_of_another_kind_is_refused(read):
    with pytest.raises(InputError, match=":1: not SRT"):
        read("hello")


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ("01:05,000", "01:xx", ":7: start is"),
        ("00:01:05,000", "xx:01:05,000", ":7: start is"),
        ("00:01:05,000", "-00:00:00,500", ":7: the cue starts at -00:00:00,500"),
        ("00:01:10", "00:00:10", ":7: the cue ends"),
        ("05,000 -->", "05,000 ->", ":7: expected START --> END"),
        ("05,000 -->", "05,000 -", ":7: expected START --> END"),
    ],
)
def test_a_bad_cue_is_left_out_and_its_line_named(read, caplog, monkeypatch, good, bad, message):
    monkeypatch.setattr(logging.getLogger("nlvl"), "handlers", [caplog.handler])
    assert read(SRT.replace(good, bad)) == [CUES[0], CUES[2]]
    assert f"a.srt{message}" in caplog.text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_windows_encodings(read, encoding):
    assert read(srt("Voilà le café"), encoding) == [Cue(1, 2, "Voilà le café")]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "\ufeff \n",
        "WEBVTT\n",
        srt('<font size="28">FrameCnt: 1, DiffTime: 33ms\n[iso: 100] [color_md: default] [latitude: 1.0]</font>'),
        srt("F/2.8, SS 320, ISO 100, EV 0, GPS (8.6120, 47.1033, 19), D 24.3m, H 6.0m"),
        srt("HOME(149.0251,-20.2532) 2017.08.05 14:11:51\nBAROMETER:1.9"),
        srt("signal:4 ch:1 flightTime:0 uavBat:16.7V delay:27ms"),
        srt("2024-01-02 12:00:01 N51.50721 W0.12758 45 km/h"),
        srt("02/01/2024 12:00:01", "02/01/2024 12:00:02"),
    ],
)
def test_an_empty_file_or_telemetry_is_no_transcript(read, text):
    assert read(text) == []


@pytest.mark.parametrize(
    "said",
    [
        "keep it <5 minutes and >2 minutes",
        "if a <b and c> d",
        "I <3 you ->",
        "1, 2, 3, 4",
        "Step 1: add 2 eggs",
        "Ann: 5 minutes",
        "use ISO 100 for this shot",
    ],
)
def test_speech_with_numbers_and_signs_is_kept_whole(read, said):
    assert read(srt(said)) == [Cue(1, 2, said)]


def test_markup_is_removed(read):
    assert read(srt('{\\an8}<font color="red"><B>one</B></font><br/><c.loud>two</c>')) == [Cue(1, 2, "one two")]


def test_words_said_again_last_as_long_as_they_are_said(read):
    assert read(srt("Push!", "Push!", "Rest")) == [Cue(1, 3, "Push!"), Cue(3, 4, "Rest")]


@pytest.mark.parametrize(
    "change",
    [
        str,
        lambda text: text.replace("\n\n", "\n"),
        lambda text: text.replace("\n", "\r\r\n"),
        lambda text: re.sub(r"(?m)^\d\n", "", text),
        lambda text: re.sub(r"(?m)^\d?\n", "", text),
        lambda text: text.replace(",", ":"),
    ],
    ids=["plain", "no blank lines", "double spaced", "no numbers", "neither", "colons"],
)
def test_a_number_that_ends_a_cue_is_speech(read, change):
    cues = read(change(srt("It is\n42", "17", "in\n1999")))
    assert cues == [Cue(1, 2, "It is 42"), Cue(2, 3, "17"), Cue(3, 4, "in 1999")]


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
    assert [(marker.number, int(marker.time)) for marker in find_markers(cues)] == [
        (1, 0),
        (2, 1),
        (3, 2),
        (4, 3),
        (5, 4),
    ]
    assert [cue.text for cue in remove_markers(cues)] == ["cut", "now", "fry", "wait", "a footstep 6"]


def test_a_transcript_is_not_given_to_its_videos_namesake(tmp_path):
    (tmp_path / "c.srt").write_text(SRT)
    assert transcripts_in(tmp_path, ["videos/c.mp4"]) == {"videos/c.mp4": CUES}
    assert transcripts_in(tmp_path, ["c.mp4", "day2/c.mp4"]) == {"c.mp4": CUES}
    with pytest.raises(InputError, match="could be that of day1/c, day2/c"):
        transcripts_in(tmp_path, ["day1/c", "day2/c"])
