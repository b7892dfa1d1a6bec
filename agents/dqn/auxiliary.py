"""Auxiliary losses. A new one is a subclass of `Auxiliary`; the learner needs no change."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from repscope.agents.dqn import losses
from repscope.agents.dqn.decoder import Decoder
from repscope.agents.networks.architecture import Architecture
from repscope.agents.networks.layers import Mlp
from repscope.agents.networks.parameters import Parameters
from repscope.envs.eater import PROBED_FRUIT
from repscope.envs.grid import World
from repscope.seeding import stream


class Batch(NamedTuple):
    """One update's transitions. Everything is (agents, rows, ...)."""

    features: torch.Tensor
    next_features: Any  # with gradients, if the loss `needs_next_features`
    bootstrap: Any  # what the target copy's `bootstrap` gives for the next states
    actions: torch.Tensor
    rewards: torch.Tensor
    continues: torch.Tensor
    states: np.ndarray
    step: int  # how many updates came before
    random: np.ndarray  # (agents, 1): the state of each agent's random stream

    def noise(self, shape: Sequence[int], name: str = "") -> torch.Tensor:
        """Standard normal numbers (agents, ...). Each agent's are its own, and differ by update and by `name`."""
        draws = [stream(int(word), "noise", name).standard_normal(shape[1:], np.float32) for word in self.random[:, 0]]
        return torch.from_numpy(np.stack(draws)).to(self.features.device)


@dataclass(frozen=True)
class Setting:
    """What a loss may build on. `world` is the task: a `World` for the grid tasks."""

    parameters: Parameters
    architecture: Architecture
    world: Any
    actions: int
    discount: float

    def head(self, name: str, outputs: int, hidden: Sequence[int] | None = None) -> Mlp:
        """A network on the features. By default its hidden layers are like the value head's."""
        widths = self.architecture.head if hidden is None else hidden
        return Mlp(self.parameters, name, (self.architecture.features, *widths, outputs))

    def tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values).to(self.parameters.device)


class Auxiliary:
    """Builds its heads in `__init__`, which runs twice: for the network, and for its target copy."""

    needs_next_features = False

    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    def bootstrap(self, features: torch.Tensor, values: torch.Tensor) -> torch.Tensor | None:
        """Called on the target copy, with its features and action values for the next states."""
        return None

    def loss(self, batch: Batch) -> torch.Tensor:
        """The sum over agents of each one's loss. It adds to the learner's own, times `agent.loss_weight`."""
        raise NotImplementedError


class InputDecoder(Auxiliary):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.decoder = Decoder(setting.parameters, setting.architecture, setting.world.background.shape)

    def loss(self, batch: Batch) -> torch.Tensor:
        images = self.setting.tensor(self.setting.world.images(batch.states))
        return losses.squared_error(self.decoder(batch.features), images)


class NextAgentState(Auxiliary):
    """Predicts the change of the features. A hinge keeps the prediction away from another sample's change."""

    needs_next_features = True

    def __init__(self, setting: Setting, printed_hinge: bool = False) -> None:
        super().__init__(setting)
        self.head = setting.head("next", setting.actions * setting.architecture.features)
        self.printed_hinge = printed_hinge

    def loss(self, batch: Batch) -> torch.Tensor:
        change = batch.next_features - batch.features
        predicted = losses.block_of(self.head(batch.features), batch.actions, change.shape[2])
        if self.printed_hinge:  # the formula as the thesis prints it, with its first term summed over the features
            hinge = (1 - change).relu().mean(dim=(1, 2)).sum()
            return change.shape[2] * losses.squared_error(predicted, change) + hinge
        distances = (predicted - change.roll(1, dims=1)).square().sum(dim=2)
        return losses.squared_error(predicted, change) + (1 - distances).relu().mean(dim=1).sum()


class SuccessorFeatures(Auxiliary):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.width = setting.architecture.features
        self.head = setting.head("successor", setting.actions * self.width, hidden=(512, 512, 512))
        self.reward = setting.head("reward", 1, hidden=())

    def bootstrap(self, features: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        later = losses.block_of(self.head(features), values.argmax(dim=2), self.width)
        return features.lerp(later, self.setting.discount)

    def loss(self, batch: Batch) -> torch.Tensor:
        predicted = losses.block_of(self.head(batch.features), batch.actions, self.width)
        reward_error = losses.squared_error(self.reward(batch.features), batch.rewards[..., None])
        return losses.squared_error(predicted, batch.bootstrap) + reward_error


class Expert(Auxiliary):
    """Predicts the agent's position and, `also`, one fruit's "colour" or the fruit "count"."""

    def __init__(self, setting: Setting, also: str | None = None) -> None:
        super().__init__(setting)
        self.also, self.head = also, setting.head("expert", 2 + {None: 0, "colour": 4, "count": 2}[also])

    def loss(self, batch: Batch) -> torch.Tensor:
        world, tensor, predicted = self.setting.world, self.setting.tensor, self.head(batch.features)
        if self.also is None:
            return losses.squared_error(predicted, tensor(world.positions(batch.states)))
        loss = losses.squared_error(predicted[..., :2], tensor(world.positions(batch.states)))
        if self.also == "colour":
            return loss + losses.cross_entropy(predicted[..., 2:], tensor(world.colour_at(batch.states, *PROBED_FRUIT)))
        return loss + losses.squared_error(predicted[..., 2:], tensor(world.counts(batch.states)))


class Control(Auxiliary):
    """Q-learning of other tasks on the same grid, from the same transitions. By default at the task's discount."""

    def __init__(self, setting: Setting, tasks: Sequence[World], discount: float | None = None) -> None:
        super().__init__(setting)
        self.tasks, self.discount = tasks, setting.discount if discount is None else discount
        self.heads = [setting.head(f"control{index}", setting.actions) for index in range(len(tasks))]

    def bootstrap(self, features: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        return torch.stack([head(features).amax(dim=2) for head in self.heads], dim=2)

    def loss(self, batch: Batch) -> torch.Tensor:
        actions, total = batch.actions.cpu().numpy(), []
        for task, head, next_values in zip(self.tasks, self.heads, batch.bootstrap.unbind(2), strict=True):
            rewards, terminal = task.outcomes(batch.states, actions)
            outcome = self.setting.tensor(rewards), self.setting.tensor(~terminal)
            total.append(losses.q_learning(head(batch.features), batch.actions, *outcome, next_values, self.discount))
        return sum(total[1:], total[0])
