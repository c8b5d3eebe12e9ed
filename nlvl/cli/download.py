"""`nlvl download`: fetching a benchmark's official annotation files."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from nlvl.cli.options import Json
from nlvl.cli.printing import print_json


def download(
    name: Annotated[str, Argument(help="charades, activitynet, tacos or qvhighlights.")],
    folder: Annotated[Path, Argument(metavar="DIR")],
    as_json: Json = False,
) -> None:
    """Fetch a benchmark's annotations, verifying their checksums."""
    from nlvl.data import official_files

    paths = [str(path) for path in official_files.download(name, folder)]
    if as_json:
        print_json(paths)
    else:
        print("\n".join(paths))
