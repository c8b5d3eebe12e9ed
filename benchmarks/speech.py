"""Measures Whisper models as `--speech` runs them: their words, their times, what they invent, and their speed.

python -m benchmarks.speech DATA [MODEL...]

DATA has a subfolder of videos for each kind of sound. What is truly said in a video is in a subtitle file beside it,
with a cue for each sentence. A video without one has no speech, and every word that is heard in it is invented.
"""

import re
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
from nltk import edit_distance

from benchmarks.tables import markdown_table
from feature_extraction.encoders.whisper import DEFAULT_SPEECH_MODEL, Transcriber
from feature_extraction.folders import scan_folder
from feature_extraction.transcript import Cue
from feature_extraction.video import VideoFile
from nlvl.data.subtitles import read_subtitles, subtitles_beside

HEADER = ["model", "sound", "minutes", "WER %", "timing error, median / 95% (s)", "invented words", "s per minute"]
SECONDS_PER_MINUTE = 60


@dataclass
class _Totals:
    """The sums over one kind of sound."""

    minutes: float = 0.0
    seconds_taken: float = 0.0
    true_words: int = 0
    word_errors: int = 0
    invented_words: int = 0
    timing_errors: list[float] = field(default_factory=list)

    def cells(self) -> list[str]:
        """Write the cells that follow the model and the kind of sound."""
        error_rate = f"{100 * self.word_errors / self.true_words:.1f}" if self.true_words else ""
        timing = "{:.2f} / {:.2f}".format(*np.percentile(self.timing_errors, [50, 95])) if self.timing_errors else ""
        invented = "" if self.true_words else str(self.invented_words)
        return [f"{self.minutes:.1f}", error_rate, timing, invented, f"{self.seconds_taken / self.minutes:.1f}"]


def _words(cues: Sequence[Cue]) -> tuple[list[str], dict[int, float], dict[int, float]]:
    """List the words without case or punctuation, and the cues' starts and ends by their first and last words."""
    words: list[str] = []
    starts = {}
    ends = {}
    for cue in cues:
        starts[len(words)] = cue.start
        words += re.findall(r"\w+", cue.text.lower())
        ends[len(words) - 1] = cue.end
    return words, starts, ends


def _timing_errors(truth: Sequence[Cue], heard: Sequence[Cue]) -> list[float]:
    """Measure how far off a cue's start or end is, wherever it is at the same word as a true one."""
    true_words, *true_edges = _words(truth)
    heard_words, *heard_edges = _words(heard)
    errors = []
    for block in SequenceMatcher(a=true_words, b=heard_words, autojunk=False).get_matching_blocks():
        for offset in range(block.size):
            for true_times, heard_times in zip(true_edges, heard_edges):
                if block.a + offset in true_times and block.b + offset in heard_times:
                    errors.append(abs(true_times[block.a + offset] - heard_times[block.b + offset]))
    return errors


def _measure(transcriber: Transcriber, videos: Sequence[Path]) -> _Totals:
    totals = _Totals()
    for video in videos:
        began = time.process_time()
        heard = transcriber.transcribe(video, use_disk_cache=False).cues
        totals.seconds_taken += time.process_time() - began
        totals.minutes += VideoFile(video).duration / SECONDS_PER_MINUTE
        heard_words = _words(heard)[0]
        subtitles = subtitles_beside(video)
        if subtitles is None:
            totals.invented_words += len(heard_words)
            continue
        truth = read_subtitles(subtitles)
        true_words = _words(truth)[0]
        totals.true_words += len(true_words)
        totals.word_errors += edit_distance(true_words, heard_words)
        totals.timing_errors += _timing_errors(truth, heard)
    return totals


def main(data: str, *models: str) -> None:
    """Print the table. Its seconds are the processor's, summed over threads, and leave out loading the model.

    Args:
        data: The folder of data.
        *models: Hub names or folders. By default, the default model.
    """
    folders = sorted(folder for folder in Path(data).iterdir() if folder.is_dir())
    videos_by_kind = {folder.name: list(scan_folder(folder).files.values()) for folder in folders}
    spoken = [video for videos in videos_by_kind.values() for video in videos if subtitles_beside(video)]
    rows = []
    for model in models or [DEFAULT_SPEECH_MODEL]:
        transcriber = Transcriber(model)
        if spoken:
            # This loads the model.
            transcriber.transcribe(min(spoken, key=lambda video: video.stat().st_size), use_disk_cache=False)
        rows += [[model, kind, *_measure(transcriber, videos).cells()] for kind, videos in videos_by_kind.items()]
    print(markdown_table(HEADER, rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
