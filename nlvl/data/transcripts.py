"""Finding a video's words: in subtitles beside it or inside it, or else by transcribing its sound."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from feature_extraction.errors import InputError
from feature_extraction.files import SETTLED_SECONDS
from feature_extraction.subtitle_tracks import find_subtitle_tracks, read_subtitle_track
from feature_extraction.transcript import Cue, Transcript
from feature_extraction.video import VideoFile
from nlvl.data.cues import whole_sentences
from nlvl.data.subtitles import cues_of_track, read_subtitles, subtitle_files

if TYPE_CHECKING:
    from feature_extraction.encoders.whisper import Transcriber

log = logging.getLogger(__name__)


class _Listing(NamedTuple):
    """A folder's subtitle files, and its time of modification when they were listed."""

    files: dict[str, Path]
    modified: float


class TranscriptFinder:
    """Finds the transcripts of video files, in units of about a sentence. It may be kept while the files change.

    Args:
        transcriber: For videos that have no subtitles. Without one, their sound is not used, even if it was
            transcribed before.
        use_disk_cache: False keeps what the transcriber hears out of the user's cache.
    """

    def __init__(self, transcriber: "Transcriber | None" = None, use_disk_cache: bool = True) -> None:
        self.transcriber = transcriber
        self.use_disk_cache = use_disk_cache
        self._listings: dict[Path, _Listing] = {}
        self._warnings: set[str] = set()

    @property
    def speech_model(self) -> str | None:
        """The name of the model that transcribes, or None if there is no transcriber."""
        return self.transcriber.source if self.transcriber else None

    def find(self, file: Path) -> Transcript | None:
        """Find a video's words. Subtitles that cannot be read are passed over with a warning.

        Args:
            file: The video.

        Returns:
            The first that has words of the subtitles beside it, those inside it and its speech. Failing that, a
            transcript with no cues if the transcriber listened, and None if there is no transcriber.

        Raises:
            InputError: If the video has to be transcribed, and it or the speech model cannot be read.
        """
        return self.beside(file) or self.inside(file) or self.spoken(file)

    def subtitle_file(self, file: Path) -> Path | None:
        """Find the subtitle file that lies beside a video, without reading it.

        Args:
            file: The video.

        Returns:
            Its path, if there is one.
        """
        return self._subtitle_files(file.absolute().parent).get(file.stem)

    def beside(self, file: Path) -> Transcript | None:
        """Read the subtitle file that lies beside a video.

        Args:
            file: The video.

        Returns:
            Its transcript, or None if there is no such file with words.
        """
        subtitles = self.subtitle_file(file)
        if subtitles is None:
            return None
        try:
            return _if_any_words(read_subtitles(subtitles), subtitles.name)
        except InputError as error:
            self._warn_once(f"{error}; these subtitles are not used")
            return None

    def inside(self, file: Path) -> Transcript | None:
        """Read the subtitles inside a video.

        Args:
            file: The video.

        Returns:
            The transcript of the best text track that has words, or None if there is none.
        """
        try:
            track_indices = find_subtitle_tracks(file)
            if not track_indices:
                return None
            video = VideoFile(file)
        except InputError:
            # Whoever reads the pictures reports a video that does not open.
            return None
        for index in track_indices:
            try:
                cues = cues_of_track(read_subtitle_track(video, index))
            except InputError:
                self._warn_once(f"{file}: subtitle track {index} is damaged, and is not used")
                continue
            if transcript := _if_any_words(cues, f"subtitle track {index}"):
                return transcript
        return None

    def spoken(self, file: Path) -> Transcript | None:
        """Transcribe a video's sound.

        Args:
            file: The video.

        Returns:
            What is said, which may be nothing, or None if there is no transcriber.

        Raises:
            InputError: If the video or the speech model cannot be read.
        """
        if self.transcriber is None:
            return None
        transcript = self.transcriber.transcribe(file, self.use_disk_cache)
        return Transcript(whole_sentences(transcript.cues), transcript.source)

    def _subtitle_files(self, folder: Path) -> dict[str, Path]:
        """List a folder's subtitle files, unless it is as it was when they were last listed."""
        try:
            modified = folder.stat().st_mtime
        except OSError:
            return {}
        listing = self._listings.get(folder)
        if listing is not None and listing.modified == modified:
            return listing.files
        # A folder that has only just changed may change again within one tick of a coarse clock.
        is_settled = abs(time.time() - modified) > SETTLED_SECONDS
        files = subtitle_files(folder, deep=False)
        if is_settled:
            self._listings[folder] = _Listing(files, modified)
        return files

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            log.warning("%s", message)


def _if_any_words(cues: Sequence[Cue], source: str) -> Transcript | None:
    sentences = whole_sentences(cues)
    return Transcript(sentences, source) if sentences else None
