"""The behaviour of agents and animals, on a page."""

from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.special import expit

from repscope.analysis.behaviour import AGENTS, ANIMAL, Performer
from repscope.ray_app.report.page import Picture, Table, picture
from repscope.ray_app.report.style import colour_of, new_figure, panels
from repscope.ray_app.report.wording import with_range
from repscope.ray_app.storage.store import Store

type Parts = list[str | Picture | Table]
type Looks = dict[tuple[str, str], dict[str, Any]]  # Matplotlib's keywords, by kind and name
FEWEST_SEEDS = 8  # for an interval of a likelihood, which is skewed: with 3 seeds, it covers only 87%
_MOST_IN_A_LEGEND = 16
_SHIFT = 0.035  # of the axis, over which the points at one value are spread


@dataclass(frozen=True)
class Drawing:
    variants: list[str]
    variable: str | None
    option: str | None  # the choice whose share is drawn
    actions: str  # greedy or sampled


def behaviour_parts(store: Store, summary: pd.DataFrame, curves: pd.DataFrame, drawing: Drawing) -> Parts:
    parts: Parts = []
    if len(curves):
        caption = f"The trained agents take {drawing.actions} actions, in the task's trials. Bars are 95% intervals."
        caption += " Points at one value are set slightly apart."
        caption += " Smooth curves are logistic fits." * bool(np.isfinite(summary.slope.astype(float)).any())
        parts.append(picture(store, "behaviour", curves_figure(summary, curves, drawing), caption))
    captions = {
        "accuracy": f"The share of trials that were correct, with {drawing.actions} agents. It depends on the mix of "
        "trials that each met.",
        "indifference": f"The {drawing.variable} at which a logistic fit gives {drawing.option} half of the choices.",
    }
    for measure, rows in summary.groupby("measure"):
        columns: dict[str, Any] = {
            "who": lambda row: _who(row.kind, row["name"]),
            f"{measure} (95% interval)": lambda row: with_range(row.value, row.low, row.high),
        }
        columns |= {"slope": "slope"} if measure == "indifference" else {}
        scope = {
            "trials": lambda row: f"{row.trials:,}",
            "holds for other": lambda row: row.over if pd.notna(row.low) else "",
        }
        parts.append(Table.of(captions[str(measure)], rows, columns | scope))
    return parts


def gaps(performers: list[Performer], summary: pd.DataFrame, drawing: Drawing) -> list[str]:
    """What the tables lack, and why."""
    notes = [f"{_who(row.kind, row.name)}: {row.note}" for row in summary.itertuples() if row.note]
    for one in performers:
        if "choice" in one.trials and (missed := one.trials.choice.isna().sum()) > 0:
            notes.append(
                f"{_who(one.kind, one.name)}: {missed:,} of {len(one.trials):,} trials ended without a choice."
            )
        if not ((summary.kind == one.kind) & (summary.name == one.name)).any():
            notes.append(
                f"{_who(one.kind, one.name)}: no summary. Accuracy needs trials marked as correct or not, and a choice "
                "curve needs record.curve_variable and two choices."
            )
    return notes


def _who(kind: str, name: str) -> str:
    return name + {AGENTS: " (agents)", ANIMAL: " (animal)"}.get(kind, "")


def curves_figure(summary: pd.DataFrame, curves: pd.DataFrame, drawing: Drawing) -> Figure:
    measures, looks = curves.groupby("measure", sort=False), _looks(curves, drawing.variants)
    figure = new_figure(2 + 4 * len(measures), 3.8, "Behaviour")
    fits = summary.query("measure == 'indifference'").set_index(["kind", "name"])
    for axes, (measure, rows) in zip(panels(figure, len(measures), 2), measures, strict=True):
        for key, points in rows.groupby(["kind", "name"], sort=False):
            look, x = looks[key], points.variable.to_numpy()
            shift = np.ptp(curves.variable) * _SHIFT * ((list(looks).index(key) + 0.5) / len(looks) - 0.5)
            _with_bars(axes, x + shift, points, look)
            line = {"color": look["color"], "linestyle": look["linestyle"], "linewidth": 1.1}
            if measure == "choice" and np.isfinite((fit := fits.loc[key]).slope):
                grid = np.linspace(x[0], x[-1], 200)
                axes.plot(grid, expit(fit.slope * (grid - fit.value)), **line)
            else:
                axes.plot(x + shift, points.value, **line)
        if measure == "choice":
            axes.axhline(0.5, color="#bbbbbb", lw=0.7, zorder=0)
        label = f"share of choices for {drawing.option}" if measure == "choice" else "share of trials correct"
        axes.set(xlabel=drawing.variable, ylabel=label, ylim=(-0.03, 1.03))
    if len(looks) <= _MOST_IN_A_LEGEND:
        handles = [Line2D([], [], **look) for look in looks.values()]
        figure.legend(handles, [_who(*key) for key in looks], loc="outside right center")
    return figure


def _looks(rows: pd.DataFrame, variants: list[str]) -> Looks:
    """Agents have their variant's colour. Animals are grey, with an open marker each."""
    markers, looks = cycle("s^Dv<>ph"), {}
    greys = cycle([("#111111", "--"), ("#777777", "-."), ("#444444", ":")])
    for kind, name in rows[["kind", "name"]].drop_duplicates().itertuples(index=False):
        if kind == AGENTS:
            looks[kind, name] = {"color": colour_of(variants, name), "marker": "o", "linestyle": "-"}
        else:
            grey, dashes = next(greys)
            looks[kind, name] = {"color": grey, "marker": next(markers), "linestyle": dashes, "mfc": "white"}
    return looks


def _with_bars(axes: Axes, x: np.ndarray, rows: pd.DataFrame, look: dict[str, Any]) -> None:
    axes.vlines(x, rows.low, rows.high, color=look["color"], linewidth=0.7)
    markers: dict[str, Any] = look | {"linestyle": "none"}
    axes.plot(x, rows.value, **markers, markersize=4, zorder=3)


def likelihood_parts(store: Store, likelihoods: pd.DataFrame, drawing: Drawing) -> Parts:
    caption = (
        "The mean log-likelihood of the animal's choice in its own trials, in nats; 0 is certainty. Nothing was fitted "
        "to the animal, so an agent that is surer than the animal can fall below a guess. The 95% intervals need "
        f"{FEWEST_SEEDS} seeds, and hold for other seeds on these trials. The variants were not tested "
        "against each other."
    )
    columns = {
        "variant": "variant",
        "animal": "subject",
        "log-likelihood (95% interval)": lambda row: with_range(row.log_likelihood, row.low, row.high),
        "a guess": "chance",
        "trials": lambda row: f"{row.trials:,}",
    }
    figure = likelihood_figure(likelihoods, drawing.variants)
    return [picture(store, "likelihood", figure, caption), Table.of("The same, as numbers.", likelihoods, columns)]


def likelihood_figure(likelihoods: pd.DataFrame, variants: list[str]) -> Figure:
    subjects = likelihoods.groupby("subject", sort=False)
    height = (0.9 + 0.25 * likelihoods.variant.nunique()) * -(-len(subjects) // 3)
    figure = new_figure(3.6 + 2.3 * min(len(subjects), 3), 0.6 + height, "Likelihood of the animals' choices")
    grid = panels(figure, len(subjects), 3, sharex=True, sharey=True)
    for axes, (subject, rows) in zip(grid, subjects, strict=True):
        places, colours = np.arange(len(rows)), [colour_of(variants, name) for name in rows.variant]
        axes.hlines(places, rows.low, rows.high, colors=colours, linewidth=1.3)
        axes.scatter(rows.log_likelihood, places, 22, colours, zorder=3)
        guess = axes.vlines(rows.chance, places - 0.5, places + 0.5, color="#888888", linestyle=":")
        axes.set_yticks(places, rows.variant)
        axes.set(title=str(subject), xlabel="log-likelihood per trial (nats)", ylim=(len(rows) - 0.5, -0.5))
    figure.legend([guess], ["a guess"], loc="outside right center")
    return figure
