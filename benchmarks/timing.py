"""Times every interface on generated data of two sizes. The encoder is `motion`, so what shows is nlvl's own work.

python -m benchmarks.timing SCRATCH_DIR
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np

from benchmarks.tables import NLVL, markdown_table, path_override
from feature_extraction.files import write_text
from feature_extraction.writing import write_video
from nlvl.data.moving_shapes import FPS, draw_video, write_demo

QUERY = "the red square moves left"

# How many times the usual amount of data each column of the table gets, by its heading.
SCALES = {"usual": 1, "ten times": 10}
# The usual amount: a data set of 100 videos, a film of about 6 minutes, and 100 downloads for `nlvl mine`.
VIDEOS_PER_SPLIT = {"train": 60, "val": 10, "test": 30}
VIDEOS_IN_FILM = 13
NUM_DOWNLOADS = 100

# The film's frames are this many times as wide and as high as those of the data set.
FILM_ZOOM = 4
# A download's subtitles have a cue each minute, and every so many of them announces a step.
CUES_PER_DOWNLOAD = 99
CUES_PER_STEP = 9

# Long enough for the page's first answer, which waits for the whole film to be encoded.
REQUEST_TIMEOUT_SECONDS = 600


class TimedProcess(NamedTuple):
    """What one whole process took, and what it printed.

    Attributes:
        seconds: From its start to its end, imports included.
        peak_mb: Its peak resident memory. Linux starts that count at the parent's, so it is never lower.
        stdout: Its standard output.
    """

    seconds: float
    peak_mb: float
    stdout: str


def time_command(*arguments: str | Path) -> TimedProcess:
    """Run `nlvl` in a process of its own.

    Args:
        *arguments: Its command line, from the name of the command on.

    Returns:
        Its time, memory and output.

    Raises:
        SystemExit: If it fails.
    """
    began = time.perf_counter()
    command = [*NLVL, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        assert process.stdout
        stdout = process.stdout.read()
        # Unlike `Popen.wait`, this also gives the resources that the process used.
        _, wait_status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(wait_status) != 0:
        raise SystemExit(f"failed: {command}")
    seconds = time.perf_counter() - began
    peak_mb = usage.ru_maxrss / 1024
    return TimedProcess(seconds, peak_mb, stdout)


def _time_call(work: Callable[[], object]) -> str:
    """The seconds that a call takes, as a cell of the table."""
    began = time.perf_counter()
    work()
    return f"{time.perf_counter() - began:.2f}"


def _film_frames(num_videos: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The enlarged frames of several generated videos, one after another."""
    for _ in range(num_videos):
        frames, _spans, _sentences = draw_video(rng)
        yield from frames.repeat(FILM_ZOOM, axis=1).repeat(FILM_ZOOM, axis=2)


def _download_subtitles() -> str:
    cues = []
    for minute in range(CUES_PER_DOWNLOAD):
        text = "stir the pot"
        if minute % CUES_PER_STEP == 0:
            step_number = minute // CUES_PER_STEP + 1
            text = f"step {step_number} {text}"
        cues.append(f"{minute}:00 --> {minute}:04\n{text}\n\n")
    return "".join(cues)


def generate(root: Path, scale: int) -> None:
    """Write the inputs of every command.

    Args:
        root: Gets the data set in `set`, the film as `film.mp4`, and the downloads in `downloads`.
        scale: How many times the usual amount of each. It is also the seed.
    """
    videos_per_split = {split: scale * num_videos for split, num_videos in VIDEOS_PER_SPLIT.items()}
    write_demo(root / "set", videos_per_split, seed=scale)

    frames = _film_frames(scale * VIDEOS_IN_FILM, np.random.default_rng(scale))
    write_video(root / "film.mp4", frames, Fraction(FPS))

    subtitles = _download_subtitles()
    for index in range(scale * NUM_DOWNLOADS):
        write_text(root / "downloads" / f"{index}.info.json", json.dumps({"title": "How to cook"}))
        write_text(root / "downloads" / f"{index}.en.srt", subtitles)


def time_commands(root: Path) -> dict[str, str]:
    """Time each command as a whole process. The later ones use what the earlier ones write.

    Args:
        root: A folder that `generate` filled. It is left with a trained model in `run`.

    Returns:
        The seconds and the peak memory, as cells of the table, by the titles of their lines.
    """
    data = root / "set"
    run = root / "run"
    film = root / "film.mp4"
    paths = [path_override("dataset.root", data), path_override("run_dir", run)]
    commands: dict[str, list[str | Path]] = {
        "--help": ["--help"],
        "extract": ["extract", data / "videos", "--out", data / "features", "--encoder", "motion"],
        "extract, with nothing to do": ["extract", data / "videos", "--out", data / "features"],
        "check": ["check", data],
        "train, 5 epochs": ["train", *paths, "text=words", "model.scorers=1", "trainer.max_epochs=5"],
        "evaluate": ["evaluate", run],
        "score": ["score", run / "predictions" / "test.predictions.jsonl", data / "test.json"],
        "locate, a new film": ["locate", film, QUERY, "--model", run],
        "locate, the film again": ["locate", film, QUERY, "--model", run],
        "locate, the store": ["locate", data / "features", QUERY, "--model", run],
        "chapters": ["chapters", film, "--encoder", "motion"],
        "mine": ["mine", root / "downloads", "--out", root / "mined.csv"],
    }
    cells = {}
    for title, arguments in commands.items():
        process = time_command(*arguments)
        cells[f"`nlvl` {title}"] = f"{process.seconds:.1f} ({process.peak_mb:.0f} MB)"
    return cells


def time_python(root: Path) -> dict[str, str]:
    """Time the Python API on the film, with the model loaded and warm.

    Args:
        root: A folder on which `time_commands` has run.

    Returns:
        The seconds, as cells of the table, by the titles of their lines.
    """
    # This imports torch, which must not be in this process while the memory of the commands is measured.
    from nlvl.inference.localizer import Localizer

    film = root / "film.mp4"
    localizer = Localizer.load(root / "run")
    video = localizer.encode(film)
    localizer.locate(video, "warming up")
    return {
        "Python: `encode`, cached": _time_call(lambda: localizer.encode(film)),
        "Python: `locate`": _time_call(lambda: localizer.locate(video, QUERY)),
        "Python: `locate`, budget 10%": _time_call(lambda: localizer.locate(video, QUERY, budget=0.1)),
    }


def _time_requests(client: httpx.Client, film: Path) -> dict[str, str]:
    """Upload a film as the page does, and ask about it twice."""
    uploaded: dict[str, str] = {}

    def upload() -> None:
        response = client.post("/videos", content=film.read_bytes())
        uploaded.update(response.json())

    def ask() -> None:
        response = client.post(f"/videos/{uploaded['id']}/locate", json={"query": QUERY})
        response.raise_for_status()

    return {
        "page: upload": _time_call(upload),
        "page: first answer": _time_call(ask),
        "page: next answer": _time_call(ask),
    }


def time_page(root: Path) -> dict[str, str]:
    """Start `nlvl serve` on a free port, and time the requests that its page makes.

    Args:
        root: A folder on which `time_commands` has run.

    Returns:
        The seconds, as cells of the table, by the titles of their lines.
    """
    command = [*NLVL, "serve", "--model", str(root / "run"), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            # The server's first line ends with its address.
            address = server.stdout.readline().split()[-1]
            with httpx.Client(
                base_url=address, headers={"X-Nlvl": "1"}, timeout=REQUEST_TIMEOUT_SECONDS, trust_env=False
            ) as client:
                return _time_requests(client, root / "film.mp4")
        finally:
            server.terminate()


def main(scratch: Path) -> None:
    """Generate the data, time everything, and print the table.

    Args:
        scratch: The absolute path of a folder to make, for the data, the runs and the cache.
    """
    scratch.mkdir(parents=True)
    os.environ["NLVL_CACHE"] = str(scratch / "cache")
    roots = [scratch / str(scale) for scale in SCALES.values()]

    # A child's peak memory starts at its parent's, so this process stays small until every command has run.
    with ProcessPoolExecutor(len(SCALES)) as pool:
        list(pool.map(generate, roots, SCALES.values()))
    columns = [time_commands(root) for root in roots]

    for column, root in zip(columns, roots):
        column.update(time_python(root))
        column.update(time_page(root))

    rows = []
    for title in columns[0]:
        cells = [column[title] for column in columns]
        rows.append([title, *cells])
    print(markdown_table(["seconds", *SCALES], rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
