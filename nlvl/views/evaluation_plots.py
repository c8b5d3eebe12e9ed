"""Plots of whole evaluations: recall, accuracy by kind of moment, where moments lie, and accuracy against budget."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import NullLocator

from nlvl.evaluation.comparison import run_names
from nlvl.evaluation.result import Evaluation
from nlvl.views.figures import COLUMN_WIDTH, GREY, LEGEND_FONT_SIZE, PAGE_WIDTH, Plot, printable, series_style, styled

# One evaluation, or several to compare.
Results = Evaluation | Sequence[Evaluation]

# A run's name is cut to its last characters, since the end of a path is what tells runs apart.
MAX_LEGEND_CHARACTERS = 40
MAX_TITLE_CHARACTERS = 20
LEGEND_HANDLE_LENGTH = 2.6  # in font sizes; long enough to show a dash pattern
LINE_PLOT_HEIGHT = 2.5  # inches

# The recall plot: the IoU thresholds at which it is drawn, and which of them get a marker.
RECALL_CURVE_THRESHOLDS = np.linspace(0.05, 0.95, 19)
RECALL_MARKER_INTERVAL = 3

# The breakdown.
BREAKDOWN_HEIGHT = 2.2  # inches
NUM_QUANTILE_GROUPS = 4
MIN_RANGE_FOR_WHOLE_EDGES = 8  # over a smaller range of values, the groups' edges keep one decimal
GROUP_AXIS_MARGIN = 0.4  # beside the first and last group, in groups

# The density plot.
MIN_DENSITY_BINS = 8  # along each axis; between the limits, the square root of the number of moments
MAX_DENSITY_BINS = 25
DENSITY_GAMMA = 0.5  # under 1, so that sparse bins stay visible beside the densest
MAX_DENSITY_COLUMNS = 4
DENSITY_PANEL_WIDTH = 1.7  # inches, if the page has room
DENSITY_SIDE_MARGIN = 1.1  # inches, for the y labels and the colour bar
DENSITY_ROW_MARGIN = 0.45  # inches, for the titles and x labels of a row of panels
DENSITY_VERTICAL_MARGIN = 0.3  # inches
COLOUR_BAR_ASPECT = 25  # its length over its width

# The budget plot. Its x axis is logarithmic, in percent of the clips.
BUDGET_TICKS = (0.1, 0.3, 1, 2, 5, 10, 25, 50, 100)
BUDGET_AXIS_START = 4  # unless a budget lies near or under this
BUDGET_AXIS_START_PERCENT = 80  # of the smallest budget, in that case
BUDGET_AXIS_END = 110
BUDGET_HEADROOM = 1.1  # the factor by which the y axis is extended
BUDGET_LEGEND_COLUMNS = 2
BUDGET_LEGEND_ROW_HEIGHT = 0.16  # inches
BUDGET_LEGEND_FONT_SIZE = 6.5  # points


class _Truths(NamedTuple):
    """The first usable span of each annotation that has one.

    Attributes:
        indices: The positions of those annotations in the evaluation, of shape (n,).
        spans: Seconds, of shape (n, 2).
        durations: The lengths of their videos in seconds, of shape (n,).
    """

    indices: np.ndarray
    spans: np.ndarray
    durations: np.ndarray


class _Aspect(NamedTuple):
    """A property by which the breakdown groups queries.

    Attributes:
        label: The title of its axis.
        values: Its value for each query that has a usable span.
        ious: The IoU of each such query's first moment.
    """

    label: str
    values: np.ndarray
    ious: np.ndarray


def _named_results(results: Results) -> list[tuple[str, Evaluation]]:
    """Each evaluation, after its name in a legend."""
    if isinstance(results, Evaluation):
        results = [results]
    return [(printable(name)[-MAX_LEGEND_CHARACTERS:], result) for name, result in zip(run_names(results), results)]


def _labels(lines: Sequence[Artist]) -> list[str]:
    """The labels to pass to a legend. Left to find them itself, it would skip any that starts with an underscore."""
    return [str(line.get_label()) for line in lines]


def _add_legend(axes: Axes) -> None:
    # Matplotlib calls a line that has no label "_child0", "_child1" and so on.
    lines = [line for line in axes.lines if not str(line.get_label()).startswith("_child")]
    axes.legend(lines, _labels(lines), fontsize=LEGEND_FONT_SIZE, handlelength=LEGEND_HANDLE_LENGTH)


def _first_truths(result: Evaluation) -> _Truths:
    indices = []
    spans = []
    durations = []
    for index, annotation in enumerate(result.annotations):
        if usable_spans := annotation.usable_spans:
            indices.append(index)
            spans.append(usable_spans[0])
            durations.append(annotation.duration)
    return _Truths(np.array(indices, int), np.array(spans, float).reshape(-1, 2), np.array(durations, float))


def plot_recall(results: Results, width: float = COLUMN_WIDTH) -> Plot:
    """Plot R@1 against the IoU threshold, beside the floor and any best fixed window.

    Args:
        results: What `nlvl.evaluation.evaluate` returned, or a list of such results. The floor is the first one's.
        width: The figure's width in inches.

    Returns:
        The figure.
    """
    named_results = _named_results(results)
    _, first_result = named_results[0]
    with styled():
        figure = Plot(figsize=(width, LINE_PLOT_HEIGHT), layout="constrained")
        axes = figure.subplots()
        for index, (name, result) in enumerate(named_results):
            axes.plot(
                RECALL_CURVE_THRESHOLDS,
                _recall_curve(result.overlaps),
                label=name,
                markevery=RECALL_MARKER_INTERVAL,
                clip_on=False,
                **series_style(index),
            )
        if first_result.best_window:
            window_recall = _recall_curve(first_result.window_ious)
            label = first_result.title("best_window")
            axes.plot(RECALL_CURVE_THRESHOLDS, window_recall, label=label, color=GREY, linestyle="--")
        floor_recall = _recall_curve(first_result.floor_ious)
        axes.plot(RECALL_CURVE_THRESHOLDS, floor_recall, label="floor", color=GREY, linestyle=":")
        axes.set(title="Recall against IoU", xlabel="IoU threshold", ylabel="R@1, %", xlim=(0, 1), ylim=(0, 100))
        axes.grid()
        _add_legend(axes)
    return figure


def _recall_curve(ious: np.ndarray) -> np.ndarray:
    """The percentage of the IoUs that reach each of `RECALL_CURVE_THRESHOLDS`."""
    return 100 * (ious[:, None] >= RECALL_CURVE_THRESHOLDS).mean(axis=0)


def plot_breakdown(results: Results, width: float = PAGE_WIDTH) -> Plot:
    """Plot mIoU in quartiles of the true moment's length, of its position, and of the video's length.

    Args:
        results: What `nlvl.evaluation.evaluate` returned, or a list of such results. The quartiles are the first one's.
        width: The figure's width in inches.

    Returns:
        The figure, with a panel for each of the three.
    """
    named_results = _named_results(results)
    legend_names = [name for name, _ in named_results]
    aspects_by_run = [_aspects(result) for _, result in named_results]
    aspects_by_panel = list(zip(*aspects_by_run))
    with styled():
        figure = Plot(figsize=(width, BREAKDOWN_HEIGHT), layout="constrained")
        panels = figure.subplots(1, len(aspects_by_panel), sharey=True)
        for axes, aspects in zip(panels, aspects_by_panel):
            _draw_breakdown_panel(axes, legend_names, aspects)
        panels[0].set(title="Accuracy by kind of moment", ylabel="mIoU, %")
        _add_legend(panels[-1])
    return figure


def _aspects(result: Evaluation) -> list[_Aspect]:
    truths = _first_truths(result)
    ious = result.overlaps[truths.indices]
    return [
        _Aspect("moment's length, s", np.ptp(truths.spans, axis=1), ious),
        _Aspect("moment's middle, % of video", 100 * truths.spans.mean(axis=1) / truths.durations, ious),
        _Aspect("video's length, s", truths.durations, ious),
    ]


def _draw_breakdown_panel(axes: Axes, legend_names: Sequence[str], aspects: Sequence[_Aspect]) -> None:
    """Draw a line for each run, from that run's values of the same aspect."""
    edges = _quantile_edges(aspects[0].values)
    for index, (name, aspect) in enumerate(zip(legend_names, aspects)):
        groups = np.searchsorted(edges[1:-1], aspect.values)
        nonempty_groups = np.unique(groups)
        mean_ious = [100 * aspect.ious[groups == group].mean() for group in nonempty_groups]
        axes.plot(nonempty_groups, mean_ious, label=name, clip_on=False, **series_style(index))

    tick_labels = [f"{low:.5g}\N{EN DASH}\n{high:.5g}" for low, high in pairwise(edges)]
    last_group = len(tick_labels) - 1
    axes.set(
        xticks=range(len(tick_labels)),
        xticklabels=tick_labels,
        xlabel=aspects[0].label,
        xlim=(-GROUP_AXIS_MARGIN, last_group + GROUP_AXIS_MARGIN),
        ylim=(0, 100),
    )
    axes.grid(axis="y")


def _quantile_edges(values: np.ndarray) -> np.ndarray:
    """The rounded edges of groups of about equal size. Edges that round alike are merged, down to a single group."""
    if len(values) == 0:
        return np.zeros(2)
    quantiles = np.quantile(values, np.linspace(0, 1, NUM_QUANTILE_GROUPS + 1))
    decimals = 1 if np.ptp(quantiles) < MIN_RANGE_FOR_WHOLE_EDGES else 0
    edges = np.unique(quantiles.round(decimals))
    return edges if len(edges) > 1 else quantiles[[0, -1]]


def plot_density(results: Results, width: float | None = None) -> Plot:
    """Plot where the true moments lie in their videos, and where each run's first moments do.

    A model that has learned only the data set's bias piles its answers on the truth's densest spot.

    Args:
        results: What `nlvl.evaluation.evaluate` returned, or a list of such results. The truth is the first one's.
        width: The figure's width in inches. By default it grows with the number of panels, up to a page's width.

    Returns:
        The figure, with a histogram over (start, end) for the truth and one for each run.
    """
    named_results = _named_results(results)
    _, first_result = named_results[0]
    truths = _first_truths(first_result)
    num_bins = int(np.clip(len(truths.spans) ** 0.5, MIN_DENSITY_BINS, MAX_DENSITY_BINS))

    titles = ["truth"]
    histograms = [_span_histogram(truths.spans / truths.durations[:, None], num_bins)]
    for name, result in named_results:
        titles.append(name[-MAX_TITLE_CHARACTERS:])
        histograms.append(_span_histogram(_relative_first_moments(result), num_bins))
    colour_scale = PowerNorm(DENSITY_GAMMA, vmin=0, vmax=np.max(histograms) or 1)

    with styled():
        figure, panels = _density_panels(len(histograms), width)
        for axes, title, histogram in zip(panels.flat, titles, histograms):
            image = axes.imshow(
                histogram,
                origin="lower",
                extent=(0, 100, 0, 100),
                cmap="Blues",
                norm=colour_scale,
                interpolation="nearest",
            )
            axes.set(title=title, xlabel="start, % of video", xticks=(0, 50, 100), yticks=(0, 50, 100))
        for axes in panels[:, 0]:
            axes.set_ylabel("end, % of video")
        colour_bar = figure.colorbar(image, ax=panels, label="% of moments", aspect=COLOUR_BAR_ASPECT)
        colour_bar.outline.set_visible(False)
    return figure


def _relative_first_moments(result: Evaluation) -> np.ndarray:
    """The first moment of each answered query, as (n, 2) fractions of its video's duration."""
    spans = []
    for annotation in result.annotations:
        if moments := result.moments.get(annotation.qid):
            duration = annotation.duration or 1
            spans.append((moments[0].start / duration, moments[0].end / duration))
    return np.array(spans).reshape(-1, 2)


def _span_histogram(relative_spans: np.ndarray, num_bins: int) -> np.ndarray:
    """The percentage of the spans in each bin, indexed by (end, start)."""
    counts, _, _ = np.histogram2d(relative_spans[:, 0], relative_spans[:, 1], num_bins, range=[[0, 1], [0, 1]])
    return 100 * counts.T / max(1, len(relative_spans))


def _density_panels(num_panels: int, width: float | None) -> tuple[Plot, np.ndarray]:
    """A figure and its (num_rows, num_columns) grid of square panels, of which the spare ones are hidden."""
    num_columns = min(num_panels, MAX_DENSITY_COLUMNS)
    num_rows = math.ceil(num_panels / num_columns)
    width = width or min(PAGE_WIDTH, DENSITY_SIDE_MARGIN + DENSITY_PANEL_WIDTH * num_columns)
    panel_side = (width - DENSITY_SIDE_MARGIN) / num_columns
    height = DENSITY_VERTICAL_MARGIN + num_rows * (panel_side + DENSITY_ROW_MARGIN)

    figure = Plot(figsize=(width, height), layout="compressed")
    panels = figure.subplots(num_rows, num_columns, sharex=True, sharey=True, squeeze=False)
    for axes in panels.flat[num_panels:]:
        axes.set_visible(False)
    return figure, panels


def plot_budgets(result: Evaluation, width: float = COLUMN_WIDTH, name: str = "") -> Plot:
    """Plot mIoU against the percentage of the clips that each search policy saw, beside the mIoU with all clips.

    Args:
        result: What `nlvl.evaluation.evaluate` returned when it was given policies or budgets.
        width: The figure's width in inches.
        name: The run's name, to begin the title with.

    Returns:
        The figure.
    """
    title = "Accuracy against budget"
    if name:
        title = printable(f"{name[-MAX_TITLE_CHARACTERS:]}: accuracy against budget")
    with styled():
        figure = Plot(figsize=(width, LINE_PLOT_HEIGHT), layout="constrained")
        axes = figure.subplots()
        for index, (label, points) in enumerate(groupby(result.sweep, key=lambda point: point.label)):
            curve = sorted((100 * point.clip_fraction, point.scores.values["miou"]) for point in points)
            percentages, mean_ious = zip(*curve)
            axes.plot(percentages, mean_ious, label=label, **series_style(index))
        axes.axhline(result.all_clips.values["miou"], color=GREY, linestyle=":", label="all clips")
        axes.set(title=title, xlabel="clips encoded, %", ylabel="mIoU, %")
        _scale_budget_axes(axes, [point.clip_fraction for point in result.sweep])
        axes.grid()
        _add_legend_below(figure, list(axes.lines))
    return figure


def _scale_budget_axes(axes: Axes, clip_fractions: Sequence[float]) -> None:
    axes.set_xscale("log")
    _, automatic_top = axes.get_ylim()
    axes.set_ylim(0, min(100, BUDGET_HEADROOM * automatic_top))

    starts_needed = [BUDGET_AXIS_START_PERCENT * fraction for fraction in clip_fractions if fraction]
    start = min([BUDGET_AXIS_START, *starts_needed])
    ticks = [tick for tick in BUDGET_TICKS if tick >= start]
    axes.set(xlim=(start, BUDGET_AXIS_END), xticks=ticks, xticklabels=[f"{tick:g}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())


def _add_legend_below(figure: Plot, lines: Sequence[Artist]) -> None:
    """Add a legend under the plot, and make the figure taller by as much as it takes."""
    num_rows = math.ceil(len(lines) / BUDGET_LEGEND_COLUMNS)
    figure.set_figheight(LINE_PLOT_HEIGHT + BUDGET_LEGEND_ROW_HEIGHT * num_rows)
    figure.legend(
        lines,
        _labels(lines),
        loc="outside lower center",
        ncols=BUDGET_LEGEND_COLUMNS,
        fontsize=BUDGET_LEGEND_FONT_SIZE,
        columnspacing=1,
    )
