"""Step boundaries and captions, beside their baselines.

python -m benchmarks.chapters DATA RUNS steps|reels|captions|speech [SPLIT]
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.spoken_steps import VIDEOS, write_spoken_steps
from benchmarks.tables import SEEDS, scores_table, trained
from feature_extraction import timeline
from feature_extraction.features import Features
from nlvl.data.annotations import read_annotations
from nlvl.data.records import Annotation, by_video
from nlvl.evaluation import evaluate
from nlvl.inference.chapterer import Chapterer
from nlvl.scoring.boundaries import even_split, score_starts
from nlvl.scoring.metrics import metric_label


def over_seeds(root: Path, runs: Path, name: str, split: str, *overrides: str) -> None:
    results = [evaluate(trained(root, runs / f"{name}{seed}", *overrides, f"seed={seed}"), split) for seed in SEEDS]
    systems = {results[0].model: [result.scores.values for result in results]}
    systems |= {
        results[0].title(other): [result.baselines[other].values for result in results]
        for other in results[0].baselines
    }
    print(
        scores_table(f"`{root.name}`, {split}", systems, {key: metric_label(key) for key in results[0].scores.values})
    )
    print(
        "95% intervals:",
        [result.scores.intervals for result in results],
        {key: one.intervals for key, one in results[0].baselines.items()},
    )
    print([result.remarks()[:1] for result in results])


def shot_cuts(features: Features, rows: list[Annotation], lowest: float, apart: float) -> dict[str, np.ndarray]:
    """Plain shot detection: every jump of the picture over `lowest` that is the largest within `apart` seconds."""
    found = {}
    for video, (first, *_) in by_video(rows).items():
        steps = np.ravel(features.changes(video))  # type: ignore[arg-type]
        times = timeline.to_seconds(np.arange(len(steps)) + 0.5, len(steps), first.duration or 0)
        found[video] = np.array(
            [
                time
                for time, step in zip(times, steps)
                if step > lowest and step >= steps[abs(times - time) <= apart].max()
            ]
        )
    return found


def reels(root: Path, split: str) -> None:
    features, chapterer = Features([root / "features"]), Chapterer.load()
    rows, tuning = (read_annotations(root / f"{name}.json") for name in (split, "val"))
    options = [(lowest, apart) for lowest in np.arange(0.05, 0.35, 0.025) for apart in (0.5, 1, 2)]
    best = max(
        options,
        key=lambda one: score_starts(tuning, shot_cuts(features, tuning, *one), intervals=False).values["f1@2s"],
    )
    found = {
        "even split, told the number": even_split(rows),
        "shot cuts, tuned on validation": shot_cuts(features, rows, *best),
        "training-free": {video: chapterer.starts(chapterer.encode_from(features, video)) for video in by_video(rows)},
    }
    systems: dict[str, list[dict[str, Any]]] = {
        name: [score_starts(rows, starts).values] for name, starts in found.items()
    }
    print(scores_table(f"`reels`, {split}", systems, {"f1@2s": "F1@2s", "f1": "F1", "soda": "SODA"}))


def main(data: Path, runs: Path, part: str, split: str = "test") -> None:
    if part == "reels":
        reels(data / "reels", split)
    elif part == "speech":
        if not (root := runs / "spoken").exists():
            write_spoken_steps(root, VIDEOS)
        over_seeds(root, runs, "heard", split, "experiment=steps", "model.members=1")
        over_seeds(root, runs, "deaf", split, "experiment=steps", "model.members=1", "model.transcript=false")
    else:
        over_seeds(data / "cooking", runs, part, split, f"experiment={part}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
