"""Whole `nlvl locate` processes on a video that was never seen, with and without a budget, and then later queries.

python -m benchmarks.first_answer VIDEO QUERY...
"""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.timing import timed
from nlvl.inference.localizer import Localizer


def main(video: str, *queries: str) -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NLVL_CACHE"] = cache
        # What is cached once for each model, and not for each video, is in place for every run.
        localizer = Localizer.zero_shot()
        for query, options in [*((query, ["--budget", "0.1"]) for query in queries), (queries[0], [])]:
            shutil.rmtree(Path(cache, "clips"), ignore_errors=True)
            seconds, megabytes, printed = timed("locate", video, query, "--json", *options)
            print(f"{options or 'no budget'}: {seconds:.1f} s, {megabytes:.0f} MB", json.loads(printed), flush=True)
        print("a second question: {:.1f} s, {:.0f} MB".format(*timed("locate", video, queries[-1])))
        encoded, text, rest = localizer.encode(video), [], []
        for query in (f"{query} {number}" for number in range(7) for query in queries):
            began = time.perf_counter()
            localizer.model.text.tokens([query])
            text.append((read := time.perf_counter()) - began)
            localizer.locate(encoded, query, top_k=5)
            rest.append(time.perf_counter() - read)
        print(f"live: {1000 * median(text):.0f} ms in the text encoder, and {1000 * median(rest):.1f} ms more")


if __name__ == "__main__":
    main(*sys.argv[1:])
