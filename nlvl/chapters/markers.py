"""Where English speech counts its steps."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from nlvl.data.subtitles import Cue

_CARDINALS = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty"
)
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_NUMBERS = {word: number for words in (_CARDINALS, _ORDINALS) for number, word in enumerate(words.split(), 1)}
_COUNT = rf"\d{{1,2}}|twenty[ -](?:{'|'.join(_CARDINALS.split()[:9])})|{_CARDINALS.replace(' ', '|')}"
_ORDER = rf"\d{{1,2}}(?=st|nd|rd|th)|{_ORDINALS.replace(' ', '|')}"
_MARKER = re.compile(
    r"\b(?P<reference>(?:(?:as|like) in|from|like|than|after|before|see|of|during|repeat|back to|did in) )?"
    rf"(?:step ?(?:number |no\.? ?|# ?)?(?P<count>{_COUNT})"
    rf"|(?:(?:the|our|your) )?(?:(?P<order>{_ORDER})(?:st|nd|rd|th)?(?: and (?:last|final))?|next|last|final) step)"
    r"\b(?: is(?: to)?\b)?[ :,.\N{EN DASH}\N{EM DASH}-]*",
    re.IGNORECASE,
)


class Marker(NamedTuple):
    number: int
    time: float
    said: str  # what comes after it


def _joined(cues: Sequence[Cue]) -> tuple[str, list[int]]:
    """The speech as one text, since a marker may be split between cues, and where each cue starts in it."""
    return " ".join(cue.text for cue in cues), [0, *accumulate(len(cue.text) + 1 for cue in cues)]


def markers(cues: Sequence[Cue]) -> list[Marker]:
    """Each announcement of a numbered step. One that only refers to a step ("as in step 2") is none.

    >>> markers([Cue(4, 6, "Step two: fold it, as in step 1.")])
    [Marker(number=2, time=4.0, said='fold it, as in step 1.')]
    """
    (text, starts), found = _joined(cues), []
    matches = [match for match in _MARKER.finditer(text) if not match["reference"]]
    for match, until in zip(matches, [*(later.start() for later in matches[1:]), len(text)]):
        if word := (match["count"] or match["order"] or "").lower():
            cue = cues[at := bisect_right(starts, match.start()) - 1]
            time = cue.start + (cue.end - cue.start) * (match.start() - starts[at]) / len(cue.text)
            number = int(word) if word.isdecimal() else sum(_NUMBERS[part] for part in re.split("[ -]", word))
            found.append(Marker(number, time, text[match.end() : until].strip()))
    return found


def hide_markers(cues: Sequence[Cue]) -> list[Cue]:
    """The speech without any mention of a step's number.

    >>> [cue.text for cue in hide_markers([Cue(0, 1, "Good. Step"), Cue(1, 2, "two: fold it")])]
    ['Good.', 'fold it']
    """
    text, starts = _joined(cues)
    blanked = _MARKER.sub(lambda match: " " * len(match[0]), text)
    parts = (" ".join(blanked[first:last].split()) for first, last in pairwise(starts))
    return [cue._replace(text=part) for cue, part in zip(cues, parts) if part]


def headline(speech: str, most_words: int = 12) -> str:
    """The first sentence of some speech, cut to a title's length.

    >>> headline("So. Now fold the paper in half. Then wait.")
    'Now fold the paper in half'
    """
    sentences = [sentence.strip(" .,;:") for sentence in re.split(r"(?<=[.!?])\s", speech[:2000])]
    return " ".join(next((one for one in sentences if len(one.split()) > 1), sentences[0]).split()[:most_words])[:120]
