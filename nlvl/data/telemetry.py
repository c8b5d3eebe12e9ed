"""Telling speech from the readings that drones, dashcams and camcorders save as subtitles."""

import re
from collections.abc import Sequence

# A file is telemetry if at least this fraction of its cues are readings.
MIN_FRACTION_OF_READINGS = 0.8
# A drone writes a cue for each frame, so only about this many are looked at.
NUM_SAMPLED = 200

_MEASUREMENT = re.compile(
    r"""
    \b[a-z][\w.]*\ ?[:=(]\ ?[-+]?\d[\w./%]*        # iso: 100, GPS(8.61, uavBat:16.7V
    | \b(?:iso|ss|ev|f/)\ ?[-+]?\d[\d./]*          # ISO 100, F/2.8
    | \b\d{1,4}([-/.])\d{1,2}\1\d{2,4}\b           # a date
    | \b\d{1,2}:\d\d:\d\d\b                        # a time of day
    | (?<!\d)\d+\.\d{4,}                           # a coordinate
    | (?<!\d)\d+\ ?(?:km/h|kph|mph|m/s)\b          # a speed
    """,
    re.IGNORECASE | re.VERBOSE,
)
_WORD = re.compile(r"[^\W\d_]{3,}")


def is_telemetry(texts: Sequence[str]) -> bool:
    """Tell whether a subtitle file holds a camera's readings, and not speech.

    Args:
        texts: The text of each of its cues.

    Returns:
        True if nearly all the cues hold more measurements than other words.

    >>> is_telemetry(["[iso: 100] [latitude: 1.0]"]), is_telemetry(["Set it to ISO 100 and wait"])
    (True, False)
    """
    stride = max(1, len(texts) // NUM_SAMPLED)
    sample = texts[::stride]
    readings = [text for text in sample if _is_reading(text)]
    return bool(readings) and len(readings) >= MIN_FRACTION_OF_READINGS * len(sample)


def _is_reading(text: str) -> bool:
    """Tell whether a cue holds more measurements than other words."""
    rest, num_measurements = _MEASUREMENT.subn(" ", text)
    return num_measurements > len(_WORD.findall(rest))
