"""Accuracy and probes on a budget. Encoded clips are reused here, so this says nothing of time; `first_answer` does.

python -m benchmarks.search DATA RUNS cooking|hour [SPLIT]
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.tables import SEEDS, scores_table, trained
from feature_extraction.features import Features
from feature_extraction.sources import InMemoryFeatures
from nlvl.data.annotations import read_annotations
from nlvl.data.records import Annotation
from nlvl.evaluation import evaluate, open_split
from nlvl.evaluation.inputs import VideoSource, shuffled
from nlvl.evaluation.localization import answers, first_inside
from nlvl.inference.localizer import Localizer
from nlvl.inference.outputs import Video
from nlvl.scoring.metrics import score
from nlvl.search import LEARNED
from nlvl.search.action_search import StoppingActionSearch

COLUMNS = {"miou": "mIoU", "r1@0.7": "R1@0.7", "clips": "clips seen", "probes": "probes to land", "landed": "landed, %"}


@dataclass(frozen=True)
class Previewed(InMemoryFeatures):
    cheap: np.ndarray | None = field(default=None, repr=False)

    def preview(self) -> np.ndarray | None:
        return self.cheap


def searched(
    localizer: Localizer, rows: list[Annotation], video_of: VideoSource, policy: str, budget: float
) -> list[dict[str, Any]]:
    found = list(answers(localizer, rows, video_of, policy=policy, budget=budget))
    clips, probes, landed = np.mean(
        [[one.clips_encoded, *first_inside(one, row, budget)] for row, one in found], axis=0
    )
    values = score(rows, {row.qid: one.moments for row, one in found}, intervals=False).values
    return [values | {"clips": clips, "probes": probes, "landed": 100 * landed}]


def cooking(root: Path, runs: Path, split: str) -> None:
    folders = [
        trained(root, runs / f"search{seed}", f"search={'adaptive' if seed else 'all'}", f"seed={seed}")
        for seed in SEEDS
    ]
    systems: dict[str, list[dict[str, Any]]] = {}
    for seed, run in enumerate(folders):
        result = evaluate(run, split, policies=["adaptive", "uniform"] if seed else ["all"], budgets=[0.1, 0.25])
        print(f"seed {seed}, all clips: {result.scores.values['miou']:.1f}", flush=True)
        for point in result.sweep:
            systems.setdefault(f"`{point.policy}`, {point.budget:.0%}", []).append(point.to_json())
    print(scores_table(f"`cooking`, {split}", systems, COLUMNS), flush=True)
    localizer, rows, video_of = open_split(folders[0], split)

    def blank(row: Annotation) -> Video:
        video = video_of(row)
        return Video(video.features.mean(dim=0).expand_as(video.features), video.duration)

    controls = {
        f"`{policy}`, {name}": searched(localizer, rows, source, policy, 0.1)
        for policy in ("adaptive", *LEARNED)
        for name, source in (("shuffled", shuffled(video_of)), ("blank", blank))
    }
    with patch.object(StoppingActionSearch, "stops", False):
        controls["`action_search_stop`, not stopping"] = searched(localizer, rows, video_of, "action_search_stop", 0.1)
    print(scores_table("at 10%", controls, COLUMNS))


def _by_id(sources: Mapping[str, Any]) -> VideoSource:
    return lambda row: sources[row.video]


def hour(root: Path) -> None:
    localizer, rows = Localizer.zero_shot(), read_annotations(root / "hour.json")
    localizer.model.text.preload([row.query for row in rows])
    store, file = Features([root / "features"]), localizer.open(root / "long" / "hour.mp4")
    whole = Previewed(store.read("hour"), file.duration, store.changes("hour"), cheap=file.preview())
    assert whole.cheap is not None and whole.changes is not None

    def on(source: InMemoryFeatures, policy: str, budget: float) -> list[dict[str, Any]]:
        return searched(localizer, rows, _by_id({"hour": source}), policy, budget)

    systems = {
        "all clips": on(whole, "uniform", 1),
        "the preview alone": on(InMemoryFeatures(whole.cheap, whole.duration), "uniform", 1),
        "`uniform`, 10%": on(whole, "uniform", 0.1),
        "`adaptive`, 10%, no preview": on(replace(whole, cheap=None), "adaptive", 0.1),
        "`adaptive`, 10%": on(whole, "adaptive", 0.1),
    }
    print(scores_table("`hour.mp4`", systems, COLUMNS), flush=True)
    growth: dict[str, list[dict[str, Any]]] = {}
    for seconds in (30, 720, whole.duration):
        own, pieces = _excerpts(rows[::4], whole, seconds)
        for name, policy, cheap in (
            ("`random`", "random", False),
            ("`adaptive`, no preview", "adaptive", False),
            ("`adaptive`", "adaptive", True),
        ):
            chosen = pieces if cheap else {video: replace(piece, cheap=None) for video, piece in pieces.items()}
            growth[f"{seconds:.0f} s, {name}"] = searched(localizer, own, _by_id(chosen), policy, 0.5)
    print(scores_table("at 50%", growth, COLUMNS))


def _excerpts(
    rows: list[Annotation], whole: Previewed, seconds: float
) -> tuple[list[Annotation], dict[str, Previewed]]:
    """For each query, a stretch of the hour that holds its moment at a random place."""
    assert whole.cheap is not None and whole.changes is not None
    rng, rate, own, pieces = np.random.default_rng(0), whole.duration / whole.num_clips, [], {}
    size = round(seconds / rate)
    for row in rows:
        ((start, end),) = row.spans
        first = int(np.clip((start - rng.random() * max(0, seconds - (end - start))) / rate, 0, whole.num_clips - size))
        part, offset = slice(first, first + size), first * rate
        pieces[row.qid] = Previewed(whole.features[part], size * rate, whole.changes[part], cheap=whole.cheap[part])
        own.append(replace(row, video=row.qid, spans=((start - offset, end - offset),), duration=size * rate))
    return own, pieces


if __name__ == "__main__":
    data, runs, part, *split = sys.argv[1:]
    cooking(Path(data, "cooking"), Path(runs), (split or ["test"])[0]) if part == "cooking" else hour(
        Path(data, "reels")
    )
