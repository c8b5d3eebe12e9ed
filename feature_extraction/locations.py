"""Where a store's videos were seen, how a new scan updates that record, and how namesakes are told apart.

A file that is missing from its folder is gone, and is dropped from the record. A file whose whole drive is missing is
only offline, and stays.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from feature_extraction.errors import VideoError
from feature_extraction.files import video_key
from feature_extraction.names import PathParts, path_parts

# Where Linux lists file systems by their serial numbers.
VOLUMES = Path("/dev/disk/by-uuid")
# Two videos at the very same path are told apart by this many digits of their keys.
KEY_DIGITS_IN_NAME = 8
# A missing root counts as renamed if a folder with its stamp holds at least this fraction of its videos.
MIN_FRACTION_FOR_RENAME = 0.5


class Location(NamedTuple):
    """One name of a video, and the file in which it was seen under that name. The fields are saved in stores.

    Attributes:
        name: The file's path from the folder that held all that was scanned.
        key: The content key of the file.
        file: Its absolute path. Empty for features that were stored without a video.
        root: The nearest folder above it that can be unplugged: one that was named, linked or mounted.
        stamp: `stamp_of(root)` at the time of the scan. Empty in stores of format 2.
    """

    name: str
    key: str
    file: str = ""
    root: str = ""
    stamp: str = ""


@dataclass(frozen=True)
class Origin:
    """The files that held a video when it was last seen.

    Attributes:
        files: Their paths, in order of preference.
        key: The content key of the video. If it is empty, any of the files that exists is taken on trust.
    """

    files: tuple[Path, ...]
    key: str = ""

    def find(self) -> Path | None:
        """Return the first of the files that still holds the video, or None if none does."""
        for file in self.files:
            with suppress(VideoError):
                if self._holds_video(file):
                    return file
        return None

    def _holds_video(self, file: Path) -> bool:
        if self.key:
            return video_key(file) == self.key
        return file.is_file()


def stamp_of(folder: Path) -> str:
    """Identify a folder in a way that survives renaming, and tells it from another drive's folder at the same path.

    Args:
        folder: The root of some videos.

    Returns:
        `DRIVE:FOLDER`, from the drive's serial or device number and the folder's inode and creation time. Empty if the
        folder is not there.
    """
    try:
        status = folder.stat()
        drive = _identify_drive(status.st_dev)
    except OSError:
        return ""
    creation_time = getattr(status, "st_birthtime", 0)
    return f"{drive}:{status.st_ino}-{creation_time}"


def _identify_drive(device_number: int) -> str:
    """Return the serial number of a file system where the system lists it, or else its device number."""
    # On Linux a device number stands for the slot, which the next memory card takes over.
    if VOLUMES.is_dir():
        for volume in VOLUMES.iterdir():
            if volume.stat().st_rdev == device_number:
                return volume.name
    return str(device_number)


def _drive_in(stamp: str) -> str:
    return stamp.partition(":")[0]


def is_under(path: str, folders: Iterable[Path]) -> bool:
    """Tell whether a path lies in any of some folders. Only their spelling is compared, so none needs to exist.

    Args:
        path: An absolute path.
        folders: Absolute paths.

    Returns:
        True if `path` is one of the folders or is below one.
    """
    path = f"{path}{os.sep}"
    return any(path.startswith(str(folder).rstrip(os.sep) + os.sep) for folder in folders)


def _is_missing(path: str) -> bool:
    """Tell whether a path is known not to exist. In a folder that may not be read, that is not known."""
    try:
        Path(path).stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def locations_to_keep(
    earlier: Iterable[Location], seen: Sequence[Location], scanned_folders: Sequence[Path]
) -> list[Location]:
    """Decide which of a store's locations outlast a new scan.

    Args:
        earlier: The locations that were known before.
        seen: The files that the scan has read.
        scanned_folders: The folders that it has listed in full.

    Returns:
        The earlier locations that the scan neither repeats nor contradicts. Those under a renamed folder have their
        new paths.
    """
    by_root: dict[tuple[str, str], list[Location]] = {}
    for location in earlier:
        by_root.setdefault((location.root, location.stamp), []).append(location)

    rescan = _Rescan(seen, scanned_folders)
    survivors = []
    for group in by_root.values():
        survivors += rescan.survivors(group)
    return survivors


class _Rescan:
    """What a new scan saw, to judge earlier locations by. A `group` is all of those with one root and stamp."""

    def __init__(self, seen: Sequence[Location], scanned_folders: Sequence[Path]) -> None:
        self._seen = seen
        self._seen_keys = {location.key for location in seen}
        self._key_by_file = {location.file: location.key for location in seen}
        self._key_by_real_path = {os.path.realpath(location.file): location.key for location in seen}
        self._scanned_folders = [*scanned_folders, *(folder.resolve() for folder in scanned_folders)]

    def survivors(self, group: list[Location]) -> list[Location]:
        """Return the locations of a group that the scan neither repeats nor contradicts."""
        root = group[0].root
        stamp = group[0].stamp
        if not root:
            return group

        renamed_group = self._follow_rename(group) if _is_missing(root) else None
        if renamed_group:
            group = renamed_group
        unseen = [location for location in group if self._key_by_file.get(location.file) != location.key]
        any_seen_again = len(unseen) < len(group)
        is_online = bool(renamed_group) or any_seen_again or self._is_plugged_in(root, stamp)
        if not is_online:
            return unseen
        return [location for location in unseen if not self._contradicts(location)]

    def _follow_rename(self, group: list[Location]) -> list[Location] | None:
        """Move a group to the new path of its root, or return None if the scan does not show it to be renamed."""
        old_root = Path(group[0].root)
        sighting = self._find_sighting(group)
        if sighting is None or not all(is_under(location.file, [old_root]) for location in group):
            return None

        moved_group = []
        for location in group:
            new_file = sighting.root / Path(location.file).relative_to(old_root)
            moved_group.append(location._replace(file=str(new_file), root=sighting.root, stamp=sighting.stamp))
        present = [location for location in moved_group if self._is_present(location)]
        # Format 2 kept no stamp, so there all the files must be found.
        min_fraction = MIN_FRACTION_FOR_RENAME if group[0].stamp else 1
        return moved_group if len(present) >= min_fraction * len(group) else None

    def _find_sighting(self, group: list[Location]) -> Location | None:
        """Find a scanned file that holds one of a group's videos, under a root with the group's stamp if it has one."""
        keys = {location.key for location in group}
        stamp = group[0].stamp
        for location in self._seen:
            if location.key in keys and stamp in ("", location.stamp):
                return location
        return None

    def _is_present(self, location: Location) -> bool:
        return location.key in self._seen_keys or not _is_missing(location.file)

    def _is_plugged_in(self, root: str, stamp: str) -> bool:
        """Tell whether the drive that held `root` is there, when none of its videos was seen again."""
        if _is_missing(root):
            # A folder was deleted, and not unplugged, if the folder above it is on the same drive and was listed.
            parent = next(folder for folder in Path(root).parents if not _is_missing(str(folder)))
            return is_under(root, self._scanned_folders) and _drive_in(stamp_of(parent)) == _drive_in(stamp)
        if stamp:
            return stamp_of(Path(root)) == stamp
        # Format 2 kept no stamp, so any video that was seen under the root counts.
        return any(is_under(file, [Path(root)]) for file in self._key_by_file)

    def _contradicts(self, location: Location) -> bool:
        """Tell whether a location that was not seen again, on a drive that is there, was deleted or replaced."""
        if location.file in self._key_by_file:
            return True
        was_listed = is_under(location.file, self._scanned_folders) or is_under(location.root, self._scanned_folders)
        was_seen_elsewhere = location.key in self._seen_keys
        if not (was_listed or was_seen_elsewhere):
            return False
        if _is_missing(location.file):
            return True
        # The same file may have been read by way of a link.
        current_key = self._key_by_real_path.get(os.path.realpath(location.file))
        return current_key not in (None, location.key)


def full_path(location: Location) -> str:
    """Spell out as much as is known of a location's path.

    Args:
        location: A location with or without a file.

    Returns:
        A path with forward slashes that ends in the location's name. It is the name alone if there is no file.
    """
    if not location.file:
        return location.name
    return (top_folder(location.file, location.name) / location.name).as_posix()


def top_folder(file: str, name: str) -> Path:
    """Find the folder that a video's name is relative to.

    Args:
        file: The path of the video.
        name: Its name, with forward slashes.

    Returns:
        The folder above all of those in the name.

    >>> top_folder("/films/day 1/lake.mp4", "day 1/lake.mp4").as_posix()
    '/films'
    """
    return Path(file).parents[name.count("/")]


def distinct_names(locations: Iterable[Location]) -> dict[str, list[Location]]:
    """Name locations so that each name means one video.

    Args:
        locations: All those of a store. Different videos among them may have the same name.

    Returns:
        The locations by name, sorted. A name has as many leading folders added as it takes to be unambiguous.

    >>> list(distinct_names([Location("c.mp4", "1", "/card1/c.mp4"), Location("c.mp4", "2", "/card2/c.mp4")]))
    ['card1/c.mp4', 'card2/c.mp4']
    """
    by_file_name: dict[PathParts, list[Location]] = {}
    for location in locations:
        file_name = path_parts(location.name)[-1:]
        by_file_name.setdefault(file_name, []).append(location)

    by_name: dict[str, list[Location]] = {}
    for namesakes in by_file_name.values():
        names = _unambiguous_names(namesakes) if len(namesakes) > 1 else [namesakes[0].name]
        for name, location in zip(names, namesakes):
            by_name.setdefault(name, []).append(location)
    return dict(sorted(by_name.items()))


def _unambiguous_names(namesakes: list[Location]) -> list[str]:
    """Name each of some locations with the same file name by the shortest tail of its path that means only it."""
    paths = {location: full_path(location) for location in namesakes}
    prefixes = {location: path.removesuffix(location.name) for location, path in paths.items()}
    by_tail: dict[str, list[Location]] = {}
    for location, path in paths.items():
        for tail in _tails(path):
            by_tail.setdefault(tail, []).append(location)

    def is_confusable(tail: str, location: Location, other: Location) -> bool:
        if other.key == location.key:
            return False
        # Beside `sub/c.mp4` from the same top folder, `c.mp4` is still the name of the one on top.
        is_on_top = tail == location.name and other.name != location.name and prefixes[other] == prefixes[location]
        return not is_on_top

    def shortest_name(location: Location) -> str:
        for tail in _tails(paths[location]):
            if len(tail) < len(location.name):
                continue
            if not any(is_confusable(tail, location, other) for other in by_tail[tail]):
                return tail
        # Two drives may have been mounted at one path.
        return f"{location.name}@{location.key[-KEY_DIGITS_IN_NAME:]}"

    return [shortest_name(location) for location in paths]


def _tails(path: str) -> list[str]:
    """List a path's file name, then that with one folder before it, and so on up to the whole path."""
    parts = path.split("/")
    return ["/".join(parts[first:]) for first in reversed(range(len(parts)))]
