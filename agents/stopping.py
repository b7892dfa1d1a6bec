"""Stopping early: each agent of a population stops learning once its recent episodes are good enough."""

from typing import NamedTuple

import numpy as np

from repscope.agents.networks.parameters import Parameters
from repscope.simd import inner


class Rule(NamedTuple):
    """Every `every` steps, an agent stops if its last `episodes` earned `mean_return` or more on average."""

    mean_return: float
    episodes: int
    every: int


class Stopping:
    """A stopped agent goes on acting, with a learning rate of 0. Without a rule, none ever stops."""

    def __init__(self, rule: Rule | None, parameters: Parameters) -> None:
        self.rule, self.parameters = rule, parameters
        self.returns = np.full((parameters.agents, rule.episodes if rule else 1), np.nan)  # a ring
        self.episodes = np.zeros(parameters.agents, np.int64)
        self.stopped_at = np.full(parameters.agents, np.nan)
        self.is_over = False

    def check(self, before: int, steps: int) -> None:
        """Call it whenever the count of steps has risen, here from `before`."""
        if self.rule and before // self.rule.every < steps // self.rule.every:
            means, least = self.returns.mean(axis=1), self.rule.mean_return
            is_solved = (means >= least) | np.isclose(means, least, 1e-6, 0)  # rewards are float32
            self.stopped_at[is_solved & np.isnan(self.stopped_at)] = steps
            self.apply()

    def apply(self) -> None:
        is_learning = np.isnan(self.stopped_at)
        self.parameters.train_only(is_learning)
        self.is_over = not is_learning.any()

    def state(self) -> dict[str, np.ndarray]:
        arrays = {"returns": self.returns, "episodes": self.episodes, "at": self.stopped_at}
        return {f"stopping.{name}": values for name, values in arrays.items() if self.rule}


@inner
def note_return(returns: np.ndarray, episodes: np.ndarray, agent: int, earned: float) -> None:
    """Into the arrays of a `Stopping`."""
    returns[agent, episodes[agent] % returns.shape[1]] = earned
    episodes[agent] += 1
