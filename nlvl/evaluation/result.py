"""What is to be evaluated, and what came of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nlvl.data.budget_amounts import BudgetAmount, budget_label
from nlvl.data.data_record import DataRecord
from nlvl.data.records import Annotation, Span
from nlvl.evaluation.inputs import VideoSource
from nlvl.inference.model_folder import Model
from nlvl.scoring.floor import constant_predictions
from nlvl.scoring.metrics import Scores, metric_label, per_query
from nlvl.scoring.predictions import Predictions


class Point(NamedTuple):
    """One policy on one budget."""

    policy: str
    label: str  # says so if the policy imitates a scripted searcher
    budget: float
    scores: Scores
    clips: float  # seen by a query, on average
    share: float  # of its video's
    probes: float  # until the first inside the moment; the whole budget, if none is
    landed: float  # the percentage of queries with a probe inside
    predictions: Path

    def to_json(self) -> dict[str, Any]:
        rest = {name: value for name, value in self._asdict().items() if name != "scores"}
        return self.scores.to_json() | rest | {"predictions": str(self.predictions)}


@dataclass(frozen=True)
class Evaluation:
    """With one policy and one budget, `scores`, `found` and `predictions` are theirs, and `beside` has `all_clips`."""

    run: Path
    model: str
    task: str
    split: str
    annotations: list[Annotation] = field(repr=False)
    found: Predictions = field(repr=False)  # empty unless the task is to locate
    scores: Scores
    baselines: dict[str, Scores]  # baselines and controls
    trained_videos: int  # how many of the scored videos the model was trained on
    predictions: Path
    stem: str  # of the files that were written
    floor_span: Span | None = None
    sweep: list[Point] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def all_clips(self) -> Scores:
        """The scores without a budget."""
        return self.baselines.get("all_clips", self.scores)

    @cached_property
    def overlaps(self) -> np.ndarray:
        """For each row, the IoU of its first moment."""
        return per_query(self.annotations, self.found)["miou"] / 100

    @property
    def floor_ious(self) -> np.ndarray:
        return (
            per_query(self.annotations, constant_predictions(self.annotations, self.floor_span or (0, 1)))["miou"] / 100
        )

    def title(self, name: str) -> str:
        """What a column of `beside` is called."""
        if name == "floor" and self.floor_span:
            return "floor ({:.0%} to {:.0%})".format(*self.floor_span)
        return "rows shuffled" if name == "shuffled" else name.replace("_", " ")

    def remarks(self) -> list[str]:
        said = [f"NOT HELD OUT: the model was trained on {self.trained_videos} of these videos"] * bool(
            self.trained_videos
        )
        if len(self.sweep) == 1:
            said.append(f"searched by {self.sweep[0].label} on a budget of {budget_label(self.sweep[0].budget)}")
        if self.notes:
            said.append(
                "{copied:.0f}% of captions copy one of the {distinct_training_sentences} training sentences".format(
                    **self.notes
                )
            )
            said += [f"{metric_label(name)} is {what}" for name, what in self.notes["implementations"].items()]
        return said

    def to_json(self) -> dict[str, Any]:
        beside = {name: scores.to_json() for name, scores in self.baselines.items()}
        if self.floor_span:
            beside["floor"]["span"] = self.floor_span
        document = {
            "run": str(self.run),
            "model": self.model,
            "split": self.split,
            "annotations": self.annotations[0].file,
        }
        document |= {**self.scores.to_json(), "predictions": str(self.predictions)}
        document |= self.sweep[0].to_json() if len(self.sweep) == 1 else {}
        searched = {"all_clips": self.all_clips.to_json(), "sweep": [point.to_json() for point in self.sweep]}
        return (
            document | beside | (searched if self.sweep else {}) | self.notes | {"trained_videos": self.trained_videos}
        )


@dataclass(frozen=True)
class Request:
    run: Path
    split: str
    stem: Path  # of the files to write
    model: Model
    data: DataRecord
    rows: list[Annotation]
    video_of: VideoSource
    trained_videos: int
    batch_size: int
    shuffle_rows: bool
    policies: Sequence[str]
    budgets: Sequence[BudgetAmount]

    def path(self, variant: str = "") -> Path:
        # The ending keeps this from replacing, or being taken for, a split's annotations in the same folder.
        return self.stem.with_name(f"{self.stem.name}{variant}.predictions.jsonl")

    def result(
        self, scores: Scores, beside: dict[str, Scores], found: Predictions | None = None, **more: Any
    ) -> Evaluation:
        settings = self.model.settings
        name = f"{settings.name} (blind)" if getattr(settings, "blind", False) else settings.name
        if self.model.shape.zero_shot_only:
            name = "zero-shot"
        task = self.model.network.task
        more.setdefault("predictions", self.path())
        more.update(stem=self.stem.name, trained_videos=self.trained_videos)
        return Evaluation(self.run, name, task, self.split, self.rows, found or {}, scores, beside, **more)
