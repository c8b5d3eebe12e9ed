"""Time and peak memory of one query as the video grows, on random features.

python -m benchmarks.length RUN
"""

import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from nlvl.inference.localizer import Localizer

MINUTES = (10, 100, 600)


def _memory_mb(field: str) -> float:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


def measure(run: str, minutes: int) -> dict[str, float]:
    """The peak is what a query adds to a process that already holds the model and the video. Linux only."""
    localizer = Localizer.load(run, "cpu")
    shape = localizer.model.shape
    rows = round(minutes * 60 / (shape.grid.seconds_per_row or 1))
    features = np.random.default_rng(0).standard_normal((rows, shape.feature_width), np.float32)
    localizer.answer(localizer.encode(features[:10], 10), "warm up")
    video = localizer.encode(features, minutes * 60)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before, seconds = _memory_mb("VmRSS"), []
    for query in ("someone opens the door", "she pours the milk", "chop the onion"):
        began = time.perf_counter()
        localizer.answer(video, query)
        seconds.append(time.perf_counter() - began)
    return {"minutes": minutes, "rows": rows, "query_s": sorted(seconds)[1], "peak_mb": _memory_mb("VmHWM") - before}


if __name__ == "__main__":
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for result in pool.map(measure, [sys.argv[1]] * len(MINUTES), MINUTES):
            print(json.dumps(result))
