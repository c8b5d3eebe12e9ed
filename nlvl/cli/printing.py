"""Printing results."""

import io
import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from feature_extraction.errors import join_names

if TYPE_CHECKING:
    from nlvl.evaluation import Evaluation
    from nlvl.evaluation.comparison import Comparison
    from nlvl.inference.library import Found
    from nlvl.scoring.metrics import Scores


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=1))


def print_utf8(text: str) -> None:
    """For a format that is UTF-8 by definition, whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    print(text)


def print_table(lines: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        print("   ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip())


def print_found(results: Sequence["Found"], named: bool) -> None:
    from feature_extraction.timeline import format_time

    for found in results:
        print(found.query)
        for hit in found.hits:
            cells = [f"{format_time(hit.start)} - {format_time(hit.end)}", f"score {hit.score:.2f}"]
            cells += [hit.video] if named else []
            cells += [f"(also {join_names(hit.copies, limit=3)})"] if hit.copies else []
            cells += ["(offline)"] if hit.offline else []
            print("  " + "   ".join(cells))
        if not found.hits:
            print("  no match")
        if found.clips_encoded < found.clips_total:
            print(f"  (looked at {found.clips_encoded} of {found.clips_total} clips)")


def print_scores(columns: Sequence[tuple[str, "Scores"]]) -> None:
    """A metric a line and a system a column, which fits a terminal with the intervals shown."""
    from nlvl.scoring.metrics import metric_label

    lines = [["", *(title for title, _ in columns)]]
    for name in columns[0][1].values:
        cells = (
            "{:6.2f} [{:.1f}, {:.1f}]".format(scores.values[name], *scores.intervals[name]) for _, scores in columns
        )
        lines.append([metric_label(name), *cells])
    lines.append(["scored", *(f"{scores.scored} of {scores.total}" for _, scores in columns)])
    print_table(lines)
    print("Times 100, with 95% intervals over videos.")
    if any(scores.scored < scores.total for _, scores in columns):
        print("Rows with no answer or no usable span count as zero.")


def print_evaluations(results: Sequence["Evaluation"], tests: Sequence["Comparison"]) -> None:
    from nlvl.evaluation.comparison import score_columns, sweep_table

    for result in results:
        print(f"{result.run}: {result.model} on {result.split} ({result.annotations[0].file})")
        print(f"  predictions: {result.predictions}")
        for remark in result.remarks():
            print(f"  {remark}")
    print()
    print_scores(score_columns(results))
    for test in tests:
        print(test.describe(results))
    for result in results:
        if result.sweep:
            print(f"\n{result.run}, on a budget:")
            print_table(sweep_table(result))
