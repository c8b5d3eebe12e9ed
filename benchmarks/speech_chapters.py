"""Scores untrained chapters of transcripts, beside an even split and the first words spoken.

python -m benchmarks.speech_chapters DATA [tuning|held-out]

DATA has `segments.jsonl`, annotations whose queries are the true titles, and `transcripts/`. Its videos are ordered by
the SHA-256 of their names: the first half is for tuning, and the second is held out.

Segments may overlap, repeat and leave gaps. Each distinct start is one true boundary and no end is one, so a gap
belongs to the chapter before it. Each distinct segment's title is compared with that of the chapter that overlaps it
most.
"""

import hashlib
import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from feature_extraction.encoders.hub import load_pretrained, load_tokenizer, model_folder
from feature_extraction.transcript import Cue
from nlvl.chapters.formats import Chapter
from nlvl.chapters.markers import headline, remove_markers
from nlvl.chapters.titles import topic_titles
from nlvl.data.annotations import read_annotations
from nlvl.data.cues import whole_sentences
from nlvl.data.records import Annotation, by_video
from nlvl.data.subtitles import transcripts_in
from nlvl.inference.chapterer import Chapterer
from nlvl.scoring.boundaries import even_split, score_starts, true_starts

# It only judges. The product ranks titles with another model.
JUDGE = "sentence-transformers/all-mpnet-base-v2"
METRICS = {"f1": "F1 within 5 s", "precision": "precision", "recall": "recall", "f1@2s": "F1@2s", "soda": "SODA"}
# Automatic captions are imitated by lines of this many words.
CAPTION_WORDS = 7


def half_of(videos: Sequence[str], half: str) -> list[str]:
    """Split videos by a hash of their names.

    Args:
        videos: All the names.
        half: "tuning" or "held-out".

    Returns:
        The names in that half.
    """
    ordered = sorted(videos, key=lambda name: hashlib.sha256(name.encode()).hexdigest())
    middle = len(ordered) // 2
    return {"tuning": ordered[:middle], "held-out": ordered[middle:]}[half]


def as_automatic_captions(cues: Sequence[Cue]) -> list[Cue]:
    """Imitate automatic captions: lower case, no punctuation, no pauses, and lines that ignore the sentences.

    Args:
        cues: A transcript. Each cue is taken to be spoken at an even pace.

    Returns:
        The lines.
    """
    words = []
    times: list[float] = []
    for cue in cues:
        cue_words = [word.strip('.,;:?!"').lower() for word in cue.text.split()]
        words += cue_words
        times.extend(np.linspace(cue.start, cue.end, len(cue_words), endpoint=False).tolist())
    edges = np.maximum.accumulate([*times[::CAPTION_WORDS], cues[-1].end]).tolist()
    lines = [" ".join(words[first : first + CAPTION_WORDS]) for first in range(0, len(words), CAPTION_WORDS)]
    return [Cue(start, end, line) for (start, end), line in zip(pairwise(edges), lines)]


def first_words(chapters: Sequence[Chapter], cues: Sequence[Cue]) -> list[Chapter]:
    """Title chapters by their first sentences, which is the baseline.

    Args:
        chapters: Only their times are used.
        cues: The transcript. A cue belongs to the chapter in which its middle lies.

    Returns:
        The chapters with their new titles.
    """
    speech = remove_markers(cues)
    retitled = []
    for start, end, _ in chapters:
        texts = [cue.text for cue in speech if start <= (cue.start + cue.end) / 2 < end]
        retitled.append(Chapter(start, end, headline(" ".join(texts))))
    return retitled


def _true_chapters(chapterer: Chapterer, segments: Sequence[Annotation], cues: Sequence[Cue]) -> list[Chapter]:
    """The true boundaries, with our titles."""
    sentences = whole_sentences(cues)
    embed = chapterer.sentence_encoder.embed
    starts = true_starts(segments).tolist()
    titles = topic_titles(sentences, embed([sentence.text for sentence in sentences]), starts, embed)
    spans = pairwise([0.0, *starts, segments[0].duration or cues[-1].end])
    return [Chapter(start, end, title) for (start, end), title in zip(spans, titles)]


class _Judge:
    """Compares titles by the cosine of their mean hidden states."""

    def __init__(self) -> None:
        folder = model_folder(JUDGE)
        self._tokenizer = load_tokenizer(folder)
        self._model = load_pretrained("AutoModel", folder).eval()
        self._vectors: dict[str, torch.Tensor] = {}

    def mean_cosine(self, segments: Sequence[Annotation], chapters: dict[str, list[Chapter]]) -> float:
        """The mean over distinct segments of the cosine between the true title and its chapter's."""
        distinct = {(segment.video, span, segment.query) for segment in segments for span in segment.usable_spans}
        cosines = []
        for video, (start, end), title in sorted(distinct):
            overlaps = [min(end, chapter.end) - max(start, chapter.start) for chapter in chapters[video]]
            found = chapters[video][np.argmax(overlaps)]
            cosines.append(float(self._vector(title) @ self._vector(found.title)))
        return float(np.mean(cosines))

    @torch.inference_mode()
    def _vector(self, text: str) -> torch.Tensor:
        if text not in self._vectors:
            states = self._model(**self._tokenizer(text, return_tensors="pt")).last_hidden_state
            self._vectors[text] = F.normalize(states[0].mean(dim=0), dim=0)
        return self._vectors[text]


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |")


def _print_boundaries(name: str, segments: Sequence[Annotation], starts: dict[str, np.ndarray]) -> None:
    scores = score_starts(segments, starts)
    low, high = scores.intervals["f1"]
    num_chapters = np.mean([np.count_nonzero(times) + 1 for times in starts.values()])
    cells = [f"{scores.values[metric]:.1f}" for metric in METRICS]
    _print_row(name, *cells, f"{low:.1f} to {high:.1f}", f"{num_chapters:.1f}")


def _starts(chapters: dict[str, list[Chapter]]) -> dict[str, np.ndarray]:
    return {video: np.array([chapter.start for chapter in found]) for video, found in chapters.items()}


def main(root: Path, half: str = "held-out") -> None:
    """Print a table of boundaries and a table of titles.

    Args:
        root: The data set.
        half: "tuning" or "held-out".
    """
    all_videos = by_video(read_annotations(root / "segments.jsonl"))
    videos = {name: all_videos[name] for name in half_of(list(all_videos), half)}
    segments = [segment for video_segments in videos.values() for segment in video_segments]
    transcripts = transcripts_in(root / "transcripts", videos)
    captions = {name: as_automatic_captions(cues) for name, cues in transcripts.items()}

    chapterer = Chapterer.load()

    def chapters_of(cues_by_video: dict[str, list[Cue]]) -> dict[str, list[Chapter]]:
        return {
            name: chapterer.speech_chapters(cues, videos[name][0].duration, use_disk_cache=False)
            for name, cues in cues_by_video.items()
        }

    found = chapters_of(transcripts)
    found_in_captions = chapters_of(captions)
    true_chapters = {name: _true_chapters(chapterer, videos[name], cues) for name, cues in transcripts.items()}

    print(f"`{root.name}`, {half} half: {len(videos)} videos, {len(segments)} segments\n")
    _print_row("boundaries", *METRICS.values(), "95% interval of F1", "chapters a video")
    _print_row(*["---"] * (len(METRICS) + 3))
    _print_boundaries("even split, told the number", segments, even_split(segments))
    _print_boundaries("untrained", segments, _starts(found))
    _print_boundaries("untrained, imitated automatic captions", segments, _starts(found_in_captions))

    judge = _Judge()
    print()
    _print_row("cosine with the true title", "first words", "topic")
    _print_row(*["---"] * 3)
    for name, chapters, speech in (
        ("true boundaries", true_chapters, transcripts),
        ("untrained boundaries", found, transcripts),
        ("the same, imitated automatic captions", found_in_captions, captions),
    ):
        baseline = {video: first_words(chapters[video], speech[video]) for video in videos}
        _print_row(name, *(f"{judge.mean_cosine(segments, titled):.3f}" for titled in (baseline, chapters)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
