"""`nlvl mine`: making step annotations from the subtitles of how-to videos."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from feature_extraction.errors import InputError
from nlvl.cli.options import Json
from nlvl.cli.printing import print_json

if TYPE_CHECKING:
    from nlvl.chapters.mining import Verdict

_OUTPUT_SUFFIXES = (".csv", ".json", ".jsonl")


def mine(
    folder: Annotated[Path, Argument(help="What yt-dlp saved: .info.json files and subtitles.")],
    out: Annotated[Path, Option(help="The new annotation file: .csv, .json or .jsonl.")],
    as_json: Json = False,
) -> None:
    """Label the steps of how-to videos from their speech. Exits with 1 if no video is kept."""
    from nlvl.chapters import mining

    if out.suffix.lower() not in _OUTPUT_SUFFIXES or out.exists():
        raise InputError(f"{out}: --out takes a new .csv, .json or .jsonl file")
    verdicts = list(mining.mine(folder))
    accepted = [verdict for verdict in verdicts if verdict.steps]
    if accepted:
        mining.write_steps(out, accepted)
    if as_json:
        _print_as_json(verdicts, len(accepted), out)
    else:
        _print_as_lines(verdicts, len(accepted), out)
    raise Exit(0 if accepted else 1)


def _print_as_json(verdicts: list["Verdict"], num_accepted: int, out: Path) -> None:
    videos = [{"video": verdict.video, "kept": bool(verdict.steps), "reason": verdict.reason} for verdict in verdicts]
    written_file = str(out) if num_accepted else None
    print_json({"out": written_file, "kept": num_accepted, "total": len(verdicts), "videos": videos})


def _print_as_lines(verdicts: list["Verdict"], num_accepted: int, out: Path) -> None:
    for verdict in verdicts:
        outcome = "kept" if verdict.steps else "left"
        print(f"{outcome}  {verdict.video}: {verdict.reason}")
    summary = f"Kept {num_accepted} of {len(verdicts)} videos"
    if num_accepted:
        summary += f"; wrote {out}"
    print(summary)
