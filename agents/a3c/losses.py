"""The actor-critic loss, and the rollout that it is taken on."""

from typing import NamedTuple

import numpy as np
import torch


class Experience(NamedTuple):
    """Each is (agents, steps, ...), but for the last."""

    features: torch.Tensor
    actions: np.ndarray
    rewards: np.ndarray
    next_values: np.ndarray
    ended: np.ndarray
    auxiliary_loss: torch.Tensor | float = 0.0  # summed over the agents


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
