"""Which video a name means. Stores, folders, splits and transcripts all resolve names here."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".mkv", ".webm", ".avi", ".divx"),
    *(".ts", ".mts", ".m2ts", ".m2t", ".mpg", ".mpeg", ".m2v", ".vob", ".flv", ".wmv", ".asf", ".ogv"),
    *(".mxf", ".dv", ".rm", ".rmvb", ".nut", ".gif", ".h264", ".264", ".h265", ".265", ".hevc", ".ivf", ".y4m"),
)

# The folders of a path, and then its file.
Parts = tuple[str, ...]


def without_suffix(video: str) -> str:
    return video.rpartition(".")[0] if video.lower().endswith(VIDEO_SUFFIXES) else video


def path_parts(path: str) -> Parts:
    r"""A path of any system, in composed Unicode.

    >>> path_parts(".\\day 1\\cafe\N{COMBINING ACUTE ACCENT}.mp4")
    ('day 1', 'café.mp4')
    """
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", "..")) or ("",)


def bare_name(video: str) -> str:
    """An id without what may differ between two spellings of it, to compare ids where their videos are not known."""
    return "/".join(_stem(path_parts(video)))


def _stem(parts: Parts) -> Parts:
    return (*parts[:-1], without_suffix(parts[-1]))


def _folded(parts: Parts) -> Parts:
    return tuple(part.casefold() for part in parts)


def _tails(parts: Parts) -> list[Parts]:
    return [parts[first:] for first in range(len(parts))]


class Names:
    """Finds the entries that an annotation's video id may mean.

    An id may leave out the suffix, or have another. Composed and decomposed Unicode are the same.

    Args:
        names: The entries.
        by_file: Whether they are files. An id may then leave out leading folders, and differ in letter case.
        paths: For each entry, the whole paths at which it is known. Every folder in an id must then agree with one.
            Without them, an id may have more leading folders than the entry.

    >>> names = Names(["c.mp4"], by_file=True, paths={"c.mp4": ["/films/day1/c.mp4"]})
    >>> names.matches("C"), names.matches("day1/c.mp4"), names.matches("day2/c.mp4")
    (['c.mp4'], ['c.mp4'], [])
    """

    def __init__(self, names: Iterable[str], by_file: bool, paths: Mapping[str, Sequence[str]] | None = None) -> None:
        self._paths = {name: paths[name] if paths else [name] for name in names}
        self._by_file = by_file
        self._knows_folders = paths is not None

    @cached_property
    def _by_tail(self) -> dict[Parts, list[tuple[str, Parts]]]:
        """Each entry with one of its paths, under every way to write that path without suffix or capitals."""
        index: dict[Parts, list[tuple[str, Parts]]] = {}
        for name, paths in self._paths.items():
            for parts in map(path_parts, paths):
                stem = _folded(_stem(parts))
                for tail in _tails(stem) if self._by_file else [stem]:
                    index.setdefault(tail, []).append((name, parts))
        return index

    def matches(self, video: str) -> list[str]:
        """One entry, or none, or several if the id is ambiguous."""
        if video in self._paths:
            return [video]
        parts = path_parts(video)
        if found := self._closest(parts):
            return found
        if self._by_file and not self._knows_folders:
            for tail in _tails(parts)[1:]:
                if found := [name for name in self._closest(tail) if len(path_parts(name)) == len(tail)]:
                    return found
        return []

    def _closest(self, parts: Parts) -> list[str]:
        """The entries whose paths end in `parts`, and of those the ones that agree in the most respects."""
        stem = _stem(parts)
        found = self._by_tail.get(_folded(parts)) or self._by_tail.get(_folded(stem), [])
        same_case = [(name, path) for name, path in found if _stem(path)[-len(parts) :] in (parts, stem)]
        if same_case or not self._by_file:
            found = same_case
        found = [(name, path) for name, path in found if path[-1].casefold() == parts[-1].casefold()] or found
        found = [(name, path) for name, path in found if path_parts(name) == parts] or found
        return sorted({name for name, _ in found})

    def namesakes(self, video: str) -> list[str]:
        """For a message about an id that matches nothing: the paths of the files of that name in other folders."""
        found = self._by_tail.get(_folded(_stem(path_parts(video)[-1:])), [])
        return sorted({path for name, _ in found for path in self._paths[name]})
