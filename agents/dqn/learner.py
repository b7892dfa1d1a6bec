"""The DQN loop for a population: act, store, sample, and one Adam update per step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import torch

from repscope.agents.dqn import losses
from repscope.agents.dqn.auxiliary import Auxiliary, Batch, Setting
from repscope.agents.dqn.experience import Environments, Replay, SeenThrough, Transitions, choose
from repscope.agents.dqn.table import Table
from repscope.agents.networks.architecture import Architecture
from repscope.agents.networks.encoder import Encoder
from repscope.agents.networks.parameters import Key, Parameters, Weights
from repscope.agents.stopping import Rule, Stopping, note_return
from repscope.envs.history import History
from repscope.seeding import kernel_stream
from repscope.simd import inner, keep_freed_memory

MakesAuxiliary = Callable[[Setting], Auxiliary]
Trunk = Callable[[np.ndarray], torch.Tensor]  # from states (agents, rows, ...) to (agents, rows, features)


class Task(Protocol):
    """What the learner needs to know of an environment."""

    world: Any
    actions: int
    general_trunk: bool  # and so able to use a GPU
    has_binary_states: bool
    every_state: np.ndarray | None  # where the states are few enough to list

    def environments(self, keys: Sequence[Key]) -> Environments: ...

    def trunk(self, parameters: Parameters, architecture: Architecture) -> Encoder: ...


@dataclass(frozen=True)
class Recipe:
    task: Task
    architecture: Architecture
    steps: int
    learning_rate: float | Sequence[float]  # everyone's, or each agent's own
    auxiliary: MakesAuxiliary | None = None
    replay: int = 10_000
    target_every: int = 64
    batch: int = 32
    epsilon: float = 0.1
    discount: float = 0.99
    curve_points: int = 50
    first_step: int = 0  # of `steps`, how many an earlier learner took
    epsilon_steps: int = 0  # over which epsilon falls from 1
    loss_weight: float = 1.0
    stop: Rule | None = None

    def epsilon_at(self, step: int) -> float:
        return (
            self.epsilon + (1 - self.epsilon) * max(1 - step / self.epsilon_steps, 0)
            if self.epsilon_steps
            else self.epsilon
        )

    def learner(self, keys: Sequence[Key], rates: list[float], trunk: Weights, freeze: bool, device: str) -> Learner:
        return Learner(
            replace(self, learning_rate=rates), keys, trunk, freeze, device if self.task.general_trunk else "cpu"
        )


class Network:
    """A trunk (or the frozen one given), the value head and the auxiliary heads."""

    def __init__(self, recipe: Recipe, agents: int, device: str = "cpu", frozen: Trunk | None = None) -> None:
        self.parameters = Parameters(agents, device)
        encoder = recipe.task.trunk(Parameters(1) if frozen else self.parameters, recipe.architecture)
        self.trunk, architecture = frozen or encoder, replace(recipe.architecture, features=encoder.width)
        setting = Setting(self.parameters, architecture, recipe.task.world, recipe.task.actions, recipe.discount)
        self.value = setting.head("value", recipe.task.actions)
        self.auxiliary = recipe.auxiliary(setting) if recipe.auxiliary else None
        self.parameters.allocate()

    @torch.no_grad()
    def features(self, states: np.ndarray) -> torch.Tensor:
        """Of the same `states` (rows, ...) for every agent."""
        parts = np.array_split(states, -(-len(states) // 256))
        return torch.cat([self.trunk(np.repeat(part[None], self.parameters.agents, axis=0)) for part in parts], dim=1)

    def bootstrap(self, features: torch.Tensor) -> tuple[torch.Tensor, Any]:
        """The greatest action value, and the auxiliary loss' own target."""
        values = self.value(features)
        return values.amax(dim=2), self.auxiliary.bootstrap(features, values) if self.auxiliary else None


class Learner:
    """`keys` name the agents' random streams. With `trunk` they start from those weights, which `freeze` fixes."""

    def __init__(
        self,
        recipe: Recipe,
        keys: Sequence[Key],
        trunk: Weights | None = None,
        freeze: bool = False,
        device: str = "cpu",
    ) -> None:
        self.recipe, self.steps, self.device = recipe, 0, device
        self.environments = recipe.task.environments(keys)
        self._given = {name: values for name, values in (trunk or {}).items() if name.startswith("trunk.")}
        frozen = self._frozen(self._given, len(keys)) if freeze else None
        self.online, self.target = (Network(recipe, len(keys), device, frozen) for _ in range(2))
        self.online.parameters.draw(keys)
        if not freeze:
            self.online.parameters.load(self._given)
        self.online.parameters.start_learning(recipe.learning_rate)
        self.stopping = Stopping(recipe.stop, self.online.parameters)
        self.random = np.array([kernel_stream(*key, "choices") for key in keys])
        capacity, are_binary = min(recipe.replay, max(recipe.steps, 1)), recipe.task.has_binary_states and not freeze
        self.replay = Replay(capacity, recipe.batch, self.environments.states, self.random, are_binary)
        self.earned = np.zeros(len(keys))  # in the running episode
        self.curve = np.zeros((len(keys), recipe.curve_points, 2))  # the sum of the returns, and their count
        self._tables: list[Table | None] = []
        keep_freed_memory()

    def _frozen(self, weights: Weights, agents: int) -> Trunk:
        network, states = Network(self.recipe, agents, self.device), self.recipe.task.every_state
        network.parameters.load(weights)
        if states is not None:
            return Table(states, network.features(states))
        self.environments = SeenThrough(
            self.environments, torch.no_grad()(lambda own: network.trunk(own).cpu().numpy())
        )
        return self._tensor

    def run(self, steps: int) -> None:
        recipe, online, environments, stopping = self.recipe, self.online, self.environments, self.stopping
        for step in range(self.steps, min(self.steps + steps, recipe.steps)):
            with torch.no_grad():
                if step % recipe.target_every == 0:
                    self.target.parameters.copy_from(online.parameters)
                    if not stopping.is_over:
                        self._tabulate_target()
                values = online.value(online.trunk(environments.states))
                choose(values.cpu().numpy(), recipe.epsilon_at(step), self.random, environments.last.actions)
                environments.step()
                point = (step - recipe.first_step) * recipe.curve_points // (recipe.steps - recipe.first_step)
                tallies = self.earned, self.curve, stopping.returns, stopping.episodes
                _count_returns(environments.last.rewards, environments.ended, point, *tallies)
                sample = self.replay.add_and_sample(environments.last, step)
            if stopping.is_over:
                online.parameters.updates += 1  # as for a stopped agent whose neighbours still learn
            else:
                self.loss(sample, *self._targets(sample.next_states)).backward()
                online.parameters.adam_step()
            self.steps = step + 1
            stopping.check(step, self.steps)

    def batch_of(self, sample: Transitions, bootstrap: Any) -> Batch:
        online, auxiliary = self.online, self.online.auxiliary
        if auxiliary and auxiliary.needs_next_features:
            features, next_features = online.trunk(np.hstack([sample.states, sample.next_states])).chunk(2, dim=1)
        else:
            features, next_features = online.trunk(sample.states), None
        outcome = self._tensor(sample.actions), self._tensor(sample.rewards), self._tensor(sample.continues)
        return Batch(features, next_features, bootstrap, *outcome, sample.states, self.steps, self.random)

    def loss(self, sample: Transitions, next_values: torch.Tensor, bootstrap: Any) -> torch.Tensor:
        online, batch = self.online, self.batch_of(sample, bootstrap)
        outcome = batch.actions, batch.rewards, batch.continues
        loss = losses.q_learning(online.value(batch.features), *outcome, next_values, self.recipe.discount)
        return loss + self.recipe.loss_weight * online.auxiliary.loss(batch) if online.auxiliary else loss

    def _tensor(self, states: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(states) if self.device == "cpu" else torch.from_numpy(states).to(self.device)

    @torch.no_grad()
    def _tabulate_target(self) -> None:
        """The target is constant between copies, so where states are few, its values are computed once for each."""
        states = self.recipe.task.every_state
        if states is not None and len(states) < self.recipe.target_every * self.recipe.batch:
            found = self.target.bootstrap(self.target.features(states))
            self._tables = [None if own is None else Table(states, own) for own in found]

    def _targets(self, next_states: np.ndarray) -> Sequence[Any]:
        if self._tables:
            return [table and table(next_states) for table in self._tables]
        with torch.no_grad():
            return self.target.bootstrap(self.target.trunk(next_states))

    @property
    def parameters(self) -> Parameters:
        return self.online.parameters

    def kept_histories(self) -> list[History]:
        return self.environments.kept_histories()

    def weights(self) -> Weights:
        """The auxiliary heads are among them only at the end."""
        return self._given | self.parameters.export(*() if self.steps == self.recipe.steps else ("trunk", "value"))

    def _state(self) -> dict[str, torch.Tensor]:
        arrays = {"random": self.random, "earned": self.earned, "curve": self.curve} | self.stopping.state()
        arrays |= {f"replay.{name}": values for name, values in self.replay.ring._asdict().items()}
        tensors = self.parameters.learning_state() | {"target": self.target.parameters.values}
        return tensors | {k: torch.from_numpy(v) for k, v in arrays.items()}

    def checkpoint(self) -> dict[str, np.ndarray]:
        """Everything that `restore` needs to go on exactly as this learner would."""
        arrays = {name: tensor.cpu().numpy() for name, tensor in self._state().items()}
        arrays |= {f"environments.{name}": values for name, values in self.environments.checkpoint().items()}
        return arrays | {"steps": np.array(self.steps)}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        for name, tensor in self._state().items():
            tensor.copy_(torch.from_numpy(arrays[name]))
        self.environments.restore(
            {name.removeprefix("environments."): v for name, v in arrays.items() if name.startswith("environments.")}
        )
        self.steps = int(arrays["steps"])
        self.online.parameters.version += 1
        self.target.parameters.version += 1
        self._tabulate_target()
        self.stopping.apply()

    def go_on_from(self, earlier: dict[str, np.ndarray], same_task: bool) -> None:
        """Take over from the last checkpoint of an earlier learner, with its optimiser and its replay."""
        arrays, renewed = (
            self.checkpoint(),
            ("curve",) if same_task else ("curve", "earned", "environments.", "stopping."),
        )
        for name, values in earlier.items():
            if name.startswith("replay."):  # a ring that is shorter than this one has not yet wrapped
                arrays[name][:, : values.shape[1]] = values
            elif not name.startswith(renewed):
                arrays[name] = values
        self.restore(arrays)


@inner
def _count_returns(
    rewards: np.ndarray,
    ended: np.ndarray,
    point: int,
    earned: np.ndarray,
    curve: np.ndarray,
    returns: np.ndarray,
    episodes: np.ndarray,
) -> None:
    for agent in range(len(earned)):
        earned[agent] += rewards[agent, 0]
        if ended[agent]:
            curve[agent, point, 0] += earned[agent]
            curve[agent, point, 1] += 1
            note_return(returns, episodes, agent, earned[agent])
            earned[agent] = 0
