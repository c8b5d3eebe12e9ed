"""Predicted moments, and their files: JSON Lines in the style of QVHighlights."""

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
    """A predicted span of a video.

    Attributes:
        start: Seconds from the start of the video.
        end: Seconds from the start of the video.
        score: How sure the model is of it. Higher is surer.
    """

    start: float
    end: float
    score: float


# The moments for each qid, best first.
Predictions = Mapping[str, Sequence[Moment]]


def read_predictions(path: Path, annotations: Sequence[Annotation]) -> Predictions:
    """Read a prediction file, and check that it belongs to the annotations.

    Args:
        path: JSON Lines, or one JSON list, of objects with `qid`, `pred_relevant_windows` and optionally `vid`.
        annotations: The queries that it answers. It need not answer them all.

    Returns:
        The moments for each qid, in the file's order. A window without a score gets 0.

    Raises:
        InputError: If the file is empty or malformed, answers a query twice, or names a query or a video that does
            not match the annotations.
    """
    by_qid = {annotation.qid: annotation for annotation in annotations}
    predictions: dict[str, list[Moment]] = {}
    for line, entry in json_objects(read_text(path), path):
        where = f"{path}:{line}"
        windows = entry.get("pred_relevant_windows")
        if "qid" not in entry or not isinstance(windows, list):
            raise InputError(f"{where}: expected 'qid' and the list 'pred_relevant_windows'")

        qid = parse_text(entry["qid"], where, "qid")
        if qid in predictions:
            raise InputError(f"{where}: qid {qid} is answered twice")
        if qid not in by_qid:
            first = annotations[0]
            raise InputError(f"{where}: qid {qid} is not in {first.file}, whose first is {first.qid}")

        annotation = by_qid[qid]
        video = parse_text(entry.get("vid", annotation.video), where, "vid")
        if video != annotation.video:
            raise InputError(f"{where}: qid {qid} is on video {entry['vid']}, but not in {annotation.where}")
        predictions[qid] = [_parse_window(window, where) for window in windows]
    if not predictions:
        raise InputError(f"{path}: holds no predictions")
    return predictions


def _parse_window(window: object, where: str) -> Moment:
    if not isinstance(window, list) or len(window) not in (2, 3):
        raise InputError(f"{where}: expected a window as [start, end, score], found {window!r:.60}")
    start = parse_seconds(window[0], where, "start")
    end = parse_seconds(window[1], where, "end")
    score = parse_seconds(window[2], where, "score") if len(window) == 3 else 0.0
    return Moment(start, end, score)


def write_predictions(
    path: Path, annotations: Sequence[Annotation], predictions: Predictions, hops: Mapping[str, object] | None = None
) -> None:
    """Write a prediction file, with a line for each query that was answered.

    Args:
        path: The JSON Lines file to create or replace.
        annotations: The queries, in the order in which to write them.
        predictions: The moments for each qid.
        hops: For each qid, the seconds that a search policy looked at, by round. Written under `hops`, if given.
    """
    lines = []
    for annotation in annotations:
        if annotation.qid not in predictions:
            continue
        entry: dict[str, object] = {
            "qid": annotation.json_qid,
            "query": annotation.query,
            "vid": annotation.video,
            "pred_relevant_windows": predictions[annotation.qid],
        }
        if hops:
            entry["hops"] = hops[annotation.qid]
        lines.append(json.dumps(entry) + "\n")
    write_text(path, "".join(lines))
