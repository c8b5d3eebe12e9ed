"""Asking about whatever a path holds: a video file, a file of features, a folder of videos, or a store."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from feature_extraction.errors import InputError
from feature_extraction.extract import find_videos, videos_in
from feature_extraction.features import Features
from feature_extraction.released import ARRAY_SUFFIXES
from feature_extraction.sources import Source
from feature_extraction.store import is_store
from feature_extraction.video import open_video
from nlvl.data.amount import Amount
from nlvl.data.records import query_fault
from nlvl.localizer import DISTINCT_OVERLAP, Localizer
from nlvl.reading import Reader
from nlvl.results import Answer, Video

Opener = Callable[[], Video | Source]
ROWS_AT_A_TIME = 20_000


class Hit(NamedTuple):
    video: str
    start: float
    end: float
    score: float
    answer: Answer


@dataclass
class Found:
    """One query's best moments across all videos."""

    query: str
    hits: list[Hit] = field(default_factory=list)
    clips_encoded: int = 0
    clips_total: int = 0

    def to_json(self) -> dict[str, Any]:
        moments = [dict(zip(Hit._fields, hit[:4])) for hit in self.hits]
        return {
            "query": self.query,
            "moments": moments,
            "clips_encoded": self.clips_encoded,
            "clips_total": self.clips_total,
        }


def holds_features(path: Path) -> bool:
    """Whether it is a store or some other set of features."""
    return is_store(path) or not videos_in(path) if path.is_dir() else path.suffix.lower() in (".h5", ".hdf5")


def require_searchable(path: Path, zero_shot: bool) -> None:
    """Stop, before a model is loaded or downloaded, if the path holds nothing that it could search."""
    if holds_features(path) or path.suffix.lower() in ARRAY_SUFFIXES:
        if path.is_dir() and not any(path.iterdir()):
            raise InputError(f"{path}: holds no videos and no features")
        if zero_shot and not is_store(path):
            raise InputError(f"{path}: is no video, folder of videos or store; other features need --model RUN")
    elif not path.is_dir():
        with open_video(path):
            pass


def openers(reader: Reader, path: Path, duration: float | None = None) -> dict[str, Opener]:
    """By each video's name, a way to open it."""
    if holds_features(path):
        features = Features([path], reader.record.normalize)
        reader.record.require(features.provenance, str(path))
        return {name: partial(reader.encode_from, features, name) for name in sorted(features.streams[0].names())}
    if path.is_dir():
        return {name: partial(reader.open, file) for name, file in find_videos([path]).items()}
    is_array = path.suffix.lower() in ARRAY_SUFFIXES
    return {path.name: partial(reader.encode, path, duration) if is_array else partial(reader.open, path)}


def locate_all(
    localizer: Localizer,
    videos: dict[str, Opener],
    queries: Sequence[str],
    top_k: int = 1,
    threshold: float | None = None,
    policy: str | None = None,
    budget: Amount | None = None,
) -> tuple[list[Found], list[str]]:
    """What was found for each query, and why any video could not be searched. A budget holds for each video."""
    lowest, failures = localizer.threshold if threshold is None else threshold, []
    results = [Found(query) for query in queries]
    options: dict[str, Any] = {"policy": policy, "budget": budget, "overlap": DISTINCT_OVERLAP}
    # A fault in a query or an option shows before any video is encoded.
    localizer.answer_many([], top_k, **options)
    if fault := next(filter(None, map(query_fault, queries)), None):
        raise InputError(fault)
    localizer.model.text.tokens(queries)

    @contextmanager
    def carrying_on(name: str) -> Iterator[None]:
        try:
            yield
        except (InputError, PermissionError) as error:
            # A fault that names no video would only come again for the next.
            if len(videos) == 1 or Path(name).name not in str(error):
                raise
            failures.append(str(error))

    def answered() -> Iterator[tuple[str, Iterable[Answer]]]:
        opened: list[tuple[str, Video]] = []
        rows, hidden = 0, len(videos) == 1 or None
        for at, name in enumerate(tqdm(videos, "Videos", unit="video", delay=2, leave=False, disable=hidden), 1):
            with carrying_on(name):
                if budget is None:
                    opened.append((name, localizer.whole(videos[name]())))
                    rows += len(opened[-1][1].rows)
                else:
                    yield name, list(localizer.answer_many([(videos[name](), queries)], top_k, **options))
            # Videos of one length share a pass through the network, so many are opened at a time.
            if at == len(videos) or rows > ROWS_AT_A_TIME:
                opened.sort(key=lambda pair: len(pair[1].rows))
                answers = localizer.answer_many(((video, queries) for _, video in opened), top_k, **options)
                yield from ((own, islice(answers, len(queries))) for own, _ in opened)
                rows, opened = 0, []

    for name, answers in answered():
        for answer, result in zip(answers, results):
            hits = (Hit(name, *moment, answer) for moment in answer.moments if moment.score >= lowest)
            result.hits = sorted([*result.hits, *hits], key=lambda hit: (-hit.score, hit.video))[:top_k]
            result.clips_encoded += answer.clips_encoded
            result.clips_total += answer.clips_total
    return results, failures
