"""Parsing times as people and their tools write them: numbers, clock times, amounts with units, and timecodes."""

import math
import re
import unicodedata
from enum import Enum
from typing import Any

from feature_extraction.errors import InputError


class Unit(Enum):
    """What a time is counted in. Each member's value is the words for it.

    Of two columns for one field, the one whose unit comes first here is read.
    """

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
_GROUPED = re.compile(r"\d{1,3}(?P<mark>[,. '])\d{3}(?!(?P=mark))[.,]\d+")
# Whole numbers whose mark cannot be a decimal one: 1 290 or 1,290,500.
_GROUPED_WHOLE = re.compile(r"[1-9]\d{0,2}(?![,.]\d{3}$)(?P<mark>[,. '])\d{3}(?:(?P=mark)\d{3})*")
_DECIMALS_OR_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
# 1:05.5 or 00:01:05,500.
_CLOCK = re.compile(r"(?:(?P<hours>\d{1,9}):(?=[0-5]?\d:))?(?P<minutes>\d{1,9}):(?P<seconds>[0-5]\d(?:[.,]\d+)?)")
# A number and its unit, such as "2 min.", and several of them, such as "1h2m3s".
_AMOUNT = re.compile(r"(\d+(?:[.,]\d+)?) ?([^\W\d_]+)\.? ?")
_AMOUNTS = re.compile(rf"(?:{_AMOUNT.pattern})+")
# An SMPTE timecode. A semicolon as the last separator marks it as drop-frame.
_TIMECODE = re.compile(
    r"(?P<hours>\d{1,2})[:;](?P<minutes>[0-5]\d)[:;](?P<seconds>[0-5]\d)(?P<separator>[:;])(?P<frame>\d{2,3})"
)
# NTSC video runs this much slower than the whole rate that its timecodes count in: 29.97 for 30.
_NTSC_SLOWDOWN = 1.001
# NTSC rates are typed to two or three decimals, so they are recognized to within this many frames per second.
_NTSC_TOLERANCE = 0.01
# The frame numbers that a drop-frame timecode leaves out of each minute but every tenth, by the whole rate.
_DROPPED_PER_MINUTE: dict[float, int] = {30: 2, 60: 4}


def parse_seconds(value: object, where: str, what: str, unit: Unit | None = None) -> float:
    """Read a number, or a time as people type it.

    Args:
        value: A cell of a table, or a JSON value.
        where: The file and line, to begin a message with.
        what: The value's name in a message, such as "start".
        unit: What a bare number counts, if not seconds. It may be any unit but frames.

    Returns:
        The time in seconds.

    Raises:
        InputError: If it is not a finite time, or could be read in two ways.

    >>> [parse_seconds(text, "f:1", "start") for text in ("65,5", "1:05.5", "00:01:05,500", "1m5.5s", "1,290.5")]
    [65.5, 65.5, 65.5, 65.5, 1290.5]
    """
    # The commonest case in JSON, taken first for speed.
    if type(value) is float and unit is None and math.isfinite(value):
        return value
    # A clock time is not tried as a number, since a failed attempt is slow.
    number = None if isinstance(value, str) and ":" in value else finite_number(value)

    if number is None and isinstance(value, str):
        text = unicodedata.normalize("NFKC", value).strip().lower()
        without_s = text.removesuffix("s").strip()
        if clock := _CLOCK.fullmatch(without_s):
            if unit is Unit.HOURS and not clock["hours"]:
                raise InputError(f"{where}: {what} {value!r} may be hours or minutes; write it as h:mm:ss")
            hours, minutes, seconds = clock.groups("0")
            return int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))
        total = _sum_of_amounts(text, where, what)
        if total is not None:
            return total
        if text.endswith("s"):
            # The cell says that it is in seconds, whatever its column says.
            unit = None
        number = _typed_number(without_s, where, what)

    if number is None:
        raise InputError(f"{where}: {what} is {value!r:.60}; expected seconds, or a time such as 1:05.5")
    if unit is None or unit is Unit.SECONDS or number == 0:
        return number
    if unit is Unit.CLOCK:
        raise InputError(f"{where}: {what} is {value!r:.60}, but its column's name promises a time such as 1:05")
    return _in_seconds(number, unit)


def parse_time(value: object, where: str, what: str, unit: Unit | None, fps: object) -> float:
    """Read a time as `parse_seconds` does, or a frame number or an SMPTE timecode.

    Args:
        value: A cell of a table, or a JSON value.
        where: The file and line, to begin a message with.
        what: The value's name in a message, such as "start".
        unit: What a bare number counts, if not seconds. The first frame is number 0.
        fps: The frame rate, as a number or a cell, or None. Only frame numbers and timecodes need it.

    Returns:
        The time in seconds.

    Raises:
        InputError: If it is not a time, or needs a frame rate that is missing or does not fit it.

    >>> parse_time("00:01:05:12", "f:1", "start", unit=None, fps=25)
    65.48
    """
    if isinstance(value, str) and (":" in value or ";" in value):
        timecode = _TIMECODE.fullmatch(value.strip())
        if timecode:
            rate = _frame_rate(fps, where, f"{what} is the timecode {value}")
            return _frame_number(timecode, rate, where) / rate
    if unit is not Unit.FRAMES:
        return parse_seconds(value, where, what, unit)
    frame = _typed_number(value, where, what) if isinstance(value, str) else finite_number(value)
    if frame is None:
        raise InputError(f"{where}: {what} is {value!r:.60}; expected a frame number")
    return frame / _frame_rate(fps, where, f"{what} is counted in frames")


def finite_number(value: Any) -> float | None:
    """Convert a value to a finite float, if Python can.

    Args:
        value: Anything.

    Returns:
        The float, or None for a boolean, an infinity, NaN and whatever `float` refuses.
    """
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and not isinstance(value, bool) else None


def _typed_number(text: str, where: str, what: str) -> float | None:
    """Read a number that may have a decimal comma, or grouped thousands."""
    grouped = _GROUPED.fullmatch(text) or _GROUPED_WHOLE.fullmatch(text)
    if grouped:
        text = text.replace(grouped["mark"], "")
    elif _DECIMALS_OR_THOUSANDS.fullmatch(text):
        raise InputError(f"{where}: the comma in {what} {text!r} may mark decimals or thousands; use a point")
    return finite_number(text.replace(",", "."))


def _in_seconds(amount: float, unit: Unit) -> float:
    return amount * _MICROSECONDS_IN[unit] / _MICROSECONDS_IN[Unit.SECONDS]


def _sum_of_amounts(text: str, where: str, what: str) -> float | None:
    """Add up the seconds in a text such as "1h2m3s" or "65 seconds", whose units must go from large to small."""
    if not _AMOUNTS.fullmatch(text):
        return None
    total = 0.0
    previous_size = math.inf
    for digits, word in _AMOUNT.findall(text):
        unit = _CELL_UNITS.get(word)
        amount = _typed_number(digits, where, what)
        if unit is None or amount is None or _MICROSECONDS_IN[unit] >= previous_size:
            return None
        total += amount if unit is Unit.SECONDS else _in_seconds(amount, unit)
        previous_size = _MICROSECONDS_IN[unit]
    return total


def _frame_rate(fps: object, where: str, reason: str) -> float:
    """Read a frame rate. `reason` says why one is needed, in the message for when there is none."""
    if fps is None:
        raise InputError(
            f"{where}: {reason}, which takes the video's frame rate; give it as --fps 25 (dataset.fps=25 to train), "
            "or in a column named fps"
        )
    rate = _typed_number(fps, where, "fps") if isinstance(fps, str) else finite_number(fps)
    if rate is None or rate <= 0:
        raise InputError(f"{where}: fps is {fps!r:.60}; expected a number above zero")
    return rate


def _frame_number(timecode: re.Match[str], fps: float, where: str) -> float:
    """Count the frames before the one that an SMPTE timecode names."""
    is_ntsc = math.isclose(fps * _NTSC_SLOWDOWN, round(fps), abs_tol=_NTSC_TOLERANCE)
    nominal_fps = round(fps) if is_ntsc else fps
    minutes = int(timecode["hours"]) * 60 + int(timecode["minutes"])
    seconds = minutes * 60 + int(timecode["seconds"])
    frame = int(timecode["frame"])
    if frame >= nominal_fps:
        raise InputError(f"{where}: the timecode {timecode[0]} names frame {frame} of a second, but fps is {fps:g}")
    nominal_frame = seconds * nominal_fps + frame

    is_drop_frame = timecode["separator"] == ";"
    if not is_drop_frame:
        return nominal_frame
    if nominal_fps == fps or nominal_fps not in _DROPPED_PER_MINUTE:
        raise InputError(f"{where}: {timecode[0]} is a drop-frame timecode, so fps is 29.97 or 59.94, not {fps:g}")
    minutes_with_drops = minutes - minutes // 10
    return nominal_frame - _DROPPED_PER_MINUTE[nominal_fps] * minutes_with_drops
