"""How often the intervals of behaviour hold the truth: python -m benchmarks.behaviour [RUNS].

A session, an agent or an animal has a point of indifference of its own, drawn around a common one.
"""

import sys
from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.optimize import root
from scipy.special import expit
from scipy.stats import norm

from benchmarks.calibration.designs import Generator
from benchmarks.calibration.requirements import COVER, MISTAKE, Results, Situation
from benchmarks.calibration.runs import failures, means_of, table_row
from repscope.analysis.behaviour import AGENTS, ANIMAL, ANIMALS, Performer, summary_of
from repscope.analysis.choices import fit_choices
from repscope.ray_app.study.analyses.behaviour import likelihoods_of

LEVELS, CENTRE, SLOPE = np.linspace(-1.5, 2.5, 8), 0.3, 2.5
POINT = 4  # the level whose interval on the curve is checked
_QUANTILES = norm.ppf((np.arange(2000) + 0.5) / 2000)


@cache
def truth(scatter: float, slope: float = SLOPE) -> dict[str, float]:
    """Of endless trials from endless groups. B is the correct choice above 0."""
    curve = expit(slope * (LEVELS - CENTRE - scatter * _QUANTILES[:, None])).mean(axis=0)
    design = np.stack([np.ones(len(LEVELS)), LEVELS])
    bias, gain = root(lambda weights: design @ (curve - expit(weights @ design)), [0, 1]).x
    accuracy = np.where(LEVELS > 0, curve, 1 - curve).mean()
    return {"accuracy": accuracy, "indifference": -bias / gain, "curve": curve[POINT]}


def _trials(variable: np.ndarray, chose: np.ndarray, **keys: np.ndarray) -> pd.DataFrame:
    columns = {"variable": variable, "choice": np.where(chose, "B", "A"), "correct": chose == (variable > 0)}
    return pd.DataFrame(columns | keys)


def _sessions(sizes: Sequence[int], centre: float, scatter: float, generator: Generator) -> pd.DataFrame:
    session = np.repeat(np.arange(len(sizes)), sizes)
    variable, points = generator.choice(LEVELS, len(session)), generator.normal(centre, scatter, len(sizes))
    chose = generator.random(len(session)) < expit(SLOPE * (variable - points[session]))
    return _trials(variable, chose, session=session)


def _covered(performer: Performer, true: dict[str, float]) -> Results:
    """An interval that is withheld counts as a miss."""
    found = {row.measure: (row.low, row.high) for row in summary_of([performer], "B").itertuples()}
    rows = performer.hits("choice", "B")
    found["curve"] = performer.share(rows[rows.variable == LEVELS[POINT]])[1:]
    return {name: low <= true[name] <= high for name, (low, high) in found.items()}


def animal(sizes: Sequence[int], scatter: float, generator: Generator) -> Results:
    return _covered(Performer(ANIMAL, "one", _sessions(sizes, CENTRE, scatter, generator)), truth(scatter))


def animals(count: int, generator: Generator) -> Results:
    sizes = [[60, 300, 90], [400] * 4, [50] * 3, [150] * 6, [500, 80, 40]][:count]
    tables = [_sessions(size, generator.normal(CENTRE, 0.3), 0, generator) for size in sizes]
    summary = summary_of([Performer(ANIMAL, str(index), table) for index, table in enumerate(tables)], "B")
    true = {"accuracy": truth(0.3)["accuracy"], "indifference": CENTRE}
    return {
        row.measure: row.low <= true[row.measure] <= row.high for row in summary[summary.kind == ANIMALS].itertuples()
    }


def agents(seeds: int, episodes: int, length: int, scatter: float, shares_noise: bool, generator: Generator) -> Results:
    """All meet the same trials. Greedy agents also share their noise, which is that of the observations."""
    count = episodes * length
    seed, trial = np.divmod(np.arange(seeds * count), count)
    variable, points = generator.choice(LEVELS, count)[trial], generator.normal(CENTRE, scatter, seeds)
    draws = generator.random(count)[trial] if shares_noise else generator.random(len(trial))
    chose = draws < expit(SLOPE * (variable - points[seed]))
    trials = _trials(variable, chose, seed=seed, trial=trial, episode=trial // length)
    return _covered(Performer(AGENTS, "one", trials), truth(scatter))


def likelihood(seeds: int, generator: Generator) -> Results:
    """The animal's trials stay fixed, and the seeds are drawn anew."""
    trials = _sessions([200], CENTRE, 0, np.random.default_rng(0))
    signs = np.where(trials.choice == "B", 1, -1)

    def scores(points: np.ndarray) -> np.ndarray:
        return np.log(expit(signs * SLOPE * (trials.variable.to_numpy() - points[:, None])))

    found = scores(generator.normal(0, 0.2, seeds)).ravel()
    replay = {"variant": "one", "subject": "one", "seed": np.arange(seeds).repeat(200), "chance": 0.0}
    (row,) = likelihoods_of(pd.DataFrame(replay | {"log_likelihood": found})).itertuples()
    return {"likelihood": row.low <= scores(0.2 * _QUANTILES[5::10]).mean() <= row.high}


def flat(generator: Generator) -> Results:
    fit = fit_choices(generator.choice(LEVELS, 300), generator.random(300) < 0.5)
    return {"gives a point": np.isfinite(fit.indifference)}


_ALL = dict.fromkeys(("accuracy", "indifference", "curve"), COVER)
_OF_ANIMALS = dict.fromkeys(("accuracy", "indifference"), COVER)
SITUATIONS = [
    Situation("Behaviour", title, run, required, 300)
    for title, run, required in (
        ("One session of 150 trials", partial(animal, [150], 0), _ALL),
        ("3 sessions of 50 to 400 trials", partial(animal, [50, 150, 400], 0.3), _ALL),
        ("12 sessions of 30 to 600 trials", partial(animal, [30] * 5 + [100] * 5 + [400, 600], 0.3), _ALL),
        ("The mean of 3 unequal animals", partial(animals, 3), _OF_ANIMALS),
        ("The mean of 5 unequal animals", partial(animals, 5), _OF_ANIMALS),
        ("8 greedy agents, nearly alike, on 100 trials", partial(agents, 8, 100, 1, 0.05, True), _ALL),
        ("3 sampling agents that differ, on 20 episodes of 20 trials", partial(agents, 3, 20, 20, 0.3, False), _ALL),
        ("8 greedy agents that differ, on 5 episodes of 20 trials", partial(agents, 8, 5, 20, 0.3, True), _ALL),
        ("The likelihood, over 8 seeds", partial(likelihood, 8), {"likelihood": COVER}),
        ("The likelihood, over 20 seeds", partial(likelihood, 20), {"likelihood": COVER}),
        ("Choices that ignore the variable", flat, {"gives a point": MISTAKE}),
    )
]


def main() -> int:
    print("| situation | runs | found | required |\n|---|---|---|---|")
    failed = []
    for situation in SITUATIONS:
        runs = int(sys.argv[1]) if len(sys.argv) > 1 else situation.runs
        means = means_of(situation, runs, seed=0)
        print(table_row(situation, runs, means), flush=True)
        failed += failures(situation, means)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
