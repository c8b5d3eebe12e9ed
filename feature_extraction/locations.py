"""Where videos were seen, and what a new look at their folders says about them.

A file that is missing from a folder is gone. A file whose whole drive is missing is only offline.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from feature_extraction.errors import VideoError
from feature_extraction.files import video_key
from feature_extraction.names import Parts, path_parts

# Where Linux lists file systems by their serial numbers.
VOLUMES = Path("/dev/disk/by-uuid")
KEY_DIGITS_IN_NAME = 8


class Location(NamedTuple):
    """One name of a video."""

    name: str  # its path from the folder that held all that was named
    key: str  # of the file's content
    file: str = ""  # empty for features that were stored without a video
    root: str = ""  # the nearest folder above it that can be unplugged: one that was named, linked or mounted
    stamp: str = ""  # `stamp_of(root)` at the time; empty in stores of format 2


@dataclass(frozen=True)
class Origin:
    """The files that held a video, and the key of its content. Without a key they are taken on trust."""

    files: tuple[Path, ...]
    key: str = ""

    def find(self) -> Path | None:
        """A file that holds the video now."""
        for file in self.files:
            with suppress(VideoError):
                if video_key(file) == self.key if self.key else file.is_file():
                    return file
        return None


def stamp_of(folder: Path) -> str:
    """`DRIVE:FOLDER`, which tells a folder from another drive's at the same path. Empty if it is not there."""
    try:
        status = folder.stat()
        # On Linux a device number stands for the slot, which the next memory card takes over.
        volumes = VOLUMES.iterdir() if VOLUMES.is_dir() else ()
        drive = next((volume.name for volume in volumes if volume.stat().st_rdev == status.st_dev), status.st_dev)
    except OSError:
        return ""
    return f"{drive}:{status.st_ino}-{getattr(status, 'st_birthtime', 0)}"


def _drive(stamp: str) -> str:
    return stamp.partition(":")[0]


def is_under(path: str, folders: Iterable[Path]) -> bool:
    return any(f"{path}{os.sep}".startswith(f"{str(folder).rstrip(os.sep)}{os.sep}") for folder in folders)


def _is_missing(file: str) -> bool:
    """False also if that cannot be told, as in a folder that may not be read."""
    try:
        Path(file).stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def still_standing(earlier: Iterable[Location], seen: Sequence[Location], scanned: Sequence[Path]) -> list[Location]:
    """The `earlier` locations that a new look neither renews nor contradicts.

    Args:
        earlier: What was known before.
        seen: The files that were just read.
        scanned: The folders that were just listed in full.
    """
    look = _Look(seen, scanned)
    by_root: dict[tuple[str, str], list[Location]] = {}
    for location in earlier:
        by_root.setdefault((location.root, location.stamp), []).append(location)
    return [location for together in by_root.values() for location in look.spared(together)]


class _Look:
    def __init__(self, seen: Sequence[Location], scanned: Sequence[Path]) -> None:
        self._scanned = [*scanned, *(folder.resolve() for folder in scanned)]
        self._key_at = {location.file: location.key for location in seen}
        self._key_at_target = {os.path.realpath(location.file): location.key for location in seen}
        self._keys = {location.key for location in seen}
        self._seen = seen

    def spared(self, together: list[Location]) -> list[Location]:
        """Of the locations under one root, those to keep."""
        root = together[0].root
        if not root:
            return together
        renamed = self._renamed(together) if _is_missing(root) else None
        together = renamed or together
        others = [location for location in together if self._key_at.get(location.file) != location.key]
        if renamed or len(others) < len(together) or self._is_plugged_in(root, together[0].stamp):
            return [location for location in others if not self._contradicts(location)]
        return others

    def _renamed(self, together: list[Location]) -> list[Location] | None:
        """The locations under their root's new path, if it was seen again: with its stamp, and half of its files."""
        root = Path(together[0].root)
        stamp = together[0].stamp
        keys = {location.key for location in together}
        # Format 2 kept no stamp, so there all the files must be found.
        again = next((one for one in self._seen if one.key in keys and stamp in ("", one.stamp)), None)
        if again is None or not all(is_under(location.file, [root]) for location in together):
            return None
        moved = [
            one._replace(file=str(again.root / Path(one.file).relative_to(root)), root=again.root, stamp=again.stamp)
            for one in together
        ]
        found = sum(one.key in self._keys or not _is_missing(one.file) for one in moved)
        return moved if found >= (len(moved) / 2 if stamp else len(moved)) else None

    def _is_plugged_in(self, root: str, stamp: str) -> bool:
        """Whether the drive that held `root` is there, when none of its videos was seen again."""
        if not _is_missing(root):
            return stamp_of(Path(root)) == stamp if stamp else any(is_under(one, [Path(root)]) for one in self._key_at)
        # A folder was deleted, and not unplugged, if the folder above it is on the same drive and was listed.
        above = next(folder for folder in Path(root).parents if not _is_missing(str(folder)))
        return is_under(root, self._scanned) and _drive(stamp_of(above)) == _drive(stamp)

    def _contradicts(self, location: Location) -> bool:
        if location.file in self._key_at:
            return True
        listed = is_under(location.file, self._scanned) or is_under(location.root, self._scanned)
        if not (listed or location.key in self._keys):
            return False
        if _is_missing(location.file):
            return True
        # The same file may have been read by way of a link.
        return self._key_at_target.get(os.path.realpath(location.file), location.key) != location.key


def whole_path(location: Location) -> str:
    """As much as is known of the path. It ends in the location's name."""
    if not location.file:
        return location.name
    return (Path(location.file).parents[location.name.count("/")] / location.name).as_posix()


def distinct_names(locations: Iterable[Location]) -> dict[str, list[Location]]:
    """The locations by name, with as many leading folders added as it takes for a name to mean one video.

    >>> list(distinct_names([Location("c.mp4", "1", "/card1/c.mp4"), Location("c.mp4", "2", "/card2/c.mp4")]))
    ['card1/c.mp4', 'card2/c.mp4']
    """
    by_file_name: dict[Parts, list[Location]] = {}
    for location in locations:
        by_file_name.setdefault(path_parts(location.name)[-1:], []).append(location)
    named: dict[str, list[Location]] = {}
    for namesakes in by_file_name.values():
        names = _lengthened(namesakes) if len(namesakes) > 1 else [namesakes[0].name]
        for name, location in zip(names, namesakes):
            named.setdefault(name, []).append(location)
    return dict(sorted(named.items()))


def _lengthened(namesakes: list[Location]) -> list[str]:
    paths = {location: whole_path(location) for location in namesakes}
    ending_in: dict[str, list[Location]] = {}
    for location, path in paths.items():
        for tail in _tails(path):
            ending_in.setdefault(tail, []).append(location)

    def top(location: Location) -> str:
        return paths[location].removesuffix(location.name)

    def is_clear(tail: str, location: Location) -> bool:
        # Beside `sub/c.mp4` from the same top folder, `c.mp4` is still the name of the one on top.
        return all(
            other.key == location.key or (tail == location.name != other.name and top(other) == top(location))
            for other in ending_in[tail]
        )

    names = []
    for location, path in paths.items():
        tails = (tail for tail in _tails(path) if len(tail) >= len(location.name) and is_clear(tail, location))
        # Two drives may have been mounted at one path.
        names.append(next(tails, f"{location.name}@{location.key[-KEY_DIGITS_IN_NAME:]}"))
    return names


def _tails(path: str) -> list[str]:
    """Shortest first."""
    parts = path.split("/")
    return ["/".join(parts[first:]) for first in reversed(range(len(parts)))]
