"""Two arms pay 80% and 20% of the time, and swap now and then without a sign."""

import gymnasium as gym
import numpy as np


class ReversalBandit(gym.Env):
    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Box(0, 1, (1,))  # nothing to see: only past rewards tell the better arm

    def __init__(self, trials=100, reversal_chance=0.03):
        self.trials, self.reversal_chance = trials, reversal_chance

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.trial, self.better = 0, int(self.np_random.integers(2))
        return self.observe()

    def step(self, action):
        pays = self.np_random.random() < (0.8 if action == self.better else 0.2)
        if self.np_random.random() < self.reversal_chance:
            self.better = 1 - self.better
        self.trial += 1
        observation, info = self.observe()
        return observation, float(pays), False, self.trial == self.trials, info

    def observe(self):
        return np.ones(1, np.float32), {"better_arm": ("left", "right")[self.better]}
