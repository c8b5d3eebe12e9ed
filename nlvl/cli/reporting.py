"""Showing evaluations, as `nlvl evaluate` and `nlvl demo` do: in the terminal or as JSON, and in the HTML report."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from nlvl.cli.printing import print_json, print_scores, print_table

if TYPE_CHECKING:
    from nlvl.evaluation import Evaluation
    from nlvl.evaluation.comparison import Comparison


def show_evaluations(results: Sequence["Evaluation"], report_folder: Path | None, as_json: bool) -> None:
    """Compare evaluations, write their report, and print them.

    Args:
        results: One evaluation or more. Later ones are tested against the first.
        report_folder: Where to write the HTML report, or None for no report.
        as_json: Print one JSON document in place of the tables: an object for one evaluation, and a list for several.

    Raises:
        InputError: If the evaluations are of different tasks.
    """
    from nlvl.evaluation.comparison import compare

    comparisons = compare(results)
    report = None
    if report_folder:
        from nlvl.views.report import write_report

        report = write_report(results, comparisons, report_folder)
    if as_json:
        _print_as_json(results, comparisons, report)
    else:
        _print_as_tables(results, comparisons, report)


def _print_as_json(results: Sequence["Evaluation"], comparisons: Sequence["Comparison"], report: Path | None) -> None:
    report_path = str(report) if report else None
    documents = [result.to_json() | {"report": report_path} for result in results]
    for comparison in comparisons:
        documents[comparison.later_index]["paired"] = {"against": str(results[0].run), **comparison.metrics}
    print_json(documents if len(documents) > 1 else documents[0])


def _print_as_tables(results: Sequence["Evaluation"], comparisons: Sequence["Comparison"], report: Path | None) -> None:
    from nlvl.evaluation.comparison import score_columns, sweep_table

    for result in results:
        print(f"{result.run}: {result.model} on {result.split} ({result.annotations[0].file})")
        print(f"  predictions: {result.predictions}")
        for remark in result.remarks():
            print(f"  {remark}")
    print()
    print_scores(score_columns(results))
    for comparison in comparisons:
        print(comparison.describe(results))
    for result in results:
        if result.sweep:
            print(f"\n{result.run}, on a budget:")
            print_table(sweep_table(result))
    if report:
        print(f"Report: {report}")
