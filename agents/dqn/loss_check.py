"""A few updates with a user's loss, to find before any training what would make its results wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from repscope.agents.dqn.experience import Transitions
from repscope.agents.dqn.learner import Learner, Recipe
from repscope.agents.networks.parameters import Key
from repscope.errors import InputError
from repscope.plugins import users_fault

_STEPS = 16
_TOLERANCE = 1e-3  # far above rounding, which differs with the size of a group


def check_loss(recipe: Recipe, name: str) -> None:
    """An agent's gradients must be the same in any group, in every run, and after a resume."""
    recipe = replace(recipe, steps=_STEPS, learning_rate=0.0, epsilon=1.0)

    def after(steps: int, keys: Sequence[Key], earlier: Learner | None = None) -> _Trial:
        trial = _Trial(recipe, keys, name)
        if earlier:
            trial.restore(earlier.checkpoint())
        trial.run(steps)
        return trial

    with users_fault(name):
        group, alone = after(_STEPS, [(2,), (1,), (0,)]), after(_STEPS, [(0,)])
        if not alone.agrees_with(after(_STEPS, [(0,)])):
            raise InputError(
                f"{name} gives other gradients each time, so its runs cannot be repeated. Build layers with "
                "setting.head(name, outputs), and draw random numbers with batch.noise(shape)."
            )
        if not alone.agrees_with(group):
            raise InputError(
                f"{name} gives an agent other gradients in a group than alone. Tensors are (agents, rows, ...): take "
                "each agent's mean, and return the sum over agents, as in error.flatten(1).mean(dim=1).sum()."
            )
        if not alone.agrees_with(after(_STEPS, [(0,)], earlier=after(_STEPS // 2, [(0,)]))):
            raise InputError(
                f"{name} remembers earlier updates, and a resumed run would forget them. Keep nothing between calls; "
                "for a schedule, use batch.step."
            )


class _Trial(Learner):
    """Follows the auxiliary loss alone, so that a small one is not hidden behind the Q-learning loss."""

    def __init__(self, recipe: Recipe, keys: Sequence[Key], name: str) -> None:
        super().__init__(recipe, keys)
        self.name = name
        self.last_leaves: list[torch.Tensor] = []

    def loss(self, sample: Transitions, next_values: torch.Tensor, bootstrap: Any) -> torch.Tensor:
        assert self.online.auxiliary is not None
        batch = self.batch_of(sample, bootstrap)
        loss = 0 * batch.features.sum() + self.online.auxiliary.loss(batch)  # it may be a constant at first
        if loss.numel() != 1:
            raise InputError(f"{self.name} returned the shape {tuple(loss.shape)}. Return the sum over agents.")
        leaves = [leaf for leaf in _leaves(loss) if not self.online.parameters.holds(leaf)]
        if any(isinstance(leaf, torch.nn.Parameter) or any(leaf is old for old in self.last_leaves) for leaf in leaves):
            raise InputError(
                f"{self.name} uses parameters of its own, such as a torch.nn.Linear's, which every agent would share "
                "and none would train. Build layers with setting.head(name, outputs); with hidden=() it is linear."
            )
        self.last_leaves = leaves
        if not loss.isfinite():
            raise InputError(
                f"{self.name} or its gradient is not finite within a few updates. Look for a root or a log of 0."
            )
        return loss

    def agrees_with(self, other: _Trial) -> bool:
        """Of each one's last agent. Adam's running mean sums up the gradients of every update."""
        mine, theirs = (trial.online.parameters.means[-1] for trial in (self, other))
        return bool((mine - theirs).norm() <= _TOLERANCE * mine.norm())


def _leaves(loss: torch.Tensor) -> Iterator[torch.Tensor]:
    """The tensors that `loss.backward()` would give a gradient."""
    waiting: list[Any] = [loss.grad_fn]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
            if hasattr(node, "variable"):
                yield node.variable
