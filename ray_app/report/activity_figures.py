"""Figures that set the recordings and the candidates side by side: over time, across times, and as dots."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from repscope.ray_app.report.page import Picture, picture
from repscope.ray_app.report.style import COLOURS, new_figure, panels
from repscope.ray_app.storage.store import Store

RECORDINGS = "the recordings"
CONTROL = " (control)"  # follows its name
_MOST_SOURCES = len(COLOURS)


@dataclass(frozen=True)
class Look:
    """What these figures of one report share."""

    store: Store | None
    candidates: list[str]
    time_unit: str | None
    conditions: Sequence[str] = ()  # of all the figures, so that each keeps its colour

    def colour(self, source: str) -> str:
        return "#000000" if source == RECORDINGS else COLOURS[self.candidates.index(source) % len(COLOURS)]

    def time_label(self, times: pd.Series, what: str = "time") -> str:
        if self.time_unit:
            return f"{what} ({self.time_unit})"
        return f"{what} (steps)" if np.array_equal(np.unique(times), np.arange(times.nunique())) else what

    def drawn(self, table: pd.DataFrame, most: int = _MOST_SOURCES) -> pd.DataFrame:
        return table[table.source.isin(table.source.unique()[:most])]

    def picture(
        self, name: str, figure: Figure, caption: str, table: pd.DataFrame, most: int = _MOST_SOURCES
    ) -> Picture:
        if (count := table.source.nunique()) > most:
            caption += f" These are the first {most} of {count} sources; the tables in results/ have all."
        return picture(self.store, name, figure, caption)

    def legend(self, figure: Figure, sources: list[str]) -> None:
        handles = [Line2D([], [], color=self.colour(source), lw=2, ls=_line_style(source)) for source in sources]
        figure.legend(handles, list(map(wrapped, sources)), loc="outside right center")


def _line_style(source: str) -> str:
    return "--" if source.endswith(CONTROL) else "-"


def wrapped(label: str) -> str:
    return textwrap.fill(label, 28)


def line_with_band(axes: Axes, rows: pd.DataFrame, value: str, colour: str, style: str = "-") -> None:
    axes.plot(rows.time, rows[value], color=colour, lw=1.4, ls=style)
    axes.fill_between(rows.time, rows.low, rows.high, color=colour, alpha=0.15, lw=0)


def subjects_in(each: pd.DataFrame) -> pd.DataFrame:
    """The rows of single subjects, where there are several."""
    subjects = each[each.source == RECORDINGS]
    return subjects if subjects.individual.nunique() > 1 else subjects[:0]


def courses_figure(
    look: Look,
    table: pd.DataFrame,
    value: str,
    label: str,
    title: str,
    chance: float | None = None,
    each: pd.DataFrame | None = None,
    dashed: pd.DataFrame | None = None,
) -> Figure:
    """A panel for each variable, with a row of marks under the lines for each source's verdicts."""
    table = look.drawn(table.dropna(subset="time"))
    sources, variables = list(table.source.unique()), list(table.variable.unique())
    figure = new_figure(3 + 3.2 * min(len(variables), 3), 0.6 + 2.9 * -(-len(variables) // 3), title)
    drawn = table[[value, "low", "high"]].stack()
    bottom, top = min(drawn.min(), drawn.min() if chance is None else chance), drawn.max()
    gap = 0.035 * ((top - bottom) or 1)
    for axes, variable in zip(panels(figure, len(variables), 3, sharey=True), variables, strict=True):
        for place, source in enumerate(sources):
            rows, colour = table[(table.variable == variable) & (table.source == source)], look.colour(source)
            line_with_band(axes, rows, value, colour, _line_style(source))
            if dashed is not None:
                other = dashed[(dashed.variable == variable) & (dashed.source == source)]
                axes.plot(other.time, other[value], color=colour, lw=1, ls="--")
            if "verdict" in rows:
                times = rows.time[rows.verdict.fillna(False).astype(bool)]
                axes.plot(times, np.full(len(times), bottom - gap * (place + 1.5)), "s", color=colour, ms=3)
        if each is not None:
            for _, rows in subjects_in(each[each.variable == variable]).groupby("individual"):
                axes.plot(rows.time, rows[value], color=look.colour(RECORDINGS), lw=0.5, alpha=0.5)
        if chance is not None:
            axes.axhline(chance, color="#888888", ls=":", lw=1)
        axes.set(title=variable, xlabel=look.time_label(table.time))
        axes.set_ylabel(label if axes.get_subplotspec().is_first_col() else "")  # type: ignore[union-attr]
    look.legend(figure, sources)
    return figure


def across_times_figure(look: Look, table: pd.DataFrame) -> Figure:
    table = table.dropna(subset="trained")
    sources, variables = list(table.source.unique()), list(table.variable.unique())
    figure = new_figure(1.7 + 1.9 * len(sources), 0.75 + 2.15 * len(variables), "Decoding across times")
    grid = figure.subplots(len(variables), len(sources), squeeze=False, sharex=True, sharey=True)
    for (variable, source), rows in table.groupby(["variable", "source"], sort=False):
        axes = grid[variables.index(variable), sources.index(source)]
        square = rows.pivot(index="trained", columns="tested", values="accuracy")
        mesh = axes.pcolormesh(square.columns, square.index, square, cmap="RdBu_r", vmin=0, vmax=1, rasterized=True)
        axes.set_title(f"{wrapped(source)}\n{variable}")
    for axes in grid.flat:
        axes.set(
            xlabel=look.time_label(table.tested, "test time"), ylabel=look.time_label(table.tested, "training time")
        )
        axes.label_outer()
        axes.set_visible(axes.has_data())
    figure.colorbar(mesh, ax=grid, label="held-out accuracy", shrink=0.85, pad=0.1 / len(sources))
    return figure


def dots_figure(
    look: Look, table: pd.DataFrame, each: pd.DataFrame, key: str, value: str, label: str, title: str, mark: float
) -> Figure:
    """A row for each `key`, with a dot and a bar for each source, and a dotted line at `mark`."""
    table = look.drawn(table)
    sources, keys = list(table.source.unique()), list(table[key].unique())
    in_row = 1 if key == "source" else len(sources)
    figure = new_figure(7.5, 1.2 + len(keys) * (0.2 + 0.13 * in_row), title)
    axes = figure.subplots()
    for place, source in enumerate(sources):
        offset, colour = 0.8 * ((place % in_row + 0.5) / in_row - 0.5), look.colour(source)
        rows, singles = table[table.source == source], each[each.source == source]
        heights = rows[key].map(keys.index) + offset
        axes.hlines(heights, rows.low, rows.high, color=colour, lw=1.6)
        axes.plot(rows[value], heights, "o", color=colour, ms=5)
        if singles.individual.nunique() > 1:
            heights = singles[key].map(keys.index) + offset + 0.25 / in_row
            axes.plot(singles[value], heights, ".", color=colour, ms=4, mew=0, alpha=0.5)
    axes.axvline(mark, color="#888888", ls=":", lw=1)
    axes.set_yticks(range(len(keys)), list(map(wrapped, keys)))
    axes.set_yticks(np.arange(1, len(keys)) - 0.5, minor=True)
    axes.tick_params(which="minor", length=0)
    axes.grid(axis="y", which="minor", color="#e3e7ec")
    axes.set(ylim=(len(keys) - 0.5, -0.5), xlabel=label)
    if key != "source":
        look.legend(figure, sources)
    return figure
