"""Scores step boundaries and captions, beside their baselines.

python -m benchmarks.chapters DATA RUNS steps|reels|captions|speech [SPLIT]
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.spoken_steps import VIDEOS_PER_SPLIT, write_spoken_steps
from benchmarks.tables import SEEDS, ScoresBySystem, ensure_trained, scores_table
from feature_extraction import timeline
from feature_extraction.features import Features
from nlvl.data.annotations import read_annotations
from nlvl.data.records import Annotation, by_video
from nlvl.evaluation import evaluate
from nlvl.inference.chapterer import Chapterer
from nlvl.scoring.boundaries import even_split, score_starts
from nlvl.scoring.metrics import metric_label

# The grid on which shot detection is tuned: its threshold, and its radius in seconds. See `shot_cuts`.
CUT_THRESHOLDS = np.arange(0.05, 0.35, 0.025)
CUT_RADII = (0.5, 1, 2)

REELS_METRICS = {"f1@2s": "F1@2s", "f1": "F1", "soda": "SODA"}


def report_trained(root: Path, runs: Path, name: str, split: str, *overrides: str) -> None:
    """Train a model with each seed, and print its scores and its baselines', their intervals, and its first remarks.

    Args:
        root: The data set.
        runs: Holds the runs. Those that have finished are not trained again.
        name: What the runs' folders are called, before the seed.
        split: The split to score.
        *overrides: Passed to `nlvl train`.
    """
    evaluations = []
    for seed in SEEDS:
        run = ensure_trained(root, runs / f"{name}{seed}", *overrides, f"seed={seed}")
        evaluations.append(evaluate(run, split))
    first = evaluations[0]

    systems: ScoresBySystem = {first.model: [evaluation.scores.values for evaluation in evaluations]}
    for baseline in first.baselines:
        systems[first.title(baseline)] = [evaluation.baselines[baseline].values for evaluation in evaluations]
    metrics = {metric: metric_label(metric) for metric in first.scores.values}
    print(scores_table(f"`{root.name}`, {split}", systems, metrics))

    model_intervals = [evaluation.scores.intervals for evaluation in evaluations]
    baseline_intervals = {baseline: scores.intervals for baseline, scores in first.baselines.items()}
    print("95% intervals:", model_intervals, baseline_intervals)
    print([evaluation.remarks()[:1] for evaluation in evaluations])


def shot_cuts(
    features: Features, annotations: list[Annotation], threshold: float, radius: float
) -> dict[str, np.ndarray]:
    """Detect shots in the plain way, as the peaks of the change in the picture.

    Args:
        features: A store that holds the videos' changes.
        annotations: They name the videos, and give their durations.
        threshold: A cut is a change that is larger than this.
        radius: A cut is also the largest change within this many seconds.

    Returns:
        The seconds of the cuts, by video.
    """
    cuts_by_video = {}
    for video, video_annotations in by_video(annotations).items():
        changes_by_clip = features.changes(video)
        assert changes_by_clip is not None
        changes = changes_by_clip.ravel()
        centers = np.arange(len(changes)) + 0.5
        times = timeline.to_seconds(centers, len(changes), video_annotations[0].duration or 0)

        cuts = []
        for time, change in zip(times, changes):
            if change > threshold and change >= changes[abs(times - time) <= radius].max():
                cuts.append(time)
        cuts_by_video[video] = np.array(cuts)
    return cuts_by_video


def _tune_shot_cuts(features: Features, annotations: list[Annotation]) -> tuple[float, float]:
    """The threshold and the radius that give the best F1 within 2 s."""

    def f1(setting: tuple[float, float]) -> float:
        cuts = shot_cuts(features, annotations, *setting)
        return score_starts(annotations, cuts, intervals=False).values["f1@2s"]

    return max(product(CUT_THRESHOLDS, CUT_RADII), key=f1)


def report_reels(root: Path, split: str) -> None:
    """Print the scores of the training-free chapterer, beside an even split and tuned shot detection.

    Args:
        root: The `reels` data set, with its store in `features`.
        split: The split to score. Shot detection is always tuned on validation.
    """
    features = Features([root / "features"])
    chapterer = Chapterer.load()
    annotations = read_annotations(root / f"{split}.json")
    threshold, radius = _tune_shot_cuts(features, read_annotations(root / "val.json"))

    chapterer_starts = {}
    for video in by_video(annotations):
        chapterer_starts[video] = chapterer.starts(chapterer.encode_from(features, video))
    starts_by_system = {
        "even split, told the number": even_split(annotations),
        "shot cuts, tuned on validation": shot_cuts(features, annotations, threshold, radius),
        "training-free": chapterer_starts,
    }

    systems: ScoresBySystem = {}
    for system, starts in starts_by_system.items():
        systems[system] = [score_starts(annotations, starts).values]
    print(scores_table(f"`reels`, {split}", systems, REELS_METRICS))


def report_speech(runs: Path, split: str) -> None:
    """Print the scores of a boundary model with and without transcripts, on data where only speech marks the steps.

    Args:
        runs: Holds the runs, and the data, which is generated if it is not there.
        split: The split to score.
    """
    root = runs / "spoken"
    if not root.exists():
        write_spoken_steps(root, VIDEOS_PER_SPLIT)
    overrides = ["experiment=steps", "model.members=1"]
    report_trained(root, runs, "heard", split, *overrides)
    report_trained(root, runs, "deaf", split, *overrides, "model.transcript=false")


def main(data: Path, runs: Path, part: str, split: str = "test") -> None:
    """Run one part of the benchmark.

    Args:
        data: Holds the folders `cooking` and `reels`.
        runs: Where runs are kept and looked for.
        part: "reels", "speech", or an experiment to train on `cooking`: "steps" or "captions".
        split: The split to score.
    """
    if part == "reels":
        report_reels(data / "reels", split)
    elif part == "speech":
        report_speech(runs, split)
    else:
        report_trained(data / "cooking", runs, part, split, f"experiment={part}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
