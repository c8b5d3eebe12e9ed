"""Generates a data set in which only the speech marks the steps: its features are noise.

python -m benchmarks.spoken_steps DIR
"""

import json
import sys
from pathlib import Path

import numpy as np

from feature_extraction.files import write_text
from feature_extraction.store import Provenance, write_shard
from feature_extraction.timeline import format_time

OPENINGS = ("now we {}", "okay next {}", "it is time to {}", "then go and {}")
ASIDES = ("keep going and {}", "you can {} gently", "I like to {} slowly", "just {} a little more")
ACTIONS = ("chop the onion", "boil the water", "fold the paper", "sand the board", "whisk the eggs", "paint the edge")
CUE_SECONDS = 4
VIDEOS = {"train": 60, "val": 15, "test": 30}


def write_spoken_steps(root: Path, videos: dict[str, int]) -> None:
    rng, stored = np.random.default_rng(0), []
    for split, count in videos.items():
        entries = {}
        for video in (f"{split}{number}" for number in range(count)):
            actions, spans, cues = rng.permutation(ACTIONS)[: rng.integers(4, 7)].tolist(), [], list[str]()
            for number, action in enumerate(actions, 1):
                said = [f"Step {number}: {rng.choice(OPENINGS)}", *rng.choice(ASIDES, rng.integers(2, 14))]
                spans.append([CUE_SECONDS * len(cues), CUE_SECONDS * (len(cues) + len(said))])
                cues += [line.format(action) for line in said]
            times = [
                f"{format_time(CUE_SECONDS * at)} --> {format_time(CUE_SECONDS * (at + 1))}" for at in range(len(cues))
            ]
            write_text(root / f"{video}.srt", "".join(f"{time}\n{text}\n\n" for time, text in zip(times, cues)))
            entries[video] = {"duration": spans[-1][1], "timestamps": spans, "sentences": actions}
            stored.append((video, rng.normal(size=(spans[-1][1] // 2, 16)).astype(np.float32), spans[-1][1]))
        write_text(root / f"{split}.json", json.dumps(entries))
    write_shard(root / "features", Provenance("noise", 2.0), stored)


if __name__ == "__main__":
    write_spoken_steps(Path(sys.argv[1]), VIDEOS)
