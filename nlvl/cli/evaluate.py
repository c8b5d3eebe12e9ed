"""`nlvl evaluate`: scoring trained runs, and comparing them."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from feature_extraction.errors import InputError
from nlvl.cli.options import Columns, FeaturePaths, Fps, Json, Trust, require_paths, table_options
from nlvl.cli.reporting import show_evaluations
from nlvl.data.budget_amounts import parse_budget, split_budgets

# The same as `nlvl.inference.localizer.BATCH_SIZE`, which cannot be imported without torch.
DEFAULT_BATCH_SIZE = 64


def evaluate(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders.")],
    split: Annotated[str | None, Option(help="test (the default), val, train, or another such as val_2.")] = None,
    annotations: Annotated[Path | None, Option(help="Score this file, and not a split.")] = None,
    features: FeaturePaths = None,
    batch_size: Annotated[
        int, Option(min=1, help="Queries at a time. Scores do not depend on it.")
    ] = DEFAULT_BATCH_SIZE,
    shuffle_rows: Annotated[bool, Option("--shuffle-rows", help="Also score with rows out of order.")] = False,
    policy: Annotated[
        list[str] | None, Option(help="Also search with this policy, or all. A plugin's name works too. Repeatable.")
    ] = None,
    budget: Annotated[list[str] | None, Option(help="0.1, 10% or 40. Repeatable; else 5% to 50%.")] = None,
    out: Annotated[Path | None, Option(help="Write here, and not in the run folder.")] = None,
    report: Annotated[bool, Option(help="Write the HTML report.")] = True,
    columns: Columns = None,
    fps: Fps = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Score runs beside their baselines, and write their predictions and a report. Several runs are compared."""
    if split and annotations:
        raise InputError("give --split or --annotations, not both")
    if out and len(runs) > 1:
        raise InputError("--out takes the predictions of one run")
    require_paths(*runs, annotations)
    policies = _parse_policies(policy or [])
    budgets = _parse_budgets(budget or [])
    table = table_options(columns, fps)
    from nlvl import evaluation

    results = [
        evaluation.evaluate(
            run,
            split=split or "test",
            annotations=annotations,
            features=features or (),
            batch_size=batch_size,
            shuffle_rows=shuffle_rows,
            out=out,
            policies=policies,
            budgets=budgets,
            table=table,
            trust=trust,
        )
        for run in runs
    ]
    report_folder = out or runs[0]
    show_evaluations(results, report_folder if report else None, as_json)


def _parse_policies(values: list[str]) -> list[str]:
    """The names in the values of `--policy`, each of which may be a list with commas."""
    names = []
    for value in values:
        names += [name.strip() for name in value.split(",")]
    return names


def _parse_budgets(values: list[str]) -> list[float]:
    """The budgets in the values of `--budget`, each of which may be a list with commas."""
    budgets = []
    for value in values:
        budgets += [parse_budget(amount) for amount in split_budgets(value)]
    return budgets
