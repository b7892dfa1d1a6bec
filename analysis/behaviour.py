"""Accuracy, curves and points of indifference, for animals and for ensembles of agents alike."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from repscope.analysis.choices import ChoiceFit, fit_in_groups
from repscope.analysis.intervals import FEWEST_GROUPS, Estimate
from repscope.analysis.jackknife import mean_of, proportion

AGENTS, ANIMAL, ANIMALS = "agents", "animal", "animals"
SUMMARY = ["kind", "name", "measure", "value", "low", "high", "slope", "trials", "over", "note"]
CURVES = ["kind", "name", "measure", "variable", "value", "low", "high", "trials"]
_MOST_LEVELS, _BINS = 15, 9


@dataclass(frozen=True)
class Performer:
    """An animal, or a variant's agents. `trials` has any of the columns `correct`, `choice` and `variable`.

    An animal's also have `session`. Agents' have `seed`, `episode` and `trial`; an episode is the same for all seeds.
    """

    kind: str
    name: str
    trials: pd.DataFrame

    def groupings(self, rows: pd.DataFrame) -> tuple[list[np.ndarray], str]:
        """Of some of its trials, and what an interval from those generalises over."""
        if self.kind == ANIMAL:
            if self.trials.session.nunique() >= FEWEST_GROUPS:
                return [pd.factorize(rows.session)[0]], "sessions"
            return [np.arange(len(rows))], "trials"
        shared = "episode" if self.trials.episode.nunique() >= FEWEST_GROUPS else "trial"
        if self.trials.seed.nunique() >= FEWEST_GROUPS:
            return [rows.seed.to_numpy(), rows[shared].to_numpy()], f"seeds and {shared}s"
        return [rows[shared].to_numpy()], f"{shared}s"

    def hits(self, measure: str, option: str | None) -> pd.DataFrame:
        """The trials that count for `accuracy`, or for the `choice` of `option`, with a column `hit`."""
        column = "correct" if measure == "accuracy" else "choice"
        if column not in self.trials or (measure == "choice" and option is None):
            return self.trials.iloc[:0]
        rows = self.trials.dropna(subset=column)
        return rows.assign(hit=(rows.correct if measure == "accuracy" else rows.choice == option).astype(float))

    def share(self, rows: pd.DataFrame) -> Estimate:
        agents = rows.seed.nunique() if self.kind == AGENTS else 1  # which may all repeat the same trials
        return proportion(rows.hit.to_numpy(), self.groupings(rows)[0], len(rows) / agents)

    def fit(self, rows: pd.DataFrame) -> ChoiceFit:
        return fit_in_groups(rows.variable.to_numpy(), rows.hit.to_numpy(), *self.groupings(rows))


def summary_of(performers: list[Performer], option: str | None) -> pd.DataFrame:
    """Each one's accuracy and point of indifference, and with three or more animals their mean."""
    found = []
    for performer in performers:
        keys = {"kind": performer.kind, "name": performer.name}
        if len(rows := performer.hits("accuracy", option)):
            counted = {"measure": "accuracy", "trials": len(rows), "over": performer.groupings(rows)[1], "note": ""}
            found.append(keys | counted | performer.share(rows)._asdict())
        if len(rows := _on_the_curve(performer.hits("choice", option))):
            fit = asdict(performer.fit(rows))
            found.append(keys | {"measure": "indifference", "value": fit.pop("indifference")} | fit)
    for measure, rows in pd.DataFrame(found, columns=SUMMARY).query("kind == @ANIMAL").groupby("measure"):
        if len(rows) >= FEWEST_GROUPS and rows.value.notna().all():
            mean = np.clip(mean_of(rows.value.to_numpy()), *((0, 1) if measure == "accuracy" else (-np.inf, np.inf)))
            keys = {"kind": ANIMALS, "name": f"mean of {len(rows)} animals", "measure": str(measure), "over": "animals"}
            found.append(keys | {"trials": rows.trials.sum(), "note": ""} | Estimate(*mean)._asdict())
    return pd.DataFrame(found, columns=SUMMARY)


def curves_of(performers: list[Performer], option: str | None) -> pd.DataFrame:
    """At each value of the variable, or where there are many, in bins of about equally many trials."""
    found = []
    for performer in performers:
        for measure in ("choice", "accuracy"):
            if not len(rows := _on_the_curve(performer.hits(measure, option))):
                continue
            bins = rows.variable
            if bins.nunique() > _MOST_LEVELS:
                bins = np.searchsorted(bins.quantile(np.arange(1, _BINS) / _BINS), bins)
            for _, inside in rows.groupby(bins):
                place = performer.kind, performer.name, measure, inside.variable.mean()
                found.append((*place, *performer.share(inside), len(inside)))
    return pd.DataFrame(found, columns=CURVES)


def _on_the_curve(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[np.isfinite(rows.variable)] if "variable" in rows else rows.iloc[:0]
