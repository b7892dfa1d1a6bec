"""Simulated studies of activity over time, through the public functions."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import ortho_group

import repscope
from benchmarks.calibration.designs import Design, Generator, exact, smooth
from benchmarks.calibration.requirements import Results
from benchmarks.calibration.time_designs import ONSET, STEPS, VARIABLES, Task, rotating
from repscope.seeding import stream

# The level of a permutation test does not depend on their number.
PERMUTATIONS = 99


def _interval(row: pd.Series, column: str) -> Results:
    return {"score": row[column], "low": row.low, "high": row.high}


def _fixed() -> Generator:
    """For what must be the same in every run, so that only the trials differ."""
    return stream("calibration", "the same units")


def decoding(task: Task, side: float, generator: Generator) -> Results:
    """The size always has an effect, and goes with the side."""
    table = repscope.decoding_over_time(task.record(generator, side, 0.5), VARIABLES, permutations=PERMUTATIONS).table
    table = table[table.variable == "side"]
    yes = table.verdict.fillna(False).to_numpy(bool)
    return {
        "any bin": yes.any(),
        "before the onset": yes[:ONSET].any(),
        "no verdict": table.verdict.isna().all(),
        "accuracy": table.accuracy.mean(),
    }


def _recordings(task: Task, generator: Generator, *effects: float) -> list[repscope.Representations]:
    if task.animals > 1:
        return task.record(generator, *effects)
    return [task.sample(task.tuning(_fixed(), *effects), generator)]


def accuracy_cover(task: Task, context: str, generator: Generator) -> Results:
    table = repscope.cross_condition_generalisation(_recordings(task, generator, 0.2, 0.2), VARIABLES).table
    return _interval(table[(table.variable == "side") & (table.context == context)].iloc[-1], "accuracy")


def generalisation(task: Task, side: float, mixed: float, generator: Generator) -> Results:
    table = repscope.cross_condition_generalisation(task.record(generator, side, 0.2, mixed), VARIABLES).table
    last = table[(table.variable == "side") & (table.time == STEPS - 1)].set_index("context")
    return {"unseen": last.accuracy["unseen"], "seen": last.accuracy["seen"], "above chance": last.low["unseen"] > 0.5}


def tuned_units(task: Task, side: float, generator: Generator) -> Results:
    tuning = task.tuning(generator, side, 0.5)
    found = repscope.tuning(task.sample(tuning, generator), VARIABLES, permutations=PERMUTATIONS)
    curves = found.curves
    unit = pd.Index(found.units.unit.unique()).get_indexer(curves.unit)
    truth = tuning[np.searchsorted(task.labels(), curves.condition), curves.time.astype(int), unit]
    truth = np.exp(truth) if task.spikes else truth
    return {
        "tuned": found.units.tuned[found.units.variable == "side"].fillna(False).mean(),
        "holds the truth": ((curves.low <= truth) & (truth <= curves.high)).mean(),
    }


def _true_share(task: Task, tuning: np.ndarray) -> float:
    """Of the side."""
    means = np.exp(tuning) if task.spikes else tuning
    means = means - means.mean(axis=(0, 1))
    return (means.reshape(2, -1, task.units).mean(axis=1) ** 2).mean() / (means**2).mean()


def shares(task: Task, side: float, generator: Generator) -> Results:
    tuning = task.tuning(generator, side, 0.5)
    row = repscope.variance_shares(task.sample(tuning, generator), VARIABLES).table.set_index("term").loc["side"]
    truth = _true_share(task, tuning)
    return {"share": row.share, "share's error": row.share - truth, "holds the truth": row.low <= truth <= row.high}


def shares_cover(task: Task, generator: Generator) -> Results:
    table = repscope.variance_shares(task.record(generator, 0.5, 0.5), VARIABLES).table
    return _interval(table.set_index("term").loc["side"], "share")


def noise_alone(task: Task, generator: Generator) -> Results:
    try:
        repscope.variance_shares(task.sample(np.zeros((len(task.counts), STEPS, task.units)), generator), VARIABLES)
    except repscope.InputError:
        return {"shares given": False}
    return {"shares given": True}


def dimensions(task: Task, generator: Generator) -> Results:
    tuning = task.tuning(generator, 0.5, 0.5)
    data = task.sample(tuning, generator)
    row, block = repscope.dimensionality(data).table.iloc[0], repscope.trajectories(data)  # the two keep the same data
    means = tuning[np.isin(task.labels(), block.table.condition)][..., np.isin(data.units, block.weights.unit)]
    variances = np.linalg.eigvalsh(np.cov(means.reshape(-1, means.shape[2]).T))
    truth = variances.sum() ** 2 / (variances**2).sum()
    error = row.dimensions / truth - 1
    return {"dimensions": row.dimensions, "relative error": error, "holds the truth": row.low <= truth <= row.high}


def paths(task: Task, effect: float, generator: Generator) -> Results:
    tuning = task.tuning(generator, effect, effect)
    found = repscope.trajectories(task.sample(tuning, generator))
    axes = found.weights.weight.to_numpy().reshape(task.units, -1)
    truth = ((tuning - tuning.mean(axis=(0, 1))) @ axes).ravel()
    return {"holds the truth": ((found.table.low <= truth) & (truth <= found.table.high)).mean()}


def similarity(design: Design, animals: int, related: bool, generator: Generator) -> Results:
    """Two candidates, of which the first may share the reference's code from the onset on."""
    codes = [smooth(generator.normal(size=(len(design.counts), 4, 4)), 1) for _ in range(3)]
    if related:
        codes[1][:, 2:] = codes[0][:, 2:]
    reference = [design.record(codes[0], generator) for _ in range(animals)]
    candidates = {name: design.record(code, generator) for name, code in zip("AB", codes[1:], strict=True)}
    table = repscope.similarity_over_time(reference, candidates, permutations=PERMUTATIONS).table
    yes, is_true = table.verdict.fillna(False), (table.candidate == "A") & (table.time >= 2) & related
    return {"a false bin": yes[~is_true].any(), "a true bin": yes[is_true].any()}


def similarity_cover(design: Design, generator: Generator) -> Results:
    code = smooth(_fixed().normal(size=(len(design.counts), 2, 6)), 1)
    reference = design.sample(design.tuning(code, _fixed()), generator)
    table = repscope.similarity_over_time(reference, {"A": exact(code[..., :4])}, permutations=1).table
    return _interval(table.iloc[-1], "score")


_SYSTEM, _TURNS, _STEPS = Design((8, 12, 20, 30), units=30), (0.4, 0.9), 12


def _states(turns: tuple[float, ...]) -> np.ndarray:
    """Every system starts from the same states."""
    return rotating(turns, np.exp(2j * np.pi * _fixed().random((4, 2))), _STEPS)


def _in_sessions(data: repscope.Representations, count: int) -> repscope.Representations:
    if count == 1:
        return data
    parts = [data.take_units(units) for units in np.array_split(np.arange(len(data.units)), count)]
    parts = [part.take(part.condition != str(index % 4)) for index, part in enumerate(parts)]
    return repscope.join(parts, subjects=["one"] * count)[0]


def other_dynamics(animals: int, sessions: int, generator: Generator) -> Results:
    """The rival has the reference's states in another order of time, and so the very same geometry as a cloud."""
    states = _states(_TURNS)
    reference = [_in_sessions(_SYSTEM.record(states, generator), sessions) for _ in range(animals)]
    rivals = {"rotated": states @ ortho_group.rvs(4, random_state=generator), "slower": _states((0.2, 0.6))}
    rivals["reordered"] = states[:, np.r_[0:_STEPS:2, 1:_STEPS:2]]
    ranking = repscope.rank(reference, {n: _SYSTEM.record(x, generator) for n, x in rivals.items()}, similarity="dsa")
    return {"true winner": ranking["winner"] == "rotated", "wrong winner": ranking["winner"] not in (None, "rotated")}


def same_dynamics(turns: tuple[float, ...], visits: int, rank: int | None, generator: Generator) -> Results:
    """Two noisy samples of one system. The second has `visits` times the trials."""
    reference = _SYSTEM.sample(_SYSTEM.tuning(_states(_TURNS), _fixed()), generator)
    tuning = _SYSTEM.tuning(_states(turns), stream("calibration", "the model's units"))
    designs = _SYSTEM, replace(_SYSTEM, counts=tuple(visits * count for count in _SYSTEM.counts))
    candidates = {name: design.sample(tuning, generator) for name, design in zip("AB", designs, strict=True)}
    ranking = repscope.rank(reference, candidates, similarity="dsa", dsa_rank=rank)
    (row,) = (row for row in ranking["candidates"] if row["name"] == "A")
    low, high = row["interval"]
    return {"winner": ranking["winner"] is not None, "score": row["score"], "low": low, "high": high}
