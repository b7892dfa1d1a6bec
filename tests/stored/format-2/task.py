"""Hold a cue over a delay, and then name it. The cue is shown in an image."""

import gymnasium as gym
import numpy as np


class Cue(gym.Env):
    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Box(0, 1, (6, 6, 2), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(4)), 0
        return self.observe()

    def step(self, action):
        self.time += 1
        observation, info = self.observe()
        return observation, float(self.time == 3 and action == self.cue % 2), self.time == 3, False, info

    def observe(self):
        observation = self.np_random.random((6, 6, 2), np.float32) / 4
        observation[self.cue, self.time, self.cue % 2] = 1
        return observation, {"condition": f"cue{self.cue}", "time": self.time}
