"""METEOR, BLEU and CIDEr of one caption against one true sentence for each moment, times 100."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np

from nlvl.data.queries import words
from nlvl.data.records import Annotation
from nlvl.scoring.metrics import Scores, resampled, summarize

IMPLEMENTATIONS = {
    "meteor": "NLTK's, on exact and stemmed words; not the Java METEOR 1.5 of the papers",
    "bleu": "sacreBLEU's corpus BLEU-4, on lower-case words",
    "cider": "CIDEr-D, nlvl's own",
}
ORDERS, LENGTH_SIGMA = 4, 6.0


def tokens(sentence: str) -> list[str]:
    return [word for word in words(sentence) if word[0].isalnum()]


def cider(captions: Sequence[list[str]], truths: Sequence[list[str]]) -> np.ndarray:
    """CIDEr-D (Vedantam et al., 2015) of each caption, with document frequencies from `truths`."""
    scores = np.zeros(len(captions))
    for order in range(1, ORDERS + 1):
        ours, theirs = (
            [Counter(zip(*(one[at:] for at in range(order)))) for one in side] for side in (captions, truths)
        )
        documents = Counter(gram for grams in theirs for gram in grams)
        for at, pair in enumerate(zip(ours, theirs)):
            found, true = (
                {g: n * math.log(len(truths) / max(1, documents[g])) for g, n in one.items()} for one in pair
            )
            shared = sum(min(weight, true[gram]) * true[gram] for gram, weight in found.items() if gram in true)
            scores[at] += shared / (math.hypot(*found.values()) * math.hypot(*true.values()) or 1)
    surplus = np.array([len(caption) - len(truth) for caption, truth in zip(captions, truths)])
    return 10 * scores / ORDERS * np.exp(-(surplus**2) / (2 * LENGTH_SIGMA**2))


def score_captions(rows: Sequence[Annotation], captions: Mapping[str, str], *, intervals: bool = True) -> Scores:
    from nltk.stem import PorterStemmer
    from nltk.translate.meteor_score import single_meteor_score
    from sacrebleu import BLEU

    ours, theirs = [tokens(captions.get(row.qid, "")) for row in rows], [tokens(row.query) for row in rows]
    # WordNet is a separate download, so synonyms earn nothing.
    matching = {
        "stemmer": SimpleNamespace(stem=cache(PorterStemmer().stem)),
        "wordnet": SimpleNamespace(synsets=lambda _: []),
    }
    meteor = np.array([single_meteor_score(truth, caption, **matching) for caption, truth in zip(ours, theirs)])
    videos, scorer = [row.video for row in rows], BLEU(tokenize="none", effective_order=True)
    scores = summarize({"meteor": 100 * meteor, "cider": 100 * cider(ours, theirs)}, videos, len(captions), intervals)
    each = (scorer.sentence_score(" ".join(caption), [" ".join(truth)]) for caption, truth in zip(ours, theirs))
    counts = np.array([[*one.counts, *one.totals, one.sys_len, one.ref_len] for one in each])

    def bleu(sums: np.ndarray) -> float:
        *grams, ours, theirs = sums.round().astype(int).tolist()
        return BLEU.compute_bleu(grams[:ORDERS], grams[ORDERS:], ours, theirs, "exp").score

    spread = (
        np.percentile([bleu(sums) for sums in resampled(counts.T, videos)], [2.5, 97.5]).tolist() if intervals else None
    )
    return replace(
        scores,
        values=scores.values | {"bleu": bleu(counts.sum(axis=0))},
        intervals=scores.intervals | ({"bleu": (spread[0], spread[1])} if spread else {}),
    )
