"""Scores the zero-shot localizer beside a sliding window, and beside a model that was trained from it.

python -m benchmarks.zero_shot DATA RUNS [SPLIT]
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.rejection import true_jobs
from benchmarks.tables import SEEDS, RunScores, ScoresBySystem, ensure_trained, scores_table
from feature_extraction import timeline
from feature_extraction.extraction import extract
from feature_extraction.features import Features
from feature_extraction.folders import find_videos
from nlvl.data.annotations import read_annotations
from nlvl.data.records import Annotation, by_video
from nlvl.evaluation import evaluate, load_videos
from nlvl.evaluation.inputs import VideoLookup
from nlvl.evaluation.localization import predict
from nlvl.inference.localizer import Localizer
from nlvl.inference.outputs import Video
from nlvl.scoring.metrics import auroc, score
from nlvl.scoring.predictions import Moment, Predictions
from nlvl.training.recipes.calibrate import Job, best_scores

# The lengths of the sliding windows: about that of a moment in Charades, and that of one in `reels`.
WINDOW_SECONDS = (8, 16)


def best_window(similarities: np.ndarray, duration: float, seconds: float) -> Moment:
    """Slide a window over a video by half its length, and choose where its mean similarity is highest.

    Args:
        similarities: (num_clips,) between a query and each clip.
        duration: The video's length in seconds.
        seconds: The window's length. It is rounded to whole clips, and is at most the video's.

    Returns:
        That window, with a score of 1. One that ends with the video is always among those tried.
    """
    num_clips = len(similarities)
    window_clips = min(num_clips, round(seconds / duration * num_clips))
    stride = max(1, window_clips // 2)
    last_start = num_clips - window_clips
    starts = [*range(0, last_start, stride), last_start]

    means = [similarities[start : start + window_clips].mean() for start in starts]
    best_start = starts[np.argmax(means)]
    start, end = timeline.to_seconds(np.array([best_start, best_start + window_clips]), num_clips, duration)
    return Moment(start, end, 1)


def _predict_windows(
    localizer: Localizer, annotations: Sequence[Annotation], video_of: VideoLookup, seconds: float
) -> Predictions:
    """Answer each query with its best window, from the features and the text tower that the localizer uses."""
    predictions = {}
    for annotation in annotations:
        video = video_of(annotation)
        query_vector = localizer.model.text.tokens([annotation.query]).values[0, 0]
        similarities = (video.features @ query_vector).numpy()
        predictions[annotation.qid] = [best_window(similarities, video.duration, seconds)]
    return predictions


def score_untrained(localizer: Localizer, annotations: list[Annotation], store: Path) -> ScoresBySystem:
    """Score the sliding windows, and the zero-shot localizer with and without moving its boundaries to shot cuts.

    Args:
        localizer: The zero-shot localizer.
        annotations: The queries, with their true moments.
        store: The features of their videos, from the localizer's encoder.

    Returns:
        The lines of a table.
    """
    localizer.model.text.preload([annotation.query for annotation in annotations])
    annotations, video_of, _ = load_videos(localizer.loader, annotations, [store])

    def video_without_cuts(annotation: Annotation) -> Video:
        return replace(video_of(annotation), changes=None)

    predictions_by_system = {}
    for seconds in WINDOW_SECONDS:
        predictions_by_system[f"best {seconds} s window"] = _predict_windows(localizer, annotations, video_of, seconds)
    predictions_by_system["zero-shot, not moved to cuts"] = predict(localizer, annotations, video_without_cuts)
    predictions_by_system["zero-shot"] = predict(localizer, annotations, video_of)

    systems: ScoresBySystem = {}
    for system, predictions in predictions_by_system.items():
        systems[system] = [score(annotations, predictions, intervals=False).values]
    return systems


def _other_video_jobs(annotations: Sequence[Annotation], video_of: VideoLookup) -> Iterator[Job]:
    """Each video, with the queries of every other video."""
    for name, video_annotations in by_video(annotations).items():
        queries = [annotation.query for annotation in annotations if annotation.video != name]
        yield video_of(video_annotations[0]), queries


def describe_rejection(localizer: Localizer, annotations: list[Annotation], store: Path) -> str:
    """Measure how well "no match" tells each video's own queries from those of every other video.

    Args:
        localizer: The zero-shot localizer.
        annotations: The queries of several videos.
        store: The features of those videos, from the localizer's encoder.

    Returns:
        A line with the AUROC, and the percentages that are kept and refused at the localizer's threshold.
    """
    annotations, video_of, _ = load_videos(localizer.loader, annotations, [store])
    true_scores = best_scores(localizer, true_jobs(annotations, video_of))
    other_scores = best_scores(localizer, _other_video_jobs(annotations, video_of))
    kept_fraction = (true_scores >= localizer.threshold).mean()
    refused_fraction = (other_scores < localizer.threshold).mean()
    return (
        f"No match: AUROC {auroc(true_scores, other_scores):.3f}; "
        f"{kept_fraction:.1%} of own captions kept, {refused_fraction:.1%} of others refused\n"
    )


def _score_trained(reels: Path, runs: Path, split: str) -> list[RunScores]:
    """Train the default model on `reels` with each seed, and score it."""
    scores: list[RunScores] = []
    for seed in SEEDS:
        run = ensure_trained(reels, runs / f"reels{seed}", f"seed={seed}")
        scores.append(evaluate(run, split).scores.values)
    return scores


def _report_reels(localizer: Localizer, reels: Path, store: Path, runs: Path, split: str) -> None:
    annotations = read_annotations(reels / f"{split}.json")
    systems = score_untrained(localizer, annotations, store)
    print(describe_rejection(localizer, annotations, store), flush=True)
    systems["`vslnet_plus`, trained"] = _score_trained(reels, runs, split)
    print(scores_table(f"`reels`, {split}", systems))


def _report_hour(localizer: Localizer, reels: Path, store: Path) -> None:
    annotations = read_annotations(reels / "hour.json")
    print(scores_table("`hour.mp4`", score_untrained(localizer, annotations, store)))


def _report_charades(localizer: Localizer, charades: Path, store: Path) -> None:
    """Report on the few Charades videos whose files are at hand, from whichever split."""
    features = Features([store])
    annotations = []
    for file in sorted(charades.glob("charades_sta_*.txt")):
        annotations += [annotation for annotation in read_annotations(file) if annotation.video in features]
    title = f"Charades, {len(by_video(annotations))} videos, {len(annotations)} queries"
    print(scores_table(title, score_untrained(localizer, annotations, store)))
    print(describe_rejection(localizer, annotations, store))


def main(data: Path, runs: Path, split: str = "test") -> None:
    """Extract any features that are missing, and print the tables.

    Args:
        data: Holds the folders `reels` and `charades-clip`, into which the stores are written.
        runs: Where runs are kept and looked for.
        split: The split of `reels` to score. The hour and Charades are scored only along with "test".
    """
    reels = data / "reels"
    reels_store = reels / "features"
    charades = data / "charades-clip"
    charades_store = charades / "siglip2"

    localizer = Localizer.zero_shot()
    encoder = localizer.model.encoder()
    extract(find_videos([reels / "videos"]), reels_store, encoder)
    extract(find_videos([reels / "long"]), reels_store, encoder)
    extract(find_videos([charades / "videos"]), charades_store, encoder)

    _report_reels(localizer, reels, reels_store, runs, split)
    if split == "test":
        _report_hour(localizer, reels, reels_store)
        _report_charades(localizer, charades, charades_store)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
