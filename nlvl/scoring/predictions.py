"""Prediction files: QVHighlights-style JSON Lines."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from feature_extraction.errors import InputError
from feature_extraction.files import read_text, write_text
from nlvl.data.parsing import json_objects, parse_text
from nlvl.data.records import Annotation
from nlvl.data.times import parse_seconds


class Moment(NamedTuple):
    """A span in seconds, and how sure the model is of it."""

    start: float
    end: float
    score: float


# Ranked moments by qid.
Predictions = Mapping[str, Sequence[Moment]]


def read_predictions(path: Path, rows: Sequence[Annotation]) -> Predictions:
    """The answers in `path` to `rows`. A line that answers none of them is an error: the files do not match."""
    known = {row.qid: row for row in rows}
    found: dict[str, list[Moment]] = {}
    for line, entry in json_objects(read_text(path), path):
        where, windows = f"{path}:{line}", entry.get("pred_relevant_windows")
        if "qid" not in entry or not isinstance(windows, list):
            raise InputError(f"{where}: expected 'qid' and the list 'pred_relevant_windows'")
        if (qid := parse_text(entry["qid"], where, "qid")) in found:
            raise InputError(f"{where}: qid {qid} is answered twice")
        if qid not in known:
            raise InputError(f"{where}: qid {qid} is not in {rows[0].file}, whose first is {rows[0].qid}")
        if parse_text(entry.get("vid", known[qid].video), where, "vid") != known[qid].video:
            raise InputError(f"{where}: qid {qid} is on video {entry['vid']}, but not in {known[qid].where}")
        found[qid] = [_moment(window, where) for window in windows]
    if not found:
        raise InputError(f"{path}: holds no predictions")
    return found


def _moment(window: object, where: str) -> Moment:
    if not isinstance(window, list) or len(window) not in (2, 3):
        raise InputError(f"{where}: expected a window as [start, end, score], found {window!r:.60}")
    start, end = parse_seconds(window[0], where, "start"), parse_seconds(window[1], where, "end")
    return Moment(start, end, parse_seconds(window[2], where, "score") if len(window) == 3 else 0.0)


def write_predictions(
    path: Path, rows: Sequence[Annotation], predictions: Predictions, hops: Mapping[str, object] | None = None
) -> None:
    entries = (
        {"qid": row.json_qid, "query": row.query, "vid": row.video, "pred_relevant_windows": predictions[row.qid]}
        | ({"hops": hops[row.qid]} if hops else {})
        for row in rows
        if row.qid in predictions
    )
    write_text(path, "".join(json.dumps(entry) + "\n" for entry in entries))
