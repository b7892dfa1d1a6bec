"""The answers about transfer, in plain words."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from repscope.analysis.answers import ALPHA
from repscope.analysis.property_names import in_words
from repscope.errors import listed
from repscope.ray_app.report.learning import learned_lines
from repscope.ray_app.report.page import Conclusion, Finding, Table
from repscope.ray_app.report.wording import number, p_text, span

Line = tuple[str, str]
_MOST_DRAWN_TASKS, _MOST_OPENING_TASKS, _MOST_OPENING_VARIANTS = 6, 3, 12


@dataclass(frozen=True)
class Layout:
    variants: list[str]
    baseline: str
    tasks: list[str]
    leading: str  # the task that the report opens with
    seeds: int
    series: dict[str, dict[str, float]] = field(default_factory=dict)  # the tasks that differ in one number, with it

    def some_tasks(self, most: int) -> list[str]:
        """Evenly spread, and the leading one among them."""
        others = [task for task in self.tasks if task != self.leading]
        spread = np.linspace(0, len(others) - 1, min(most - 1, len(others))).round().astype(int)
        return [task for task in self.tasks if task in (self.leading, *(others[place] for place in spread))]

    @property
    def drawn_tasks(self) -> list[str]:
        return self.some_tasks(_MOST_DRAWN_TASKS)


def property_name(row: Any, correlations: pd.DataFrame) -> str:
    return in_words(row.property) + f" in {row.layer}" * (correlations.layer.nunique() > 1)


def conclusion(layout: Layout, tables: dict[str, pd.DataFrame], remarks: list[Line]) -> Conclusion:
    task = layout.leading
    transfer, correlations = (tables[name][tables[name].task == task] for name in ("transfer", "correlations"))
    headline, certainty = _against_the_baseline(transfer, layout.baseline)
    verdict, grounds = _properties_and_transfer(correlations)
    scope = "The tests are over seeds, on this task and at this budget."
    if layout.series:
        scope = f"That is each agent's mean over {len(layout.series)} tasks. The tests are over seeds, on those tasks."
    lines = [(f"Properties that go with that transfer: {verdict}", grounds)]
    lines += [(lead, "") for lead, _ in learned_lines(tables["scores"]) + remarks]
    evidence = _scores(layout, tables["transfer"])
    return Conclusion(f"On the {task} task, {headline}", f"{certainty} {scope}", lines, evidence)


def findings(layout: Layout, tables: dict[str, pd.DataFrame], remarks: list[Line]) -> list[Finding]:
    transfer, properties = [], []
    for task in layout.tasks:
        scores, correlations = (tables[name][tables[name].task == task] for name in ("transfer", "correlations"))
        verdict, grounds = _against_the_baseline(scores, layout.baseline)
        transfer.append((f"On the {task} task, {verdict}", grounds))
        verdict, grounds = _properties_and_transfer(correlations)
        properties.append((f"On the {task} task: {verdict}", grounds))
    return [
        Finding("Which representations transfer?", transfer + remarks),
        Finding("Which properties go with transfer?", properties + _flag_lines(tables["properties"])),
    ]


def side_of_the_baseline(row: pd.Series) -> str:
    """The verdict on one row of the transfer table."""
    if row.variant == row.baseline:
        return "baseline"
    if pd.isna(row.verdict) or not row.verdict:
        return "cannot tell" if pd.isna(row.verdict) else "no evidence"
    return "above" if row.wins > 0.5 else "below"


def _against_the_baseline(scores: pd.DataFrame, baseline: str) -> tuple[str, str]:
    """A verdict on one task, and its grounds."""
    plain = number(scores[scores.variant == baseline].iqm.max(), 2)
    others = scores[scores.variant != baseline].sort_values("iqm", ascending=False, kind="stable")
    if others.empty:
        return f"{baseline} scores {plain}.", "There is no other variant to hold it against."
    sides = others.apply(side_of_the_baseline, axis=1)
    above, below, open_question, untestable = (
        others[sides == side] for side in ("above", "below", "no evidence", "cannot tell")
    )
    if len(above):
        scored = listed(f"{row.variant} ({number(row.iqm, 2)})" for row in above.itertuples())
        verdict = f"{scored} {'scores' if len(above) == 1 else 'score'} above {baseline} ({plain})."
    elif len(below) == len(others):
        verdict = f"{baseline} ({plain}) scores above every other variant."
    elif len(untestable) == len(others):
        verdict = f"this study cannot tell whether any variant scores above {baseline} ({plain})."
    else:
        verdict = f"there is no evidence that any variant scores above {baseline} ({plain})."

    groups = {f"Above {baseline}": above, f"Below {baseline}": below, "No evidence of a difference": open_question}
    grounds = [
        f"{lead}: {listed(group.variant, 20)} (adjusted p = {span(group.p_holm, p_text)})."
        for lead, group in groups.items()
        if len(group)
    ]
    if len(untestable):
        grounds.append(
            f"Too few seeds, or too many tied scores, for p to reach {ALPHA}: {listed(untestable.variant, 20)}."
        )
    return verdict, " ".join(grounds)


def _properties_and_transfer(correlations: pd.DataFrame) -> tuple[str, str]:
    """A verdict on one task, and its grounds."""
    tested = correlations[correlations.verdict.notna()]
    if tested.empty:
        return "cannot tell.", "The test needs more runs whose scores differ."
    clear = tested[tested.verdict].sort_values("spearman", key=abs, ascending=False, kind="stable")
    untested = [property_name(row, correlations) for row in correlations[correlations.verdict.isna()].itertuples()]
    remark = f" No test was possible for: {'; '.join(untested)}." if untested else ""
    if len(clear):
        named = "; ".join(f"{property_name(row, correlations)} ({row.spearman:+.2f})" for row in clear.itertuples())
        grounds = f"Rank correlations over {tested.runs.max()} runs, adjusted p = {span(clear.p_holm, p_text)}."
        return f"{named}.", f"{grounds} They do not show a cause.{remark}"
    if len(tested) / math.factorial(tested.variants.max()) > ALPHA:
        remark += (
            f" With {tested.variants.max()} variant(s), the test can find only a relation that also holds among the "
            "seeds of a variant."
        )
    return "no evidence for any.", f"The least adjusted p of {len(tested)} is {p_text(tested.p_holm.min())}.{remark}"


def _scores(layout: Layout, transfer: pd.DataFrame) -> Table:
    def cell(row: pd.Series) -> str:
        side = side_of_the_baseline(row)
        return f"{number(row.iqm, 2)} {side}" + (f", p = {p_text(row.p_holm)}" if side in ("above", "below") else "")

    cells = transfer.assign(text=transfer.apply(cell, axis=1)).pivot(index="variant", columns="task", values="text")
    caption = (
        f"Transfer scores: the mean return while a new task is learned, over the middle half of {layout.seeds} seeds. "
        f"Each is held against {layout.baseline} by a rank test, and p is adjusted over a task's variants."
    )
    columns = {name: name for name in ("variant", *layout.some_tasks(_MOST_OPENING_TASKS))}
    shown = layout.variants
    if len(shown) > _MOST_OPENING_VARIANTS:
        best = transfer[transfer.task == layout.leading].nlargest(_MOST_OPENING_VARIANTS - 1, "iqm").variant
        shown = list(dict.fromkeys([layout.baseline, *best]))
        caption += f" These are the baseline and the best of {len(layout.variants)} variants."
    return Table.of(caption, cells.reindex(shown).fillna("").rename_axis("variant").reset_index(), columns)


def _flag_lines(properties: pd.DataFrame) -> list[tuple[str, str]]:
    flagged = properties.query("complexity_flagged and stage == 'transfer'")
    text = f"They are high in transfers that failed to learn, in: {listed(flagged.variant.unique(), 20)}."
    return [(f"{len(flagged)} complexity scores are flagged.", text)] if len(flagged) else []
