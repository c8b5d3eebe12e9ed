"""Several evaluations side by side."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from feature_extraction.errors import InputError
from nlvl.data.budget_amounts import budget_label
from nlvl.evaluation.result import Evaluation
from nlvl.scoring.metrics import Scores, metric_label, paired_test, per_query

TESTED = ("miou", "r1@0.5", "r1@0.7")


class Comparison(NamedTuple):
    """A later run against the first."""

    second: int
    metrics: dict[str, dict[str, Any]]

    def describe(self, results: Sequence[Evaluation]) -> str:
        parts = (
            "{} {:+.2f} [{:+.1f}, {:+.1f}], p = {:.3f}".format(
                metric_label(name), test["difference"], *test["ci95"], test["p"]
            )
            for name, test in self.metrics.items()
        )
        return f"{names(results)[self.second]} minus {names(results)[0]}, paired by video: {'; '.join(parts)}"


def compare(results: Sequence[Evaluation]) -> list[Comparison]:
    """Paired tests of each localizer against the first, where they answered the same rows."""
    first, tests = results[0], []
    if any(result.task != first.task for result in results):
        raise InputError(f"runs for {' and '.join(sorted({result.task for result in results}))} cannot be compared")
    for at, other in enumerate(results):
        if at and first.task == "locate" and same_annotations(first, other):
            before, after = per_query(first.annotations, first.found), per_query(other.annotations, other.found)
            videos = [row.video for row in first.annotations]
            tests.append(Comparison(at, {name: paired_test(after[name] - before[name], videos) for name in TESTED}))
    return tests


def same_annotations(first: Evaluation, second: Evaluation) -> bool:
    ours, theirs = ([(row.qid, row.query, row.spans) for row in result.annotations] for result in (first, second))
    return ours == theirs


def names(results: Sequence[Evaluation]) -> list[str]:
    """What each run is called: by its model if that tells them apart, and else by its folder."""
    for options in ([result.model for result in results], [result.run.name for result in results]):
        if len(set(options)) == len(results):
            return options
    folders = [str(result.run) for result in results]
    return folders if len(set(folders)) == len(folders) else [f"{name} ({at})" for at, name in enumerate(folders, 1)]


def score_columns(results: Sequence[Evaluation]) -> list[tuple[str, Scores]]:
    """The runs, and then their baselines, each distinct one once."""
    columns = [(name, result.scores) for name, result in zip(names(results), results)]
    for run, result in zip(names(results), results):
        for name, scores in result.baselines.items():
            shared = all(other.baselines.get(name) == scores for other in results)
            if (column := (result.title(name) if shared else f"{run}: {result.title(name)}", scores)) not in columns:
                columns.append(column)
    return columns


def sweep_table(result: Evaluation) -> list[list[str]]:
    lines = [["policy", "budget", "clips seen", "mIoU", "of all clips'", "R1@0.7", "probes to land", "landed"]]
    for point in result.sweep:
        values = point.scores.values
        kept = values["miou"] / (result.all_clips.values["miou"] or 1)
        figures = (
            f"{values['miou']:.2f}",
            f"{kept:.0%}",
            f"{values['r1@0.7']:.2f}",
            f"{point.probes:.1f}",
            f"{point.landed:.0f}%",
        )
        lines.append([point.label, budget_label(point.budget), f"{point.clips:.1f}", *figures])
    return lines
