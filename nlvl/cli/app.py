"""The `nlvl` command."""

import atexit
import gc
import io
import logging
import sys

import typer

from feature_extraction.errors import InputError
from nlvl.cli import annotated, extracting, videos
from nlvl.cli.allocator import keep_freed_memory

app = typer.Typer(
    help="Find the seconds of a video in which a sentence happens.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (videos.locate, videos.chapters, videos.serve, extracting.extract, annotated.demo):
    app.command()(command)
app.command(context_settings={"ignore_unknown_options": True})(annotated.train)
for other in (annotated.evaluate, annotated.score, annotated.check, annotated.download, annotated.mine):
    app.command()(other)


def main() -> None:
    keep_freed_memory()
    # Importing torch and transformers makes millions of objects, which the collector would scan again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for name in ("nlvl", "feature_extraction"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [logging.StreamHandler()], False
        logger.setLevel(logging.INFO)
    try:
        app(prog_name="nlvl")
    except (InputError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print(f"error: {cause}", file=sys.stderr)
        sys.exit(2)
