"""What the benchmarks share: training a run once, and Markdown tables of means over seeds."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import mean, stdev
from typing import Any

# The start of a command line that runs nlvl with this interpreter.
NLVL = [sys.executable, "-m", "nlvl"]
# A trained system is reported as the mean over these seeds.
SEEDS = range(3)
# The usual columns of a table: each metric's heading, by its key in the scores.
METRICS = {"r1@0.3": "R1@0.3", "r1@0.5": "R1@0.5", "r1@0.7": "R1@0.7", "miou": "mIoU"}

# One run's value of each metric, by key. Scores that were read from JSON also hold entries that are not numbers.
RunScores = Mapping[str, Any]
# The lines of a table: the scores of each of a system's runs, by the system's title.
ScoresBySystem = dict[str, list[RunScores]]


def path_override(key: str, path: Path) -> str:
    """Write a path as an override for `nlvl train`, quoted so that Hydra takes any character in it literally.

    Args:
        key: The config key to set.
        path: Its value.

    Returns:
        One argument of the command line.

    >>> path_override("run_dir", Path("lr=0.1"))
    'run_dir="lr=0.1"'
    """
    return f"{key}={json.dumps(str(path))}"


def train(data: Path, run: Path, overrides: Sequence[str], env: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Run `nlvl train` in a process of its own.

    Args:
        data: The root of the data set.
        run: The folder to train into.
        overrides: Further arguments of the command.
        env: The process's whole environment. By default it is inherited.

    Returns:
        The summary that `nlvl train --json` prints.

    Raises:
        subprocess.CalledProcessError: If the command fails.
    """
    paths = [path_override("dataset.root", data), path_override("run_dir", run)]
    command = [*NLVL, "train", "--json", *paths, "trainer.enable_progress_bar=false", *overrides]
    process = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=env)
    return json.loads(process.stdout)


def ensure_trained(data: Path, run: Path, *overrides: str) -> Path:
    """Train a run, unless its folder already holds a model.

    Args:
        data: The root of the data set.
        run: The run's folder.
        *overrides: Further arguments of `nlvl train`.

    Returns:
        The run's folder.
    """
    # This imports torch, which must stay out of a benchmark that measures the memory of its child processes.
    from nlvl.inference.model_folder import MODEL_FILE

    if not (run / MODEL_FILE).exists():
        train(data, run, overrides)
    return run


def format_mean(runs: Sequence[RunScores], metric: str) -> str:
    """Write the cell of a table for one system and one metric.

    Args:
        runs: The scores of each of the system's runs.
        metric: A key of those scores.

    Returns:
        The mean, with the sample standard deviation if there are several runs, or "not run" if there are none.

    >>> format_mean([{"miou": 50.0}, {"miou": 52.0}], "miou")
    '51.0 ± 1.4'
    """
    values = [run[metric] for run in runs]
    if not values:
        return "not run"
    if len(values) == 1:
        return f"{values[0]:.1f}"
    return f"{mean(values):.1f} ± {stdev(values):.1f}"


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Lay out cells as a Markdown table.

    Args:
        header: The heading of each column.
        rows: The cells of each line below it.

    Returns:
        The table, with no newline at its end.
    """
    rule = ["---"] * len(header)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))


def scores_table(title: str, systems: ScoresBySystem, metrics: Mapping[str, str] = METRICS) -> str:
    """Tabulate each system's mean scores over its runs.

    Args:
        title: The heading of the first column, which names the systems.
        systems: A line of the table for each.
        metrics: The heading of each further column, by its key in the scores.

    Returns:
        A Markdown table that ends with a newline, so that printed tables stand apart.
    """
    rows = []
    for system, runs in systems.items():
        cells = [format_mean(runs, metric) for metric in metrics]
        rows.append([system, *cells])
    return markdown_table([title, *metrics.values()], rows) + "\n"
