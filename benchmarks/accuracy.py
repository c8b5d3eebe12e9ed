"""Trains whatever the accuracy tables of docs/benchmarks.md still lack, and rewrites those tables."""

import argparse
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

from benchmarks.tables import (
    METRICS,
    SEEDS,
    RunScores,
    ScoresBySystem,
    format_mean,
    markdown_table,
    path_override,
    train,
)
from feature_extraction.files import write_text
from nlvl.evaluation import evaluate
from nlvl.inference.model_folder import MODEL_FILE

DOC = Path(__file__).parents[1] / "docs" / "benchmarks.md"
# In that page, each table that is written from here stands between two comments, of which the first names it.
MARKED_TABLE = re.compile(r"(?P<opening><!-- table: (?P<name>\w+) -->\n).*?(?P<closing><!-- end -->)", re.DOTALL)

DATASETS = ("cooking", "charades-clip")
ABLATION_METRICS = ("r1@0.7", "miou")


@dataclass(frozen=True)
class System:
    """One way to train a model, and so one line of a table.

    Attributes:
        folder: The name of the folder that holds its runs on a data set.
        title: Its name in the tables, in Markdown.
        overrides: What it passes to `nlvl train`.
        num_seeds: How many runs it gets on each data set.
        uses_glove: Whether it takes a data set's `glove.txt` where there is one, as the published models do.
    """

    folder: str
    title: str
    overrides: tuple[str, ...] = ()
    num_seeds: int = len(SEEDS)
    uses_glove: bool = False


DEFAULT = System("vslnet_plus", "**`vslnet_plus`**")
SYSTEMS = (
    System("blind", "`vslnet_plus`, video-blind twin", ("model.blind=true",)),
    System("vslbase", "`vslbase`", ("model=vslbase",), uses_glove=True),
    System("vslnet", "`vslnet`", ("model=vslnet",), uses_glove=True),
    DEFAULT,
)

ONE_SCORER = "model.scorers=1"


def _ablation(folder: str, change: str, *overrides: str) -> System:
    """The one-scorer model with one ingredient taken out, on a single seed."""
    title = f"… and {change} (`{' '.join(overrides)}`)"
    return System(folder, title, (ONE_SCORER, *overrides), num_seeds=1)


ABLATIONS = (
    System("one-scorer", f"one span head (`{ONE_SCORER}`)", (ONE_SCORER,)),
    _ablation("no-closed-form", "no ridge match", "model.closed_form=false"),
    _ablation("no-learned", "no learned match", "model.learned_match=false", "recipe.contrast_weight=0"),
    _ablation("no-contrast", "no contrastive loss", "recipe.contrast_weight=0"),
    _ablation("no-pyramid", "no U-Net", "model.levels=0"),
    _ablation("no-edits", "no augmentation", "recipe.crop=0", "recipe.stretch=0", "recipe.mix=0"),
    _ablation("no-negatives", "no negative queries", "recipe.negatives=0", "recipe.cut=0"),
    _ablation("no-sub-row", "whole clips only", "model.sub_row=false"),
    _ablation("no-expected-iou", "likeliest span", "model.expected_iou=false"),
)

# The test scores of VSLNet's and SnAG's authors' code on the same splits, one seed each, in the order of METRICS.
# That code is not run from here.
AUTHORS_SCORES = {
    "cooking": {
        "authors' VSLNet, its defaults": (24.0, 14.8, 7.4, 17.1),
        "authors' VSLNet, lr 1e-3 for 50 epochs": (44.5, 33.2, 19.2, 32.6),
        "authors' SnAG, reduced": (50.2, 45.4, 33.6, 39.1),
    },
    "charades-clip": {
        "authors' VSLNet, its defaults": (52.7, 35.4, 16.7, 35.8),
        "authors' SnAG, reduced": (60.2, 44.6, 22.6, 40.8),
    },
}


class _TrainingJob(NamedTuple):
    dataset_root: Path
    run: Path
    overrides: list[str]


def _run_folders(out: Path, dataset: str, system: System) -> list[Path]:
    """The folder of each of a system's runs, in the order of their seeds."""
    return [out / dataset / system.folder / f"seed{seed}" for seed in range(system.num_seeds)]


def _missing_runs(data: Path, out: Path) -> list[_TrainingJob]:
    jobs = []
    for dataset, system in product(DATASETS, SYSTEMS + ABLATIONS):
        overrides = list(system.overrides)
        glove = data / dataset / "glove.txt"
        if system.uses_glove and glove.exists():
            overrides.append(path_override("text.glove", glove))
        for seed, run in enumerate(_run_folders(out, dataset, system)):
            if not (run / MODEL_FILE).exists():
                jobs.append(_TrainingJob(data / dataset, run, [*overrides, f"seed={seed}"]))
    return jobs


def train_missing(data: Path, out: Path, num_parallel: int) -> None:
    """Train every run of every system that has not finished.

    Args:
        data: Holds a folder for each of `DATASETS`.
        out: Holds the runs, as DATASET/SYSTEM/seedN.
        num_parallel: How many to train at a time. The cores are divided evenly among them.
    """
    num_cores = os.cpu_count() or 1
    threads_per_run = max(1, num_cores // num_parallel)
    environment = os.environ | {"OMP_NUM_THREADS": str(threads_per_run)}

    def run_job(job: _TrainingJob) -> None:
        train(job.dataset_root, job.run, job.overrides, environment)

    with ThreadPoolExecutor(num_parallel) as pool:
        # Reading the results raises the error of any run that failed.
        list(pool.map(run_job, _missing_runs(data, out)))


def scores_of(out: Path, dataset: str, system: System, split: str) -> list[RunScores]:
    """Score a system's finished runs. Each is evaluated only once, and keeps its scores in its folder.

    Args:
        out: Holds the runs.
        dataset: One of `DATASETS`.
        system: Whose runs. Only `DEFAULT` is also scored on shuffled clips.
        split: "test" or "val".

    Returns:
        The JSON of each finished run's evaluation.
    """
    scores = []
    for run in _run_folders(out, dataset, system):
        if not (run / MODEL_FILE).exists():
            continue
        path = run / f"scores-{split}.json"
        if not path.exists():
            evaluation = evaluate(run, split, shuffle_rows=system is DEFAULT)
            write_text(path, json.dumps(evaluation.to_json()))
        scores.append(json.loads(path.read_text()))
    return scores


def comparison_table(out: Path, dataset: str) -> str:
    """Tabulate the test scores of `SYSTEMS`, beside the floor, the authors' code and the shuffled control.

    Args:
        out: Holds the runs.
        dataset: One of `DATASETS`.

    Returns:
        A Markdown table.
    """
    trained = {system.title: scores_of(out, dataset, system, "test") for system in SYSTEMS}
    default_runs = trained[DEFAULT.title]

    # The floor is the same for every seed, so it counts as one run.
    systems: ScoresBySystem = {"floor: the best constant span": [run["floor"] for run in default_runs[:1]]}
    for title, values in AUTHORS_SCORES[dataset].items():
        systems[title] = [dict(zip(METRICS, values))]
    systems |= trained
    systems["`vslnet_plus`, clips shuffled"] = [run["shuffled"] for run in default_runs]

    rows = []
    for title, runs in systems.items():
        cells = [format_mean(runs, metric) for metric in METRICS]
        rows.append([title, str(len(runs)), *cells])
    return markdown_table([f"`{dataset}`, test", "runs", *METRICS.values()], rows)


def ablation_table(out: Path) -> str:
    """Tabulate the validation scores of the default model and of `ABLATIONS`, on every data set.

    Args:
        out: Holds the runs.

    Returns:
        A Markdown table.
    """
    headings = [f"`{dataset}` {METRICS[metric]}" for dataset, metric in product(DATASETS, ABLATION_METRICS)]
    rows = []
    for system in (DEFAULT, *ABLATIONS):
        row = [system.title]
        for dataset in DATASETS:
            runs = scores_of(out, dataset, system, "val")
            row += [format_mean(runs, metric) for metric in ABLATION_METRICS]
        rows.append(row)
    return markdown_table(["validation", *headings], rows)


def _rewrite_doc(tables: dict[str, str]) -> None:
    def with_new_table(match: re.Match[str]) -> str:
        return f"{match['opening']}{tables[match['name']]}\n{match['closing']}"

    write_text(DOC, MARKED_TABLE.sub(with_new_table, DOC.read_text("utf-8")))


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds the folders {' and '.join(DATASETS)}")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"), help="where runs are kept and looked for")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--no-train", action="store_true", help="tabulate the finished runs only")
    arguments = parser.parse_args()
    if absent := [dataset for dataset in DATASETS if not (arguments.data / dataset).is_dir()]:
        parser.error(f"{arguments.data} has no folder {' or '.join(absent)}")
    return arguments


def main() -> None:
    """Train as the command line asks, write the tables into the page, and print them."""
    arguments = _parse_arguments()
    if not arguments.no_train:
        train_missing(arguments.data, arguments.out, arguments.jobs)
    tables = {
        "test": "\n\n".join(comparison_table(arguments.out, dataset) for dataset in DATASETS),
        "ablation": ablation_table(arguments.out),
    }
    _rewrite_doc(tables)
    print(*tables.values(), sep="\n\n")


if __name__ == "__main__":
    main()
