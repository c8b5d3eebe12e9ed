"""Telling videos from queries, which follow each other on the command line."""

import os
from collections.abc import Sequence
from pathlib import Path

from feature_extraction.errors import InputError
from feature_extraction.names import VIDEO_SUFFIXES


def videos_and_queries(arguments: Sequence[str], needs_query: bool) -> tuple[list[Path], list[str]]:
    """The first argument is a path, and so is any other that is written as one, as a shell's pattern gives them.

    With `needs_query`, the last argument is a query if nothing else is, even if a folder has its name.
    """
    paths = [Path(arguments[0])]
    queries: list[str] = []
    for at, argument in enumerate(arguments[1:], 2):
        exists = os.path.lexists(argument)
        if exists and (Path(argument).suffix or os.sep in argument):
            paths.append(Path(argument))
        elif argument.lower().endswith(VIDEO_SUFFIXES) and len(argument.split()) == 1:
            raise InputError(f"{argument}: no such file; to search for these words, put them in a file for --queries")
        elif exists and not (needs_query and at == len(arguments) and not queries) and _holds_videos(Path(argument)):
            raise InputError(
                f"{argument!r} could be a query or a folder of videos; write .{os.sep}{argument} for the folder, "
                "or put the query in a file for --queries"
            )
        else:
            queries.append(argument)
    return paths, queries


def _holds_videos(path: Path) -> bool:
    from feature_extraction.folders import scan_folder

    return path.is_dir() and bool(scan_folder(path).files)
