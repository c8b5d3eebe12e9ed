"""The style that all plots share, and writing them. Nothing here touches pyplot or the user's own settings."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from feature_extraction.errors import InputError
from feature_extraction.files import atomic

# From Okabe and Ito's palette. Series also differ in marker and dash, so colour is never the only sign.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS, DASHES = "osD^vP", ("-", "--", "-.", ":")
INK, GREY, FAINT = "#1f2933", "#66727f", "#e4e7eb"
PAGE_WIDTH = 6.75  # inches, as in a two-column paper
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "legend.frameon": False,
    "lines.markersize": 4,
    "lines.linewidth": 1.4,
    # Queries and names are shown as they were typed.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "nlvl",
    "pdf.fonttype": 42,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), GREY),
}
# Matplotlib's settings are global, and the web page draws on several threads.
_DRAWING = threading.RLock()


class Plot(Figure):
    """A figure that shows itself in Jupyter."""

    def _repr_png_(self) -> bytes:
        return render(self, "png", dpi=120)


@contextmanager
def styled() -> Iterator[None]:
    with _DRAWING, mpl.rc_context(STYLE):
        yield


def series(index: int) -> dict[str, Any]:
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": MARKERS[index % len(MARKERS)],
        "linestyle": DASHES[index % len(DASHES)],
    }


def printable(text: str) -> str:
    """Without the control characters that SVG may not hold."""
    return "".join(character if character.isprintable() else " " for character in text)


def render(figure: Figure, kind: str, dpi: int = 200) -> bytes:
    content = io.BytesIO()
    with styled(), warnings.catch_warnings():
        if kind == "svg":
            # Whatever shows an SVG draws its text, with fonts of its own.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(
            content, format=kind, dpi=dpi, metadata={"Creator": None, "Date": None} if kind == "svg" else None
        )
    return content.getvalue()


def save(figure: Figure, path: str | Path) -> None:
    if (kind := Path(path).suffix.lower()[1:]) not in ("png", "svg", "pdf"):
        raise InputError(f"{path}: a plot is written as .png, .svg or .pdf")
    with atomic(Path(path)) as temporary:
        temporary.write_bytes(render(figure, kind))
