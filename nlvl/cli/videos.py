"""The commands that take a video and answer about it."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from feature_extraction.errors import InputError
from nlvl.cli.arguments import videos_and_queries
from nlvl.cli.options import (
    CaptionerRun,
    Device,
    Duration,
    EncoderName,
    Json,
    LocalizerRun,
    Precision,
    Trust,
    VideoName,
    Weights,
    require_path,
)
from nlvl.cli.printing import print_found, print_json, print_utf8
from nlvl.data.budget_amounts import parse_budget

if TYPE_CHECKING:
    from feature_extraction.encoders.protocol import Encoder
    from nlvl.data.subtitles import Cue
    from nlvl.inference.library import Found
    from nlvl.inference.localizer import Localizer


def _encoder(
    store: Path | None, name: str | None, weights: str | None, precision: str, device: str | None
) -> "Encoder":
    from feature_extraction.encoders import choose_encoder
    from feature_extraction.encoders.protocol import EncoderOptions

    return choose_encoder(name, EncoderOptions(weights, precision=precision, device=device), store)


def _localizer(
    path: Path | None, model: Path | None, name: str | None, weights: str | None, precision: str, device: str | None
) -> "Localizer":
    if model and (name or precision != "auto"):
        raise InputError("a model uses the encoder that it was trained on; leave out --encoder and --precision")
    if model:
        require_path(model)
    from nlvl.inference.localizer import Localizer

    if model:
        return Localizer.load(model, device, weights)
    return Localizer.zero_shot(_encoder(path, name, weights, precision, device), device)


def locate(
    video: Annotated[Path, Argument(help="Videos or folders of them, a store, or a file of features.")],
    queries: Annotated[list[str] | None, Argument(metavar="QUERY...", help="Sentences, each in quotes.")] = None,
    model: LocalizerRun = None,
    queries_file: Annotated[Path | None, Option("--queries", help="A text file with a query on each line.")] = None,
    top_k: Annotated[int, Option(min=1, max=1000, help="The most moments to give for a query.")] = 1,
    threshold: Annotated[float | None, Option(min=0, max=1, help="The lowest score; 0 always answers.")] = None,
    policy: Annotated[str | None, Option(help="adaptive (the default), uniform, random, or a learned one.")] = None,
    budget: Annotated[str | None, Option(help="Clips that a query may see of a video: 0.1, 10% or 40.")] = None,
    cut: Annotated[Path | None, Option(help="Write each moment to this video file, numbered if several.")] = None,
    plot: Annotated[Path | None, Option(help="Draw each query's timeline to this .png, .svg or .pdf.")] = None,
    name: VideoName = None,
    encoder: EncoderName = None,
    weights: Weights = None,
    precision: Precision = "auto",
    duration: Duration = None,
    trust: Trust = False,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Find where sentences happen. Exits with 1 if a video of a folder could not be read."""
    from feature_extraction.files import read_text, require_new
    from feature_extraction.writing import check_target
    from nlvl.data.queries import validate_query

    paths, asked = videos_and_queries([str(video), *(queries or [])], needs_query=not queries_file)
    for line, query in enumerate(read_text(queries_file).split("\n") if queries_file else (), 1):
        if query.strip():
            asked.append(validate_query(query, f"{queries_file}:{line}").strip())
    if not asked:
        raise InputError("give a query, in quotes")
    for query in asked:
        validate_query(query)
    for path in paths:
        require_path(path)
    if budget is not None:
        parse_budget(budget)
    for target in (cuts := _numbered(cut, len(asked), top_k)).values():
        check_target(target)
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{plot}: a plot is written as .png, .svg or .pdf")
    for target in (plots := _numbered(plot, len(asked), 1)).values():
        require_new(target)
    from nlvl.inference import library

    library.require_searchable(paths, zero_shot=not model)
    localizer = _localizer(video, model, encoder, weights, precision, device)
    videos = library.collect(localizer, paths, duration, trust)
    videos = videos.pick(name, video) if name else videos
    results, failures = library.locate_all(localizer, videos, asked, top_k, threshold, policy, budget)
    print_json([found.to_json() for found in results]) if as_json else print_found(results, len(videos.items) > 1)
    if not as_json and not all(found.hits for found in results):
        print("--threshold 0 gives the best guess, however low it scores.", file=sys.stderr)
    failures += _write(results, cuts, plots)
    for cause in failures:
        print(f"error: {cause}", file=sys.stderr)
    raise typer.Exit(int(bool(failures)))


def _numbered(path: Path | None, queries: int, ranks: int) -> dict[tuple[int, int], Path]:
    """A file for each rank of each query: NAME-QUERY-RANK, less any number that is always one."""
    if path is None:
        return {}
    return {
        (query, rank): path.parent
        / (path.stem + f"-{query + 1}" * (queries > 1) + f"-{rank + 1}" * (ranks > 1) + path.suffix)
        for query in range(queries)
        for rank in range(ranks)
    }


def _write(results: list["Found"], cuts: dict[tuple[int, int], Path], plots: dict[tuple[int, int], Path]) -> list[str]:
    """Write the cuts and plots that can be made. Returns why any cut could not."""
    from feature_extraction.writing import cut

    failures = []
    for query, found in enumerate(results):
        for rank, hit in enumerate(found.hits if cuts else ()):
            if not hit.answer.origin:
                raise InputError(f"{hit.video}: only its features are here, so it cannot be cut")
            if file := hit.answer.file:
                cut(file, cuts[query, rank], hit.start, hit.end)
                print(f"Wrote {cuts[query, rank]}", file=sys.stderr)
            else:
                failures.append(
                    f"{hit.answer.origin.files[0]}: is absent or has changed since it was indexed, so it is not cut; "
                    "plug in its drive, or run `nlvl extract` again"
                )
        if plots and found.hits:
            from nlvl.views import plot_timeline, save

            save(plot_timeline(found.hits[0].answer), plots[query, 0])
            print(f"Wrote {plots[query, 0]}", file=sys.stderr)
    return failures


def chapters(
    video: Annotated[Path, Argument(help="A video, a file of features, or a store with --video.")],
    model: Annotated[Path | None, Option(help="A run of experiment=steps. Without one, nothing is trained.")] = None,
    captioner: CaptionerRun = None,
    transcript: Annotated[Path | None, Option(help="SRT or WebVTT. By default the one beside the video.")] = None,
    style: Annotated[str, Option("--format", help="table, json, vtt or youtube.")] = "table",
    beam: Annotated[int | None, Option(min=1, max=64, help="The captioner's beam; 1 is greedy.")] = None,
    name: VideoName = None,
    encoder: EncoderName = None,
    weights: Weights = None,
    precision: Precision = "auto",
    duration: Duration = None,
    trust: Trust = False,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Split a video into contiguous, titled steps."""
    from nlvl.chapters.formats import FORMATS

    if style.lower() not in FORMATS:
        raise InputError(f"the format is {style!r}; choose {', '.join(FORMATS)}")
    if (model or captioner) and (encoder or precision != "auto"):
        raise InputError("a model uses the encoder that it was trained on; leave out --encoder and --precision")
    for path in filter(None, (video, model, captioner, transcript)):
        require_path(path)
    from nlvl.inference import library
    from nlvl.inference.chapterer import Chapterer

    chapterer = Chapterer.load(
        model, captioner, lambda: _encoder(None, encoder, weights, precision, device), device, weights
    )
    (item,) = library.collect(chapterer, [video], duration, trust).pick(name, video).items.values()
    opened = item.open()
    file = opened.origin.find() if opened.origin and not transcript else None
    spoken = _cues_beside(file) if file else transcript
    style = "json" if as_json else style.lower()
    text = FORMATS[style](chapterer.chapters(opened, spoken, beam))
    print_utf8(text) if style == "vtt" else print(text)


def _cues_beside(video: Path) -> list["Cue"]:
    """Subtitles that merely lie beside a video do not stop its chapters."""
    from nlvl.data.subtitles import read_subtitles, subtitles_beside

    if not (subtitles := subtitles_beside(video)):
        return []
    print(f"Reading {subtitles}", file=sys.stderr)
    try:
        return read_subtitles(subtitles)
    except InputError as error:
        print(f"Going on without subtitles: {error}", file=sys.stderr)
        return []


def serve(
    model: LocalizerRun = None,
    steps: Annotated[Path | None, Option(help="A run of experiment=steps, for the chapters.")] = None,
    captioner: CaptionerRun = None,
    host: Annotated[str, Option(help="The address to listen on. There is no login.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 7860,
    max_upload_mb: Annotated[int, Option(min=1)] = 4096,
    encoder: EncoderName = None,
    weights: Weights = None,
    precision: Precision = "auto",
    device: Device = None,
) -> None:
    """Serve the web page: drop in a video, type a sentence, click a moment."""
    try:
        from nlvl.web.server import listen, run
    except ModuleNotFoundError as error:
        raise InputError(f"the web page needs {error.name}; in nlvl's folder, run: pip install '.[serve]'") from error
    from nlvl.inference.chapterer import Chapterer

    with listen(host, port) as socket:
        localizer = _localizer(None, model, encoder, weights, precision, device)
        models = Chapterer.load(steps, captioner, device=device, weights=weights)
        run(socket, localizer, Chapterer(models.steps, models.captioner, localizer), max_upload_mb * 2**20)
