"""From a video to its words, ready to be searched."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Self

from feature_extraction.encoders.protocol import EncoderOptions
from feature_extraction.encoders.transcript import TranscriptEncoder
from feature_extraction.encoders.whisper import DEFAULT_SPEECH_MODEL, Transcriber
from feature_extraction.sources import CachedVideo, ClipSource, InMemoryFeatures
from feature_extraction.transcript import Cue, Transcript
from feature_extraction.transcript_files import NO_WORDS
from nlvl.data.cues import whole_sentences
from nlvl.data.subtitles import read_subtitles
from nlvl.data.transcripts import TranscriptFinder

# An SRT or WebVTT file, or its cues.
AnyTranscript = str | Path | Sequence[Cue] | Transcript


def as_transcript(given: AnyTranscript) -> Transcript:
    """Take a transcript that the user named.

    Args:
        given: In any form.

    Returns:
        It, in units of about a sentence.

    Raises:
        InputError: If it is a file that cannot be read.
    """
    if isinstance(given, Transcript):
        return given
    if isinstance(given, str | Path):
        return Transcript(whole_sentences(read_subtitles(Path(given))), Path(given).name)
    return Transcript(whole_sentences(sorted(Cue(*cue) for cue in given)), "the given cues")


@dataclass(eq=False)
class TranscriptLoader:
    """Finds videos' words in their store or their files, and encodes them.

    Attributes:
        encoder: Gives the encoder of words. It is not called until some video has any.
        finder: Looks beside and inside a video file, and may transcribe it.
    """

    encoder: Callable[[], TranscriptEncoder]
    finder: TranscriptFinder = field(default_factory=TranscriptFinder)

    @classmethod
    def on(cls, device: str | None) -> Self:
        """Make a loader with the default sentence encoder, which does not transcribe.

        Args:
            device: Where to run. By default a GPU, if there is one.

        Returns:
            The loader.
        """
        return cls(cache(partial(TranscriptEncoder, EncoderOptions(device=device))))

    def transcribe_with(self, speech: bool | str, device: str | None) -> None:
        """Say whether videos that have no subtitles are to be transcribed.

        Args:
            speech: True for the default Whisper model, or another's hub name or folder.
            device: Where it is to run.
        """
        source = speech if isinstance(speech, str) else DEFAULT_SPEECH_MODEL
        self.finder = TranscriptFinder(Transcriber(source, device) if speech else None)

    def load(self, source: ClipSource) -> Transcript:
        """Get a video's words. An open file is read only the first time.

        Args:
            source: The video.

        Returns:
            The transcript, with its vectors. If nothing was found, and nobody listened, it is `NO_WORDS`.

        Raises:
            InputError: If the video has to be transcribed and cannot be.
        """
        if not isinstance(source, CachedVideo):
            assert isinstance(source, InMemoryFeatures)
            return self.with_vectors(self._stored_or_found(source))
        words = source.transcript
        if words is None or self._has_yet_to_listen(words):
            words = self.find(source.file, source.use_disk_cache)
        source.transcript = self.with_vectors(words, source.use_disk_cache)
        return source.transcript

    def find(self, file: Path, use_disk_cache: bool = True) -> Transcript:
        """Look for the words of a video file.

        Args:
            file: The video.
            use_disk_cache: False leaves no trace of them on the disk.

        Returns:
            The transcript, without vectors, or `NO_WORDS`.
        """
        finder = self.finder if use_disk_cache else TranscriptFinder(self.finder.transcriber, use_disk_cache=False)
        return finder.find(file) or NO_WORDS

    def with_vectors(self, transcript: Transcript, use_disk_cache: bool = True) -> Transcript:
        """Encode a transcript's cues, unless that has been done.

        Args:
            transcript: Any.
            use_disk_cache: False leaves no trace of it on the disk.

        Returns:
            The transcript, with a vector for each cue.
        """
        if not transcript.cues:
            return transcript
        return self.encoder().sentences.encode_transcript(transcript, use_disk_cache)

    def _stored_or_found(self, source: InMemoryFeatures) -> Transcript:
        stored = source.transcript
        if stored is not None and not self._has_yet_to_listen(stored):
            return stored
        file = source.origin.find() if source.origin else None
        return self.find(file) if file else NO_WORDS

    def _has_yet_to_listen(self, transcript: Transcript) -> bool:
        return transcript == NO_WORDS and self.finder.transcriber is not None
