"""What the `Localizer` gives: an encoded video, an answer, and a list of moments."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from feature_extraction.locations import Origin
from feature_extraction.sources import ClipSource
from feature_extraction.timeline import Grid
from feature_extraction.transcript import Cue, Transcript
from feature_extraction.transcript_files import NO_WORDS
from nlvl.scoring.predictions import Moment
from nlvl.text.keywords import KeywordIndex

# The two streams in which a sentence may be found.
PICTURE = "picture"
SPEECH = "speech"
# A clip's length is rounded to this many steps per doubling.
CLIP_LENGTH_STEPS = 4


@dataclass(frozen=True)
class Video:
    """A video's features, ready for one model to be asked about.

    Attributes:
        features: (T, D), on the model's grid.
        duration: In seconds.
        changes: Where its picture jumps, if that was measured; see `feature_extraction.cuts`.
        gaps: (T, 2) if some clips were only filled in; see `nlvl.search.filling`.
        source: Its clips as they were encoded, with the record of how.
        grid: The grid to which `features` were fitted.
        transcript: What is said in it, if that was looked for.
    """

    features: Tensor = field(repr=False)
    duration: float
    changes: np.ndarray | None = field(default=None, repr=False)
    gaps: Tensor | None = field(default=None, repr=False)
    source: ClipSource | None = field(default=None, repr=False)
    grid: Grid | None = field(default=None, repr=False)
    transcript: Transcript | None = field(default=None, repr=False)

    @property
    def clip_seconds(self) -> float:
        """The length of a clip as a network is told it: rounded, so that similar videos can share a batch."""
        steps = round(CLIP_LENGTH_STEPS * math.log2(self.duration / len(self.features)))
        return 2 ** (steps / CLIP_LENGTH_STEPS)

    @property
    def cues(self) -> Sequence[Cue]:
        """Those of its transcript, if it has one."""
        return self.transcript.cues if self.transcript else ()

    @cached_property
    def keywords(self) -> KeywordIndex:
        """The index of its cues' words."""
        return KeywordIndex([cue.text for cue in self.cues])

    @property
    def origin(self) -> Origin | None:
        """The file that it was encoded from, if that is known."""
        return self.source.origin if self.source else None


class Reason(NamedTuple):
    """What matched the query in one moment.

    Attributes:
        streams: "picture", "speech", or both. A guess in a transcript's silence has neither.
        quote: The words that matched best, with their times, if the speech did.
    """

    streams: tuple[str, ...] = (PICTURE,)
    quote: Cue | None = None

    def to_json(self) -> dict[str, Any]:
        """Give the keys "matched" and "quote" of a moment in `nlvl locate --json`."""
        return {"matched": list(self.streams), "quote": self.quote.text if self.quote else None}


@dataclass(frozen=True)
class Answer:
    """One query's answer on one video. It draws itself in Jupyter.

    Attributes:
        moments: Best first, whatever their scores.
        highlight: How relevant each of some equal stretches of the video is, from 0 to 1.
        starts: The probability that the moment starts in each stretch.
        ends: That it ends there.
        query: The sentence.
        duration: The video's, in seconds.
        clips_total: How many clips the video has.
        origin: The file that it was encoded from, if that is known.
        hops: On a budget, the seconds that the policy looked at, round by round.
        seconds_searched: Of picture and of speech together. The zero-shot threshold follows it.
        transcript: What is said in the video, if the model searches that.
        reasons: What matched in each moment, unless that was only the picture. Read it with `reason`.
    """

    moments: list[Moment]
    highlight: np.ndarray = field(repr=False)
    starts: np.ndarray = field(repr=False)
    ends: np.ndarray = field(repr=False)
    query: str
    duration: float
    clips_total: int
    origin: Origin | None = field(default=None, repr=False)
    hops: list[list[float]] | None = field(default=None, repr=False)
    seconds_searched: float = field(default=0.0, repr=False)
    transcript: Transcript | None = field(default=None, repr=False)
    reasons: Mapping[Moment, Reason] = field(default_factory=dict, repr=False)

    def reason(self, moment: Moment) -> Reason:
        """Tell whether the picture or the speech matched, and quote the words.

        Args:
            moment: One of `moments`.

        Returns:
            The reason.
        """
        return self.reasons.get(moment, Reason())

    @property
    def lacks_transcript(self) -> bool:
        """Whether the model would have searched the video's words, but it has no subtitles and was not transcribed."""
        return self.transcript == NO_WORDS

    @property
    def file(self) -> Path | None:
        """The video file that was searched, if it is there and has not changed."""
        return self.origin.find() if self.origin else None

    @property
    def clips_encoded(self) -> int:
        """How many clips this query saw, whether or not they were cached."""
        return self.clips_total if self.hops is None else sum(map(len, self.hops))

    def _repr_png_(self) -> bytes:
        from nlvl.views import plot_timeline, render

        return render(plot_timeline(self), "png")


class Moments(list[Moment]):
    """A list of moments that keeps the answer they came from, and draws it in Jupyter.

    Args:
        moments: Those of the answer that are matches.
        answer: The whole answer.
    """

    def __init__(self, moments: Iterable[Moment], answer: Answer) -> None:
        super().__init__(moments)
        self.answer = answer

    def _repr_png_(self) -> bytes:
        return replace(self.answer, moments=list(self))._repr_png_()
