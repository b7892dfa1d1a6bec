"""What a critic aims at: the returns, in a unit that keeps them near 1 whatever the task's rewards."""

import numpy as np

from repscope.simd import kernel


@kernel
def lambda_returns(
    rewards: np.ndarray, next_values: np.ndarray, ended: np.ndarray, discount: float, trace_decay: float
) -> np.ndarray:
    """TD(lambda) targets. All arrays are (environments, steps).

    `next_values` is the value of the state that each step led to, 0 where that was terminal. The return is cut,
    and rests on that value alone, where an episode `ended` and at the last step.
    """
    returns = np.empty_like(rewards)
    for row in range(len(rewards)):
        later = next_values[row, -1]
        for t in range(rewards.shape[1] - 1, -1, -1):
            share = 0.0 if ended[row, t] else trace_decay
            later = rewards[row, t] + discount * ((1 - share) * next_values[row, t] + share * later)
            returns[row, t] = later
    return returns


def reward_units(sizes: np.ndarray) -> np.ndarray:
    """Each agent's, from its `sizes`: the root mean square of its discounted sums, or its largest reward if greater."""
    units = np.maximum(sizes[:, 0, 0], sizes[:, 0, 1])
    return np.where(units > 0, units, np.float32(1))


class RewardScale:
    """A critic that must reach 100 saturates the core that it shares with the policy, and nothing is learned."""

    def __init__(self, environments: int, discount: float) -> None:
        self.sums, self.discount = np.zeros(environments), discount  # of each running episode's past rewards

    def scaled(self, sizes: np.ndarray, rewards: np.ndarray, ended: np.ndarray, active: np.ndarray) -> np.ndarray:
        """The rewards (environments, steps) in their agents' units. The `active` agents' `sizes` take them in first."""
        _take_in(sizes, self.sums, rewards, ended, active, self.discount)
        return rewards / np.repeat(reward_units(sizes), len(rewards) // len(sizes))[:, None]


@kernel
def _take_in(
    sizes: np.ndarray, sums: np.ndarray, rewards: np.ndarray, ended: np.ndarray, active: np.ndarray, discount: float
) -> None:
    """`sizes` (agents, 1, 3) holds the root mean square, the largest reward, and how many rollouts they rest on."""
    copies, steps = len(rewards) // len(sizes), rewards.shape[1]
    for agent in np.flatnonzero(active):
        size, squares = sizes[agent, 0], 0.0
        for row in range(agent * copies, (agent + 1) * copies):
            for t in range(steps):
                sums[row] = discount * sums[row] + rewards[row, t]
                squares += sums[row] ** 2
                size[1] = max(size[1], abs(rewards[row, t]))
                if ended[row, t]:
                    sums[row] = 0
        size[2] += 1
        before = np.float64(size[0]) ** 2
        size[0] = np.sqrt(before + (squares / (copies * steps) - before) / size[2])
