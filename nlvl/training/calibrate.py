"""Calibrating a model on validation videos, with sentences that happen in them and sentences that do not."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from feature_extraction import timeline
from nlvl.data.queries import is_valid_query
from nlvl.data.records import Annotation, by_video
from nlvl.evaluation.inputs import VideoSource
from nlvl.inference.localizer import Localizer
from nlvl.inference.outputs import Video
from nlvl.scoring.calibration import Calibration, fit_calibration

MOST_VIDEOS = 500
# Cutting a moment out makes a new video to encode for each query, so only this many are made.
MOST_CUTS = 100

Job = tuple[Video, list[str]]


def best_scores(localizer: Localizer, jobs: Iterator[Job]) -> np.ndarray:
    return np.array([answer.moments[0].score for answer in localizer.answer_many(jobs, top_k=1)])


def without(video: Video, query: str, rows: Sequence[Annotation]) -> Video | None:
    """The video with every row that `query` touches cut out, if any is left. `rows` are the video's annotations."""
    keep = np.ones(len(video.features), bool)
    for span in (span for row in rows if row.query == query for span in row.usable_spans):
        start, end = timeline.to_clips(np.array(span), len(keep), video.duration)
        keep[int(start) : int(np.ceil(end))] = False
    return Video(video.features[torch.from_numpy(keep)], video.duration * keep.mean()) if keep.any() else None


def calibrate(
    localizer: Localizer, rows: Sequence[Annotation], video_of: VideoSource, sentences: Sequence[str]
) -> Calibration:
    """The absent sentences are others from `sentences`, and the video's own with their moments cut out."""
    usable = (row for row in rows if row.usable_spans and is_valid_query(row.query))
    groups = list(by_video(usable).values())[:MOST_VIDEOS]
    rng = np.random.default_rng(0)

    def absent_jobs() -> Iterator[Job]:
        cut_share = MOST_CUTS / sum(map(len, groups))
        for group in groups:
            video, own = video_of(group[0]), {row.query for row in group}
            drawn = (sentences[at] for at in rng.integers(len(sentences), size=len(group)))
            yield video, [query for query in drawn if query not in own]
            for row in group:
                if rng.random() < cut_share and (rest := without(video, row.query, group)):
                    yield rest, [row.query]

    # An uncalibrated model's score is exp(evidence).
    plain = Localizer(replace(localizer.model, calibration=None))
    present = best_scores(plain, ((video_of(group[0]), [row.query for row in group]) for group in groups))
    absent = best_scores(plain, absent_jobs()) if groups else present
    return fit_calibration(np.log(present), np.log(absent)) if len(absent) else Calibration()
