from hypothesis import given
from hypothesis import strategies as st

from nlvl.chapters.markers import MAX_TITLE_CHARACTERS
from nlvl.chapters.phrases import find_phrases
from nlvl.chapters.words import spoken_words


def forms(text):
    return {phrase.text: phrase.form for phrase in find_phrases(text, spoken_words(text))}


def test_phrases_stop_at_punctuation_and_stop_words_and_lose_their_quotes():
    assert set(forms('Well, the rule of "thirds" is old, really old')) == {"rule", "rule of thirds", "thirds", "old"}
    assert set(forms("先和面 再发酵")) == {"先和面", "再发酵"}
    assert not forms("x" * (MAX_TITLE_CHARACTERS + 1))


def test_a_whole_phrase_reads_better_than_a_piece_or_a_stutter():
    assert forms("how to sharpen a knife")["sharpen a knife"] > forms("how to sharpen a knife")["sharpen"]
    assert forms("the meter works")["meter works"] > forms("the meter warns you")["meter warns"]
    assert forms("keep knives")["keep knives"] > forms("kee keep")["kee keep"]


@given(st.text(), st.booleans())
def test_any_text_gives_phrases_that_are_not_blank(text, english):
    assert all(phrase.text.strip() and phrase.stems for phrase in find_phrases(text, spoken_words(text), english))
