"""A3C's rollouts on any Gymnasium environment."""

from collections.abc import Sequence

import numpy as np

from repscope.agents.a3c.losses import Experience
from repscope.agents.actors.network import ActorNetwork
from repscope.agents.actors.rollouts import Rollouts
from repscope.envs.external import Environments
from repscope.envs.source import Source


class ExternalRollouts(Rollouts):
    environments: Environments

    def __init__(
        self, network: ActorNetwork, source: Source, generators: Sequence[np.random.Generator], steps: int
    ) -> None:
        super().__init__(network, Environments(source, generators), generators, steps)
        for generator in generators:
            generator.integers(2**31)  # unused, but every seed's published results rest on the draws that follow
        self._every_row = np.arange(len(generators) * steps).reshape(-1, steps)

    def retire(self, agents: np.ndarray) -> None:
        """Their tasks stay as training left them, however long the others in the group go on."""
        self.environments.retired = agents.tolist()

    def experience(self, updates: int) -> Experience:
        self.collect()
        features, auxiliary_loss = self.revisit(self._every_row, 1, updates)
        return Experience(features, self.actions, self.rewards, self.next_values, self.ended, auxiliary_loss)
