"""Asking about whatever some paths hold: video files, files of features, folders of videos, or a store."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from feature_extraction.errors import DamageError, InputError, VideoError, join_names
from feature_extraction.features import Features
from feature_extraction.files import video_key
from feature_extraction.folders import find_videos, scan_folder
from feature_extraction.names import Names
from feature_extraction.released import is_array_file
from feature_extraction.sources import Source
from feature_extraction.store import Store, is_store
from feature_extraction.video import open_video
from nlvl.data.amount import Amount
from nlvl.data.queries import validate_query
from nlvl.inference.localizer import DISTINCT_OVERLAP, Localizer
from nlvl.inference.outputs import Answer, Video
from nlvl.inference.video_loader import Reader

log = logging.getLogger(__name__)

ROWS_AT_A_TIME = 20_000


class Item(NamedTuple):
    """One name of a video."""

    open: Callable[[], Video | Source]
    key: Callable[[], str]  # the same for every name of the video


@dataclass
class Collection:
    """Videos by name."""

    items: dict[str, Item]
    names: Names
    faults: list[str] = field(default_factory=list)  # why others may be missing

    def pick(self, name: str | None, where: Path) -> "Collection":
        """Just the video that `name` means, or the only one."""
        chosen = self.names.matches(name) if name else list(self.items)
        if len({self.items[one].key() for one in chosen}) != 1:
            raise InputError(f"{where}: name one of its videos with --video: {join_names(chosen or self.items)}")
        return Collection({chosen[0]: self.items[chosen[0]]}, self.names)


class Hit(NamedTuple):
    video: str
    start: float
    end: float
    score: float
    answer: Answer
    copies: list[str]  # the video's other names

    @property
    def offline(self) -> bool:
        """Whether the file that was indexed is absent now, or has changed."""
        return self.answer.origin is not None and self.answer.file is None

    def to_json(self) -> dict[str, Any]:
        moment = {"video": self.video, "start": self.start, "end": self.end, "score": self.score}
        return moment | {"offline": self.offline, "copies": self.copies}


@dataclass
class Found:
    """One query's best moments across all videos."""

    query: str
    hits: list[Hit] = field(default_factory=list)
    clips_encoded: int = 0
    clips_total: int = 0

    def to_json(self) -> dict[str, Any]:
        return {
            "query": self.query,
            "moments": [hit.to_json() for hit in self.hits],
            "clips_encoded": self.clips_encoded,
            "clips_total": self.clips_total,
        }


def holds_features(path: Path) -> bool:
    """Whether it is a store or some other set of features."""
    if path.is_dir():
        return is_store(path) or not scan_folder(path).files
    return path.suffix.lower() in (".h5", ".hdf5")


def require_searchable(paths: Sequence[Path], zero_shot: bool) -> None:
    """Stop, before a model is loaded or downloaded, if the paths hold nothing that it could search."""
    for path in paths:
        is_set = holds_features(path)
        if is_set and path.is_dir() and not any(path.iterdir()):
            raise InputError(f"{path}: holds no videos and no features")
        if is_set and len(paths) > 1:
            raise InputError(f"{path}: holds no video files; a store or a set of features is searched on its own")
        if zero_shot and (is_set or is_array_file(path)) and not is_store(path):
            raise InputError(f"{path}: is no video, folder of videos or store; other features need --model RUN")
        if len(paths) == 1 and not (is_set or is_array_file(path) or path.is_dir()):
            with open_video(path):
                pass


def collect(reader: Reader, paths: Sequence[Path], duration: float | None = None, trust: bool = False) -> Collection:
    """The videos of some files and folders, or of one set of features. See `Reader.encode` for the other arguments."""
    if len(paths) == 1 and holds_features(paths[0]):
        return _collect_features(reader, paths[0], trust)
    scan = find_videos(paths)
    scan.report_omissions()
    if duration and sum(map(is_array_file, scan.files.values())) > 1:
        raise InputError("--duration is the length of one video; name one file of features")
    items = {}
    for name, file in scan.files.items():
        opener = partial(reader.encode, file, duration, trust) if is_array_file(file) else partial(reader.open, file)
        items[name] = Item(opener, partial(video_key, file))
    return Collection(items, scan.names, list(scan.unreadable.values()))


def _collect_features(reader: Reader, path: Path, trust: bool) -> Collection:
    features = Features(path)
    reader.record.require(features.provenance, str(path))
    (stream,) = features.streams

    def open_stored(name: str) -> Video | Source:
        try:
            return reader.encode_from(features, name, trust=trust)
        except DamageError as error:
            if not (reader.record.vouches_for(features.provenance) and (file := features.file(name))):
                raise
            log.warning("%s. Until then it is searched from its file", error)
            return reader.open(file)

    key = stream.key if isinstance(stream, Store) else str
    items = {name: Item(partial(open_stored, name), partial(key, name)) for name in sorted(stream.names())}
    if isinstance(stream, Store) and not features.faults:
        for shard in sorted(stream.catalog.unreadable):
            log.warning("%s is damaged; delete it once its videos have been extracted again", path / shard)
    return Collection(items, features.names[0], features.faults)


def locate_all(
    localizer: Localizer,
    videos: Collection,
    queries: Sequence[str],
    top_k: int = 1,
    threshold: float | None = None,
    policy: str | None = None,
    budget: Amount | None = None,
) -> tuple[list[Found], list[str]]:
    """What was found for each query, and why any video could not be searched. A budget holds for each video."""
    lowest = localizer.threshold if threshold is None else threshold
    options: dict[str, Any] = {"policy": policy, "budget": budget, "overlap": DISTINCT_OVERLAP}
    # A fault in a query or an option shows before any video is encoded.
    localizer.answer_many([], top_k, **options)
    for query in queries:
        validate_query(query)
    if len(videos.items) > 1 and not localizer.model.network.compares_videos:
        raise InputError(
            f"a {localizer.model.settings.name} model scores moments within one video, so it cannot rank several. "
            "Name one file, or one video with --video NAME; or search with a vslnet_plus model or none"
        )
    localizer.model.text.tokens(queries)
    failures = list(videos.faults)
    names_of: dict[str, list[str]] = {}  # by key; a video is searched under its first name

    @contextmanager
    def carrying_on() -> Iterator[None]:
        try:
            yield
        except VideoError as error:
            if len(videos.items) == 1:
                raise
            failures.append(str(error))

    def answered() -> Iterator[tuple[list[str], Iterable[Answer]]]:
        opened: list[tuple[list[str], Video]] = []
        rows = 0
        hidden = True if len(videos.items) == 1 else None
        items = tqdm(videos.items.items(), "Videos", unit="video", delay=2, leave=False, disable=hidden)
        for at, (name, item) in enumerate(items, 1):
            with carrying_on():
                names = names_of.setdefault(item.key(), [])
                names.append(name)
                if len(names) == 1 and budget is None:
                    opened.append((names, localizer.whole(item.open())))
                    rows += len(opened[-1][1].features)
                elif len(names) == 1:
                    yield names, list(localizer.answer_many([(item.open(), queries)], top_k, **options))
            # Videos of one length share a pass through the network, so many are opened at a time.
            if at == len(videos.items) or rows > ROWS_AT_A_TIME:
                opened.sort(key=lambda pair: len(pair[1].features))
                answers = localizer.answer_many(((video, queries) for _, video in opened), top_k, **options)
                yield from ((own, islice(answers, len(queries))) for own, _ in opened)
                rows = 0
                opened = []

    results = [Found(query) for query in queries]
    for names, answers in answered():
        for answer, result in zip(answers, results):
            hits = (Hit(names[0], *moment, answer, names) for moment in answer.moments if moment.score >= lowest)
            result.hits = sorted([*result.hits, *hits], key=lambda hit: (-hit.score, hit.video))[:top_k]
            result.clips_encoded += answer.clips_encoded
            result.clips_total += answer.clips_total
    for result in results:
        result.hits = [_under_present_name(hit) for hit in result.hits]
    return results, failures


def _under_present_name(hit: Hit) -> Hit:
    """From a hit that has all its video's names as `copies`. One whose file is there comes first."""
    file = hit.answer.file if len(hit.copies) > 1 else None
    name = next((name for name in hit.copies if file and file.as_posix().endswith(f"/{name}")), hit.video)
    return hit._replace(video=name, copies=[other for other in hit.copies if other != name])
