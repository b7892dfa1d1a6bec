"""An actor's stored weights as a policy without noise in its core."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from repscope.agents.actors.network import LOG_SPREAD, REWARD_SIZES, ActorNetwork, Blueprint
from repscope.agents.actors.returns import reward_units
from repscope.agents.networks.modules import Tensors
from repscope.agents.networks.parameters import Weights
from repscope.agents.trajectories import Decision, Policy, chosen_actions, first_rows
from repscope.envs.actions import Actions


def value_units(weights: Weights) -> np.ndarray:
    """What turns each agent's last output into a value in the task's rewards."""
    return reward_units(weights[REWARD_SIZES]) if REWARD_SIZES in weights else np.ones(len(weights["heads.bias"]), "f4")


def greedy_policy(
    blueprint: Blueprint, weights: Weights, space: Actions, generators: Sequence[np.random.Generator] = ()
) -> Policy:
    """With a generator for each agent, it samples its actions as it did in training instead."""
    network, units = ActorNetwork(replace(blueprint, auxiliary=None), len(weights["heads.bias"])), value_units(weights)
    network.parameters.load({name: weights[name] for name in network.parameters.entries})
    memory = network.new_memory()

    def act(observations: np.ndarray, starting: np.ndarray) -> Decision:
        memory[starting] = 0
        layers: Tensors = {}
        outputs = network.step(observations[:, None], memory, recorded=layers)[:, 0]
        policy, values = outputs[:, : space.count], outputs[:, space.count :] * units[:, None]
        found = first_rows(layers) | {"core": memory[:, 0, 0, : network.width].copy()}
        if not space.are_continuous:
            return Decision(chosen_actions(policy, generators), values, found, policy)
        if generators:
            draws = np.array([generator.standard_normal(space.count, np.float32) for generator in generators])
            policy = policy + np.exp(weights[LOG_SPREAD][..., 0]) * draws
        return Decision(space.unscaled(policy), values, found)

    return act
