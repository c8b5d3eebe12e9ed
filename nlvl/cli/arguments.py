"""Telling videos from queries, which follow each other on the command line of `nlvl locate`."""

import os
from collections.abc import Sequence
from pathlib import Path

from feature_extraction.errors import InputError
from feature_extraction.names import VIDEO_SUFFIXES


def videos_and_queries(arguments: Sequence[str], needs_query: bool) -> tuple[list[Path], list[str]]:
    """Sort positional arguments into paths and queries.

    The first argument is a path. So is any other that exists and has a suffix or a separator, as those that a shell's
    pattern gives do.

    Args:
        arguments: One argument or more, as they were typed.
        needs_query: Whether the arguments must hold a query. If so, and no earlier one is a query, the last is taken
            for one even if a folder of videos has its name.

    Returns:
        The paths and the queries, each in the order given.

    Raises:
        InputError: If an argument looks like a video file that does not exist, or could be a query or a folder.
    """
    first, *others = arguments
    paths = [Path(first)]
    queries: list[str] = []
    for number, argument in enumerate(others, 1):
        exists = os.path.lexists(argument)
        if exists and _is_written_as_path(argument):
            paths.append(Path(argument))
            continue
        if _is_video_file_name(argument):
            raise InputError(f"{argument}: no such file; to search for these words, put them in a file for --queries")
        must_be_query = needs_query and number == len(others) and not queries
        if exists and not must_be_query and _holds_videos(Path(argument)):
            raise InputError(
                f"{argument!r} could be a query or a folder of videos; write .{os.sep}{argument} for the folder, "
                "or put the query in a file for --queries"
            )
        queries.append(argument)
    return paths, queries


def _is_written_as_path(argument: str) -> bool:
    return bool(Path(argument).suffix) or os.sep in argument


def _is_video_file_name(argument: str) -> bool:
    """Whether it is a single word that ends as a video file does."""
    return argument.lower().endswith(VIDEO_SUFFIXES) and len(argument.split()) == 1


def _holds_videos(path: Path) -> bool:
    from feature_extraction.folders import scan_folder

    return path.is_dir() and bool(scan_folder(path).files)
