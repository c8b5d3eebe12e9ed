"""Scoring a captioner on true moments, beside retrieval and its own controls."""

import json
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from feature_extraction import timeline
from feature_extraction.files import write_text
from nlvl.chapters.sampling import sample_span
from nlvl.data.queries import is_valid_query
from nlvl.data.records import Annotation, by_video
from nlvl.evaluation.inputs import VideoSource, load_videos, read_split
from nlvl.evaluation.result import Evaluation, Request
from nlvl.inference.chapterer import write_captions
from nlvl.inference.model_folder import Model
from nlvl.inference.video_loader import Reader
from nlvl.scoring.caption_metrics import IMPLEMENTATIONS, caption_words, score_captions


def moment_clips(rows: Sequence[Annotation], video_of: VideoSource, frames: int) -> dict[str, Tensor]:
    clips = {}
    for own in by_video(row for row in rows if row.usable_spans).values():
        video = video_of(own[0])
        for row in own:
            span = timeline.to_clips(np.array(row.usable_spans[0]), len(video.features), video.duration)
            clips[row.qid] = sample_span(video.features, span, frames)
    return clips


def describe_moments(model: Model, rows: Sequence[Annotation], video_of: VideoSource, beam: int) -> dict[str, str]:
    clips = moment_clips(rows, video_of, model.network.settings.frames)
    return dict(zip(clips, write_captions(model, list(clips.values()), beam)))


def _nearest(request: Request, train: list[Annotation], clips: list[Tensor]) -> list[str]:
    """For each clip, the sentence of the training moment whose mean standardized row is nearest."""
    model = request.model
    train, video_of, _ = load_videos(Reader.of(model), train, data=request.data, trust=True)
    known, sentences = moment_clips(train, video_of, 1), {row.qid: row.query for row in train}
    ours, theirs = (
        F.normalize(
            (torch.stack([clip.mean(dim=0) for clip in side]).to(model.device) - model.network.mean)
            / model.network.scale
        )
        for side in (clips, known.values())
    )
    names = list(known)
    return [sentences[names[at]] for part in ours.split(1024) for at in (part @ theirs.T).argmax(dim=1).tolist()]


def evaluate_captions(request: Request) -> Evaluation:
    model, rows, trained = request.model, request.rows, set(request.data.videos["train"])
    train = [
        row
        for row in read_split(request.data, "train")
        if row.video in trained and row.usable_spans and is_valid_query(row.query)
    ]
    by_qid, rng = moment_clips(rows, request.video_of, model.network.settings.frames), np.random.default_rng(0)
    clips, counts = list(by_qid.values()), Counter(" ".join(caption_words(row.query)) for row in train)
    captions = write_captions(model, clips)
    beside = {
        "greedy": write_captions(model, clips, beam=1),
        "shuffled_frames": write_captions(model, [clip[rng.permutation(len(clip))] for clip in clips]),
        "nearest_neighbour": _nearest(request, train, clips) if clips else [],
        "most_frequent": [counts.most_common(1)[0][0]] * len(clips),
    }
    write_text(
        request.path(), "".join(json.dumps({"qid": qid, "caption": one}) + "\n" for qid, one in zip(by_qid, captions))
    )
    copied = 100 * sum(" ".join(caption_words(caption)) in counts for caption in captions) / max(1, len(captions))
    return request.result(
        score_captions(rows, dict(zip(by_qid, captions))),
        {name: score_captions(rows, dict(zip(by_qid, others))) for name, others in beside.items()},
        notes={"copied": copied, "distinct_training_sentences": len(counts), "implementations": IMPLEMENTATIONS},
    )
