"""A choice between amounts of two juices, in steps of 0.2 s: 2 before the offer, 5 that show it, and the go signal."""

import gymnasium as gym
import numpy as np

JUICES = {"A": 0, "B": 1}
AMOUNTS = {"offer_a": (0, 1, 2, 3, 4), "offer_b": (0, 2, 3, 4, 5, 6, 8, 10)}  # drops
LARGEST = np.array([4, 10])
OFFER, GO = 2, 7  # step 2 is the bin from 0.1 to 0.3 s: an offer takes about 0.1 s to reach the cortex


def condition_of(shares):
    """Each amount as none (0), small, medium or large (3), from its share of the largest on offer: as in A1/B3."""
    a, b = np.digitize(shares, (0, 0.4, 0.7), right=True)
    return f"A{a}/B{b}"


class JuiceChoice(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,))  # amount of A, amount of B, go signal
    action_space = gym.spaces.Discrete(2)  # only the action at the go signal counts

    def __init__(self, worth=1.95, noise=0.1):
        self.worth, self.noise = worth, noise  # how many drops of B one of A is worth

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.offer, self.time = np.array([(options or {}).get(name, 0) for name in AMOUNTS]), 0
        while not self.offer.any():
            self.offer = np.array([drops[self.np_random.integers(len(drops))] for drops in AMOUNTS.values()])
        self.condition = condition_of(self.offer / LARGEST)
        return self.observe()

    def step(self, action):
        self.time += 1
        observation, info = self.observe()
        if self.time <= GO:
            return observation, 0.0, False, False, info
        values = self.offer * (self.worth, 1) / LARGEST[1]
        best = int(values.argmax())
        return observation, values[action], True, False, {"gt": best, "correct": bool(action == best)}

    def observe(self):
        observation = self.np_random.normal(0, self.noise, 3).astype(np.float32)
        observation[:2] += self.offer / LARGEST * (self.time >= OFFER)
        observation[2] += self.time >= GO
        if self.time < GO:  # the time is the middle of the neurons' bin, in seconds from the offer
            return observation, {"condition": self.condition, "time": round(0.2 * (self.time - 1), 1)}
        a, b = self.offer
        return observation, {"choices": JUICES} | ({"log_ratio": np.log(b / a)} if a and b else {})
