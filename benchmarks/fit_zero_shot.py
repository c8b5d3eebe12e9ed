"""Fits the zero-shot decoder's constants on four sets together, and judges them by leaving each set out in turn.

python -m benchmarks.fit_zero_shot DATA

Only training and validation splits are read. Every fit starts from neutral values, so none inherits from another.
"""

import math
import random
import sys
from dataclasses import asdict, fields, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from benchmarks import zero_shot_sets
from benchmarks.tables import METRICS, ScoresBySystem, scores_table
from benchmarks.zero_shot_sets import LabelledSet
from benchmarks.zero_shot_variations import as_pictures, as_remarks, joined, slowed
from feature_extraction import timeline
from nlvl.data.batches import collate
from nlvl.data.records import Annotation, by_video
from nlvl.inference.outputs import Video
from nlvl.inference.speech import keyword_matches
from nlvl.models.layers import span_table
from nlvl.models.zero_shot import ZeroShot
from nlvl.models.zero_shot.decoder import Constants, Evidence, score_spans
from nlvl.spans import iou

NEUTRAL = {field.name: 1.0 for field in fields(Constants)} | {
    "keywords": 0.5,
    "length_power": 0.5,
    "length_shift": 0.0,
    "persistence_power": 0.5,
    "topic_length_shift": 0.0,
    "text_gain": 2.0,
}
# The sets whose matches are weakest gain least from any setting, and would otherwise be outvoted.
SET_WEIGHTS = {"charades-clip": 1.3, "qvhighlights-captions": 1.2, "tutorialvqa": 1.7, "reels": 1.0}
# A set's variations, which keep the constants from taking its pace for every video's, weigh this much together.
VARIATIONS_WEIGHT = 0.15
# First the likelihood of spans near the truth is raised, and then the overlap of the answer that would be given.
LIKELIHOOD_STEPS = 300
LIKELIHOOD_LR = 0.08
RISK_STEPS = 1000
RISK_LR = 0.05
# Each step takes about this many queries of each group, and at most so many of one video.
QUERIES_PER_STEP = 12
QUERIES_PER_VIDEO = 6
# A span counts towards the likelihood by exp(NEAR_SHARPNESS * (its IoU - 1)). The floor limits the pull of a query
# that misses altogether.
NEAR_SHARPNESS = 6
LIKELIHOOD_FLOOR = 0.003
# The choice of the answer is relaxed to a softmax of this sharpness over the log expected utilities.
CHOICE_SHARPNESS = 15
RISK_WEIGHT = 50
# Videos are joined this many at a time: the reels to twenty minutes, and the tutorials to nearly an hour.
REELS_PER_LONG_VIDEO = 8
TUTORIALS_PER_LONG_VIDEO = 12
SLOWER = 4.0
FASTER = 0.5


class _Example(NamedTuple):
    """One video with all its queries, and for each query its true spans (num_spans, 2) in clips."""

    evidence: Evidence
    truths: list[np.ndarray]


class _Group(NamedTuple):
    """Examples that are sampled together: a set, or its variations."""

    name: str
    examples: list[_Example]
    weight: float


def _example(labelled: LabelledSet, video: Video, annotations: list[Annotation]) -> _Example:
    model = labelled.localizer.model
    queries = [annotation.query for annotation in annotations]
    batch = collate([video.features], [0] * len(queries), model.text.tokens(queries))
    batch = replace(batch, clip_seconds=video.clip_seconds)
    if model.spec.timed_text:
        curves = np.stack([keyword_matches(video, query) for query in queries])
        batch = replace(batch, keyword_matches=torch.from_numpy(curves))
    evidence, _ = cast(ZeroShot, model.network).gather_evidence(batch)
    truths = [timeline.to_clips(np.array(one.usable_spans), len(video.features), video.duration) for one in annotations]
    return _Example(evidence, truths)


def examples_of(labelled: LabelledSet) -> list[_Example]:
    """Compute all that does not depend on the constants.

    Args:
        labelled: A set.

    Returns:
        An example for each video.
    """
    usable = [annotation for annotation in labelled.annotations if annotation.usable_spans]
    return [_example(labelled, labelled.videos[name], group) for name, group in by_video(usable).items()]


def _losses(example: _Example, chosen: list[int], constants: Constants, with_risk: bool) -> Tensor:
    """A loss for each chosen query of one video."""
    evidence = example.evidence
    keywords = None if evidence.keyword_matches is None else evidence.keyword_matches[chosen]
    evidence = evidence._replace(
        matches=evidence.matches[chosen], keyword_matches=keywords, video_index=evidence.video_index[chosen]
    )
    table = score_spans(evidence, constants).table
    _, num_clips, longest = table.shape
    starts, extra_clips = np.indices((num_clips, longest), np.float32).reshape(2, -1)
    spans = np.stack([starts, starts + extra_clips + 1], axis=1)
    ious = torch.tensor(np.array([iou(spans, example.truths[query][:, None]).max(axis=0) for query in chosen])).float()

    nearness = torch.exp(NEAR_SHARPNESS * (ious - ious.amax(dim=1, keepdim=True)))
    losses = -((table.flatten(1).softmax(dim=1) * nearness).sum(dim=1) + LIKELIHOOD_FLOOR).log()
    if not with_risk:
        return losses
    first, last, scores = span_table.candidates(table)
    log_utilities = span_table.log_expected_utility(torch.stack([first, last + 1], dim=2).float(), scores)
    choice = (CHOICE_SHARPNESS * log_utilities).softmax(dim=1)
    reward = _reward(ious.gather(1, first * longest + last - first))
    return losses - RISK_WEIGHT * (choice * reward).sum(dim=1)


def _reward(ious: Tensor) -> Tensor:
    """The IoU, and soft tests of passing 0.5 and 0.7."""
    passes = [(span_table.PASSING_SLOPE * (ious - threshold) + 0.5).clamp(0, 1) for threshold in (0.5, 0.7)]
    return (2 * ious + sum(passes)) / 4


def _mean_loss(examples: list[_Example], constants: Constants, with_risk: bool, rng: random.Random) -> Tensor:
    losses: list[Tensor] = []
    while sum(map(len, losses)) < QUERIES_PER_STEP:
        (example,) = rng.choices(examples, [math.ceil(len(one.truths) / QUERIES_PER_VIDEO) for one in examples])
        chosen = rng.sample(range(len(example.truths)), min(len(example.truths), QUERIES_PER_VIDEO))
        losses.append(_losses(example, chosen, constants, with_risk))
    return torch.cat(losses).mean()


def fit(groups: list[_Group]) -> Constants:
    """Fit the constants by stochastic gradient descent.

    Args:
        groups: What to fit on.

    Returns:
        The constants, to two decimals.
    """
    rng = random.Random(0)
    parameters = {name: torch.tensor(value, requires_grad=True) for name, value in NEUTRAL.items()}
    constants = Constants(**cast(dict[str, float], parameters))
    for num_steps, lr, with_risk in ((LIKELIHOOD_STEPS, LIKELIHOOD_LR, False), (RISK_STEPS, RISK_LR, True)):
        optimizer = torch.optim.Adam(parameters.values(), lr)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, num_steps)
        for _ in range(num_steps):
            optimizer.zero_grad()
            for group in groups:
                (group.weight * _mean_loss(group.examples, constants, with_risk, rng)).backward()
            optimizer.step()
            schedule.step()
    return Constants(**{name: round(parameter.item(), 2) for name, parameter in parameters.items()})


def score_with(labelled: LabelledSet, constants: Constants) -> dict[str, float]:
    """Score a set with other constants than the localizer's own.

    Args:
        labelled: The set, whose localizer keeps them.
        constants: The decoder's.

    Returns:
        Each metric's mean.
    """
    cast(ZeroShot, labelled.localizer.model.network).constants = constants
    return labelled.score()


def load_sets(data: Path) -> tuple[dict[str, LabelledSet], list[_Group]]:
    """Load the training and validation splits.

    Args:
        data: Holds the four sets' folders.

    Returns:
        The sets by name, and the groups of their examples.
    """
    sets = {
        "charades-clip": zero_shot_sets.charades(data / "charades-clip", "train"),
        "qvhighlights-captions": zero_shot_sets.timed_text(data / "qvhighlights-captions", "train"),
        "tutorialvqa": zero_shot_sets.timed_text(data / "tutorialvqa", "train", "val"),
        "reels": zero_shot_sets.reels(data / "reels", "train", "val"),
    }
    charades, captions, tutorials, reels = sets.values()
    variations = [
        [slowed(charades, SLOWER)],
        [as_pictures(captions), as_remarks(captions)],
        [joined(tutorials, TUTORIALS_PER_LONG_VIDEO)],
        [slowed(reels, SLOWER), slowed(reels, FASTER), joined(reels, REELS_PER_LONG_VIDEO)],
    ]
    groups = []
    for (name, labelled), varied in zip(sets.items(), variations):
        groups.append(_Group(name, examples_of(labelled), SET_WEIGHTS[name]))
        groups.append(_Group(name, list(chain.from_iterable(map(examples_of, varied))), VARIATIONS_WEIGHT))
    return sets, groups


def main(data: Path) -> None:
    """Print the constants that fit all the sets, and each set's scores when it is fitted on and when it is left out.

    Args:
        data: Holds the four sets' folders.
    """
    torch.set_flush_denormal(True)
    sets, groups = load_sets(data)
    on_all = fit(groups)
    print(asdict(on_all), flush=True)
    for name, labelled in sets.items():
        on_others = fit([group for group in groups if group.name != name])
        systems: ScoresBySystem = {
            "fitted on all": [score_with(labelled, on_all)],
            "left out": [score_with(labelled, on_others)],
        }
        print(scores_table(f"`{name}`", systems, METRICS | {"map": "mAP"}), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
