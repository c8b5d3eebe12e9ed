"""Writes random features of a real shape for annotation files, to time a benchmark whose features are not at hand."""

import argparse
from pathlib import Path

import numpy as np

from nlvl.data.annotations import read_annotations


def write(files: list[Path], out: Path, width: int, seconds_per_row: float) -> None:
    """Videos with the same number of rows share one file through hard links, which keeps the folder small."""
    out.mkdir(parents=True)
    rng = np.random.default_rng(0)
    written: dict[int, Path] = {}
    for video, duration in {row.video: row.duration for file in files for row in read_annotations(file)}.items():
        rows, path = max(1, round((duration or 0) / seconds_per_row)), out / f"{Path(video).name}.npy"
        if rows in written:
            path.hardlink_to(written[rows])
        else:
            np.save(path, rng.standard_normal((rows, width), np.float32))
            written[rows] = path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("annotations", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--width", type=int, default=1024)
    parser.add_argument("--seconds-per-row", type=float, default=16 / 30)
    arguments = parser.parse_args()
    write(arguments.annotations, arguments.out, arguments.width, arguments.seconds_per_row)
