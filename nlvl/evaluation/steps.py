"""Scoring a boundary model, beside an even split and the training-free method."""

import json
from pathlib import Path

from feature_extraction.files import write_text
from nlvl.data.records import by_video
from nlvl.data.subtitles import transcripts_in
from nlvl.evaluation.result import Evaluation, Request
from nlvl.inference.chapterer import Chapterer
from nlvl.scoring.boundaries import even_split, score_starts


def evaluate_steps(request: Request) -> Evaluation:
    rows, videos, trained = request.rows, by_video(request.rows), Chapterer(request.model)
    listens, untrained = request.model.shape.listens, Chapterer(reader=trained)
    cues = transcripts_in(Path(request.data.transcripts or request.data.root), videos) if listens else {}
    found, free, deaf = {}, {}, {}
    for name, (first, *_) in videos.items():
        video = request.video_of(first)
        found[name], free[name] = trained.starts(video, cues.get(name, ())), untrained.starts(video)
        deaf[name] = trained.starts(video) if name in cues else found[name]
    lines = (json.dumps({"vid": name, "starts": starts.tolist()}) + "\n" for name, starts in found.items())
    write_text(request.path(), "".join(lines))
    beside = {"training_free": free, "even_split": even_split(rows)} | ({"no_transcript": deaf} if listens else {})
    return request.result(score_starts(rows, found), {name: score_starts(rows, one) for name, one in beside.items()})
