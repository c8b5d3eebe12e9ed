"""The videos that the web page was given, each known only to the visitor who gave it."""

import secrets
import shutil
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from feature_extraction.errors import InputError
from feature_extraction.sources import Source
from feature_extraction.writing import cut, plays_in_browsers
from nlvl.chapters.formats import Chapter
from nlvl.inference.chapterer import Chapterer
from nlvl.inference.localizer import Localizer
from nlvl.inference.outputs import Moments, Video

MOST_VIDEOS, IDLE_SECONDS, PLAYER_SIDE, MOMENTS = 16, 4 * 3600, 960, 5
# Visitors take turns at the encoder, this many clips at a time.
CLIPS_PER_TURN = 32


class Turns:
    """A lock that its holder cannot take straight back while another waits, so no long video holds up the rest."""

    def __init__(self) -> None:
        self._gate, self._lock = threading.Lock(), threading.Lock()

    def __enter__(self) -> None:
        with self._gate:
            self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


@dataclass
class Upload:
    """One video. Its clips are kept in memory alone, so nothing of it outlives its folder."""

    folder: Path
    name: str
    localizer: Localizer
    chapterer: Chapterer
    turns: Turns
    used: float = field(default_factory=time.monotonic)
    playable: tuple[Path, str] | None = None  # with its media type
    chapters: list[Chapter] | None = None
    error: str | None = None
    ahead: bool = False  # whether to encode every clip before it is asked for
    progress: tuple[int, int] = (0, 0)
    _encoded: int = 0
    _in_order: bool = False  # whether the clips being encoded are the next of all, or a search's own
    _whole: Video | None = None
    _worker: threading.Thread | None = None

    @property
    def file(self) -> Path:
        return self.folder / "upload"

    @property
    def working(self) -> bool:
        return bool(self._worker and self._worker.is_alive())

    def explain(self, error: Exception) -> str:
        return str(error).replace(str(self.file), self.name)

    def open(self) -> None:
        self.source: Source = self.localizer.open(self.file, self._watch, keep=False)
        if kind := plays_in_browsers(self.file):
            self.playable = self.file, kind
        else:
            self._in_background(self._convert)

    def _watch(self, done: int, total: int) -> None:
        if not self.folder.exists():
            raise InputError("this video is no longer here; upload it again")
        self.progress = (self._encoded + done, self.source.num_clips) if self._in_order else (done, total)

    def _in_background(self, work: Callable[[], object]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except (InputError, OSError) as error:
                self.error, self.progress = self.explain(error), (0, 0)

        (thread := threading.Thread(target=guarded, daemon=True)).start()
        return thread

    def _convert(self) -> None:
        cut(self.file, self.folder / "playable.mp4", longest_side=PLAYER_SIDE)
        self.playable = self.folder / "playable.mp4", "video/mp4"

    def encode_ahead(self, wanted: bool) -> None:
        self.ahead = wanted
        if wanted and not self.working:
            self._worker = self._in_background(lambda: self._encode(lambda: self.ahead))

    def _encode(self, wanted: Callable[[], bool]) -> None:
        count = self.source.num_clips
        while self._whole is None and wanted():
            with self.turns:
                self.progress, self._in_order = (self._encoded, count), True
                try:
                    if self._encoded < count:
                        last = min(count, self._encoded + CLIPS_PER_TURN)
                        self.source.fetch(np.arange(self._encoded, last))
                        self._encoded = last
                    elif self._whole is None:
                        self.chapters, self._whole = (
                            self.chapterer.chapters(self.source),
                            self.localizer.whole(self.source),
                        )
                finally:
                    self._in_order = False
        self.progress = 0, 0

    def locate(self, query: str, budget: float | None) -> Moments:
        if budget is None:
            self._encode(self.file.exists)
        with self.turns:
            return self.localizer.locate(self._whole or self.source, query, MOMENTS, budget=budget)

    def discard(self) -> None:
        self.ahead = False
        shutil.rmtree(self.folder, ignore_errors=True)


class Uploads:
    """A visitor has one video at a time."""

    def __init__(self, folder: Path, localizer: Localizer, chapterer: Chapterer) -> None:
        self._folder, self._shared = folder, (localizer, chapterer, Turns())
        self._held: dict[str, Upload] = {}

    def begin(self, visitor: str, name: str) -> Upload:
        for other, upload in list(self._held.items()):
            if other == visitor or time.monotonic() - upload.used > IDLE_SECONDS:
                self.drop(other, upload)
        if len(self._held) >= MOST_VIDEOS:
            raise InputError(f"the server already holds {MOST_VIDEOS} visitors' videos; try again later")
        (folder := self._folder / secrets.token_hex(16)).mkdir()
        self._held[visitor] = Upload(folder, name, *self._shared)
        return self._held[visitor]

    def drop(self, visitor: str, upload: Upload) -> None:
        upload.discard()
        if self._held.get(visitor) is upload:
            del self._held[visitor]

    def clear(self) -> None:
        for visitor, upload in list(self._held.items()):
            self.drop(visitor, upload)

    def find(self, visitor: str, name: str) -> Upload | None:
        if (upload := self._held.get(visitor)) is None or upload.folder.name != name:
            return None
        upload.used = time.monotonic()
        return upload
