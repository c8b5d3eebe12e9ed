"""Measures how well a run's scores tell sentences that happen in a video from sentences that do not.

python -m benchmarks.rejection RUN [SPLIT]
"""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from nlvl.data.records import Annotation, by_video
from nlvl.evaluation import open_split
from nlvl.evaluation.inputs import VideoLookup
from nlvl.scoring.metrics import auroc
from nlvl.training.recipes.calibrate import Job, best_scores, cut_out


def true_jobs(annotations: Sequence[Annotation], video_of: VideoLookup) -> Iterator[Job]:
    """Pair each video with the sentences that happen in it.

    Args:
        annotations: Those of a whole split.
        video_of: Gives an annotation's video.

    Yields:
        Each video, with the query of each of its annotations.
    """
    for video_annotations in by_video(annotations).values():
        yield video_of(video_annotations[0]), [annotation.query for annotation in video_annotations]


def _recipe_of(video: str) -> str:
    """`cooking` names its videos <recipe>_<take>."""
    return video.partition("_")[0]


def _other_recipe_jobs(annotations: Sequence[Annotation], video_of: VideoLookup) -> Iterator[Job]:
    """Each video, with the distinct steps of other recipes that do not also occur in it."""
    for name, video_annotations in by_video(annotations).items():
        recipe = _recipe_of(name)
        other_steps = {annotation.query for annotation in annotations if _recipe_of(annotation.video) != recipe}
        true_steps = {annotation.query for annotation in video_annotations}
        yield video_of(video_annotations[0]), sorted(other_steps - true_steps)


def _cut_out_jobs(annotations: Sequence[Annotation], video_of: VideoLookup) -> Iterator[Job]:
    """Each query, with what is left of its video when every occurrence of it is cut out."""
    for video_annotations in by_video(annotations).values():
        video = video_of(video_annotations[0])
        for annotation in video_annotations:
            rest = cut_out(video, annotation.query, video_annotations)
            if rest is not None:
                yield rest, [annotation.query]


def measure(run: Path, split: str = "test") -> dict[str, float]:
    """Score true queries against two kinds of absent ones: steps of other recipes, and steps that were cut out.

    Args:
        run: The folder of a localizer that was trained on `cooking`.
        split: The split to score.

    Returns:
        The AUROC against each kind, and at the run's own threshold the fraction of true queries that are kept and
        of each kind that are refused.
    """
    localizer, annotations, video_of = open_split(run, split)
    true_scores = best_scores(localizer, true_jobs(annotations, video_of))
    other_recipe_scores = best_scores(localizer, _other_recipe_jobs(annotations, video_of))
    cut_out_scores = best_scores(localizer, _cut_out_jobs(annotations, video_of))
    return {
        "auroc_other_recipes": auroc(true_scores, other_recipe_scores),
        "auroc_cut_out": auroc(true_scores, cut_out_scores),
        "true_kept": float((true_scores >= localizer.threshold).mean()),
        "other_recipes_refused": float((other_recipe_scores < localizer.threshold).mean()),
        "cut_out_refused": float((cut_out_scores < localizer.threshold).mean()),
    }


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), *sys.argv[2:])))
