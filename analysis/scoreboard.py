"""Models' scores against every subject, and how much of a score, or of a gap between two, is chance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr, stdtrit

from repscope.analysis import rdm
from repscope.analysis.answers import FEWEST_SUBJECTS
from repscope.analysis.drift import Belief
from repscope.analysis.patterns import Geometry, Patterns, View
from repscope.analysis.settings import Settings
from repscope.analysis.subjects import Subject, by_view
from repscope.analysis.time_courses import Courses
from repscope.seeding import stream

DRAWS, _CONDITION_DRAWS = 64, 100
# The share of a likely error that is added and taken away. A whole one would also flatten the scores, and so hide a
# part of their spread; a tiny one would count twice the noise that the means already hold.
_STEP = 0.5
_ROUNDING = 1e-10


@dataclass(frozen=True)
class Model:
    """A candidate or a control. `key` names its random stream, which its stratum-only self shares."""

    seeds: list[Geometry]
    key: str
    strata_only: bool = False


@dataclass(frozen=True)
class Scores:
    """`table` is (subjects, seeds). The others are likely errors of its mean, by their source, or None."""

    table: np.ndarray
    reference_trials: np.ndarray | None
    conditions: np.ndarray | None
    model_trials: np.ndarray | None


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: list[float] | None  # 95%
    p_value: float | None  # two-sided, against 0
    over: list[str]


@dataclass(frozen=True)
class Scope:
    """What a ranking's intervals hold for. `sign` is -1 where less is closer."""

    sign: int
    over_subjects: bool
    over_trials: bool
    over_conditions: bool = False
    courses: int = 0

    def estimate(self, scores: Scores, other: Scores | None = None, same_seeds: bool = False) -> Estimate:
        """A score, or how much closer it is than `other`. The variances of the sources add, as in Welch's test."""
        sign = 1 if other is None else self.sign
        sides = [(sign, scores)] if other is None else [(sign, scores), (-sign, other)]
        by_subject = np.sum([weight * side.table.mean(axis=1) for weight, side in sides], axis=0)
        sources = [("subjects", *_of_mean(by_subject))] if self.over_subjects else []
        for name, field, freedom in (
            ("trials", "reference_trials", DRAWS),
            ("trials", "model_trials", DRAWS),
            ("conditions", "conditions", self.courses - 1),
        ):
            if errors := [weight * draws for weight, side in sides if (draws := getattr(side, field)) is not None]:
                defined = np.ma.masked_invalid(np.sum(errors, axis=0)).compressed()
                sources.append((name, np.mean(defined**2) if 2 * len(defined) > len(errors[0]) else np.nan, freedom))
        by_seed = [weight * side.table.mean(axis=0) for weight, side in sides]
        if same_seeds and len(by_seed[0]) == len(by_seed[1]):
            by_seed = [by_seed[0] + by_seed[1]]
        sources += [("seeds", *_of_mean(values)) for values in by_seed if len(values) > 1]

        value, variance = float(by_subject.mean()), sum(variance for _, variance, _ in sources)
        if not (self.over_subjects or self.over_trials or self.over_conditions) or np.isnan(value + variance):
            return Estimate(value, None, None, [])
        over = list(dict.fromkeys(name for name, _, _ in sources))
        if variance < _ROUNDING**2:
            return Estimate(value, [value, value], float(abs(value) < _ROUNDING), over)
        joint_freedom = variance**2 / sum(part**2 / count for _, part, count in sources)
        reach = stdtrit(joint_freedom, 0.975) * np.sqrt(variance)
        return Estimate(
            value, [value - reach, value + reach], 2 * stdtr(joint_freedom, -abs(value) / np.sqrt(variance)), over
        )


class Scoreboard:
    def __init__(self, subjects: list[Subject], courses: Courses, settings: Settings) -> None:
        self.subjects, self.courses, self.settings, self.groups = subjects, courses, settings, by_view(subjects)
        self.over_subjects = len(subjects) >= FEWEST_SUBJECTS
        # With enough subjects, their spread holds the noise of their trials already.
        self.over_trials = not self.over_subjects and all(subject.geometry.has_repeats for subject in subjects)
        wants_conditions = settings.over_conditions or not (self.over_subjects or self.over_trials)
        self.over_conditions = wants_conditions and len(courses.cells) >= 4
        sources = self.over_subjects, self.over_trials, self.over_conditions
        self.estimate = Scope(settings.kind().sign, *sources, len(courses.cells)).estimate

    def rdms(self, model: Model, subject: Subject) -> np.ndarray:
        return np.array([seed.distances(self._view(model, subject)) for seed in model.seeds])

    def table(self, model: Model) -> np.ndarray:
        """(subjects, seeds)"""
        return self.table_of([self.rdms(model, self.subjects[group[0]]) for group in self.groups])

    def scores(self, models: Sequence[Model]) -> list[Scores]:
        """All at once, so that the gap between two is taken under the same draws."""
        rdms = [np.vstack([self.rdms(model, self.subjects[group[0]]) for model in models]) for group in self.groups]
        table = self.table_of(rdms)
        trials = self._reference_errors(rdms) if self.over_trials else None
        conditions = self._condition_errors(rdms) if self.over_conditions else None
        edges, found = np.cumsum([0, *(len(model.seeds) for model in models)]), []
        for model, start, stop in zip(models, edges, edges[1:], strict=False):
            errors = [None if draws is None else draws[:, start:stop].mean(axis=1) for draws in (trials, conditions)]
            found.append(Scores(table[:, start:stop], errors[0], errors[1], self._model_errors(model)))
        return found

    def _view(self, model: Model, subject: Subject) -> View:
        return replace(subject.view, strata=subject.strata) if model.strata_only else subject.view

    def table_of(self, rdms: list[np.ndarray]) -> np.ndarray:
        """From the RDMs (columns, pairs) as each group of subjects sees them."""
        table = np.empty((len(self.subjects), len(rdms[0])))
        for group, seen in zip(self.groups, rdms, strict=True):
            table[group] = self.settings.scores(np.array([self.subjects[index].distances for index in group]), seen)
        return table

    def _reference_errors(self, rdms: list[np.ndarray]) -> np.ndarray:
        errors = np.zeros((DRAWS, len(rdms[0])))
        for group, seen in zip(self.groups, rdms, strict=True):
            for index in group:
                patterns, generator = self.subjects[index].geometry, stream(self.settings.seed, "trials", index)
                if isinstance(patterns, Patterns) and patterns.is_noisy:
                    drift = patterns.suspected_drift if patterns.drift_belief() >= Belief.POSSIBLE else None
                    redrawn = (
                        patterns.distances(products=some) for some in patterns.redrawn(DRAWS, _STEP, generator, drift)
                    )
                    errors += np.vstack([_slope(self.settings.scores(some, seen)) for some in redrawn])
        return errors / len(self.subjects)

    def _model_errors(self, model: Model) -> np.ndarray | None:
        """Of a single agent. The spread over several seeds holds the noise of their trials already."""
        patterns = model.seeds[0]
        if len(model.seeds) > 1 or not isinstance(patterns, Patterns) or not patterns.is_noisy:
            return None
        views = [self._view(model, self.subjects[group[0]]) for group in self.groups]
        return np.concatenate(
            [
                _slope(self.table_of([patterns.distances(view, products) for view in views]).mean(axis=0))
                for products in patterns.redrawn(DRAWS, _STEP, stream(self.settings.seed, "model trials", model.key))
            ]
        )

    def _condition_errors(self, rdms: list[np.ndarray]) -> np.ndarray:
        """Scores on bootstrap samples of the conditions, or of whole time courses, less their mean."""
        generator, cells = stream(self.settings.seed, "conditions"), self.courses.cells
        keeps_zeros = self.settings.kind().uses_shape or self.settings.is_custom
        draws = np.zeros((_CONDITION_DRAWS, len(rdms[0])))
        samples = [
            np.concatenate([cells[at] for at in picks])
            for picks in generator.integers(len(cells), size=(len(draws), len(cells)))
        ]
        for group, seen in zip(self.groups, rdms, strict=True):
            present = self.subjects[group[0]].present
            both = np.pad(np.vstack([*(self.subjects[index].distances for index in group), seen]), ((0, 0), (1, 0)))
            columns = rdm.square(np.arange(1, both.shape[1])).astype(np.int64)
            for draw, sample in zip(draws, samples, strict=True):
                rows = np.searchsorted(present, sample[np.isin(sample, present)])
                pairs = rdm.condensed(columns[np.ix_(rows, rows)])
                if len(set(rows.tolist())) < 3:
                    draw += np.nan
                    continue
                sampled = both[:, pairs if keeps_zeros else pairs[pairs > 0]]
                draw += self.settings.scores(sampled[: len(group)], sampled[len(group) :]).sum(axis=0)
        return (draws - np.ma.masked_invalid(draws).mean(axis=0).filled(np.nan)) / len(self.subjects)


def _slope(scores: np.ndarray) -> np.ndarray:
    """What a whole error does to a score, from the scores with a part of it added and then taken away."""
    added, taken = np.split(scores, 2)
    return (added - taken) / (2 * _STEP)


def _of_mean(values: np.ndarray) -> tuple[float, int]:
    """The variance of the mean, and its degrees of freedom."""
    return float(values.var(ddof=1) / len(values)), len(values) - 1
