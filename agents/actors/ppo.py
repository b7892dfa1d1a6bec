"""Proximal policy optimisation (Schulman et al. 2017): the clipped objective, with generalised advantages."""

from dataclasses import dataclass

import numpy as np
import torch

from repscope.agents.actors import ppo_kernels
from repscope.agents.actors.minibatches import Pulls, Recipe
from repscope.agents.actors.network import LOG_SPREAD, REWARD_SIZES, ActorNetwork
from repscope.agents.actors.one_by_one import single_kernel_of
from repscope.agents.actors.returns import RewardScale, lambda_returns
from repscope.agents.actors.rollouts import Rollouts


@dataclass(frozen=True)
class Ppo:
    clip: float = 0.2
    trace_decay: float = 0.95
    critic_weight: float = 0.5
    entropy_weight: float = 0.0
    needs_answers = False

    @torch.no_grad()
    def targets(self, rollouts: Rollouts, scale: RewardScale) -> np.ndarray:
        """Whether a step counts, its return, its advantage, the log probability of its action, and the action."""
        network, rewards, shape = rollouts.network, rollouts.rewards, rollouts.rewards.shape
        if network.blueprint.scales_rewards:
            stored = network.parameters[REWARD_SIZES]
            sizes = stored.cpu().numpy().copy()
            rewards = scale.scaled(sizes, rewards, rollouts.ended, np.ones(len(sizes), bool))
            stored.copy_(torch.from_numpy(sizes))
        returns = lambda_returns(rewards, rollouts.next_values, rollouts.ended, scale.discount, self.trace_decay)
        actions = rollouts.actions.reshape(*shape, -1).astype(np.float32)
        log_probabilities = ppo_kernels.log_probabilities_of(rollouts.outputs, _log_spread_of(network), actions)
        return np.dstack([~rollouts.idle, returns, returns - rollouts.outputs[..., -1], log_probabilities, actions])

    @property
    def _settings(self) -> tuple[float, float, float]:
        return float(self.clip), float(self.critic_weight), float(self.entropy_weight)

    def pass_at_once(self, recipe: Recipe, rollouts: Rollouts, targets: np.ndarray, order: np.ndarray) -> bool:
        network, parameters, encoder = rollouts.network, rollouts.network.parameters, single_kernel_of(rollouts.network)
        if encoder is None or network.core or network.auxiliary or rollouts.seen.dtype != np.float32:
            return False
        weight_at, bias_at = (parameters.entries[f"heads.{part}"].start for part in ("weight", "bias"))
        spread_at = parameters.entries[LOG_SPREAD].start if network.blueprint.continuous else 0
        ppo_kernels.whole_pass(
            tuple(
                tensor.numpy()
                for tensor in (parameters.values, parameters.gradients, parameters.means, parameters.squares)
            ),
            parameters.rates,
            int(parameters.updates),
            recipe.largest_norm,
            encoder.layout,
            (weight_at, bias_at, spread_at, network.output_count),
            network.frozen,
            rollouts.seen.reshape(order.size, -1),
            targets.reshape(order.size, -1),
            order,
            recipe.batch,
            self._settings,
            encoder.panel,
        )
        parameters.updates += -(-order.shape[1] // recipe.batch)
        parameters.version += 1
        return True

    def loss(self, network: ActorNetwork, outputs: torch.Tensor, targets: np.ndarray) -> Pulls:
        given, log_spread = outputs.detach().cpu().numpy(), _log_spread_of(network)
        d_outputs, d_log_spread = np.empty_like(given), np.zeros_like(log_spread)
        ppo_kernels.gradients(given, log_spread, targets, self._settings, d_outputs, d_log_spread)
        if not network.blueprint.continuous:
            return [(outputs, network.tensor(d_outputs))]
        return [
            (outputs, network.tensor(d_outputs)),
            (network.parameters[LOG_SPREAD], network.tensor(d_log_spread[..., None])),
        ]


def _log_spread_of(network: ActorNetwork) -> np.ndarray:
    """(agents, numbers), with no numbers where the actions are choices."""
    if not network.blueprint.continuous:
        return np.zeros((network.parameters.agents, 0), np.float32)
    return np.ascontiguousarray(network.parameters[LOG_SPREAD].detach().cpu().numpy()[..., 0])
