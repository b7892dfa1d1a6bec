"""Users' tasks, per step and seed on one core: `repscope run` with 20 seeds, beside its peer with the same settings.

Our cost is that of the whole command, less that of the same command with a budget of one rollout. The first column of
each row gives that start-up, and the cost of the task's own step where it is taken off both sides.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch
import yaml
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from benchmarks.timing import Cost, row, timed
from repscope.envs import packages

SEEDS = 20
HERE = Path(__file__).parent
Settings = dict[str, Any]


def through_the_command(settings: Settings, steps: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        train = settings["train"] | {"steps": steps}
        Path(folder, "mountain_car.py").write_text((HERE / "mountain_car.py").read_text())
        Path(folder, "study.yaml").write_text(yaml.dump(settings | {"study": "custom", "seeds": SEEDS, "train": train}))
        line = [Path(sys.executable).with_name("repscope"), "run", "study.yaml", "--cpus=1", "--until=train"]
        return timed(partial(subprocess.run, line, cwd=folder, capture_output=True, check=True), 1)()


def step_alone(task: str) -> float:
    env, steps = packages.make(task, {}), 5000
    actions = [env.action_space.sample() for _ in range(steps)]
    env.reset(seed=0)
    started = time.perf_counter()
    for action in actions:
        if any(env.step(action)[2:4]):
            env.reset()
    return (time.perf_counter() - started) / steps


def compared(title: str, settings: Settings, steps: int, peer_name: str, peer: Cost, task: str | None = None) -> str:
    """The peer runs before and after, as the machine's speed drifts. `task` is the one whose step may be taken off."""
    least = settings["train"].get("rollout", 1)
    start = min(through_the_command(settings, least) for _ in range(2))  # the first may compile kernels
    before = peer()
    ours = (through_the_command(settings, least + steps) - start) / (SEEDS * steps)
    theirs, own_step = (before + peer()) / 2, step_alone(task) if task else 0.0
    notes = f"start-up {start:.0f} s" + f", the task's step {own_step * 1e6:.0f}" * bool(task)
    if own_step > ours / 2:
        ours, theirs, notes = ours - own_step, theirs - own_step, f"{notes}, taken off"
    return row(f"{title} ({notes})", peer_name, theirs, ours)


def extractor(make: Callable[[gym.Space], nn.Module], width: int) -> Settings:
    """Stable-Baselines3's policy with these layers as its whole trunk, shared by actor and critic."""

    class Trunk(BaseFeaturesExtractor):
        def __init__(self, space: gym.Space) -> None:
            super().__init__(space, width)
            self.layers = make(space)

        def forward(self, observations: torch.Tensor) -> torch.Tensor:
            return self.layers(observations)

    return {"features_extractor_class": Trunk, "net_arch": []}


def dense(*widths: int) -> Settings:
    def make(space: gym.Space) -> nn.Module:
        sizes = zip((space.shape[0], *widths), widths, strict=False)
        return nn.Sequential(*(layer for size in sizes for layer in (nn.Linear(*size), nn.Tanh())))

    return extractor(make, widths[-1])


def learning(model: Any, steps: int) -> Cost:
    return timed(partial(model.learn, steps, reset_num_timesteps=False), steps)


def a3c(task: str) -> str:
    """With our GRU, which the peer lacks."""
    settings = {"env": task, "agent": {"activation": "tanh"}, "train": {"workers": 1, "rollout": 40}}
    peer = A2C("MlpPolicy", task, n_steps=40, policy_kwargs=dense(64, 32))
    return compared(f"A3C, {task}", settings, 50_000, "SB3 A2C", learning(peer, 6000), task)


def ppo(task: str) -> str:
    train = {"rollout": 2048, "batch": 64, "epochs": 10, "copies": 1, "entropy_weight": 0}
    settings = {"env": task, "learner": "ppo", "agent": {"width": 64, "activation": "tanh"}, "train": train}
    peer = PPO("MlpPolicy", task, policy_kwargs=dense(64, 64))
    return compared(f"PPO, {task}", settings, 40_960, "SB3 PPO", learning(peer, 4096), task)


def recurrent_ppo(task: str) -> str:
    train = {"rollout": 128, "batch": 128, "window": 128, "epochs": 10, "copies": 1, "entropy_weight": 0}
    settings = {"env": task, "learner": "ppo", "agent": {"core": "lstm", "activation": "tanh"}, "train": train}
    one_lstm = {"lstm_hidden_size": 32, "shared_lstm": True, "enable_critic_lstm": False}
    peer = RecurrentPPO("MlpLstmPolicy", task, policy_kwargs=dense(64) | one_lstm)
    return compared(f"recurrent PPO, {task}", settings, 25_600, "RecurrentPPO", learning(peer, 1536), task)


def vector_ppo(task: str, ours: str) -> str:
    """rejax has two networks of 64 x 64, and ours gets as many weights in one."""
    train = {"rollout": 2048, "batch": 64, "epochs": 10, "copies": 16, "entropy_weight": 0}
    agent = {"encoder": [64], "width": 128, "activation": "tanh"}

    def peer() -> float:
        line = [os.environ["REJAX_PYTHON"], HERE / "rejax_peer.py", task, str(SEEDS)]
        return float(subprocess.run(line, capture_output=True, check=True).stdout)

    settings = {"env": ours, "learner": "ppo", "agent": agent, "train": train}
    return compared(f"PPO on a vector environment, {task}", settings, 61_440, "rejax", peer)


def dqn(task: str) -> str:
    class ChannelsFirst(nn.Module):
        def forward(self, images: torch.Tensor) -> torch.Tensor:
            return images.permute(0, 3, 1, 2)

    def make(space: gym.Space) -> nn.Module:
        convolutions = nn.Conv2d(space.shape[2], 16, 4, 2, 2), nn.ReLU(), nn.Conv2d(16, 8, 4, 2, 2), nn.ReLU()
        return nn.Sequential(
            ChannelsFirst(), *convolutions, nn.Flatten(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 32)
        )

    every_step = {"learning_starts": 0, "train_freq": 1, "target_update_interval": 128}
    exploration = {"exploration_initial_eps": 0.1, "exploration_final_eps": 0.1}
    policy = extractor(make, 32) | {"net_arch": [64]}
    peer = DQN("MlpPolicy", packages.make(task, {}), 1e-3, 10_000, policy_kwargs=policy, **every_step, **exploration)
    return compared(
        f"DQN, {task}", {"env": task, "learner": "dqn", "train": {}}, 4000, "SB3 DQN", learning(peer, 600), task
    )


ROWS = [
    *(partial(a3c, task) for task in ("CartPole-v1", "MountainCar-v0")),
    *(partial(ppo, task) for task in ("CartPole-v1", "Pendulum-v1", "MountainCar-v0")),
    *(partial(recurrent_ppo, task) for task in ("CartPole-v1", "Pendulum-v1")),
    partial(vector_ppo, "CartPole-v1", "CartPole-v1"),
    partial(vector_ppo, "MountainCar-v0", "mountain_car:MountainCar"),
    *(partial(dqn, task) for task in ("MinAtar/Breakout-v1", "MinAtar/Freeway-v1")),
]


def rows() -> Iterator[str]:
    """rejax needs an environment of its own, with gymnax 0.0.9. Its rows run where REJAX_PYTHON names that Python."""
    torch.set_flush_denormal(True)
    for measure in ROWS:
        if measure.func is not vector_ppo or "REJAX_PYTHON" in os.environ:
            yield measure()
