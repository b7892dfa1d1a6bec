"""The loop of PPO and of supervised training: collect a rollout, and then pass over it several times in minibatches."""

import ctypes
import platform
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch

from repscope.agents.actors.network import ActorNetwork, Blueprint
from repscope.agents.actors.returns import RewardScale
from repscope.agents.actors.rollouts import Rollouts, taken
from repscope.agents.networks.parameters import Key, Weights
from repscope.agents.stopping import Rule, Stopping, note_return
from repscope.envs.external import Environments
from repscope.envs.history import History
from repscope.envs.source import Source
from repscope.envs.vector import VectorEnvironments
from repscope.seeding import stream
from repscope.simd import inner

Pulls = list[tuple[torch.Tensor, torch.Tensor | None]]  # tensors with a loss' gradient by each, or the loss and None
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # see mallopt(3)


class Objective(Protocol):
    """All that tells one such learner from another."""

    @property
    def needs_answers(self) -> bool: ...

    def targets(self, rollouts: Rollouts, scale: RewardScale) -> np.ndarray:
        """What the loss needs of each step: float32 (environments, steps, columns)."""

    def pass_at_once(self, recipe: Recipe, rollouts: Rollouts, targets: np.ndarray, order: np.ndarray) -> bool:
        """Make all of an epoch's updates, if one kernel can. `order` (agents, windows) gives their first rows."""

    def loss(self, network: ActorNetwork, outputs: torch.Tensor, targets: np.ndarray) -> Pulls:
        """Summed over the agents, from a minibatch's outputs (agents, outputs, rows) and its rows of the targets."""


@dataclass(frozen=True)
class Recipe:
    """`rollout`, `batch` and `window` count steps, and the first two count them over all the copies."""

    network: Blueprint
    source: Source
    objective: Objective
    steps: int
    learning_rate: float | Sequence[float]  # everyone's, or each agent's own
    rollout: int = 1024
    epochs: int = 10
    batch: int = 64
    window: int = 32  # the gradient of a core with memory reaches back this far at most
    copies: int = 1
    largest_norm: float = 0.5
    discount: float = 0.99
    through_vector: bool = False
    curve_points: int = 40
    first_step: int = 0  # of `steps`, how many an earlier learner took
    stop: Rule | None = None

    @property
    def window_steps(self) -> int:
        return min(self.window, -(-self.rollout // self.copies)) if self.network.architecture.has_memory else 1

    @property
    def steps_per_copy(self) -> int:
        """In whole windows."""
        return -(-self.rollout // (self.copies * self.window_steps)) * self.window_steps

    def learner(self, keys: Sequence[Key], rates: list[float], trunk: Weights, freeze: bool, device: str) -> Learner:
        return Learner(replace(self, learning_rate=rates), keys, trunk, freeze, device)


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
        self.recipe, self.steps = recipe, 0
        self.network = ActorNetwork(recipe.network, len(keys), device, freeze)
        self.parameters = self.network.parameters
        self.parameters.draw(keys)
        self.parameters.load({name: trunk[name] for name in self.network.trunk_names} if trunk else {})
        self.parameters.start_learning(recipe.learning_rate)
        self.stopping = Stopping(recipe.stop, self.parameters)
        self.generators = [stream(*key, "actions") for key in keys]
        self.environments: Environments | VectorEnvironments
        if recipe.through_vector:
            self.environments = VectorEnvironments(recipe.source, self.generators, recipe.copies)
        else:
            self.environments = Environments(
                recipe.source, [one for one in self.generators for _ in range(recipe.copies)]
            )
        self.rollouts = Rollouts(
            self.network, self.environments, self.generators, recipe.steps_per_copy, recipe.objective.needs_answers
        )
        self.rollouts.restart(np.ones(len(keys), bool))
        self.scale = RewardScale(len(keys) * recipe.copies, recipe.discount)
        self.earned = np.zeros(len(keys) * recipe.copies)  # in the running episodes
        self.curve = np.zeros((len(keys), recipe.curve_points, 2))  # the sum of the returns, and their count
        _keep_large_blocks()

    def run(self, steps: int) -> None:
        """At least that many, in whole rollouts. The last one counts only up to the budget."""
        recipe, until = self.recipe, min(self.steps + steps, self.recipe.steps)
        while self.steps < until:
            self.rollouts.collect()
            self._count_returns()
            before, self.steps = self.steps, min(self.steps + recipe.copies * recipe.steps_per_copy, recipe.steps)
            self.stopping.check(before, self.steps)
            self.learn(recipe.objective.targets(self.rollouts, self.scale))

    def learn(self, targets: np.ndarray) -> None:
        recipe, network, window = self.recipe, self.network, self.recipe.window_steps
        windows, at_once = recipe.copies * recipe.steps_per_copy // window, max(recipe.batch // window, 1)
        firsts_of_agents = np.arange(len(self.generators))[:, None] * windows
        for _ in range(recipe.epochs):
            starts = window * (firsts_of_agents + [generator.permutation(windows) for generator in self.generators])
            if recipe.objective.pass_at_once(recipe, self.rollouts, targets, starts):
                continue
            for first in range(0, windows, at_once):
                chosen = starts[:, None, first : first + at_once]
                rows = (chosen + np.arange(window)[:, None]).reshape(len(starts), -1)
                features, auxiliary_loss = self.rollouts.revisit(rows, chosen.shape[2], int(self.parameters.updates))
                pulls = recipe.objective.loss(network, network.quick_outputs(features), taken(targets, rows))
                if isinstance(auxiliary_loss, torch.Tensor) and auxiliary_loss.requires_grad:
                    pulls.append((auxiliary_loss, None))
                tensors, gradients = zip(*pulls, strict=True)
                torch.autograd.backward(tensors, gradients)
                self.parameters.adam_step(recipe.largest_norm)

    def _count_returns(self) -> None:
        recipe, rollouts = self.recipe, self.rollouts
        spent = self.steps - recipe.first_step + recipe.copies * np.arange(rollouts.steps)
        points = np.minimum(spent * recipe.curve_points // (recipe.steps - recipe.first_step), recipe.curve_points - 1)
        tallies = self.earned, self.curve, self.stopping.returns, self.stopping.episodes
        _count_returns(rollouts.rewards, rollouts.ended & ~rollouts.idle, points, *tallies)

    def kept_histories(self) -> list[History]:
        """Recording goes on from each agent's first copy."""
        return self.environments.kept_histories()[:: self.recipe.copies]

    def weights(self) -> Weights:
        return self.parameters.export()

    def _state(self) -> dict[str, torch.Tensor]:
        arrays = {"curve": self.curve, "task.earned": self.earned, "task.discounted": self.scale.sums}
        arrays |= self.stopping.state()
        return self.parameters.learning_state() | {name: torch.from_numpy(values) for name, values in arrays.items()}

    def checkpoint(self) -> dict[str, np.ndarray]:
        """Everything that `restore` needs to go on exactly as this learner would."""
        arrays = {name: tensor.cpu().numpy() for name, tensor in self._state().items()}
        arrays |= {f"task.{name}": values for name, values in self.rollouts.checkpoint().items()}
        return arrays | {"steps": np.array(self.steps)}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """What `arrays` lacks stays as it is."""
        for name, tensor in self._state().items():
            if name in arrays:
                tensor.copy_(torch.from_numpy(arrays[name]))
        if "task.core" in arrays:
            self.rollouts.restore({name.removeprefix("task."): values for name, values in arrays.items()})
        self.steps = int(arrays["steps"])
        self.parameters.version += 1
        self.stopping.apply()

    def go_on_from(self, earlier: dict[str, np.ndarray], same_task: bool) -> None:
        """Take over from the last checkpoint of an earlier learner, with its optimiser."""
        renewed = ("curve",) if same_task else ("curve", "task.", "stopping.")
        self.restore({name: values for name, values in earlier.items() if not name.startswith(renewed)})


def _keep_large_blocks() -> None:
    """Stop glibc from mapping a wide core's arrays anew at each update, which takes a third of its time."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@inner
def _count_returns(
    rewards: np.ndarray,
    ended: np.ndarray,
    points: np.ndarray,
    earned: np.ndarray,
    curve: np.ndarray,
    returns: np.ndarray,
    episodes: np.ndarray,
) -> None:
    for t, row in np.ndindex(rewards.shape[1], len(rewards)):
        earned[row] += rewards[row, t]
        if ended[row, t]:
            agent = row * len(curve) // len(rewards)
            note_return(returns, episodes, agent, earned[row])
            point = curve[agent, points[t]]
            point[0], point[1], earned[row] = point[0] + earned[row], point[1] + 1, 0
