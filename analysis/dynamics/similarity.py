"""The ranking's score in each time bin."""

from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass

import numpy as np
import pandas as pd

from repscope.analysis.alignment import Aligned, NothingShared, Unanswerable, Unsupported
from repscope.analysis.distances import NoGeometry
from repscope.analysis.drift import Belief
from repscope.analysis.dynamics.clock import has_time_axis, on_shared_times
from repscope.analysis.dynamics.estimates import Estimates, corrected
from repscope.analysis.geometry import relabelling_tests
from repscope.analysis.lineup import Candidate, Reference, line_up, pairs_by_trial, seeds_of, subjects_of
from repscope.analysis.patterns import geometry_of
from repscope.analysis.permutations import Outcome
from repscope.analysis.representations import Data, Representations
from repscope.analysis.scoreboard import Model, Scoreboard
from repscope.analysis.settings import Measure, Settings
from repscope.analysis.subjects import Subject, subjects_in
from repscope.analysis.time_courses import Courses
from repscope.analysis.trial_order import with_trial_places
from repscope.errors import InputError, listed

_FEWEST_CONDITIONS = 4  # three have too few orders for any test


@dataclass(frozen=True)
class _Score:
    row: dict[str, object]
    by_subject: dict[str, float]
    outcome: Outcome


def similarity_over_time(
    reference: Reference,
    candidates: Mapping[str, Candidate],
    *,
    permutations: int = Settings.permutations,
    seed: int = Settings.seed,
    distance: str = Settings.distance,
    similarity: Measure = Settings.similarity,
) -> Estimates:
    """How alike each candidate's RDM and the reference's are, in each time bin. One without time is held constant.

    `p_corrected` allows for all the bins and all the candidates.
    """
    settings = Settings(permutations=permutations, seed=seed, distance=distance, similarity=similarity)
    return scores_over_time(reference, candidates, settings)


def scores_over_time(reference: Reference, candidates: Mapping[str, Candidate], settings: Settings) -> Estimates:
    if not isinstance(candidates, Mapping) or not candidates:
        raise InputError("Give one or more candidates by name, as in {'gru': data}.")
    if settings.compares_dynamics:
        raise InputError("dsa compares whole time courses, and has no value in one bin. Use another similarity.")
    subjects, seeds = subjects_of(reference), {name: seeds_of(data, name) for name, data in candidates.items()}
    given = [*subjects, *(data for some in seeds.values() for data in some)]
    if pairs_by_trial(given, asked=False):
        raise Unanswerable("It compares conditions, and some of these data have none. Give each trial's condition.")
    sets, times, notes = on_shared_times([with_trial_places(d) if isinstance(d, Representations) else d for d in given])
    if times is None or not all(map(has_time_axis, sets[: len(subjects)])):
        raise Unanswerable("It needs a reference with a time axis. Give x as visits x times x units.")
    steps = _steps(sets, len(subjects), times)
    notes += next(iter(steps.values())).notes
    if lacking := [f"{time:g}" for time in times if time not in steps]:
        notes.append(f"Left out the times that some conditions lack: {listed(lacking)}.")

    sizes, scores = {name: len(some) for name, some in seeds.items()}, []
    for time, aligned in steps.items():
        try:
            found, remarks = _scores(aligned, sizes, time, settings)
        except (Unsupported, NoGeometry) as reason:
            found, remarks = [], [f"No score at some times. {reason}"]
        scores += found
        notes += remarks
    if not scores:
        raise Unanswerable(f"No time bin has a score. {notes[-1]}")
    table = pd.DataFrame([score.row for score in scores]).join(corrected([score.outcome for score in scores]))
    table = table.sort_values("candidate", key=lambda names: names.map(list(seeds).index), kind="stable")
    individuals = [
        {"candidate": score.row["candidate"], "time": score.row["time"], "individual": name, "score": value}
        for score in scores
        for name, value in score.by_subject.items()
    ]
    return Estimates(table.reset_index(drop=True), pd.DataFrame(individuals), list(dict.fromkeys(notes)))


def _steps(sets: list[Data], subjects: int, times: np.ndarray) -> dict[float, Aligned]:
    """Those with the same conditions as the fullest, so that one relabelling moves whole time courses."""
    steps = {}
    for step, time in enumerate(times.tolist()):
        now = [_at(data, step) for data in sets]
        if all(len(data.condition) for data in now):
            with suppress(NothingShared):
                steps[time] = line_up(now[:subjects], now[subjects:])
    conditions: list[str] = max((aligned.conditions for aligned in steps.values()), key=len, default=[])
    if len(conditions) < _FEWEST_CONDITIONS:
        raise Unanswerable(f"It needs {_FEWEST_CONDITIONS} shared conditions, and there are {len(conditions)}.")
    return {time: aligned for time, aligned in steps.items() if aligned.conditions == conditions}


def _at(data: Data, step: int) -> Data:
    if not isinstance(data, Representations) or data.x.ndim == 2:
        return data
    now = copy(data)
    now.x, now.time = data.x[:, step], None
    return now.take(~np.isnan(now.x).all(axis=1))


def _scores(aligned: Aligned, sizes: dict[str, int], time: float, settings: Settings) -> tuple[list[_Score], list[str]]:
    subjects, notes = subjects_in(aligned, settings)
    courses = Courses(aligned.conditions, aligned.strata)
    board, sets, models = Scoreboard(subjects, courses, settings), iter(aligned.sets[aligned.parts :]), {}
    for name, size in sizes.items():
        seeds = []
        for data in [next(sets) for _ in range(size)]:
            with suppress(NoGeometry):  # as before a stimulus, when an agent without noise is alike in every condition
                seed = geometry_of(data, aligned, settings)
                seeds += [seed] if np.isfinite(board.table(Model([seed], name))).all() else []
        if len(seeds) < size:
            notes.append(f"At some times an RDM of {name} is constant, and has no score.")
        if seeds:
            models[name] = Model(seeds, name)
    if not models:
        return [], notes
    # One bin shows drift less clearly than all do, so the test discounts any that is not ruled out.
    wary = [
        Subject(one.geometry.taking_drift_as(one.geometry.drift_belief() >= Belief.POSSIBLE), aligned)
        for one in subjects
    ]
    outcomes = relabelling_tests(wary, [model.seeds for model in models.values()], courses, settings)
    found = []
    for name, scores, outcome in zip(models, board.scores(list(models.values())), outcomes, strict=True):
        estimate = board.estimate(scores)
        low, high = settings.within_range(estimate.interval) or (np.nan, np.nan)
        row = {"candidate": name, "time": time, "score": estimate.value, "low": low, "high": high}
        by_subject = {subject.name: float(seeds.mean()) for subject, seeds in zip(subjects, scores.table, strict=True)}
        found.append(_Score(row | {"over": ", ".join(estimate.over)}, by_subject, outcome))
    return found, notes
