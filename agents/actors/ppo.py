"""Proximal policy optimisation (Schulman et al. 2017): the clipped objective, with generalised advantages."""

from dataclasses import dataclass

import numpy as np
import torch

from repscope.agents.actors.minibatches import Pulls
from repscope.agents.actors.network import LOG_SPREAD, REWARD_SIZES, ActorNetwork
from repscope.agents.actors.returns import RewardScale, lambda_returns
from repscope.agents.actors.rollouts import Rollouts
from repscope.agents.actors.stepping import greedy
from repscope.simd import inlined, kernel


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
        log_probabilities = _log_probabilities(rollouts.outputs, _log_spread_of(network), actions)
        return np.dstack([~rollouts.idle, returns, returns - rollouts.outputs[..., -1], log_probabilities, actions])

    def loss(self, network: ActorNetwork, outputs: torch.Tensor, targets: np.ndarray) -> Pulls:
        given, log_spread = outputs.detach().cpu().numpy(), _log_spread_of(network)
        d_outputs, d_log_spread = np.empty_like(given), np.zeros_like(log_spread)
        weights = self.clip, self.critic_weight, self.entropy_weight
        _gradients(given, log_spread, targets, *weights, d_outputs, d_log_spread)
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


@inlined
def _log_probability(policy: np.ndarray, log_spread: np.ndarray, action: np.ndarray, terms: np.ndarray) -> np.float32:
    """Of an action under logits or means, less a constant. `terms` gets each choice's, or each number's z-score."""
    total = np.float32(0)
    if len(log_spread):
        for k in range(len(policy)):
            terms[k] = (action[k] - policy[k]) * np.exp(-log_spread[k])
            total -= np.float32(0.5) * terms[k] * terms[k] + log_spread[k]
        return total
    top = policy[greedy(policy)]
    for k in range(len(policy)):
        total += np.exp(policy[k] - top)
    top += np.log(total)
    for k in range(len(policy)):
        terms[k] = policy[k] - top
    return terms[int(action[0])]


@kernel
def _log_probabilities(outputs: np.ndarray, log_spread: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Of a rollout (environments, steps, ...)."""
    found, terms = np.empty(outputs.shape[:2], np.float32), np.empty(outputs.shape[2], np.float32)
    for row, t in np.ndindex(found.shape):
        agent = row * len(log_spread) // len(found)
        found[row, t] = _log_probability(outputs[row, t, :-1], log_spread[agent], actions[row, t], terms)
    return found


@kernel
def _gradients(
    outputs: np.ndarray,
    log_spread: np.ndarray,
    targets: np.ndarray,
    clip: float,
    critic_weight: float,
    entropy_weight: float,
    d_outputs: np.ndarray,
    d_log_spread: np.ndarray,
) -> None:
    """Those of each agent's mean, over the rows that count, of

        -min(ratio x advantage, clipped ratio x advantage) + critic_weight x error^2 - entropy_weight x entropy

    with the advantages standardised within the minibatch. In PyTorch, these few numbers take a third of an update.
    """
    agents, count = len(outputs), outputs.shape[1] - 1
    terms = np.empty(count, np.float32)
    for agent in range(agents):
        counts, advantages = targets[agent, :, 0], targets[agent, :, 2]
        total = max(counts.sum(), 1)
        mean = (counts * advantages).sum() / total
        spread = np.sqrt((counts * (advantages - mean) ** 2).sum() / max(total - 1, 1)) + 1e-8
        for row in range(outputs.shape[2]):
            target, d_row = targets[agent, row], d_outputs[agent, :, row]
            share, advantage = target[0] / total, (target[2] - mean) / spread
            ratio = np.exp(_log_probability(outputs[agent, :-1, row], log_spread[agent], target[4:], terms) - target[3])
            is_clipped = ratio > 1 + clip if advantage > 0 else ratio < 1 - clip
            d_log_probability = 0.0 if is_clipped or not share else -share * advantage * ratio
            d_row[count] = 2 * critic_weight * share * (outputs[agent, count, row] - target[1])
            if log_spread.size:
                for k in range(count):
                    d_row[k] = d_log_probability * terms[k] * np.exp(-log_spread[agent, k])
                    d_log_spread[agent, k] += d_log_probability * (terms[k] * terms[k] - 1) - entropy_weight * share
            else:
                entropy = 0.0
                for k in range(count):
                    d_row[k] = np.exp(terms[k])
                    entropy -= d_row[k] * terms[k]
                for k in range(count):
                    of_entropy = entropy_weight * share * d_row[k] * (terms[k] + entropy)
                    d_row[k] = d_log_probability * ((k == target[4]) - d_row[k]) + of_entropy
