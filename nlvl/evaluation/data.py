"""A run's splits, and the videos that their rows are about."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from feature_extraction.errors import InputError
from feature_extraction.features import Features
from nlvl.data.annotations import read_annotations
from nlvl.data.check import inspect
from nlvl.data.records import Annotation
from nlvl.data.splits import find_split
from nlvl.reading import Reader
from nlvl.results import Video
from nlvl.runs import DataRecord

# Gives the video that a row is about.
VideoSource = Callable[[Annotation], Video]


def shuffled(video_of: VideoSource) -> VideoSource:
    """The same videos with their rows out of order, in a way that depends on the video's id alone."""

    def shuffle(row: Annotation) -> Video:
        video = video_of(row)
        order = np.random.default_rng(zlib.crc32(row.video.encode())).permutation(len(video.rows))
        return replace(video, rows=video.rows[order], changes=None, source=None)

    return shuffle


def read_split(data: DataRecord, split: str) -> list[Annotation]:
    """A split of the run, or else the file beside its annotations whose name ends in `split`."""
    file = data.files.get(split) or find_split(Path(data.root), split)
    if file is None:
        raise InputError(
            f"the run has no split {split!r}, and {data.root} no such file; it has {', '.join(data.files)}"
        )
    rows, only = read_annotations(file), set(data.videos.get(split, ()))
    if missing := only - {row.video for row in rows}:
        raise InputError(f"{file}: has lost {len(missing)} of the run's {split} videos, such as {min(missing)}")
    return [row for row in rows if not only or row.video in only]


def load_rows(
    reader: Reader, rows: Sequence[Annotation], paths: Sequence[str | Path]
) -> tuple[list[Annotation], VideoSource]:
    """The rows with their durations, and their videos. Stops unless the model can take every video."""
    record = reader.record
    features = Features(paths, record.normalize)
    record.require(features.provenance, str(features))
    found = inspect(rows, features, seconds_per_row=record.seconds_per_row, width=reader.width)
    found.require_features()
    return found.rows, lambda row: reader.encode_from(features, row.video, row.duration)
