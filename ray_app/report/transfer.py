"""Transfer, on a page."""

from typing import Any

import pandas as pd

from repscope.analysis.property_names import OF_THE_VALUES, feature_properties, in_words, varying
from repscope.ray_app.report import property_figures
from repscope.ray_app.report import transfer_figures as figures
from repscope.ray_app.report.page import P_VALUES, Picture, Table, picture
from repscope.ray_app.report.properties import BANDS
from repscope.ray_app.report.style import MOST_DRAWN_VARIANTS
from repscope.ray_app.report.transfer_words import Layout, property_name, side_of_the_baseline
from repscope.ray_app.report.wording import mean_and_sd, verdict_text, with_range
from repscope.ray_app.storage.store import Store

Parts = list[str | Picture | Table]
_SCORES = (
    "A run's transfer score is the area under its return curve, divided by its steps. Dots are the mean of the "
    "middle half of the seeds, and lines 95% bootstrap intervals."
)
_RANK_TEST = (
    "Each variant's seeds against the baseline's, by a two-sided Mann-Whitney test. The p-value with Holm's "
    "adjustment over a task's variants decides; the intervals do not."
)
_CORRELATIONS = (
    "Rank correlations over all runs but those from scratch. Seeds of a variant resemble each other, so the 95% "
    "intervals resample whole variants, where there are three or more, and then seeds; with few they are rough. "
    "Complexity reduction and diversity are measured after the transfer, and so may follow from it. A correlation "
    "does not show a cause."
)
_CORRELATION_TEST = (
    "The two-sided test moves a property's values between whole variants, and among the seeds of each. The p-value "
    "with Holm's adjustment over a task's properties decides; the intervals do not."
)
_FLAG = (
    " A red cross flags a complexity score of 0.5 or more in a run that failed to learn: flat values score high too."
)
_RADAR = (
    "Each property's mean, scaled from the lowest variant (centre) to the highest (rim). The ring is their average."
)


def transfer_parts(store: Store, layout: Layout, tables: dict[str, pd.DataFrame]) -> Parts:
    curves, transfer = tables["curves"].query("stage == 'transfer'"), tables["transfer"]
    parts: Parts = []
    if layout.series:
        caption = "The mean transfer score on each task of the series, with its 95% t interval over seeds."
        parts.append(picture(store, "transfer-series", figures.series_figure(layout, tables["scores"]), caption))
    if len(layout.drawn_tasks) < len(layout.tasks):
        parts.append(f"The figures below show {len(layout.drawn_tasks)} of the {len(layout.tasks)} tasks.")
    caption = "The episodes' return while a new task is learned, as a mean over seeds."
    parts.append(picture(store, "transfer-curves", figures.curves_figure(layout, curves), caption))
    if len(layout.variants) <= MOST_DRAWN_VARIANTS:
        caption = f"The same curves, apart. {BANDS} The dotted line is {layout.baseline}."
        parts.append(picture(store, "each-variant", figures.each_variant_figure(layout, curves), caption))
    columns: dict[str, Any] = {"task": "task", "variant": "variant"}
    columns["interquartile mean (95%)"] = lambda row: with_range(row.iqm, row.low, row.high)
    if transfer.learned.notna().all():
        columns["seeds that learned"] = lambda row: f"{row.learned} of {row.seeds}"
    columns |= {"share of pairs won": "wins", **P_VALUES, "verdict": side_of_the_baseline}
    scores = picture(store, "transfer-scores", figures.transfer_figure(layout, transfer), _SCORES)
    return [*parts, scores, Table.of(_RANK_TEST, transfer, columns)]


def correlation_parts(store: Store, layout: Layout, tables: dict[str, pd.DataFrame]) -> Parts:
    correlations, measured = tables["correlations"], tables["properties"]
    columns: dict[str, Any] = {
        "task": "task",
        "property": lambda row: property_name(row, correlations),
        "Spearman (95%)": lambda row: with_range(row.spearman, row.low, row.high),
        "interval is over": "over",
        **P_VALUES,
        "verdict": lambda row: verdict_text(row.verdict),
    }
    final = measured[(measured.snapshot == "final") & (measured.layer == measured.layer.iloc[0])]
    parts: Parts = [
        picture(store, "correlations", figures.correlation_figure(layout, correlations), _CORRELATIONS),
        _scatter(store, layout, final, tables["scores"]),
        Table.of(_CORRELATION_TEST, correlations, columns),
        *_value_tables(layout, final),
    ]
    if len(layout.variants) <= MOST_DRAWN_VARIANTS:
        parts.append(_value_violins(store, layout, final))
        if final.query("stage == 'train'").variant.nunique() > 2:
            radar = property_figures.radar_figure(layout.variants, final, layout.leading)
            parts.append(picture(store, "radar", radar, _RADAR))
    return parts


def _scatter(store: Store, layout: Layout, final: pd.DataFrame, scores: pd.DataFrame) -> Picture:
    keys, names = ["variant", "seed"], feature_properties(final)
    before, after = (
        final[final.stage == "train"][keys + names],
        final[final.phase == layout.leading][[*keys, *OF_THE_VALUES]],
    )
    runs = scores[scores.phase == layout.leading].merge(after, on=keys).merge(before, on=keys)
    caption = "A dot for each run. A best value in the middle of a property's range shows here, and in no correlation."
    return picture(
        store,
        "property-scatter",
        figures.scatter_figure(layout, runs, varying(runs, [*OF_THE_VALUES, *names])),
        caption,
    )


def _value_tables(layout: Layout, final: pd.DataFrame) -> list[Table]:
    def cell(name: str, variant: str, task: str) -> str:
        seeds = final[(final.variant == variant) & (final.phase == task)]
        flagged = seeds.complexity_flagged.sum() if name == "complexity_reduction" else 0
        return mean_and_sd(seeds[name]) + f" [{flagged} flagged]" * bool(flagged)

    return [
        Table(
            f"The values' {in_words(name)} after each transfer: mean (standard deviation).",
            ["variant", *layout.drawn_tasks],
            [[variant, *(cell(name, variant, task) for task in layout.drawn_tasks)] for variant in layout.variants],
        )
        for name in ("complexity_reduction", "specialization")
    ]


def _value_violins(store: Store, layout: Layout, final: pd.DataFrame) -> Picture:
    cells = {}
    for name in ("complexity_reduction", "specialization"):
        for task in layout.drawn_tasks:
            rows = final[final.phase == task]
            flagged = rows.complexity_flagged & (name == "complexity_reduction")
            cells[f"{in_words(name)}: {task}"] = rows.assign(value=rows[name], flagged=flagged)
    figure = property_figures.violin_figure(
        layout.variants, cells, "The values after transfer", min(len(cells) // 2, 3)
    )
    caption = "Dots are seeds, and the bar is their mean." + _FLAG * bool(final.complexity_flagged.any())
    return picture(store, "value-properties", figure, caption)
