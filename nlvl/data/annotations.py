"""Annotation files. The format is recognized from the content."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from feature_extraction.errors import InputError
from feature_extraction.files import read_text
from nlvl.data.records import Annotation, json_objects, parse_duration, parse_json, parse_span, parse_text
from nlvl.data.tables import fields_of, find_header, read_table

SUFFIXES = (".txt", ".json", ".jsonl", ".csv", ".tsv")

_COLUMNS = ("video", "start", "end", "query")
_CHARADES_LINE = re.compile(r"^[ \t]*\S+[ \t]+\S+[ \t]+[^\s#]+[ \t]*##", re.MULTILINE)
_FIRST_VALUE_IS_OBJECT = re.compile(r'\s*\{\s*("(?:[^"\\]|\\.)*"\s*:\s*\{|\}\s*$)')


def read_annotations(path: str | Path) -> list[Annotation]:
    """Every row of the file, in order, sound or not. A row that cannot be parsed raises `InputError`."""
    path = Path(path)
    text = read_text(path)
    if text.lstrip().startswith("{"):
        rows = _by_video(text, path) if _FIRST_VALUE_IS_OBJECT.match(text) else _objects(text, path)
    elif re.match(r"\s*\[\s*\{", text):
        rows = _objects(text, path)
    elif header := find_header(text, _COLUMNS):
        rows = (_flat(cells, path, line) for line, cells in read_table(text, path, header) if not _is_total(cells))
    elif _CHARADES_LINE.search(text[:100_000]):
        rows = _charades(text, path)
    elif text.strip():
        absent = (
            ", ".join(column for column in _COLUMNS if not find_header(text, [column])) or "all of them in one line"
        )
        raise InputError(f"{path}:1: not a known annotation format; as a table, its header lacks {absent}")
    else:
        rows = iter(())
    if not (found := _with_ids_and_durations(list(rows))):
        raise InputError(f"{path}: holds no annotations")
    return found


def is_duration_table(path: Path) -> bool:
    text = read_text(path)
    return bool(find_header(text, ("video", "duration"))) and not find_header(text, ("start",))


def _with_ids_and_durations(rows: list[Annotation]) -> list[Annotation]:
    """Number the rows that have no id, and let a duration given on one row of a video stand for all."""
    timed: dict[str, Annotation] = {}
    for row in [] if _times_moments(rows) else rows:
        if row.duration and abs((timed.setdefault(row.video, row).duration or 0) - row.duration) > 0.01:
            first = timed[row.video]
            raise InputError(
                f"{row.where}: video {row.video} lasts {row.duration:g} s here and {first.duration:g} s on line "
                f"{first.line}; a duration is the whole video's, not the moment's"
            )
    seen: Counter[str] = Counter()
    named: dict[str, Annotation] = {}
    for row in rows:
        qid = row.qid or f"{row.video}#{seen[row.video]}"
        seen[row.video] += 1
        if qid in named:
            raise InputError(f"{row.where}: qid {qid} is already used on line {named[qid].line}")
        duration = timed[row.video].duration if row.video in timed else None
        named[qid] = Annotation(qid, row.video, row.query, row.spans, duration, row.file, row.line)
    return list(named.values())


def _times_moments(rows: list[Annotation]) -> bool:
    """Whether the durations are the moments' lengths, as in many a spreadsheet, and so say nothing of the videos."""
    lengths = (abs(end - start - (row.duration or 0)) < 0.1 for row in rows for start, end in row.spans)
    return all(lengths) and any(start > 0.1 for row in rows for start, _ in row.spans)


def _flat(fields: Mapping[str, Any], path: Path, line: int) -> Annotation:
    """A row of a table or of JSON Lines."""
    where = f"{path}:{line}"
    if fields.get("video") in (None, "") or "query" not in fields:
        raise InputError(f"{where}: the row has no {'video' if 'query' in fields else 'query'}")
    windows = fields.get("windows", [])
    if "start" in fields or "end" in fields:
        windows = [[fields.get("start"), fields.get("end")]]
    if not isinstance(windows, list):
        raise InputError(f"{where}: relevant_windows should be a list of [start, end]")
    spans = tuple(parse_span(window, where) for window in windows)
    duration = parse_duration(fields.get("duration"), where)
    qid, video, query = (parse_text(fields.get(field, ""), where, field) for field in ("qid", "video", "query"))
    return Annotation(qid, video, query, spans, duration, str(path), line)


def _is_total(cells: Mapping[str, str]) -> bool:
    return cells.get("video", "").lower().rstrip("s:") == "total" and not cells.get("query")


def _object(entry: dict[str, Any], path: Path, line: int) -> Annotation:
    values = list(entry.values())
    return _flat({field: values[places[0]] for field, places in fields_of(tuple(entry)).items()}, path, line)


def _objects(text: str, path: Path) -> Iterator[Annotation]:
    return (_object(entry, path, line) for line, entry in json_objects(text, path))


def _by_video(text: str, path: Path) -> Iterator[Annotation]:
    """ActivityNet Captions, the CD splits, and TACoS, whose timestamps are frames."""
    keys = re.finditer(r'("(?:[^"\\]|\\.)*")(\s*:\s*\{)?', text)
    offset, line = 0, 1
    for video, entry in parse_json(text, path).items():
        if key := next((key for key in keys if key[2] and json.loads(key[1]) == video), None):
            offset, line = key.start(), line + text.count("\n", offset, key.start())
        where = f"{path}:{line}: video {video}"
        spans, sentences = (
            entry.get(name) if isinstance(entry, dict) else None for name in ("timestamps", "sentences")
        )
        if not (isinstance(spans, list) and isinstance(sentences, list)):
            raise InputError(f"{where}: expected the lists 'timestamps' and 'sentences'")
        if len(spans) != len(sentences):
            raise InputError(f"{where}: {len(spans)} timestamps but {len(sentences)} sentences")
        duration, rate = parse_duration(entry.get("duration", entry.get("video_duration")), where), 1.0
        if duration is None and "fps" in entry:
            rate = parse_duration(entry["fps"], where, "fps") or rate
            frames = parse_duration(entry.get("num_frames"), where, "num_frames")
            duration = frames and frames / rate
        for span, sentence in zip(spans, sentences):
            start, end = parse_span(span, where)
            query = parse_text(sentence, where, "query")
            yield Annotation("", video, query, ((start / rate, end / rate),), duration, str(path), line)


def _charades(text: str, path: Path) -> Iterator[Annotation]:
    durations = _charades_durations(path.parent)
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            head, marker, query = line.partition("##")
            if not marker or len(parts := head.split()) != 3:
                raise InputError(f"{path}:{number}: expected 'VIDEO START END##sentence', found {line!r:.60}")
            row = _flat(dict(zip(("video", "start", "end"), parts), query=query), path, number)
            yield replace(row, duration=durations.get(row.video))


def _charades_durations(folder: Path) -> dict[str, float | None]:
    durations: dict[str, float | None] = {}
    for path in sorted(folder.iterdir()):
        if path.name.lower() == "charades.json":
            entries = parse_json(read_text(path), path)
            if not (isinstance(entries, dict) and all(isinstance(entry, dict) for entry in entries.values())):
                raise InputError(f"{path}:1: expected {{video: {{'duration': seconds}}}}")
            for video, entry in entries.items():
                durations[video] = parse_duration(entry.get("duration"), f"{path}: video {video}")
        elif re.fullmatch(r"charades_v1_.*\.csv", path.name.lower()):
            if not (header := find_header(text := read_text(path), ("video", "duration"))):
                raise InputError(f"{path}:1: expected the columns id and length")
            for line, cells in read_table(text, path, header):
                durations[cells.get("video", "")] = parse_duration(cells.get("duration"), f"{path}:{line}")
    return durations
