"""Chapter boundaries without training, where the speech changes its topic.

The sentences are split by penalized least squares, on their vectors and on their words. A boundary is cheaper where
there are other signs of one: a dip in cohesion as in TextTiling (Hearst, 1997), a pause, an opener, or a new scene.
"""

import re
import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from feature_extraction.transcript import Cue
from nlvl.chapters.change_points import best_boundaries, standardized_prefix_sums
from nlvl.chapters.markers import find_markers
from nlvl.chapters.words import Word, spoken_words

# A sentence of fewer words counts for that much less. Amounts of speech are in such full sentences.
FULL_SENTENCE_WORDS = 12
# The limits on a chapter's length in sentences. The upper one makes the search linear in the length of the speech.
SENTENCE_LIMITS = (1, 1000)
# Words are hashed into vectors of this dimension.
WORD_DIM = 512

# Penalties and bonuses are in sentences' worth of variance. Each chapter costs the first of these, and the second
# divided by its number of sentences.
BOUNDARY_PENALTY = 1.5
SHORTNESS_PENALTY = 3.0
# Speech longer than this gets longer chapters: a boundary costs more, by the logarithm of the ratio.
SHORT_TALK_SENTENCES = 45
LENGTH_PENALTY = 1.25

# Cohesion is the cosine between this many sentences before a boundary and as many after it.
COHESION_SENTENCES = 3
COHESION_PENALTY = 2.0
# A pause earns this times the logarithm of its ratio to the median pause, once both are clipped to the limits.
PAUSE_BONUS = 0.8
PAUSE_LIMITS_SECONDS = (0.3, 5.0)
# An opener among a sentence's first words earns this, and a start that refers back to the last sentence costs it.
OPENER_BONUS = 0.6
# For a numbered step, as in "step two".
MARKER_BONUS = 2.0

# A scene that begins this near to a sentence begins with it.
SAME_START_SECONDS = 2.0
# A scene is a chapter by itself if less than this many sentences are spoken within so many seconds of its start.
QUIET_SENTENCES = 2.5
QUIET_RADIUS_SECONDS = 15.0

_FILLERS = r"(?:(?:ok|okay|alright|all right|so|and|but|well|um|uh|yeah) )*"
_OPENER = re.compile(
    rf"^{_FILLERS}(?:now|first|second|third|lastly|what if|what about|before we)\b"
    r"|\b(?:let's|let us|another|next(?! to)|also|final|finally|start|begin|question|topic"
    r"|(?:move|moving) on|talk about|take a look|turn to|brings (?:me|us) to|(?:i|we|you)(?: want| need|'d like))\b"
)
_REFERS_BACK = re.compile(
    rf"{_FILLERS}(?:that|this|these|those|it|they|he|she|and|then|because|which|or|otherwise"
    r"|to do (?:that|this|so)|for example|in (?:this|that) case)\b"
)
_EPSILON = 1e-9


def topic_starts(sentences: Sequence[Cue], vectors: np.ndarray, scene_starts: np.ndarray | None = None) -> np.ndarray:
    """Find where chapters begin, from what is said and from the picture's scenes.

    Where there is speech, a new scene is one more sign of a new topic. Where there is little, it begins a chapter.

    Args:
        sentences: Whole sentences, in order of time.
        vectors: Their unit vectors, of shape (len(sentences), dim).
        scene_starts: The picture's change points in seconds, in order, if there is a picture.

    Returns:
        The seconds at which the chapters after the first begin, in order.
    """
    scenes = np.zeros(0) if scene_starts is None else scene_starts
    all_words = [spoken_words(sentence.text) for sentence in sentences]
    spoken = [index for index, words in enumerate(all_words) if words]
    if not spoken:
        return scenes
    words = [all_words[index] for index in spoken]
    spans = np.array([(sentences[index].start, sentences[index].end) for index in spoken], float)
    weights = np.minimum([len(sentence) / FULL_SENTENCE_WORDS for sentence in words], 1.0)

    streams = vectors[spoken], _word_vectors(words)
    prefix_sums = np.hstack([standardized_prefix_sums(stream, weights) for stream in streams])
    starts, is_new_scene = _align_to_scenes(spans[:, 0], scenes)
    length_ratio = max(1.0, weights.sum() / SHORT_TALK_SENTENCES)
    penalties = (
        BOUNDARY_PENALTY
        + LENGTH_PENALTY * np.log(length_ratio)
        + COHESION_PENALTY * _cohesion(prefix_sums)
        - PAUSE_BONUS * _log_pause_ratios(spans)
        - OPENER_BONUS * np.array([_opener_sign(sentence) for sentence in words])
        - MARKER_BONUS * np.array([bool(find_markers([sentences[index]])) for index in spoken])
        - _surprisal(is_new_scene)
    )
    shortness_penalty = SHORTNESS_PENALTY * np.sqrt(length_ratio)
    topics = starts[best_boundaries(prefix_sums, weights, penalties, SENTENCE_LIMITS, shortness_penalty)]

    quiet_scenes = scenes[_sentences_around(scenes, spans, weights) < QUIET_SENTENCES]
    is_apart = np.abs(_nearest(quiet_scenes, topics) - topics) > QUIET_RADIUS_SECONDS
    return np.union1d(topics[is_apart], quiet_scenes)


def _word_vectors(sentences: Sequence[Sequence[Word]]) -> np.ndarray:
    """Unit vectors (len(sentences), WORD_DIM) of the stems that recur, weighted by inverse document frequency."""
    stem_sets = [sorted({word.stem for word in words}) for words in sentences]
    counts = Counter(stem for stems in stem_sets for stem in stems)
    vectors = np.zeros((len(sentences), WORD_DIM), np.float32)
    for vector, stems in zip(vectors, stem_sets):
        for stem in stems:
            if counts[stem] > 1:
                vector[zlib.crc32(stem.encode()) % WORD_DIM] += np.log(len(sentences) / counts[stem])
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + _EPSILON)


def _cohesion(prefix_sums: np.ndarray) -> np.ndarray:
    """For each sentence, the cosine between the few sentences before it and the few from it on."""
    num_sentences = len(prefix_sums) - 1
    cosines = np.zeros(num_sentences)
    for index in range(1, num_sentences):
        before = prefix_sums[index] - prefix_sums[max(index - COHESION_SENTENCES, 0)]
        after = prefix_sums[min(index + COHESION_SENTENCES, num_sentences)] - prefix_sums[index]
        cosines[index] = before @ after / (np.linalg.norm(before) * np.linalg.norm(after) + _EPSILON)
    return cosines


def _log_pause_ratios(spans: np.ndarray) -> np.ndarray:
    """For each sentence, the logarithm of the pause before it over the median pause."""
    pauses = spans[:, 0] - np.r_[0, np.maximum.accumulate(spans[:-1, 1])]
    log_pauses = np.log(pauses.clip(*PAUSE_LIMITS_SECONDS))
    return log_pauses - np.median(log_pauses)


def _opener_sign(words: Sequence[Word]) -> int:
    """1 if an English sentence opens a topic, -1 if it goes on from the last sentence, and 0 if neither or both."""
    opening = " ".join(word.text for word in words[:FULL_SENTENCE_WORDS])
    return bool(_OPENER.search(opening)) - bool(_REFERS_BACK.match(opening))


def _align_to_scenes(starts: np.ndarray, scenes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sentences' starts, moved to a scene's if the two begin together, and which of them were moved."""
    nearest_scenes = _nearest(scenes, starts)
    is_new_scene = np.abs(nearest_scenes - starts) <= SAME_START_SECONDS
    return np.where(is_new_scene, nearest_scenes, starts), is_new_scene


def _surprisal(happens: np.ndarray) -> np.ndarray:
    """-log of an event's frequency where it happens, and 0 elsewhere. A rare new slide says more than constant cuts."""
    return -np.log(happens.mean() + _EPSILON) * happens


def _sentences_around(times: np.ndarray, spans: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The total weight of the sentences that start within `QUIET_RADIUS_SECONDS` of each time."""
    prefix_weights = np.r_[0, weights.cumsum()]
    first = np.searchsorted(spans[:, 0], times - QUIET_RADIUS_SECONDS)
    last = np.searchsorted(spans[:, 0], times + QUIET_RADIUS_SECONDS)
    return prefix_weights[last] - prefix_weights[first]


def _nearest(candidates: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each time, the nearest of some sorted candidates, or infinity if there are none."""
    padded = np.r_[-np.inf, candidates, np.inf]
    after = np.searchsorted(padded, times)
    is_earlier_nearer = times - padded[after - 1] <= padded[after] - times
    return padded[after - is_earlier_nearer]
