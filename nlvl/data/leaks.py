"""Videos that several splits have, under whatever names."""

from collections.abc import Collection, Sequence

from feature_extraction.files import is_key
from feature_extraction.names import bare_name
from nlvl.data.inspection import Inspection, Problem, name_identity
from nlvl.data.records import Annotation, by_video

# Equal features under more names than this, or with durations further apart, are a filler and no video.
MOST_COPIES = 5
SAME_DURATION = 0.05


def discount_fillers(splits: Collection[Inspection]) -> None:
    """Tell apart by name the videos that share stand-in features, as releases give to those that they lack."""
    holders: dict[str, list[tuple[Inspection, Annotation]]] = {}
    for split in splits:
        for video, (first, *_) in by_video(split.annotations).items():
            if not is_key(split.identities[video]):
                holders.setdefault(split.identities[video], []).append((split, first))
    for group in holders.values():
        names = {bare_name(row.video) for _, row in group}
        durations = [row.duration or 0 for _, row in group]
        if len(names) > MOST_COPIES or max(durations) - min(durations) > SAME_DURATION:
            for split, row in group:
                split.identities[row.video] = name_identity(row.video)


def shared_videos(found: Inspection, others: Sequence[Inspection]) -> list[Problem]:
    """A problem for each video of `found` that is in one of the `others` too."""
    elsewhere = {
        other.identities[video]: rows[0] for other in others for video, rows in by_video(other.annotations).items()
    }
    problems = []
    for video, (first, *_) in by_video(found.annotations).items():
        if twin := elsewhere.get(found.identities[video]):
            alias = "" if twin.video == video else f", as {twin.video}"
            problems.append(Problem.at(first, "shared_video", f"video {video} is also in {twin.where}{alias}"))
    return problems
