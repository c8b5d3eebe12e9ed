"""Annotation files. The format is recognized from the content."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from feature_extraction.errors import InputError
from feature_extraction.files import read_text
from nlvl.data import workbooks
from nlvl.data.columns import NAMES, TableOptions, candidates, lacking
from nlvl.data.flat import ROUNDING_SECONDS, json_annotations, require_header, table_annotations
from nlvl.data.parsing import parse_duration, parse_json, parse_span, parse_text
from nlvl.data.records import Annotation
from nlvl.data.tables import Table, find_header, read_fields, read_table

SUFFIXES = (".txt", ".json", ".jsonl", ".csv", ".tsv", workbooks.SUFFIX)
CHARADES_TABLE = re.compile(r"charades_v1_.*\.csv", re.IGNORECASE)
# Lengths that are not rounded to whole seconds agree to within this.
SAME_LENGTH_SECONDS = 0.1

_DURATION_NAMES = {"video": NAMES["video"] + NAMES["id"], "duration": NAMES["video_duration"] + NAMES["duration"]}
_CHARADES_LINE = re.compile(r"^[ \t]*\S+[ \t]+\S+[ \t]+[^\s#]+[ \t]*##", re.MULTILINE)
_FIRST_VALUE_IS_OBJECT = re.compile(r'\s*\{\s*("(?:[^"\\]|\\.)*"\s*:\s*\{|\}\s*$)')
_JSON_ROWS = re.compile(r"\s*(\[\s*)?\{")


def read_annotations(path: str | Path, options: TableOptions | None = None) -> list[Annotation]:
    """Every row of the file, in order, sound or not. A row that cannot be parsed raises `InputError`.

    Args:
        path: a table (text or .xlsx), JSON rows, or a benchmark's own file.
        options: column names and a frame rate, for tables and JSON rows. The benchmarks' formats ignore them.
    """
    path = Path(path)
    if not (rows := list(_read(path, options or TableOptions()))):
        raise InputError(f"{path}: holds no annotations")
    return _with_ids_and_durations(rows)


def duration_table_columns(path: Path) -> list[str]:
    """The header of a table that gives videos' durations and no start, or nothing if it is another kind."""

    def lacks(names: Sequence[str]) -> set[str]:
        return _DURATION_NAMES.keys() - candidates(names, {}, _DURATION_NAMES).keys()

    names = find_header(read_text(path), lacks).names
    return [] if lacks(names) or "start" in candidates(names, {}) else names


def _read(path: Path, options: TableOptions) -> Iterable[Annotation]:
    lacks = partial(lacking, named=options.columns)
    if workbooks.is_workbook(path):
        return table_annotations(workbooks.read_workbook(path, lacks), options)
    text = read_text(path)
    if not text or text.isspace():
        return []
    if _FIRST_VALUE_IS_OBJECT.match(text):
        return _by_video(text, path)
    if _JSON_ROWS.match(text):
        return json_annotations(text, path, options)
    header = find_header(text, lacks)
    if lacks(header.names) and _CHARADES_LINE.search(text[:100_000]):
        return _charades(text, path)
    require_header(Table(path, header, []), options)
    return table_annotations(read_table(text, path, header), options)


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
        if qid == row.qid and duration == row.duration:
            named[qid] = row
        else:
            named[qid] = Annotation(
                qid, row.video, row.query, row.spans, duration, row.file, row.line, row.qid_is_number
            )
    return list(named.values())


def _times_moments(rows: list[Annotation]) -> bool:
    """Whether the durations are the moments' lengths, as in many a spreadsheet, and so say nothing of the videos.

    They are if each is its moment's length, exactly or rounded, and some moment is not the whole video.
    """

    def moments() -> Iterator[tuple[float, float, float]]:
        return ((start, end, row.duration) for row in rows if row.duration for start, end in row.spans)

    if all(abs(end - start - duration) < SAME_LENGTH_SECONDS for start, end, duration in moments()):
        return any(start > SAME_LENGTH_SECONDS for start, _, _ in moments())
    if all(_is_rounded(duration, end - start) for start, end, duration in moments()):
        return any(end > duration + ROUNDING_SECONDS / 2 for _, end, duration in moments())
    return False


def _is_rounded(duration: float, length: float) -> bool:
    """Whether one is the other but for rounding, of the duration or of the moment's two ends."""
    is_whole = duration.is_integer() or length.is_integer()
    return abs(length - duration) <= (ROUNDING_SECONDS if is_whole else SAME_LENGTH_SECONDS)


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
        for place, (span, sentence) in enumerate(zip(spans, sentences)):
            start, end = parse_span(span, where)
            query = parse_text(sentence, where, "query")
            yield Annotation(f"{video}#{place}", video, query, ((start / rate, end / rate),), duration, str(path), line)


def _charades(text: str, path: Path) -> Iterator[Annotation]:
    durations = _charades_durations(path.parent)
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            head, marker, query = line.partition("##")
            if not marker or len(parts := head.split()) != 3:
                raise InputError(f"{path}:{number}: expected 'VIDEO START END##sentence', found {line!r:.60}")
            where = f"{path}:{number}"
            video, *times = parts
            spans = (parse_span(times, where),)
            yield Annotation(
                "", video, parse_text(query, where, "query"), spans, durations.get(video), str(path), number
            )


def _charades_durations(folder: Path) -> dict[str, float | None]:
    durations: dict[str, float | None] = {}
    for path in sorted(folder.iterdir()):
        if path.name.lower() == "charades.json":
            entries = parse_json(read_text(path), path)
            if not (isinstance(entries, dict) and all(isinstance(entry, dict) for entry in entries.values())):
                raise InputError(f"{path}:1: expected {{video: {{'duration': seconds}}}}")
            for video, entry in entries.items():
                durations[video] = parse_duration(entry.get("duration"), f"{path}: video {video}")
        elif CHARADES_TABLE.fullmatch(path.name):
            if (rows := read_fields(read_text(path), path, _DURATION_NAMES)) is None:
                raise InputError(f"{path}:1: expected the columns id and length")
            for line, cells in rows:
                durations[cells.get("video", "")] = parse_duration(cells.get("duration"), f"{path}:{line}")
    return durations
