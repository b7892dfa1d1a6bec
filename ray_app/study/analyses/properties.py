"""The properties of every snapshot, on the states that all the agents share."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from repscope.analysis import properties
from repscope.analysis.properties.formulas import activations
from repscope.analysis.property_names import KEYS
from repscope.ray_app.report import properties as pages
from repscope.ray_app.report.page import Section
from repscope.ray_app.storage.assembly import read_features
from repscope.ray_app.storage.parts import compute_parts, part
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.analyses import Analysis, Contribution, Tables
from repscope.ray_app.study.learners.stored import stored_weights
from repscope.ray_app.study.plan import Step
from repscope.ray_app.study.recordings import SharedStates, StateSet
from repscope.ray_app.study.runs import Snapshot
from repscope.ray_app.study.tree import Tree, metric_prefixes
from repscope.seeding import stream

Heads = dict[str, properties.Head]


class Properties(Analysis):
    name, place = "properties", 30
    tables = ("properties",)

    def plan(self) -> list[Step]:
        count = self.config.seeds * len(self.runs.snapshots()) * len(self.config.record.layers)
        return [Step("analyse", "the properties of each snapshot", 0.1 * count, 10 + 0.1 * self.config.seeds)]

    def compute(self, earlier: Tables) -> Tables:
        measure = partial(measure_snapshot, self.store, self.recordings.states)
        calls = {f"properties-{shot.source}@{shot.label}": partial(measure, shot) for shot in self.runs.snapshots()}
        compute_parts("Measuring properties", calls, self.store, self.cluster)
        measured = pd.DataFrame([row for name in calls for row in self.store.read_json(part(name))])
        types: dict[str, Any] = {name: float for name in measured if name not in KEYS} | {"step": "Int64"}
        return {"properties": with_complexity(measured.astype(types), earlier["scores"])}

    def report(self, tables: Tables, leads: bool) -> Contribution:
        walked = {self.recordings.states.state_set(shot.run).name for shot in self.runs.trained()}
        apart = "The variants do not all see the same observations, so their properties are on different states."
        parts = pages.property_parts(self.store, tables["properties"], list(self.config.expanded))
        return Contribution([Section("Properties", parts)], warnings=[apart] * (len(walked) > 1))

    def describe(self, tree: Tree, finished: Sequence[str], tables: Tables) -> None:
        if not tables:
            return
        measured = tables["properties"]
        prefixes = metric_prefixes(measured)
        for (variant, prefix, layer), rows in measured.groupby(["variant", prefixes, "layer"], sort=False):
            values = rows.drop(columns=[key for key in KEYS if key not in ("seed", "at")]).drop_duplicates(
                ["seed", "at"], keep="last"
            )
            tree.log(variant, prefix if layer == "core" else f"{prefix}/{layer}", values)


def measure_snapshot(store: Store, shared: SharedStates, snapshot: Snapshot) -> list[dict[str, Any]]:
    """Every property of every seed and layer."""
    run, states, rows = snapshot.run, shared.state_set(snapshot.run), []
    cores = read_features(store, shared.file(snapshot, "core"))
    heads = run.learner.value_heads(run, stored_weights(store, run.name, snapshot.weights, list(cores)))
    for layer in run.config.record.layers:
        features = cores if layer == "core" else read_features(store, shared.file(snapshot, layer))
        for (seed, x), of_seed in zip(features.items(), heads, strict=True):
            keys = {"variant": run.variant.name, "stage": run.stage, "phase": run.phase, "snapshot": snapshot.label}
            step = snapshot.at if run.unit == "step" else None
            row: dict[str, Any] = keys | {"at": snapshot.at, "step": step, "layer": layer, "seed": seed}
            row |= _of_values(x, cores[seed], of_seed, states, run.config.analysis.definitions)
            row |= _of_features(x, states)
            row |= _of_transitions(x, of_seed.get("value") if layer == "core" else None, states, snapshot, seed)
            row |= {f"own_{name}": float(own(x[states.sample])) for name, own in run.config.analysis.properties.items()}
            rows.append(row | _probes(x, states))
    return rows


def _of_values(
    x: np.ndarray, core: np.ndarray, heads: Heads, states: StateSet, definitions: properties.Definitions
) -> dict[str, float]:
    if not heads:
        return dict.fromkeys(("largest_value", "lipschitz", "specialization", "diversity"), np.nan)
    values = {name: activations(head, core[states.spread])[-1] for name, head in heads.items()}
    lipschitz, specialization = properties.lipschitz_and_specialization(x[states.spread], values["value"], definitions)
    largest = max(np.abs(of_head).max() for of_head in values.values())
    return {
        "largest_value": largest,
        "lipschitz": lipschitz,
        "specialization": specialization,
        "diversity": 1 - specialization,
    }


def _of_features(x: np.ndarray, states: StateSet) -> dict[str, float]:
    stepped = states.following >= 0
    now, later = x[states.sample[stepped]], x[states.following[stepped]]
    return {
        "dynamics_awareness": properties.dynamics_awareness(now, later) if stepped.any() else np.nan,
        "orthogonality": properties.orthogonality(x[states.sample]),
        "decorrelation": properties.decorrelation(x[states.spread]),
        **properties.of_activations(x[states.spread]),
    }


def _of_transitions(
    x: np.ndarray, trained: properties.Head | None, states: StateSet, snapshot: Snapshot, seed: int
) -> dict[str, float]:
    """The fresh head has one shape in all variants. A critic has one output, whatever the action."""
    run, known = snapshot.run, (states.following >= 0) | states.terminal
    discounts = run.model.train.discount * ~states.terminal
    columns = x[states.sample], states.actions, states.rewards, x[states.following], discounts
    transitions = properties.Transitions(*(column[known] for column in columns))
    widths = x.shape[1], *run.config.baseline.model.agent.head, states.action_count
    fresh = properties.fresh_head(widths, stream(run.config.seed, "fresh head", seed))
    scores = {"non_interference": properties.non_interference(transitions, fresh), "non_interference_trained": np.nan}
    if trained and run.budget and (outputs := len(trained[-1][1])) in (1, states.action_count):
        as_valued = transitions._replace(actions=transitions.actions % outputs)
        scores["non_interference_trained"] = properties.non_interference(as_valued, trained)
    return scores


def _probes(x: np.ndarray, states: StateSet) -> dict[str, float]:
    scores, probes = dict[str, float](), []
    for name, target in states.targets.items():
        fitted, scored = (rows[target.is_known[rows]] for rows in (states.sample, states.held_out))
        probes.append(
            properties.probe(x[fitted], target.values[fitted], x[scored], target.values[scored], target.is_class)
        )
        scores |= probes[-1].named(name)
    return {"linear_probing": float(np.mean([probe.score for probe in probes])) if probes else np.nan} | scores


def with_complexity(measured: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Complexity reduction within each phase, flagged where it is high in a run that is known not to have learned."""
    reduction = 1 - measured.lipschitz / measured.groupby(["phase", "layer"]).lipschitz.transform("max")
    learned = measured.merge(scores, how="left", on=["variant", "phase", "seed"]).learned
    failed = ~learned.fillna(not scores.learned.notna().any()).to_numpy(bool)
    return measured.assign(complexity_reduction=reduction, complexity_flagged=(reduction >= 0.5) & failed)
