"""Learning, on a page."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import stdtrit

from repscope.errors import listed
from repscope.ray_app.report.page import Conclusion, Picture, Table, picture
from repscope.ray_app.report.style import colour_of, count_along, mean_with_band, new_figure, panels, variant_legend
from repscope.ray_app.report.wording import number, span, with_range
from repscope.ray_app.storage.store import Store

_MOST_LINES, _MOST_BANDS = 10, 5


def return_line(name: str, returns: pd.Series) -> tuple[str, str]:
    if returns.isna().all():
        return f"{name}:", "No greedy episode ended within the recorded steps. Raise record.most_steps."
    spread = span(returns)
    return f"{name}: a mean return of {number(returns.mean(), 2)}.", (
        f"Acting greedily, its agents range from {spread}."
        if " to " in spread
        else f"Each greedy agent earns {spread}."
    )


def learned_lines(scores: pd.DataFrame) -> list[tuple[str, str]]:
    """Where the best possible return is known."""
    last = scores.query("stage == 'train'").drop_duplicates(["variant", "seed"], keep="last").dropna(subset="learned")
    if last.empty:
        return []
    counts = last.groupby("variant", sort=False).learned.agg(["sum", "count"])
    behind = [
        f"{name} ({row['sum']} of {row['count']})" for name, row in counts.iterrows() if row["sum"] < row["count"]
    ]
    text = "That is half of the best possible return, or more, over the last fifth of training."
    if behind:
        text += f" Variants in which some did not, with how many did: {listed(behind, 20)}."
    return [(f"{last.learned.sum()} of {len(last)} agents learned the original task.", text)]


def stopped_lines(scores: pd.DataFrame) -> list[tuple[str, str]]:
    last = scores.query("stage == 'train'").drop_duplicates(["variant", "seed"], keep="last")
    stopped = [
        f"{name} ({steps.count()} of {len(steps)}, at a median of {steps.median():,.0f} steps)"
        for name, steps in last.groupby("variant", sort=False).stopped_at
        if steps.count()
    ]
    lead = f"{last.stopped_at.count()} of {len(last)} agents reached train.stop_at, and learned no more."
    return [(lead, f"They are in: {listed(stopped, 20)}.")] * bool(stopped)


def learning_conclusion(returns: dict[str, pd.Series], evidence: Picture | None) -> Conclusion:
    """The answer of a study that only trains. `returns` holds each variant's greedy returns, one per agent."""
    means = pd.Series({name: values.mean() for name, values in returns.items()}).dropna()
    if means.empty:
        return Conclusion("No greedy episode ended.", "Raise record.most_steps to measure a return.", [], evidence)
    means = means.sort_values(ascending=False, kind="stable")
    highest = number(means.iloc[0], 2)
    first = [name for name, mean in means.items() if number(mean, 2) == highest]
    if len(means) == 1:
        headline = f"The agents earn a mean return of {highest}."
    else:
        headline = f"{listed(first, 4)} {'has' if len(first) == 1 else 'share'} the highest mean return, {highest}."
    lines = [(f"{name}:", _mean_with_interval(returns[name])) for name in means.index[:_MOST_LINES]]
    certainty = (
        "These are greedy episodes after training. Intervals are 95% t intervals over the agents' seeds, and the "
        "variants were not tested against each other."
    )
    return Conclusion(headline, certainty, lines, evidence)


def _mean_with_interval(values: pd.Series) -> str:
    if len(values) < 2:
        return f"{number(values.mean())}, from one agent, so there is no interval."
    mean, reach = values.mean(), values.sem() * stdtrit(len(values) - 1, 0.975)
    return f"{with_range(mean, mean - reach, mean + reach)}, over {len(values)} agents."


def rates_table(rates: pd.DataFrame) -> Table:
    used = rates[rates.used]
    phases = list(used.phase.unique())
    by_variant: dict[Any, pd.Series] = {
        variant: rows.set_index("phase").learning_rate for variant, rows in used.groupby("variant", sort=False)
    }
    rows = [
        [variant, *(f"{by_phase[phase]:g}" if phase in by_phase else "" for phase in phases)]
        for variant, by_phase in by_variant.items()
    ]
    return Table("The learning rates used, whether set or swept.", ["variant", *phases], rows)


def learning_picture(store: Store, curves: pd.DataFrame, variants: Sequence[str]) -> Picture | None:
    if curves.empty:
        return None
    with_bands = curves.variant.nunique() <= _MOST_BANDS
    caption = "The return in training: means over seeds" + (", with 95% t intervals." if with_bands else ".")
    return picture(store, "learning", learning_figure(curves, variants, with_bands), caption)


def learning_figure(curves: pd.DataFrame, variants: Sequence[str], with_bands: bool = True) -> Figure:
    units = curves.groupby("unit")
    figure = new_figure(8, 3.6, "Learning")  # wider would be too small beside the answer
    for axes, (unit, frame) in zip(panels(figure, len(units), 2, sharey=True), units, strict=True):
        for name, curve in frame.groupby("variant", sort=False):
            mean_with_band(axes, curve, "at", "return", colour_of(variants, str(name)), str(name), with_bands)
        count_along(axes, str(unit))
        axes.set_ylabel("return")
        _mark_tasks(axes, frame)
    variant_legend(figure, variants, curves)
    return figure


def _mark_tasks(axes: Axes, curves: pd.DataFrame) -> None:
    """Of a sequence, where all variants move on at the same points."""
    ends = curves.groupby(["phase", "variant"], sort=False)["at"].max().groupby("phase", sort=False)
    if len(ends) > 1 and (ends.nunique() == 1).all():
        last = ends.max()
        for end in last.iloc[:-1]:
            axes.axvline(end, color="#bbbbbb", lw=0.7)
        above = axes.secondary_xaxis("top")
        above.set_xticks((last + last.shift(fill_value=0)) / 2, last.index)
        above.tick_params(length=0)
