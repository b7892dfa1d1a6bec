"""Gymnasium's mountain car with a vector environment, as a user would add one to a task."""

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import MountainCarEnv

LONGEST_EPISODE = 200


class Cars(gym.vector.VectorEnv):
    metadata = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}

    def __init__(self, num_envs):
        one, self.num_envs = MountainCarEnv(), num_envs
        self.single_observation_space, self.single_action_space = one.observation_space, one.action_space
        self.observation_space = gym.vector.utils.batch_space(one.observation_space, num_envs)
        self.action_space = gym.vector.utils.batch_space(one.action_space, num_envs)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.speed, self.age = np.zeros((3, self.num_envs))
        self.were_over = np.ones(self.num_envs, bool)
        return self.step(np.ones(self.num_envs))[0], {}

    def step(self, actions):
        self.speed = np.clip(self.speed + 0.001 * (actions - 1) - 0.0025 * np.cos(3 * self.position), -0.07, 0.07)
        self.position = np.clip(self.position + self.speed, -1.2, 0.6)
        self.speed[(self.position == -1.2) & (self.speed < 0)] = 0
        self.age += 1
        if (new := self.were_over).any():
            self.position[new], self.speed[new], self.age[new] = self.np_random.uniform(-0.6, -0.4, new.sum()), 0, 0
        terminal, truncated = (self.position >= 0.5) & (self.speed >= 0), self.age >= LONGEST_EPISODE
        self.were_over = terminal | truncated
        return np.column_stack([self.position, self.speed]).astype("f4"), new - 1.0, terminal, truncated, {}


class MountainCar(gym.wrappers.TimeLimit):
    vector_entry_point = Cars

    def __init__(self):
        super().__init__(MountainCarEnv(), LONGEST_EPISODE)
