"""PPO and supervised training as a study's learners."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from repscope.agents.actors import ppo
from repscope.agents.actors.minibatches import Objective, Recipe
from repscope.agents.actors.supervised import Supervision
from repscope.envs.answers import check_answers
from repscope.ray_app.storage.groups import group_size, missing_seeds
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.learners import Need
from repscope.ray_app.study.learners.networks import Actors, convolutions_of
from repscope.ray_app.study.learners.population_job import PopulationJob, job_of, stop_rule_of, stored_curves
from repscope.ray_app.study.learners.stored import groups_to_train
from repscope.ray_app.study.model import AUXILIARY_SETTINGS, STOP_SETTINGS, Model
from repscope.ray_app.study.runs import Run

_LARGEST_GROUP, _GROUP_BYTES = 20, 1 << 30
_TASK_STEP_SECONDS, _SECONDS_PER_WEIGHT = 2.5e-5, 2e-10  # the second for each pass over a step
_COPIES_IN_A_VECTOR = 16
_OF_THE_RECIPE = {"rollout", "epochs", "batch", "window", "largest_norm"}
_OF_PPO = {"clip", "trace_decay", "critic_weight", "entropy_weight"}
_OF_BOTH = AUXILIARY_SETTINGS | STOP_SETTINGS | {f"train.{name}" for name in {"copies", *_OF_THE_RECIPE}}


class _InMinibatches(Actors):
    trains_whole_sequences, takes_continuous_actions = False, True
    unread_before_format_3: set[str] = set()

    def objective(self, model: Model) -> Objective:
        raise NotImplementedError

    def unit(self, model: Model) -> str:
        return "step"

    def workers(self, run: Run) -> int:
        return 1

    def wants_gpu(self, run: Run) -> bool:
        return bool(convolutions_of(run)) or callable(run.model.agent.encoder)

    def bytes_per_agent(self, run: Run) -> tuple[float, float]:
        weights = 4 * sum(map(math.prod, self.blueprint(run).shapes.values()))
        return weights, 3 * weights + self._rollout_bytes(run)

    def _rollout_bytes(self, run: Run) -> int:
        return run.model.train.rollout * 4 * (math.prod(run.task.source.shape) + 3 * run.model.agent.width)

    def recipe(self, run: Run, rate: float = 0.0) -> Recipe:
        train, source, blueprint = run.model.train, run.task.source, self.blueprint(run)
        objective = self.objective(run.model)
        # Neither answers nor an auxiliary loss can leave out the steps that a vector environment spends on resets.
        is_vector = train.copies != 1 and not (objective.needs_answers or blueprint.auxiliary) and source.offers_vector
        return Recipe(
            blueprint,
            source,
            objective,
            run.start + run.budget,
            rate,
            copies=train.copies or (_COPIES_IN_A_VECTOR if is_vector else 1),
            discount=train.discount,
            through_vector=is_vector,
            curve_points=max(run.model.curve_points(run.budget), 1),
            first_step=run.start,
            stop=stop_rule_of(run),
            **train.model_dump(include=_OF_THE_RECIPE),
        )

    def jobs(self, needs: Sequence[Need], store: Store, teams: int) -> list[PopulationJob]:
        missing, jobs = sum(len(missing_seeds(store, need.run.name, need.seeds)) for need in needs), []
        for need in needs:
            run, recipe = need.run, self.recipe(need.run)
            size = group_size(min(_LARGEST_GROUP, _GROUP_BYTES // self._rollout_bytes(run)), missing, teams)
            seconds = _TASK_STEP_SECONDS + _SECONDS_PER_WEIGHT * recipe.epochs * self.bytes_per_agent(run)[0] / 4
            jobs += [job_of(need, store, seeds, recipe, seconds) for seeds in groups_to_train(need, store, size)]
        return jobs

    def curves(self, run: Run, store: Store, seeds: int) -> pd.DataFrame:
        return stored_curves(run, store, seeds)


class Ppo(_InMinibatches):
    own_settings = _OF_BOTH | {f"train.{name}" for name in {"scale_rewards", *_OF_PPO}}
    defaults: dict[str, Any] = {"agent.core": "feed-forward", "agent.activation": "tanh", "train.learning_rate": 0.0003}
    defaults |= {"train.rollout": 1024, "train.batch": 64, "train.trace_decay": 0.95}
    policy_gain = 0.01

    def objective(self, model: Model) -> Objective:
        return ppo.Ppo(**model.train.model_dump(include=_OF_PPO))


class Supervised(_InMinibatches):
    own_settings = _OF_BOTH
    defaults = {"train.rollout": 1024, "train.batch": 256, "train.window": 64, "train.learning_rate": 0.003}
    has_critic = False

    def objective(self, model: Model) -> Objective:
        return Supervision()

    def check_run(self, run: Run, will_train: bool) -> None:
        super().check_run(run, will_train)
        if will_train and run.budget:
            check_answers(run.task.source)
