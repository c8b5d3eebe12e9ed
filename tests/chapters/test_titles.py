import pytest

from feature_extraction.encoders.sentences import SentenceEncoder
from feature_extraction.transcript import Cue
from nlvl.chapters.titles import topic_titles


@pytest.fixture(scope="module")
def titles():
    """Titles chapters, each of which is given as a list of sentences."""
    embed = SentenceEncoder().embed

    def titles_of(*chapters):
        cues = [Cue(number, number + 0.5, text) for number, texts in enumerate(chapters) for text in texts]
        return topic_titles(cues, embed([cue.text for cue in cues]), range(1, len(chapters)), embed)

    return titles_of


@pytest.mark.parametrize("is_punctuated", [True, False])
def test_a_title_is_the_topic_and_not_the_first_words(titles, is_punctuated):
    chapters = [
        ["Okay so um hello everyone.", "We are going to knead the dough.", "Kneading makes the dough smooth."],
        ["Right, well, I had a coffee.", "Let's repair a flat tire, then.", "The tire is flat, so patch its tube."],
    ]
    if not is_punctuated:
        chapters = [[" ".join(texts).lower().replace(".", "").replace(",", "")] for texts in chapters]
    first, second = titles(*chapters)
    assert first.startswith("Knead")
    assert second == "Repair a flat tire"


def test_filler_silence_and_a_repeat_have_no_title(titles):
    found = titles(["Okay so um hello everyone. [Music]"], [], ["Step two: fold it over."], ["Fold it over."])
    assert found == ["", "", "Fold it over", ""]


@pytest.mark.parametrize(
    "text",
    [
        "Hoy vamos a preparar la masa del pan con harina y agua en un cuenco",
        "Сегодня будем готовить домашнее дрожжевое тесто вместе поэтапно снова",
        "今天我们来学习怎么在家里做面包和蛋糕还有各种各样的点心。",
        "आज हम घर पर रोटी बनाना सीखेंगे",
        "اليوم سنتعلم كيف نصنع الخبز",
    ],
)
def test_another_language_gets_a_short_piece_of_its_own_words(titles, text):
    (title,) = titles([text])
    assert title
    assert title.lower() in text.lower()
    assert len(title.split()) <= 6
    assert " " not in text or set(title.lower().split()) <= set(text.lower().split())
