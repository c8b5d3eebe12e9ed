"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

from feature_extraction.errors import InputError
from nlvl.data.columns import TableOptions

Json = Annotated[bool, Option("--json", help="Print one JSON document on stdout.")]
FeaturePaths = Annotated[
    list[Path] | None, Option("--features", help="A folder, HDF5 file or store. Repeat it to join streams.")
]
EncoderName = Annotated[
    str | None,
    Option(
        "--encoder",
        help="siglip2 (the default), xclip, preview, i3d, motion, or a CLIP-family model's hub name or folder.",
    ),
]
Weights = Annotated[str | None, Option(help="Where the encoder's weights are. i3d needs this.")]
Precision = Annotated[str, Option(help="auto is int8 on an x86 processor and float16 on a GPU; or float32.")]
Device = Annotated[str | None, Option(help="Such as cpu or cuda:1. By default a GPU, if there is one.")]
Duration = Annotated[float | None, Option(min=1e-6, help="In seconds, for a file of features.")]
LocalizerRun = Annotated[Path | None, Option("--model", help="A trained run. Without one, answers are zero-shot.")]
CaptionerRun = Annotated[Path | None, Option(help="A run of experiment=captions, to write the titles.")]
VideoName = Annotated[str | None, Option("--video", help="Which video of a store or a folder.")]
Trust = Annotated[
    bool, Option("--trust-features", help="Take features to be of the kind and rate that the model was trained on.")
]
Columns = Annotated[
    list[str] | None, Option("--column", help="Names a column of a table, such as query=Behavior. Repeatable.")
]
Fps = Annotated[float | None, Option(help="Frames per second, for times given as timecodes or frame numbers.")]


def table_options(columns: list[str] | None, fps: float | None) -> TableOptions | None:
    """None if neither option was given."""
    named = {}
    for column in columns or ():
        role, _, name = column.partition("=")
        if not name:
            raise InputError(f"--column is {column!r}; write it as query=NAME, or video=, start=, end= and so on")
        named[role.strip().lower()] = name
    return TableOptions(named, fps) if named or fps is not None else None


def require_path(path: Path) -> None:
    """Said here, a mistyped path is refused before any model loads."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
