"""An evaluation as one HTML file that needs nothing else."""

import base64
import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment

from feature_extraction.files import content_key, write_text
from nlvl.evaluation.comparison import Comparison, names, same_rows, score_columns, sweep_table
from nlvl.evaluation.result import Evaluation
from nlvl.scoring.metrics import metric_label
from nlvl.scoring.predictions import Moment
from nlvl.views.evaluation_plots import plot_breakdown, plot_budgets, plot_density, plot_recall
from nlvl.views.figures import COLOURS, render

LONGEST_SWEEP_NAME = 100


def _static(name: str) -> str:
    return (files("nlvl.views") / "static" / name).read_text("utf-8")


def _queries(results: Sequence[Evaluation]) -> list[list[Any]]:
    """For each query: its id, its text, the video's length, the truth, and each run's first moment and IoU."""
    table = []
    for at, row in enumerate(results[0].annotations):
        firsts = ((result.found.get(row.qid) or [Moment(0, 0, 0)])[0] for result in results)
        found = [
            [round(one[0], 2), round(one[1], 2), round(result.overlaps[at], 3)] for one, result in zip(firsts, results)
        ]
        table.append([row.qid, row.query, row.duration, row.usable_spans, found])
    return table


def _report_name(results: Sequence[Evaluation]) -> str:
    """It says which policies, budgets and controls were asked for, so that no report replaces one with more in it."""
    first = results[0]
    name = f"report-{first.stem}-compared" if len(results) > 1 else f"report-{first.stem}"
    if "shuffled" in first.baselines:
        name += ".shuffled"
    if first.sweep:
        policies = "+".join(dict.fromkeys(point.policy for point in first.sweep))
        budgets = "+".join(dict.fromkeys(f"{point.budget:g}" for point in first.sweep))
        sweep = f"{policies}-{budgets}"
        name += f".{sweep}" if len(sweep) <= LONGEST_SWEEP_NAME else f".sweep-{content_key([sweep.encode()]):.8}"
    return f"{name}.html"


def write_report(results: Sequence[Evaluation], tests: Sequence[Comparison], folder: Path) -> Path:
    first = results[0]
    alike = [result for result in results if result.task == "locate" and same_rows(first, result)]
    plots = [("Recall against IoU", plot_recall(alike)), ("Where moments lie", plot_density(alike))] if alike else []
    plots += [("Accuracy by kind of moment", plot_breakdown(alike))] if alike else []
    plots += [
        ("Accuracy against budget", plot_budgets(one, name=name))
        for name, one in zip(names(results), results)
        if one.sweep
    ]
    content = {"runs": names(alike), "colours": COLOURS, "queries": _queries(alike) if alike else []}
    page = Environment(autoescape=True, trim_blocks=True).from_string(_static("report.html"))
    write_text(
        path := folder / _report_name(results),
        page.render(
            results=results,
            columns=score_columns(results),
            label=metric_label,
            tests=[test.describe(results) for test in tests],
            unpaired=len(alike) not in (0, len(results)),
            sweeps=[(result, sweep_table(result)) for result in results if result.sweep],
            plots=[(alt, plot.get_figwidth(), base64.b64encode(render(plot, "svg")).decode()) for alt, plot in plots],
            style=_static("style.css"),
            script=_static("report.js"),
            # With no "<" in it, no text can end the element that holds it.
            data=json.dumps(content, separators=(",", ":")).replace("<", "\\u003c") if alike else None,
        )
        .encode(errors="backslashreplace")
        .decode(),
    )
    return path
