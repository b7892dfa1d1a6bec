"""Tasks with choices, as a user would write them."""

import gymnasium as gym
import numpy as np

WAIT, LEFT, RIGHT = range(3)


class Juice(gym.Env):
    """Two amounts are shown for a step, and then one is taken. An A is worth two B, and its side is drawn."""

    observation_space, action_space = gym.spaces.Box(0, 1, (4,)), gym.spaces.Discrete(3)

    def __init__(self, ignores=()):
        self.ignores = ignores

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        drawn = {"a": self.np_random.integers(1, 4), "b": self.np_random.choice([1, 3, 5, 7])}
        self.trial = drawn | {name: value for name, value in (options or {}).items() if name not in self.ignores}
        self.a_is_left, self.count = self.np_random.random() < 0.5, 0
        return self.seen(), {"log_ratio": np.log(self.trial["b"] / self.trial["a"]), "time": 0.0}

    def step(self, action):
        self.count += 1
        sides = {"A": LEFT, "B": RIGHT} if self.a_is_left else {"A": RIGHT, "B": LEFT}
        if self.count == 1:
            return self.seen(), 0.0, False, False, {"choices": sides, "time": 0.5}
        worth = {sides["A"]: 2 * self.trial["a"], sides["B"]: self.trial["b"], WAIT: 0}
        return self.seen(), worth[action] / 7, True, False, {"correct": bool(worth[action] == max(worth.values()))}

    def seen(self):
        return np.float32([self.trial["a"] / 3, self.trial["b"] / 7, self.a_is_left, self.count > 0])


class Bandit(gym.Env):
    """An episode is a session of one-step trials. `pays` names the arm that pays in each."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pays = list(options["pays"] if options else self.np_random.choice(["left", "right"], 6))
        return np.ones(1, np.float32), {"choices": {"left": 1, "right": 2}}

    def step(self, action):
        pays = self.pays.pop(0)
        info = {"choices": {"left": 1, "right": 2}, "new_trial": True, "pays": pays, "gt": 1 + (pays == "right")}
        return np.ones(1, np.float32), float(action == info["gt"]), not self.pays, False, info
