"""An actor's stored weights as a policy that takes its likeliest action, without noise."""

from dataclasses import replace

import numpy as np

from repscope.agents.actors.network import REWARD_SIZES, ActorNetwork, Blueprint
from repscope.agents.actors.returns import reward_units
from repscope.agents.networks.modules import Tensors
from repscope.agents.networks.parameters import Weights
from repscope.agents.trajectories import Policy, first_rows
from repscope.envs.actions import Actions


def value_units(weights: Weights) -> np.ndarray:
    """What turns each agent's last output into a value in the task's rewards."""
    return reward_units(weights[REWARD_SIZES]) if REWARD_SIZES in weights else np.ones(len(weights["heads.bias"]), "f4")


def greedy_policy(blueprint: Blueprint, weights: Weights, space: Actions) -> Policy:
    network, units = ActorNetwork(replace(blueprint, auxiliary=None), len(weights["heads.bias"])), value_units(weights)
    network.parameters.load({name: weights[name] for name in network.parameters.entries})
    memory = network.new_memory()

    def act(observations: np.ndarray, starting: np.ndarray) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        memory[starting] = 0
        layers: Tensors = {}
        outputs = network.step(observations[:, None], memory, recorded=layers)[:, 0]
        policy, values = outputs[:, : space.count], outputs[:, space.count :] * units[:, None]
        found = first_rows(layers) | {"core": memory[:, 0, 0, : network.width].copy()}
        return space.unscaled(policy) if space.are_continuous else policy.argmax(axis=1), values, found

    return act
