"""Finding the video files in folders."""

import logging
import mimetypes
import os
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

from feature_extraction.errors import InputError, join_names
from feature_extraction.names import VIDEO_SUFFIXES, Names, without_suffix
from feature_extraction.released import ARRAY_SUFFIXES

log = logging.getLogger(__name__)

# What lies beside videos and is none, though `mimetypes` may not know it.
COMPANION_SUFFIXES = ("", *ARRAY_SUFFIXES, ".h5", ".hdf5", ".gz", ".jsonl", ".md", ".srt", ".vtt", ".xlsx", ".yaml")
# Looking for a near spelling compares every name, for each video that is missing.
MOST_FILES_TO_SUGGEST_FROM = 500


@dataclass
class Scan:
    """The videos that some paths hold."""

    files: dict[str, Path] = field(default_factory=dict)  # by name: the path from the folder that holds them all
    roots: dict[Path, Path] = field(default_factory=dict)  # for each file, see `Location.root`
    folders: list[Path] = field(default_factory=list)  # those that were listed in full
    unreadable: dict[str, str] = field(default_factory=dict)  # subfolders, with the cause
    dangling: list[Path] = field(default_factory=list)  # links that lead nowhere
    unknown_suffixes: Counter[str] = field(default_factory=Counter)

    @cached_property
    def names(self) -> Names:
        paths = {name: [str(file.with_name(Path(name).name))] for name, file in self.files.items()}
        return Names(self.files, by_file=True, paths=paths)

    def only(self, names: Iterable[str]) -> "Scan":
        """Some of the files, which says nothing about what else their folders hold."""
        return Scan({name: self.files[name] for name in names}, self.roots)

    def absence(self, video: str) -> str:
        """A message about an id that matches no file."""
        alike = self.names.namesakes(video)
        if not alike and len(self.files) <= MOST_FILES_TO_SUGGEST_FROM:
            stems = {without_suffix(Path(name).name): name for name in self.files}
            alike = [stems[stem] for stem in get_close_matches(without_suffix(Path(video).name), stems, n=1)]
        hint = f"; there is {join_names(alike, most=3)}" if alike else ""
        return f"no video in {join_names(map(str, self.folders))} is named {video}{hint}"

    def report_omissions(self) -> None:
        if self.dangling:
            log.warning("Passed over links that lead nowhere: %s", join_names(map(str, self.dangling), most=5))
        if self.unknown_suffixes:
            kinds = join_names((f"{count} {suffix}" for suffix, count in self.unknown_suffixes.most_common()), most=8)
            log.info("Passed over files of unknown kinds (%s); name one directly if it is a video", kinds)


def scan_folder(folder: Path) -> Scan:
    """The videos under `folder`, if any. Links are followed, and hidden files and folders are passed over."""
    return _scan([folder])


def find_videos(paths: Sequence[Path]) -> Scan:
    """The files that are named, and the videos in the folders that are. A folder without any is an error."""
    scan = _scan(paths)
    occupied = {folder for file in scan.roots for folder in file.parents}
    for folder in scan.folders:
        if folder not in occupied:
            raise InputError(f"{folder}: holds no videos ({', '.join(VIDEO_SUFFIXES)})")
    return scan


def _scan(paths: Sequence[Path]) -> Scan:
    scan = Scan()
    tops = []
    for given in paths:
        path = given.resolve() if ".." in given.parts else given.absolute()
        if path.is_dir():
            scan.folders.append(path)
            _walk(path, scan)
        else:
            scan.roots[path] = Path(os.path.realpath(path)).parent
        tops.append(path if path.is_dir() else path.parent)
    top = os.path.commonpath(tops)
    for file in sorted(scan.roots):
        name = file.relative_to(top).as_posix().encode(errors="backslashreplace").decode()
        scan.files[name] = file
    return scan


def _walk(top: Path, scan: Scan) -> None:
    """Linked folders come last, so a folder that can be reached in two ways is named by its own path."""
    waiting = deque([(top, top.resolve())])
    # A link to a folder above `top` would lead to its neighbours.
    visited = set(top.resolve().parents)
    while waiting:
        folder, root = waiting.popleft()
        if (target := folder.resolve()) in visited:
            continue
        visited.add(target)
        try:
            with os.scandir(folder) as listing:
                entries = sorted((entry for entry in listing if entry.name[0] != "."), key=lambda entry: entry.name)
        except OSError as error:
            scan.unreadable[str(folder)] = f"{folder}: {error.strerror}"
            continue
        for entry in entries:
            path = folder / entry.name
            if entry.is_symlink() and not os.path.exists(path):  # noqa: PTH110 (pathlib raises on some errors)
                scan.dangling.append(path)
            elif entry.is_dir() and entry.is_symlink():
                waiting.append((path, path.resolve()))
            elif entry.is_dir():
                waiting.appendleft((path, path.resolve() if os.path.ismount(path) else root))
            elif entry.name.lower().endswith(VIDEO_SUFFIXES):
                scan.roots[path] = path.resolve().parent if entry.is_symlink() else root
            elif _may_be_a_video(path):
                scan.unknown_suffixes[path.suffix.lower()] += 1


def _may_be_a_video(path: Path) -> bool:
    if path.suffix.lower() in COMPANION_SUFFIXES:
        return False
    media_type = mimetypes.guess_type(f"file{path.suffix}")[0]
    return media_type is None or media_type.startswith("video/")
