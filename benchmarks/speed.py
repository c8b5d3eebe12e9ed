"""Times one whole `nlvl train` process, beside the authors' code if its timing report is given."""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.tables import train

AUTHORS_EPOCHS = 100


def measure(data: Path, overrides: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        began = time.time()
        summary = train(data, Path(folder), overrides)
        whole = time.time() - began
    return {
        "prepare_s": summary["prepare_s"],
        "train_queries_per_s": summary["epochs"] * summary["train_rows"] / summary["training_s"],
        "eval_queries_per_s": median(point["queries_per_s"] for point in summary["curve"]),
        "process_s": whole,
        "val_miou_by_second": {f"{point['time'] - began:.0f}": round(point["miou"], 1) for point in summary["curve"]},
    }


def compare(ours: dict[str, Any], peer: dict[str, Any]) -> dict[str, Any]:
    """The peer's figures, with its default run projected from the epochs that were timed, and our speed-ups."""
    epoch = (peer["curve"][-1]["s"] - peer["prepare_s"]) / len(peer["curve"])
    theirs = {
        "prepare_s": peer["prepare_s"],
        "train_queries_per_s": peer["train_queries_per_s"],
        "eval_queries_per_s": median(point["queries_per_s"] for point in peer["curve"]),
        "default_run_s": peer["prepare_s"] + AUTHORS_EPOCHS * epoch,
    }
    faster = {
        "prepare": theirs["prepare_s"] / ours["prepare_s"],
        "train": ours["train_queries_per_s"] / theirs["train_queries_per_s"],
        "eval": ours["eval_queries_per_s"] / theirs["eval_queries_per_s"],
        "process_against_default_run": theirs["default_run_s"] / ours["process_s"],
    }
    return {"authors": theirs, "times_as_fast": faster}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("overrides", nargs="*", help="passed on to nlvl train")
    parser.add_argument("--peer", type=Path, help="the authors' timings, as described in docs/benchmarks.md")
    arguments = parser.parse_intermixed_args()
    report = {"nlvl": measure(arguments.data, arguments.overrides)}
    if arguments.peer:
        report |= compare(report["nlvl"], json.loads(arguments.peer.read_text()))
    print(json.dumps(report, indent=1))
