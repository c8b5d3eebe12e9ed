"""Step labels without people, as TIPS makes them: from how-to videos whose speech counts its steps."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from feature_extraction.errors import InputError
from feature_extraction.files import read_text, write_text
from nlvl.chapters.formats import Chapter
from nlvl.chapters.markers import Marker, headline, hide_markers, markers
from nlvl.data.parsing import parse_duration, parse_json
from nlvl.data.subtitles import Cue, read_subtitles, subtitle_files
from nlvl.data.tables import table_text
from nlvl.data.times import parse_seconds

INFO = ".info.json"
HOW_TO = re.compile(r"\b(how[ -](to|do|i)|ways? to|steps to|step[ -]by[ -]step|tutorial|diy)\b", re.IGNORECASE)
# A chapter mark this near to a spoken marker is the same step, and gives it its time and title.
SAME_STEP_SECONDS, SHORTEST_STEP = 10.0, 1.0


@dataclass(frozen=True)
class Verdict:
    video: str
    reason: str
    duration: float = 0.0
    steps: list[Chapter] = field(default_factory=list)  # empty if the video was left out


def mine(folder: Path) -> Iterator[Verdict]:
    """A verdict on each video that yt-dlp described under `folder`."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    if not (infos := sorted(path for path in folder.rglob(f"*{INFO}") if not path.name.startswith("."))):
        raise InputError(f"{folder}: has no {INFO} files; save them with yt-dlp --write-info-json --write-subs")
    subtitles = subtitle_files(folder)
    for path in infos:
        video = path.relative_to(folder).as_posix().removesuffix(INFO)
        try:
            yield _judge(video, path, subtitles.get(video))
        except InputError as error:
            yield Verdict(video, f"unreadable: {error}")


def _judge(video: str, path: Path, subtitles: Path | None) -> Verdict:
    if not isinstance(info := parse_json(read_text(path), path), dict):
        raise InputError(f"{path}:1: expected a JSON object")
    if not HOW_TO.search(str(info.get("title", ""))):
        return Verdict(video, "its title is not a how-to")
    if not subtitles or not (cues := read_subtitles(subtitles)):
        return Verdict(video, "it has no subtitles")
    spoken = [next(same) for _, same in groupby(markers(cues), key=lambda marker: marker.number)]
    if len(spoken) < 2:
        return Verdict(video, f"its speech counts {'only one step' if spoken else 'no steps'}")
    counts: list[list[Marker]] = []
    for marker in spoken:
        counts += [[]] if marker.number == 1 or not counts else []
        counts[-1].append(marker)
    if any(marker.number != place for count in counts for place, marker in enumerate(count, 1)):
        return Verdict(video, f"its steps are out of order: {', '.join(str(marker.number) for marker in spoken)}")
    # An overview or a recap counts the steps too, but quickly.
    counted = max(counts, key=lambda count: count[-1].time - count[0].time)
    duration = parse_duration(info.get("duration"), str(path)) or cues[-1].end
    steps, marked = _steps(counted, _marks(info, path), duration)
    if any(step.end - step.start < SHORTEST_STEP for step in steps):
        return Verdict(video, "its steps are only listed, or lie past its end")
    return Verdict(video, f"{len(steps)} steps in order, {marked} of them at chapter marks", duration, steps)


def _marks(info: dict[str, Any], path: Path) -> list[tuple[float, str]]:
    marks = info.get("chapters") or []
    if not isinstance(marks, list) or not all(isinstance(mark, dict) for mark in marks):
        raise InputError(f"{path}: chapters should be a list of objects")
    return sorted(
        (parse_seconds(one.get("start_time"), str(path), "start_time"), str(one.get("title") or "")) for one in marks
    )


def _steps(counted: list[Marker], marks: list[tuple[float, str]], duration: float) -> tuple[list[Chapter], int]:
    starts, titles, marked = [], [], 0
    for marker in counted:
        time, title = min(marks, key=lambda mark: abs(mark[0] - marker.time), default=(-1e9, ""))
        if abs(time - marker.time) > SAME_STEP_SECONDS or min(counted, key=lambda one: abs(one.time - time)) != marker:
            time, title = marker.time, ""
        else:
            marked += 1
        options = (" ".join(text.split()) for text in (re.sub(r"^\d+[.)] ", "", title), marker.said))
        plain = (cue.text for text in options for cue in hide_markers([Cue(0, 0, text)]))
        starts.append(round(time, 3))
        titles.append(next(filter(None, map(headline, plain)), f"step {marker.number}"))
    return [Chapter(*step) for step in zip(starts, [*starts[1:], duration], titles)], marked


def write_steps(path: Path, kept: list[Verdict]) -> None:
    """As a table, as JSON Lines or as ActivityNet's JSON, by the file's suffix."""
    names = ("video", "start", "end", "query", "video_duration")
    rows = [(verdict.video, *step, verdict.duration) for verdict in kept for step in verdict.steps]
    if path.suffix.lower() == ".csv":
        write_text(path, table_text([names, *rows]))
    elif path.suffix.lower() == ".jsonl":
        write_text(path, "".join(json.dumps(dict(zip(names, row))) + "\n" for row in rows))
    else:
        entries = {
            verdict.video: {
                "duration": verdict.duration,
                "timestamps": [step[:2] for step in verdict.steps],
                "sentences": [step.title for step in verdict.steps],
            }
            for verdict in kept
        }
        write_text(path, json.dumps(entries, indent=1))
