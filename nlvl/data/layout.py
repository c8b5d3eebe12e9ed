"""Which column of a table holds which field of an annotation. Where the names leave doubt, the user is asked."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath

from feature_extraction.errors import InputError, join_names
from nlvl.data.columns import TIME_FIELDS, Column, candidates, how_to_name, plain
from nlvl.data.tables import Table
from nlvl.data.times import Unit

MAX_COLUMNS_LISTED = 60
# Plain names of columns that are about the labelling, and so are neither the query nor the end.
_BOOKKEEPING = re.compile(r"|unnamed\d*|index|row|no|notes?|comments?|annotator|split|subset|confidence|score")
_ABOUT_A_VIDEO = re.compile(r"vid|file|path|clip|media|movie|film|recording|source|url|youtube")
# In the exports of behaviour-coding tools, "Description" is about the whole observation.
_BEHAVIOR = ("behavior", "behaviour")
_AS_SECONDS = (None, Unit.SECONDS, Unit.CLOCK)
_LIKE_A_TIME = re.compile(r"(\d[\d:;., ]*+[a-z]{0,7}+ ?)+")


def ask_for(table: Table, cause: str, *fields: str) -> InputError:
    """An error that lists the file's columns, and says how to name the right ones for `fields`."""
    if not any(table.header.names):
        return InputError(f"{table.where}: {cause}")
    names = join_names((f"{name!r:.60}" for name in table.header.names if name), MAX_COLUMNS_LISTED)
    return InputError(f"{table.where}: {cause}. The columns are {names}. Name the right ones {how_to_name(*fields)}")


def require_named(table: Table, named: Mapping[str, str]) -> None:
    found = candidates(table.header.names, named)
    for field, name in named.items():
        if field not in found:
            raise ask_for(table, f"there is no column {name!r} to take the {field} from", field)


def in_doubt(names: Sequence[str], named: Mapping[str, str]) -> list[str]:
    """The fields that the header has a candidate for, but one that cannot be trusted."""
    found = candidates(names, named)
    labels = found.get("label", [])
    if "query" in named:
        return []
    if "query" in found:
        is_description = plain(found["query"][0].name) == "description"
        return ["query"] if is_description and any(plain(label.name) in _BEHAVIOR for label in labels) else []
    # A label is the query only where nothing else could be.
    return ["query"] if len(labels) > 1 or (labels and _unknown_places(names, found)) else []


def choose_columns(table: Table, named: Mapping[str, str]) -> dict[str, Column]:
    """The column for each field that the table has.

    Args:
        named: the user's column for some fields.

    Returns:
        Columns for any of qid, video, query, start, end, windows and fps; `duration`, which may be the video's
        or the moment's; and `length`, the moment's, in place of an end.
    """
    require_named(table, named)
    if in_doubt(table.header.names, named):
        raise ask_for(table, "more than one column could be the query", "query")
    found = candidates(table.header.names, named)
    unknown = _unknown_places(table.header.names, found)
    if "query" not in found and "label" in found:
        found["query"] = found["label"]
        if (labels := table.values(found["label"][0].place)) and all(label.isdecimal() for label in labels):
            raise ask_for(table, f"{found['label'][0].name!r} holds numbers, where a query is words", "query")
    if "video" not in found and (videos := _videos_by_path_or_id(table, found, unknown)):
        found["video"] = videos
    if "start" in found and "end" not in found and "duration" in found:
        if "duration" not in named and any(_holds_times(table, place) for place in unknown):
            raise ask_for(table, "name the end, or else the duration if it is the moment's length", "end")
        found["length"] = found.pop("duration")
    _drop_durations_in_other_units(found, named)
    if "video_duration" in found and not ("duration" in named and "duration" in found):
        found["duration"] = found["video_duration"]
    wanted = ("qid", "video", "query", "start", "end", "length", "duration", "windows")
    columns = table.best({field: found[field] for field in wanted if field in found})
    _require_clear_units(table, columns, found)
    return columns | ({"fps": found["fps"][0]} if "fps" in found else {})


def _unknown_places(names: Sequence[str], found: Mapping[str, Sequence[Column]]) -> list[int]:
    known = {column.place for columns in found.values() for column in columns}
    return [place for place, name in enumerate(names) if place not in known and not _BOOKKEEPING.fullmatch(plain(name))]


def _drop_durations_in_other_units(found: dict[str, list[Column]], named: Mapping[str, str]) -> None:
    """A column such as "Length (min)" beside times in seconds is a rough aside, and no duration to clip spans to."""
    start_units = [column.unit for column in found.get("start", [])[:1]]
    for field in ("duration", "video_duration"):
        if field in found and field not in named:
            found[field] = [column for column in found[field] if column.unit in (*_AS_SECONDS, *start_units)]
            if not found[field]:
                del found[field]


def _holds_times(table: Table, place: int) -> bool:
    return any(_LIKE_A_TIME.fullmatch(value) for value in table.values(place))


def _videos_by_path_or_id(table: Table, found: Mapping[str, list[Column]], unknown: Sequence[int]) -> list[Column]:
    """The candidates for the video where no column is plainly it. An `id` may be the video's or the row's."""
    if "id" not in found:
        return found.get("path", [])
    ids = table.values(found["id"][0].place)
    if "path" in found:
        paths = table.values(found["path"][0].place)
        return found["id"] if len(ids) == len(paths) and all(map(_names_file, ids, paths)) else found["path"]
    if len(set(ids)) == len(ids) and all(name.isdecimal() for name in ids):
        countings = ({str(number) for number in range(first, first + len(ids))} for first in (0, 1))
        counts_rows = len(ids) > 1 and set(ids) in countings
        if counts_rows or any(_ABOUT_A_VIDEO.search(plain(table.header.names[place])) for place in unknown):
            raise ask_for(table, f"{found['id'][0].name!r} seems to number the rows, not to name videos", "video")
    return found["id"]


def _names_file(name: str, path: str) -> bool:
    """Whether an id is a file's name or part of it, as abc is of v_abc.mp4. A row's number could be so by chance."""
    file = PureWindowsPath(path)  # which parts at either slash
    return name == file.stem or (name in file.name and not name.isdecimal())


def _require_clear_units(table: Table, columns: Mapping[str, Column], found: Mapping[str, Sequence[Column]]) -> None:
    times = [column for field, column in columns.items() if field in (*TIME_FIELDS, "length")]
    other_unit = next((column for column in times if column.unit not in _AS_SECONDS), None)
    no_unit = next((column for column in times if column.unit is None), None)
    if other_unit and no_unit:
        raise InputError(
            f"{table.where}: {other_unit.name!r} is not in seconds, and {no_unit.name!r} has no unit; "
            "put one in its name, such as (s), (ms) or (frames)"
        )
    for field in ("start", "end"):
        minutes = next((column for column in found.get(field, []) if column.unit is Unit.MINUTES), None)
        if minutes and columns[field].unit is Unit.SECONDS and _is_split_time(table, minutes, columns[field]):
            raise InputError(
                f"{table.where}: the {field} is split over {minutes.name!r} and {columns[field].name!r}; "
                "join them in one column, as in 1:05"
            )


def _is_split_time(table: Table, minutes: Column, seconds: Column) -> bool:
    """Whether some row has a minute or more in one column and less than a minute in the other."""
    return any(
        re.fullmatch(r"0*[1-9]\d*", str(cells[minutes.place]))
        and re.fullmatch(r"[0-5]?\d([.,]\d+)?", str(cells[seconds.place]))
        for _, cells in table.rows
        if max(minutes.place, seconds.place) < len(cells)
    )
