"""The Human Searches file of Action Search (Alwassel et al., 2018): a row for each step of each search."""

from dataclasses import dataclass
from pathlib import Path

from feature_extraction.errors import InputError
from feature_extraction.files import read_text
from nlvl.data.columns import NAMES
from nlvl.data.queries import validate_query
from nlvl.data.tables import read_fields
from nlvl.data.times import parse_seconds

_COLUMNS = {
    "search": ("searchid",),
    "step": ("stepid",),
    "video": NAMES["video"] + NAMES["id"],
    "time": ("time",),
    "action": ("targetaction",),
}


@dataclass(frozen=True)
class Search:
    video: str
    query: str
    times: list[float]


def read_searches(path: Path) -> list[Search]:
    if (rows := read_fields(read_text(path), path, _COLUMNS)) is None:
        raise InputError(f"{path}:1: expected the columns search-id, step-id, video-id, time and target-action")
    steps: dict[tuple[str, str], list[tuple[float, float, str]]] = {}
    for line, cells in rows:
        step, time = (parse_seconds(cells.get(name), f"{path}:{line}", name) for name in ("step", "time"))
        validate_query(cells.get("action", ""), f"{path}:{line}")
        steps.setdefault((cells.get("search", ""), cells.get("video", "")), []).append((step, time, cells["action"]))
    return [Search(video, min(own)[2], [time for _, time, _ in sorted(own)]) for (_, video), own in steps.items()]
