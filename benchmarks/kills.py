"""Kills `nlvl train` on a folder of videos at random moments, in extraction and training, and checks what is left.

python -m benchmarks.kills SCRATCH_DIR [OVERRIDE ...]
"""

import json
import random
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import torch

from benchmarks.timing import NLVL
from feature_extraction.store import SHARD_PATTERN, Store
from nlvl.data.moving_shapes import write_demo
from nlvl.inference.model_folder import MODEL_FILE, WEIGHTS_FILE
from nlvl.training.folder import CHECKPOINT_FILE

KILLS, VIDEOS = 20, {"train": 60, "val": 10, "test": 10}


def work_done(root: Path) -> tuple[int, int]:
    """The videos in the store, each read to its end, and the epochs in the checkpoint."""
    store, checkpoint = Store(root / "features"), root / "run" / CHECKPOINT_FILE
    epochs = torch.load(checkpoint, weights_only=True)["progress"]["epochs"] if checkpoint.exists() else 0
    return sum(bool(store.read(name).size) for name in store.names()), epochs


def start(root: Path, overrides: list[str]) -> subprocess.Popen[bytes]:
    paths = f"dataset.root={json.dumps(str(root))}", f"run_dir={json.dumps(str(root / 'run'))}"
    options = "dataset.encoder=motion", "text=words", "model.scorers=1", "trainer.max_epochs=12"
    return subprocess.Popen(
        [*NLVL, "train", *paths, *options, *overrides], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


def touched(root: Path) -> tuple[int, int]:
    settings = root / "run" / "settings.yaml"
    return len(list((root / "features").glob(SHARD_PATTERN))), settings.stat().st_mtime_ns if settings.exists() else 0


def main(scratch: Path, overrides: list[str]) -> None:
    rng, phases, matches = random.Random(0), Counter[str](), list[bool]()
    write_demo(scratch / "source", VIDEOS)
    whole = Path(shutil.copytree(scratch / "source", scratch / "whole"))
    assert not start(whole, overrides).wait()
    while phases.total() < KILLS:
        root, before = Path(shutil.copytree(scratch / "source", scratch / str(len(matches)))), (0, 0)
        while not (root / "run" / MODEL_FILE).exists():
            state, child = touched(root), start(root, overrides)
            # Most of a short run is spent on imports, so the wait begins once it has written something.
            while touched(root) == state and child.poll() is None:
                time.sleep(0.01)
            try:
                assert not child.wait(
                    rng.uniform(0, 0.6 if state[0] < sum(VIDEOS.values()) else 2.5) if phases.total() < KILLS else None
                )
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()
                after = work_done(root)
                assert (root / "run" / MODEL_FILE).exists() or (after[0] >= before[0] and after[1] >= before[1])
                phases["extraction" if after[0] < sum(VIDEOS.values()) else "training"] += 1
                before = after
        assert len(list((root / "features").glob(SHARD_PATTERN))) == sum(VIDEOS.values()), "a video was encoded twice"
        matches.append((root / "run" / WEIGHTS_FILE).read_bytes() == (whole / "run" / WEIGHTS_FILE).read_bytes())
    print(
        f"Kills: {dict(phases)}. {sum(matches)} of {len(matches)} resumed runs match the uninterrupted one bit for bit."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2:])
