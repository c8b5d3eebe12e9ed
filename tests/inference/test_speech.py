"""Searching what is said, with the real sentence encoder beside a picture encoder of random weights."""

import shutil

import numpy as np
import pytest
from soundtracks import RATE, say, silence, write_with
from srt_files import srt
from videos import FRAMES, write

from feature_extraction.transcript import Cue
from nlvl import InputError, Localizer
from nlvl.inference.outputs import Answer, Reason
from nlvl.inference.speech import merge_streams
from nlvl.scoring.calibration import logit
from nlvl.scoring.predictions import Moment

TOPICS = [
    ["Sales grew in every region last quarter.", "Revenue is well ahead of the budget.", "Profits rose too."],
    ["New mothers and fathers get six months off.", "That time with the baby is fully paid.", "Adoption counts too."],
    ["The office moves across the river in March.", "Okafor will pack the desks.", "Parking is free at the new site."],
    ["Change your password every month.", "Never open a suspicious attachment.", "Report phishing emails at once."],
]
# A topic takes 20 s, and the next starts after 30.
CUES = [
    Cue(5 + 30 * topic + 7 * index, 11 + 30 * topic + 7 * index, text)
    for topic, texts in enumerate(TOPICS)
    for index, text in enumerate(texts)
]
QUERY = "she talks about parental leave"
DURATION = 128


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    """A still picture with subtitles beside it."""
    file = write(tmp_path_factory.mktemp("talk") / "talk.mp4", FRAMES[[0] * DURATION], rate=1)
    file.with_suffix(".en.srt").write_text(srt(CUES))
    return file


@pytest.fixture(scope="module")
def localizer(towers):
    return Localizer.zero_shot(str(towers))


@pytest.fixture(scope="module")
def words_alone():
    return Localizer.zero_shot("transcript")


@pytest.mark.parametrize("budget", [None, 3])
def test_subtitles_beside_a_video_are_searched_and_quoted(localizer, talk, budget):
    found = localizer.locate(talk, QUERY, budget=budget)
    assert found[0][:2] == (35, 55)
    reason = found.answer.reason(found[0])
    assert "speech" in reason.streams
    assert reason.quote in CUES[3:6]


def test_a_rare_word_is_found_and_another_subject_is_not(words_alone, talk):
    video = words_alone.encode(talk)
    found = words_alone.locate(video, "Okafor", top_k=3)
    assert [found.answer.reason(moment) for moment in found] == [Reason(("speech",), CUES[7])]
    assert words_alone.locate(video, "how volcanoes erupt") == []


def test_one_remark_in_a_long_silence_is_its_own_moment(words_alone, talk):
    video = words_alone.encode(talk, transcript=[(70.5, 74.2, "Maternity leave is paid.")])
    assert [moment[:2] for moment in words_alone.locate(video, QUERY, top_k=3)] == [(70.5, 74.2)]


def test_subtitles_that_outlast_their_video_give_no_moment_past_its_end(words_alone, talk):
    video = words_alone.encode(talk, transcript=[(120, 140, "Maternity leave is paid."), (200, 204, QUERY)])
    assert words_alone.locate(video, QUERY)[0][:2] == (120, DURATION)


def test_a_folder_its_store_and_the_subtitles_alone_agree(nlvl, talk, towers, tmp_path):
    (in_folder,) = nlvl("locate", talk.parent, QUERY, "--encoder", towers, "--json").json
    assert in_folder["moments"][0]["quote"] in TOPICS[1]
    copy = shutil.copytree(talk.parent, tmp_path / "videos")
    nlvl("extract", copy, "--out", tmp_path / "store", "--encoder", towers)
    (copy / "talk.en.srt").unlink()
    assert nlvl("locate", tmp_path / "store", QUERY, "--json").json == [in_folder]

    printed = nlvl("locate", talk.with_suffix(".en.srt"), QUERY).out
    assert "0:35.0 - 0:55.0" in printed
    assert f'speech\n    "{in_folder["moments"][0]["quote"]}"' in printed


def test_subtitles_can_be_named_or_left_out(nlvl, talk, film, towers, tmp_path):
    options = QUERY, "--encoder", towers, "--threshold", 0
    (result,) = nlvl("locate", talk, *options, "--no-subtitles", "--json").json
    assert (result["moments"][0]["matched"], result["moments"][0]["quote"]) == (["picture"], None)
    (tmp_path / "words.srt").write_text(srt([(1, 4, "Parental leave is \x1b[31mpaid.")]))
    assert '"Parental leave is [31mpaid."' in nlvl("locate", film, *options, "--transcript", tmp_path / "words.srt").out


def test_no_match_says_how_to_search_the_sound_only_if_there_is_any(nlvl, film, towers, tmp_path):
    options = QUERY, "--encoder", towers, "--threshold", 1
    assert "--speech" not in nlvl("locate", film, *options).err
    with_sound = write(tmp_path / "sound.mp4", sound=True)
    assert "--speech" in nlvl("locate", with_sound, *options).err
    with_sound.with_suffix(".srt").write_text(srt(CUES[:1]))
    assert "--speech" not in nlvl("locate", with_sound, *options).err


def test_a_model_without_speech_refuses_a_transcript(demo, talk):
    with pytest.raises(InputError, match="does not search speech"):
        Localizer.load(demo[0] / "run", speech=True)
    with pytest.raises(InputError, match="does not search speech"):
        Localizer.load(demo[0] / "run").encode(talk, transcript=CUES)


def test_a_library_raises_the_threshold_and_leaves_the_scores(nlvl, words_alone, tmp_path):
    files = [tmp_path / f"{number}.srt" for number in range(4)]
    for number, file in enumerate(files):
        file.write_text(srt([cue._replace(end=cue.end + number / 10) for cue in CUES]))
    alone, together = (nlvl("locate", *some, QUERY, "--top-k", 4, "--json").json[0] for some in (files[:1], files))
    scores = {moment["video"]: moment["score"] for moment in together["moments"]}
    assert scores["0.srt"] == pytest.approx(alone["moments"][0]["score"], abs=1e-5)
    assert words_alone.threshold_for(60) == pytest.approx(words_alone.threshold)
    assert words_alone.threshold_for(3600) > 2 * words_alone.threshold


def answer_with(*moments, reason=None):
    moments = [Moment(*moment) for moment in moments]
    reasons = dict.fromkeys(moments, reason) if reason else {}
    return Answer(moments, *np.zeros((3, 5)), "query", 100, 5, seconds_searched=100, reasons=reasons)


def test_streams_that_agree_make_one_stronger_moment():
    spoken = Reason(("speech",), CUES[0])
    picture = answer_with((10, 20, 0.7), (40, 50, 0.6), (80, 90, 0.5))
    speech = answer_with((60, 70, 0.75), (11, 22, 0.6), (40, 50, 0.1), reason=spoken)
    merged = merge_streams(picture, speech, shift=0, floor=logit(0.3), top_k=3, overlap=0)
    assert [moment[:2] for moment in merged.moments] == [(10, 20), (60, 70), (40, 50)]
    assert list(map(merged.reason, merged.moments)) == [Reason(("picture", "speech"), CUES[0]), spoken, Reason()]
    assert [moment.score for moment in merged.moments[1:]] == pytest.approx([0.75, 0.6])
    assert merged.seconds_searched == 200


def test_subtitles_beside_any_copy_of_a_video_count(nlvl, talk, towers, tmp_path):
    for name in ("a.mp4", "b.mp4"):
        shutil.copy(talk, tmp_path / name)
    (tmp_path / "b.srt").write_text(srt(CUES))
    (moment,) = nlvl("locate", tmp_path, QUERY, "--encoder", towers, "--json").json[0]["moments"]
    assert (moment["video"], moment["copies"], moment["start"]) == ("b.mp4", ["a.mp4"], 35)


def test_a_mistyped_end_spoils_no_other_cue(words_alone, talk):
    mistyped = words_alone.encode(talk, transcript=[CUES[0]._replace(end=3611), *CUES[1:]])
    assert words_alone.locate(mistyped, QUERY)[0][:2] == (35, 55)


def test_words_cost_nothing_of_a_budget(words_alone, talk):
    assert words_alone.locate(talk, "Okafor", budget=0.1) == words_alone.locate(talk, "Okafor") != []


def test_a_stores_words_are_searched_alone_and_their_damage_loses_no_picture(nlvl, talk, towers, tmp_path):
    copy = shutil.copytree(talk.parent, tmp_path / "videos")
    store = tmp_path / "store"
    nlvl("extract", copy, "--out", store, "--encoder", towers)
    assert "0:35.0 - 0:55.0" in nlvl("locate", store, QUERY, "--encoder", "transcript").out
    chapters = nlvl("chapters", talk, "--encoder", "transcript", "--json").json
    assert chapters == nlvl("chapters", copy / "talk.en.srt", "--duration", DURATION, "--json").json

    shutil.rmtree(copy)
    next(store.glob("transcripts/*")).write_bytes(b"spoilt")
    result = nlvl("locate", store, QUERY, "--threshold", 0, "--json")
    assert result.json[0]["moments"][0]["matched"] == ["picture"]
    assert "is damaged" in result.err


@pytest.mark.parametrize("text", ["no cues", srt([(0, 0, "Now.")]), "1\n0:00:01,000 --> 9999:00:02,000\nLate.\n"])
def test_one_bad_subtitle_file_is_named_and_the_rest_are_searched(nlvl, talk, tmp_path, text):
    (tmp_path / "bad.srt").write_text(text)
    result = nlvl("locate", tmp_path / "bad.srt", talk.with_suffix(".en.srt"), QUERY)
    assert (result.code, "bad.srt" in result.err, "0:35.0 - 0:55.0" in result.out) == (1, True, True)


@pytest.mark.parametrize("cue", [(np.nan, 2, "a"), (3, 2, "a"), {"start": 1}, "text"])
def test_a_malformed_cue_is_refused(words_alone, talk, cue):
    with pytest.raises(InputError, match="a cue is"):
        words_alone.encode(talk, transcript=[cue])


def test_jobs_are_read_only_as_they_are_needed(localizer, talk, film):
    for video in map(localizer.encode, (talk, film)):
        jobs = iter([(video, QUERY)] * 20)
        next(localizer.answer_many(jobs, batch_size=1))
        assert len(list(jobs)) > 15


def test_what_whisper_hears_is_found_only_when_it_is_asked_to_listen(nlvl, tmp_path):
    said = say("Every parent can stay at home with the baby.")
    file = write_with(tmp_path / "talk.mp4", np.concatenate([silence(6), said, silence(4)]))
    options = file, "parents stay home with their baby", "--encoder", "transcript", "--json"
    (moment,) = nlvl("locate", *options, "--speech-model", "openai/whisper-tiny").json[0]["moments"]
    assert (moment["start"], moment["end"]) == pytest.approx((6, 6 + len(said) / RATE), abs=0.7)
    assert "home" in moment["quote"]
    assert nlvl("locate", *options).json[0]["moments"] == []
