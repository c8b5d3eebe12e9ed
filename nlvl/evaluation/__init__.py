"""Scoring a trained run on annotations, beside its baselines."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from feature_extraction.encoders.devices import choose_device
from feature_extraction.errors import InputError
from nlvl.data.annotations import read_annotations
from nlvl.data.budget_amounts import BudgetAmount
from nlvl.data.columns import TableOptions
from nlvl.data.data_record import DataRecord
from nlvl.data.records import Annotation
from nlvl.evaluation.captions import evaluate_captions
from nlvl.evaluation.inputs import VideoSource, load_videos, read_split
from nlvl.evaluation.localization import evaluate_spans
from nlvl.evaluation.result import Evaluation, Request
from nlvl.evaluation.steps import evaluate_steps
from nlvl.inference.localizer import BATCH_SIZE, Localizer
from nlvl.inference.model_folder import Model
from nlvl.inference.video_loader import Reader

__all__ = ["Evaluation", "evaluate", "load_rows", "open_split", "read_split"]

TASKS = {"locate": evaluate_spans, "steps": evaluate_steps, "captions": evaluate_captions}


def open_split(run: str | Path, split: str = "test") -> tuple[Localizer, list[Annotation], VideoSource]:
    """A run's localizer, the rows of one of its splits, and a function from a row to its video."""
    localizer, data = Localizer.load(run), DataRecord.load(Path(run))
    rows, video_of, _ = load_videos(localizer, read_split(data, split), data=data)
    return localizer, rows, video_of


def evaluate(
    run: str | Path,
    split: str = "test",
    annotations: str | Path | None = None,
    features: str | Path | Sequence[str | Path] = (),
    batch_size: int = BATCH_SIZE,
    shuffle_rows: bool = False,
    out: str | Path | None = None,
    policies: str | Sequence[str] = (),
    budgets: BudgetAmount | Sequence[BudgetAmount] = (),
    table: TableOptions | None = None,
    trust: bool = False,
) -> Evaluation:
    """Score a run, and write its predictions under `out`, by default the run's folder.

    `table` says how to read the file of `annotations`, by default as the run's own were read. With `trust`, the
    `features` are taken to be of the kind and rate that the run was trained on.
    """
    run = Path(run)
    annotations = Path(annotations) if annotations else None
    policies = _listed(policies)
    budgets = _listed(budgets)
    model, data = Model.load(run, choose_device()), DataRecord.load(run)
    if policies or budgets:
        model.require("locate")
    if not annotations and not split.replace("_", "").replace("-", "").isalnum():
        raise InputError(f"{split!r} is no name of a split; give a file with --annotations")
    if table:
        data = replace(data, table=asdict(table))
    rows = read_annotations(annotations, TableOptions(**data.table)) if annotations else read_split(data, split)
    rows, video_of, met = load_videos(Reader.of(model), rows, _listed(features), data, trust)
    name = f"file-{annotations.stem}".replace("=", "-") if annotations else split
    request = Request(
        run,
        annotations.stem if annotations else split,
        Path(out or run / "predictions") / name,
        model,
        data,
        rows,
        video_of,
        len(met),
        batch_size,
        shuffle_rows,
        policies,
        budgets,
    )
    return TASKS[model.network.task](request)


def _listed(given: Any) -> list[Any]:
    """One value or several, as a list. A string is one value, and not its letters."""
    return [given] if isinstance(given, str | Path | int | float) else list(given)
