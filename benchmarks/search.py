"""Measures the accuracy of search policies on a budget, and the probes that they take to land in the moment.

Encoded clips are reused here, so this says nothing of time; `first_answer` does.

python -m benchmarks.search DATA RUNS cooking|hour [SPLIT]
"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

import numpy as np
from typing_extensions import override

from benchmarks.tables import SEEDS, RunScores, ScoresBySystem, ensure_trained, scores_table
from feature_extraction.features import Features
from feature_extraction.sources import InMemoryFeatures
from nlvl.data.annotations import read_annotations
from nlvl.data.records import Annotation
from nlvl.evaluation import evaluate, open_split
from nlvl.evaluation.inputs import VideoLookup, shuffled
from nlvl.evaluation.localization import answers, first_inside
from nlvl.inference.localizer import Localizer
from nlvl.inference.outputs import Video
from nlvl.scoring.metrics import score
from nlvl.search import learned_policies
from nlvl.search.action_search import StoppingActionSearch

COLUMNS = {"miou": "mIoU", "r1@0.7": "R1@0.7", "clips": "clips seen", "probes": "probes to land", "landed": "landed, %"}

# Budgets are fractions of a video's clips. The policies are compared on `cooking` at these.
SWEEP_BUDGETS = (0.1, 0.25)
# The budget of the controls on `cooking`, and of the searches of the hour.
SMALL_BUDGET = 0.1
# The budget in excerpts of the hour, of which the shortest has few clips.
EXCERPT_BUDGET = 0.5
ALL_CLIPS = 1

# The seconds of the excerpts that are searched, besides the whole hour.
EXCERPT_SECONDS = (30, 720)
# Only every so many of the hour's queries gets excerpts.
EXCERPT_QUERY_STRIDE = 4

# The one seed whose run also trains the learned policies, and is searched with every policy and with the controls.
FULL_SEED = 0


@dataclass(frozen=True)
class PreviewedFeatures(InMemoryFeatures):
    """Features in memory that offer a preview, as a video file does.

    Attributes:
        preview_features: (num_clips, dim) from the cheap preview encoder, or None to search without a preview.
    """

    preview_features: np.ndarray | None = field(default=None, repr=False)

    @override
    def preview(self) -> np.ndarray | None:
        return self.preview_features


def score_search(
    localizer: Localizer, annotations: list[Annotation], video_of: VideoLookup, policy: str, budget: float
) -> RunScores:
    """Answer every query with one policy on one budget.

    Args:
        localizer: The model.
        annotations: The queries, with their true moments.
        video_of: Gives an annotation's video.
        policy: A registered name.
        budget: The fraction of its video's clips that a query may see.

    Returns:
        The usual metrics; the mean "clips" seen and "probes" up to the first inside the moment, where a miss counts
        as the whole budget; and the percentage of the queries that "landed" a probe inside.
    """
    moments = {}
    costs = []
    for annotation, answer in answers(localizer, annotations, video_of, policy=policy, budget=budget):
        moments[annotation.qid] = answer.moments
        num_probes, has_landed = first_inside(answer, annotation, budget)
        costs.append([answer.clips_encoded, num_probes, float(has_landed)])
    mean_clips, mean_probes, landed_fraction = np.mean(costs, axis=0)
    metrics = score(annotations, moments, intervals=False).values
    return metrics | {"clips": mean_clips, "probes": mean_probes, "landed": 100 * landed_fraction}


def _sweep_policies(run_by_seed: Mapping[int, Path], split: str) -> ScoresBySystem:
    """Score each run's policies on each budget, and print its mIoU with all clips."""
    systems: ScoresBySystem = {}
    for seed, run in run_by_seed.items():
        policies = ["all"] if seed == FULL_SEED else ["adaptive", "uniform"]
        evaluation = evaluate(run, split, policies=policies, budgets=SWEEP_BUDGETS)
        print(f"seed {seed}, all clips: {evaluation.scores.values['miou']:.1f}", flush=True)
        for search in evaluation.sweep:
            title = f"`{search.policy}`, {search.budget:.0%}"
            systems.setdefault(title, []).append(search.to_json())
    return systems


def _blanked(video_of: VideoLookup) -> VideoLookup:
    """The control in which every clip of a video is replaced by their mean."""

    def blank_video_of(annotation: Annotation) -> Video:
        video = video_of(annotation)
        mean_clip = video.features.mean(dim=0)
        return Video(mean_clip.expand_as(video.features), video.duration)

    return blank_video_of


@contextmanager
def _stopping_forbidden() -> Iterator[None]:
    """Make `action_search_stop` spend its whole budget, with the weights that it learned while free to stop."""
    could_stop = StoppingActionSearch.can_stop
    StoppingActionSearch.can_stop = False
    try:
        yield
    finally:
        StoppingActionSearch.can_stop = could_stop


def _score_controls(run: Path, split: str) -> ScoresBySystem:
    """Test whether the policies use what they see, and what stopping early changes."""
    localizer, annotations, video_of = open_split(run, split)
    controls = {"shuffled": shuffled(video_of), "blank": _blanked(video_of)}
    systems: ScoresBySystem = {}
    for policy in ("adaptive", *learned_policies()):
        for control, control_video_of in controls.items():
            scores = score_search(localizer, annotations, control_video_of, policy, SMALL_BUDGET)
            systems[f"`{policy}`, {control}"] = [scores]
    with _stopping_forbidden():
        scores = score_search(localizer, annotations, video_of, "action_search_stop", SMALL_BUDGET)
    systems["`action_search_stop`, not stopping"] = [scores]
    return systems


def report_cooking(root: Path, runs: Path, split: str) -> None:
    """Train a localizer for budgets with each seed, and print the table of policies and the table of controls.

    Args:
        root: The `cooking` data set.
        runs: Holds the runs. Those that have finished are not trained again.
        split: The split to score.
    """
    run_by_seed = {}
    for seed in SEEDS:
        search = "all" if seed == FULL_SEED else "adaptive"
        run_by_seed[seed] = ensure_trained(root, runs / f"search{seed}", f"search={search}", f"seed={seed}")
    systems = _sweep_policies(run_by_seed, split)
    print(scores_table(f"`cooking`, {split}", systems, COLUMNS), flush=True)
    controls = _score_controls(run_by_seed[FULL_SEED], split)
    print(scores_table(f"at {SMALL_BUDGET:.0%}", controls, COLUMNS))


def _lookup(sources: Mapping[str, InMemoryFeatures]) -> VideoLookup:
    """Look up sources of clips by video id. A search takes one in place of a `Video`, and keeps its preview."""
    return lambda annotation: cast(Video, sources[annotation.video])


def _without_preview(source: PreviewedFeatures) -> PreviewedFeatures:
    return replace(source, preview_features=None)


def _score_hour(localizer: Localizer, annotations: list[Annotation], hour: PreviewedFeatures) -> ScoresBySystem:
    """Search the whole hour for every query, with and without a budget and a preview."""
    assert hour.preview_features is not None
    preview_alone = InMemoryFeatures(hour.preview_features, hour.duration)
    percent = f"{SMALL_BUDGET:.0%}"
    searches = [
        ("all clips", hour, "uniform", ALL_CLIPS),
        ("the preview alone", preview_alone, "uniform", ALL_CLIPS),
        (f"`uniform`, {percent}", hour, "uniform", SMALL_BUDGET),
        (f"`adaptive`, {percent}, no preview", _without_preview(hour), "adaptive", SMALL_BUDGET),
        (f"`adaptive`, {percent}", hour, "adaptive", SMALL_BUDGET),
    ]
    systems: ScoresBySystem = {}
    for title, source, policy, budget in searches:
        systems[title] = [score_search(localizer, annotations, _lookup({"hour": source}), policy, budget)]
    return systems


def _cut_excerpts(
    annotations: list[Annotation], hour: PreviewedFeatures, seconds: float
) -> tuple[list[Annotation], dict[str, PreviewedFeatures]]:
    """Give each query a video of its own, named by its qid: a stretch of the hour with its moment at a random place."""
    assert hour.preview_features is not None
    assert hour.changes is not None
    rng = np.random.default_rng(0)
    seconds_per_clip = hour.duration / hour.num_clips
    num_clips = round(seconds / seconds_per_clip)
    duration = num_clips * seconds_per_clip

    excerpt_annotations = []
    excerpts = {}
    for annotation in annotations:
        ((start, end),) = annotation.spans
        spare_seconds = max(0, seconds - (end - start))
        excerpt_start = start - rng.random() * spare_seconds
        first_clip = int(np.clip(excerpt_start / seconds_per_clip, 0, hour.num_clips - num_clips))
        clips = slice(first_clip, first_clip + num_clips)
        excerpts[annotation.qid] = PreviewedFeatures(
            hour.features[clips], duration, hour.changes[clips], preview_features=hour.preview_features[clips]
        )

        offset = first_clip * seconds_per_clip
        span = (start - offset, end - offset)
        excerpt_annotations.append(replace(annotation, video=annotation.qid, spans=(span,), duration=duration))
    return excerpt_annotations, excerpts


def _score_excerpts(localizer: Localizer, annotations: list[Annotation], hour: PreviewedFeatures) -> ScoresBySystem:
    """Search ever longer excerpts for the same moments, to show how the probes grow with a video's length."""
    systems: ScoresBySystem = {}
    for seconds in (*EXCERPT_SECONDS, hour.duration):
        excerpt_annotations, previewed = _cut_excerpts(annotations, hour, seconds)
        unpreviewed = {video: _without_preview(excerpt) for video, excerpt in previewed.items()}
        searches = [
            ("`random`", unpreviewed, "random"),
            ("`adaptive`, no preview", unpreviewed, "adaptive"),
            ("`adaptive`", previewed, "adaptive"),
        ]
        for title, excerpts, policy in searches:
            scores = score_search(localizer, excerpt_annotations, _lookup(excerpts), policy, EXCERPT_BUDGET)
            systems[f"{seconds:.0f} s, {title}"] = [scores]
    return systems


def report_hour(root: Path) -> None:
    """Print the zero-shot localizer's table for the hour-long video, and its table for excerpts of it.

    Args:
        root: The `reels` data set, whose store in `features` holds the hour. The preview is encoded from its file.
    """
    localizer = Localizer.zero_shot()
    annotations = read_annotations(root / "hour.json")
    localizer.model.text.preload([annotation.query for annotation in annotations])
    store = Features([root / "features"])
    file = localizer.open(root / "long" / "hour.mp4")
    hour = PreviewedFeatures(store.read("hour"), file.duration, store.changes("hour"), preview_features=file.preview())
    assert hour.changes is not None

    systems = _score_hour(localizer, annotations, hour)
    print(scores_table("`hour.mp4`", systems, COLUMNS), flush=True)
    systems = _score_excerpts(localizer, annotations[::EXCERPT_QUERY_STRIDE], hour)
    print(scores_table(f"at {EXCERPT_BUDGET:.0%}", systems, COLUMNS))


def main(data: Path, runs: Path, part: str, split: str = "test") -> None:
    """Run one part of the benchmark.

    Args:
        data: Holds the folders `cooking` and `reels`.
        runs: Where runs are kept and looked for.
        part: "cooking" or "hour".
        split: The split of `cooking` to score.
    """
    if part == "cooking":
        report_cooking(data / "cooking", runs, split)
    else:
        report_hour(data / "reels")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
