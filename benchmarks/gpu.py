"""`python -m benchmarks.gpu`: microseconds per step and seed of 20 seeds on MinAtar, on one core and with a GPU."""

from dataclasses import replace
from functools import partial

import torch

from benchmarks.timing import medians, timed
from repscope.agents.actors import minibatches
from repscope.agents.actors.network import Blueprint
from repscope.agents.actors.ppo import Ppo
from repscope.agents.dqn import learner
from repscope.agents.dqn.external import ExternalTask
from repscope.agents.networks.architecture import MAZE, Architecture
from repscope.agents.networks.encoder import Sight
from repscope.agents.networks.windows import Window
from repscope.envs.source import Source

KEYS = [(seed,) for seed in range(20)]
NETWORKS = {
    "default": Architecture(MAZE.convolutions, (64,), head=(64,)),
    "32 and 64 channels": Architecture((Window(32, 3, 1, 1), Window(64, 3, 2, 1)), (256,), head=(64,)),
}

if __name__ == "__main__":
    torch.set_flush_denormal(True)
    source = Source("MinAtar/Breakout-v1")
    for name, network in NETWORKS.items():
        actor = Blueprint(replace(network, core="feed-forward"), Sight.of(source.encoding), source.actions)
        recipes = {
            "DQN": (learner.Recipe(ExternalTask(source), network, 10**6, 0.0), 64),
            "PPO": (minibatches.Recipe(actor, source, Ppo(), 10**6, 0.0, rollout=256), 256),
        }
        for title, (recipe, steps) in recipes.items():
            learners = [recipe.learner(KEYS, [3e-4] * len(KEYS), {}, False, device) for device in ("cpu", "cuda")]
            costs = medians(*(timed(partial(one.run, steps), steps * len(KEYS)) for one in learners))
            print(f"| {title}, {name} | {costs[0] * 1e6:,.0f} | {costs[1] * 1e6:,.0f} |", flush=True)
