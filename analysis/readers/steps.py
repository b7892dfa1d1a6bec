"""A study's recorded steps: their layers, their agents, and the visits that the task labelled."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from repscope.analysis.joining import join
from repscope.analysis.labels import as_labels, codes_of, in_order
from repscope.analysis.reach import comparable
from repscope.analysis.readers.columns import same_name
from repscope.analysis.readers.numbers import is_list
from repscope.analysis.readers.options import Loaded, Options, check_size
from repscope.analysis.readers.parquet import from_lists, metadata_of
from repscope.analysis.readers.time_bins import TIME_DIGITS, share_a_clock
from repscope.analysis.representations import Representations
from repscope.analysis.time_courses import course_and_step
from repscope.errors import InputError, listed

_STEP_COLUMNS = {"seed", "episode", "action", "values", "reward", "terminal", "ended"}


def holds_steps(table: pa.Table, source: str) -> bool:
    return bool(metadata_of(table.schema, source)) and {*table.column_names, "values"} >= _STEP_COLUMNS


def from_steps(table: pa.Table, source: str, options: Options) -> Loaded:
    """The labelled steps of one layer, joined across the seeds."""
    for role in ("stratum", "target"):
        if getattr(options, role) not in (None, role):
            raise InputError(
                f"{source}: steps have the {role} that the task gave them, so --{role} cannot name another. "
                "Leave it out, after `repscope import` of any file that needs it."
            )
    layer = chosen_layer(table, options.layer, source)
    agents, notes = steps_of_agents(table, source)
    roles = [role for role in ("stratum", "target") if getattr(options, role) is None]
    data = join_steps({seed: steps.drop_columns(roles) for seed, steps in agents.items()}, layer, source)
    if data is None:
        raise InputError(f"{source}: no step has a condition. Give the steps to compare one in the task's info.")
    return Loaded(data, notes)


def chosen_layer(table: pa.Table, name: str | None, source: str) -> str:
    layers = [column for column in table.column_names if column not in _STEP_COLUMNS and is_list(table[column])]
    chosen = [layer for layer in layers if name is None or same_name(layer, name)]
    if len(chosen) != 1:
        raise InputError(f"{source}: name one layer with --layer. It has {listed(layers, 20)}.")
    return chosen[0]


def steps_of_agents(table: pa.Table, source: str) -> tuple[dict[int, pa.Table], list[str]]:
    """Each seed's steps, and a note on the seeds that diverged."""
    failed = metadata_of(table.schema, source).get("failed", [])
    agents = {seed: table.filter(pc.field("seed") == seed) for seed in sorted(table["seed"].unique().to_pylist())}
    diverged = [seed for seed, steps in agents.items() if seed in failed or not _has_finite_values(steps)]
    if len(diverged) == len(agents):
        raise InputError(f"{source}: every agent in it diverged. Lower the learning rate, and train again.")
    notes = [f"{source}: left out the seeds that diverged: {listed(diverged)}."] if diverged else []
    return {seed: steps for seed, steps in agents.items() if seed not in diverged}, notes


def join_steps(agents: Mapping[int, pa.Table], layer: str, name: str) -> Representations | None:
    """Seeds meet different conditions in different orders, so their steps are joined by condition and visit.

    None where no step has a condition.
    """
    labelled = {
        seed: _LabelledSteps.of(steps, layer, f"{name} seed {seed}")
        for seed, steps in agents.items()
        if steps["condition"].null_count < len(steps)
    }
    if not labelled:
        return None
    times = _time_axis(list(labelled.values()))
    reached = {seed: steps.cells(times) for seed, steps in labelled.items()}
    kept = comparable(reached)
    sets = [labelled[seed].as_visits(times, seed) for seed in kept]
    shared = set.intersection(*(set(data.condition.tolist()) for data in sets))
    joined = join([data.take(np.isin(data.condition, list(shared))) for data in sets], name)[0]
    if lacking := in_order({condition for data in sets for condition in data.condition.tolist()} - shared):
        joined.notes.append(f"{name}: left out the conditions that some seeds never reached: {listed(lacking, 20)}.")
    if apart := [seed for seed in labelled if seed not in kept]:
        joined.notes.append(
            f"{name}: left out the seeds that reached too few of the others' conditions: {listed(apart)}."
        )
    if unlabelled := [seed for seed in agents if seed not in labelled]:
        joined.notes.append(f"{name}: left out the seeds that reached no labelled step: {listed(unlabelled)}.")
    return joined


def _has_finite_values(steps: pa.Table) -> bool:
    """Or none, as an agent without a critic has."""
    return "values" not in steps.column_names or bool(np.isfinite(from_lists(steps["values"])).all())


def checked_visits(steps: pa.Table, layer: str, name: str) -> Representations | None:
    """One agent's labelled steps, refused if their `time` does not count within trials. None without any."""
    if steps["condition"].null_count == len(steps):
        return None
    labelled = _LabelledSteps.of(steps, layer, name)
    times = _time_axis([labelled])
    if times is not None and not share_a_clock(labelled.trials(), np.searchsorted(times, labelled.time)):
        raise InputError(
            f"{name}: the trials share few values of the time in their info. Count it from an event in each trial, so "
            "that it rises at every labelled step and starts again with the next trial. If it means something else, "
            "give that key another name."
        )
    return labelled.as_visits(times)


@dataclass(frozen=True)
class _LabelledSteps:
    """The steps of one agent that have a condition. `time` is NaN where the task gave none."""

    x: np.ndarray
    labels: dict[str, np.ndarray]
    episode: np.ndarray
    time: np.ndarray
    layer: str
    name: str

    @classmethod
    def of(cls, all_steps: pa.Table, layer: str, name: str) -> _LabelledSteps:
        steps = all_steps.filter(pc.field("condition").is_valid())
        roles = [role for role in ("condition", "stratum", "target") if role in steps.column_names]
        labels = {
            role: as_labels(steps[role].to_pylist(), len(steps), role, name)
            for role in roles
            if steps[role].null_count < len(steps)
        }
        time = np.full(len(steps), np.nan)
        if "time" in steps.column_names and course_and_step(labels["condition"])[0] is labels["condition"]:
            time = np.round(steps["time"].to_numpy(), TIME_DIGITS)
        return cls(from_lists(steps[layer]), labels, steps["episode"].to_numpy(), time, layer, name)

    def trials(self) -> np.ndarray:
        """Each step's trial, which goes on while the episode and the condition stay, and the time rises."""
        condition = codes_of(self.labels["condition"])
        goes_on = (np.diff(self.episode) == 0) & (np.diff(condition) == 0) & (np.diff(self.time) > 0)
        return np.concatenate([[0], np.cumsum(~goes_on)])

    def cells(self, times: np.ndarray | None) -> set[str]:
        """The conditions reached, each at each of its times."""
        if times is None:
            return set(self.labels["condition"].tolist())
        return {f"{condition}@{time}" for condition, time in zip(self.labels["condition"], self.time, strict=True)}

    def as_visits(self, times: np.ndarray | None, seed: int | None = None) -> Representations:
        """A visit per step, or with `times` a time course per trial, which is NaN at the times that it lacks."""
        x, labels, visit = self.x, self.labels, None
        if times is not None:
            trial = self.trials()
            visit, first_steps = np.unique(trial, return_index=True)
            for role, texts in labels.items():
                if (texts != texts[first_steps[trial]]).any():
                    raise InputError(
                        f"{self.name}: the {role} in the info changes within a trial. With a time, give each trial "
                        "one: its time steps are kept apart in any case."
                    )
            check_size(float(len(visit)) * len(times) * x.shape[1], self.name)
            x = np.full((len(visit), len(times), x.shape[1]), np.nan)
            x[trial, np.searchsorted(times, self.time)] = self.x
            labels = {role: texts[first_steps] for role, texts in labels.items()}
        units = [f"{self.layer}[{index}]" for index in range(x.shape[-1])]
        condition, stratum, target = labels["condition"], labels.get("stratum"), labels.get("target")
        return Representations(x, condition, stratum, visit, target, units, self.name, seed, time=times)


def _time_axis(agents: list[_LabelledSteps]) -> np.ndarray | None:
    """Every time that a step has. None unless some trial has several steps."""
    if all(steps.trials()[-1] + 1 == len(steps.time) for steps in agents):
        return None
    for steps in agents:
        if np.isnan(steps.time).any():
            raise InputError(
                f"{steps.name}: some steps with a condition in their info have a time, and others have none. Give "
                "each of them a number as its time, or none of them."
            )
    return np.unique(np.concatenate([steps.time for steps in agents]))
