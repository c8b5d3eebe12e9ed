"""`nlvl extract`."""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from feature_extraction.errors import InputError
from nlvl.cli.options import Device, EncoderName, Json, Precision, Weights, require_path
from nlvl.cli.output import print_json


def extract(
    videos: Annotated[list[Path], Argument(metavar="VIDEOS...", help="Video files, or folders of them.")],
    out: Annotated[Path, Option(help="The store: a folder, new or made by the same encoder.")],
    encoder: EncoderName = None,
    weights: Weights = None,
    seconds_per_row: Annotated[float | None, Option(help="The length of a clip. By default the encoder's own.")] = None,
    frames: Annotated[int | None, Option(help="Frames per clip. By default the encoder's own.")] = None,
    precision: Precision = "auto",
    device: Device = None,
    shard: Annotated[str | None, Option(help="3/8 takes every eighth video, from the third.")] = None,
    jobs: Annotated[int | None, Option(min=1, max=10_000, help="Run this many shards through Hydra.")] = None,
    hydra: Annotated[list[str] | None, Option(help="An override for --jobs, such as hydra/launcher=joblib.")] = None,
    as_json: Json = False,
) -> None:
    """Encode videos into a feature store, skipping what it has. Exits with 1 if any video failed."""
    from feature_extraction import extract as extraction
    from feature_extraction.encoders import DEFAULT, build_encoder, encoder_of
    from feature_extraction.encoders.protocol import Options
    from feature_extraction.store import provenance_of

    if (jobs and shard) or (hydra and not jobs):
        raise InputError("--jobs makes its own shards, and --hydra needs --jobs")
    if len(videos) == 1:
        require_path(videos[0])
    extraction.parse_shard(shard or "1/1")
    options, files, store = (
        Options(weights, seconds_per_row, frames, precision, device),
        extraction.find_videos(videos),
        out.absolute(),
    )

    def run(part: str) -> dict[str, Any]:
        # With no encoder named, a store goes on as it began.
        made = None if encoder or seconds_per_row or frames or precision != "auto" else provenance_of(store)
        built = encoder_of(made, weights, device) if made else build_encoder(encoder or DEFAULT, options)
        return asdict(extraction.extract(files, store, built, part))

    with redirect_stdout(sys.stderr):
        parts = _launch(run, jobs, hydra or [], store) if jobs else [run(shard or "1/1")]
    encoded, skipped = ([video for part in parts for video in part[key]] for key in ("encoded", "skipped"))
    failed = {video: cause for part in parts for video, cause in part["failed"].items()}
    for cause in failed.values():
        print(f"error: {cause}", file=sys.stderr)
    if as_json:
        print_json({"store": str(out), "encoded": encoded, "skipped": skipped, "failed": failed})
    else:
        print(f"{out}: {len(encoded)} encoded, {len(skipped)} already there, {len(failed)} failed")
    raise typer.Exit(int(bool(failed)))


def _launch(run: Callable[[str], dict[str, Any]], jobs: int, overrides: list[str], store: Path) -> list[dict[str, Any]]:
    from unittest.mock import patch

    from nlvl.jobs import run_jobs

    with patch.dict(os.environ, NLVL_JOBS_DIR=str(store / ".jobs")):
        arguments = ["-m", f"shard=range(1,{jobs + 1})", *overrides]
        return run_jobs("extract", arguments, lambda values: run(f"{values.shard}/{jobs}"))
