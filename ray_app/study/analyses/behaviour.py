"""Do the agents behave like the animals? Their trials, their curves, and their likelihood of the animals' choices."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from repscope.analysis.behaviour import AGENTS, ANIMAL, Performer, curves_of, summary_of
from repscope.analysis.jackknife import mean_of
from repscope.analysis.labels import as_text, in_order
from repscope.errors import InputError, listed
from repscope.ray_app.progress import console
from repscope.ray_app.report import behaviour as pages
from repscope.ray_app.report.page import Section
from repscope.ray_app.study.analyses import Analysis, Contribution, Tables
from repscope.ray_app.study.analyses.learning import PHASE_KEYS, phase_ends
from repscope.ray_app.study.recordings.replays import sample_play
from repscope.ray_app.study.recordings.trials import TRIAL_COLUMNS, of_one_type, shown_values
from repscope.ray_app.study.tasks import Task
from repscope.ray_app.study.tree import Tree

if TYPE_CHECKING:
    from repscope.ray_app.study.study import Study


class Behaviour(Analysis):
    name, place = "behaviour", 55
    tables = ("trials", "behaviour", "behaviour_curves", "replay", "likelihoods")

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self.replays, self.variable = self.recordings.replays, self.config.record.curve_variable
        self.animals = self.replays.animals
        for note in self.animals.notes if self.animals else []:
            console.print(note)
        if self.animals or self.variable:
            for task in dict.fromkeys(snapshot.run.task for snapshot in self.runs.trained()):
                self._check(task)

    def _check(self, task: Task) -> None:
        plays, name = sample_play(task, self.config.reference.wait, self.config.seed), task.source.name
        said = [values for steps in plays for values in (*steps["info"], *steps["outcome"])]
        numbers = {key for values in said for key, value in values.items() if isinstance(value, float)}
        if self.variable and self.variable not in numbers:
            raise InputError(
                f"record.curve_variable is {self.variable}, but the numbers in the info of {name} are "
                f"{listed(sorted(numbers), 20) or 'none'}. Give it with each trial's first observation."
            )
        offered = {as_text(values["choice"]) for values in said if "choice" in values}
        if self.animals and offered and not offered & (chosen := set(self.animals.frame.choice)):
            raise InputError(
                f"{self.config.reference.trials} has the choices {listed(in_order(chosen))}, but {name} has "
                f"{listed(in_order(offered))}. Use the same names."
            )

    def inputs(self) -> str | None:
        return self.replays.digest

    def compute(self, earlier: Tables) -> Tables:
        columns, frames = dict.fromkeys(PHASE_KEYS, str) | TRIAL_COLUMNS, []
        for run in phase_ends(self.runs):
            if len(trials := self.recordings.episodes.trials(run)):
                frames.append(trials.assign(variant=run.variant.name, stage=run.stage, phase=run.phase))
        trials = pd.concat(frames or [pd.DataFrame(columns=list(columns))], ignore_index=True)
        trials = of_one_type(trials.astype(columns))[list(dict.fromkeys([*columns, *trials]))]
        performers = self._performers(trials)
        option = _option(performers)
        tables = {"trials": trials, "behaviour": summary_of(performers, option)}
        tables["behaviour_curves"] = curves_of(performers, option)
        replay = self.replays.likelihoods()
        return tables | {"replay": replay, "likelihoods": likelihoods_of(replay)}

    def _performers(self, trials: pd.DataFrame) -> list[Performer]:
        """Each variant's agents at the end of training, and each animal."""
        performers = []
        for last in self.runs.trained():
            rows = trials[(trials.variant == last.source) & (trials.phase == last.run.phase)]
            kept = rows.filter(["seed", "episode", "trial", "choice", "correct"])
            if self.variable:
                kept["variable"] = pd.to_numeric(shown_values(rows, self.variable), errors="coerce").astype(float)
            performers.append(Performer(AGENTS, last.source, kept))
        subjects = self.animals.frame.groupby("subject", sort=False) if self.animals else ()
        return performers + [Performer(ANIMAL, str(subject), rows) for subject, rows in subjects]

    def report(self, tables: Tables, leads: bool) -> Contribution:
        performers, summary = self._performers(tables["trials"]), tables["behaviour"]
        drawing = pages.Drawing(
            list(self.config.expanded), self.variable, _option(performers), self.config.record.actions
        )
        parts = pages.behaviour_parts(self.store, summary, tables["behaviour_curves"], drawing)
        if len(tables["likelihoods"]):
            parts += pages.likelihood_parts(self.store, tables["likelihoods"], drawing)
        notes = pages.gaps(performers, summary, drawing) if parts or self.animals or self.variable else []
        if not self.replays.keeps_activity():
            notes.append("The replay is too large to store the agents' activity in it, so only likelihoods were kept.")
        return Contribution([Section("Behaviour", [*parts, *notes])] if parts or notes else [])

    def describe(self, tree: Tree, finished: Sequence[str], tables: Tables) -> None:
        if tables:
            for row in tables["behaviour"].query("kind == @AGENTS").dropna(subset="value").itertuples():
                tree.variants[row.name].log(f"behaviour/{row.measure}", row.value)
            tree.show(*(name for name in ("behaviour", "likelihoods") if len(tables[name])))


def _option(performers: list[Performer]) -> str | None:
    """The choice whose share the curves show: of two, the second in order."""
    names = in_order(
        name for one in performers if "choice" in one.trials for name in one.trials.choice.dropna().unique()
    )
    return names[-1] if 0 < len(names) <= 2 else None


def likelihoods_of(replay: pd.DataFrame) -> pd.DataFrame:
    """The mean log-likelihood of a trial, with its interval for other seeds on these very trials."""
    found = []
    for (variant, subject), rows in replay.groupby(["variant", "subject"], sort=False):
        by_seed = rows.groupby("seed").log_likelihood.mean(skipna=False).to_numpy()
        counts = len(by_seed), len(rows) // len(by_seed)
        has_interval = len(by_seed) >= pages.FEWEST_SEEDS
        estimate = mean_of(by_seed) if has_interval else (by_seed.mean(), np.nan, np.nan)
        found.append((variant, subject, *estimate, np.mean(rows.chance), *counts))
    columns = ["variant", "subject", "log_likelihood", "low", "high", "chance", "seeds", "trials"]
    return pd.DataFrame(found, columns=columns)
