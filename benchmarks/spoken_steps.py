"""Generates a data set in which only the speech marks the steps: its features are noise.

python -m benchmarks.spoken_steps DIR
"""

import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from feature_extraction.files import write_text
from feature_extraction.store import Provenance, write_shard
from feature_extraction.timeline import format_time

# A step is one action. Its first cue is an opening, and the rest are asides about the same action.
OPENINGS = ("now we {}", "okay next {}", "it is time to {}", "then go and {}")
ASIDES = ("keep going and {}", "you can {} gently", "I like to {} slowly", "just {} a little more")
ACTIONS = ("chop the onion", "boil the water", "fold the paper", "sand the board", "whisk the eggs", "paint the edge")
# The steps of a video and the asides of a step are drawn from these ranges, which exclude their upper ends.
NUM_STEPS_RANGE = (4, 7)
NUM_ASIDES_RANGE = (2, 14)
# Every cue lasts this long, and the next follows at once.
CUE_SECONDS = 4

# The shape of the noise that stands in for features.
SECONDS_PER_CLIP = 2
FEATURE_DIM = 16

VIDEOS_PER_SPLIT = {"train": 60, "val": 15, "test": 30}


class _Script(NamedTuple):
    """What is said in one video: each step's action and its span in seconds, and the text of every cue."""

    actions: list[str]
    spans: list[tuple[int, int]]
    cues: list[str]


def _draw_script(rng: np.random.Generator) -> _Script:
    shuffled_actions = rng.permutation(ACTIONS).tolist()
    num_steps = rng.integers(*NUM_STEPS_RANGE)
    actions = shuffled_actions[:num_steps]

    spans = []
    cues: list[str] = []
    for step_number, action in enumerate(actions, 1):
        opening = f"Step {step_number}: {rng.choice(OPENINGS)}"
        num_asides = rng.integers(*NUM_ASIDES_RANGE)
        asides = rng.choice(ASIDES, num_asides)

        start = CUE_SECONDS * len(cues)
        cues += [template.format(action) for template in (opening, *asides)]
        end = CUE_SECONDS * len(cues)
        spans.append((start, end))
    return _Script(actions, spans, cues)


def _format_subtitles(cues: list[str]) -> str:
    blocks = []
    for index, text in enumerate(cues):
        start = CUE_SECONDS * index
        end = start + CUE_SECONDS
        blocks.append(f"{format_time(start)} --> {format_time(end)}\n{text}\n\n")
    return "".join(blocks)


def write_spoken_steps(root: Path, videos_per_split: dict[str, int]) -> None:
    """Write the data set, which is the same every time.

    Args:
        root: Gets a .srt file for each video, a .json file of annotations for each split, and the store `features`.
        videos_per_split: How many videos to make, by the name of the split.
    """
    rng = np.random.default_rng(0)
    store_entries = []
    for split, num_videos in videos_per_split.items():
        annotations = {}
        for index in range(num_videos):
            video = f"{split}{index}"
            script = _draw_script(rng)
            duration = CUE_SECONDS * len(script.cues)
            write_text(root / f"{video}.srt", _format_subtitles(script.cues))
            annotations[video] = {"duration": duration, "timestamps": script.spans, "sentences": script.actions}

            num_clips = duration // SECONDS_PER_CLIP
            features = rng.normal(size=(num_clips, FEATURE_DIM)).astype(np.float32)
            store_entries.append((video, features, duration))
        write_text(root / f"{split}.json", json.dumps(annotations))
    write_shard(root / "features", Provenance("noise", float(SECONDS_PER_CLIP)), store_entries)


if __name__ == "__main__":
    write_spoken_steps(Path(sys.argv[1]), VIDEOS_PER_SPLIT)
