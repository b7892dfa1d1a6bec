"""Figures of transfer, and of the properties that go with it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repscope.analysis.property_names import in_words
from repscope.ray_app.report.style import (
    COLOURS,
    colour_of,
    count_along,
    mean_with_band,
    new_figure,
    panels,
    variant_legend,
)
from repscope.ray_app.report.transfer_words import Layout, property_name


def _figure_of_tasks(tasks: Sequence[str], height: float, title: str) -> tuple[Figure, list[Axes]]:
    figure = new_figure(3 + 3.1 * min(len(tasks), 3), 0.4 + height * -(-len(tasks) // 3), title)
    return figure, panels(figure, len(tasks), 3, sharey=True)


def series_figure(layout: Layout, scores: pd.DataFrame) -> Figure:
    settings = pd.DataFrame.from_dict(layout.series, orient="index")
    (option,), rows = settings.columns, scores[scores.phase.isin(settings.index)]
    figure = new_figure(9, 4, f"Transfer against {option}")
    axes = figure.subplots()
    for variant, own in rows.assign(x=rows.phase.map(settings[option])).groupby("variant", sort=False):
        mean_with_band(axes, own, "x", "score", colour_of(layout.variants, str(variant)), str(variant))
    axes.set(xlabel=option, ylabel="transfer score")
    variant_legend(figure, layout.variants, rows)
    return figure


def curves_figure(layout: Layout, curves: pd.DataFrame) -> Figure:
    figure, grid = _figure_of_tasks(layout.drawn_tasks, 3.3, "Transfer")
    for axes, task in zip(grid, layout.drawn_tasks, strict=True):
        for variant, rows in curves[curves.phase == task].groupby("variant", sort=False):
            mean_with_band(axes, rows, "at", "return", colour_of(layout.variants, str(variant)), str(variant), False)
        axes.set(title=task, ylabel="return")
        count_along(axes, "step")
    variant_legend(figure, layout.variants, curves)
    return figure


def each_variant_figure(layout: Layout, curves: pd.DataFrame) -> Figure:
    """The bands of many variants would hide each other, so each has a row."""
    tasks, variants = layout.drawn_tasks, layout.variants
    figure = new_figure(2.4 + 2.6 * len(tasks), 1 + 0.95 * len(variants), "Each variant's transfer")
    grid = figure.subplots(len(variants), len(tasks), sharex="col", sharey=True, squeeze=False)
    for line, variant in zip(grid, variants, strict=True):
        for axes, task in zip(line, tasks, strict=True):
            shown = curves[curves.phase == task]
            if len(rows := shown[shown.variant == variant]):
                baseline = shown[shown.variant == layout.baseline].groupby("at")["return"].mean().dropna()
                axes.plot(baseline, ":", color="k", lw=0.9)
                mean_with_band(axes, rows, "at", "return", colour_of(variants, variant), variant)
        line[0].set_ylabel(variant, rotation=0, ha="right", va="center")
    low, high = curves["return"].min(), curves["return"].max()
    for top, bottom, task in zip(grid[0], grid[-1], tasks, strict=True):
        top.set_title(task)
        count_along(bottom, "step")
        if high > low:  # the bands of a few seeds reach far past any return
            bottom.set_ylim(low - 0.04 * (high - low), high + 0.04 * (high - low))
    return figure


def _intervals(axes: Axes, rows: pd.DataFrame, value: str, names: Sequence[str], colours: Any) -> None:
    places = np.arange(len(rows))
    axes.hlines(places, rows.low, rows.high, color=colours, lw=2)
    axes.scatter(rows[value], places, color=colours, s=24, zorder=3)
    axes.set_yticks(places, names)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(axis="x", color="#eeeeee")


def transfer_figure(layout: Layout, transfer: pd.DataFrame) -> Figure:
    variants = layout.variants
    figure, grid = _figure_of_tasks(layout.drawn_tasks, 0.9 + 0.3 * len(variants), "Transfer score: interquartile mean")
    for axes, task in zip(grid, layout.drawn_tasks, strict=True):
        rows = transfer[transfer.task == task].set_index("variant").reindex(variants)
        _intervals(axes, rows, "iqm", variants, [colour_of(variants, variant) for variant in variants])
        axes.set(title=task, xlabel="mean return over the steps")
    return figure


def correlation_figure(layout: Layout, correlations: pd.DataFrame) -> Figure:
    height = 0.9 + 0.3 * len(correlations) / len(layout.tasks)
    figure, grid = _figure_of_tasks(layout.drawn_tasks, height, "Each property against the transfer score")
    for axes, task in zip(grid, layout.drawn_tasks, strict=True):
        rows = correlations[correlations.task == task]
        _intervals(axes, rows, "spearman", [property_name(row, rows) for row in rows.itertuples()], COLOURS[0])
        axes.axvline(0, color="k", lw=0.8)
        axes.set(title=task, xlabel="Spearman correlation", xlim=(-1.05, 1.05), xticks=(-1, -0.5, 0, 0.5, 1))
    return figure


def scatter_figure(layout: Layout, runs: pd.DataFrame, names: Sequence[str]) -> Figure:
    """`runs` has each one's `score` and its properties."""
    figure = new_figure(13, 2.5 * -(-len(names) // 4) + 0.4, f"Transfer to {layout.leading} against each property")
    for axes, name in zip(panels(figure, len(names), 4, sharey=True), names, strict=True):
        colours = [colour_of(layout.variants, variant) for variant in runs.variant]
        axes.scatter(runs[name], runs.score, s=12, color=colours, alpha=0.8, lw=0)
        axes.set(xlabel=in_words(name), ylabel="transfer score" * axes.get_subplotspec().is_first_col())  # type: ignore[union-attr]
    variant_legend(figure, layout.variants, runs)
    return figure
