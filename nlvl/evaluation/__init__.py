"""Scoring a trained run on annotations, beside its baselines."""

from collections.abc import Sequence
from pathlib import Path

from feature_extraction.encoders.devices import choose_device
from feature_extraction.errors import InputError
from nlvl.data.amount import Amount
from nlvl.data.annotations import read_annotations
from nlvl.data.records import Annotation
from nlvl.evaluation.captions import evaluate_captions
from nlvl.evaluation.data import VideoSource, load_rows, read_split
from nlvl.evaluation.result import Evaluation, Request
from nlvl.evaluation.spans import evaluate_spans
from nlvl.evaluation.steps import evaluate_steps
from nlvl.localizer import BATCH_SIZE, Localizer
from nlvl.reading import Reader
from nlvl.runs import DataRecord, Model

__all__ = ["Evaluation", "evaluate", "load_rows", "open_split", "read_split"]

TASKS = {"locate": evaluate_spans, "steps": evaluate_steps, "captions": evaluate_captions}


def open_split(run: str | Path, split: str = "test") -> tuple[Localizer, list[Annotation], VideoSource]:
    """A run's localizer, the rows of one of its splits, and a function from a row to its video."""
    localizer, data = Localizer.load(run), DataRecord.load(Path(run))
    return localizer, *load_rows(localizer, read_split(data, split), data.features)


def evaluate(
    run: str | Path,
    split: str = "test",
    annotations: Path | None = None,
    features: Sequence[Path] = (),
    batch_size: int = BATCH_SIZE,
    shuffle_rows: bool = False,
    out: Path | None = None,
    policies: Sequence[str] = (),
    budgets: Sequence[Amount] = (),
) -> Evaluation:
    """Score a run, and write its predictions under `out`, by default the run's folder."""
    run = Path(run)
    model, data = Model.load(run, choose_device()), DataRecord.load(run)
    if policies or budgets:
        model.require("locate")
    if not annotations and not split.replace("_", "").replace("-", "").isalnum():
        raise InputError(f"{split!r} is no name of a split; give a file with --annotations")
    rows = read_annotations(annotations) if annotations else read_split(data, split)
    rows, video_of = load_rows(Reader.of(model), rows, features or data.features)
    name = f"file-{annotations.stem}".replace("=", "-") if annotations else split
    request = Request(
        run,
        annotations.stem if annotations else split,
        (out or run / "predictions") / name,
        model,
        data,
        rows,
        video_of,
        batch_size,
        shuffle_rows,
        policies,
        budgets,
    )
    return TASKS[model.network.task](request)
