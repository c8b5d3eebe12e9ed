"""Zero-shot beside a sliding window, and beside a model trained from it.

python -m benchmarks.zero_shot DATA RUNS [SPLIT]
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.tables import SEEDS, scores_table, trained
from feature_extraction import timeline
from feature_extraction.extraction import extract
from feature_extraction.features import Features
from feature_extraction.folders import find_videos
from nlvl.data.annotations import read_annotations
from nlvl.data.records import Annotation, by_video
from nlvl.evaluation import evaluate, load_videos
from nlvl.evaluation.inputs import VideoSource
from nlvl.evaluation.localization import predict
from nlvl.inference.localizer import Localizer
from nlvl.scoring.metrics import auroc, score
from nlvl.scoring.predictions import Moment
from nlvl.training.calibrate import best_scores


def sliding_window(
    localizer: Localizer, rows: Sequence[Annotation], video_of: VideoSource, seconds: float
) -> dict[str, Any]:
    """The window of highest mean similarity, at a stride of half its length."""
    found = {}
    for row in rows:
        video = video_of(row)
        similar = (video.features @ localizer.model.text.tokens([row.query]).values[0, 0]).numpy()
        size = min(len(similar), round(seconds / video.duration * len(similar)))
        firsts = [*range(0, len(similar) - size, max(1, size // 2)), len(similar) - size]
        first = firsts[np.argmax([similar[at : at + size].mean() for at in firsts])]
        start, end = timeline.to_seconds(np.array([first, first + size]), len(similar), video.duration)
        found[row.qid] = [Moment(start, end, 1)]
    return score(rows, found, intervals=False).values


def compare(localizer: Localizer, rows: list[Annotation], store: Path) -> dict[str, list[dict[str, Any]]]:
    localizer.model.text.preload([row.query for row in rows])
    rows, video_of, _ = load_videos(localizer, rows, [store])
    uncut = predict(localizer, rows, lambda row: replace(video_of(row), changes=None))
    return {
        **{f"best {seconds} s window": [sliding_window(localizer, rows, video_of, seconds)] for seconds in (8, 16)},
        "zero-shot, not moved to cuts": [score(rows, uncut, intervals=False).values],
        "zero-shot": [score(rows, predict(localizer, rows, video_of), intervals=False).values],
    }


def rejection(localizer: Localizer, rows: list[Annotation], store: Path) -> str:
    """Each video's own queries against those of every other video."""
    rows, video_of, _ = load_videos(localizer, rows, [store])
    firsts = [group[0] for group in by_video(rows).values()]
    own, others = (
        best_scores(
            localizer,
            ((video_of(one), [row.query for row in rows if (row.video == one.video) == same]) for one in firsts),
        )
        for same in (True, False)
    )
    kept, refused = (own >= localizer.threshold).mean(), (others < localizer.threshold).mean()
    return (
        f"No match: AUROC {auroc(own, others):.3f}; {kept:.1%} of own captions kept, {refused:.1%} of others refused\n"
    )


def main(data: Path, runs: Path, split: str = "test") -> None:
    localizer, reels, charades = Localizer.zero_shot(), data / "reels", data / "charades-clip"
    for videos, store in (
        (reels / "videos", reels / "features"),
        (reels / "long", reels / "features"),
        (charades / "videos", charades / "siglip2"),
    ):
        extract(find_videos([videos]), store, localizer.encoder())
    rows = read_annotations(reels / f"{split}.json")
    systems = compare(localizer, rows, reels / "features")
    print(rejection(localizer, rows, reels / "features"), flush=True)
    models = (trained(reels, runs / f"reels{seed}", f"seed={seed}") for seed in SEEDS)
    systems["`vslnet_plus`, trained"] = [evaluate(run, split).scores.values for run in models]
    print(scores_table(f"`reels`, {split}", systems))
    if split == "test":
        print(scores_table("`hour.mp4`", compare(localizer, read_annotations(reels / "hour.json"), reels / "features")))
        stored = Features([charades / "siglip2"])
        rows = [
            row
            for path in sorted(charades.glob("charades_sta_*.txt"))
            for row in read_annotations(path)
            if row.video in stored
        ]
        print(
            scores_table(
                f"Charades, {len(by_video(rows))} videos, {len(rows)} queries",
                compare(localizer, rows, charades / "siglip2"),
            )
        )
        print(rejection(localizer, rows, charades / "siglip2"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
