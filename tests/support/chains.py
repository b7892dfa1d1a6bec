"""Two small tasks, and what a study of them has stored."""

import gymnasium as gym

from repscope.ray_app.study.analyses.learning import curves_of
from repscope.ray_app.study.learners.stored import stored_weights

SMALL_MAZE = {"study": "maze", "variants": ["expert-xy"], "task": {"map": "D.S\n.G.", "time_limit": 10}}


class Cue(gym.Env):
    """Three steps of naming a cue, or its opposite. The third is always worth 1."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)

    def __init__(self, reversed=False):
        self.reversed = reversed

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.count = int(self.np_random.integers(2)), 0
        return self.cue, {"condition": self.cue}

    def step(self, action):
        self.count += 1
        reward = float(self.count == 3 or action == self.cue ^ self.reversed)
        return self.cue, reward, self.count == 3, False, {"condition": self.cue}


gym.register("Cue-v0", Cue)


def weights(study, run, snapshot="final"):
    return stored_weights(study.store, run, snapshot, list(range(study.config.seeds)))


def curves(study):
    return curves_of(study.runs, study.runs.all, study.store)
