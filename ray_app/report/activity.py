"""The parts of a report on activity over time and task variables."""

import pandas as pd

from repscope.analysis.similarities import Custom, Similarity
from repscope.ray_app.report import activity_figures as figures
from repscope.ray_app.report import path_figures
from repscope.ray_app.report.activity_figures import Look
from repscope.ray_app.report.page import Picture, Table
from repscope.ray_app.report.wording import p_text, verdict_text, with_range

Parts = list[str | Picture | Table]
_MOST_IN_PANELS = 5  # sources, where each has panels of its own


def _intervals(table: pd.DataFrame) -> str:
    over = table[table.over != ""].groupby("over", sort=False).source.unique()
    if over.empty:
        return "These data give no intervals."
    if len(over) == 1:
        return f"Intervals are 95%, over {over.index[0]}."
    scopes = (f"over {what} for {names[0] if len(names) == 1 else 'the others'}" for what, names in over.items())
    if sum(len(names) > 1 for names in over) > 1:
        scopes = (f"over {what} for {', '.join(names)}" for what, names in over.items())
    return f"Intervals are 95%, {' and '.join(scopes)}."


def _times_of_yes(rows: pd.DataFrame) -> str:
    if not (yes := rows.verdict.fillna(False).astype(bool)).any():
        return verdict_text(False if rows.verdict.notna().any() else None)
    if rows.time.isna().all():
        return "yes"
    runs = rows.time[yes].groupby((~yes).cumsum()[yes])
    return "at " + ", ".join(f"{run.min():g}" + f" to {run.max():g}" * (len(run) > 1) for _, run in runs)


def _peaks(caption: str, table: pd.DataFrame, keys: list[str], value: str, sign: int = 1) -> Table:
    groups = table.groupby(keys, sort=False)
    best = table.loc[[(sign * rows[value]).idxmax() for _, rows in groups]]
    best = best.assign(when=[_times_of_yes(rows) for _, rows in groups])
    columns = {**{key: key for key in keys}, "beats chance?": "when"}
    if table.time.notna().any():
        caption += " The best bin was picked for its value, which therefore leans high."
        columns["best bin"] = "bin"
    return Table.of(
        caption,
        best.assign(bin=best.time.map("{:g}".format)),
        columns
        | {
            f"{value} (95%)": lambda row: with_range(row[value], row.low, row.high),
            "corrected p": lambda row: p_text(row.p_corrected),
        },
    )


def similarity_parts(table: pd.DataFrame, look: Look, measure: type[Similarity]) -> Parts:
    table = table.rename(columns={"candidate": "source"})
    label = "your function" if measure is Custom else measure.title
    figure = figures.courses_figure(
        look, table.assign(variable=""), "score", f"RDM similarity ({label})", "Similarity to the recordings over time"
    )
    caption = (
        f"How alike each candidate and the recordings arrange the conditions, in each time bin. {_intervals(table)} "
        "Squares mark the bins that beat relabelled conditions, corrected over all the bins and candidates."
    )
    caption += " Dashed lines are your controls." * bool(table.source.str.endswith(figures.CONTROL).any())
    peaks = _peaks("When each candidate matches the recordings.", table, ["source"], "score", measure.sign)
    return [look.picture("similarity-over-time", figure, caption, table), peaks]


def decoding_parts(table: pd.DataFrame, each: pd.DataFrame, across: pd.DataFrame, look: Look) -> Parts:
    caption = (
        "How often a linear decoder tells two levels of a variable apart in held-out trials, with the other variables "
        f"equal. Chance is 0.5. {_intervals(table)}"
    )
    peaks = _peaks("Each variable against shuffled trials.", table, ["source", "variable"], "accuracy")
    if table.time.nunique() < 2:
        figure = figures.dots_figure(look, table, each, "variable", "accuracy", "held-out accuracy", "Decoding", 0.5)
        return [look.picture("task-decoding", figure, caption, table), peaks]
    figure = figures.courses_figure(look, table, "accuracy", "held-out accuracy", "Decoding over time", 0.5, each)
    caption += " Squares mark the bins that beat shuffled trials, corrected over the bins."
    caption += " Thin lines are single subjects." * bool(len(figures.subjects_in(each)))
    lasting = "A decoder trained in one bin, and tested in every other. A wide square is a code that lasts."
    lasting += " A bin without signal gives a random axis, which in few dimensions may read another bin by luck."
    across_figure = figures.across_times_figure(look, look.drawn(across, _MOST_IN_PANELS))
    return [
        look.picture("task-decoding", figure, caption, table),
        peaks,
        look.picture("decoding-across-times", across_figure, lasting, across, _MOST_IN_PANELS),
    ]


def generalisation_parts(table: pd.DataFrame, look: Look) -> Parts:
    caption = (
        "A variable's decoder, tested in a context, or combination of the other variables, that it never saw. Where it "
        f"does as well as in the contexts that it saw, one axis codes the variable in all. {_intervals(table)}"
    )
    title = "Generalisation across conditions"
    if table.time.nunique() < 2:
        rows = table.assign(row=table.variable + ", " + table.context)
        figure = figures.dots_figure(
            look, rows, rows[:0].assign(individual=""), "row", "accuracy", "held-out accuracy", title, 0.5
        )
    else:
        unseen, seen = (table[table.context == context] for context in ("unseen", "seen"))
        figure = figures.courses_figure(look, unseen, "accuracy", "held-out accuracy", title, 0.5, dashed=seen)
        caption += " Solid lines are unseen contexts, and dashed ones seen."
    return [look.picture("generalisation", figure, caption, table)]


def variance_parts(table: pd.DataFrame, each: pd.DataFrame, look: Look) -> Parts:
    caption = (
        "Shares of the variance of the condition means, with noise taken out, so that a true 0 can come out below 0. "
        f"{_intervals(table)} {_small_dots(each)}"
    )
    if table.term.str.startswith("shared").any():
        caption += " Some combinations of levels are missing: shared is what more than one term could explain."
    if table.term.str.startswith("other").any():
        caption += " Other is what sets apart conditions that agree in every variable."
    if table.term.nunique() == 1:  # it has all of the variance
        return []
    figure = figures.dots_figure(
        look, table, each, "term", "share", "share of the variance", "Shares of the variance", 0
    )
    return [look.picture("variance", figure, caption, table)]


def dimensionality_parts(table: pd.DataFrame, each: pd.DataFrame, look: Look) -> Parts:
    caption = (
        "The participation ratio of the condition means at all times, with noise taken out. It is k where k dimensions "
        f"hold equal variance, and few units lower it. {_intervals(table)} {_small_dots(each)}"
    )
    label = "dimensions (participation ratio)"
    figure = figures.dots_figure(look, table, each, "source", "dimensions", label, "Dimensionality", 1)
    return [look.picture("dimensionality", figure, caption, table)]


def _small_dots(each: pd.DataFrame) -> str:
    return "Small dots are single subjects or agents." * bool(each.groupby("source").individual.nunique().max() > 1)


def trajectory_parts(table: pd.DataFrame, look: Look) -> Parts:
    caption = (
        "Each condition's mean on the leading components, with each one's share of the variance without noise. Half of "
        "the trials chose the axes, and the other half are shown, with 95% intervals over trials. Each individual has "
        "axes of its own, so a source is shown by its first."
    )
    caption += " A dot marks a path's start." * bool(table.time.nunique() > 1)
    figure = path_figures.trajectories_figure(look, look.drawn(table, _MOST_IN_PANELS))
    return [look.picture("trajectories", figure, caption, table, _MOST_IN_PANELS)]


def _tuned_count(row: pd.Series) -> str:
    return f"{row.tuned} of {row.tested} ({row.tuned / row.tested:.0%})" if row.tested else verdict_text(None)


def tuning_parts(units: pd.DataFrame, curves: pd.DataFrame, look: Look) -> Parts:
    counts = units.groupby(["source", "variable"], sort=False).agg(
        tested=("tuned", "count"), tuned=("tuned", "sum"), share=("share", "median")
    )
    table = Table.of(
        "Units whose activity depends on a variable, with the others equal (p of 0.05 or less against shuffles). "
        "That is not corrected over units, so 5% pass by chance.",
        counts.reset_index(),
        {
            "source": "source",
            "variable": "variable",
            "tuned units": _tuned_count,
            "median share of a unit's variance": "share",
        },
    )
    caption = (
        "The most strongly tuned units, which are not typical ones: each condition's mean, with its 95% interval over "
        "trials. Activity is in the data's own measure, such as spikes per bin."
    )
    figure = path_figures.tuning_figure(look, look.drawn(curves, _MOST_IN_PANELS))
    return [table, look.picture("tuning", figure, caption, curves, _MOST_IN_PANELS)]
