import os
from unittest.mock import Mock, patch

import pytest
from soundtracks import silence, write_with
from srt_files import srt

from feature_extraction.sound import has_sound
from feature_extraction.transcript import Cue, Transcript
from nlvl.data import transcripts
from nlvl.data.transcripts import TranscriptFinder


def track(text, codec="subrip", **fields):
    return {"codec": codec, "cues": [(1, 3, text)], **fields}


def texts(transcript):
    return [cue.text for cue in transcript.cues]


@pytest.mark.parametrize(
    ("name", "codec", "text", "clock_start"),
    [
        ("v.mp4", "mov_text", "Fold the\ncrêpe,", 0),
        ("v.mkv", "subrip", "<i>Fold</i> the\ncrêpe,", 100),
        ("v.mkv", "ass", r"{\an8}Fold\hthe\Ncrêpe,", 0),
        ("v.webm", "webvtt", "<v Ann>Fold the\ncrêpe,", 0),
    ],
)
def test_tracks_are_read_on_the_players_clock(name, codec, text, clock_start, tmp_path):
    tracks = [{"codec": codec, "cues": [(1, 3, text), (3, 4.5, "then rest."), (6, 7, "Done.")]}]
    video = write_with(tmp_path / name, tracks=tracks, clock_start=clock_start)
    assert TranscriptFinder().find(video).cues == [(1, 4.5, "Fold the crêpe, then rest."), (6, 7, "Done.")]


@pytest.mark.parametrize(
    ("tracks", "expected"),
    [
        ([track("Non", language="fre", disposition="default"), track("Yes", language="eng")], "Yes"),
        ([track("Nein", language="ger"), track("Oui", language="fre", disposition="default")], "Oui"),
        ([track("Exit", language="eng", disposition="forced"), track("Oui", language="fre")], "Oui"),
        ([track("[iso: 100] [latitude: 1.0]"), track(r"{\p1}m 0 0 l 9 9", "ass"), track("Yes")], "Yes"),
        ([track("pixels", "hdmv_pgs_subtitle"), track("ISO 100, F/2.8, GPS(8.61, 47.1)")], None),
    ],
)
def test_the_best_track_with_words_is_chosen(tracks, expected, tmp_path):
    found = TranscriptFinder().find(write_with(tmp_path / "v.mkv", tracks=tracks))
    assert (found and found.cues[0].text) == expected


def test_beside_comes_before_inside_and_inside_before_speech(tmp_path):
    transcriber = Mock(**{"transcribe.return_value": Transcript([Cue(0, 1, "Heard"), Cue(1, 2, "it.")], "model")})
    finder = TranscriptFinder(transcriber, use_disk_cache=False)
    video = write_with(tmp_path / "v.mkv", tracks=[track("Inside.")])
    (tmp_path / "v.en.srt").write_text(srt([(1, 2, "Beside.")]))
    assert finder.find(video) == Transcript([Cue(1, 2, "Beside.")], "v.en.srt")
    (tmp_path / "v.en.srt").write_text(srt([(1, 2, "[Music]")]))
    assert texts(finder.find(video)) == ["Inside."]
    plain = write_with(tmp_path / "plain.mp4")
    assert texts(finder.find(plain)) == ["Heard it."]
    transcriber.transcribe.assert_called_once_with(plain, False)
    assert TranscriptFinder().find(plain) is None


def test_unreadable_subtitles_give_one_warning_each(tmp_path):
    video = write_with(tmp_path / "v.mkv", tracks=[track(b"caf\xe9"), track("Inside.")])
    (tmp_path / "v.srt").write_text("no timings")
    finder = TranscriptFinder()
    with patch.object(transcripts.log, "warning") as warning:
        assert texts(finder.find(video)) == texts(finder.find(video)) == ["Inside."]
    beside, inside = (call.args[1] for call in warning.call_args_list)
    assert "v.srt:1: not SRT" in beside
    assert "subtitle track 1 is damaged" in inside


def test_a_folder_is_listed_again_only_when_it_changes(tmp_path):
    os.utime(tmp_path, (0, 0))
    finder = TranscriptFinder()
    with patch.object(transcripts, "subtitle_files", wraps=transcripts.subtitle_files) as listing:
        assert [finder.beside(tmp_path / f"{number}.mp4") for number in range(5)] == [None] * 5
    assert listing.call_count == 1
    for name in ("a", "b"):
        (tmp_path / f"{name}.srt").write_text(srt([(1, 2, name)]))
        assert texts(finder.beside(tmp_path / f"{name}.mp4")) == [name]


def test_has_sound(tmp_path):
    videos = [write_with(tmp_path / "a.mp4", silence(1)), write_with(tmp_path / "b.mp4"), tmp_path / "absent.mp4"]
    assert list(map(has_sound, videos)) == [True, False, False]
