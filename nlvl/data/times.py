"""Times as people and their tools write them: numbers, clock times, amounts with units, and timecodes."""

import math
import re
import unicodedata
from enum import Enum
from typing import Any

from feature_extraction.errors import InputError


class Unit(Enum):
    """What a time is counted in, with the words for it."""

    SECONDS = ("s", "sec", "secs", "second", "seconds")
    MILLISECONDS = ("ms", "msec", "msecs", "millis", "millisecond", "milliseconds")
    MICROSECONDS = ("us", "\N{GREEK SMALL LETTER MU}s", "usec", "microsecond", "microseconds")
    CLOCK = ()  # a column headed mm:ss
    MINUTES = ("min", "mins", "minute", "minutes")
    HOURS = ("h", "hr", "hrs", "hour", "hours")
    FRAMES = ("frame", "frames")


UNIT_WORDS = {word: unit for unit in Unit for word in unit.value}
_MICROSECONDS_IN = {
    Unit.MICROSECONDS: 1,
    Unit.MILLISECONDS: 10**3,
    Unit.SECONDS: 10**6,
    Unit.MINUTES: 60 * 10**6,
    Unit.HOURS: 3600 * 10**6,
}
# After a number "m" is minutes, though in a column's name it could be anything.
_CELL_UNITS = {word: unit for word, unit in UNIT_WORDS.items() if unit in _MICROSECONDS_IN} | {"m": Unit.MINUTES}

# Thousands, set off by another mark than the decimals are: 1,290.5 or 1.290,5 or 1 290,5.
_GROUPED = re.compile(r"\d{1,3}([,. '])\d{3}(?!\1)[.,]\d+")
# Whole numbers whose mark cannot be a decimal one: 1 290 or 1,290,500.
_GROUPED_WHOLE = re.compile(r"[1-9]\d{0,2}(?![,.]\d{3}$)([,. '])\d{3}(?:\1\d{3})*")
_DECIMALS_OR_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_CLOCK = re.compile(r"(?:(\d{1,9}):(?=[0-5]?\d:))?(\d{1,9}):([0-5]\d(?:[.,]\d+)?)")
_AMOUNT = re.compile(r"(\d+(?:[.,]\d+)?) ?([^\W\d_]+)\.? ?")
_AMOUNTS = re.compile(rf"(?:{_AMOUNT.pattern})+")
_TIMECODE = re.compile(r"(\d{1,2})[:;]([0-5]\d)[:;]([0-5]\d)([:;])(\d{2,3})")
# NTSC video runs this much slower than the whole rate that its timecodes count in: 29.97 for 30.
_NTSC_SLOWDOWN = 1.001
# The frame numbers that a drop-frame timecode leaves out of each minute but every tenth, by the whole rate.
_DROPPED_PER_MINUTE: dict[float, int] = {30: 2, 60: 4}


def parse_seconds(value: Any, where: str, what: str, unit: Unit | None = None) -> float:
    """A number, or a time as people type it, in seconds.

    Args:
        value: a cell of a table, or a JSON value.
        where, what: the file and line, and the value's name, for messages.
        unit: what a bare number counts, if not seconds; any but frames.

    >>> [parse_seconds(text, "f:1", "start") for text in ("65,5", "1:05.5", "00:01:05,500", "1m5.5s", "1,290.5")]
    [65.5, 65.5, 65.5, 65.5, 1290.5]
    """
    if type(value) is float and unit is None and math.isfinite(value):
        return value
    number = None if isinstance(value, str) and ":" in value else _number(value)
    if number is None and isinstance(value, str):
        text = unicodedata.normalize("NFKC", value).strip().lower()
        if clock := _CLOCK.fullmatch(text.removesuffix("s").strip()):
            if not clock[1] and unit is Unit.HOURS:
                raise InputError(f"{where}: {what} {value!r} may be hours or minutes; write it as h:mm:ss")
            hours, minutes, seconds = clock.groups("0")
            return int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))
        if (total := _sum_of_amounts(text, where, what)) is not None:
            return total
        if text.endswith("s"):
            unit = None
        number = _typed_number(text.removesuffix("s").strip(), where, what)
    if number is None:
        raise InputError(f"{where}: {what} is {value!r:.60}; expected seconds, or a time such as 1:05.5")
    if unit is None or unit is Unit.SECONDS or number == 0:
        return number
    if unit is Unit.CLOCK:
        raise InputError(f"{where}: {what} is {value!r:.60}, but its column's name promises a time such as 1:05")
    return _in_seconds(number, unit)


def parse_time(value: Any, where: str, what: str, unit: Unit | None, fps: Any) -> float:
    """As `parse_seconds`, but also frame numbers (the first is 0) and timecodes, for which `fps` is needed.

    >>> parse_time("00:01:05:12", "f:1", "start", unit=None, fps=25)
    65.48
    """
    if isinstance(value, str) and (timecode := _TIMECODE.fullmatch(value.strip())):
        rate = _frame_rate(fps, where, f"{what} is the timecode {value}")
        return _frames_before(timecode, rate, where) / rate
    if unit is not Unit.FRAMES:
        return parse_seconds(value, where, what, unit)
    frame = _typed_number(value, where, what) if isinstance(value, str) else _number(value)
    if frame is None:
        raise InputError(f"{where}: {what} is {value!r:.60}; expected a frame number")
    return frame / _frame_rate(fps, where, f"{what} is counted in frames")


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and not isinstance(value, bool) else None


def _typed_number(text: str, where: str, what: str) -> float | None:
    """A number that may have a decimal comma, or grouped thousands."""
    if grouped := _GROUPED.fullmatch(text) or _GROUPED_WHOLE.fullmatch(text):
        text = text.replace(grouped[1], "")
    elif _DECIMALS_OR_THOUSANDS.fullmatch(text):
        raise InputError(f"{where}: the comma in {what} {text!r} may mark decimals or thousands; use a point")
    return _number(text.replace(",", "."))


def _in_seconds(amount: float, unit: Unit) -> float:
    return amount * _MICROSECONDS_IN[unit] / _MICROSECONDS_IN[Unit.SECONDS]


def _sum_of_amounts(text: str, where: str, what: str) -> float | None:
    """The seconds in a text such as "1h2m3s" or "65 seconds", whose units must go from large to small."""
    if not _AMOUNTS.fullmatch(text):
        return None
    total = 0.0
    last_size = math.inf
    for digits, word in _AMOUNT.findall(text):
        unit = _CELL_UNITS.get(word)
        amount = _typed_number(digits, where, what)
        if unit is None or amount is None or _MICROSECONDS_IN[unit] >= last_size:
            return None
        total += amount if unit is Unit.SECONDS else _in_seconds(amount, unit)
        last_size = _MICROSECONDS_IN[unit]
    return total


def _frame_rate(fps: Any, where: str, reason: str) -> float:
    if fps is None:
        raise InputError(
            f"{where}: {reason}, which takes the video's frame rate; give it as --fps 25 (dataset.fps=25 to train), "
            "or in a column named fps"
        )
    rate = _typed_number(fps, where, "fps") if isinstance(fps, str) else _number(fps)
    if rate is None or rate <= 0:
        raise InputError(f"{where}: fps is {fps!r:.60}; expected a number above zero")
    return rate


def _frames_before(timecode: re.Match[str], fps: float, where: str) -> float:
    """The frame that an SMPTE timecode names. A semicolon before its last part marks it as drop-frame."""
    is_ntsc = math.isclose(fps * _NTSC_SLOWDOWN, round(fps), abs_tol=0.01)
    counted_rate = round(fps) if is_ntsc else fps
    minutes = int(timecode[1]) * 60 + int(timecode[2])
    seconds = minutes * 60 + int(timecode[3])
    frame = int(timecode[5])
    if frame >= counted_rate:
        raise InputError(f"{where}: the timecode {timecode[0]} names frame {frame} of a second, but fps is {fps:g}")
    if timecode[4] == ":":
        return seconds * counted_rate + frame
    if counted_rate == fps or counted_rate not in _DROPPED_PER_MINUTE:
        raise InputError(f"{where}: {timecode[0]} is a drop-frame timecode, so fps is 29.97 or 59.94, not {fps:g}")
    return seconds * counted_rate + frame - _DROPPED_PER_MINUTE[counted_rate] * (minutes - minutes // 10)
