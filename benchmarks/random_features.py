"""Writes random features of a real shape for annotation files, to time a benchmark without its real features."""

import argparse
from pathlib import Path

import numpy as np

from nlvl.data.annotations import read_annotations

# The shape of I3D features: 1,024 values for every 16 frames, at 30 frames a second.
DEFAULT_DIM = 1024
DEFAULT_SECONDS_PER_CLIP = 16 / 30


def _durations(files: list[Path]) -> dict[str, float]:
    """The annotated seconds of each video, or zero if its annotations do not say."""
    durations = {}
    for file in files:
        for annotation in read_annotations(file):
            durations[annotation.video] = annotation.duration or 0
    return durations


def write_random_features(files: list[Path], out: Path, dim: int, seconds_per_clip: float) -> None:
    """Write a .npy file of Gaussian noise, (num_clips, dim), for each annotated video.

    Videos with the same number of clips share one file through hard links, which keeps the folder small.

    Args:
        files: Annotation files, which name the videos and give their durations.
        out: The folder to make. It must not exist yet.
        dim: The dimension of a clip's features.
        seconds_per_clip: Sets the number of clips, of which every video has at least one.
    """
    out.mkdir(parents=True)
    rng = np.random.default_rng(0)
    file_by_num_clips: dict[int, Path] = {}
    for video, duration in _durations(files).items():
        num_clips = max(1, round(duration / seconds_per_clip))
        path = out / f"{Path(video).name}.npy"
        if num_clips in file_by_num_clips:
            path.hardlink_to(file_by_num_clips[num_clips])
        else:
            np.save(path, rng.standard_normal((num_clips, dim), np.float32))
            file_by_num_clips[num_clips] = path


def main() -> None:
    """Write the features that the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("annotations", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--width", type=int, default=DEFAULT_DIM)
    parser.add_argument("--seconds-per-row", type=float, default=DEFAULT_SECONDS_PER_CLIP)
    arguments = parser.parse_args()
    write_random_features(arguments.annotations, arguments.out, arguments.width, arguments.seconds_per_row)


if __name__ == "__main__":
    main()
