"""Times one whole `nlvl train` process, beside the authors' code if its timing report is given."""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.tables import train

# The length of a default run of the VSLNet authors' code.
AUTHORS_EPOCHS = 100


def _evaluation_rate(curve: list[dict[str, float]]) -> float:
    """The median queries per second of a run's validations."""
    return median(point["queries_per_s"] for point in curve)


def measure(data: Path, overrides: list[str]) -> dict[str, Any]:
    """Train in a new process, into a temporary folder.

    Args:
        data: The root of the data set.
        overrides: Passed to `nlvl train`.

    Returns:
        The seconds of preparation and of the whole process, the queries per second of training and of evaluation,
        and each validation's mIoU by the seconds since the process was started.
    """
    with tempfile.TemporaryDirectory() as folder:
        # The run stamps its validations with this clock.
        began = time.time()
        summary = train(data, Path(folder), overrides)
        process_seconds = time.time() - began

    miou_by_second = {}
    for point in summary["curve"]:
        elapsed = point["time"] - began
        miou_by_second[f"{elapsed:.0f}"] = round(point["miou"], 1)
    num_queries_trained = summary["epochs"] * summary["train_rows"]
    return {
        "prepare_s": summary["prepare_s"],
        "train_queries_per_s": num_queries_trained / summary["training_s"],
        "eval_queries_per_s": _evaluation_rate(summary["curve"]),
        "process_s": process_seconds,
        "val_miou_by_second": miou_by_second,
    }


def compare(ours: dict[str, Any], timings: dict[str, Any]) -> dict[str, Any]:
    """Set our figures against a timing of the authors' code.

    Args:
        ours: What `measure` gave.
        timings: The authors' "prepare_s" and "train_queries_per_s", and a "curve" with "s" (the seconds so far) and
            the validation's "queries_per_s" for each epoch.

    Returns:
        The authors' figures, with their default run projected from the epochs that were timed, and our speed-ups.
    """
    curve = timings["curve"]
    seconds_per_epoch = (curve[-1]["s"] - timings["prepare_s"]) / len(curve)
    authors = {
        "prepare_s": timings["prepare_s"],
        "train_queries_per_s": timings["train_queries_per_s"],
        "eval_queries_per_s": _evaluation_rate(curve),
        "default_run_s": timings["prepare_s"] + AUTHORS_EPOCHS * seconds_per_epoch,
    }
    speedups = {
        "prepare": authors["prepare_s"] / ours["prepare_s"],
        "train": ours["train_queries_per_s"] / authors["train_queries_per_s"],
        "eval": ours["eval_queries_per_s"] / authors["eval_queries_per_s"],
        "process_against_default_run": authors["default_run_s"] / ours["process_s"],
    }
    return {"authors": authors, "times_as_fast": speedups}


def main() -> None:
    """Time the run that the command line describes, and print the figures as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("overrides", nargs="*", help="passed on to nlvl train")
    parser.add_argument("--peer", type=Path, help="the authors' timings, as described in docs/benchmarks.md")
    arguments = parser.parse_intermixed_args()

    ours = measure(arguments.data, arguments.overrides)
    report = {"nlvl": ours}
    if arguments.peer:
        report |= compare(ours, json.loads(arguments.peer.read_text()))
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
