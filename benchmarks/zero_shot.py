"""Scores the zero-shot localizer beside the best fixed window, and measures how far its "no match" can be trusted.

python -m benchmarks.zero_shot DATA [test|val] [RUNS]

With RUNS, the default model is also trained there on `reels`, from the zero-shot answers.
"""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks import zero_shot_sets
from benchmarks.tables import METRICS, SEEDS, ScoresBySystem, ensure_trained, markdown_table, scores_table
from benchmarks.zero_shot_sets import LabelledSet
from feature_extraction.transcript import Cue
from nlvl.data.annotations import read_annotations
from nlvl.data.records import by_video
from nlvl.evaluation import evaluate
from nlvl.inference.outputs import Video
from nlvl.inference.transcript_loader import as_transcript
from nlvl.scoring.metrics import auroc

COLUMNS = METRICS | {"map": "mAP"}
# Each video is asked about this many of the other videos' sentences, or about as many as it has of its own.
FEWEST_STRANGERS = 3


def load_sets(data: Path, split: str) -> dict[str, LabelledSet]:
    """Load one split of each set.

    Args:
        data: Holds the sets' folders.
        split: "test", or "val" for splits that the constants may be chosen on.

    Returns:
        The sets by their titles.
    """
    is_test = split == "test"
    sets = {}
    if is_test:
        charades = zero_shot_sets.charades(data / "charades-test", "test")
        fitted_on = by_video(read_annotations(data / "charades-clip" / "charades_sta_train.txt"))
        others = [annotation for annotation in charades.annotations if annotation.video not in fitted_on]
        sets["`charades-test`"] = charades
        sets["its videos that were not fitted on"] = charades._replace(annotations=others)
    else:
        sets["`charades-clip`"] = zero_shot_sets.charades(data / "charades-clip", "train")
    captions_split = "test" if is_test else "train"
    sets["`qvhighlights-captions`"] = zero_shot_sets.timed_text(data / "qvhighlights-captions", captions_split)
    sets["`tutorialvqa`"] = zero_shot_sets.timed_text(data / "tutorialvqa", split)
    sets["`reels`"] = zero_shot_sets.reels(data / "reels", split)
    if is_test:
        sets["the hour"] = zero_shot_sets.reels(data / "reels", "hour")
    return sets


def with_unrelated_subtitles(labelled: LabelledSet, transcripts: Path) -> LabelledSet:
    """Give each video narration about something else, from its start to its end.

    Args:
        labelled: A set of pictures.
        transcripts: A folder of WebVTT files, which are laid end to end.

    Returns:
        The same set, with subtitles.
    """
    narrations = cycle(as_transcript(file).cues for file in sorted(transcripts.glob("*.vtt")))
    videos = {}
    for name, video in labelled.videos.items():
        cues: list[Cue] = []
        while (offset := cues[-1].end if cues else 0.0) < video.duration:
            cues += [Cue(offset + start, offset + end, text) for start, end, text in next(narrations)]
        transcript = as_transcript([cue for cue in cues if cue.start < video.duration])
        videos[name] = replace(video, transcript=transcript)
    return labelled._replace(videos=videos)


def _best_scores(labelled: LabelledSet, jobs: Iterable[tuple[Video, Sequence[str]]]) -> tuple[np.ndarray, np.ndarray]:
    """Each query's best score, and whether that is a match by default."""
    answers = list(labelled.localizer.answer_many(jobs, top_k=1))
    scores = np.array([answer.moments[0].score for answer in answers])
    return scores, np.array([bool(labelled.localizer.matches(answer)) for answer in answers])


def rejection_cells(labelled: LabelledSet) -> list[str]:
    """Ask each video its own sentences, and a seeded sample of the other videos'.

    Args:
        labelled: The set.

    Returns:
        The percentage of own sentences that are answered, that of others that are refused, and the AUROC.
    """
    groups = by_video(labelled.annotations)
    own_jobs = [(labelled.videos[name], [one.query for one in group]) for name, group in groups.items()]
    own_scores, is_kept = _best_scores(labelled, own_jobs)
    if len(groups) == 1:
        return [f"{100 * is_kept.mean():.1f}", "", ""]

    rng = np.random.default_rng(0)
    other_jobs = []
    for video, own in own_jobs:
        strangers = [one.query for one in labelled.annotations if one.query not in own]
        chosen = rng.permutation(len(strangers))[: max(FEWEST_STRANGERS, len(own) * FEWEST_STRANGERS // 2)]
        other_jobs.append((video, [strangers[index] for index in chosen]))
    other_scores, is_answered = _best_scores(labelled, other_jobs)
    percentages = [f"{100 * fraction:.1f}" for fraction in (is_kept.mean(), 1 - is_answered.mean())]
    return [*percentages, f"{auroc(own_scores, other_scores):.3f}"]


def describe_library(library: LabelledSet, asked: LabelledSet) -> str:
    """Search all of a set's videos at once, with each query's own video and without it.

    Args:
        library: The videos.
        asked: The queries, whose videos are among those.

    Returns:
        A line with the percentages that are answered and refused.
    """
    queries = [annotation.query for annotation in asked.annotations]
    scores, _ = _best_scores(library, [(video, queries) for video in library.videos.values()])
    scores = scores.reshape(len(library.videos), len(queries))
    is_own = np.array([[annotation.video == name for annotation in asked.annotations] for name in library.videos])
    seconds = sum(video.duration for video in library.videos.values())
    threshold = library.localizer.threshold_for(seconds)
    seconds_without = [seconds - asked.video_of(annotation).duration for annotation in asked.annotations]
    thresholds_without = np.array(list(map(library.localizer.threshold_for, seconds_without)))

    is_answered = scores.max(axis=0) >= threshold
    is_refused = np.where(is_own, 0, scores).max(axis=0) < thresholds_without
    is_own_first = is_own[scores.argmax(axis=0), np.arange(len(queries))]
    return (
        f"{len(library.videos)} reels as a library: {is_answered.mean():.1%} answered, {is_refused.mean():.1%} refused "
        f"without their own reel. That reel comes first for {is_own_first.mean():.1%}, "
        f"of which {is_answered[is_own_first].mean():.1%} are answered\n"
    )


def main(data: Path, split: str = "test", runs: str | None = None) -> None:
    """Extract any features that are missing, and print the tables.

    Args:
        data: Holds the sets' folders. The store of `reels` is written into its own.
        split: "test" or "val".
        runs: Where trained runs are kept and looked for. Without it, none is trained.
    """
    sets = load_sets(data, split)
    for title, labelled in sets.items():
        seconds, window_scores = labelled.score_best_window()
        systems: ScoresBySystem = {f"best window, {seconds:g} s": [window_scores], "zero-shot": [labelled.score()]}
        if title in ("`reels`", "the hour"):
            subtitled = with_unrelated_subtitles(labelled, data / "tutorialvqa" / "transcripts")
            systems["with unrelated subtitles"] = [subtitled.score()]
        if title == "`reels`" and runs:
            folders = [ensure_trained(data / "reels", Path(runs) / f"reels{seed}", f"seed={seed}") for seed in SEEDS]
            systems["`vslnet_plus`, trained"] = [evaluate(folder, split).scores.values for folder in folders]
        print(scores_table(title, systems, COLUMNS), flush=True)

    rows = [[title, *rejection_cells(labelled)] for title, labelled in sets.items()]
    print(markdown_table(["", "own answered, %", "others refused, %", "AUROC"], rows) + "\n", flush=True)
    library_splits = ("train", "val", "test") if split == "test" else ("train", "val")
    print(describe_library(zero_shot_sets.reels(data / "reels", *library_splits), sets["`reels`"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
