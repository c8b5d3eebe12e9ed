"""Scoring a localizer, with every clip and on budgets."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from tqdm import tqdm

from nlvl.data.budget_amounts import clips_allowed, parse_budget
from nlvl.data.queries import is_valid_query
from nlvl.data.records import Annotation, by_video
from nlvl.evaluation.inputs import VideoSource, shuffled
from nlvl.evaluation.result import Evaluation, Point, Request
from nlvl.inference.localizer import BATCH_SIZE, Localizer
from nlvl.inference.outputs import Answer
from nlvl.scoring.floor import constant_predictions
from nlvl.scoring.metrics import MOMENTS_SCORED, score
from nlvl.scoring.predictions import Predictions, write_predictions
from nlvl.search import DEFAULT_POLICY, RULES, choose_policy

SWEEP = (0.05, 0.1, 0.25, 0.5)


def answers(
    localizer: Localizer, rows: Sequence[Annotation], video_of: VideoSource, **options: Any
) -> Iterator[tuple[Annotation, Answer]]:
    """Always answers, whatever the score. Each video is read once, next to others of about its length."""
    groups = sorted(
        by_video(row for row in rows if is_valid_query(row.query)).values(), key=lambda g: g[0].duration or 0
    )
    jobs = ((video_of(group[0]), [row.query for row in group]) for group in groups)
    ordered = tqdm([row for group in groups for row in group], "Predicting", delay=2, leave=False, disable=None)
    return zip(ordered, localizer.answer_many(jobs, MOMENTS_SCORED, **options))


def predict(
    localizer: Localizer, rows: Sequence[Annotation], video_of: VideoSource, batch_size: int = BATCH_SIZE
) -> Predictions:
    return {row.qid: answer.moments for row, answer in answers(localizer, rows, video_of, batch_size=batch_size)}


def first_inside(answer: Answer, row: Annotation, budget: float) -> tuple[int, bool]:
    """How many probes it took to land inside the moment, and whether one did. A miss counts as the whole budget."""
    times = (time for round_ in answer.hops or () for time in round_)
    inside = [any(start <= time <= end for start, end in row.usable_spans) for time in times]
    return (inside.index(True) + 1, True) if any(inside) else (clips_allowed(budget, answer.clips_total), False)


def _search(request: Request, policy: str, budget: float) -> tuple[Point, Predictions]:
    found, hops, figures = {}, {}, []
    for row, answer in answers(Localizer(request.model), request.rows, request.video_of, policy=policy, budget=budget):
        found[row.qid], hops[row.qid] = answer.moments, answer.hops or []
        figures.append(
            [answer.clips_encoded, answer.clips_encoded / answer.clips_total, *first_inside(answer, row, budget)]
        )
    path = request.path(f".{policy}-{budget:g}")
    write_predictions(path, request.rows, found, hops)
    clips, share, probes, landed = np.mean(figures or [[0] * 4], axis=0).tolist()
    scripted = not getattr(request.model.policies.get(policy), "by_people", True)
    label = f"{policy} (scripted teacher)" if scripted else policy
    return Point(policy, label, budget, score(request.rows, found), clips, share, probes, 100 * landed, path), found


def evaluate_spans(request: Request) -> Evaluation:
    localizer, rows, learned = Localizer(request.model), request.rows, request.model.policies
    budgets = [parse_budget(budget) for budget in request.budgets] or list(SWEEP if request.policies else ())
    policies = [*RULES, *learned] if "all" in request.policies else request.policies or [DEFAULT_POLICY]
    for policy in policies:
        choose_policy(policy, learned)
    request.model.text.preload([row.query for row in rows if is_valid_query(row.query)])
    found = predict(localizer, rows, request.video_of, request.batch_size)
    write_predictions(request.path(), rows, found)
    beside = {"floor": score(rows, constant_predictions(rows, request.data.floor))}
    if request.shuffle_rows:
        beside["shuffled"] = score(rows, predict(localizer, rows, shuffled(request.video_of), request.batch_size))
    sweep = []
    for policy, budget in product(dict.fromkeys(policies), sorted(set(budgets))):
        point, searched = _search(request, policy, budget)
        sweep.append(point)
    common: dict[str, Any] = {"floor_span": request.data.floor, "sweep": sweep}
    if len(sweep) == 1:
        beside = {"all_clips": score(rows, found)} | beside
        return request.result(point.scores, beside, searched, predictions=point.predictions, **common)
    return request.result(score(rows, found), beside, found, **common)
