"""Tasks as users write them. Tests import them, or copy this file beside a study."""

import gymnasium as gym
import numpy as np
from torch import nn


class Reversal(gym.Env):
    """Name the cue, or after every `block` episodes the other one. A condition tells which episode it was."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)

    def __init__(self, block=300, longest=1):
        self.block, self.longest, self.episode = block, longest, -1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode += 1
        self.cue, self.left = int(self.np_random.integers(2)), 1 + int(self.np_random.integers(self.longest))
        return self.cue, {"condition": self.episode}

    def step(self, action):
        self.left -= 1
        right = self.cue ^ (self.episode // self.block % 2)
        return self.cue, float(action == right), self.left == 0, False, {}


class Doors(gym.Env):
    """The first action picks a corridor of four steps. With `lit` false, no step has a condition."""

    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(2)

    def __init__(self, lit=True):
        self.lit = lit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 8
        return self.place, {}

    def step(self, action):
        start = self.place == 8
        ended = not start and self.place % 4 == 3
        self.place = 4 * action if start else self.place + (not ended)
        info = {"condition": f"{'ab'[self.place // 4]}{self.place % 4}"} if self.lit else {}
        return self.place, float(start and action == 0), ended, False, info


class Shows(gym.Env):
    """Shows one observation, and gives what `step_gives` says from its step `since` on."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, space=None, observation=None, step_gives=None, since=1):
        self.observation_space = gym.spaces.Box(-1, 1, (2,)) if space is None else space
        self.observation = np.zeros(2) if observation is None else observation
        self.step_gives, self.since, self.steps = step_gives, since, 0

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        self.steps += 1
        if self.step_gives and self.steps >= self.since:
            return self.step_gives()
        return self.observation, 0.0, self.steps % 10 == 0, False, {}


class Answered(gym.Env):
    """Name each cue. `early` gives the answer with the cue, and not with the step that answers it."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)

    def __init__(self, swapped=False, early=False, add=0):
        self.swapped, self.early, self.add = swapped, early, add

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.cue = 0, int(self.np_random.integers(2))
        return self.cue, {"condition": ("left", "right")[self.cue]}

    def step(self, action):
        right, self.cue, self.time = self.cue ^ self.swapped, int(self.np_random.integers(2)), self.time + 1
        info = {"condition": ("left", "right")[self.cue], "gt": (self.cue if self.early else right) + self.add}
        return self.cue, float(action == right), self.time == 5, False, info


class TwoHands(Answered):
    action_space = gym.spaces.MultiDiscrete([2, 2])


def in_one_step(num_envs):
    return gym.vector.SyncVectorEnv([Answered] * num_envs, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)


class Vectorised(Answered):
    vector_entry_point = in_one_step


class VectorisedsChild(Vectorised):
    pass


class Squasher(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.inner = nn.Linear(shape[0], 5, bias=False)

    def forward(self, x):
        return self.inner(x).tanh()


class Integrator(nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        self.drive = nn.Linear(inputs, width)

    def forward(self, x, state):
        return 0.5 * state + self.drive(x)
