"""Supervised updates of 20 GRUs on trials that are already made, per step and seed, beside `torch.nn.GRU`."""

from collections.abc import Iterator
from functools import partial

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from benchmarks.timing import Cost, medians, row, timed
from repscope.agents.actors.minibatches import Learner, Recipe
from repscope.agents.actors.network import Blueprint
from repscope.agents.actors.supervised import Supervision
from repscope.agents.networks.architecture import Architecture
from repscope.agents.networks.encoder import Sight
from repscope.envs.source import Source

SEEDS, UPDATES = 20, 8
SIZES = (16, 32), (32, 128)  # the batch and the width


class Trials(gym.Env):
    """Noise, and an answer at every step."""

    def __init__(self, inputs: int, actions: int, steps: int) -> None:
        self.observation_space, self.action_space = gym.spaces.Box(0, 1, (inputs,)), gym.spaces.Discrete(actions)
        self.steps = steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = -1
        return self.step(0)[0], {}

    def step(self, action):
        self.time += 1
        seen = self.np_random.random(self.observation_space.shape, np.float32)
        return seen, 0.0, self.time == self.steps, False, {"gt": int(seen[0] * self.action_space.n)}


def product(source: Source, batch: int, width: int) -> Cost:
    network = Blueprint(Architecture(features=width, core="gru"), Sight(source.shape), source.actions, critic=False)
    window = source.options["steps"]
    recipe = Recipe(network, source, Supervision(), 1, 1e-3, batch * window, UPDATES, batch * window, window)
    learner = Learner(recipe, [(seed,) for seed in range(SEEDS)])
    learner.rollouts.collect()
    return timed(
        partial(learner.learn, recipe.objective.targets(learner.rollouts, learner.scale)),
        SEEDS * UPDATES * batch * window,
    )


def one_seed(inputs: int, actions: int, steps: int, batch: int, width: int) -> Cost:
    layers = nn.ModuleList([nn.GRU(inputs, width), nn.Linear(width, actions)])
    optimiser = torch.optim.Adam(layers.parameters(), 1e-3, fused=True)
    seen, answers = torch.rand(steps, batch, inputs), torch.randint(actions, (steps * batch,))

    def updates() -> None:
        for _ in range(4 * UPDATES):
            optimiser.zero_grad()
            nn.functional.cross_entropy(layers[1](layers[0](seen)[0]).flatten(0, 1), answers).backward()
            nn.utils.clip_grad_norm_(layers.parameters(), 0.5)
            optimiser.step()

    return timed(updates, 4 * UPDATES * batch * steps)


def rows() -> Iterator[str]:
    torch.set_flush_denormal(True)
    square = torch.randn(1024, 1024)
    for batch, width in SIZES:
        for inputs, actions, steps in ((3, 3, 50), (33, 17, 25)):
            source = Source("trials", Trials, {"inputs": inputs, "actions": actions, "steps": steps})
            costs = one_seed(inputs, actions, steps, batch, width), product(source, batch, width)
            peer, ours, multiply = medians(*costs, timed(lambda: square @ square, 1024**3))
            multiply_adds = 3 * width * (3 * width + actions) + 2 * 3 * width * inputs  # the inputs need no gradient
            title = f"supervised GRU, batch {batch}, width {width}, {inputs} inputs, {steps} steps"
            yield row(
                f"{title} ({ours / (multiply * multiply_adds):.1f} times the arithmetic)", "torch.nn.GRU", peer, ours
            )
