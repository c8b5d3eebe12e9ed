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

from feature_extraction.errors import InputError, join_names
from nlvl.cli.options import Device, EncoderName, Json, Precision, Weights, require_path
from nlvl.cli.printing import print_json


def extract(
    out: Annotated[Path, Option(help="The store: a folder, new or made by the same encoder.")],
    videos: Annotated[list[Path] | None, Argument(metavar="VIDEOS...", help="Video files, or folders of them.")] = None,
    encoder: EncoderName = None,
    weights: Weights = None,
    seconds_per_row: Annotated[float | None, Option(help="The length of a clip. By default the encoder's own.")] = None,
    frames: Annotated[int | None, Option(help="Frames per clip. By default the encoder's own.")] = None,
    precision: Precision = "auto",
    device: Device = None,
    forget: Annotated[list[Path] | None, Option(help="Take this offline file or folder for deleted.")] = None,
    prune: Annotated[bool, Option("--prune", help="Erase the features of deleted and replaced videos.")] = False,
    shard: Annotated[str | None, Option(help="3/8 takes every eighth video, from the third.")] = None,
    jobs: Annotated[int | None, Option(min=1, max=10_000, help="Run this many shards through Hydra.")] = None,
    hydra: Annotated[list[str] | None, Option(help="An override for --jobs, such as hydra/launcher=joblib.")] = None,
    as_json: Json = False,
) -> None:
    """Keep a feature store in step with some videos, encoding what it lacks. Exits with 1 if any video failed."""
    from feature_extraction import extraction
    from feature_extraction import store as stores
    from feature_extraction.encoders import choose_encoder
    from feature_extraction.encoders.protocol import EncoderOptions
    from feature_extraction.folders import Scan, find_videos

    if (jobs and shard) or (hydra and not jobs):
        raise InputError("--jobs makes its own shards, and --hydra needs --jobs")
    if prune and shard:
        raise InputError("another shard may yet find a video under a new name; use --prune once all have finished")
    if not (videos or ((prune or forget) and stores.is_store(out))):
        raise InputError(f"{out}: is not a store" if prune or forget else "name the videos to extract, or their folder")
    if videos and len(videos) == 1:
        require_path(videos[0])
    extraction.parse_shard(shard or "1/1")
    options = EncoderOptions(weights, seconds_per_row, frames, precision, device)
    scan = find_videos(videos) if videos else Scan()
    scan.report_omissions()
    store = out.absolute()

    def run(part: str) -> dict[str, Any]:
        return asdict(extraction.extract(scan, store, choose_encoder(encoder, options, store), part))

    parts = []
    if videos:
        with redirect_stdout(sys.stderr):
            parts = _launch(run, jobs, hydra or [], store) if jobs else [run(shard or "1/1")]
    encoded, skipped = ([video for part in parts for video in part[key]] for key in ("encoded", "skipped"))
    failed = {video: cause for part in parts for video, cause in part["failed"].items()}
    gone = sorted({video for part in parts for video in part["gone"]})
    for place in forget or ():
        gone += stores.forget(store, place)
    erased = stores.prune(store) if prune and stores.is_store(store) else 0
    for cause in failed.values():
        print(f"error: {cause}", file=sys.stderr)
    if as_json:
        lists = {"encoded": encoded, "skipped": skipped, "failed": failed, "gone": gone}
        print_json({"store": str(out), **lists, "erased": erased})
    else:
        print(f"{out}: {len(encoded)} encoded, {len(skipped)} already there, {len(failed)} failed")
        if gone:
            print(f"Deleted or replaced, and out of the results: {join_names(gone, limit=5)}")
        if prune:
            print(f"Erased the features of {erased} video(s)")
    raise typer.Exit(int(bool(failed)))


def _launch(run: Callable[[str], dict[str, Any]], jobs: int, overrides: list[str], store: Path) -> list[dict[str, Any]]:
    from unittest.mock import patch

    from nlvl.training.jobs import run_jobs

    with patch.dict(os.environ, NLVL_JOBS_DIR=str(store / ".jobs")):
        arguments = ["-m", f"shard=range(1,{jobs + 1})", *overrides]
        return run_jobs("extract", arguments, lambda values: run(f"{values.shard}/{jobs}"))
