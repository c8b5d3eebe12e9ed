"""Scoring a trained run on annotations, beside the floor."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from feature_extraction.errors import InputError
from feature_extraction.features import Features
from nlvl.data.annotations import read_annotations
from nlvl.data.check import inspect
from nlvl.data.records import Annotation, Span, by_video, query_fault
from nlvl.data.splits import find_split
from nlvl.localizer import BATCH_SIZE, Localizer, Video
from nlvl.runs import DataRecord
from nlvl.scoring.floor import constant_predictions
from nlvl.scoring.metrics import MOMENTS_SCORED, Scores, score
from nlvl.scoring.predictions import Predictions, write_predictions

# Gives the video that a row is about.
VideoSource = Callable[[Annotation], Video]


def predict(
    localizer: Localizer, rows: Sequence[Annotation], video_of: VideoSource, batch_size: int = BATCH_SIZE
) -> Predictions:
    """Always answers, whatever the score. Each video is read once, next to others of about its length."""
    groups = sorted(
        by_video(row for row in rows if not query_fault(row.query)).values(), key=lambda g: g[0].duration or 0
    )
    jobs = ((video_of(group[0]), [row.query for row in group]) for group in groups)
    answers = localizer.answer_many(jobs, MOMENTS_SCORED, batch_size)
    ordered = tqdm([row for group in groups for row in group], "Predicting", delay=2, leave=False, disable=None)
    return {row.qid: answer.moments for row, answer in zip(ordered, answers)}


def shuffled(video_of: VideoSource) -> VideoSource:
    """The same videos with their rows out of order, in a way that depends on the video's id alone."""

    def shuffle(row: Annotation) -> Video:
        video = video_of(row)
        order = np.random.default_rng(zlib.crc32(row.video.encode())).permutation(len(video.rows))
        return replace(video, rows=video.rows[order])

    return shuffle


@dataclass(frozen=True)
class Evaluation:
    run: Path
    model: str
    split: str
    annotations: str
    scores: Scores
    floor: Scores
    floor_span: Span
    shuffled: Scores | None
    trained_videos: int  # how many of the scored videos the model was trained on
    predictions: Path

    def to_json(self) -> dict[str, Any]:
        return {
            "run": str(self.run),
            "model": self.model,
            "split": self.split,
            "annotations": self.annotations,
            **self.scores.to_json(),
            "floor": {"span": self.floor_span, **self.floor.to_json()},
            **({"shuffled": self.shuffled.to_json()} if self.shuffled else {}),
            "trained_videos": self.trained_videos,
            "predictions": str(self.predictions),
        }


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
    localizer: Localizer, rows: Sequence[Annotation], paths: Sequence[str | Path]
) -> tuple[list[Annotation], VideoSource]:
    """The rows with their durations, and their videos. Stops unless the model can take every video."""
    record = localizer.model.features
    features = Features(paths, record.normalize)
    record.require(features.provenance, str(features))
    found = inspect(rows, features, seconds_per_row=record.seconds_per_row, width=localizer.model.shape.feature_width)
    found.require_features()
    return found.rows, lambda row: localizer.encode_from(features, row.video, row.duration)


def evaluate(
    run: Path,
    split: str = "test",
    annotations: Path | None = None,
    features: Sequence[Path] = (),
    batch_size: int = BATCH_SIZE,
    shuffle_rows: bool = False,
    out: Path | None = None,
) -> Evaluation:
    """Score a run, and write its predictions under `out`, by default the run's folder."""
    localizer, data = Localizer.load(run), DataRecord.load(run)
    rows = read_annotations(annotations) if annotations else read_split(data, split)
    rows, video_of = load_rows(localizer, rows, features or data.features)
    predictions = predict(localizer, rows, video_of, batch_size)
    name = f"file-{annotations.stem}" if annotations else split
    # The ending keeps this from replacing, or being taken for, a split's annotations in the same folder.
    path = (out or run / "predictions") / f"{name.replace('=', '-')}.predictions.jsonl"
    write_predictions(path, rows, predictions)
    settings = localizer.model.settings
    return Evaluation(
        run=run,
        model=f"{settings.name} (blind)" if settings.blind else settings.name,
        split=annotations.stem if annotations else split,
        annotations=rows[0].file,
        scores=score(rows, predictions),
        floor=score(rows, constant_predictions(rows, data.floor)),
        floor_span=data.floor,
        shuffled=score(rows, predict(localizer, rows, shuffled(video_of), batch_size)) if shuffle_rows else None,
        trained_videos=len({row.video for row in rows}.intersection(data.videos["train"])),
        predictions=path,
    )
