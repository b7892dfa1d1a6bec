"""The data sets on which properties are measured: one random transition from each episode of a long walk."""

from collections.abc import Callable

import numpy as np

from repscope.agents.dqn.experience import choose
from repscope.agents.dqn.grid_task import GridTask
from repscope.agents.networks.parameters import Key
from repscope.seeding import kernel_stream, stream


def sample_episodes(
    task: GridTask, steps: int, key: Key, values: Callable[[np.ndarray], np.ndarray] | None = None, epsilon: float = 0.1
) -> np.ndarray:
    """Rows of (state, action, next state). The walk is random, or epsilon-greedy in the `values` of a state."""
    environments, random, picker = task.environments([key]), kernel_stream(*key, "choices")[None], stream(*key, "picks")
    last, ties = environments.last, np.zeros((1, 1, task.actions), np.float32)
    episode, picked = [], []
    for _ in range(steps):
        choose(values(environments.states) if values else ties, epsilon, random, last.actions)
        environments.step()
        episode.append((last.states.item(), last.actions.item(), last.next_states.item()))
        if environments.ended[0]:
            picked.append(episode[picker.integers(len(episode))])
            episode = []
    return np.array(picked or episode)
