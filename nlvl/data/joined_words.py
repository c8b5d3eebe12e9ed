"""What is said during each clip, as one more stream beside a video's features."""

import numpy as np

from feature_extraction.clips import Clips
from feature_extraction.encoders.transcript import spread_over_clips
from feature_extraction.features import l2_normalize
from feature_extraction.sources import ClipSource
from feature_extraction.transcript import Transcript


def word_stream(transcript: Transcript | None, num_clips: int, duration: float, dim: int) -> np.ndarray:
    """Lay a transcript out over the clips of a video's other features.

    Args:
        transcript: With its vectors, if it has cues.
        num_clips: How many clips cover the video.
        duration: Its length in seconds.
        dim: That of a cue's vector.

    Returns:
        float32 (num_clips, dim): the mean direction of the cues that each clip overlaps, and zeros in silence.
    """
    if transcript is None or not transcript.cues:
        return np.zeros((num_clips, dim), np.float32)
    assert transcript.vectors is not None
    return l2_normalize(spread_over_clips(transcript.vectors, transcript.cues, num_clips, duration))


class ClipsWithWords:
    """A `ClipSource` whose clips' features are followed by those of their words.

    Args:
        source: The video's own clips.
        transcript: With its vectors, if it has cues.
        dim: That of a cue's vector.
    """

    def __init__(self, source: ClipSource, transcript: Transcript | None, dim: int) -> None:
        self.transcript = transcript
        self.num_clips = source.num_clips
        self.duration = source.duration
        self.origin = source.origin
        self.provenance = source.provenance
        self.normalized = source.normalized
        self._source = source
        self._words = word_stream(transcript, source.num_clips, source.duration, dim)

    def fetch(self, clip_indices: np.ndarray) -> Clips:
        """Get some of the clips.

        Args:
            clip_indices: Distinct indices, in any order.

        Returns:
            Those clips with their words, in the same order.
        """
        clips = self._source.fetch(clip_indices)
        return Clips(np.hstack([clips.features, self._words[clip_indices]]), clips.changes)

    def preview(self) -> np.ndarray | None:
        """Return None, since only a model that compares the picture with the sentence itself can read a preview."""
        return None
