"""Figures with a colour for each condition: a population's trajectories, and single units' curves."""

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from repscope.analysis.labels import in_order
from repscope.ray_app.report.activity_figures import Look, line_with_band, wrapped
from repscope.ray_app.report.style import COLOURS, new_figure

_MOST_IN_LEGEND = 24


def _colours(look: Look, figure: Figure, conditions: pd.Series) -> dict[str, str]:
    """By condition, with their legend. Too many to name are a scale from the first to the last."""
    names = in_order([*look.conditions, *conditions.unique()])
    scale = [to_hex(colour) for colour in matplotlib.colormaps["turbo"](np.linspace(0.05, 0.95, len(names)))]
    colours = dict(zip(names, COLOURS if len(names) <= len(COLOURS) else scale, strict=False))
    drawn = in_order(conditions.unique())
    named = drawn[:: -(-len(drawn) // _MOST_IN_LEGEND)]
    handles = [Line2D([], [], color=colours[name], lw=2) for name in named]
    figure.legend(handles, list(map(wrapped, named)), loc="outside right center", title="condition")
    return colours


def _draw_conditions(look: Look, axes: Axes, table: pd.DataFrame, value: str, colours: dict[str, str]) -> None:
    has_time = table.time.nunique() > 1
    for condition, rows in table.groupby("condition", sort=False):
        colour, place = colours[str(condition)], list(colours).index(str(condition))
        if has_time:
            line_with_band(axes, rows, value, colour)
        else:
            axes.plot(place, rows[value], "o", color=colour, ms=4)
            axes.vlines(place, rows.low, rows.high, color=colour)
    axes.set(xlabel=look.time_label(table.time)) if has_time else axes.set(xlabel="condition", xticks=[])


def trajectories_figure(look: Look, table: pd.DataFrame) -> Figure:
    """A row for each source: the plane of the first two components, and then each alone."""
    table = table[table.individual == table.groupby("source").individual.transform("first")]
    count, columns = table.source.nunique(), table.component.max() + 1
    figure = new_figure(1.5 + 2.4 * columns, 0.5 + 2.1 * count, "Trajectories of the population")
    colours, grid = _colours(look, figure, table.condition), figure.subplots(count, columns, squeeze=False)
    for (plane, *singles), (source, rows) in zip(grid, table.groupby("source", sort=False), strict=True):
        labels = {
            number: f"PC {number} ({share:.0%})" for number, share in rows.groupby("component").share.first().items()
        }
        for number, axes in enumerate(singles, 1):
            if number in labels:
                _draw_conditions(look, axes, rows[rows.component == number], "score", colours)
            axes.set(ylabel=labels.get(number), visible=number in labels)
        for condition, path in rows.groupby("condition", sort=False):
            first, second = (path.score[path.component == number].to_numpy() for number in (1, 2))
            second = second if len(second) else np.zeros_like(first)
            plane.plot(first, second, color=colours[str(condition)], lw=1.4, marker="o", ms=4, markevery=[0])
        plane.set_aspect("equal", "datalim")
        plane.set(xlabel=labels[1], ylabel=labels.get(2))
        plane.set_title(_title(str(source), rows.individual.iloc[0]), loc="left", fontweight="bold")
    return figure


def tuning_figure(look: Look, curves: pd.DataFrame) -> Figure:
    """A row for each source, and a panel for each of its units."""
    count = curves.source.nunique()
    columns = curves.drop_duplicates(["source", "individual", "unit"]).source.value_counts().max()
    figure = new_figure(1.5 + 2.4 * columns, 0.5 + 2.1 * count, "The most strongly tuned units")
    colours, grid = _colours(look, figure, curves.condition), figure.subplots(count, columns, squeeze=False)
    for row, (source, units) in zip(grid, curves.groupby("source", sort=False), strict=True):
        for axes, ((individual, unit), rows) in zip(
            row, units.groupby(["individual", "unit"], sort=False), strict=False
        ):
            _draw_conditions(look, axes, rows, "mean", colours)
            if " seed " in str(individual):
                unit = str(unit).split("/", 1)[-1]  # joining numbered the agents from 1, which is not their seed
            unit = f"unit {str(unit).removeprefix('unit_')}"
            axes.set_title(
                f"{_title(str(source), individual)}\n{unit}, picked for {rows.variable.iloc[0]}", fontsize=8.5
            )
        row[0].set_ylabel("mean activity")
    for axes in grid.flat:
        axes.set_visible(axes.has_data())
    return figure


def _title(source: str, individual: str) -> str:
    """An agent by its seed, and a subject by its name, unless that is only a file's."""
    if " seed " in individual:
        return wrapped(f"{source}, seed {individual.rpartition(' seed ')[2]}")
    is_file = "/" in individual or "." in individual
    return wrapped(source if is_file else f"{source}, {individual}")
