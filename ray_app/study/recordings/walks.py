"""Shared states for any task: two walks through it, which every agent is then shown step by step."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from gymnasium.spaces import Discrete

from repscope.agents.trajectories import LABELS, Decision, Policy, random_policy, record_episodes
from repscope.analysis.measurement import are_classes
from repscope.analysis.readers.options import check_size
from repscope.analysis.readers.parquet import from_lists, to_lists
from repscope.envs.source import Source
from repscope.ray_app.cluster.connection import Cluster
from repscope.ray_app.cluster.messages import relaying
from repscope.ray_app.storage.assembly import DATA_SETS, Ensemble, states_file, write_features
from repscope.ray_app.storage.derived import claim
from repscope.ray_app.storage.groups import finished_groups
from repscope.ray_app.storage.store import Store, digest
from repscope.ray_app.study.learners.stored import stored_weights
from repscope.ray_app.study.recordings import StateSet, Target
from repscope.ray_app.study.runs import FINAL, Run, Runs, Snapshot
from repscope.ray_app.study.tasks import Task
from repscope.seeding import stream

_WALKER_EPSILON = 0.1
_MOST_TARGETS, _WIDEST_TARGET, _FEWEST_PROBED = 20, 32, 10
_INFO = "info."


@dataclass(frozen=True)
class Walks:
    """Variants share a pair of walks if one trunk could read the observations of both."""

    runs: Runs
    store: Store

    def __post_init__(self) -> None:
        for run in self._hosts:
            values = 2.0 * self.runs.config.record.states * np.prod(run.task.source.shape)
            check_size(values, f"record.states, of {run.task.source.name}")

    @cached_property
    def _hosts(self) -> list[Run]:
        """The runs whose tasks are walked: where training ends, for the walker or else the first variant."""
        config, hosts = self.runs.config, list[Run]()
        first = config.record.walker or config.baseline.name
        ends = sorted((snapshot.run for snapshot in self.runs.trained()), key=lambda run: run.variant.name != first)
        for run in ends:
            if not any(run.task.looks_like(host.task) for host in hosts):
                hosts.append(run)
        return hosts

    def _name(self, host: Run) -> str:
        return f"{DATA_SETS}/walks-{self._hosts.index(host) + 1}.parquet"

    def _host_of(self, run: Run) -> Run:
        return next(host for host in self._hosts if run.task.looks_like(host.task))

    def _made_with(self) -> str:
        config = self.runs.config
        walker = [self.runs.lineage(self._hosts[0], self.store)] if config.record.walker else []
        tasks = [host.task.env.model_dump(mode="json") for host in self._hosts]
        return digest([config.record.states, config.record.walker, *walker, tasks])

    def record(self, cluster: Cluster) -> None:
        claim(self.store, DATA_SETS, self._made_with(), map(self._name, self._hosts))
        calls = [partial(self._walk, host) for host in self._hosts if not self.store.exists(self._name(host))]
        with relaying(self.store):
            cluster.run_all("Collecting the shared states", calls)

    def _walk(self, host: Run) -> None:
        config, source, walks = self.runs.config, host.task.source, []
        for name in "AB":
            generator = stream(config.seed, "walk", name)
            policy = random_policy(source.action_space, generator)
            if host.variant.name == config.record.walker:
                policy = _mostly(self._walker(host), policy, generator)
            count, seed = config.record.states, int(generator.integers(2**31))
            columns = record_episodes(source, _watched(policy), 1, ["observation"], count, count, seed, with_infos=True)
            walks.append(columns | {"walk": np.full(count, name)})
        steps = {key: np.concatenate([walk[key] for walk in walks]) for key in walks[0] if key in walks[1]}
        table = {key: steps[key] for key in ("walk", "episode", "action", "reward", "terminal")}
        table["action"] = to_lists(steps["action"]) if source.action_space.are_continuous else steps["action"]
        probed = {_INFO + key: column for key, column in probed_columns(steps["info"]).items()}
        seen = pa.FixedSizeListArray.from_arrays(steps["observation"].ravel(), steps["observation"].shape[1])
        self.store.write_table(self._name(host), pa.table(table | {"observation": seen} | probed))

    def _walker(self, run: Run) -> Policy:
        seeds = self.runs.sound_seeds(run, self.store)[:1]
        return run.learner.policy(run, stored_weights(self.store, run.name, FINAL, seeds))

    def layers(self) -> list[str]:
        """The values, which some properties of every layer need, come from the core."""
        return list(dict.fromkeys(["core", *self.runs.config.record.layers]))

    def file(self, snapshot: Snapshot, layer: str) -> str:
        return states_file(snapshot.source, f"{snapshot.label}-{layer}")

    def ensembles(self) -> list[Ensemble]:
        walks = self._made_with()
        return [
            Ensemble(
                self.file(snapshot, layer),
                partial(self._show, snapshot, layer),
                [walks, self.runs.lineage(snapshot.run, self.store)],
            )
            for snapshot in self.runs.snapshots()
            for layer in self.layers()
        ]

    @torch.no_grad()
    def _show(self, snapshot: Snapshot, layer: str) -> None:
        run, table = snapshot.run, self.store.read_table(self._name(self._host_of(snapshot.run)))
        source, starts = run.task.source, _starts_episode(table)
        observations = from_lists(table["observation"]).reshape(-1, *source.shape)
        sound, features = self.runs.sound_seeds(run, self.store), dict[int, np.ndarray]()
        for group in finished_groups(self.store, run.name, self.runs.config.seeds):
            policy = run.learner.policy(run, stored_weights(self.store, run.name, snapshot.weights, group.seeds))
            agents = len(group.seeds)
            activity = [
                policy(np.repeat(observation[None], agents, axis=0), np.full(agents, is_first)).layers[layer].copy()
                for observation, is_first in zip(observations, starts, strict=True)
            ]
            features |= dict(zip(group.seeds, np.stack(activity, axis=1), strict=True))
        labels = {"snapshot": snapshot.label, "condition": np.arange(len(table))}
        write_features(
            self.store, self.file(snapshot, layer), snapshot.source, labels, {seed: features[seed] for seed in sound}
        )

    def state_set(self, run: Run) -> StateSet:
        host = self._host_of(run)
        table = self.store.read_table(self._name(host))
        sample, held_out = np.split(np.arange(len(table)), 2)
        following = np.where(_starts_episode(table)[sample + 1], -1, sample + 1)
        actions, rewards, terminal = (table[name].to_numpy()[sample] for name in ("action", "reward", "terminal"))
        name, count, targets = self._name(host), host.task.source.actions, _targets(table, host.task)
        if host.task.source.action_space.are_continuous:  # then a head values the state, whatever the action
            actions, count = np.zeros(len(sample), int), 1
        return StateSet(name, sample, following, actions, rewards, terminal, count, held_out, sample, targets)


def _watched(policy: Policy) -> Policy:
    def act(observations: np.ndarray, starting: np.ndarray) -> Decision:
        return policy(observations, starting)._replace(layers={"observation": observations.reshape(1, -1).copy()})

    return act


def _mostly(usual: Policy, rare: Policy, generator: np.random.Generator) -> Policy:
    def act(observations: np.ndarray, starting: np.ndarray) -> Decision:
        decision = usual(observations, starting)  # at every step, as it may have a memory
        is_rare = generator.random() < _WALKER_EPSILON
        return decision._replace(actions=rare(observations, starting).actions) if is_rare else decision

    return act


def _starts_episode(table: pa.Table) -> np.ndarray:
    walk, episode = table["walk"].to_numpy(), table["episode"].to_numpy()
    return np.append(True, (walk[1:] != walk[:-1]) | (episode[1:] != episode[:-1]))


def probed_columns(infos: Sequence[dict[Any, Any]] | np.ndarray) -> dict[str, pa.Array]:
    """What the infos hold that a probe can read: words and labels as classes, and numbers or short arrays of them."""
    columns = {}
    for key in dict.fromkeys(key for info in infos for key in info):
        values = [info.get(key) for info in infos]
        given = [value for value in values if value is not None]
        if key in LABELS or all(isinstance(value, str | bool | np.bool_) for value in given):
            columns[str(key)] = pa.array([None if value is None else str(value) for value in values], pa.string())
            continue
        try:
            numbers = np.array(given, dtype=float).reshape(len(given), -1)
        except TypeError, ValueError:  # such as a dict, or arrays of several lengths
            continue
        if 0 < numbers.shape[1] <= _WIDEST_TARGET:
            filled = np.full((len(values), numbers.shape[1]), np.nan)
            filled[[value is not None for value in values]] = numbers
            columns[str(key)] = to_lists(filled)
    return columns


def _targets(table: pa.Table, task: Task) -> dict[str, Target]:
    """Those that vary, and that both walks met often enough. A task without any is probed for its observation."""
    columns = {name.removeprefix(_INFO): table[name] for name in table.column_names if name.startswith(_INFO)}
    targets = {name: target for name, column in columns.items() if (target := _target(column))}
    if not targets and (target := _observation_target(table["observation"], task.source)):
        return {"observation": target}
    return dict(list(targets.items())[:_MOST_TARGETS])


def _observation_target(observations: pa.ChunkedArray, source: Source) -> Target | None:
    if isinstance(source.space, Discrete):  # which is stored one-hot
        return _target(pa.chunked_array([from_lists(observations).argmax(axis=1).astype(str)]))
    return _target(observations) if np.prod(source.shape) <= _WIDEST_TARGET else None


def _target(column: pa.ChunkedArray) -> Target | None:
    if is_class := pa.types.is_string(column.type):
        values, is_known = column.fill_null("").to_numpy().astype(str), column.is_valid().to_numpy()
    else:
        values = from_lists(column).astype(float)
        is_known = np.isfinite(values).all(axis=1)
    known = values[is_known]
    if min(walk.sum() for walk in np.split(is_known, 2)) < _FEWEST_PROBED or (known == known[0]).all():
        return None
    return Target(values, is_known, is_class) if not is_class or are_classes(known) else None
