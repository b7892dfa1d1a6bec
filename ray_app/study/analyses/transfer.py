"""Which variants transfer better than the baseline, and which properties go with that."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from repscope.analysis.answers import ALPHA, Answer
from repscope.analysis.intervals import FEWEST_GROUPS, grouped_spearman, interquartile_mean
from repscope.analysis.property_names import OF_THE_VALUES, feature_properties
from repscope.analysis.significance import correlation_test, decided, rank_sum_test
from repscope.errors import listed
from repscope.ray_app.report import transfer as pages
from repscope.ray_app.report import transfer_words
from repscope.ray_app.report.page import Section
from repscope.ray_app.study.analyses import Analysis, Contribution, Tables
from repscope.ray_app.study.config import StudyConfig
from repscope.ray_app.study.model import TRAIN, TRANSFER
from repscope.ray_app.study.runs import FINAL
from repscope.ray_app.study.sections import OVERALL, SCRATCH, series_of
from repscope.ray_app.study.tree import Tree
from repscope.seeding import stream

_FEWEST_SEEDS, _RUNAWAY = 5, 2
_Types = dict[str, type | str]
_TESTED: _Types = {"p_value": float, "p_holm": float, "verdict": "boolean"}
_TRANSFER: _Types = {"task": str, "variant": str, "seeds": int, "iqm": float, "low": float, "high": float}
_TRANSFER |= {"learned": "Int64", "baseline": str, "wins": float, **_TESTED}
_CORRELATIONS: _Types = {"task": str, "layer": str, "property": str, "spearman": float, "low": float, "high": float}
_CORRELATIONS |= {"over": str, "variants": int, "runs": int, **_TESTED}


class Transfer(Analysis):
    name, place = "transfer", 20
    tables = ("transfer", "correlations")

    def compute(self, earlier: Tables) -> Tables:
        earlier = with_overall(self.config, earlier)
        scores = earlier["scores"]
        for task in self.config.transfer.fine_tuned:
            if self.runs.has_scratch() and (twin := self.runs.frozen_twin(task)):
                scratch = scores[(scores.variant == SCRATCH) & (scores.phase == twin)]
                scores = pd.concat([scores, scratch.assign(phase=task)])
        return {
            "transfer": transfer_table(self.config, scores),
            "correlations": correlation_table(self.config, earlier["properties"], scores),
        }

    def report(self, tables: Tables, leads: bool) -> Contribution:
        config = self.config
        if not config.transfer.tasks:
            return Contribution()
        layout, tables = layout_of(config), with_overall(config, tables)
        sections = [
            Section("Transfer", pages.transfer_parts(self.store, layout, tables)),
            Section("Properties and transfer", pages.correlation_parts(self.store, layout, tables)),
        ]
        runaway = self.runaway_lines(tables["properties"])
        findings, answer = (
            transfer_words.findings(layout, tables, runaway),
            transfer_words.conclusion(layout, tables, runaway),
        )
        return Contribution(sections, findings, seed_warnings(config), answer)

    def runaway_lines(self, measured: pd.DataFrame) -> list[tuple[str, str]]:
        best = {shot.source: shot.run.task.best_return for shot in self.runs.trained()}
        final = measured.query("stage == @TRAIN and snapshot == @FINAL").drop_duplicates(["variant", "seed"])
        runaway = final[final.largest_value > _RUNAWAY * final.variant.map(best).astype(float)]
        counts = [f"{name} ({count})" for name, count in runaway.variant.value_counts(sort=False).items()]
        text = (
            f"For the task or a control task, they end training at over {_RUNAWAY} times the best possible return, in: "
            f"{listed(counts, 20)}. Their features count in every result. A lower discount may prevent it."
        )
        return [(f"{len(runaway)} agents' values ran away.", text)] if len(runaway) else []

    def describe(self, tree: Tree, finished: Sequence[str], tables: Tables) -> None:
        if tables and self.config.transfer.tasks:
            tree.show(*self.tables)
            for row in tables["transfer"].itertuples():
                for name in ("iqm", "low", "high", "p_holm"):
                    tree.variants[row.variant].log(f"{row.task}/{name}", getattr(row, name))


def tasks_of(config: StudyConfig) -> list[str]:
    return [*config.transfer.tasks, *[OVERALL] * bool(config.transfer.along)]


def with_overall(config: StudyConfig, tables: Tables) -> Tables:
    """With each agent's means over the series as one more task. An agent that lacks a score in it is left out."""
    if not (series := list(series_of(config.transfer.along))):
        return tables
    scored = tables["scores"][tables["scores"].phase.isin(series)].groupby(["variant", "seed"]).score.count()
    whole, extended = scored.index[scored == len(series)], dict(tables)
    for name, within in {"scores": [], "curves": ["at"], "properties": ["snapshot", "layer"]}.items():
        table, keys = tables[name], ["variant", "stage", "seed", *within]
        rows = table[table.phase.isin(series) & table.set_index(["variant", "seed"]).index.isin(whole)]
        how = dict.fromkeys(rows.select_dtypes(float), "mean") | {"learned": "min", "complexity_flagged": "max"}
        means = rows.groupby(keys, sort=False).agg({key: own for key, own in how.items() if key in rows})
        extended[name] = pd.concat([table, means.reset_index().assign(phase=OVERALL)], ignore_index=True)
    return extended


def layout_of(config: StudyConfig) -> transfer_words.Layout:
    """The report opens with the last transfer that keeps the trunk frozen."""
    tasks = tasks_of(config)
    leading = next((task for task in reversed(tasks) if task not in config.transfer.fine_tuned), tasks[-1])
    return transfer_words.Layout(
        list(config.expanded), config.baseline.name, tasks, leading, config.seeds, series_of(config.transfer.along)
    )


def seed_warnings(config: StudyConfig) -> list[str]:
    needed = _FEWEST_SEEDS
    while (len(config.expanded) - 1) * 2 / math.comb(2 * needed, needed) > ALPHA:  # the rank test's least adjusted p
        needed += 1
    warning = (
        f"The budget is too small for conclusions on transfer: {config.seeds} seeds (at least {needed} are needed)."
    )
    return [warning] * (config.seeds < needed)


def transfer_table(config: StudyConfig, scores: pd.DataFrame) -> pd.DataFrame:
    """Each task is a question of its own, whose variants are one family of tests."""
    baseline, tables = config.baseline.name, []
    for task, runs in scores[scores.stage == TRANSFER].groupby("phase", sort=False):
        rows, tests, others = [], [], runs[runs.variant == baseline].score.dropna().to_numpy()
        for variant, seeds in runs.groupby("variant", sort=False):
            values = seeds.score.dropna().to_numpy()
            generator = stream(config.seed, "transfer interval", task, variant)
            estimate = interquartile_mean(values, config.analysis.bootstrap, generator) if len(values) else [np.nan] * 3
            rows.append((task, variant, len(values), *estimate, seeds.learned.sum(min_count=1), baseline))
            tests.append(Answer.skip("The baseline.") if variant == baseline else rank_sum_test(values, others))
        table = pd.DataFrame(rows, columns=["task", "variant", "seeds", "iqm", "low", "high", "learned", "baseline"])
        tables.append(table.join(decided(tests).rename(columns={"statistic": "wins"})))
    return _joined(tables, _TRANSFER)


def correlation_table(config: StudyConfig, measured: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """The features' properties are those before transfer, and the values' those after. A task's are one family."""
    final, keys, tables = measured[measured.snapshot == FINAL], ["variant", "layer", "seed"], []
    before = final[final.stage == TRAIN][keys + feature_properties(measured)]
    for task in tasks_of(config):
        after = final[final.phase == task][[*keys, *OF_THE_VALUES]]
        runs = scores[scores.phase == task].merge(after, on=["variant", "seed"]).merge(before, on=keys)
        rows, tests = [], []
        for layer in config.record.layers:
            for name in (*OF_THE_VALUES, *feature_properties(measured)):
                known, key = (
                    runs[runs.layer == layer].dropna(subset=[name, "score"]),
                    (config.seed, "correlation", task, name),
                )
                values, score, variants = (known[column].to_numpy() for column in (name, "score", "variant"))
                estimate = grouped_spearman(values, score, variants, config.analysis.bootstrap, stream(*key))
                over = "variants, seeds" if (count := len(set(variants))) >= FEWEST_GROUPS else "seeds"
                rows.append((task, layer, name, *estimate, over, count, len(known)))
                tests.append(correlation_test(values, score, variants, stream(*key, "test")))
        table = pd.DataFrame(rows, columns=[name for name in _CORRELATIONS if name not in _TESTED])
        tables.append(table.join(decided(tests).drop(columns="statistic")))
    return _joined(tables, _CORRELATIONS)


def _joined(tables: list[pd.DataFrame], types: _Types) -> pd.DataFrame:
    """With these columns, even where there are no rows."""
    return (pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(types))).astype(types)
