"""Deep Q-learning as a study's learner."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repscope.agents.dqn.external import ExternalTask, greedy_policy
from repscope.agents.dqn.grid_task import GridTask
from repscope.agents.dqn.learner import Network, Recipe
from repscope.agents.dqn.loss_check import check_loss
from repscope.agents.trajectories import Policy
from repscope.analysis.properties import Head
from repscope.errors import InputError
from repscope.ray_app.storage.groups import group_size, missing_seeds
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.learners import Need, Weights
from repscope.ray_app.study.learners.networks import (
    architecture_of,
    auxiliary_of,
    check_loss_name,
    convolutions_of,
    recorded_layers,
    users_loss,
)
from repscope.ray_app.study.learners.population_job import PopulationJob, job_of, stop_rule_of, stored_curves
from repscope.ray_app.study.learners.stored import groups_to_train
from repscope.ray_app.study.model import AUXILIARY_SETTINGS, STOP_SETTINGS, Model
from repscope.ray_app.study.runs import Run

_LARGEST_GROUP, _REPLAY_BYTES, _STEP_SECONDS = 20, 1 << 30, 5e-5
_OF_THE_RECIPE = {"replay", "target_every", "batch", "epsilon", "epsilon_steps"}
_GREEDY_PARTS = ("trunk", "value")


class Dqn:
    own_settings = {"agent.head", "agent.trunk", *AUXILIARY_SETTINGS, *(f"train.{name}" for name in _OF_THE_RECIPE)}
    own_settings |= STOP_SETTINGS
    unread_before_format_3: set[str] = set()
    defaults: dict[str, Any] = {}
    trains_whole_sequences = takes_continuous_actions = False

    def unit(self, model: Model) -> str:
        return "step"

    def check_settings(self, model: Model) -> None:
        if model.agent.core not in (None, "feed-forward", "none"):
            core = model.agent.model_dump()["core"]
            raise InputError(f"agent.core is {core}, but DQN has no memory. Use learner: a3c or ppo")
        check_loss_name(model, list(model.named_losses()))

    def check_run(self, run: Run, will_train: bool) -> None:
        if name := users_loss(run, will_train):
            check_loss(self.recipe(run), name)
        else:
            Network(self.recipe(run), 1)

    def layers(self, run: Run) -> list[str]:
        return recorded_layers(run, greedy_policy(Network(self._on_observations(run), 1)))

    def workers(self, run: Run) -> int:
        return 1

    def wants_gpu(self, run: Run) -> bool:
        return (bool(convolutions_of(run)) or callable(run.model.agent.encoder)) and self.recipe(run).task.general_trunk

    def bytes_per_agent(self, run: Run) -> tuple[float, float]:
        weights = 4 * Network(replace(self.recipe(run), auxiliary=None), 1).parameters.size
        return weights, 4 * weights + self._replay_bytes(run)

    def _replay_bytes(self, run: Run) -> int:
        return run.model.train.replay * (26 if run.task.world else 8 * math.prod(run.task.source.shape))

    def recipe(self, run: Run, rate: float = 0.0) -> Recipe:
        model, agent, world = run.model, run.model.agent, run.task.world
        architecture = architecture_of(run, "feed-forward")
        is_linear = architecture.core == "feed-forward" and agent.activation is None
        return Recipe(
            GridTask(world, general_trunk=agent.trunk == "general" or callable(agent.encoder))
            if world
            else ExternalTask(run.task.source),
            replace(architecture, core="linear") if is_linear else architecture,
            run.start + run.budget,
            rate,
            auxiliary_of(run),
            discount=model.train.discount,
            loss_weight=agent.loss_weight,
            curve_points=max(model.curve_points(run.budget), 1),
            first_step=run.start,
            stop=stop_rule_of(run),
            **model.train.model_dump(include=_OF_THE_RECIPE),
        )

    def cost(self, run: Run) -> tuple[float, int]:
        """Seconds per seed and step, roughly, and the largest group worth forming."""
        most = min(_LARGEST_GROUP, _REPLAY_BYTES // self._replay_bytes(run))
        return run.model.measured_cost(run) or (_STEP_SECONDS, most)

    def jobs(self, needs: Sequence[Need], store: Store, teams: int) -> list[PopulationJob]:
        """A step costs less per seed in a large group, so runs with few seeds share a job where they can."""
        missing = {need.run: len(missing_seeds(store, need.run.name, need.seeds)) for need in needs}
        seconds = {run: count * (run.budget + 1) * self.cost(run)[0] for run, count in missing.items()}
        by_kind = defaultdict(list)
        for need in needs:
            if missing[need.run]:
                by_kind[_kind(need.run)].append(need)
        jobs: list[PopulationJob] = []
        for alike in by_kind.values():
            alike.sort(key=lambda need: need.rate)  # neighbours with one rate share Adam's call
            fair_share = int(teams * sum(seconds[need.run] for need in alike) / sum(seconds.values()) + 0.1)
            size = group_size(self.cost(alike[0].run)[1], sum(missing[need.run] for need in alike), fair_share)
            apart = [self.job(need, store, seeds) for need in alike for seeds in groups_to_train(need, store, size)]
            jobs += _packed(apart, size) if _may_share(alike[0].run) else apart
        return jobs

    def job(self, need: Need, store: Store, seeds: list[int]) -> PopulationJob:
        return job_of(need, store, seeds, self.recipe(need.run), self.cost(need.run)[0])

    def curves(self, run: Run, store: Store, seeds: int) -> pd.DataFrame:
        return stored_curves(run, store, seeds)

    def policy(self, run: Run, weights: Weights, generators: Sequence[np.random.Generator] = ()) -> Policy:
        return greedy_policy(self.loaded(self._on_observations(run), weights), run.model.train.epsilon, generators)

    def _on_observations(self, run: Run) -> Recipe:
        return replace(self.recipe(run), task=ExternalTask(run.task.source), auxiliary=None)

    def loaded(self, recipe: Recipe, weights: Weights) -> Network:
        """The trunk and the value head."""
        network = Network(replace(recipe, auxiliary=None), len(next(iter(weights.values()))))
        network.parameters.load({name: values for name, values in weights.items() if name.startswith(_GREEDY_PARTS)})
        return network

    def value_heads(self, run: Run, weights: Weights) -> list[dict[str, Head]]:
        """Where the weights hold them, the control tasks' too. A user's head may have any name, and is left out."""
        prefixes = ("value.", "control") if isinstance(run.model.agent.loss, str) else "value."
        heads: list[dict[str, list]] = [defaultdict(list) for _ in next(iter(weights.values()))]
        for layer in sorted({name.rpartition(".")[0] for name in weights if name.startswith(prefixes)}):
            for of_agent, weight, bias in zip(heads, weights[f"{layer}.weight"], weights[f"{layer}.bias"], strict=True):
                of_agent[layer.partition(".")[0]].append((weight.astype(float), bias[0].astype(float)))
        return [dict(of_agent) for of_agent in heads]


def _may_share(run: Run) -> bool:
    """Only a grid task's checkpoint has a row per agent."""
    return run.task.world is not None and run.after is None


def _kind(run: Run) -> tuple[object, ...]:
    """Runs of one kind differ only in their rate and the trunk that they start from."""
    if not _may_share(run):
        return (run.name,)
    if run.trunk_from is None:
        return run.stage, run.phase, run.variant.name
    agent, train = run.model.agent.model_dump_json(exclude={"loss", "loss_weight", "control_discount"}), run.model.train
    return (
        run.task,
        run.frozen,
        run.budget,
        agent,
        train.model_dump_json(include={"discount", *_OF_THE_RECIPE}),
        run.phase,
    )


def _packed(jobs: list[PopulationJob], most: int) -> list[PopulationJob]:
    packed = jobs[:1]
    for job in jobs[1:]:
        if packed[-1].agents + job.agents <= most:
            packed[-1] = replace(packed[-1], cohorts=packed[-1].cohorts + job.cohorts)
        else:
            packed.append(job)
    return packed
