"""Calibrating a model on validation videos, with sentences that happen in them and sentences that do not."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from feature_extraction import timeline
from nlvl.data.queries import is_valid_query
from nlvl.data.records import Annotation, by_video
from nlvl.evaluation.inputs import VideoLookup
from nlvl.inference.localizer import Localizer
from nlvl.inference.outputs import SPEECH, Video
from nlvl.scoring.calibration import Calibration, fit_calibration
from nlvl.training.training_data import TrainingData

MAX_VIDEOS = 500
# Cutting a moment out makes a new video to encode for each query, so only about this many are made.
MAX_CUTS = 100

Job = tuple[Video, list[str]]


def best_scores(localizer: Localizer, jobs: Iterable[Job]) -> np.ndarray:
    """Score each query's best moment.

    Args:
        localizer: The model.
        jobs: Videos, each with its queries.

    Returns:
        A score for each query, in order.
    """
    return np.array([answer.moments[0].score for answer in localizer.answer_many(jobs, top_k=1)])


def cut_out(video: Video, query: str, annotations: Sequence[Annotation]) -> Video | None:
    """Remove from a video every clip in which a sentence happens.

    Args:
        video: The video.
        query: The sentence.
        annotations: All of the video's.

    Returns:
        The rest of the video, or None if nothing is left.
    """
    keep = np.ones(len(video.features), bool)
    for annotation in annotations:
        if annotation.query == query:
            for start, end in timeline.to_clips(np.array(annotation.usable_spans), len(keep), video.duration):
                keep[int(start) : int(np.ceil(end))] = False
    if not keep.any():
        return None
    return Video(video.features[torch.from_numpy(keep)], video.duration * keep.mean())


def calibrate(localizer: Localizer, data: TrainingData, video_of: VideoLookup) -> Calibration:
    """Fit a model's scores and its threshold for "no match".

    Args:
        localizer: The trained model.
        data: The splits. Absent sentences are training ones, and a video's own with their moments cut out.
        video_of: Gives a validation video.

    Returns:
        The calibration, which always answers if there is no validation split.
    """
    usable = [annotation for annotation in data.val if annotation.usable_spans and is_valid_query(annotation.query)]
    videos = list(by_video(usable).values())[:MAX_VIDEOS]
    if not videos:
        return Calibration()
    # An uncalibrated model's score is the exponential of its logit.
    model = localizer.model
    # Speech that is searched beside the picture has a scale of its own.
    uncalibrated = Localizer(replace(model, calibration=None), subtitles=not model.spec.use_transcript)
    present = np.log(best_scores(uncalibrated, _present_jobs(videos, video_of)))
    absent = np.log(best_scores(uncalibrated, _absent_jobs(videos, video_of, data.training_sentences)))
    if not len(absent):
        return Calibration()
    calibration = fit_calibration(present, absent)
    if not (model.spec.use_transcript and data.videos_with_words):
        return calibration
    # The picture's threshold need not sink to let through what the speech finds.
    is_heard = _found_by_speech(Localizer(replace(model, calibration=calibration)), _present_jobs(videos, video_of))
    return calibration if is_heard.all() else fit_calibration(present[~is_heard], absent)


def _found_by_speech(localizer: Localizer, jobs: Iterable[Job]) -> np.ndarray:
    """For each query, whether its best moment is a match of the speech alone."""
    return np.array(
        [
            any(answer.reason(moment).streams == (SPEECH,) for moment in localizer.matches(answer))
            for answer in localizer.answer_many(jobs, top_k=1)
        ]
    )


def _present_jobs(videos: list[list[Annotation]], video_of: VideoLookup) -> Iterator[Job]:
    for annotations in videos:
        yield video_of(annotations[0]), [annotation.query for annotation in annotations]


def _absent_jobs(videos: list[list[Annotation]], video_of: VideoLookup, sentences: Sequence[str]) -> Iterator[Job]:
    rng = np.random.default_rng(0)
    cut_prob = MAX_CUTS / sum(map(len, videos))
    for annotations in videos:
        video = video_of(annotations[0])
        happening = {annotation.query for annotation in annotations}
        drawn = [sentences[index] for index in rng.integers(len(sentences), size=len(annotations))]
        yield video, [query for query in drawn if query not in happening]
        for annotation in annotations:
            rest = cut_out(video, annotation.query, annotations) if rng.random() < cut_prob else None
            if rest:
                yield rest, [annotation.query]
