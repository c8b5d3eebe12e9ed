"""`nlvl check`: listing the problems of a data set."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from nlvl.cli.options import MIN_SECONDS, Columns, FeaturePaths, Fps, Json, table_options
from nlvl.cli.printing import print_json, print_note

if TYPE_CHECKING:
    from nlvl.data.inspection import Problem

# Without --all, this many problems of each kind are listed.
MAX_PROBLEMS_SHOWN = 10


def check(
    annotations: Annotated[list[Path], Argument(metavar="ANNOTATIONS...", help="Files, or a data set's folder.")],
    features: FeaturePaths = None,
    videos: Annotated[Path | None, Option(help="The folder of video files. By default a data set's own.")] = None,
    transcripts: Annotated[Path | None, Option(help="The folder of subtitles. By default a data set's own.")] = None,
    columns: Columns = None,
    fps: Fps = None,
    seconds_per_row: Annotated[float | None, Option(min=MIN_SECONDS, help="For videos with no duration.")] = None,
    show_all: Annotated[bool, Option("--all", help=f"List more than {MAX_PROBLEMS_SHOWN} problems of a kind.")] = False,
    as_json: Json = False,
) -> None:
    """Name every problem in a data set. Exits with 1 if there is any."""
    from nlvl.data.check_files import check_files

    table = table_options(columns, fps)
    num_annotations, problems = check_files(annotations, features or (), seconds_per_row, videos, table, transcripts)
    names_a_folder = any(path.is_dir() for path in annotations)
    if not (features or videos or transcripts or names_a_folder):
        print_note("Only the annotations were checked. Name their folder, --videos or --features too.")

    if as_json:
        counts = Counter(problem.kind for problem in problems)
        print_json({"total": num_annotations, "counts": counts, "problems": [asdict(problem) for problem in problems]})
    else:
        _print_problems(problems, show_all)
        print(f"{num_annotations} rows, {len(problems)} problem(s)")
    raise Exit(1 if problems else 0)


def _print_problems(problems: list["Problem"], show_all: bool) -> None:
    """Print the problems under their kinds, in the order in which the kinds first came up."""
    problems_by_kind: dict[str, list[Problem]] = {}
    for problem in problems:
        problems_by_kind.setdefault(problem.kind, []).append(problem)
    for kind, group in problems_by_kind.items():
        print(f"{kind}: {len(group)}")
        shown = group if show_all else group[:MAX_PROBLEMS_SHOWN]
        for problem in shown:
            print(f"  {problem}")
        if len(shown) < len(group):
            print(f"  and {len(group) - len(shown)} more (--all lists them)")
