"""The videos that some paths hold: video files, files of features, folders of videos, or a store."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from feature_extraction.containers import open_video
from feature_extraction.errors import DamageError, InputError, join_names
from feature_extraction.features import Features
from feature_extraction.files import video_key
from feature_extraction.folders import find_videos, scan_folder
from feature_extraction.names import NameIndex
from feature_extraction.released import is_array_file
from feature_extraction.sources import ClipSource
from feature_extraction.store import Store, is_store
from nlvl.data.subtitles import is_subtitle_file
from nlvl.inference.outputs import Video
from nlvl.inference.video_loader import VideoLoader

log = logging.getLogger(__name__)


class NamedVideo(NamedTuple):
    """One name of a video. Nothing is read until one of the two functions is called.

    Attributes:
        open: Gives the video.
        key: Gives a key of its content, which is the same under each of its names.
    """

    open: Callable[[], Video | ClipSource]
    key: Callable[[], str]


@dataclass
class Collection:
    """Videos to search.

    Attributes:
        videos: By name.
        names: Resolves what a user types to those names.
        faults: Why other videos may be missing.
    """

    videos: dict[str, NamedVideo]
    names: NameIndex
    faults: list[str] = field(default_factory=list)

    def pick(self, name: str | None, where: Path) -> "Collection":
        """Narrow down to one video.

        Args:
            name: As the user typed it, or None if there should be only one.
            where: The collection's path, for the message.

        Returns:
            A collection of just that video.

        Raises:
            InputError: If the name means no video, or several.
        """
        matches = self.names.matches(name) if name else list(self.videos)
        if len({self.videos[match].key() for match in matches}) != 1:
            raise InputError(f"{where}: name one of its videos with --video: {join_names(matches or self.videos)}")
        return Collection({matches[0]: self.videos[matches[0]]}, self.names)


def _is_feature_set(path: Path) -> bool:
    """Whether it is a store, a folder of arrays or an HDF5 file."""
    if path.is_dir():
        return is_store(path) or not scan_folder(path).files
    return path.suffix.lower() in (".h5", ".hdf5")


def require_searchable(paths: Sequence[Path], zero_shot: bool) -> None:
    """Check, before a model is loaded or downloaded, that there is something which it could search.

    Args:
        paths: What the user named.
        zero_shot: Whether there is no trained model, so that features must say which encoder made them.

    Raises:
        InputError: If there is not.
    """
    for path in paths:
        is_set = _is_feature_set(path)
        holds_features = is_set or is_array_file(path)
        if is_set and path.is_dir() and not any(path.iterdir()):
            raise InputError(f"{path}: holds no videos and no features")
        if is_set and len(paths) > 1:
            raise InputError(f"{path}: holds no video files; a store or a set of features is searched on its own")
        if zero_shot and holds_features and not is_store(path):
            raise InputError(f"{path}: is no video, folder of videos or store; other features need --model RUN")
        if len(paths) == 1 and not (holds_features or path.is_dir() or is_subtitle_file(path)):
            with open_video(path):
                pass


def collect(
    loader: VideoLoader,
    paths: Sequence[Path],
    duration: float | None = None,
    trust: bool = False,
    transcript: Path | None = None,
) -> Collection:
    """List the videos of some files and folders, or of one set of features.

    Args:
        loader: The model's.
        paths: What the user named.
        duration: In seconds, for one file of features.
        trust: Take features to be of the kind and rate that the model was trained on, without checking.
        transcript: The subtitles of one video file, in place of any that would be found.

    Returns:
        The videos, not yet opened.

    Raises:
        InputError: If one duration or transcript is given for several files.
    """
    if transcript and (len(paths) > 1 or paths[0].is_dir() or _is_feature_set(paths[0])):
        raise InputError("--transcript has the words of one video; name one file")
    if len(paths) == 1 and _is_feature_set(paths[0]):
        return _collect_feature_set(loader, paths[0], trust)
    scan = find_videos(paths)
    scan.report_omissions()
    array_files = [file for file in scan.files.values() if is_array_file(file)]
    if duration and len(array_files) > 1:
        raise InputError("--duration is the length of one video; name one file of features")
    videos = {}
    for name, file in _subtitled_first(scan.files, loader):
        opener: Callable[[], Video | ClipSource] = partial(loader.open, file, transcript=transcript)
        if is_array_file(file) or is_subtitle_file(file):
            opener = partial(loader.encode, file, duration, trust, transcript)
        videos[name] = NamedVideo(opener, partial(video_key, file))
    return Collection(videos, scan.names, list(scan.unreadable.values()))


def _subtitled_first(files: Mapping[str, Path], loader: VideoLoader) -> list[tuple[str, Path]]:
    """Of several copies of a video only the first is searched, so one that has subtitles beside it must be first."""
    if loader.transcripts is None:
        return list(files.items())
    finder = loader.transcripts.finder
    return sorted(files.items(), key=lambda named: finder.subtitle_file(named[1]) is None)


def _collect_feature_set(loader: VideoLoader, path: Path, trust: bool) -> Collection:
    features = Features(path)
    if not loader.takes_only_words_of(features):
        loader.record.require_same_provenance(features.provenance, str(path))
    (stream,) = features.streams
    key_of = stream.key if isinstance(stream, Store) else str
    videos = {
        name: NamedVideo(partial(_open_stored, loader, features, name, trust), partial(key_of, name))
        for name in sorted(stream.names())
    }
    if isinstance(stream, Store) and not features.faults:
        for shard in sorted(stream.catalog.unreadable):
            log.warning("%s is damaged; delete it once its videos have been extracted again", path / shard)
    return Collection(videos, features.names[0], features.faults)


def _open_stored(loader: VideoLoader, features: Features, name: str, trust: bool) -> Video | ClipSource:
    """A stored video, or its file if its features are damaged and the model can encode it again."""
    try:
        return loader.encode_from(features, name, trust=trust)
    except DamageError as error:
        file = features.file(name) if loader.record.has_same_provenance(features.provenance) else None
        if file is None:
            raise
        log.warning("%s. Until then it is searched from its file", error)
        return loader.open(file)
