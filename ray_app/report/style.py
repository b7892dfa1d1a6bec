"""The look that all figures share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter
from numpy.typing import ArrayLike
from scipy.special import stdtrit

# Okabe and Ito's colours, which readers with colour blindness can tell apart, and then four more.
COLOURS = "#0072B2 #D55E00 #009E73 #CC79A7 #E69F00 #56B4E9 #7B3294 #8C6D31 #B2182B #999933".split()  # noqa: SIM905
_BASELINES = {"random": "#999999", "scratch": "#000000"}
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a user's label may hold dollar signs
}
MOST_DRAWN_VARIANTS = 20


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE):
        yield


def new_figure(width: float, height: float, title: str) -> Figure:
    figure = Figure((width, height), layout="constrained")
    figure.suptitle(title, fontsize=11, fontweight="bold")
    return figure


def colour_of(variants: Sequence[str], variant: str) -> str:
    return _BASELINES.get(variant) or COLOURS[variants.index(variant) % len(COLOURS)]


def variant_legend(figure: Figure, variants: Sequence[str], rows: pd.DataFrame) -> None:
    """Of those that the rows have, unless they are too many to tell apart."""
    if len(shown := [name for name in variants if name in set(rows.variant)]) <= 2 * len(COLOURS):
        handles = [Line2D([], [], color=colour_of(variants, name), lw=2) for name in shown]
        figure.legend(handles, shown, loc="outside right center")


def count_along(axes: Axes, unit: str) -> None:
    """An x axis of steps or episodes."""
    axes.set_xlabel(f"{unit}s")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.locator_params(axis="x", nbins=4)


def mean_with_band(
    axes: Axes, frame: pd.DataFrame, x: str, y: str, colour: str, label: str, with_band: bool = True
) -> None:
    """The mean of `y` at each `x` that has values, and its 95% t interval over the rows."""
    stats = frame.dropna(subset=y).groupby(x)[y].agg(["mean", "sem", "count"])
    axes.plot(stats.index, stats["mean"], color=colour, label=label, linewidth=1.3, marker="." * (len(stats) == 1))
    if not with_band:
        return
    stats = stats[stats["count"] > 1]
    reach = stats["sem"] * stdtrit(stats["count"] - 1, 0.975)
    axes.fill_between(stats.index, stats["mean"] - reach, stats["mean"] + reach, color=colour, alpha=0.14, linewidth=0)


def draw_rdm(axes: Axes, matrix: ArrayLike, label: str = "") -> None:
    """An RDM on its own scale, with a colour bar. Missing pairs are grey."""
    image = axes.imshow(np.array(matrix, dtype=float), matplotlib.colormaps["magma_r"].with_extremes(bad="#cfd3d8"))
    axes.figure.colorbar(image, ax=axes, pad=0.03, label=label)


def panels(figure: Figure, count: int, columns: int, **options: Any) -> list[Axes]:
    grid = list(figure.subplots(-(-count // columns), min(columns, count), squeeze=False, **options).ravel())
    for spare in grid[count:]:
        spare.remove()
    return grid[:count]
