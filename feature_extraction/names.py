"""Resolving a video id to the video that it means. Stores, folders, splits and transcripts all resolve ids here."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".mkv", ".webm", ".avi", ".divx"),
    *(".ts", ".mts", ".m2ts", ".m2t", ".mpg", ".mpeg", ".m2v", ".vob", ".flv", ".wmv", ".asf", ".ogv"),
    *(".mxf", ".dv", ".rm", ".rmvb", ".nut", ".gif", ".h264", ".264", ".h265", ".265", ".hevc", ".ivf", ".y4m"),
)

# The folders of a path, and then its file.
PathParts = tuple[str, ...]


def without_suffix(video: str) -> str:
    """Remove a video suffix from a name.

    Args:
        video: An id or a file name.

    Returns:
        The name without its suffix, if that is one of `VIDEO_SUFFIXES` in any letter case. Other dots stay.

    >>> without_suffix("lake.MP4"), without_suffix("lake_60.0_210.0")
    ('lake', 'lake_60.0_210.0')
    """
    if video.lower().endswith(VIDEO_SUFFIXES):
        return video.rpartition(".")[0]
    return video


def path_parts(path: str) -> PathParts:
    r"""Split a path into its folders and its file name.

    Args:
        path: A path of any operating system.

    Returns:
        At least one part, in composed Unicode (NFC). `.` and `..` are left out.

    >>> path_parts(".\\day 1\\cafe\N{COMBINING ACUTE ACCENT}.mp4")
    ('day 1', 'café.mp4')
    """
    normalized = unicodedata.normalize("NFC", path).replace("\\", "/")
    parts = tuple(part for part in normalized.split("/") if part not in ("", ".", ".."))
    return parts or ("",)


def normalize_id(video: str) -> str:
    """Normalize a video id, so that two ids can be compared where their videos are not known.

    Args:
        video: An id as an annotation gives it.

    Returns:
        The id in composed Unicode, with forward slashes and without a video suffix.

    >>> normalize_id("./day 1/lake.mp4")
    'day 1/lake'
    """
    return "/".join(_stem(path_parts(video)))


def _stem(parts: PathParts) -> PathParts:
    """Remove the video suffix from the last part."""
    return (*parts[:-1], without_suffix(parts[-1]))


def _casefold(parts: PathParts) -> PathParts:
    return tuple(part.casefold() for part in parts)


def _tails(parts: PathParts) -> list[PathParts]:
    """List the path with none, one, two... of its leading folders left out."""
    return [parts[first:] for first in range(len(parts))]


class _Candidate(NamedTuple):
    """An entry's name, with one of the paths at which it is known."""

    name: str
    path: PathParts


class NameIndex:
    """An index that finds the entries that an annotation's video id may mean.

    An id may leave out the suffix, or have another. Composed and decomposed Unicode are the same.

    Args:
        names: The names of the entries, such as the videos of a store.
        by_file: Whether the entries are files. An id may then leave out leading folders, and differ in letter case.
        paths: For each entry, the full paths at which it is known. Every folder in an id must then agree with one.
            Without them, an id may have more leading folders than the entry.

    >>> names = NameIndex(["c.mp4"], by_file=True, paths={"c.mp4": ["/films/day1/c.mp4"]})
    >>> names.matches("C"), names.matches("day1/c.mp4"), names.matches("day2/c.mp4")
    (['c.mp4'], ['c.mp4'], [])
    """

    def __init__(self, names: Iterable[str], by_file: bool, paths: Mapping[str, Sequence[str]] | None = None) -> None:
        self._paths = {name: paths[name] if paths else [name] for name in names}
        self._by_file = by_file
        self._knows_folders = paths is not None

    def matches(self, video: str) -> list[str]:
        """Find the entries that an id may mean.

        Args:
            video: An id as an annotation or a user gives it.

        Returns:
            Sorted names of entries: one, or none, or several if the id is ambiguous.
        """
        if video in self._paths:
            return [video]
        parts = path_parts(video)
        if matches := self._best_matches(parts):
            return matches
        if self._by_file and not self._knows_folders:
            return self._matches_without_leading_folders(parts)
        return []

    def namesakes(self, video: str) -> list[str]:
        """Find files of the same name in other folders, for a message about an id that matches nothing.

        Args:
            video: The id. Its folders, suffix and letter case are ignored.

        Returns:
            The sorted paths of those files.
        """
        file_name = path_parts(video)[-1:]
        paths: set[str] = set()
        for candidate in self._index.get(_casefold(_stem(file_name)), []):
            paths.update(self._paths[candidate.name])
        return sorted(paths)

    @cached_property
    def _index(self) -> dict[PathParts, list[_Candidate]]:
        """Each path of each entry, under every way to write it without suffix or capitals."""
        index: dict[PathParts, list[_Candidate]] = {}
        for name, paths in self._paths.items():
            for path in paths:
                candidate = _Candidate(name, path_parts(path))
                stem = _casefold(_stem(candidate.path))
                spellings = _tails(stem) if self._by_file else [stem]
                for spelling in spellings:
                    index.setdefault(spelling, []).append(candidate)
        return index

    def _best_matches(self, parts: PathParts) -> list[str]:
        """Find the entries whose paths end in `parts`, and prefer those that agree in case, suffix and whole name."""
        stem = _stem(parts)
        candidates = self._index.get(_casefold(parts)) or self._index.get(_casefold(stem), [])

        same_case = [candidate for candidate in candidates if _stem(candidate.path)[-len(parts) :] in (parts, stem)]
        if same_case or not self._by_file:
            candidates = same_case

        file_name = parts[-1].casefold()
        same_suffix = [candidate for candidate in candidates if candidate.path[-1].casefold() == file_name]
        candidates = same_suffix or candidates

        same_name = [candidate for candidate in candidates if path_parts(candidate.name) == parts]
        candidates = same_name or candidates
        return sorted({candidate.name for candidate in candidates})

    def _matches_without_leading_folders(self, parts: PathParts) -> list[str]:
        """Drop an id's leading folders one by one, until what is left is the whole name of an entry."""
        for tail in _tails(parts)[1:]:
            matches = [name for name in self._best_matches(tail) if len(path_parts(name)) == len(tail)]
            if matches:
                return matches
        return []
