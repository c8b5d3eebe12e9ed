"""The phrases of a sentence that could be a title: runs of words between stop words, as in RAKE (Rose et al., 2010)."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from nlvl.chapters.markers import MAX_TITLE_CHARACTERS
from nlvl.chapters.words import ARTICLES, LINKS, PARTICLES, Word

MAX_PHRASE_WORDS = 6
IDEOGRAPHS_PER_WORD = 3
# Speech with a smaller fraction of English stop words is in another language.
MIN_ENGLISH_FRACTION = 0.2
# In other languages, a word of up to this many letters is taken for an article or a preposition.
SHORT_WORD_LETTERS = 3

# What a phrase's form adds to its score, which is otherwise a cosine.
LEAD_IN_BONUS = 0.04
FLAW_PENALTY = 0.07
PENALTY_PER_WORD = 0.01

# A phrase after one of these starts where a title could, as in "how to fold a shirt".
_LEAD_INS = frozenset(("to", "let's", "can", "i'll", "we'll", "about", "by", "called"))
_OBJECTS = frozenset(("it", "them", "this", "that", "these", "those"))
# A phrase before one of these is unfinished, as in "the value tells | you".
_CONTINUATIONS = ARTICLES | {"of", "it", "them", "you", "us", "me", "one", "ones", "thing", "things", "way", "ways"}
_JOINING_WORDS = ARTICLES | LINKS | PARTICLES
_QUOTES = re.compile('["\u201c\u201d]')
_PUNCTUATION = re.compile(r'[^\s"\u201c\u201d]')


class Phrase(NamedTuple):
    """A candidate for a title.

    Attributes:
        text: As it was spoken.
        stems: Those of its words that are not stop words.
        form: How well it reads alone. It is about 0, and higher is better.
    """

    text: str
    stems: frozenset[str]
    form: float


def is_english(words: Sequence[Word]) -> bool:
    """Tell whether speech is English, by its stop words.

    Args:
        words: All of its words.

    Returns:
        Whether it is.
    """
    return sum(word.is_stop_word for word in words) >= MIN_ENGLISH_FRACTION * len(words)


def find_phrases(text: str, words: Sequence[Word], english: bool = True) -> Iterator[Phrase]:
    """List the phrases of a sentence. None crosses punctuation, or starts with a stop word.

    Args:
        text: The sentence.
        words: Its `spoken_words`.
        english: Whether the speech is English.

    Yields:
        The phrases, which may overlap.

    >>> from nlvl.chapters.words import spoken_words
    >>> text = "So, um, let's crop an image."
    >>> [phrase.text for phrase in find_phrases(text, spoken_words(text))]
    ['crop', 'crop an image', 'image']
    """
    for clause in _clauses(text, words):
        is_short = [not english and _is_short(word) for word in clause]
        is_content = [not (word.is_stop_word or short) for word, short in zip(clause, is_short)]
        can_join = [short or word.text in _JOINING_WORDS for word, short in zip(clause, is_short)]
        for start, end in _spans(clause, is_content, can_join):
            spoken = text[clause[start].start : clause[end - 1].end]
            if len(spoken) > MAX_TITLE_CHARACTERS:
                continue
            content = [clause[index] for index in range(start, end) if is_content[index]]
            if any(character.isalpha() for word in content for character in word.text):
                stems = frozenset(word.stem for word in content)
                yield Phrase(_QUOTES.sub("", spoken), stems, _form(clause, start, end, content))


def _clauses(text: str, words: Sequence[Word]) -> list[list[Word]]:
    """The words, split wherever more than spaces and quotation marks lies between two."""
    clauses = [list(words[:1])]
    for previous, word in pairwise(words):
        # Chinese and Japanese subtitles write a space for a comma.
        is_spaced_apart = previous.end < word.start and previous.is_ideograph and word.is_ideograph
        if is_spaced_apart or _PUNCTUATION.search(text, previous.end, word.start):
            clauses.append([])
        clauses[-1].append(word)
    return clauses


def _is_short(word: Word) -> bool:
    # Scripts without letter case, such as Chinese and Arabic, write whole words in a few characters.
    return len(word.text) <= SHORT_WORD_LETTERS and word.text.islower()


def _spans(clause: Sequence[Word], is_content: Sequence[bool], can_join: Sequence[bool]) -> Iterator[tuple[int, int]]:
    """The start and end of each run of content words, and of several runs with the words that join them."""
    for start in range(len(clause)):
        if not is_content[start] or (start > 0 and is_content[start - 1]):
            continue
        max_words = MAX_PHRASE_WORDS * (IDEOGRAPHS_PER_WORD if clause[start].is_ideograph else 1)
        limit = min(start + max_words, len(clause))
        for end in range(start + 1, limit + 1):
            if not is_content[end - 1]:
                if can_join[end - 1]:
                    continue
                break
            ends_run = end == len(clause) or not is_content[end]
            is_one_long_run = end == limit and all(is_content[start:end])
            if ends_run or is_one_long_run:
                yield start, len(clause) if _only_particle_is_left(clause, end) else end


def _only_particle_is_left(clause: Sequence[Word], position: int) -> bool:
    """Whether the rest of a clause is like the "off" or the "it off" of "turn it off"."""
    match [word.text for word in clause[position : position + 3]]:
        case [particle]:
            return particle in PARTICLES
        case [pronoun, particle]:
            return pronoun in _OBJECTS and particle in PARTICLES
    return False


def _form(clause: Sequence[Word], start: int, end: int, content: Sequence[Word]) -> float:
    """Score how well clause[start:end], whose content words are given, reads as a title."""
    before = clause[start - 1].text if start > 0 else ""
    after = clause[end].text if end < len(clause) else ""
    texts = [word.text for word in clause[start:end]]
    num_words = sum(1 / IDEOGRAPHS_PER_WORD if word.is_ideograph else 1 for word in clause[start:end])
    flaws = [
        len(texts) == 1,
        # It is unfinished.
        after in _CONTINUATIONS or texts[-1].endswith(("ed", "ly")),
        # It starts with a verb's object, and runs on past it: "[click the] layer and move".
        before in ARTICLES and any(text in _JOINING_WORDS - {"of"} for text in texts),
        # It stutters, or has bare numbers or symbols.
        any(second.startswith(first) for first, second in pairwise(texts) if first not in _JOINING_WORDS),
        *(word.text.isdecimal() or (len(word.text) <= 2 and _is_short(word)) for word in content),
    ]
    return LEAD_IN_BONUS * (before in _LEAD_INS) - FLAW_PENALTY * sum(flaws) - PENALTY_PER_WORD * num_words
