"""A function of a few states, computed once for each."""

import numpy as np
import torch


class Table:
    """A function of a few states, as a look-up: `values` (agents, states, ...) at the integer `states`."""

    def __init__(self, states: np.ndarray, values: torch.Tensor) -> None:
        agents, self.rows = len(values), values.flatten(0, 1)
        self.shape, self.first_rows = values.shape[2:], np.arange(agents)[:, None] * len(states)
        self.place = np.zeros(states.max() + 1, np.int64)
        self.place[states] = range(len(states))

    def __call__(self, states: np.ndarray) -> torch.Tensor:
        rows = torch.from_numpy((self.place.take(states) + self.first_rows).ravel()).to(self.rows.device)
        return self.rows.index_select(0, rows).view(*states.shape, *self.shape)
