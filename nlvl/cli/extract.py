"""`nlvl extract`: keeping a feature store in step with its videos."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from feature_extraction.errors import InputError, join_names
from nlvl.cli.options import (
    Device,
    EncoderName,
    Json,
    Precision,
    Speech,
    SpeechModel,
    Weights,
    require_paths,
)
from nlvl.cli.printing import print_error, print_json

if TYPE_CHECKING:
    from feature_extraction.encoders.protocol import EncoderOptions
    from feature_extraction.encoders.whisper import Transcriber
    from feature_extraction.extraction import ExtractionResult
    from feature_extraction.folders import Scan
    from feature_extraction.transcript_updates import TranscriptOptions

# A larger --jobs is taken for a mistake.
MAX_JOBS = 10_000
# The summary names this many of the videos that were deleted or replaced.
MAX_GONE_SHOWN = 5

_ALL_VIDEOS_SHARD = "1/1"


def extract(
    out: Annotated[Path, Option(help="The store: a folder, new or made by the same encoder.")],
    videos: Annotated[list[Path] | None, Argument(metavar="VIDEOS...", help="Video files, or folders of them.")] = None,
    encoder: EncoderName = None,
    weights: Weights = None,
    seconds_per_row: Annotated[float | None, Option(help="The length of a clip. By default the encoder's own.")] = None,
    frames: Annotated[int | None, Option(help="Frames per clip. By default the encoder's own.")] = None,
    precision: Precision = "auto",
    device: Device = None,
    speech: Speech = False,
    speech_model: SpeechModel = None,
    forget: Annotated[list[Path] | None, Option(help="Take this offline file or folder for deleted.")] = None,
    prune: Annotated[bool, Option("--prune", help="Erase what is stored of deleted and replaced videos.")] = False,
    shard: Annotated[str | None, Option(help="3/8 takes every eighth video, from the third.")] = None,
    jobs: Annotated[int | None, Option(min=1, max=MAX_JOBS, help="Run this many shards through Hydra.")] = None,
    hydra: Annotated[list[str] | None, Option(help="An override for --jobs, such as hydra/launcher=joblib.")] = None,
    as_json: Json = False,
) -> None:
    """Keep a store of features and transcripts in step with some videos. Exits with 1 if any video failed."""
    from feature_extraction import store as stores
    from feature_extraction.encoders.protocol import EncoderOptions
    from feature_extraction.extraction import parse_shard
    from feature_extraction.folders import find_videos
    from feature_extraction.transcript_updates import TranscriptOptions
    from nlvl.data.transcripts import TranscriptFinder

    if (jobs and shard) or (hydra and not jobs):
        raise InputError("--jobs makes its own shards, and --hydra needs --jobs")
    if prune and shard:
        raise InputError("another shard may yet find a video under a new name; use --prune once all have finished")
    if (speech or speech_model) and not videos:
        raise InputError("name the videos to transcribe, or their folder")
    _require_work(videos or [], out, tidies_store=bool(prune or forget))
    shard = shard or _ALL_VIDEOS_SHARD
    parse_shard(shard)
    options = EncoderOptions(weights, seconds_per_row, frames, precision, device)
    store = out.absolute()

    shard_results = []
    if videos:
        scan = find_videos(videos)
        scan.report_omissions()
        finder = TranscriptFinder(_transcriber(speech_model or speech, device))
        transcripts = TranscriptOptions(finder, device, replace_other_models=bool(speech_model))
        extract_shard = partial(_extract_shard, scan, store, encoder, options, transcripts)
        with redirect_stdout(sys.stderr):
            shard_results = _launch_shards(extract_shard, jobs, hydra or [], store) if jobs else [extract_shard(shard)]
    result = _merge(shard_results)
    for path in forget or ():
        result.gone += stores.forget(store, path)
    num_erased = stores.prune(store) if prune and stores.is_store(store) else 0

    for cause in result.failed.values():
        print_error(cause)
    if as_json:
        print_json({"store": str(out), **asdict(result), "erased": num_erased})
    else:
        _print_summary(out, result)
        if prune:
            print(f"Erased the features of {num_erased} video(s)")
    raise Exit(1 if result.failed else 0)


def _transcriber(speech: bool | str, device: str | None) -> "Transcriber | None":
    """Whisper needs torch, which an encoder may not, so it is imported only when it is asked for."""
    if not speech:
        return None
    from feature_extraction.encoders.whisper import choose_transcriber

    return choose_transcriber(speech, device)


def _require_work(videos: list[Path], out: Path, tidies_store: bool) -> None:
    """Check that there are videos to extract, or else a store for --prune or --forget to work on."""
    from feature_extraction.store import is_store

    if not videos and not tidies_store:
        raise InputError("name the videos to extract, or their folder")
    if not videos and not is_store(out):
        raise InputError(f"{out}: is not a store")
    # One missing path among several is a failure of that video alone.
    if len(videos) == 1:
        require_paths(videos[0])


def _extract_shard(
    scan: "Scan",
    store: Path,
    encoder_name: str | None,
    options: "EncoderOptions",
    transcripts: "TranscriptOptions",
    shard: str,
) -> "ExtractionResult":
    """Extract one shard. The encoder is built here, since each job may run in another process."""
    from feature_extraction import extraction
    from feature_extraction.encoders import choose_encoder

    return extraction.extract(scan, store, choose_encoder(encoder_name, options, store), shard, transcripts)


def _launch_shards(
    extract_shard: Callable[[str], "ExtractionResult"], num_jobs: int, overrides: list[str], store: Path
) -> list["ExtractionResult"]:
    """Run each shard as a job of a Hydra multirun. The jobs' results come back as JSON."""
    from feature_extraction.extraction import ExtractionResult
    from nlvl.training.jobs import run_jobs

    documents = run_jobs(
        "extract",
        ["-m", f"shard=range(1,{num_jobs + 1})", *overrides],
        lambda config: asdict(extract_shard(f"{config.shard}/{num_jobs}")),
        # conf/extract.yaml reads this as the folder for Hydra's own files.
        {"NLVL_JOBS_DIR": str(store / ".jobs")},
    )
    return [ExtractionResult(**document) for document in documents]


def _merge(shard_results: list["ExtractionResult"]) -> "ExtractionResult":
    from feature_extraction.extraction import ExtractionResult

    merged = ExtractionResult()
    for result in shard_results:
        merged.encoded += result.encoded
        merged.skipped += result.skipped
        merged.failed |= result.failed
        merged.gone += result.gone
        merged.transcripts += result.transcripts
    # Several shards may notice that the same video is gone.
    merged.gone = sorted(set(merged.gone))
    return merged


def _print_summary(out: Path, result: "ExtractionResult") -> None:
    print(f"{out}: {len(result.encoded)} encoded, {len(result.skipped)} already there, {len(result.failed)} failed")
    if result.transcripts:
        print(f"Updated the transcripts of {len(result.transcripts)} video(s)")
    if result.gone:
        print(f"Deleted or replaced, and out of the results: {join_names(result.gone, limit=MAX_GONE_SHOWN)}")
