"""Timed text: what is said in a video, and when."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

# These abbreviations end in a full stop, but end no sentence.
_NOT_AFTER_ABBREVIATION = r"(?<!\b[DM]r)(?<!\bMs)(?<!\bMrs)(?<!\bvs)(?<!\be\.g)(?<!\bi\.e)"
_WIDE_STOPS = "\N{IDEOGRAPHIC FULL STOP}\N{FULLWIDTH QUESTION MARK}\N{FULLWIDTH EXCLAMATION MARK}"
_OTHER_STOPS = "\N{ARABIC QUESTION MARK}\N{DEVANAGARI DANDA}"
_CLOSERS = "\"')»”」\N{RIGHT SINGLE QUOTATION MARK}"
# Matches the punctuation that ends a sentence, with any closing quotes. An ellipsis ends none.
SENTENCE_END = re.compile(
    rf"(?:{_NOT_AFTER_ABBREVIATION}(?<!\.)\.|[?!{_OTHER_STOPS}])[{_CLOSERS}]*(?=\s|$)|[{_WIDE_STOPS}][{_CLOSERS}]*"
)


class Cue(NamedTuple):
    """Some words of a transcript, and when they are said.

    Attributes:
        start: In seconds.
        end: In seconds.
        text: The words, on one line and without markup.
    """

    start: float
    end: float
    text: str


@dataclass(frozen=True)
class Transcript:
    """The timed text of one video.

    Attributes:
        cues: In order of their starts. There are none if nothing is said.
        source: Where the words came from, for people to read, such as "talk.en.vtt" or "openai/whisper-base".
        vectors: (len(cues), dim) unit vectors, once a sentence encoder has read the cues.
        encoder: The `key` of that sentence encoder.
    """

    cues: Sequence[Cue]
    source: str
    vectors: np.ndarray | None = field(default=None, repr=False, compare=False)
    encoder: str | None = None
