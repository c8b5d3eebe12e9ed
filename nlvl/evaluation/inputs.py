"""A run's splits, and the videos that their rows are about."""

import logging
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from feature_extraction.errors import InputError
from feature_extraction.features import Features
from nlvl.data.annotations import read_annotations
from nlvl.data.columns import TableOptions
from nlvl.data.data_record import DataRecord
from nlvl.data.inspection import inspect
from nlvl.data.records import Annotation
from nlvl.data.splits import find_split
from nlvl.data.statistics import sample_videos
from nlvl.inference.outputs import Video
from nlvl.inference.video_loader import Reader

log = logging.getLogger(__name__)

CONFLICTS_LOGGED = 3

# Gives the video that a row is about.
VideoSource = Callable[[Annotation], Video]


def shuffled(video_of: VideoSource) -> VideoSource:
    """The same videos with their rows out of order, in a way that depends on the video's id alone."""

    def shuffle(row: Annotation) -> Video:
        video = video_of(row)
        order = np.random.default_rng(zlib.crc32(row.video.encode())).permutation(len(video.features))
        return replace(video, features=video.features[order], changes=None, source=None)

    return shuffle


def read_split(data: DataRecord, split: str) -> list[Annotation]:
    """A split of the run, or else the file beside its annotations whose name ends in `split`."""
    file = data.files.get(split) or find_split(Path(data.root), split)
    if file is None:
        raise InputError(
            f"the run has no split {split!r}, and {data.root} no such file; it has {', '.join(data.files)}"
        )
    if not Path(file).exists():
        raise InputError(
            f"{file}: the run's {split} split is not there; name its file with --annotations and --features"
        )
    rows = read_annotations(file, TableOptions(**data.table))
    only = set(data.videos.get(split, ()))
    if missing := only - {row.video for row in rows}:
        raise InputError(f"{file}: has lost {len(missing)} of the run's {split} videos, such as {min(missing)}")
    return [row for row in rows if not only or row.video in only]


class Loaded(NamedTuple):
    rows: list[Annotation]  # with their durations
    video_of: VideoSource
    met: set[str]  # the videos that the run was trained on


def load_videos(
    reader: Reader,
    rows: Sequence[Annotation],
    paths: Sequence[str | Path] = (),
    data: DataRecord | None = None,
    trust: bool = False,
) -> Loaded:
    """The rows and their videos. Stops unless the model can take every video, and the times fit them.

    Args:
        reader: The model's.
        rows: The annotations.
        paths: Their features. By default the run's own.
        data: The run's record, if there is a run.
        trust: Take the features to be of the kind and rate that the model was trained on, without checking.
    """
    record = reader.record
    own = [Path(path) for path in data.features] if data else []
    is_own = not paths or [Path(path).resolve() for path in paths] == [path.resolve() for path in own]
    within = Path(data.video_folder) if data and data.video_folder and is_own else None
    features = Features(paths or own, record.normalize, within)
    record.require_same_provenance(features.provenance, str(features))
    rate = record.seconds_per_row if is_own or trust else None
    found = inspect(rows, features, seconds_per_row=rate, dim=reader.width)
    found.require_features()
    found.require_consistent()
    for problem in found.of_kind("duration_conflict")[:CONFLICTS_LOGGED]:
        log.warning("%s", problem)
    if not (trust or record.has_same_provenance(features.provenance)):
        # Judged together, so that one odd video of a set does not stop its evaluation.
        sample = [record.join(features.parts(video), str(features)) for video in sample_videos(rows)]
        record.require_similar_values(np.concatenate(sample), str(features))
    return Loaded(
        found.annotations,
        lambda row: reader.encode_from(features, row.video, row.duration, trust=True),
        data.trained_on(found.identities, features) if data else set(),
    )
