"""Measures the time and the peak memory of one query as the video grows, on random features. Linux only.

python -m benchmarks.length RUN
"""

import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np

from nlvl.inference.localizer import Localizer

# The lengths of the videos.
MINUTES = (10, 100, 600)
# The time of a query is the median over these.
QUERIES = ("someone opens the door", "she pours the milk", "chop the onion")
# The size of the video on which the model is warmed up, too small to count towards the memory.
WARM_UP_CLIPS = 10
WARM_UP_SECONDS = 10


def _memory_mb(field: str) -> float:
    """Read this process's resident memory: "VmRSS" is the present amount, and "VmHWM" the peak."""
    status = Path("/proc/self/status").read_text()
    line = next(line for line in status.splitlines() if line.startswith(field))
    kilobytes = int(line.split()[1])
    return kilobytes / 1024


def _reset_peak_memory() -> None:
    """Set "VmHWM" back to the present amount, as proc(5) describes."""
    Path("/proc/self/clear_refs").write_text("5")


def measure(run: str, minutes: int) -> dict[str, float]:
    """Ask a model about one video of random features.

    Args:
        run: The folder of a trained localizer, which is run on the CPU.
        minutes: The video's length. It has clips at the model's rate, or one a second if the model has none.

    Returns:
        The minutes, the number of clips ("rows"), the seconds of a query, and the megabytes that the queries add at
        their peak to a process that already holds the model and the video.
    """
    localizer = Localizer.load(run, "cpu")
    spec = localizer.model.spec
    duration = minutes * 60
    seconds_per_clip = spec.grid.seconds_per_row or 1
    num_clips = round(duration / seconds_per_clip)
    features = np.random.default_rng(0).standard_normal((num_clips, spec.feature_dim), np.float32)

    # Noise is not the kind of features that the model was trained on, so it is refused unless it is trusted.
    short_video = localizer.encode(features[:WARM_UP_CLIPS], WARM_UP_SECONDS, trust=True)
    localizer.answer(short_video, "warm up")
    video = localizer.encode(features, duration, trust=True)
    _reset_peak_memory()
    mb_before = _memory_mb("VmRSS")

    query_seconds = []
    for query in QUERIES:
        began = time.perf_counter()
        localizer.answer(video, query)
        query_seconds.append(time.perf_counter() - began)
    added_mb = _memory_mb("VmHWM") - mb_before
    return {"minutes": minutes, "rows": num_clips, "query_s": median(query_seconds), "peak_mb": added_mb}


def main(run: str) -> None:
    """Print a line of JSON for each length. Each gets a new process, so that it cannot reuse another's memory.

    Args:
        run: The folder of a trained localizer.
    """
    with ProcessPoolExecutor(max_workers=1, mp_context=get_context("spawn"), max_tasks_per_child=1) as pool:
        for figures in pool.map(partial(measure, run), MINUTES):
            print(json.dumps(figures))


if __name__ == "__main__":
    main(sys.argv[1])
