"""Losses for a population. Each is the sum over agents of an agent's mean, so that no gradient feels another."""

import torch
from torch.nn import functional


def squared_error(prediction: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """Both are (agents, rows, ...)."""
    return functional.mse_loss(prediction, target, reduction="sum") * (target.shape[0] / target.numel())


def cross_entropy(logits: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    """`logits` is (agents, rows, classes), and `classes` (agents, rows)."""
    return functional.cross_entropy(logits.mT, classes, reduction="sum") / classes.shape[1]


def block_of(outputs: torch.Tensor, actions: torch.Tensor, width: int) -> torch.Tensor:
    """From (agents, rows, actions x width), each row's block (agents, rows, width) for its action."""
    return outputs.unflatten(2, (-1, width)).gather(2, actions[..., None, None].expand(-1, -1, 1, width))[:, :, 0]


def q_learning(
    values: torch.Tensor,
    actions: torch.Tensor,
    rewards: torch.Tensor,
    continues: torch.Tensor,
    next_values: torch.Tensor,
    discount: float,
) -> torch.Tensor:
    """The squared TD error. `values` is (agents, rows, actions); the others are (agents, rows)."""
    targets = torch.addcmul(rewards, continues, next_values, value=discount)
    return squared_error(values.gather(2, actions[..., None]), targets[..., None])
