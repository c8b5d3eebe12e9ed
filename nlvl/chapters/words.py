"""The words of a transcript, and which of them can name a topic."""

import re
from typing import NamedTuple

# Words that agree in this many first letters count as one, which is a stemmer for any language.
STEM_LETTERS = 5

# Kana and Chinese characters. They are written without spaces, so each is taken as a word.
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
# `\w` leaves out combining marks: accents, and the vowels of Hebrew, Arabic, Thai and the Indic scripts.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0e4e"
_LETTER = rf"(?:(?![{_IDEOGRAPHS}])[\w{_MARKS}])"
_WORD = re.compile(rf"[{_IDEOGRAPHS}]|{_LETTER}+(?:['./&-]{_LETTER}+)*[%+#]*")
# What subtitles add to the speech: "[Music]", "(laughs)", and a speaker's name as in "ANN:".
_NOT_SPOKEN = re.compile(r"\[[^\[\]]*\]|\([^()]*\)|^\W*[A-Z][A-Z .\d]+:")


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


ARTICLES = _word_set("a an the your my our their its his her")
# These can join two parts of a phrase, as in "rule of thirds".
LINKS = _word_set("of to and in on for with from into between as by at under without through versus")
# These can end a verb's phrase, as in "turn it off".
PARTICLES = _word_set("up down in out on off over away back")
# English words that name no topic.
STOP_WORDS = (
    ARTICLES
    | LINKS
    | PARTICLES
    # Pronouns and determiners
    | _word_set("""
        i me you he him she it we us they them this that these those mine yours ours myself yourself itself ourselves
        themselves who whom whose which what whatever whichever some any all both each every either neither no none
        other others another such same own much many more most less least few several enough one ones someone anyone
        everyone somebody anybody everybody nobody something anything everything nothing
    """)
    # Conjunctions, and the other prepositions
    | _word_set("""
        or but nor so if then than because since while although though unless until whether when whenever where
        wherever why how however therefore about above across after against along among around before behind below
        beside beyond during inside near onto outside per toward towards underneath upon via within
    """)
    # Auxiliaries, and verbs that say little
    | _word_set("""
        am is are was were be been being do does did done doing have has had having can cannot could will would shall
        should may might must let lets go goes going gone went gonna wanna gotta get gets got getting want wants wanted
        need needs needed like likes know knows knew think thinks thinking thought mean means meant say says said
        saying see sees seen saw look looks looking looked come comes coming came try trying talk talking talked tell
        told guess suppose seem seems happen happens happened notice remember give gives given called able allows hope
        show shows showing shown discuss discussing tells gave heard known ask asked feel feels believe become becomes
        use uses using consider took meaning indicates represents
    """)
    # Adverbs
    | _word_set("""
        not now here there just also too very really quite pretty rather even still already yet again ever never always
        often sometimes usually only almost maybe perhaps probably actually basically literally simply essentially
        obviously definitely certainly exactly especially easily anyway instead else ahead once today
        finally next first last anymore later earlier completely totally genuinely somewhere anywhere everywhere
    """)
    # Fillers and courtesies
    | _word_set("""
        um umm uh uhh uh-huh er erm ah oh hm hmm mm mm-hmm huh eh ok okay alright right well yeah yep yes nope wow hey
        hi hello bye goodbye welcome thanks thank please sorry guys folks sure good great nice cool fine kind kinda sort
        thing things stuff lot lots bit little way ways course example case fact
    """)
)
# The endings of "let's", "we'll" and "don't".
_CONTRACTION = re.compile(r"'(?:s|m|d|ll|re|ve)$")


class Word(NamedTuple):
    """A word in a text.

    Attributes:
        text: The word in lower case.
        start: The offset of its first character.
        end: The offset after its last character.
    """

    text: str
    start: int
    end: int

    @property
    def stem(self) -> str:
        """What the word's other forms have in common with it."""
        return self.text.removesuffix("s")[:STEM_LETTERS]

    @property
    def is_ideograph(self) -> bool:
        """Whether it is one character of a script that has no spaces."""
        return bool(re.match(f"[{_IDEOGRAPHS}]", self.text))

    @property
    def is_stop_word(self) -> bool:
        """Whether it is an English word that names no topic."""
        return self.text.endswith("n't") or _CONTRACTION.sub("", self.text) in STOP_WORDS


def spoken_words(text: str) -> list[Word]:
    """Split a text into words, leaving out notes of sounds and speakers.

    Args:
        text: In any language.

    Returns:
        The words in order.

    >>> [word.text for word in spoken_words("ANN: Let's fine-tune it. [Music]")]
    ["let's", 'fine-tune', 'it']
    """
    # Notes become as many spaces, so that the offsets stay valid.
    speech = _NOT_SPOKEN.sub(lambda match: " " * len(match[0]), text)
    speech = speech.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return [Word(match[0].lower(), *match.span()) for match in _WORD.finditer(speech)]
