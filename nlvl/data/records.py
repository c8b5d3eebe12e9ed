"""The one record that every annotation format becomes."""

from collections.abc import Iterable
from dataclasses import dataclass

Span = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Annotation:
    """A sentence and the spans, in seconds and as written, where it happens in a video."""

    qid: str
    video: str
    query: str
    spans: tuple[Span, ...]
    duration: float | None = None
    file: str = ""
    line: int = 0
    qid_is_number: bool = False  # in the JSON file that it came from

    @property
    def json_qid(self) -> str | int:
        """The qid with the type that its file gave it, by which a benchmark's own evaluator looks it up."""
        return int(self.qid) if self.qid_is_number else self.qid

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def usable_spans(self) -> list[Span]:
        """The spans clipped to the video, without those of which nothing is left."""
        clipped = ((max(start, 0.0), min(end, self.duration or end)) for start, end in self.spans)
        return [(start, end) for start, end in clipped if start < end]


def by_video(rows: Iterable[Annotation]) -> dict[str, list[Annotation]]:
    groups: dict[str, list[Annotation]] = {}
    for row in rows:
        groups.setdefault(row.video, []).append(row)
    return groups
