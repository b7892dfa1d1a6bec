"""Any Gymnasium environment as a task for the DQN learner."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from repscope.agents.dqn.experience import Transitions
from repscope.agents.dqn.learner import Network
from repscope.agents.networks.architecture import Architecture
from repscope.agents.networks.encoder import Encoder, Sight
from repscope.agents.networks.modules import Tensors
from repscope.agents.networks.parameters import Key, Parameters
from repscope.agents.trajectories import Decision, Policy, chosen_actions, first_rows
from repscope.envs.external import Environments
from repscope.envs.source import Source
from repscope.seeding import stream


@dataclass
class ExternalTask:
    world: Source
    general_trunk: bool = True
    every_state: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.actions, self.has_binary_states = self.world.actions, self.world.encoding.is_binary

    def environments(self, keys: Sequence[Key]) -> ExternalEnvironments:
        return ExternalEnvironments(Environments(self.world, [stream(*key, "environment") for key in keys]))

    def trunk(self, parameters: Parameters, architecture: Architecture) -> Encoder:
        return Encoder(parameters, architecture, Sight.of(self.world.encoding))


class ExternalEnvironments:
    def __init__(self, source: Environments) -> None:
        source.restart(range(len(source.envs)))
        self.source, self.states = source, source.observations[:, None]
        self.last, self.ended = Transitions.zeros(1, self.states), np.zeros(len(self.states), np.bool_)
        self.checkpoint, self.restore, self.kept_histories = source.checkpoint, source.restore, source.kept_histories

    def step(self) -> None:
        last = self.last
        last.states[:] = self.states
        last.next_states[:, 0], last.rewards[:, 0], terminal, self.ended[:] = self.source.step(last.actions[:, 0])
        last.continues[:, 0] = ~terminal


def greedy_policy(network: Network, epsilon: float = 0.0, generators: Sequence[np.random.Generator] = ()) -> Policy:
    """With a generator for each agent, it acts at random in a share `epsilon` of its steps, as in training."""
    encoder = network.trunk
    assert isinstance(encoder, Encoder)

    def act(observations: np.ndarray, _: np.ndarray) -> Decision:
        layers: Tensors = {}
        layers["core"] = encoder(observations[:, None], layers)
        *heads, values = network.value.layer_by_layer(layers["core"])
        layers |= {f"head{index}": units for index, units in enumerate(heads)}
        action_values = values[:, 0].numpy()
        chances = np.full(action_values.shape, epsilon / action_values.shape[1])
        chances[np.arange(len(chances)), action_values.argmax(axis=1)] += 1 - epsilon
        with np.errstate(divide="ignore"):
            logits = np.log(chances)
        actions = chosen_actions(logits if generators else action_values, generators)
        return Decision(actions, action_values, first_rows(layers), logits)

    return act
