"""Chapter titles without a generative model: the spoken phrase that is most like its chapter, and least like the rest.

As in EmbedRank (Bennani-Smires et al., 2018), a sentence encoder ranks the phrases.
"""

import heapq
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from feature_extraction.transcript import Cue
from nlvl.chapters.markers import remove_markers
from nlvl.chapters.phrases import Phrase, find_phrases, is_english
from nlvl.chapters.words import Word, spoken_words

# Only this many of a chapter's phrases are encoded: those with the highest tf-idf, and the best form.
MAX_CANDIDATES = 32
# In that choice, a bonus of 1 multiplies a phrase's tf-idf by e to this power.
BONUS_EXPONENT = 3.0
# A phrase scores its cosine with its chapter, less this times its cosine with the whole transcript.
CONTRAST = 0.3
# A topic is usually named early. This bonus is for a chapter's first sentence, and falls to zero by its end.
EARLY_BONUS = 0.12

_EPSILON = 1e-9


class _Sentence(NamedTuple):
    """A sentence's text and words, and its vector times its number of content words."""

    text: str
    words: list[Word]
    weighted_vector: np.ndarray


def topic_titles(
    sentences: Sequence[Cue], vectors: np.ndarray, starts: Sequence[float], embed: Callable[[list[str]], np.ndarray]
) -> list[str]:
    """Title each chapter with a phrase that is spoken in it. No two titles have the same content words.

    Args:
        sentences: Whole sentences, in order of time. Each belongs to the chapter in which its middle lies.
        vectors: Their unit vectors, of shape (len(sentences), dim).
        starts: The seconds at which the chapters after the first begin, in order.
        embed: Gives texts their unit vectors, in the same space.

    Returns:
        A title for each chapter, which is empty if nothing but filler or earlier titles is said in it.
    """
    chapters: list[list[_Sentence]] = [[] for _ in range(len(starts) + 1)]
    for sentence, vector in zip(sentences, vectors):
        for start, end, text in remove_markers([sentence]):
            words = spoken_words(text)
            num_content_words = sum(not word.is_stop_word for word in words)
            chapters[bisect_right(starts, (start + end) / 2)].append(_Sentence(text, words, num_content_words * vector))

    english = is_english([word for chapter in chapters for sentence in chapter for word in sentence.words])
    zero = np.zeros(vectors.shape[1])
    chapter_vectors = [sum((sentence.weighted_vector for sentence in chapter), zero) for chapter in chapters]
    transcript_vector = _unit(sum(chapter_vectors, zero))

    titles = []
    taken: set[frozenset[str]] = set()
    for chapter, chapter_vector, tf_idf in zip(chapters, chapter_vectors, _tf_idf(chapters)):
        bonuses = {phrase: bonus for phrase, bonus in _bonuses(chapter, english).items() if phrase.stems not in taken}
        candidates = _shortlist(bonuses, tf_idf)
        if not candidates:
            titles.append("")
            continue
        target = _unit(chapter_vector) - CONTRAST * transcript_vector
        scores = embed([phrase.text for phrase in candidates]) @ target + [bonuses[phrase] for phrase in candidates]
        best = candidates[scores.argmax()]
        taken.add(best.stems)
        titles.append(_capitalized(best.text))
    return titles


def _tf_idf(chapters: Sequence[Sequence[_Sentence]]) -> list[dict[str, float]]:
    """For each chapter, how particular each of its stems is to it."""
    stem_counts = [Counter(word.stem for sentence in chapter for word in sentence.words) for chapter in chapters]
    chapter_counts = Counter(stem for counts in stem_counts for stem in counts)
    return [
        {stem: math.log1p(count) * math.log1p(len(chapters) / chapter_counts[stem]) for stem, count in counts.items()}
        for counts in stem_counts
    ]


def _bonuses(chapter: Sequence[_Sentence], english: bool) -> dict[Phrase, float]:
    """Each distinct phrase of a chapter, with the most that it earns anywhere for its form and for coming early."""
    best_by_text: dict[str, tuple[Phrase, float]] = {}
    for index, sentence in enumerate(chapter):
        early_bonus = EARLY_BONUS * (1 - index / len(chapter)) ** 2
        for phrase in find_phrases(sentence.text, sentence.words, english):
            key = phrase.text.lower()
            bonus = phrase.form + early_bonus
            if key not in best_by_text or bonus > best_by_text[key][1]:
                best_by_text[key] = phrase, bonus
    return dict(best_by_text.values())


def _shortlist(bonuses: dict[Phrase, float], tf_idf: dict[str, float]) -> list[Phrase]:
    def promise(phrase: Phrase) -> float:
        salience = math.fsum(tf_idf[stem] for stem in phrase.stems) / math.sqrt(len(phrase.stems))
        return salience * math.exp(BONUS_EXPONENT * bonuses[phrase])

    return heapq.nlargest(MAX_CANDIDATES, bonuses, key=promise)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) + _EPSILON)


def _capitalized(text: str) -> str:
    """The text with a capital first letter, unless its first word has its own case, as "iPhone" does."""
    return text[0].upper() + text[1:] if text.split()[0].islower() else text
