"""The names that people give to the columns of a table, and the options that override them."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from feature_extraction.errors import InputError
from nlvl.data.times import UNIT_WORDS, Unit

# The fields that a user can name a column for.
FIELDS = ("video", "query", "start", "end", "duration", "qid")
TIME_FIELDS = ("start", "end", "duration", "video_duration")

# Each field's accepted names, the most specific first. `duration` may be the video's or the moment's.
NAMES = {
    "qid": ("qid", "queryid"),
    "video": ("video", "videoid", "vid", "videoname", "filename", "file"),
    "path": ("videopath", "videofile", "videofilename", "videofilepath", "filepath"),
    "id": ("id",),
    "query": ("query", "sentence", "caption", "description", "text"),
    "label": ("label", "action", "activity", "event", "behavior", "behaviour", "annotation", "narration"),
    "start": ("start", "starttime", "startseconds", "startsec", "begin", "begintime", "starttimestamp", "timestart"),
    "end": ("end", "endtime", "endseconds", "endsec", "stop", "stoptime", "endtimestamp", "stoptimestamp", "timeend"),
    "video_duration": ("videoduration", "videolength"),
    "duration": ("duration", "length"),
    "fps": ("fps", "framerate", "videofps"),
    "windows": ("relevantwindows",),
}
# What an annotation needs, and the fields that may supply it.
_NEEDS = {
    "video": ("video", "path", "id"),
    "start": ("start",),
    "end": ("end", "duration"),
    "query": ("query", "label"),
}

_NOT_OF_THE_NAME = re.compile(r"[(\[]\s*s(ec(ond)?s?)?\s*[)\]]|[\W_]")
_CLOCK_FORMAT = re.compile(r"\b(h+:)?(m+|min):(s+|sec)([.:][sf0]+|\.ms)?\b|\btimecode\b")
# Words are also parted where the case changes (startMs), and after the commonest first words (startms).
_CASE_CHANGE = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"(?:start|end|stop|begin|duration|time)(?=[^\W_]{2})|[^\W_]+")
_BESIDE_A_UNIT = ("in", "number", "num", "no", "index", "idx")


@dataclass(frozen=True)
class TableOptions:
    """How to read a table, or flat JSON rows, where the file does not say.

    Args:
        columns: the file's own name for any of video, query, start, end, duration and qid. `duration` is the
            video's, or the moment's in a file that has no end.
        fps: the frame rate of timecodes, and of columns that count frames, such as `start_frame`.
    """

    columns: dict[str, str] = field(default_factory=dict)
    fps: float | None = None

    def __post_init__(self) -> None:
        fields_by_name: dict[str, str] = {}
        for ours, name in self.columns.items():
            if ours not in FIELDS:
                raise InputError(f"a column cannot be named for {ours!r}; the fields are {', '.join(FIELDS)}")
            if not isinstance(name, str) or not name.strip():
                raise InputError(f"the column for {ours} is {name!r}; give its name {how_to_name(ours)}")
            if fields_by_name.setdefault(name, ours) != ours:
                raise InputError(f"the column {name!r} is named for both {fields_by_name[name]} and {ours}")
        is_number = isinstance(self.fps, int | float) and not isinstance(self.fps, bool)
        if self.fps is not None and not (is_number and 0 < self.fps < math.inf):
            raise InputError(f"fps is {self.fps!r}; expected a number above zero, such as 25 or 29.97")


class Column(NamedTuple):
    place: int
    name: str
    unit: Unit | None  # if its name states one
    rank: tuple[int, int] = (0, 0)  # of several columns for one field, the lowest is taken


def plain(name: str) -> str:
    """
    >>> plain(" Start time (s)")
    'starttime'
    """
    return _NOT_OF_THE_NAME.sub("", name.lower())


def split_unit(name: str) -> tuple[str, Unit | None]:
    """A column's plain name without its unit, and the unit.

    >>> [(name, unit.name) for name, unit in map(split_unit, ("Start time (in ms)", "frameEnd"))]
    [('starttime', 'MILLISECONDS'), ('end', 'FRAMES')]
    """
    spaced = _CASE_CHANGE.sub(" ", unicodedata.normalize("NFKC", name)).lower().replace("_", " ")
    if _CLOCK_FORMAT.search(spaced):
        return plain(_CLOCK_FORMAT.sub("", spaced)), Unit.CLOCK
    words = [word for word in _WORD.findall(spaced) if word not in _BESIDE_A_UNIT]
    if words and words[-1] in UNIT_WORDS:
        return "".join(words[:-1]), UNIT_WORDS[words[-1]]
    # Other units do not come first: min_start is no number of minutes.
    if words and words[0] in Unit.FRAMES.value:
        return "".join(words[1:]), Unit.FRAMES
    return "".join(words), None


def candidates(
    names: Sequence[str], named: Mapping[str, str], known: Mapping[str, Sequence[str]] = NAMES
) -> dict[str, list[Column]]:
    """The columns that could stand for each field, the best first.

    Args:
        names: the header.
        named: the user's column for some fields. It is that field's only candidate, and no other's.
        known: each field's accepted names.
    """
    found: dict[str, list[Column]] = {}
    for ours, wanted in named.items():
        for place in _places_of(wanted, names):
            found.setdefault(ours, []).append(Column(place, names[place], split_unit(names[place])[1]))
    taken = {column.place for columns in found.values() for column in columns}
    for place, name in enumerate(names):
        whole = plain(name)
        stem, unit = split_unit(name)
        for ours, accepted in known.items():
            if ours in named or place in taken:
                continue
            if whole in accepted:
                found.setdefault(ours, []).append(Column(place, name, unit, (0, accepted.index(whole))))
            elif unit and ours in TIME_FIELDS and stem in accepted:
                rank = (1 + list(Unit).index(unit), accepted.index(stem))
                found.setdefault(ours, []).append(Column(place, name, unit, rank))
    return {ours: sorted(columns, key=lambda column: column.rank) for ours, columns in found.items()}


def _places_of(wanted: str, names: Sequence[str]) -> list[int]:
    """Where a name stands in a header, as given or else in any case and spacing."""
    exact = [place for place, name in enumerate(names) if name == wanted]
    return exact or [place for place, name in enumerate(names) if plain(name) and plain(name) == plain(wanted)]


def lacking(names: Sequence[str], named: Mapping[str, str]) -> list[str]:
    """Which of video, start, end and query this header has no candidate for."""
    found = candidates(names, named)
    return [need for need, fields in _NEEDS.items() if not any(ours in found for ours in fields)]


def how_to_name(*fields: str) -> str:
    """
    >>> print(how_to_name("query"))
    as --column query=NAME (to train, dataset.columns.query=NAME, or "dataset.columns.query='A name with spaces'")
    """
    flags = " ".join(f"--column {ours}=NAME" for ours in fields)
    keys = " ".join(f"dataset.columns.{ours}=NAME" for ours in fields)
    return f"as {flags} (to train, {keys}, or \"dataset.columns.{fields[0]}='A name with spaces'\")"
