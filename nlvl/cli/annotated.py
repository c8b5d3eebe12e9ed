"""The commands that work with annotations."""

import sys
from collections import Counter
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from feature_extraction.errors import InputError
from nlvl.cli.options import Columns, FeaturePaths, Fps, Json, Trust, require_path, table_options
from nlvl.cli.printing import print_evaluations, print_json, print_scores
from nlvl.data.budget_amounts import parse_budget, split_budgets

if TYPE_CHECKING:
    from nlvl.evaluation import Evaluation
    from nlvl.evaluation.comparison import Comparison

PROBLEMS_SHOWN = 10


def demo(
    out: Annotated[Path | None, typer.Option(help="Keep the data and the run in this new folder.")] = None,
    as_json: Json = False,
) -> None:
    """Draw videos of moving shapes, train on them and score held-out ones. Downloads nothing."""
    from nlvl.training.demo import run_demo

    with redirect_stdout(sys.stderr):
        result = run_demo(out)
    _show([result], [], result.run, as_json)


def train(
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[OVERRIDE]...", show_default=False)] = None,
    as_json: Json = False,
) -> None:
    """Train a model. Takes Hydra's overrides and options.

    \b
    nlvl train dataset.root=DIR run_dir=runs/first
    nlvl train dataset=charades dataset.root=DIR dataset.features=PATH model=vslnet
    nlvl train -m dataset.root=DIR seed=0,1,2 run_dir=runs/seeds
    nlvl train --cfg job           (prints every setting)
    """
    from nlvl.scoring.metrics import metric_label
    from nlvl.training.launch import launch

    arguments = overrides or []
    only_prints = any(argument.startswith(("--cfg", "-c", "--info", "-i", "--hydra-help")) for argument in arguments)
    with redirect_stdout(sys.stdout if only_prints else sys.stderr):
        summaries = launch(arguments)
    if as_json:
        print_json(summaries[0] if len(summaries) == 1 else summaries)
        return
    for summary in summaries:
        val, metric = summary["val"], summary["metric"]
        chosen = f", validation {metric_label(metric)} {val[metric]:.2f} at epoch {val['epoch']}" if val else ""
        saved = {"zero_shot": "the zero-shot model", "init_from": "the earlier model"}.get(summary.get("kept", ""))
        print(f"Saved {saved or summary['model']} to {summary['run']}{chosen}")


def evaluate(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders.")],
    split: Annotated[str | None, typer.Option(help="test (the default), val, train, or another such as val_2.")] = None,
    annotations: Annotated[Path | None, typer.Option(help="Score this file, and not a split.")] = None,
    features: FeaturePaths = None,
    batch_size: Annotated[int, typer.Option(min=1, help="Queries at a time. Scores do not depend on it.")] = 64,
    shuffle_rows: Annotated[bool, typer.Option("--shuffle-rows", help="Also score with rows out of order.")] = False,
    policy: Annotated[list[str] | None, typer.Option(help="Also search with this policy, or all. Repeatable.")] = None,
    budget: Annotated[list[str] | None, typer.Option(help="0.1, 10% or 40. Repeatable; else 5% to 50%.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write here, and not in the run folder.")] = None,
    report: Annotated[bool, typer.Option(help="Write the HTML report.")] = True,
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
    for path in (*runs, *filter(None, [annotations])):
        require_path(path)
    policies = [name.strip() for names in policy or () for name in names.split(",")]
    budgets = [parse_budget(amount) for amounts in budget or () for amount in split_budgets(amounts)]
    from nlvl.evaluation import evaluate
    from nlvl.evaluation.comparison import compare

    options = (batch_size, shuffle_rows, out, policies, budgets, table_options(columns, fps), trust)
    results = [evaluate(run, split or "test", annotations, features or (), *options) for run in runs]
    _show(results, compare(results), (out or runs[0]) if report else None, as_json)


def _show(results: list["Evaluation"], tests: list["Comparison"], folder: Path | None, as_json: bool) -> None:
    page = None
    if folder:
        from nlvl.views.report import write_report

        page = write_report(results, tests, folder)
    if as_json:
        documents = [result.to_json() | {"report": page and str(page)} for result in results]
        for test in tests:
            documents[test.second]["paired"] = {"against": str(results[0].run), **test.metrics}
        print_json(documents if len(results) > 1 else documents[0])
    else:
        print_evaluations(results, tests)
        if page:
            print(f"Report: {page}")


def score(
    predictions: Path, annotations: Path, columns: Columns = None, fps: Fps = None, as_json: Json = False
) -> None:
    """Score anybody's prediction file (QVHighlights-style JSON Lines)."""
    from nlvl.data.annotations import read_annotations
    from nlvl.scoring import metrics
    from nlvl.scoring.predictions import read_predictions

    rows = read_annotations(annotations, table_options(columns, fps))
    if not any(row.spans for row in rows):
        raise InputError(f"{annotations}: has no spans to score against")
    scores = metrics.score(rows, read_predictions(predictions, rows))
    print_json(scores.to_json()) if as_json else print_scores([(predictions.name, scores)])


def check(
    annotations: Annotated[list[Path], typer.Argument(metavar="ANNOTATIONS...", help="Files, or a data set's folder.")],
    features: FeaturePaths = None,
    videos: Annotated[Path | None, typer.Option(help="The folder of video files. By default a data set's own.")] = None,
    columns: Columns = None,
    fps: Fps = None,
    seconds_per_row: Annotated[float | None, typer.Option(min=1e-6, help="For videos with no duration.")] = None,
    every: Annotated[bool, typer.Option("--all", help=f"List more than {PROBLEMS_SHOWN} problems of a kind.")] = False,
    as_json: Json = False,
) -> None:
    """Name every problem in a data set. Exits with 1 if there is any."""
    from nlvl.data.check_files import check_files

    total, problems = check_files(annotations, features or (), seconds_per_row, videos, table_options(columns, fps))
    if not (features or videos or any(path.is_dir() for path in annotations)):
        print("Only the annotations were checked. Name their folder, --videos or --features too.", file=sys.stderr)
    counts = Counter(problem.kind for problem in problems)
    if as_json:
        print_json({"total": total, "counts": counts, "problems": [asdict(problem) for problem in problems]})
    else:
        for kind, count in counts.items():
            shown = [problem for problem in problems if problem.kind == kind][: None if every else PROBLEMS_SHOWN]
            print(f"{kind}: {count}", *shown, sep="\n  ")
            if count > len(shown):
                print(f"  and {count - len(shown)} more (--all lists them)")
        print(f"{total} rows, {len(problems)} problem(s)")
    raise typer.Exit(int(bool(problems)))


def download(
    name: Annotated[str, typer.Argument(help="charades, activitynet, tacos or qvhighlights.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    as_json: Json = False,
) -> None:
    """Fetch a benchmark's annotations, verifying their checksums."""
    from nlvl.data.official_files import download

    paths = [str(path) for path in download(name, folder)]
    print_json(paths) if as_json else print(*paths, sep="\n")


def mine(
    folder: Annotated[Path, typer.Argument(help="What yt-dlp saved: .info.json files and subtitles.")],
    out: Annotated[Path, typer.Option(help="The new annotation file: .csv, .json or .jsonl.")],
    as_json: Json = False,
) -> None:
    """Label the steps of how-to videos from their speech. Exits with 1 if no video is kept."""
    from nlvl.chapters import mining

    if out.suffix.lower() not in (".csv", ".json", ".jsonl") or out.exists():
        raise InputError(f"{out}: --out takes a new .csv, .json or .jsonl file")
    verdicts = list(mining.mine(folder))
    if kept := [verdict for verdict in verdicts if verdict.steps]:
        mining.write_steps(out, kept)
    if as_json:
        videos = [{"video": one.video, "kept": bool(one.steps), "reason": one.reason} for one in verdicts]
        print_json({"out": str(out) if kept else None, "kept": len(kept), "total": len(verdicts), "videos": videos})
    else:
        print(*(f"{'kept' if one.steps else 'left'}  {one.video}: {one.reason}" for one in verdicts), sep="\n")
        print(f"Kept {len(kept)} of {len(verdicts)} videos" + f"; wrote {out}" * bool(kept))
    raise typer.Exit(int(not kept))
