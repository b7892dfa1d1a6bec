"""Dynamical Similarity Analysis as the measure of `compare` and `rank`, on condition means without their noise."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from repscope.analysis.alignment import Unanswerable
from repscope.analysis.answers import FEWEST_SUBJECTS, Answer, decide
from repscope.analysis.dynamics import spectra
from repscope.analysis.dynamics.clock import has_time_axis, with_time_axis
from repscope.analysis.dynamics.populations import Population, activity_of, lined_up
from repscope.analysis.dynamics.resampling import Statistic, session_errors, trial_errors
from repscope.analysis.dynamics.signal import Signal, means_and_errors, present, well_covered
from repscope.analysis.means import centred_products
from repscope.analysis.representations import Data, Representations
from repscope.analysis.scoreboard import DRAWS, Scope, Scores
from repscope.analysis.settings import Settings
from repscope.analysis.similarities import Dsa
from repscope.analysis.standings import Key, Ranking, Row, fill_gaps, paired_test, unscored, untested, worded
from repscope.errors import InputError, listed
from repscope.seeding import stream

_FEWEST_STEPS, _MOST_DELAYS, _MOST_RANK = 4, 5, 10
_KEPT_VARIANCE = 0.99
_NOISE_DRAWS = 9
_KEPT_TRIALS = 0.75  # with only half, noise would often displace a weak component that it leaves alone in the whole
_NO_CHANCE = "No verdict. Relabelled conditions have the same dynamics, so DSA has no test against chance."


class _System:
    """A population's dynamics on some conditions. `variances` are of the components that stand out of the noise."""

    def __init__(self, population: Population, conditions: np.ndarray, delays: int, seed: int) -> None:
        self.whole, self.population, self.delays = population, population.in_conditions(conditions), delays
        if not self.population.sessions or len(well_covered(self.population)) < len(conditions):
            raise Unanswerable(f"{population.name} lacks some conditions.")
        self.courses = len(conditions)
        self.products, generator = self._products(self.population), stream(seed, "noise floor")
        variances = np.linalg.eigvalsh(self.products)[::-1]
        noise = [
            np.linalg.eigvalsh(self._products(_noise_alone(self.population, generator)))[-1]
            for _ in range(_NOISE_DRAWS if self.population.has_repeats else 0)
        ]
        rounding = 1e-20 * max(np.abs(session.x).max() for session in population.sessions) ** 2
        # True inner products have no negative variance, so any shows how far off those from different units are.
        floor = max(-variances[-1], *noise, spectra.NEGLIGIBLE * variances[0], rounding)
        self.variances = variances[variances > floor]
        if not len(self.variances):
            raise Unanswerable(f"The means of {population.name} are not shown to vary beyond their noise.")

    def _products(self, population: Population) -> np.ndarray:
        """Each delayed copy is centred, so that a baseline adds no component."""
        stacked = spectra.stacked_products(Signal.of(population).products(), self.courses, self.delays)
        return centred_products(-2 * stacked)

    def usual_rank(self) -> int:
        needed = np.searchsorted(self.variances.cumsum(), _KEPT_VARIANCE * self.variances.sum()) + 1
        transitions = len(self.products) - self.courses
        return int(min(needed, _MOST_RANK, max(transitions // 2, 1)))

    def spectrum(self, rank: int, part: Population | None = None) -> np.ndarray:
        products = self.products if part is None else self._products(part.in_conditions(present(self.population)))
        if not (axes := spectra.leading(products, rank)[1]).size:
            return np.zeros(1)
        return spectra.spectrum(axes.reshape(self.courses, -1, axes.shape[1]), with_intercept=True)


def _errors(population: Population, statistic: Statistic, generator: np.random.Generator) -> np.ndarray | None:
    """(DRAWS, ...)"""
    if (errors := session_errors(population, statistic)) is None:
        return trial_errors(population, statistic, 2, generator, DRAWS, _KEPT_TRIALS)
    return generator.choice((-1.0, 1.0), (DRAWS, len(errors))) @ errors / np.sqrt(len(errors))


def _noise_alone(population: Population, generator: np.random.Generator) -> Population:
    """Each trial less its condition's mean, with a random sign."""
    sessions = []
    for session in population.sessions:
        errors = means_and_errors(session, np.unique(session.conditions))[1]
        scales = generator.choice((-1.0, 1.0), len(errors)) * session.repeats()
        sessions.append(replace(session, x=errors * scales[:, None, None]))
    return replace(population, sessions=sessions)


class DsaContest:
    """Each subject sets the conditions and the rank at which every model meets it."""

    def __init__(self, subjects: list[Data], models: Mapping[Key, list[Data]], settings: Settings) -> None:
        given = [with_time_axis(activity_of(data)) for data in (*subjects, *(d for s in models.values() for d in s))]
        if not all(map(has_time_axis, given[: len(subjects)])):
            raise Unanswerable("DSA needs a reference with a time axis.")
        cohort = lined_up(given)
        self.settings, self.notes, self.keys, steps = settings, cohort.notes, list(models), len(cohort.times)
        self.delays = settings.dsa_delays or int(np.clip(steps // 4, 1, _MOST_DELAYS))
        if steps < _FEWEST_STEPS:
            raise Unanswerable(f"DSA needs {_FEWEST_STEPS} shared time steps, and there are {steps}.")
        if np.ptp(np.diff(cohort.times)) > 1e-3 * np.diff(cohort.times).mean():
            raise Unanswerable("DSA needs time steps of one length.")
        if self.delays >= steps:
            raise InputError(f"dsa_delays is {self.delays}, and there are {steps} time steps. Give fewer delays.")
        self.notes += [f"{data.name} has no time axis, and is held constant." for data in given if data.x.ndim == 2]
        populations = map(_recordings_evened, cohort.populations, given, strict=True)
        references = [next(populations) for _ in subjects]
        seeds = {key: [next(populations) for _ in some] for key, some in models.items()}

        shared = np.arange(len(cohort.conditions))
        for population in (one for (role, _), some in seeds.items() if role == "candidate" for one in some):
            shared = np.intersect1d(shared, well_covered(population))
        self.subjects = self._systems_of_subjects(references, shared)
        kept = np.unique(np.concatenate([present(subject.population) for subject in self.subjects]))
        if lacking := [label for code, label in enumerate(cohort.conditions) if code not in kept]:
            self.notes.append(f"DSA left out the conditions that a side lacks: {listed(lacking, 20)}.")
        self.points = len(kept) * steps
        self.ranks = [settings.dsa_rank or subject.usual_rank() for subject in self.subjects]
        self.spectra = [subject.spectrum(rank) for subject, rank in zip(self.subjects, self.ranks, strict=True)]
        self.notes.append(
            f"DSA stacks {self.delays} delay(s), and keeps up to {listed(dict.fromkeys(self.ranks))} component(s)."
        )
        fitted = {key: self._systems_of_seeds(some) for key, some in seeds.items()}
        self._score({key: systems for key, systems in fitted.items() if systems})

    def _systems_of_subjects(self, references: list[Population], shared: np.ndarray) -> list[_System]:
        systems = []
        for population in references:
            try:
                if not (on_shared := population.in_conditions(shared)).sessions:
                    raise Unanswerable(f"{population.name} shares no condition with the candidates.")
                systems.append(_System(population, well_covered(on_shared), self.delays, self.settings.seed))
            except Unanswerable as reason:
                if not systems and population is references[-1]:
                    raise
                self.notes.append(f"Left out. {reason}")
        return systems

    def _systems_of_seeds(self, seeds: list[Population]) -> list[list[_System]]:
        """Of each seed that has dynamics, as each subject meets it."""
        systems, views = [], [tuple(present(subject.population)) for subject in self.subjects]
        for seed in seeds:
            try:
                by_view = {view: _System(seed, np.array(view), self.delays, self.settings.seed) for view in set(views)}
            except Unanswerable as reason:
                self.notes.append(f"Left out of the ranking. {reason}")
            else:
                systems.append([by_view[view] for view in views])
        return systems

    def _score(self, models: dict[Key, list[list[_System]]]) -> None:
        if not any(role == "candidate" for role, _ in models):
            raise Unanswerable(f"No candidate has a score. {self.notes[-1]}")
        fitted = {key: [self._spectra(systems) for systems in seeds] for key, seeds in models.items()}
        over_subjects = len(self.subjects) >= FEWEST_SUBJECTS
        errors = None if over_subjects else self._reference_errors(fitted)
        self.scope = Scope(Dsa.sign, over_subjects, over_trials=errors is not None)
        self.scores = {}
        for column, (key, seeds) in enumerate(fitted.items()):
            table = np.array([self._distances(seed) for seed in seeds]).T
            of_model = self._model_errors(key, models[key][0]) if len(seeds) == 1 else None
            self.scores[key] = Scores(table, None if errors is None else errors[:, column], None, of_model)

    def _spectra(self, systems: list[_System], part: Population | None = None) -> list[np.ndarray]:
        return [system.spectrum(rank, part) for system, rank in zip(systems, self.ranks, strict=True)]

    def _distances(self, seed: list[np.ndarray]) -> np.ndarray:
        return np.array([spectra.distance(*pair) for pair in zip(self.spectra, seed, strict=True)])

    def _reference_errors(self, fitted: dict[Key, list[list[np.ndarray]]]) -> np.ndarray | None:
        """(draws, models)"""
        total = np.zeros((DRAWS, len(fitted)))
        for index, subject in enumerate(self.subjects):

            def distances(part: Population, index: int = index) -> np.ndarray:
                found = self.subjects[index].spectrum(self.ranks[index], part)
                return np.array([np.mean([spectra.distance(found, one[index]) for one in s]) for s in fitted.values()])

            generator = stream(self.settings.seed, "trials", index)
            if (errors := _errors(subject.population, distances, generator)) is None:
                return None
            total += errors
        return total / len(self.subjects)

    def _model_errors(self, key: Key, systems: list[_System]) -> np.ndarray | None:
        """Of a single agent. The spread over several seeds holds the noise of their trials already."""

        def distance(part: Population) -> np.ndarray:
            return self._distances(self._spectra(systems, part)).mean()

        return _errors(systems[0].whole, distance, stream(self.settings.seed, "model trials", *key))

    def row(self, name: str) -> Row:
        scores = self.scores["candidate", name]
        estimate, against = self.scope.estimate(scores), {"relabelled": untested(_NO_CHANCE)}
        for role, rival in self.keys:
            if role == "control" or (role == "untrained" and rival == name):
                test = untested("No verdict. The control has no dynamics on these conditions.")
                if theirs := self.scores.get((role, rival)):
                    test = paired_test(self.scope.estimate(scores, theirs, same_seeds=role != "control"), theirs)
                against[rival if role == "control" else role] = test
        names = [subject.population.name for subject in self.subjects]
        return unscored(name) | {
            "score": estimate.value,
            "interval": estimate.interval and np.maximum(estimate.interval, 0).tolist(),
            "over": estimate.over,
            "seeds": scores.table.shape[1],
            "scores": scores.table.mean(axis=0),
            "by_subject": dict(zip(names, scores.table.mean(axis=1), strict=True)),
            "against": against,
            "untrained": against.get("untrained", {}).get("score"),
        }

    def ranking(self) -> Ranking:
        names = [name for role, name in self.keys if role == "candidate"]
        left_out = [name for name in names if ("candidate", name) not in self.scores]
        rows = sorted((self.row(name) for name in names if name not in left_out), key=lambda row: row["score"])
        for control in dict.fromkeys(control for row in rows for control in row["against"]):
            decide([row["against"][control] for row in rows if control in row["against"]])
        for row in rows:
            row["beats_controls"] = False if any(test["verdict"] is False for test in row["against"].values()) else None
        scores = [self.scores["candidate", row["name"]] for row in rows]
        beats_all = fill_gaps(rows, [self.scope.estimate(*pair) for pair in combinations(scores, 2)])
        steps = self.subjects[0].population.sessions[0].x.shape[1]
        return worded(
            {
                "skipped": None,
                "measure": Dsa.title,
                "larger_is_closer": False,
                "conditions": self.points,
                "winner": rows[0]["name"] if beats_all and len(rows) > 1 else None,
                **dict.fromkeys(("first_apart", "ceiling", "ceiling_band")),
                "subjects": [
                    {"name": subject.population.name, "conditions": subject.courses * steps, "ceiling": None}
                    for subject in self.subjects
                ],
                "over": list(dict.fromkeys(source for row in rows for source in row["over"])),
                "controls": {name: one.table.mean() for (role, name), one in self.scores.items() if role == "control"},
                "left_out": left_out,
                "candidates": rows + [unscored(name) for name in left_out],
                "notes": list(dict.fromkeys(self.notes)),
            }
        )


def ask(subjects: list[Data], candidate: Data, settings: Settings) -> Answer:
    """In place of question 1."""
    contest = DsaContest(subjects, {("candidate", candidate.name): [candidate]}, settings)
    row = contest.row(candidate.name)
    answer = Answer(row["score"], answer=_NO_CHANCE, over=row["over"], notes=contest.notes)
    answer.name_subjects(list(row["by_subject"]), list(row["by_subject"].values()), [np.nan] * len(contest.subjects))
    answer.details = {"conditions": contest.points, "measure": Dsa.title, "within_strata": None}
    answer.details |= {"interval": row["interval"], "delays": contest.delays, "ranks": contest.ranks}
    return answer


def _recordings_evened(population: Population, data: Representations) -> Population:
    """Recordings joined without subjects may be animals, so each is scaled to equal variance, as for other measures."""
    if data.subject is not None or data.seed is not None or len(population.sessions) == 1:
        return population
    sessions = []
    for session in population.sessions:
        means = means_and_errors(session, np.unique(session.conditions))[0]
        sessions.append(replace(session, x=session.x / (np.sqrt(means.var(axis=(0, 1)).sum()) or 1)))
    return replace(population, sessions=sessions)
