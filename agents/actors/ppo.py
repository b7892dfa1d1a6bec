"""Proximal policy optimisation (Schulman et al. 2017): the clipped objective, with generalised advantages."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from repscope.agents.actors.network import LOG_SPREAD, REWARD_SIZES, ActorNetwork
from repscope.agents.actors.returns import RewardScale, lambda_returns
from repscope.agents.actors.rollouts import Rollouts
from repscope.simd import kernel

_TERMS = 6  # before the action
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

    def loss(self, network: ActorNetwork, outputs: torch.Tensor, targets: np.ndarray) -> torch.Tensor:
        """Each term is (agents, 1, rows)."""
        terms = network.tensor(_terms_of(targets, self.clip))
        shares, returns, costs, before, low, high = terms[:_TERMS].unsqueeze(2)
        policy, values = outputs.split([outputs.shape[1] - 1, 1], dim=1)
        now, entropy = _log_probabilities(network, policy, terms[_TERMS:].transpose(0, 1), self.entropy_weight > 0)
        losses = (now - before).exp().clamp(low, high) * costs
        losses = losses.addcmul(
            functional.mse_loss(values, returns, reduction="none"), shares, value=self.critic_weight
        )
        return (losses if entropy is None else losses.addcmul(entropy, shares, value=-self.entropy_weight)).sum()


@kernel
def _terms_of(targets: np.ndarray, clip: float) -> np.ndarray:
    """What a minibatch's loss needs besides the outputs, as (terms, agents, rows).

    They are a row's share in its agent's mean, its return, minus that share of its standardised advantage, its earlier
    log probability, the bounds of its ratio, and its action. As min(ratio x advantage, clipped ratio x advantage) has
    it, a ratio is bounded only on the side that would gain.
    """
    agents, rows, columns = targets.shape
    terms = np.empty((_TERMS + columns - 4, agents, rows), np.float32)
    for agent in range(agents):
        counts, advantages = targets[agent, :, 0], targets[agent, :, 2]
        total = max(counts.sum(), 1)
        mean = (counts * advantages).sum() / total
        spread = np.sqrt((counts * (advantages - mean) ** 2).sum() / max(total - 1, 1)) + 1e-8
        for row in range(rows):
            share, advantage, term = counts[row] / total, (advantages[row] - mean) / spread, terms[:, agent, row]
            term[0], term[1], term[2], term[3] = (
                share,
                targets[agent, row, 1],
                -share * advantage,
                targets[agent, row, 3],
            )
            term[4], term[5] = (0.0, 1 + clip) if advantage > 0 else (1 - clip, np.inf)
            for column in range(4, columns):
                term[_TERMS + column - 4] = targets[agent, row, column]
    return terms


def _log_probabilities(
    network: ActorNetwork, policy: torch.Tensor, actions: torch.Tensor, with_entropy: bool
) -> tuple[torch.Tensor, torch.Tensor | None]:
    """Of the actions (agents, numbers, rows), under logits or means (agents, outputs, rows); and the entropy."""
    if network.blueprint.continuous:
        log_spread = network.parameters[LOG_SPREAD]
        height = log_spread.sum(dim=1, keepdim=True) + _LOG_ROOT_OF_2_PI * policy.shape[1]
        squares = ((actions - policy) / log_spread.exp()).square().sum(dim=1, keepdim=True)
        return -0.5 * squares - height, height + 0.5 * policy.shape[1] if with_entropy else None
    log_policy = policy.log_softmax(dim=1)
    entropy = -(log_policy.exp() * log_policy).sum(dim=1, keepdim=True) if with_entropy else None
    return log_policy.gather(1, actions.long()), entropy
