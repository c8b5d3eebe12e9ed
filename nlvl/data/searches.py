"""The Human Searches file of Action Search (Alwassel et al., 2018), which has a row for each step of each search."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from feature_extraction.errors import InputError
from feature_extraction.files import read_text
from nlvl.data.columns import ACCEPTED_NAMES
from nlvl.data.queries import validate_query
from nlvl.data.tables import read_fields
from nlvl.data.times import parse_seconds

_COLUMN_NAMES = {
    "search": ("searchid",),
    "step": ("stepid",),
    "video": ACCEPTED_NAMES["video"] + ACCEPTED_NAMES["id"],
    "time": ("time",),
    "action": ("targetaction",),
}


@dataclass(frozen=True)
class Search:
    """One person's search of one video for an action.

    Attributes:
        video: The video's id.
        query: The action that was looked for.
        times: Where the person looked at each step, in seconds.
    """

    video: str
    query: str
    times: list[float]


class _Step(NamedTuple):
    number: float
    time: float
    action: str


def read_searches(path: Path) -> list[Search]:
    """Read a file of human searches.

    Args:
        path: A table with the columns search-id, step-id, video-id, time and target-action.

    Returns:
        The searches in the order of their first rows, each with its steps in the order of their ids.

    Raises:
        InputError: If a column is missing, or a row cannot be parsed.
    """
    rows = read_fields(read_text(path), path, _COLUMN_NAMES)
    if rows is None:
        raise InputError(f"{path}:1: expected the columns search-id, step-id, video-id, time and target-action")

    steps_by_search: dict[tuple[str, str], list[_Step]] = {}
    for line, cells in rows:
        where = f"{path}:{line}"
        step = _Step(
            number=parse_seconds(cells.get("step"), where, "step"),
            time=parse_seconds(cells.get("time"), where, "time"),
            action=validate_query(cells.get("action", ""), where),
        )
        search_and_video = (cells.get("search", ""), cells.get("video", ""))
        steps_by_search.setdefault(search_and_video, []).append(step)

    searches = []
    for (_, video), steps in steps_by_search.items():
        steps.sort()
        searches.append(Search(video, query=steps[0].action, times=[step.time for step in steps]))
    return searches
