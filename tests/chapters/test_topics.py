import numpy as np
import pytest

from feature_extraction.transcript import Cue
from nlvl.chapters.topics import topic_starts

SENTENCE_SECONDS = 5
PLAIN = "a sentence of twelve words in which there is no sign whatever"


def talk(topic_lengths, noise=1.0):
    """Sentences of the same words, whose vectors scatter around one for each topic."""
    rng = np.random.default_rng(0)
    vectors = np.repeat(rng.normal(size=(len(topic_lengths), 64)), topic_lengths, axis=0)
    vectors += noise * rng.normal(size=vectors.shape)
    cues = [Cue(index * SENTENCE_SECONDS, (index + 1) * SENTENCE_SECONDS, PLAIN) for index in range(len(vectors))]
    return cues, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_chapters_start_where_the_vectors_change():
    assert topic_starts(*talk([10, 20, 8])).tolist() == [50, 150]
    assert not len(topic_starts(*talk([40], noise=0)))


def test_words_alone_can_mark_a_topic():
    cues, vectors = talk([20], noise=0)
    cues[8:] = [cue._replace(text="dough rises slowly when yeast has flour water salt warmth") for cue in cues[8:]]
    assert topic_starts(cues, vectors).tolist() == [40]


def test_hours_of_long_topics_get_long_chapters():
    assert topic_starts(*talk([240] * 12, noise=3)) == pytest.approx(np.arange(1, 12) * 1200, abs=15)


@pytest.mark.parametrize("sign", ["pause", "opener", "marker", "scene"])
def test_a_sign_places_a_boundary_that_the_vectors_leave_open(sign):
    for index in (10, 11):
        cues, vectors = talk([10, 11], noise=0)
        vectors[10] = (vectors[0] + vectors[-1]) / 2
        start = cues[index].start
        if sign == "pause":
            cues[index - 1] = cues[index - 1]._replace(end=start - 2)
        elif sign != "scene":
            cues[index] = cues[index]._replace(text=f"{'so now' if sign == 'opener' else 'step two'} {PLAIN}")
        scenes = np.array([start - 0.5]) if sign == "scene" else None
        assert topic_starts(cues, vectors, scenes).tolist() == [start - 0.5 * (sign == "scene")]


def test_scenes_are_chapters_only_where_little_is_said():
    cues, vectors = talk([15, 15])
    cuts_between_speakers = np.arange(7.5, 130, 10)
    assert topic_starts(cues, vectors, np.r_[cuts_between_speakers, 200, 230]).tolist() == [75, 200, 230]
    assert topic_starts(cues[::10], vectors[::10], np.array([20.0, 120.0])).tolist() == [20, 120]


@pytest.mark.parametrize("texts", [[], ["[Music]", "..."], ["Hi"], ["Yes."] * 9])
def test_next_to_no_words_leave_the_scenes_as_they_are(texts):
    cues = [Cue(index, index, text) for index, text in enumerate(texts)]
    assert topic_starts(cues, np.ones((len(cues), 1)), np.array([3.0, 9.0])).tolist() == [3, 9]
