"""Searching many videos, and ranking their moments together."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from tqdm import tqdm

from feature_extraction.errors import InputError, VideoError
from feature_extraction.locations import Origin
from feature_extraction.sound import has_sound
from nlvl.data.budget_amounts import BudgetAmount
from nlvl.data.queries import validate_query
from nlvl.inference.collection import Collection
from nlvl.inference.localizer import DISTINCT_OVERLAP, Localizer
from nlvl.inference.outputs import Answer, Reason, Video
from nlvl.scoring.predictions import Moment

# Videos are opened until they hold this many clips, so that those of one length can share a pass of the network.
CLIPS_AT_A_TIME = 20_000
# Of the videos without a transcript, this many are opened to see whether they have sound.
MAX_CHECKED_FOR_SOUND = 50


class Hit(NamedTuple):
    """A moment in one of the videos.

    Attributes:
        video: The video's name.
        start: In seconds.
        end: In seconds.
        score: From 0 to 1.
        answer: The answer that it came from.
        copies: The video's other names.
    """

    video: str
    start: float
    end: float
    score: float
    answer: Answer
    copies: list[str]

    @property
    def offline(self) -> bool:
        """Whether the file that was indexed is absent, or has changed."""
        return self.answer.origin is not None and self.answer.file is None

    @property
    def reason(self) -> Reason:
        """Whether the picture or the speech matched, and the words."""
        return self.answer.reason(Moment(self.start, self.end, self.score))

    def to_json(self) -> dict[str, Any]:
        """Give the hit as `nlvl locate --json` prints it."""
        moment = {"video": self.video, "start": self.start, "end": self.end, "score": self.score}
        return moment | self.reason.to_json() | {"offline": self.offline, "copies": self.copies}


@dataclass
class QueryResult:
    """One query's best moments across all the videos.

    Attributes:
        query: The sentence.
        hits: Best first.
        clips_encoded: How many clips it saw.
        clips_total: How many there are.
        seconds_searched: Of picture and of speech together.
        untranscribed: The first few videos whose words would have been searched, if they had been known.
    """

    query: str
    hits: list[Hit] = field(default_factory=list)
    clips_encoded: int = 0
    clips_total: int = 0
    seconds_searched: float = 0.0
    untranscribed: list[Origin] = field(default_factory=list)

    def add(self, answer: Answer, names: list[str], top_k: int) -> None:
        """Take in one more video's moments, however low they score.

        Args:
            answer: On that video.
            names: The video's.
            top_k: The most hits to keep.
        """
        hits = [Hit(names[0], *moment, answer, names) for moment in answer.moments]
        self.hits = sorted(self.hits + hits, key=lambda hit: (-hit.score, hit.video))[:top_k]
        self.clips_encoded += answer.clips_encoded
        self.clips_total += answer.clips_total
        self.seconds_searched += answer.seconds_searched
        if answer.lacks_transcript and answer.origin and len(self.untranscribed) < MAX_CHECKED_FOR_SOUND:
            self.untranscribed.append(answer.origin)

    def skipped_sound(self) -> bool:
        """Tell whether some video has sound that was not searched. This opens their files."""
        return any(has_sound(file) for origin in self.untranscribed if (file := origin.find()))

    def to_json(self) -> dict[str, Any]:
        """Give the result as `nlvl locate --json` prints it."""
        return {
            "query": self.query,
            "moments": [hit.to_json() for hit in self.hits],
            "clips_encoded": self.clips_encoded,
            "clips_total": self.clips_total,
        }


def locate_all(
    localizer: Localizer,
    collection: Collection,
    queries: Sequence[str],
    top_k: int = 1,
    threshold: float | None = None,
    policy: str | None = None,
    budget: BudgetAmount | None = None,
) -> tuple[list[QueryResult], list[str]]:
    """Find each query in every video. One of several videos that cannot be read does not stop the others.

    Args:
        localizer: The model.
        collection: The videos.
        queries: The sentences.
        top_k: The most moments to give for a query, over all videos.
        threshold: The lowest score, by default the model's own for this amount of video.
        policy: The name of the policy that spends the budget.
        budget: The clips that a query may see of each video.

    Returns:
        A result for each query, and why any video could not be searched.

    Raises:
        InputError: Before any video is encoded, if a query or an option is bad, or the model cannot rank videos.
    """
    answer_many = partial(localizer.answer_many, top_k=top_k, policy=policy, budget=budget, overlap=DISTINCT_OVERLAP)
    answer_many([])  # checks the options
    for query in queries:
        validate_query(query)
    if len(collection.videos) > 1 and not localizer.model.network.compares_videos:
        raise InputError(
            f"a {localizer.model.settings.name} model scores moments within one video, so it cannot rank several. "
            "Name one file, or one video with --video NAME; or search with a vslnet_plus model or none"
        )
    localizer.model.text.tokens(queries)

    walk = _CollectionWalk(localizer, collection, queries, answer_many, on_budget=budget is not None)
    results = [QueryResult(query) for query in queries]
    for names, answers in walk:
        for answer, result in zip(answers, results):
            result.add(answer, names, top_k)
    for result in results:
        lowest = localizer.threshold_for(result.seconds_searched) if threshold is None else threshold
        result.hits = [_under_present_name(hit) for hit in result.hits if hit.score >= lowest]
    return results, collection.faults + walk.failures


@dataclass
class _CollectionWalk:
    """Iterates over each distinct video's names and its answers. Its list of names is complete once the walk is."""

    localizer: Localizer
    collection: Collection
    queries: Sequence[str]
    answer_many: Callable[..., Iterator[Answer]]
    on_budget: bool
    failures: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[tuple[list[str], Iterable[Answer]]]:
        is_single = len(self.collection.videos) == 1
        names_by_key: dict[str, list[str]] = {}
        waiting: list[tuple[list[str], Video]] = []
        waiting_clips = 0
        hide_bar = True if is_single else None
        for name, named in tqdm(
            self.collection.videos.items(), "Videos", unit="video", delay=2, leave=False, disable=hide_bar
        ):
            try:
                names = names_by_key.setdefault(named.key(), [])
                names.append(name)
                if len(names) > 1:
                    continue
                if self.on_budget:
                    yield names, list(self.answer_many([(named.open(), self.queries)]))
                else:
                    video = self.localizer.loader.to_video(named.open())
                    waiting.append((names, video))
                    waiting_clips += len(video.features)
            except VideoError as error:
                if is_single:
                    raise
                self.failures.append(str(error))
            if waiting_clips > CLIPS_AT_A_TIME:
                yield from self._answer_together(waiting)
                waiting = []
                waiting_clips = 0
        yield from self._answer_together(waiting)

    def _answer_together(self, videos: list[tuple[list[str], Video]]) -> Iterator[tuple[list[str], Iterable[Answer]]]:
        by_length = sorted(videos, key=lambda pair: len(pair[1].features))
        answers = self.answer_many((video, self.queries) for _, video in by_length)
        for names, _ in by_length:
            yield names, list(islice(answers, len(self.queries)))


def _under_present_name(hit: Hit) -> Hit:
    """From a hit that has all its video's names as `copies`, to one under the name whose file is there, if any is."""
    file = hit.answer.file if len(hit.copies) > 1 else None
    present = [name for name in hit.copies if file and file.as_posix().endswith(f"/{name}")]
    name = present[0] if present else hit.video
    return hit._replace(video=name, copies=[other for other in hit.copies if other != name])
