"""How well a run's scores tell sentences that happen from sentences that do not.

python -m benchmarks.rejection RUN [SPLIT]
"""

import json
import sys
from pathlib import Path

from nlvl.data.records import by_video
from nlvl.evaluation import open_split
from nlvl.scoring.metrics import auroc
from nlvl.training.calibrate import best_scores, without


def recipe_of(video: str) -> str:
    """`cooking` names its videos <recipe>_<take>."""
    return video.partition("_")[0]


def measure(run: Path, split: str = "test") -> dict[str, float]:
    localizer, rows, video_of = open_split(run, split)
    groups = [(video_of(group[0]), group) for group in by_video(rows).values()]
    own = best_scores(localizer, ((video, [row.query for row in group]) for video, group in groups))
    foreign = []
    for video, group in groups:
        elsewhere = {row.query for row in rows if recipe_of(row.video) != recipe_of(group[0].video)}
        foreign.append((video, sorted(elsewhere - {row.query for row in group})))
    others = best_scores(localizer, iter(foreign))
    cuts = ((without(video, row.query, group), [row.query]) for video, group in groups for row in group)
    removed = best_scores(localizer, ((video, queries) for video, queries in cuts if video))
    return {
        "auroc_other_recipes": auroc(own, others),
        "auroc_cut_out": auroc(own, removed),
        "true_kept": float((own >= localizer.threshold).mean()),
        "other_recipes_refused": float((others < localizer.threshold).mean()),
        "cut_out_refused": float((removed < localizer.threshold).mean()),
    }


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), *sys.argv[2:])))
