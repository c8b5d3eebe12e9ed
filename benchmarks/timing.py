"""Times every interface on generated data of two sizes. The encoder is `motion`, so what shows is nlvl's own work.

python -m benchmarks.timing SCRATCH_DIR
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from pathlib import Path

import httpx
import numpy as np

from benchmarks.tables import table
from feature_extraction.files import write_text
from feature_extraction.writing import write_video
from nlvl.data.moving_shapes import FPS, draw_video, write_demo

NLVL = [sys.executable, "-m", "nlvl"]
QUERY = "the red square moves left"


def timed(*arguments: object) -> tuple[float, float, str]:
    """The seconds, the peak megabytes and the output of one whole `nlvl` process."""
    began = time.perf_counter()
    command = [*NLVL, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as child:
        assert child.stdout
        printed, peak = child.stdout.read(), os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(peak[1]):
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - began, peak[2].ru_maxrss / 1024, printed


def generate(root: Path, scale: int) -> None:
    """A set of 100 videos, a film of 6 minutes and 100 downloads, each times `scale`."""
    write_demo(root / "set", {"train": 60 * scale, "val": 10 * scale, "test": 30 * scale}, seed=scale)
    rng = np.random.default_rng(scale)
    frames = (frame for _ in range(13 * scale) for frame in draw_video(rng)[0].repeat(4, axis=1).repeat(4, axis=2))
    write_video(root / "film.mp4", frames, Fraction(FPS))
    cues = "".join(f"{at}:00 --> {at}:04\n{f'step {at // 9 + 1} ' * (at % 9 == 0)}stir the pot\n\n" for at in range(99))
    for number in range(100 * scale):
        write_text(root / "downloads" / f"{number}.info.json", json.dumps({"title": "How to cook"}))
        write_text(root / "downloads" / f"{number}.en.srt", cues)


def clocked(work: Callable[[], object]) -> str:
    began = time.perf_counter()
    work()
    return f"{time.perf_counter() - began:.2f}"


def commands(root: Path) -> dict[str, str]:
    data, run, film = root / "set", root / "run", root / "film.mp4"
    training = (
        f"dataset.root={json.dumps(str(data))}",
        f"run_dir={json.dumps(str(run))}",
        "text=words",
        "model.scorers=1",
    )
    every: dict[str, list[object]] = {
        "--help": ["--help"],
        "extract": ["extract", data / "videos", "--out", data / "features", "--encoder", "motion"],
        "extract, with nothing to do": ["extract", data / "videos", "--out", data / "features"],
        "check": ["check", data],
        "train, 5 epochs": ["train", *training, "trainer.max_epochs=5"],
        "evaluate": ["evaluate", run],
        "score": ["score", run / "predictions" / "test.predictions.jsonl", data / "test.json"],
        "locate, a new film": ["locate", film, QUERY, "--model", run],
        "locate, the film again": ["locate", film, QUERY, "--model", run],
        "locate, the store": ["locate", data / "features", QUERY, "--model", run],
        "chapters": ["chapters", film, "--encoder", "motion"],
        "mine": ["mine", root / "downloads", "--out", root / "mined.csv"],
    }
    return {f"`nlvl` {name}": "{:.1f} ({:.0f} MB)".format(*timed(*arguments)) for name, arguments in every.items()}


def python(root: Path) -> dict[str, str]:
    from nlvl.inference.localizer import Localizer

    localizer = Localizer.load(root / "run")
    video = localizer.encode(root / "film.mp4")
    localizer.locate(video, "warming up")
    return {
        "Python: `encode`, cached": clocked(lambda: localizer.encode(root / "film.mp4")),
        "Python: `locate`": clocked(lambda: localizer.locate(video, QUERY)),
        "Python: `locate`, budget 10%": clocked(lambda: localizer.locate(video, QUERY, budget=0.1)),
    }


def page(root: Path) -> dict[str, str]:
    with subprocess.Popen(
        [*NLVL, "serve", "--model", root / "run", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stdout
            address = server.stdout.readline().split()[-1]
            client = httpx.Client(base_url=address, headers={"X-Nlvl": "1"}, timeout=600, trust_env=False)
            made: dict[str, str] = {}

            def ask() -> None:
                client.post(f"/videos/{made['id']}/locate", json={"query": QUERY}).raise_for_status()

            upload = clocked(
                lambda: made.update(client.post("/videos", content=(root / "film.mp4").read_bytes()).json())
            )
            return {"page: upload": upload, "page: first answer": clocked(ask), "page: next answer": clocked(ask)}
        finally:
            server.terminate()


if __name__ == "__main__":
    scratch = Path(sys.argv[1]).absolute()
    scratch.mkdir(parents=True)
    os.environ["NLVL_CACHE"] = str(scratch / "cache")
    # A child's peak memory starts at its parent's, so this process stays small until the commands have run.
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(generate, [scratch / "1", scratch / "10"], [1, 10]))
    columns = [commands(scratch / str(scale)) for scale in (1, 10)]
    small, large = (
        column | python(scratch / size) | page(scratch / size) for column, size in zip(columns, ("1", "10"))
    )
    print(table(["seconds", "usual", "ten times"], [[name, small[name], large[name]] for name in small]))
