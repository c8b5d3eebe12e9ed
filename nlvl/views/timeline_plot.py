"""One query on one video."""

import textwrap
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, MultipleLocator

from feature_extraction.timeline import format_time
from feature_extraction.video import VideoFile
from nlvl.data.records import Span
from nlvl.inference.outputs import Answer
from nlvl.spans import iou
from nlvl.views.figures import COLOURS, FAINT, GREY, INK, PAGE_WIDTH, Plot, printable, styled

# Heights, in inches.
FILM, LANE, CURVES, HOPS, GAP, LINE, AXIS = 0.5, 0.2, 0.42, 0.5, 0.07, 0.17, 0.46
CHARACTER, FILM_PIXELS = 0.068, 96
TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200)


def plot_timeline(
    answers: Answer | Mapping[str, Answer],
    truth: Sequence[Span] = (),
    *,
    top_k: int = 3,
    width: float = PAGE_WIDTH,
    title: bool = True,
) -> Plot:
    """The film, the truth, and for each named answer its moments, its curves and where its policy looked."""
    named = answers if isinstance(answers, Mapping) else {"found": answers}
    first = next(iter(named.values()))
    labels = {name: printable(name)[-22:] for name in named}
    left = 0.16 + CHARACTER * max(6, *map(len, labels.values()))
    heading = textwrap.wrap(printable(first.query), int((width - left) / 0.078), max_lines=4) if title else []
    film = first.file
    heights = [FILM] * bool(film) + [LANE] * bool(truth)
    for answer in named.values():
        heights += [LANE, CURVES] + [HOPS if len(answer.hops or ()) > 1 else LANE] * bool(answer.hops)
    top, height = (
        LINE * len(heading) + GAP * 1.5,
        LINE * len(heading) + sum(heights) + GAP * (len(heights) + 0.5) + AXIS,
    )
    with styled():
        figure, lanes = Plot(figsize=(width, height)), []
        figure.text(left / width, 1 - GAP / height, "\n".join(heading), va="top", size=9, weight="bold")
        for size in heights:
            lanes.append(
                figure.add_axes((left / width, 1 - (top + size) / height, 1 - (left + 0.14) / width, size / height))
            )
            lanes[-1].set(xlim=(0, first.duration), ylim=(0, 1), xticks=[], yticks=[])
            lanes[-1].spines[:].set_visible(False)
            top += size + GAP
        waiting = iter(lanes)
        if film:
            strip = _filmstrip(film, film.stat().st_ctime_ns, round((width - left - 0.14) / FILM, 1))
            next(waiting).imshow(strip, extent=(0, first.duration, 0, 1), aspect="auto")
        if truth:
            _spans(_label(next(waiting), "truth"), truth, INK, [""] * len(truth), width - left)
        for index, (name, answer) in enumerate(named.items()):
            colour, moments = COLOURS[index % len(COLOURS)], answer.moments[:top_k]
            notes = [f"{rank}" if len(moments) > 1 else "" for rank in range(1, len(moments) + 1)]
            for rank, moment in enumerate(moments if truth else ()):
                notes[rank] = (
                    f"{notes[rank] and notes[rank] + ': '}IoU {iou(np.array(moment[:2]), np.array(truth)).max():.2f}"
                )
            _spans(
                _label(next(waiting), labels[name]),
                [moment[:2] for moment in moments],
                colour,
                notes,
                width - left,
                ranked=True,
            )
            _curves(next(waiting), answer, colour, truth)
            if answer.hops:
                _hops(_label(next(waiting), "looked"), answer.hops, colour, truth)
        _time_axis(lanes[-1], first.duration, width - left)
        handles, texts = next(lane for lane in lanes if lane.get_legend_handles_labels()[0]).get_legend_handles_labels()
        figure.legend(handles, texts, loc="lower right", ncols=3, fontsize=7, borderaxespad=0.1, columnspacing=1.2)
    return figure


def _label(lane: Axes, text: str) -> Axes:
    lane.set_ylabel(text, rotation=0, ha="right", va="center")
    return lane


@lru_cache(maxsize=8)
def _filmstrip(file: Path, _changed: int, aspect: float) -> np.ndarray:
    video = VideoFile(file)
    width, height = next(video.frames(np.zeros(1))).size
    count = int(np.clip(round(aspect * height / width), 1, 24))
    size = max(2, round(FILM_PIXELS * aspect / count)), FILM_PIXELS
    pictures = (frame.rgb(size) for frame in video.frames((np.arange(count) + 0.5) * video.duration / count))
    return np.hstack([np.pad(picture, ((0, 0), (1, 1), (0, 0)), constant_values=255) for picture in pictures])


def _spans(
    lane: Axes, spans: Sequence[Sequence[float]], colour: str, notes: list[str], inches: float, ranked: bool = False
) -> None:
    duration = lane.get_xlim()[1]
    lane.axhline(0.5, color=FAINT, zorder=0)
    if not spans:
        lane.text(duration / 2, 0.5, " no match ", ha="center", va="center", color=GREY, backgroundcolor="white")
    taken: list[Sequence[float]] = []
    for rank, ((start, end), note) in enumerate(zip(spans, notes)):
        lesser, need = ranked and rank > 0, (len(note) + 1) * CHARACTER * duration / inches
        shade: dict[str, Any] = {
            "facecolor": (colour, 0.2 if lesser else 1),
            "edgecolor": colour,
            "zorder": 2 - rank / 1000,
        }
        lane.add_patch(Rectangle((start, 0.04), end - start, 0.92, gid=f"moment-{rank}" if ranked else None, **shade))
        # A note goes inside its span, or else beside it, or nowhere if a better moment is in the way.
        places = [(start + end - need) / 2] * bool(end - start > need) + [end, start - need]
        others = [*taken, *(span for at, span in enumerate(spans) if at != rank and lesser)]
        free = (
            at for at in places if 0 <= at <= duration - need and not any(at < b and a < at + need for a, b in others)
        )
        if note and (place := next(free, None)) is not None:
            ink = "white" if start < place < end and not lesser else INK
            lane.text(place + need / 2, 0.46, note, ha="center", va="center", size=7, color=ink, zorder=3)
            taken.append((place, place + need))


def _shade(lane: Axes, truth: Sequence[Span]) -> None:
    for start, end in truth:
        lane.axvspan(start, end, color=INK, alpha=0.07, linewidth=0)


def _curves(lane: Axes, answer: Answer, colour: str, truth: Sequence[Span]) -> None:
    """The start and end curves are each scaled to their own peak."""
    edges = np.linspace(0, answer.duration, len(answer.highlight) + 1)
    middles = np.r_[0, (edges[:-1] + edges[1:]) / 2, answer.duration]
    highlight, starts, ends = (np.pad(curve, 1, "edge") for curve in (answer.highlight, answer.starts, answer.ends))
    _shade(lane, truth)
    lane.fill_between(middles, highlight, color=colour, alpha=0.3, linewidth=0, label="highlight")
    lane.plot(middles, starts / starts.max(), color=colour, linewidth=1, label="start")
    lane.plot(middles, ends / ends.max(), color=INK, linewidth=0.9, linestyle=(0, (3, 1.5)), label="end")
    lane.set_ylim(-0.03, 1.05)


def _hops(lane: Axes, hops: list[list[float]], colour: str, truth: Sequence[Span]) -> None:
    """Rounds run from top to bottom."""
    _shade(lane, truth)
    rounds = [number for number, times in enumerate(hops) for _ in times]
    single = len(rounds) < 2 * len(hops)
    lane.plot(
        np.concatenate(hops),
        rounds,
        "o-" if single else "o",
        color=colour,
        markersize=2.2,
        linewidth=0.4,
        clip_on=False,
    )
    lane.set_ylim(len(hops) - 0.5, -0.5)


def _time_axis(lane: Axes, duration: float, inches: float) -> None:
    step = next((step for step in TICKS if duration / step <= inches * 1.4), duration)
    lane.spines["bottom"].set(visible=True, position=("outward", 2))
    lane.xaxis.set_major_locator(MultipleLocator(step))
    lane.xaxis.set_major_formatter(
        FuncFormatter(lambda seconds, _: format_time(max(seconds, 0), decimals=int(step < 1)))
    )
