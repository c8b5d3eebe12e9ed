"""Other kinds of video, generated from the real sets, so that the zero-shot decoder is fitted to more than those."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch.nn import functional as F

from benchmarks.zero_shot_sets import LabelledSet
from feature_extraction.encoders.transcript import TranscriptEncoder
from feature_extraction.transcript import Cue, Transcript
from nlvl.data.records import Annotation, by_video
from nlvl.inference.localizer import Localizer
from nlvl.inference.outputs import Video

# A generated transcript has between so many unrelated remarks, each of between so many seconds.
NUM_REMARKS = (6, 30)
REMARK_SECONDS = (3.0, 9.0)


def _moved(annotation: Annotation, offset: float, factor: float) -> Annotation:
    spans = tuple((offset + start * factor, offset + end * factor) for start, end in annotation.usable_spans)
    return replace(annotation, spans=spans, duration=None)


def slowed(labelled: LabelledSet, factor: float) -> LabelledSet:
    """Play a set's pictures at another speed.

    Args:
        labelled: The set.
        factor: How many times as long everything takes.

    Returns:
        The same features, with longer or shorter clips.
    """
    videos = {name: Video(video.features, video.duration * factor) for name, video in labelled.videos.items()}
    annotations = [_moved(annotation, 0.0, factor) for annotation in labelled.annotations]
    return LabelledSet(labelled.localizer, annotations, videos)


def joined(labelled: LabelledSet, num_videos: int) -> LabelledSet:
    """Join a set's videos end to end into longer ones.

    Args:
        labelled: The set.
        num_videos: How many make one. Any that are left over are dropped.

    Returns:
        The set of long videos, with the same queries.
    """
    groups = list(by_video(labelled.annotations).items())
    videos = {}
    annotations = []
    for first in range(0, len(groups) - num_videos + 1, num_videos):
        names, asked = zip(*groups[first : first + num_videos])
        parts = [labelled.videos[name] for name in names]
        duration = sum(part.duration for part in parts)
        features = torch.cat([part.features for part in parts])

        # The parts' clips differ a little in length, and the long video's do not.
        offset = 0.0
        cues = []
        for part, group in zip(parts, asked):
            factor = len(part.features) / len(features) * duration / part.duration
            annotations += [replace(_moved(annotation, offset, factor), video=names[0]) for annotation in group]
            cues += [Cue(offset + start * factor, offset + end * factor, text) for start, end, text in part.cues]
            offset += part.duration * factor
        videos[names[0]] = Video(features, duration, transcript=Transcript(cues, "joined") if cues else None)
    return LabelledSet(labelled.localizer, annotations, videos)


def as_pictures(labelled: LabelledSet) -> LabelledSet:
    """Pass captions' vectors off as the features of pictures, with no cues and no keywords.

    Args:
        labelled: A set of timed text.

    Returns:
        The set, with a localizer that does not know that.
    """
    model = labelled.localizer.model
    network = copy.deepcopy(model.network)
    network.spec = replace(network.spec, timed_text=False)
    videos = {
        name: Video(F.pad(video.features[:, :-1], (0, 1)), video.duration) for name, video in labelled.videos.items()
    }
    return LabelledSet(Localizer(replace(model, network=network)), labelled.annotations, videos)


def as_remarks(labelled: LabelledSet) -> LabelledSet:
    """Make transcripts in which every cue is about something else, and is the whole answer to one query.

    Args:
        labelled: A set of timed text. Each of its queries gives the cue of its moment that is nearest in meaning.

    Returns:
        The generated set.
    """
    rng = np.random.default_rng(0)
    encoder = cast(TranscriptEncoder, labelled.localizer.model.encoder())
    remarks = [(one, text) for one in labelled.annotations if (text := _nearest_cue(labelled, one))]
    remarks = [remarks[index] for index in rng.permutation(len(remarks))]
    videos = {}
    annotations = []
    while remarks:
        num_remarks = rng.integers(*NUM_REMARKS)
        taken = remarks[:num_remarks]
        remarks = remarks[num_remarks:]
        name = taken[0][0].qid
        edges: Sequence[float] = np.append(0, rng.uniform(*REMARK_SECONDS, len(taken)).cumsum()).tolist()
        cues = [Cue(start, end, text) for start, end, (_, text) in zip(edges, edges[1:], taken)]
        transcript = Transcript(cues, "remarks")
        videos[name] = Video(torch.from_numpy(encoder.lay_out(transcript, edges[-1])), edges[-1], transcript=transcript)
        for (annotation, _), cue in zip(taken, cues):
            annotations.append(replace(annotation, video=name, spans=((cue.start, cue.end),), duration=None))
    return LabelledSet(labelled.localizer, annotations, videos)


def _nearest_cue(labelled: LabelledSet, annotation: Annotation) -> str | None:
    transcript = labelled.video_of(annotation).transcript
    assert transcript is not None and transcript.vectors is not None
    query = labelled.localizer.model.text.tokens([annotation.query]).values[0, 0, :-1].numpy()
    candidates = [
        (float(vector @ query), cue.text)
        for cue, vector in zip(transcript.cues, transcript.vectors)
        if any(start <= cue.start < end for start, end in annotation.spans)
    ]
    return max(candidates)[1] if candidates else None
