"""Printing results."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nlvl.evaluation import Evaluation
    from nlvl.scoring.metrics import Scores


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=1))


def print_scores(columns: Sequence[tuple[str, "Scores"]]) -> None:
    """A metric a line and a system a column, which fits a terminal with the intervals shown."""
    lines = [["", *(title for title, _ in columns)]]
    for name in columns[0][1].values:
        label = name.replace("miou", "mIoU").replace("map", "mAP").replace("r1", "R1").replace("r5", "R5")
        cells = (
            "{:6.2f} [{:.1f}, {:.1f}]".format(scores.values[name], *scores.intervals[name]) for _, scores in columns
        )
        lines.append([label, *cells])
    lines.append(["scored", *(f"{scores.scored} of {scores.total}" for _, scores in columns)])
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        print("   ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip())
    print("Percent, with 95% intervals over videos.")
    if any(scores.scored < scores.total for _, scores in columns):
        print("Rows with no answer or no usable span count as zero.")


def print_evaluations(results: Sequence["Evaluation"]) -> None:
    columns: list[tuple[str, Scores]] = []
    for result in results:
        print(f"{result.run}: {result.model} on {result.split} ({result.annotations})")
        print(f"  predictions: {result.predictions}")
        if result.trained_videos:
            print(f"  NOT HELD OUT: the model was trained on {result.trained_videos} of these videos")
        title = result.model if len(results) == 1 else str(result.run)
        columns += [(title, result.scores)] + ([("rows shuffled", result.shuffled)] if result.shuffled else [])
    for result in results:
        if (floor := ("floor ({:.0%} to {:.0%})".format(*result.floor_span), result.floor)) not in columns:
            columns.append(floor)
    print()
    print_scores(columns)
