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
from feature_extraction.names import VIDEO_SUFFIXES, NameIndex, without_suffix
from feature_extraction.released import ARRAY_SUFFIXES, HDF5_SUFFIXES

log = logging.getLogger(__name__)

# Files that often lie beside videos and are not videos, though `mimetypes` may not know them.
COMPANION_SUFFIXES = ("", *ARRAY_SUFFIXES, *HDF5_SUFFIXES, ".gz", ".jsonl", ".md", ".srt", ".vtt", ".xlsx", ".yaml")
# Looking for a near spelling compares every name, for each video that is missing, so larger folders go without.
MAX_FILES_TO_SUGGEST_FROM = 500
# How many items each message lists before it only counts the rest.
MAX_SUGGESTIONS_SHOWN = 3
MAX_LINKS_SHOWN = 5
MAX_SUFFIXES_SHOWN = 8


@dataclass
class Scan:
    """The video files that were found at some paths, and what was passed over.

    Attributes:
        files: Each video's absolute path, by name. A name is the path from the folder that holds all that was scanned.
        roots: For each file, the nearest folder above it that can be unplugged. See `Location.root`.
        folders: The folders that were listed in full.
        unreadable: An error message for each subfolder that could not be listed, by its path.
        dangling_links: Symbolic links that lead nowhere.
        unknown_suffixes: The number of files that may be videos but were passed over, by suffix.
    """

    files: dict[str, Path] = field(default_factory=dict)
    roots: dict[Path, Path] = field(default_factory=dict)
    folders: list[Path] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    dangling_links: list[Path] = field(default_factory=list)
    unknown_suffixes: Counter[str] = field(default_factory=Counter)

    @cached_property
    def names(self) -> NameIndex:
        """The index that resolves video ids to the names in `files`."""
        # A name has its undecodable bytes escaped, so each path is made to end in the name's spelling.
        paths = {name: [str(file.with_name(Path(name).name))] for name, file in self.files.items()}
        return NameIndex(self.files, by_file=True, paths=paths)

    def subset(self, names: Iterable[str]) -> "Scan":
        """Select some of the files.

        Args:
            names: Keys of `files`.

        Returns:
            A scan of those files. It has no `folders`, so it says nothing about what else their folders hold.
        """
        return Scan({name: self.files[name] for name in names}, self.roots)

    def describe_missing(self, video: str) -> str:
        """Write the message about an id that matches no file.

        Args:
            video: The id.

        Returns:
            A message that also suggests files of the same name in other folders, or else a near spelling.
        """
        suggestions = self.names.namesakes(video) or self._near_spellings(video)
        hint = f"; there is {join_names(suggestions, limit=MAX_SUGGESTIONS_SHOWN)}" if suggestions else ""
        return f"no video in {join_names(map(str, self.folders))} is named {video}{hint}"

    def report_omissions(self) -> None:
        """Log the dangling links and the files of unknown kinds that the scan passed over."""
        if self.dangling_links:
            links = join_names(map(str, self.dangling_links), limit=MAX_LINKS_SHOWN)
            log.warning("Passed over links that lead nowhere: %s", links)
        if self.unknown_suffixes:
            counts = [f"{num_files} {suffix}" for suffix, num_files in self.unknown_suffixes.most_common()]
            kinds = join_names(counts, limit=MAX_SUFFIXES_SHOWN)
            log.info("Passed over files of unknown kinds (%s); name one directly if it is a video", kinds)

    def _near_spellings(self, video: str) -> list[str]:
        """List the name that is spelled most like an id, if any is close."""
        if len(self.files) > MAX_FILES_TO_SUGGEST_FROM:
            return []
        name_by_stem = {without_suffix(Path(name).name): name for name in self.files}
        closest_stems = get_close_matches(without_suffix(Path(video).name), name_by_stem, n=1)
        return [name_by_stem[stem] for stem in closest_stems]


def scan_folder(folder: Path) -> Scan:
    """Find the videos under a folder. Links are followed, and hidden files and folders are passed over.

    Args:
        folder: The folder to search, with its subfolders.

    Returns:
        The videos, of which there may be none.
    """
    return _scan([folder])


def find_videos(paths: Sequence[Path]) -> Scan:
    """Find the videos that a user has named.

    Args:
        paths: Files, which are taken whatever their suffix, and folders, which are searched as by `scan_folder`.

    Returns:
        The videos of all the paths together.

    Raises:
        InputError: If one of the folders holds no videos.
    """
    scan = _scan(paths)
    folders_with_videos: set[Path] = set()
    for file in scan.roots:
        folders_with_videos.update(file.parents)
    for folder in scan.folders:
        if folder not in folders_with_videos:
            raise InputError(f"{folder}: holds no videos ({', '.join(VIDEO_SUFFIXES)})")
    return scan


def _scan(paths: Sequence[Path]) -> Scan:
    """Collect the videos at some paths, and name each by its path from the folder that holds them all."""
    scan = Scan()
    top_folders = []
    for given in paths:
        path = given.resolve() if ".." in given.parts else given.absolute()
        if path.is_dir():
            scan.folders.append(path)
            _walk(path, scan)
            top_folders.append(path)
        else:
            scan.roots[path] = Path(os.path.realpath(path)).parent
            top_folders.append(path.parent)

    common_folder = os.path.commonpath(top_folders)
    for file in sorted(scan.roots):
        relative_path = file.relative_to(common_folder).as_posix()
        # Bytes that are not valid UTF-8 are escaped, so that the name can be printed and saved.
        name = relative_path.encode(errors="backslashreplace").decode()
        scan.files[name] = file
    return scan


def _walk(top: Path, scan: Scan) -> None:
    """Add everything under `top` to a scan."""
    # Each folder waits with its root. Linked folders go to the back of the queue and others to the front, so a folder
    # that can be reached in two ways is named by its own path.
    queue = deque([(top, top.resolve())])
    # The folders above `top` count as visited, since a link to one would lead to the neighbours of `top`.
    visited = set(top.resolve().parents)
    while queue:
        folder, root = queue.popleft()
        real_folder = folder.resolve()
        if real_folder in visited:
            continue
        visited.add(real_folder)
        try:
            entries = _visible_entries(folder)
        except OSError as error:
            scan.unreadable[str(folder)] = f"{folder}: {error.strerror}"
            continue

        for entry in entries:
            path = folder / entry.name
            if entry.is_symlink() and not os.path.exists(path):  # noqa: PTH110 (pathlib raises on some errors)
                scan.dangling_links.append(path)
            elif entry.is_dir() and entry.is_symlink():
                queue.append((path, path.resolve()))
            elif entry.is_dir():
                subfolder_root = path.resolve() if os.path.ismount(path) else root
                queue.appendleft((path, subfolder_root))
            elif entry.name.lower().endswith(VIDEO_SUFFIXES):
                scan.roots[path] = path.resolve().parent if entry.is_symlink() else root
            elif _may_be_a_video(path):
                scan.unknown_suffixes[path.suffix.lower()] += 1


def _visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    """List a folder in order of name, without hidden files and folders."""
    with os.scandir(folder) as listing:
        visible = [entry for entry in listing if not entry.name.startswith(".")]
    return sorted(visible, key=lambda entry: entry.name)


def _may_be_a_video(path: Path) -> bool:
    if path.suffix.lower() in COMPANION_SUFFIXES:
        return False
    media_type, _ = mimetypes.guess_type(f"file{path.suffix}")
    return media_type is None or media_type.startswith("video/")
