"""Figures of the properties."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from repscope.analysis.property_names import OF_THE_VALUES, feature_properties, in_words, varying
from repscope.ray_app.report.style import colour_of, count_along, mean_with_band, new_figure, panels, variant_legend

_RED = "#B2182B"


def violin_figure(variants: Sequence[str], cells: Mapping[str, pd.DataFrame], title: str, columns: int) -> Figure:
    """A panel for each of the `cells`, which have a `value` for each seed, and may have some `flagged`."""
    shown = [variant for variant in variants if any((rows.variant == variant).any() for rows in cells.values())]
    height = 0.5 + (0.7 + 0.26 * len(shown)) * -(-len(cells) // columns)
    figure = new_figure(2 + 3.3 * min(columns, len(cells)), height, title)
    for axes, (heading, rows) in zip(panels(figure, len(cells), columns, sharey=True), cells.items(), strict=True):
        for variant, seeds in rows.dropna(subset="value").groupby("variant"):
            place, colour, values = shown.index(str(variant)), colour_of(variants, str(variant)), seeds.value.to_numpy()
            if len(values) > 2 and np.ptp(values) > 1e-9:
                violin = axes.violinplot(values, [place], orientation="horizontal", widths=0.85, showextrema=False)
                violin["bodies"][0].set(facecolor=colour, alpha=0.35)  # type: ignore[index]
            axes.scatter(values, np.full(len(values), place), s=7, color=colour, lw=0)
            axes.vlines(values.mean(), place - 0.35, place + 0.35, color=colour, lw=1.5)
            if "flagged" in seeds:
                flagged = values[seeds.flagged]
                axes.scatter(flagged, np.full(len(flagged), place), s=28, marker="x", color=_RED, lw=1)
        axes.set_yticks(range(len(shown)), shown)
        axes.locator_params(axis="x", nbins=5)  # close values need long labels
        axes.set(title=heading, ylim=(len(shown) - 0.4, -0.6))
    return figure


def development_figure(variants: Sequence[str], training: pd.DataFrame) -> Figure:
    """Where some variants count episodes and others steps, each is shown by the share of its budget."""
    names = varying(training, [*OF_THE_VALUES, *feature_properties(training)])
    ends = training.groupby("variant")["at"].transform("max")
    during = training[ends > 0]
    if is_mixed := during.step.isna().nunique() > 1:
        during = during.assign(at=during["at"] / ends)
    figure = new_figure(13, 2.5 * -(-len(names) // 4) + 0.4, "Properties during training")
    for axes, name in zip(panels(figure, len(names), 4), names, strict=True):
        for variant, rows in during.groupby("variant", sort=False):
            mean_with_band(axes, rows, "at", name, colour_of(variants, str(variant)), str(variant))
        axes.set(title=in_words(name), xlabel="share of the budget")
        if not is_mixed:
            count_along(axes, "episode" if during.step.isna().any() else "step")
        if (span := during[name].max() - during[name].min()) > 0:
            axes.set_ylim(during[name].min() - 0.05 * span, during[name].max() + 0.05 * span)
    variant_legend(figure, variants, during)
    return figure


def radar_figure(variants: Sequence[str], final: pd.DataFrame, task: str) -> Figure:
    names = [name for name in varying(final, feature_properties(final)) if name != "non_interference_trained"]
    means = final[final.stage == "train"].groupby("variant", sort=False)[names].mean()
    means = means.join(final[final.phase == task].groupby("variant")[list(OF_THE_VALUES)].mean())
    scaled = ((means - means.min()) / (means.max() - means.min())).fillna(0.5)
    size = 3.6 * min(len(means), 4) + 1, 3.2 * -(-len(means) // 4) + 0.4
    figure = new_figure(*size, f"Property profiles (values: {task})")
    angles = np.linspace(0, 2 * np.pi, means.shape[1], endpoint=False)
    labels = [
        in_words(name).replace(", fresh head", "").replace("linear probing,", "probing").replace(" ", "\n")
        for name in means
    ]
    grid = panels(figure, len(means), 4, subplot_kw={"polar": True})
    for axes, (variant, profile) in zip(grid, scaled.iterrows(), strict=True):
        axes.fill(angles, profile, color=colour_of(variants, str(variant)), alpha=0.45, lw=1.5)
        axes.plot(np.linspace(0, 2 * np.pi, 60), np.full(60, profile.mean()), color=_RED, lw=1)
        axes.set_xticks(angles, labels, fontsize=7)
        axes.set(ylim=(-0.1, 1), yticks=[])
        axes.tick_params(pad=11)
        axes.set_title(str(variant), fontweight="bold")
    return figure


def similarity_figure(variants: Sequence[str], pairs: pd.DataFrame) -> Figure:
    means = pairs.groupby(["variant", "other_variant"]).spearman.mean().unstack()
    means = means.reindex(index=variants, columns=variants)
    matrix = means.combine_first(means.T).loc[variants, variants].to_numpy()
    figure = new_figure(3.4 + 0.5 * len(variants), 2 + 0.5 * len(variants), "RDMs compared")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(matrix, "Blues", vmin=0, vmax=1), label="mean Spearman correlation", shrink=0.8)
    for (row, column), value in np.ndenumerate(matrix):
        if not np.isnan(value):
            colour = "w" if value > 0.6 else "k"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=8, color=colour)
    axes.set_xticks(range(len(variants)), variants, rotation=40, ha="right")
    axes.set_yticks(range(len(variants)), variants)
    return figure
