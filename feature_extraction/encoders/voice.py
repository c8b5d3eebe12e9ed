"""Voice activity detection: finding, with Silero VAD, the stretches of a video's sound in which someone speaks."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import av
import numpy as np
import torch

from feature_extraction.sound import read_sound
from feature_extraction.video import VideoFile

# Silero VAD and Whisper both take mono sound at this many samples per second.
SPEECH_RATE = 16_000
# Silero VAD judges chunks of this many samples, which is 32 ms.
CHUNK_SAMPLES = 512
CHUNK_SECONDS = CHUNK_SAMPLES / SPEECH_RATE
# An utterance starts at the first of these probabilities of speech, and goes on while it stays above the second.
START_PROB = 0.5
CONTINUE_PROB = 0.35
# It ends after this many chunks without speech.
PAUSE_CHUNKS = round(0.5 / CHUNK_SECONDS)
# This many chunks are kept on either side of it, for soft first and last sounds.
MARGIN_CHUNKS = round(0.25 / CHUNK_SECONDS)
# One with fewer chunks of speech is a click or a note.
MIN_SPEECH_CHUNKS = round(0.25 / CHUNK_SECONDS)
# A longer one is cut at its quietest point, so that it fits Whisper's 30 seconds and no word is cut in two.
MAX_CHUNKS = round(28 / CHUNK_SECONDS)
# That point is the middle of this many chunks, which outlast the silence inside a word.
QUIET_CHUNKS = 5


class Utterance(NamedTuple):
    """A stretch of sound with speech in it.

    Attributes:
        start: In seconds, on the clock of the video's frames.
        samples: float32 (num_samples,) at `SPEECH_RATE`.
    """

    start: float
    samples: np.ndarray

    @property
    def seconds(self) -> float:
        """How long it lasts."""
        return len(self.samples) / SPEECH_RATE


def read_chunks(video: VideoFile, track_index: int) -> Iterator[np.ndarray]:
    """Decode a video's sound for speech models.

    Args:
        video: The video to read from.
        track_index: The sound stream, from `find_sound_track`.

    Yields:
        Consecutive float32 (CHUNK_SAMPLES,) of mono sound, from second zero to the video's end.
    """
    resampler = av.AudioResampler("fltp", "stereo", SPEECH_RATE, frame_size=CHUNK_SAMPLES)
    # None drains the resampler.
    for frame in chain(read_sound(video, track_index, 0.0, video.duration), [None]):
        for chunk in resampler.resample(frame):
            if chunk.samples == CHUNK_SAMPLES:
                yield chunk.to_ndarray().mean(axis=0)


def find_utterances(chunks: Iterable[np.ndarray], speech_prob: Callable[[np.ndarray], float]) -> Iterator[Utterance]:
    """Find the speech in a stream of sound, holding no more of it than one utterance.

    Args:
        chunks: From `read_chunks`.
        speech_prob: Gives the probability of speech in each chunk in turn, as a `VoiceDetector` does.

    Yields:
        Utterances of at most `MAX_CHUNKS`, in order and without overlap.
    """
    held: list[np.ndarray] = []
    probs: list[float] = []
    first_held = 0
    is_speaking = False
    silent_chunks = 0

    def release(num_chunks: int) -> Iterator[Utterance]:
        """Let go of the first chunks, and yield them if they hold enough speech."""
        nonlocal first_held
        if sum(prob >= START_PROB for prob in probs[:num_chunks]) >= MIN_SPEECH_CHUNKS:
            yield Utterance(first_held * CHUNK_SECONDS, np.concatenate(held[:num_chunks]))
        del held[:num_chunks], probs[:num_chunks]
        first_held += num_chunks

    for chunk in chunks:
        held.append(chunk)
        probs.append(speech_prob(chunk))
        if probs[-1] >= (CONTINUE_PROB if is_speaking else START_PROB):
            is_speaking = True
            silent_chunks = 0
        else:
            silent_chunks += 1

        if not is_speaking:
            yield from release(max(0, len(held) - MARGIN_CHUNKS))
        elif silent_chunks == PAUSE_CHUNKS:
            is_speaking = False
            yield from release(max(0, len(held) - PAUSE_CHUNKS + MARGIN_CHUNKS))
        elif len(held) == MAX_CHUNKS:
            yield from release(_quietest_chunk(held, probs))
    yield from release(len(held))


def _quietest_chunk(chunks: list[np.ndarray], probs: list[float]) -> int:
    """Find where, in the middle half of an utterance, the sound is softest and least like speech."""
    loudness = np.std(chunks, axis=1) * probs
    smoothed = np.convolve(loudness, np.ones(QUIET_CHUNKS), mode="same")
    quarter = len(chunks) // 4
    return quarter + int(smoothed[quarter:-quarter].argmin())


class VoiceDetector:
    """Silero VAD, on the CPU. It remembers the chunks so far, so each stream of sound needs a detector of its own."""

    def __init__(self) -> None:
        self._model = _load_silero()

    @torch.inference_mode()
    def __call__(self, chunk: np.ndarray) -> float:
        """Judge the next chunk.

        Args:
            chunk: float32 (CHUNK_SAMPLES,).

        Returns:
            The probability that someone speaks in it.
        """
        return self._model(torch.from_numpy(chunk), SPEECH_RATE).item()


def _load_silero() -> Any:
    # Importing the package limits all of PyTorch to one thread.
    num_threads = torch.get_num_threads()
    from silero_vad import load_silero_vad

    torch.set_num_threads(num_threads)
    with warnings.catch_warnings():
        # It loads its weights through calls that Python and PyTorch have deprecated.
        warnings.simplefilter("ignore")
        return load_silero_vad()
