"""Searching a video's words zero-shot, beside any model of its picture."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby, islice

import torch

from feature_extraction.transcript import Transcript
from nlvl.inference.model import ZERO_SHOT_CALIBRATION, Model, zero_shot_model
from nlvl.inference.outputs import Answer, Video
from nlvl.inference.speech import merge_streams
from nlvl.inference.transcript_loader import TranscriptLoader
from nlvl.inference.windows import WindowedPredictor
from nlvl.models.base import SpanNetwork
from nlvl.scoring.calibration import logit

# Each stream gives at least this many moments, so that which of them agree does not depend on how many are wanted.
FEWEST_MERGED = 10


class SpeechSearch:
    """Adds the moments of a video's transcript to answers from its picture.

    Args:
        picture_model: Gives the answers, on its own scale of scores.
        transcripts: Gives the encoder of words, which is not fetched until a video has any.
    """

    def __init__(self, picture_model: Model[SpanNetwork], transcripts: TranscriptLoader) -> None:
        self._picture_model = picture_model
        self._transcripts = transcripts
        self._last_words: Video | None = None

    def add_to(self, answers: Iterator[Answer], predictor: WindowedPredictor, top_k: int) -> Iterator[Answer]:
        """Search the words of each answer's video, and rank the moments of both streams together.

        Args:
            answers: From the picture. They are read a batch at a time.
            predictor: The one that gave them, whose options the words are searched with.
            top_k: The most moments to keep in the end.

        Yields:
            The answers, in order.
        """
        for (transcript, duration), group in groupby(answers, lambda answer: (answer.transcript, answer.duration)):
            if transcript is None or not transcript.cues:
                yield from (replace(answer, moments=answer.moments[:top_k]) for answer in group)
                continue
            while batch := list(islice(group, predictor.batch_size)):
                yield from self._merge(batch, self._words(transcript, duration), predictor, top_k)

    @cached_property
    def _model(self) -> Model[SpanNetwork]:
        return zero_shot_model(self._transcripts.encoder(), self._picture_model.device)

    def _words(self, transcript: Transcript, duration: float) -> Video:
        """A transcript as features. The last is kept with its keyword index, since one video is asked many times."""
        last = self._last_words
        if last is None or last.transcript is not transcript or last.duration != duration:
            features = self._transcripts.encoder().lay_out(transcript, duration)
            last = Video(torch.from_numpy(features), duration, transcript=transcript)
            self._last_words = last
        return last

    def _merge(
        self, answers: Sequence[Answer], words: Video, predictor: WindowedPredictor, top_k: int
    ) -> Iterator[Answer]:
        speech_predictor = WindowedPredictor(self._model, predictor.top_k, predictor.batch_size, predictor.overlap)
        calibration = self._picture_model.calibration
        for seen, spoken in zip(answers, speech_predictor.predict([(words, [answer.query for answer in answers])])):
            seconds = seen.seconds_searched + spoken.seconds_searched
            floor = logit(ZERO_SHOT_CALIBRATION.threshold_for(seconds))
            # A trained model has a threshold of its own. Speech passes that where it would pass the zero-shot one.
            shift = logit(calibration.threshold_for(seconds)) - floor if calibration and calibration.threshold else 0.0
            yield merge_streams(seen, spoken, shift, floor + shift, top_k, predictor.overlap)
