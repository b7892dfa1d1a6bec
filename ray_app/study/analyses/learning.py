"""Did the agents learn? Their curves, their greedy episodes, and the rates that they learned at."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from repscope.analysis.step_properties import measure_steps
from repscope.ray_app.report import learning as pages
from repscope.ray_app.report.page import Finding, Section
from repscope.ray_app.storage.parts import compute_parts, part
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.analyses import Analysis, Contribution, Tables
from repscope.ray_app.study.model import TRAIN
from repscope.ray_app.study.plan import Step
from repscope.ray_app.study.recordings.episodes import Episodes
from repscope.ray_app.study.runs import FINAL, Run, Runs, Snapshot
from repscope.ray_app.study.training import areas, rate_of, sweep_scores
from repscope.ray_app.study.tree import Tree, metric_prefix, metric_prefixes

PHASE_KEYS = ["variant", "stage", "phase"]
_OF_TRAINING = f"stage == {TRAIN!r}"
_CURVES = [*PHASE_KEYS, "seed", "at", "unit", "step", "steps", "episodes", "return", "staleness_mean", "stopped_at"]


class Learning(Analysis):
    name, place = "learning", 60
    tables: ClassVar[tuple[str, ...]] = ("curves", "scores", "agents", "learning_rates")

    def plan(self) -> list[Step]:
        agents = self.config.seeds * len(phase_ends(self.runs)) * len(self.config.record.layers)
        return [Step("analyse", "each agent's greedy episodes", 0.2 * agents, 3)]

    def compute(self, earlier: Tables) -> Tables:
        ends = phase_ends(self.runs)
        calls = {f"agents-{run.name}": partial(measure_episodes, self.recordings.episodes, run) for run in ends}
        compute_parts("Measuring the greedy episodes", calls, self.store, self.cluster)
        agents = pd.DataFrame([row for name in calls for row in self.store.read_json(part(name))])
        curves = curves_of(self.runs, self.runs.all, self.store)
        best = {(run.variant.name, phase): run.task.best_return for run in ends for phase in run.phases}
        return {
            "curves": curves,
            "scores": scores_of(curves, best),
            "agents": agents.astype(dict.fromkeys(agents.columns[5:], float)),
            "learning_rates": _learning_rates(self.store, ends),
        }

    def report(self, tables: Tables, leads: bool) -> Contribution:
        agents = tables["agents"].query(_OF_TRAINING).drop_duplicates(["variant", "seed"], keep="last")
        is_trained = agents.variant.map(lambda name: not self.config.expanded[name].baseline)
        agents = agents[is_trained] if is_trained.any() else agents
        returns = {str(name): values for name, values in agents.groupby("variant", sort=False).greedy_return}
        curves = pages.learning_picture(self.store, tables["curves"].query(_OF_TRAINING), list(self.config.expanded))
        lines = [pages.return_line(name, values) for name, values in returns.items()]
        finding = Finding(
            "Did the agents learn the task?",
            lines + pages.learned_lines(tables["scores"]) + pages.stopped_lines(tables["scores"]),
        )
        parts = [*[curves] * (curves is not None and not leads), pages.rates_table(tables["learning_rates"])]
        answer = pages.learning_conclusion({name: values.dropna() for name, values in returns.items()}, curves)
        return Contribution([Section("Learning", parts)], [finding], answer=answer)  # type: ignore[arg-type]

    def describe(self, tree: Tree, finished: Sequence[str], tables: Tables) -> None:
        runs = [run for run in self.runs.all if run.stage in finished]
        for run in runs:
            for seed in set(range(self.config.seeds)) - set(self.runs.sound_seeds(run, self.store)):
                tree.seed(run.variant.name, seed).failed = True
            if run.budget:
                key = f"{metric_prefix(run.stage, run.phase)}/learning_rate"
                tree.variants[run.variant.name].log(key, rate_of(run, self.store))
        curves = tables["curves"] if tables else curves_of(self.runs, runs, self.store)
        prefixes = metric_prefixes(curves)
        for (variant, prefix), rows in curves.groupby(["variant", prefixes], sort=False):
            tree.log(variant, prefix, rows[["seed", "at", "return"]])
            tree.log(variant, prefix, rows[["seed", "at", "staleness_mean"]], for_seeds=False)
            tree.log(variant, prefix, areas(rows, ["seed"]).rename("score").reset_index())
        if tables:
            self._describe_agents(tree, tables["agents"])
            tree.show("agents", "learning_rates")

    def _describe_agents(self, tree: Tree, agents: pd.DataFrame) -> None:
        last = agents.query(_OF_TRAINING).drop_duplicates(["variant", "layer", "seed"], keep="last")
        for (variant, layer), rows in last.groupby(["variant", "layer"]):
            tree.log(variant, "greedy", rows[["seed"]].assign(**{"return": rows.greedy_return}))
            tree.log(variant, layer, rows.select_dtypes("number").drop(columns="greedy_return"), for_seeds=False)


def phase_ends(runs: Runs) -> list[Run]:
    return list({(run.variant.name, run.phase): run for run in runs.all}.values())


def measure_episodes(episodes: Episodes, run: Run) -> list[dict[str, Any]]:
    """Each agent's return, and its properties on its own steps."""
    config, rows = run.config, []
    extra = {f"own_{label}": function for label, function in config.analysis.properties.items()}
    options = {"seed": config.seed, "extra": extra, "definitions": config.analysis.definitions}
    for seed, steps in episodes.steps_by_seed(Snapshot(run, FINAL, FINAL), greedy=True):
        totals = steps.select(["episode", "reward", "ended"]).to_pandas().groupby("episode").sum()
        for layer in config.record.layers:
            row = {"variant": run.variant.name, "stage": run.stage, "phase": run.phase, "layer": layer, "seed": seed}
            measured = measure_steps(steps, layer, discount=run.model.train.discount, **options)
            rows.append(row | {"greedy_return": totals.reward[totals.ended > 0].mean()} | measured.scores)
    return rows


def curves_of(runs: Runs, chosen: Sequence[Run], store: Store) -> pd.DataFrame:
    """`at` counts the budget, and `step` the steps, from the start of training or of the transfer."""
    frames = []
    for run in (run for run in chosen if run.budget):
        frame = run.learner.curves(run, store, run.config.seeds)
        frame = frame[frame.seed.isin(runs.sound_seeds(run, store))]
        phase = np.array(run.phases)[(frame["at"] - 1) * len(run.phases) // run.budget]
        keys = {"variant": run.variant.name, "stage": run.stage, "phase": phase, "unit": run.unit}
        frames.append(frame.assign(**keys, at=frame["at"] + run.start))
    curves = (pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()).reindex(columns=_CURVES)
    curves = curves.astype(dict.fromkeys([*PHASE_KEYS, "unit"], str) | dict.fromkeys(["seed", "at", "steps"], int))
    stretches = curves.groupby(["variant", metric_prefixes(curves), "seed"]).steps
    return curves.assign(step=curves["at"].where(curves.unit == "step", stretches.cumsum()))


def scores_of(curves: pd.DataFrame, best_returns: dict[tuple[str, str], float | None]) -> pd.DataFrame:
    """A run has learned if its return over the last fifth of its steps is at least half of the best possible."""
    keys = [*PHASE_KEYS, "seed"]
    steps = curves.groupby(keys).steps
    late = curves[steps.cumsum() > 0.8 * steps.transform("sum")]
    scores = areas(curves, keys).rename("score").to_frame().join(areas(late, keys).rename("final_return"))
    scores = scores.join(curves.groupby(keys).stopped_at.max().astype(float)).reset_index()
    best = np.array([best_returns[key] for key in zip(scores.variant, scores.phase, strict=True)], float)
    return scores.assign(learned=(scores.final_return >= best / 2).astype("boolean").mask(np.isnan(best)))


def _learning_rates(store: Store, runs: list[Run]) -> pd.DataFrame:
    rows = []
    for run in runs:
        used, swept = rate_of(run, store), sweep_scores(run, store).replace(-np.inf, np.nan).itertuples(index=False)
        tried = list(swept) or ([(used, np.nan)] if run.budget else [])
        rows += [(run.variant.name, run.phase, rate, score, rate == used) for rate, score in tried]
    columns = {"variant": str, "phase": str, "learning_rate": float, "sweep_score": float, "used": bool}
    return pd.DataFrame(rows, columns=list(columns)).astype(columns)
