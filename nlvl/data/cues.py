"""Turning the fragments that subtitles come in into units of about a sentence."""

import re
from collections.abc import Sequence
from statistics import median

from feature_extraction.transcript import SENTENCE_END, Cue

# A silence of this length ends a sentence that has no punctuation to say so.
PAUSE_SECONDS = 1.0
# Fragments are joined up to these lengths, at most. Text without punctuation always runs into one of them.
MAX_CHARACTERS = 200
MAX_SECONDS = 12.0
# Fast talkers reach about 22 characters a second. Timed text that is denser describes the video, cue by cue.
MAX_SPOKEN_CHARACTERS_PER_SECOND = 24.0
# People talk over each other, so a cue may outlast this many of those that start after it.
MAX_OUTLASTED = 1
# The shortest duration that is divided by.
MIN_SECONDS = 0.001

_MARK = re.compile(
    r"""
    \[[^\[\]]*\]                 # [Music]
    | ^\([^()]*\)                # (laughs)
    | \([A-Z][A-Z\ ]{3,}\)       # (DOOR SLAMS)
    | [♩♪♫♬🎵🎶]
    | >{2,}                      # a new speaker
    | (?:^|(?<=[.?!]\ ))-(?!\d)  # the dash before a line of dialogue
    """,
    re.VERBOSE,
)


def whole_sentences(cues: Sequence[Cue]) -> list[Cue]:
    """Join fragments up to the end of a sentence, a pause or a limit of length, and drop marks such as "[Music]".

    Cues that are far too dense to be speech are not joined. A second call changes nothing.

    Args:
        cues: In order of their starts.

    Returns:
        The new cues, in order of their starts. Each has words.

    >>> whole_sentences([Cue(0, 1, "[Music]"), Cue(1, 2, ">> Now fold"), Cue(2, 3, "the dough.")])
    [Cue(start=1, end=3, text='Now fold the dough.')]
    """
    current = list(cues)
    # Dropping a mark may lay another bare, and joining changes the density.
    while (tidied := _join_fragments(_without_overruns(_without_marks(current)))) != current:
        current = tidied
    return current


def _without_marks(cues: Sequence[Cue]) -> list[Cue]:
    """Drop the marks, and the cues that hold nothing else."""
    cleaned = [cue._replace(text=" ".join(_MARK.sub(" ", cue.text).split())) for cue in cues]
    return [cue for cue in cleaned if any(character.isalnum() for character in cue.text)]


def _without_overruns(cues: list[Cue]) -> list[Cue]:
    """End a cue at the next one's start if it outlasts several that follow it, as one with a mistyped end does."""
    ended = list(cues)
    for index, (cue, outlasted) in enumerate(zip(cues, cues[MAX_OUTLASTED + 1 :])):
        if cue.end > outlasted.end:
            ended[index] = cue._replace(end=cues[index + 1].start)
    return ended


def _join_fragments(cues: list[Cue]) -> list[Cue]:
    if not cues or median(map(_characters_per_second, cues)) > MAX_SPOKEN_CHARACTERS_PER_SECOND:
        return cues
    joined = [cues[0]]
    for cue in cues[1:]:
        finished, fragment = _split_off_fragment(joined[-1], latest_start=cue.start)
        if fragment is None or not _can_join(fragment, cue):
            joined.append(cue)
            continue
        longer = Cue(fragment.start, max(fragment.end, cue.end), f"{fragment.text} {cue.text}")
        joined[-1:] = [longer] if finished is None else [finished, longer]
    return joined


def _characters_per_second(cue: Cue) -> float:
    return len(cue.text) / max(cue.end - cue.start, MIN_SECONDS)


def _split_off_fragment(cue: Cue, latest_start: float) -> tuple[Cue | None, Cue | None]:
    """Split a cue into its finished sentences and the unfinished one after them, sharing its time by their lengths."""
    boundary = max((match.end() for match in SENTENCE_END.finditer(cue.text)), default=0)
    if boundary == 0:
        return None, cue
    if boundary == len(cue.text):
        return cue, None
    time = min(cue.start + (cue.end - cue.start) * boundary / len(cue.text), latest_start)
    return Cue(cue.start, time, cue.text[:boundary]), Cue(time, cue.end, cue.text[boundary:].lstrip())


def _can_join(fragment: Cue, cue: Cue) -> bool:
    return (
        cue.start - fragment.end < PAUSE_SECONDS
        and cue.end - fragment.start <= MAX_SECONDS
        and len(fragment.text) + len(cue.text) < MAX_CHARACTERS
    )
