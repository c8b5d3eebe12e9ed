"""Plots of whole evaluations. Each takes one, or several to compare."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import NullLocator

from nlvl.evaluation.comparison import names
from nlvl.evaluation.result import Evaluation
from nlvl.views.figures import GREY, PAGE_WIDTH, Plot, printable, series, styled

Results = Evaluation | Sequence[Evaluation]
GROUPS = 4


def _named(results: Results) -> list[tuple[str, Evaluation]]:
    every = [results] if isinstance(results, Evaluation) else results
    return [(printable(name)[-40:], result) for name, result in zip(names(every), every)]


def _legend(axes: Axes) -> None:
    # Given in full, since a label that starts with an underscore would otherwise be left out.
    lines = [line for line in axes.lines if not str(line.get_label()).startswith("_child")]
    axes.legend(lines, [str(line.get_label()) for line in lines], fontsize=7, handlelength=2.6)


def _truths(result: Evaluation) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the rows that have a usable span: their places, that span, and their video's length."""
    usable = [(at, *spans[0], row.duration) for at, row in enumerate(result.annotations) if (spans := row.usable_spans)]
    table = np.array(usable, float).reshape(-1, 4)
    return table[:, 0].astype(int), table[:, 1:3], table[:, 3]


def plot_recall(results: Results, width: float = PAGE_WIDTH / 2) -> Plot:
    """How many first moments reach each IoU."""
    thresholds, named = np.linspace(0.05, 0.95, 19), _named(results)
    with styled():
        axes = (figure := Plot(figsize=(width, 2.5), layout="constrained")).subplots()
        for index, (name, result) in enumerate(named):
            recall = 100 * (result.overlaps[:, None] >= thresholds).mean(axis=0)
            axes.plot(thresholds, recall, label=name, markevery=3, clip_on=False, **series(index))
        floor = 100 * (named[0][1].floor_overlaps[:, None] >= thresholds).mean(axis=0)
        axes.plot(thresholds, floor, label="floor", color=GREY, linestyle=":")
        axes.set(title="Recall against IoU", xlabel="IoU threshold", ylabel="R@1, %", xlim=(0, 1), ylim=(0, 100))
        axes.grid()
        _legend(axes)
    return figure


def _aspects(result: Evaluation) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    places, spans, durations = _truths(result)
    yield "moment's length, s", np.ptp(spans, axis=1), result.overlaps[places]
    yield "moment's middle, % of video", 100 * spans.mean(axis=1) / durations, result.overlaps[places]
    yield "video's length, s", durations, result.overlaps[places]


def plot_breakdown(results: Results, width: float = PAGE_WIDTH) -> Plot:
    """Accuracy in quarters of the queries, by three aspects of their moments."""
    named = _named(results)
    with styled():
        panels = (figure := Plot(figsize=(width, 2.2), layout="constrained")).subplots(1, 3, sharey=True)
        for axes, *aspects in zip(panels, *(_aspects(result) for _, result in named)):
            label, values, _ = aspects[0]
            edges = np.quantile(values, np.linspace(0, 1, GROUPS + 1)) if len(values) else np.zeros(2)
            edges = distinct if len(distinct := np.unique(edges.round(int(np.ptp(edges) < 8)))) > 1 else edges[[0, -1]]
            for index, ((name, _), (_, own, overlaps)) in enumerate(zip(named, aspects)):
                groups = np.searchsorted(edges[1:-1], own)
                present = np.unique(groups)
                axes.plot(
                    present,
                    [100 * overlaps[groups == one].mean() for one in present],
                    label=name,
                    clip_on=False,
                    **series(index),
                )
            ranges = [f"{low:.5g}\N{EN DASH}\n{high:.5g}" for low, high in pairwise(edges)]
            axes.set(
                xticks=range(len(ranges)),
                xticklabels=ranges,
                xlabel=label,
                xlim=(-0.4, len(ranges) - 0.6),
                ylim=(0, 100),
            )
            axes.grid(axis="y")
        panels[0].set(title="Accuracy by kind of moment", ylabel="mIoU, %")
        _legend(panels[-1])
    return figure


def plot_density(results: Results, width: float | None = None) -> Plot:
    """Where moments lie. A model that has learned only the bias piles its answers on the truth's densest spot."""
    named = _named(results)
    _, spans, durations = _truths(named[0][1])
    shares = [("truth", spans / durations[:, None])]
    for name, result in named:
        answered = ((found[0], row.duration or 1) for row in result.annotations if (found := result.found.get(row.qid)))
        shares.append(
            (name, np.array([(one.start / length, one.end / length) for one, length in answered]).reshape(-1, 2))
        )
    bins = int(np.clip(len(spans) ** 0.5, 8, 25))
    grids = [
        100 * np.histogram2d(one[:, 0], one[:, 1], bins, [[0, 1], [0, 1]])[0].T / max(1, len(one)) for _, one in shares
    ]
    columns = min(len(shares), 4)
    rows, width = -(-len(shares) // columns), width or min(PAGE_WIDTH, 1.1 + 1.7 * columns)
    with styled():
        figure = Plot(figsize=(width, 0.3 + rows * ((width - 1.1) / columns + 0.45)), layout="compressed")
        panels, scale = (
            figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False),
            PowerNorm(0.5, 0, np.max(grids) or 1),
        )
        for axes, (name, _), grid in zip(panels.flat, shares, grids):
            image = axes.imshow(
                grid, origin="lower", extent=(0, 100, 0, 100), cmap="Blues", norm=scale, interpolation="nearest"
            )
            axes.set(title=name[-20:], xlabel="start, % of video", xticks=(0, 50, 100), yticks=(0, 50, 100))
        for axes in panels.flat[len(shares) :]:
            axes.set_visible(False)
        for axes in panels[:, 0]:
            axes.set_ylabel("end, % of video")
        figure.colorbar(image, ax=panels, label="% of moments", aspect=25).outline.set_visible(False)
    return figure


def plot_budgets(result: Evaluation, width: float = PAGE_WIDTH / 2, name: str = "") -> Plot:
    """Accuracy against the clips that each policy saw. The evaluation must have been given policies or budgets."""
    with styled():
        axes = (figure := Plot(figsize=(width, 2.5), layout="constrained")).subplots()
        for index, (label, points) in enumerate(groupby(result.sweep, key=lambda point: point.label)):
            shares, values = zip(*sorted((100 * point.share, point.scores.values["miou"]) for point in points))
            axes.plot(shares, values, label=label, **series(index))
        axes.axhline(result.all_clips.values["miou"], color=GREY, linestyle=":", label="all clips")
        low = min([4, *(80 * point.share for point in result.sweep if point.share)])
        ticks = [tick for tick in (0.1, 0.3, 1, 2, 5, 10, 25, 50, 100) if tick >= low]
        axes.set(
            title=printable(f"{name[-20:]}: accuracy against budget") if name else "Accuracy against budget",
            xlabel="clips encoded, %",
            ylabel="mIoU, %",
            xscale="log",
            ylim=(0, None),
        )
        axes.set_ylim(0, min(100, 1.1 * axes.get_ylim()[1]))
        axes.set(xlim=(low, 110), xticks=ticks, xticklabels=[f"{tick:g}" for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.grid()
        lines = list(axes.lines)
        figure.set_figheight(2.5 + 0.16 * ((len(lines) + 1) // 2))
        figure.legend(
            lines,
            [str(line.get_label()) for line in lines],
            loc="outside lower center",
            ncols=2,
            fontsize=6.5,
            columnspacing=1,
        )
    return figure
