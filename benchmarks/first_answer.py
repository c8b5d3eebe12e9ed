"""Times whole `nlvl locate` processes on a video that was never seen, with and without a budget, then later queries.

python -m benchmarks.first_answer VIDEO QUERY...
"""

import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks.timing import time_command
from nlvl.inference.localizer import Localizer

# A search may encode a tenth of the clips.
BUDGET_OPTIONS = ["--budget", "0.1"]
# In a live process each query is asked this many times, with another number after it so that no cache knows it.
LIVE_REPEATS = 7
# How many moments each of those asks for.
LIVE_TOP_K = 5


def _report_first_answer(cache: Path, video: str, query: str, options: list[str]) -> None:
    """Time a process that finds none of the video's clips in the cache."""
    shutil.rmtree(cache / "clips", ignore_errors=True)
    process = time_command("locate", video, query, "--json", *options)
    label = options or "no budget"
    print(f"{label}: {process.seconds:.1f} s, {process.peak_mb:.0f} MB", json.loads(process.stdout), flush=True)


def _report_live_queries(localizer: Localizer, file: str, queries: Sequence[str]) -> None:
    """Time new queries in a process that already holds the model and the encoded video."""
    video = localizer.encode(file)
    text_seconds = []
    locate_seconds = []
    for repeat, query in product(range(LIVE_REPEATS), queries):
        new_query = f"{query} {repeat}"
        began = time.perf_counter()
        # The query encoder remembers recent queries, so `locate` does not encode this one again.
        localizer.model.text.tokens([new_query])
        text_done = time.perf_counter()
        localizer.locate(video, new_query, top_k=LIVE_TOP_K)
        locate_seconds.append(time.perf_counter() - text_done)
        text_seconds.append(text_done - began)
    text_ms = 1000 * median(text_seconds)
    locate_ms = 1000 * median(locate_seconds)
    print(f"live: {text_ms:.0f} ms in the text encoder, and {locate_ms:.1f} ms more")


def main(video: str, *queries: str) -> None:
    """Print the zero-shot localizer's times, from an empty cache of its own.

    Args:
        video: The path of a video file.
        *queries: Each is searched for on a budget. Then the first is asked with no budget, which caches every clip,
            and the last as a second question.
    """
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NLVL_CACHE"] = cache
        # This puts in place, for every process, what is cached once for each model and not for each video.
        localizer = Localizer.zero_shot()

        for query in queries:
            _report_first_answer(Path(cache), video, query, BUDGET_OPTIONS)
        _report_first_answer(Path(cache), video, queries[0], options=[])

        process = time_command("locate", video, queries[-1])
        print(f"a second question: {process.seconds:.1f} s, {process.peak_mb:.0f} MB")
        _report_live_queries(localizer, video, queries)


if __name__ == "__main__":
    main(*sys.argv[1:])
