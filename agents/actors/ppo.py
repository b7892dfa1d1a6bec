"""Proximal policy optimisation (Schulman et al. 2017): the clipped objective, with generalised advantages."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from repscope.agents.actors.network import LOG_SPREAD, REWARD_SIZES, ActorNetwork
from repscope.agents.actors.returns import RewardScale, lambda_returns
from repscope.agents.actors.rollouts import Rollouts

_LOG_ROOT_OF_2_PI = math.log(2 * math.pi) / 2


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
        policy, chosen = (
            network.tensor(steps).view(network.parameters.agents, -1, steps.shape[2]).mT.contiguous()
            for steps in (np.ascontiguousarray(rollouts.outputs[..., :-1]), actions)
        )
        log_probabilities = _log_probabilities(network, policy, chosen, False)[0].cpu().numpy().reshape(shape)
        return np.dstack([~rollouts.idle, returns, returns - rollouts.outputs[..., -1], log_probabilities, actions])

    def losses(self, network: ActorNetwork, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        counts, returns, advantages, before = targets[:, :4].unbind(1)
        policy, values = outputs.split([outputs.shape[1] - 1, 1], dim=1)
        now, entropy = _log_probabilities(network, policy, targets[:, 4:], self.entropy_weight > 0)
        total = counts.sum(dim=1, keepdim=True).clamp_(min=1)
        shares = counts / total
        losses = clipped_surrogate((now - before).exp(), standardised(advantages, shares, total), self.clip)
        losses = losses.add((values.squeeze(1) - returns).square(), alpha=self.critic_weight)
        if entropy is not None:
            losses = losses.sub(entropy, alpha=self.entropy_weight)
        return (losses * shares).sum(dim=1)


def standardised(advantages: torch.Tensor, shares: torch.Tensor, total: torch.Tensor) -> torch.Tensor:
    """Within each agent's rows that count: `shares` (agents, rows) weighs those `total` (agents, 1) rows equally."""
    centred = advantages - (advantages * shares).sum(dim=1, keepdim=True)
    variance = (centred.square() * shares).sum(dim=1, keepdim=True) * total / (total - 1).clamp_(min=1)
    return centred / (variance.sqrt_() + 1e-8)


def clipped_surrogate(ratios: torch.Tensor, advantages: torch.Tensor, clip: float) -> torch.Tensor:
    """-min(ratio x advantage, clipped ratio x advantage). A ratio is clipped only on the side that would gain."""
    gains = advantages > 0
    return ratios.clamp(torch.where(gains, 0, 1 - clip), torch.where(gains, 1 + clip, math.inf)) * -advantages


def _log_probabilities(
    network: ActorNetwork, policy: torch.Tensor, actions: torch.Tensor, with_entropy: bool
) -> tuple[torch.Tensor, torch.Tensor | None]:
    """Of the actions (agents, numbers, rows), under logits or means (agents, outputs, rows); and the entropy."""
    if network.blueprint.continuous:
        log_spread = network.parameters[LOG_SPREAD]
        height = log_spread.sum(dim=1) + _LOG_ROOT_OF_2_PI * policy.shape[1]
        squares = ((actions - policy) / log_spread.exp()).square().sum(dim=1)
        return -0.5 * squares - height, height + 0.5 * policy.shape[1] if with_entropy else None
    log_policy = policy.log_softmax(dim=1)
    entropy = -(log_policy.exp() * log_policy).sum(dim=1) if with_entropy else None
    return log_policy.gather(1, actions.long()).squeeze(1), entropy
