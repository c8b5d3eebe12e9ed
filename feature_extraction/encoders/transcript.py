"""Timed text as a stream of features: what is being said during each clip."""

from collections.abc import Sequence

import numpy as np

from feature_extraction import timeline
from feature_extraction.encoders.protocol import EncoderOptions, VideoTextEncoder
from feature_extraction.encoders.sentences import DEFAULT_SENTENCE_MODEL, SentenceEncoder
from feature_extraction.errors import InputError
from feature_extraction.features import l2_normalize
from feature_extraction.frames import Frame
from feature_extraction.provenance import TRANSCRIPT_ENCODER, Provenance
from feature_extraction.transcript import Cue, Transcript

SECONDS_PER_CLIP = 2.0
# So that a cue of no length still falls in a clip.
SHORTEST_CUE_SECONDS = 0.01


class TranscriptEncoder(VideoTextEncoder):
    """Encodes a video by its words alone. Queries go through the same sentence encoder, so it needs no training.

    Args:
        options: `weights` names the sentence encoder.

    Attributes:
        sentences: That encoder.

    Raises:
        InputError: If it cannot be fetched.
    """

    frames = 1
    center_text = False

    def __init__(self, options: EncoderOptions) -> None:
        self.sentences = SentenceEncoder(options.weights or DEFAULT_SENTENCE_MODEL, options.device)
        self.provenance = Provenance(
            encoder=TRANSCRIPT_ENCODER,
            seconds_per_row=options.seconds_per_row or SECONDS_PER_CLIP,
            weights=self.sentences.key,
            source=self.sentences.source,
        )

    def lay_out(self, transcript: Transcript, duration: float) -> np.ndarray:
        """Make a video's features from its transcript.

        Args:
            transcript: With or without vectors. Cues after the end of the video are left out.
            duration: The video's length in seconds.

        Returns:
            (num_clips, sentence dim + 1): the mean direction of the cues that each clip overlaps, which
            is zero where nothing is said, and then 1 if a cue begins or ends where the clip begins.
        """
        vectors = self.sentences.encode_transcript(transcript).vectors
        assert vectors is not None
        num_clips = timeline.num_clips_in(duration, self.provenance.seconds_per_row)
        meanings = l2_normalize(spread_over_clips(vectors, transcript.cues, num_clips, duration))
        return np.column_stack([meanings, _cue_edges(transcript.cues, num_clips, duration)])

    def embed(self, sentences: Sequence[str]) -> np.ndarray:
        """Encode queries.

        Args:
            sentences: Any text.

        Returns:
            Unit vectors of the features' dimension, with a zero in the place of the cue edge.
        """
        return np.pad(self.sentences.embed(sentences), ((0, 0), (0, 1)))

    def preview(self) -> None:
        """Offer no preview, since words are cheap to encode."""

    @property
    def batch_size(self) -> int:
        """One, since no pictures are encoded."""
        return 1

    def prepare(self, frame: Frame) -> np.ndarray:
        """Refuse a frame.

        Args:
            frame: Any.

        Returns:
            Nothing.

        Raises:
            InputError: Always.
        """  # noqa: DOC202
        raise InputError(
            f"the encoder {TRANSCRIPT_ENCODER} reads words, and makes no store; "
            "a store of any other encoder keeps its videos' words too"
        )

    encode = prepare  # type: ignore[assignment]


def cue_times(cues: Sequence[Cue]) -> np.ndarray:
    """Gather the times of some cues.

    Args:
        cues: Any.

    Returns:
        (len(cues), 2) starts and ends in seconds, at least SHORTEST_CUE_SECONDS apart.
    """
    return np.array([(cue.start, max(cue.end, cue.start + SHORTEST_CUE_SECONDS)) for cue in cues]).reshape(-1, 2)


def spread_over_clips(values: np.ndarray, cues: Sequence[Cue], num_clips: int, duration: float) -> np.ndarray:
    """Average the cues' values over each clip, by how long each cue overlaps it.

    Args:
        values: (len(cues), dim).
        cues: They may overlap each other.
        num_clips: How many clips cover the video.
        duration: Its length in seconds.

    Returns:
        float32 (num_clips, dim), with zeros where nothing is said.

    >>> cues = [Cue(0, 3, "a"), Cue(3, 4, "b")]
    >>> spread_over_clips(np.array([[2.0], [4.0]]), cues, 3, 6.0).tolist()
    [[2.0], [3.0], [0.0]]
    """
    sums = np.zeros((num_clips, values.shape[1]), np.float32)
    weights = np.zeros((num_clips, 1), np.float32)
    spans = timeline.to_clips(cue_times(cues), num_clips, duration).clip(0, num_clips)
    for (start, end), value in zip(spans.tolist(), values):
        covered = slice(int(start), int(np.ceil(end)))
        edges = np.arange(covered.start, covered.stop + 1).clip(start, end)
        overlaps = np.diff(edges)[:, None]
        sums[covered] += overlaps * value
        weights[covered] += overlaps
    return np.divide(sums, weights, out=sums, where=weights > 0)


def _cue_edges(cues: Sequence[Cue], num_clips: int, duration: float) -> np.ndarray:
    """(num_clips,), 1 for each clip that begins between two cues, or at either end of a silence."""
    ends = np.maximum.accumulate([0.0, *(cue.end for cue in cues)])
    next_starts = np.array([*(cue.start for cue in cues), duration])
    # A pause that is shorter than a clip is marked once, at its middle.
    inset = (next_starts - ends).clip(0, duration / num_clips) / 2
    times = np.concatenate([np.minimum(ends, next_starts) + inset, next_starts - inset])
    edges = timeline.to_clips(times, num_clips, duration).round()
    return np.isin(np.arange(num_clips), edges).astype(np.float32)
