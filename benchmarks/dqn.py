"""DQN per seed and step on one core, beside the faster of Stable-Baselines3 and a plain PyTorch loop."""

import copy
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from benchmarks.timing import Cost, medians, row, timed
from repscope.agents.dqn.learner import Learner
from repscope.envs.grid import GridEnv
from repscope.ray_app.papers.thesis.config import EaterConfig, MazeConfig, ThesisConfig
from repscope.ray_app.study.learners.dqn import Dqn
from repscope.ray_app.study.runs import Run, Runs
from repscope.ray_app.study.tasks import Task

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import plain_dqn  # the tests hold the product to these very networks and losses

PEER_STEPS = 256


class PlainLoop:
    def __init__(self, config: ThesisConfig, variant: str, frozen: bool, ending: str | None = None) -> None:
        self.network = plain_dqn.PlainNetwork(config.study, variant, ending)
        self.env = GridEnv(Task(config.env_with({})).world)
        self.network.trunk.requires_grad_(not frozen)
        self.target, self.every = copy.deepcopy(self.network).requires_grad_(False), config.train.target_every
        self.optimiser = torch.optim.Adam([p for p in self.network.parameters() if p.requires_grad], 1e-4, fused=True)
        self.image, self.generator, self.steps = self.env.reset(seed=0)[0], np.random.default_rng(0), 0
        shapes = (self.image.shape, "f4"), ((), "i8"), ((), "f4"), (self.image.shape, "f4"), ((), "f4")
        self.replay = [np.zeros((10_000, *shape), kind) for shape, kind in shapes]

    def run(self) -> None:
        for _ in range(PEER_STEPS):
            if self.steps % self.every == 0:
                self.target.load_state_dict(self.network.state_dict())
            action = int(self.generator.integers(4))
            if self.generator.random() >= 0.1:
                with torch.no_grad():
                    action = int(self.network.value(self.network.trunk(torch.from_numpy(self.image)[None])).argmax())
            image, reward, terminal, timed_out, _ = self.env.step(action)
            for column, value in zip(self.replay, (self.image, action, reward, image, not terminal), strict=True):
                column[self.steps % len(column)] = value
            self.image, self.steps = self.env.reset()[0] if terminal or timed_out else image, self.steps + 1
            picked = self.generator.integers(min(self.steps, 10_000), size=32)
            self.optimiser.zero_grad()
            self.network.loss(self.target, *(torch.from_numpy(column[picked]) for column in self.replay)).backward()
            self.optimiser.step()


def stable_baselines(config: ThesisConfig, frozen: bool) -> Cost:
    class Trunk(BaseFeaturesExtractor):
        def __init__(self, space: object) -> None:
            super().__init__(space, 32)
            self.layers = plain_dqn.trunk(config.study).requires_grad_(not frozen)

        def forward(self, images: torch.Tensor) -> torch.Tensor:
            return self.layers(images)

    policy = {"features_extractor_class": Trunk, "net_arch": list(config.agent.head)}
    every_step = {"learning_starts": 0, "train_freq": 1, "target_update_interval": config.train.target_every}
    exploration = {"exploration_initial_eps": 0.1, "exploration_final_eps": 0.1}
    model = DQN(
        "MlpPolicy",
        GridEnv(Task(config.env_with({})).world),
        1e-4,
        10_000,
        policy_kwargs=policy,
        **every_step,
        **exploration,
    )
    return timed(partial(model.learn, PEER_STEPS, reset_num_timesteps=False), PEER_STEPS)


def product(run: Run) -> tuple[Cost, int]:
    """A group of the size that a study forms, after its replay has filled a little."""
    seconds, seeds = Dqn().cost(run)
    keys, steps = [(seed,) for seed in range(seeds)], 64 * max(int(0.5 / (64 * seeds * seconds)), 1)
    trunk = Learner(Dqn().recipe(run), keys).online.parameters.export("trunk")
    learner = Learner(Dqn().recipe(run, 1e-4), keys, trunk, run.frozen)
    learner.run(steps)
    return timed(partial(learner.run, steps), steps * seeds), seeds


def multiply_adds(network: plain_dqn.PlainNetwork) -> int:
    """What a step needs in the dense layers and the decoder. The trunk's convolutions and Adam do not count."""
    counted = []

    def count(layer: torch.nn.Module, inputs: tuple, _: object) -> None:
        pixels = inputs[0][0, 0].numel() if isinstance(layer, torch.nn.ConvTranspose2d) else 1
        counted.append(pixels * layer.weight.numel())

    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear | torch.nn.ConvTranspose2d):
            layer.register_forward_hook(count)
    for head in (network.value, *network.heads, network.trunk[-1]):
        head(torch.zeros(1, getattr(head, "in_features", 32)))
    return 3 * 32 * sum(counted)  # one product forward and two backward, for each row of the batch


def rows() -> Iterator[str]:
    torch.set_flush_denormal(True)
    maze, eater = MazeConfig(study="maze"), EaterConfig(study="eater")
    runs = {"maze, general trunk": Runs(MazeConfig(study="maze", agent={"trunk": "general"}))["no-aux"]}
    for config in (maze, eater):
        of_study = Runs(config)
        runs[f"{config.study}, frozen transfer"] = of_study.transfers[0]
        runs |= {f"{config.study}, {run.name}": run for run in of_study.training if run.budget}
    square = torch.randn(1024, 1024)
    for title, run in runs.items():
        loop, (ours, seeds) = PlainLoop(run.config, run.variant.name, run.frozen), product(run)
        peers = {"PyTorch loop": timed(loop.run, PEER_STEPS)}
        if run.variant.name == "no-aux":
            peers["Stable-Baselines3"] = stable_baselines(run.config, run.frozen)
        cost, multiply, *theirs = medians(ours, timed(lambda: square @ square, 1024**3), *peers.values())
        peer, name = min(zip(theirs, peers, strict=True))
        others = "".join(
            f" ({other}: {own * 1e6:,.0f})" for own, other in zip(theirs, peers, strict=True) if other != name
        )
        if run.variant.name == "input-decoder":
            title += f" ({multiply * multiply_adds(loop.network) / cost:.0%} of {2e-9 / multiply:.0f} GFLOPS)"
        yield row(f"DQN {title}, {seeds} seeds", name + others, peer, cost)
