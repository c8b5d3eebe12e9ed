"""The `nlvl` command."""

import io
import logging
import sys
from collections import Counter
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from feature_extraction.errors import InputError
from nlvl.cli.allocator import keep_freed_memory
from nlvl.cli.output import print_evaluations, print_json, print_scores

app = typer.Typer(
    help="Find the seconds of a video in which a sentence happens.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
FeaturePaths = Annotated[
    list[Path] | None, typer.Option("--features", help="A folder, HDF5 file or store. Repeat it to join streams.")
]
PROBLEMS_SHOWN = 10


@app.command()
def demo(
    out: Annotated[Path | None, typer.Option(help="Keep the data and the run in this new folder.")] = None,
    as_json: Json = False,
) -> None:
    """Draw videos of moving shapes, train on them and score held-out ones. Downloads nothing."""
    from nlvl.training.demo import run_demo

    with redirect_stdout(sys.stderr):
        result = run_demo(out)
    print_json(result.to_json()) if as_json else print_evaluations([result])


@app.command(context_settings={"ignore_unknown_options": True})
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
    from nlvl.training.launch import launch

    arguments = overrides or []
    only_prints = any(argument.startswith(("--cfg", "-c", "--info", "-i", "--hydra-help")) for argument in arguments)
    with redirect_stdout(sys.stdout if only_prints else sys.stderr):
        summaries = launch(arguments)
    if as_json:
        print_json(summaries[0] if len(summaries) == 1 else summaries)
        return
    for summary in summaries:
        val = summary["val"] and f", validation mIoU {summary['val']['miou']:.2f} at epoch {summary['val']['epoch']}"
        print(f"Saved {summary['model']} to {summary['run']}{val or ''}")


@app.command()
def evaluate(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders.")],
    split: Annotated[str | None, typer.Option(help="test (the default), val, train, or another such as val_2.")] = None,
    annotations: Annotated[Path | None, typer.Option(help="Score this file, and not a split.")] = None,
    features: FeaturePaths = None,
    batch_size: Annotated[int, typer.Option(min=1, help="Queries at a time. Scores do not depend on it.")] = 64,
    shuffle_rows: Annotated[bool, typer.Option("--shuffle-rows", help="Also score with rows out of order.")] = False,
    out: Annotated[Path | None, typer.Option(help="Write predictions here, and not in the run folder.")] = None,
    as_json: Json = False,
) -> None:
    """Score runs beside the best constant span, and write their predictions."""
    if split and annotations:
        raise InputError("give --split or --annotations, not both")
    if out and len(runs) > 1:
        raise InputError("--out takes the predictions of one run")
    from nlvl.evaluation import evaluate

    results = [
        evaluate(run, split or "test", annotations, features or (), batch_size, shuffle_rows, out) for run in runs
    ]
    documents = [result.to_json() for result in results]
    print_json(documents if len(runs) > 1 else documents[0]) if as_json else print_evaluations(results)


@app.command()
def score(predictions: Path, annotations: Path, as_json: Json = False) -> None:
    """Score anybody's prediction file (QVHighlights-style JSON Lines)."""
    from nlvl.data.annotations import read_annotations
    from nlvl.scoring import metrics
    from nlvl.scoring.predictions import read_predictions

    rows = read_annotations(annotations)
    if not any(row.spans for row in rows):
        raise InputError(f"{annotations}: has no spans to score against")
    scores = metrics.score(rows, read_predictions(predictions, rows))
    print_json(scores.to_json()) if as_json else print_scores([(predictions.name, scores)])


@app.command()
def check(
    annotations: Annotated[list[Path], typer.Argument(metavar="ANNOTATIONS...", help="Files, or a data set's folder.")],
    features: FeaturePaths = None,
    seconds_per_row: Annotated[float | None, typer.Option(min=1e-6, help="For videos with no duration.")] = None,
    every: Annotated[bool, typer.Option("--all", help=f"List more than {PROBLEMS_SHOWN} problems of a kind.")] = False,
    as_json: Json = False,
) -> None:
    """Name every problem in a data set. Exits with 1 if there is any."""
    from nlvl.data.check import check_files

    total, problems = check_files(annotations, features or (), seconds_per_row)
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


@app.command()
def download(
    name: Annotated[str, typer.Argument(help="charades, activitynet, tacos or qvhighlights.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    as_json: Json = False,
) -> None:
    """Fetch a benchmark's annotations, verifying their checksums."""
    from nlvl.data.download import download

    paths = [str(path) for path in download(name, folder)]
    print_json(paths) if as_json else print(*paths, sep="\n")


def main() -> None:
    keep_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("nlvl")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="nlvl")
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
