"""The actor-critic loss, and the returns that it aims at."""

import numpy as np
import torch

from repscope.simd import kernel


@kernel
def lambda_returns(
    rewards: np.ndarray, next_values: np.ndarray, ended: np.ndarray, discount: float, trace_decay: float
) -> np.ndarray:
    """TD(lambda) targets. All arrays are (agents, steps).

    `next_values` is the value of the state that each step led to, 0 where that was terminal. The return is cut,
    and rests on that value alone, where an episode `ended` and at the last step.
    """
    returns = np.empty_like(rewards)
    for agent in range(len(rewards)):
        later = next_values[agent, -1]
        for t in range(rewards.shape[1] - 1, -1, -1):
            share = 0.0 if ended[agent, t] else trace_decay
            later = rewards[agent, t] + discount * ((1 - share) * next_values[agent, t] + share * later)
            returns[agent, t] = later
    return returns


def actor_critic_loss(
    logits: torch.Tensor,
    values: torch.Tensor,
    actions: torch.Tensor,
    returns: torch.Tensor,
    critic_weight: float,
    entropy_weight: float,
) -> torch.Tensor:
    """Each agent's loss, averaged over the steps. `logits` is (agents, actions, steps), the others (agents, steps)."""
    log_policy = logits.log_softmax(dim=1)
    errors = returns - values
    actor = -log_policy.gather(1, actions[:, None])[:, 0] * errors.detach()
    entropy = -(log_policy.exp() * log_policy).sum(dim=1)
    return (actor + critic_weight * errors.square() - entropy_weight * entropy).mean(dim=1)
