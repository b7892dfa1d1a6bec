"""Learning from a task's right answers. The agent samples its own actions, so it meets the states that they lead to."""

from dataclasses import dataclass

import numpy as np
import torch

from repscope.agents.actors.minibatches import Pulls, Recipe
from repscope.agents.actors.network import LOG_SPREAD, ActorNetwork
from repscope.agents.actors.returns import RewardScale
from repscope.agents.actors.rollouts import Rollouts
from repscope.envs.answers import answers_in


@dataclass(frozen=True)
class Supervision:
    needs_answers = True

    def targets(self, rollouts: Rollouts, scale: RewardScale) -> np.ndarray:
        """Whether a step has an answer, and the answer."""
        given = [gt for of_copy in rollouts.gts or [] for gt in of_copy]
        answers = answers_in(rollouts.environments.source, given).reshape(*rollouts.rewards.shape, -1)
        is_given = np.isfinite(answers).all(axis=2, keepdims=True)
        return np.dstack([is_given, np.where(is_given, answers, 0)])

    def pass_at_once(self, recipe: Recipe, rollouts: Rollouts, targets: np.ndarray, order: np.ndarray) -> bool:
        return False

    def loss(self, network: ActorNetwork, outputs: torch.Tensor, targets: np.ndarray) -> Pulls:
        """The cross-entropy, or the mean squared error of a vector, over the steps that have an answer."""
        columns = network.tensor(np.ascontiguousarray(targets.mT))
        counts, answers = columns[:, 0], columns[:, 1:]
        shares = counts / counts.sum(dim=1, keepdim=True).clamp_(min=1)
        if not network.blueprint.continuous:
            return [(-(outputs.log_softmax(dim=1).gather(1, answers.long()).squeeze(1) * shares).sum(), None)]
        errors = ((outputs - answers).square() * shares[:, None]).sum(dim=2)
        _follow(network.parameters[LOG_SPREAD].data, errors.detach())  # unseen by autograd, which has no use for it
        return [(errors.mean(dim=1).sum(), None)]


@torch.no_grad()
def _follow(log_spread: torch.Tensor, squared_errors: torch.Tensor) -> None:
    """An agent's actions scatter as widely as it errs, so they settle as it learns."""
    spread = squared_errors.sqrt().clamp(1e-3, 1)[..., None]
    log_spread.copy_(torch.where(squared_errors[..., None] > 0, log_spread.lerp(spread.log(), 0.1), log_spread))
