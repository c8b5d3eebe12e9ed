"""Step markers in English speech, such as "step two" and "the third step", and titles made from speech."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from feature_extraction.transcript import Cue

# The limits on a title that is taken from speech, and how much of the speech is searched for it.
MAX_TITLE_WORDS = 12
MAX_TITLE_CHARACTERS = 120
TITLE_SEARCH_CHARACTERS = 2000

_CARDINALS = (
    "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten",
    "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty",
)  # fmt: skip
_ORDINALS = (
    "first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth", "eleventh",
    "twelfth", "thirteenth", "fourteenth", "fifteenth", "sixteenth", "seventeenth", "eighteenth", "nineteenth",
    "twentieth",
)  # fmt: skip
_CARDINAL_VALUES = {word: number for number, word in enumerate(_CARDINALS, 1)}
_ORDINAL_VALUES = {word: number for number, word in enumerate(_ORDINALS, 1)}
_WORD_VALUES = _CARDINAL_VALUES | _ORDINAL_VALUES

# "2", "twenty-two", "two"
_CARDINAL = rf"\d{{1,2}}|twenty[ -](?:{'|'.join(_CARDINALS[:9])})|{'|'.join(_CARDINALS)}"
# The "2" of "2nd", or "second"
_ORDINAL = rf"\d{{1,2}}(?=st|nd|rd|th)|{'|'.join(_ORDINALS)}"
# The words before a marker that only refers to a step, as in "like in step 2"
_REFERENCE = r"(?:(?:as|like) in|from|like|than|after|before|see|of|during|repeat|back to|did in) "
# "step 2", "step number two", "step #2"
_STEP_THEN_NUMBER = rf"step ?(?:number |no\.? ?|# ?)?(?P<cardinal>{_CARDINAL})"
# "the second step", "our 3rd and final step", and with no number "the next step"
_NUMBER_THEN_STEP = (
    r"(?:(?:the|our|your) )?"
    rf"(?:(?P<ordinal>{_ORDINAL})(?:st|nd|rd|th)?(?: and (?:last|final))?|next|last|final) step"
)
# What joins a marker to the instruction after it: "is to", spaces and punctuation
_CONNECTIVE = r"(?: is(?: to)?\b)?[ :,.\N{EN DASH}\N{EM DASH}-]*"
_MARKER = re.compile(
    rf"\b(?P<reference>{_REFERENCE})?(?:{_STEP_THEN_NUMBER}|{_NUMBER_THEN_STEP})\b{_CONNECTIVE}", re.IGNORECASE
)


class Marker(NamedTuple):
    """The spoken announcement of a numbered step.

    Attributes:
        number: The step's number, as spoken.
        time: The second at which the announcement begins, interpolated within its cue.
        speech: What is said after it, up to the next announcement.
    """

    number: int
    time: float
    speech: str


def _join_cues(cues: Sequence[Cue]) -> tuple[str, list[int]]:
    """The speech as one text, since a marker may be split between cues, and each cue's offset in it, then the end."""
    text = " ".join(cue.text for cue in cues)
    offsets = [0, *accumulate(len(cue.text) + 1 for cue in cues)]
    return text, offsets


def find_markers(cues: Sequence[Cue]) -> list[Marker]:
    """Find each announcement of a numbered step. A mere reference to a step ("as in step 2") is none.

    Args:
        cues: A transcript, in order of time.

    Returns:
        The markers, in the order in which they are spoken.

    >>> find_markers([Cue(4, 6, "Step two: fold it, as in step 1.")])
    [Marker(number=2, time=4.0, speech='fold it, as in step 1.')]
    """
    text, offsets = _join_cues(cues)
    matches = [match for match in _MARKER.finditer(text) if not match["reference"]]
    speech_ends = [match.start() for match in matches[1:]] + [len(text)]

    numbered = []
    for match, speech_end in zip(matches, speech_ends):
        spoken_number = match["cardinal"] or match["ordinal"]
        if not spoken_number:
            # "The next step" has no number. It only ends the speech of the marker before it.
            continue
        time = _time_of_character(match.start(), cues, offsets)
        speech = text[match.end() : speech_end].strip()
        numbered.append(Marker(_parse_number(spoken_number), time, speech))
    return numbered


def _time_of_character(position: int, cues: Sequence[Cue], offsets: list[int]) -> float:
    """The second at which a character of the joined text is spoken, if its cue is spoken at an even pace."""
    index = bisect_right(offsets, position) - 1
    cue = cues[index]
    return cue.start + (cue.end - cue.start) * (position - offsets[index]) / len(cue.text)


def _parse_number(text: str) -> int:
    """The value of "12", "twelve", "twelfth" or "twenty-one"."""
    if text.isdecimal():
        return int(text)
    return sum(_WORD_VALUES[word] for word in re.split("[ -]", text.lower()))


def remove_markers(cues: Sequence[Cue]) -> list[Cue]:
    """Remove every step marker from a transcript, references and unnumbered ones included.

    Args:
        cues: A transcript, in order of time.

    Returns:
        The cues that still have text, at their original times.

    >>> [cue.text for cue in remove_markers([Cue(0, 1, "Good. Step"), Cue(1, 2, "two: fold it")])]
    ['Good.', 'fold it']
    """
    text, offsets = _join_cues(cues)
    # Markers become as many spaces, so that the offsets stay valid.
    blanked = _MARKER.sub(lambda match: " " * len(match[0]), text)
    remaining = []
    for cue, (start, end) in zip(cues, pairwise(offsets)):
        if cue_words := blanked[start:end].split():
            remaining.append(cue._replace(text=" ".join(cue_words)))
    return remaining


def headline(speech: str, max_words: int = MAX_TITLE_WORDS) -> str:
    """Make a title from the first sentence that has more than one word, or else from the very first.

    Args:
        speech: What is said during a chapter.
        max_words: The number of words at which the title is cut off.

    Returns:
        The title, of at most `MAX_TITLE_CHARACTERS`. It is empty if the speech is.

    >>> headline("So. Now fold the paper in half. Then wait.")
    'Now fold the paper in half'
    """
    sentences = re.split(r"(?<=[.!?])\s", speech[:TITLE_SEARCH_CHARACTERS])
    word_lists = [sentence.strip(" .,;:").split() for sentence in sentences]
    title_words = next((words for words in word_lists if len(words) > 1), word_lists[0])
    return " ".join(title_words[:max_words])[:MAX_TITLE_CHARACTERS]
