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
# A clip's features end with these two: whether a cue begins with the clip, and how long a pause came before it.
NUM_TIMING_DIMS = 2
# A pause counts as log(1 + seconds / SHORT_PAUSE_SECONDS), and none as longer than LONGEST_PAUSE_SECONDS.
SHORT_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 10.0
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
            (num_clips, sentence dim + NUM_TIMING_DIMS): the mean direction of the cues that each clip overlaps, which
            is zero where nothing is said, and then the timing of the cues.
        """
        vectors = self.sentences.encode_transcript(transcript).vectors
        assert vectors is not None
        num_clips = timeline.num_clips_in(duration, self.provenance.seconds_per_row)
        meanings = l2_normalize(spread_over_clips(vectors, transcript.cues, num_clips, duration))
        return np.hstack([meanings, _timing(transcript.cues, num_clips, duration)])

    def embed(self, sentences: Sequence[str]) -> np.ndarray:
        """Encode queries.

        Args:
            sentences: Any text.

        Returns:
            Unit vectors of the features' dimension, with zeros for the timing.
        """
        return np.pad(self.sentences.embed(sentences), ((0, 0), (0, NUM_TIMING_DIMS)))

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
    seconds = np.array([(cue.start, max(cue.end, cue.start + SHORTEST_CUE_SECONDS)) for cue in cues]).reshape(-1, 2)
    spans = timeline.to_clips(seconds, num_clips, duration).clip(0, num_clips)
    for (start, end), value in zip(spans.tolist(), values):
        covered = slice(int(start), int(np.ceil(end)))
        edges = np.arange(covered.start, covered.stop + 1).clip(start, end)
        overlaps = np.diff(edges)[:, None]
        sums[covered] += overlaps * value
        weights[covered] += overlaps
    return np.divide(sums, weights, out=sums, where=weights > 0)


def _timing(cues: Sequence[Cue], num_clips: int, duration: float) -> np.ndarray:
    """(num_clips, NUM_TIMING_DIMS), for the edge at which each clip begins. Both sides of a long pause are marked."""
    timing = np.zeros((num_clips + 1, NUM_TIMING_DIMS), np.float32)
    if not cues:
        return timing[:num_clips]
    ends = np.maximum.accumulate([0.0, *(cue.end for cue in cues)])
    next_starts = np.array([*(cue.start for cue in cues), duration])
    pauses = (next_starts - ends).clip(0, LONGEST_PAUSE_SECONDS)
    # A pause shorter than a clip is marked once, at its middle.
    inset = np.minimum(pauses, duration / num_clips) / 2
    for times in (np.minimum(ends, next_starts) + inset, next_starts - inset):
        edges = timeline.to_clips(times, num_clips, duration).round().astype(int).clip(0, num_clips)
        timing[edges, 0] = 1
        np.maximum.at(timing[:, 1], edges, np.log1p(pauses / SHORT_PAUSE_SECONDS))
    return timing[:num_clips]
