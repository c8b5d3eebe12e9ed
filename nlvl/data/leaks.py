"""Finding the videos that are in more than one split, under whatever names."""

from collections.abc import Collection, Sequence

from feature_extraction.files import is_key
from feature_extraction.names import normalize_id
from nlvl.data.inspection import Inspection, Problem, name_identity
from nlvl.data.records import Annotation, first_by_video

# Equal features under more names than this, or with durations further apart, are a filler and no video.
MAX_COPIES = 5
SAME_DURATION_SECONDS = 0.05


def separate_filler_videos(splits: Collection[Inspection]) -> None:
    """Keep videos that share stand-in features from being taken for copies of one video.

    Some releases give the same filler features to every video that they lack. Such videos are told apart by name.

    Args:
        splits: The inspections of all the splits. Their `identities` are changed in place.
    """
    videos_by_identity: dict[str, list[tuple[Inspection, Annotation]]] = {}
    for split in splits:
        for video, annotation in first_by_video(split.annotations).items():
            identity = split.identities[video]
            if not is_key(identity):
                videos_by_identity.setdefault(identity, []).append((split, annotation))

    for group in videos_by_identity.values():
        names = {normalize_id(annotation.video) for _, annotation in group}
        durations = [annotation.duration or 0 for _, annotation in group]
        if len(names) > MAX_COPIES or max(durations) - min(durations) > SAME_DURATION_SECONDS:
            for split, annotation in group:
                split.identities[annotation.video] = name_identity(annotation.video)


def shared_videos(split: Inspection, others: Sequence[Inspection]) -> list[Problem]:
    """Find the videos of one split that are also in others.

    Args:
        split: The split to report on.
        others: The splits to compare it with.

    Returns:
        A "shared_video" problem for each such video, at its first annotation.
    """
    others_by_identity = {}
    for other in others:
        for video, annotation in first_by_video(other.annotations).items():
            others_by_identity[other.identities[video]] = annotation

    problems = []
    for video, annotation in first_by_video(split.annotations).items():
        if duplicate := others_by_identity.get(split.identities[video]):
            message = f"video {video} is also in {duplicate.where}"
            if duplicate.video != video:
                message += f", as {duplicate.video}"
            problems.append(Problem.from_annotation(annotation, "shared_video", message))
    return problems
