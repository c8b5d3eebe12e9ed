"""What the benchmarks share: training a run once, and writing means over seeds."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import mean, stdev
from typing import Any

SEEDS = range(3)
METRICS = {"r1@0.3": "R1@0.3", "r1@0.5": "R1@0.5", "r1@0.7": "R1@0.7", "miou": "mIoU"}


def train(data: Path, run: Path, overrides: Sequence[str], **options: Any) -> dict[str, Any]:
    """Run `nlvl train` in a process of its own, and return its summary."""
    paths = [f"dataset.root={json.dumps(str(data))}", f"run_dir={json.dumps(str(run))}"]
    command = [sys.executable, "-m", "nlvl", "train", "--json", *paths, "trainer.enable_progress_bar=false", *overrides]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, **options).stdout)


def trained(data: Path, run: Path, *overrides: str) -> Path:
    from nlvl.inference.model_folder import MODEL_FILE

    if not (run / MODEL_FILE).exists():
        train(data, run, overrides)
    return run


def cell(runs: Sequence[dict[str, Any]], metric: str) -> str:
    values = [run[metric] for run in runs]
    return (f"{mean(values):.1f}" if values else "not run") + (f" ± {stdev(values):.1f}" if values[1:] else "")


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def scores_table(title: str, systems: dict[str, list[dict[str, Any]]], metrics: dict[str, str] = METRICS) -> str:
    rows = [[name, *(cell(runs, metric) for metric in metrics)] for name, runs in systems.items()]
    return table([title, *metrics.values()], rows) + "\n"
