import pytest
from hypothesis import given
from hypothesis import strategies as st

from feature_extraction.transcript import Cue
from nlvl.data.cues import MAX_CHARACTERS, MAX_SECONDS, whole_sentences


def back_to_back(*texts, seconds=2):
    return [Cue(seconds * index, seconds * (index + 1), text) for index, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["We fold", "the dough", "twice.", "Then rest."], [(0, 6, "We fold the dough twice."), (6, 8, "Then rest.")]),
        (["Ask Dr.", "Lee and...", 'say "no."', "Go"], [(0, 6, 'Ask Dr. Lee and... say "no."'), (6, 8, "Go")]),
        (["Yes. Now", "stir it."], [(0, 1, "Yes."), (1, 4, "Now stir it.")]),
        (["[Music]", "♪ ♪", ">> (laughs) Hi.", "- Go. - No."], [(4, 6, "Hi."), (6, 8, "Go. No.")]),
        (["so then", "[Applause]", "we left"], [(0, 2, "so then"), (4, 6, "we left")]),
        (["-5 is cold (for May)."], [(0, 2, "-5 is cold (for May).")]),
        (["你好。", "再见。"], [(0, 2, "你好。"), (2, 4, "再见。")]),
        ([], []),
    ],
)
def test_fragments_are_joined_and_marks_dropped(texts, expected):
    assert whole_sentences(back_to_back(*texts)) == expected


def test_unpunctuated_lines_are_joined_up_to_a_limit():
    cues = whole_sentences(back_to_back(*["and then we add some more of it"] * 30))
    assert len(cues) == 5
    assert all(len(cue.text) <= MAX_CHARACTERS and cue.end - cue.start <= MAX_SECONDS for cue in cues)


def test_text_too_dense_to_be_speech_stays_apart():
    cues = back_to_back(*["a tall man in a green coat is walking a small dog along the river"] * 3, "a dog", "a river")
    assert whole_sentences(cues) == cues


WORDS = st.sampled_from(["a", "Bee.", "long" * 9, "Dr.", "[", "]", "(", ")", ">>", "-", "♪", "?", "..."])


@given(st.lists(st.tuples(st.floats(0, 20), st.floats(0, 6), st.lists(WORDS, max_size=8)), max_size=12))
def test_a_second_call_changes_nothing_and_the_order_holds(drawn):
    cues = whole_sentences(sorted(Cue(start, start + length, " ".join(words)) for start, length, words in drawn))
    assert whole_sentences(cues) == cues
    assert [cue.start for cue in cues] == sorted(cue.start for cue in cues)
    assert all(cue.start <= cue.end for cue in cues)
