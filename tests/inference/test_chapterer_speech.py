"""Untrained chapters from what is said, with a picture or without."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from feature_extraction.transcript import Cue, Transcript
from nlvl import Chapterer, InputError
from nlvl.chapters.formats import FORMATS, Chapter

TOPICS = {
    "dough": [
        "Okay so um hello everyone, we are going to knead the bread dough by hand.",
        "The dough needs flour, water, salt and a spoonful of yeast in a bowl.",
        "Knead the dough on the floured table until it is smooth and springs back.",
        "The yeast makes the dough rise in a warm kitchen within about an hour.",
        "Bake the risen dough in a hot oven until the bread has a brown crust.",
    ],
    "tire": [
        "A flat bicycle tire is easy to repair with two levers and a patch.",
        "Take the wheel off the bicycle and lever the tire away from its rim.",
        "Find the puncture in the tube of the tire by listening for escaping air.",
        "Glue a patch over the puncture, and tuck the tube back inside the tire.",
        "Pump up the tire, put the wheel on the bicycle and check the brakes.",
    ],
    "leave": [
        "Parental leave is open to every employee who has a new child this year.",
        "Employees get sixteen weeks of paid leave, which both parents may share between them.",
        "Tell your manager about the leave two months before the child is due.",
        "Your salary and your pension are paid in full during the parental leave.",
        "After the leave, an employee returns to the same job with the same manager.",
    ],
}
TEXTS = [text for texts in TOPICS.values() for text in texts]
CUES = [Cue(6 * index, 6 * index + 6, text) for index, text in enumerate(TEXTS)]
SPANS = [(0, 30), (30, 60), (60, 90)]


@pytest.fixture(scope="module")
def chapterer():
    return Chapterer.load(encoder="motion")


@pytest.fixture
def subtitles(tmp_path):
    path = tmp_path / "talk.vtt"
    path.write_text(FORMATS["vtt"]([Chapter(*cue) for cue in CUES]))
    return path


def spans(chapters):
    return [(chapter.start, chapter.end) for chapter in chapters]


def test_subtitles_alone_get_chapters_titled_by_topic(nlvl, chapterer, subtitles):
    chapters = chapterer.chapters(subtitles)
    assert spans(chapters) == SPANS
    assert all(word in chapter.title.lower() for word, chapter in zip(TOPICS, chapters))
    assert nlvl("chapters", subtitles, "--json").json == [chapter._asdict() for chapter in chapters]


def test_a_still_picture_gets_the_topics_that_lie_within_it(chapterer):
    assert spans(chapterer.chapters(chapterer.encode(np.ones((45, 24)), 90), CUES)) == SPANS
    assert spans(chapterer.chapters(chapterer.encode(np.ones((30, 24)), 60), CUES)) == SPANS[:2]


def test_fragments_are_joined_and_their_vectors_are_not_mistaken_for_the_sentences(chapterer):
    fragments = []
    for start, end, text in CUES:
        first_word, rest = text.split(" ", 1)
        fragments += [Cue(start, start + 1, first_word), Cue(start + 1, end, rest)]
    encoded = chapterer.sentence_encoder.encode_transcript(Transcript(fragments, "talk"))
    assert chapterer.speech_chapters(encoded) == chapterer.speech_chapters(CUES)


def test_a_transcript_brings_its_own_vectors(chapterer):
    encoded = chapterer.sentence_encoder.encode_transcript(Transcript(CUES, "talk"))
    with patch.object(chapterer.sentence_encoder, "embed_cues", wraps=chapterer.sentence_encoder.embed_cues) as embed:
        assert spans(chapterer.speech_chapters(encoded, use_disk_cache=False)) == SPANS
        assert TEXTS not in [call.args[0] for call in embed.call_args_list]
        chapterer.speech_chapters(replace(encoded, encoder="another"), use_disk_cache=False)
        assert TEXTS in [call.args[0] for call in embed.call_args_list]


def test_the_disk_cache_can_be_left_empty(chapterer, tmp_path, monkeypatch):
    monkeypatch.setenv("NLVL_CACHE", str(tmp_path))
    video = chapterer.encode(np.ones((45, 24)), 90)
    chapterer.chapters(video, CUES, use_disk_cache=False)
    assert not list(tmp_path.glob("sentences/*"))
    chapterer.chapters(video, CUES)
    assert list(tmp_path.glob("sentences/*"))


def test_no_words_load_no_sentence_model():
    chapterer = Chapterer.load(encoder="motion")
    chapterer.transcripts.encoder = lambda: pytest.fail("the sentence encoder was asked for")
    video = chapterer.encode(np.repeat(np.eye(24)[:3], 15, axis=0), 90)
    assert spans(chapterer.chapters(video, [Cue(0, 9, "[Music]")])) == SPANS


def test_youtube_is_told_of_too_few_chapters(nlvl, subtitles):
    assert "YouTube" not in nlvl("chapters", subtitles, "--format", "youtube").err
    result = nlvl("chapters", subtitles, "--format", "youtube", "--duration", 60)
    assert (result.code, len(result.out.splitlines())) == (0, 2)
    assert "at least 3; this has 2" in result.err


def test_subtitles_alone_are_refused_with_the_reason(nlvl, chapterer, subtitles):
    assert "is a transcript already" in nlvl("chapters", subtitles, "--transcript", subtitles).err
    with pytest.raises(InputError, match="is a transcript already"):
        chapterer.chapters(subtitles, CUES)
    with pytest.raises(InputError, match="the duration is nan"):
        chapterer.speech_chapters(subtitles, float("nan"))
    subtitles.write_text(FORMATS["vtt"]([Chapter(0, 5, "[Music]")]))
    assert "talk.vtt: has no words" in nlvl("chapters", subtitles).err
