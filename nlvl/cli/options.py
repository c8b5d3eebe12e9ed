"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

from feature_extraction.errors import InputError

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


def require_path(path: Path) -> None:
    """Said here, a mistyped path is refused before any model loads."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
