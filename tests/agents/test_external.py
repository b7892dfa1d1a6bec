"""Users' environments and networks."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from repscope.agents import record_layers
from repscope.agents.a3c.shared import Recipe, Shared
from repscope.agents.a3c.worker import Worker, create
from repscope.agents.actors.greedy import greedy_policy
from repscope.agents.actors.network import Blueprint
from repscope.agents.dqn import learner
from repscope.agents.dqn.external import ExternalTask
from repscope.agents.networks.architecture import MAZE, Architecture
from repscope.agents.networks.encoder import Sight
from repscope.agents.networks.windows import Window
from repscope.agents.trajectories import record_episodes
from repscope.envs.odor import OdorSequenceEnv, odor_task
from repscope.envs.source import Source
from repscope.errors import InputError


class Forever(gym.Env):
    """Reward 1 for ever."""

    action_space = gym.spaces.Discrete(2, start=5)

    def __init__(self, space):
        self.observation_space = space
        space.seed(0)
        self.observation = space.sample()

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        assert action in (5, 6)
        return self.observation, 1.0, False, False, {}


def blueprint(inputs, actions, core="gru", width=32, **changes):
    return Blueprint(Architecture((), (20,), width, core=core), Sight((inputs,)), actions, **changes)


def finish(worker):
    while worker.update():
        pass
    return worker.shared


@pytest.mark.parametrize("space", [gym.spaces.Discrete(3), gym.spaces.Box(0, 255, (3, 6, 6), np.uint8)])
def test_both_learners_bootstrap_through_a_time_limit(tmp_path, space):
    source = Source("forever", lambda: Forever(space), time_limit=3)
    windows = (Window(4, 3, 2, 1),) * source.is_image
    network = Blueprint(
        Architecture(windows, (8,), 8, core="feed-forward"), Sight(source.shape), 2, scales_rewards=source.is_image
    )
    recipe = Recipe(
        network, source, None, (0,), episodes=1500, snapshots=1, rollout=10, discount=0.8, learning_rate=0.003
    )
    shared = finish(Worker(recipe, create(recipe, tmp_path / "shared"), 0))
    steps = record_episodes(source, greedy_policy(network, shared.parameters, source.action_space), 1, [], 2, 100, 0)
    assert steps["values"] == pytest.approx(np.full((6, 1), 5), rel=0.05) and not steps["terminal"].any()

    plan = learner.Recipe(
        ExternalTask(source), Architecture(windows, (), 8, (8,)), 900, 0.003, discount=0.8, target_every=30
    )
    dqn = learner.Learner(plan, [(0,)])
    dqn.run(900)
    assert dqn.online.value(dqn.online.trunk(dqn.environments.states)).max().item() == pytest.approx(5, rel=0.05)


@pytest.mark.parametrize("core", ["gru", "lstm"])
def test_the_general_path_equals_the_compiled_one(tmp_path, core):
    network = blueprint(85, 3, core, 16)
    compiled = Recipe(network, odor_task("aabb"), odor_task("aabb", True), (0, 1), rollout=50)
    general = replace(compiled, task=Source("odor", lambda: OdorSequenceEnv(order="aabb")), recorded_task=None)
    workers = [Worker(own, create(own, tmp_path / name), 0) for own, name in ((compiled, "a"), (general, "b"))]
    for worker in workers:
        worker.rollouts.generators = [np.random.default_rng(seed) for seed in range(2)]  # the same draws for actions
        for _ in range(3):
            worker.update()
    for name, values in workers[0].shared.parameters.items():
        np.testing.assert_allclose(workers[1].shared.parameters[name], values, atol=2e-5)

    source = Source("odor", lambda: OdorSequenceEnv(order="aabb", always_odor=True))
    first = {name: values[1:] for name, values in compiled.initial().items()}
    steps = record_episodes(source, greedy_policy(network, first, source.action_space), 1, ["core"], 1, 1000, 0)
    labelled = np.not_equal(steps["condition"], None)
    np.testing.assert_allclose(steps["core"][labelled], workers[0].shared.features[1, 0, 0], atol=1e-6)
    assert steps["condition"][labelled][:2].tolist() == ["P1-S1a", "P2-S1a"]


@pytest.mark.parametrize("task", ["odor", "CartPole-v1"])
def test_an_a3c_checkpoint_goes_on_exactly(tmp_path, task):
    recipe = Recipe(
        blueprint(85, 3),
        odor_task("aabb"),
        odor_task("aabb", True),
        (0, 1),
        problems=2,
        episodes=20,
        snapshots=2,
        rollout=30,
    )
    if task != "odor":
        recipe = replace(
            recipe, network=blueprint(4, 2, scales_rewards=True), task=Source(task), recorded_task=None, problems=1
        )
    whole, first = (Worker(recipe, create(recipe, tmp_path / name), 0) for name in "ab")
    for _ in range(7):
        first.update()
    saved, shared = first.shared.checkpoint() | first.checkpoint(), Shared(recipe, tmp_path / "c", create=True)
    shared.restore(saved)
    second = Worker(recipe, shared, 0)
    second.restore(saved)
    assert (finish(second).memory == finish(whole).memory).all() and shared.complete()


def test_a_dqn_checkpoint_goes_on_exactly():
    plan = learner.Recipe(ExternalTask(Source("CartPole-v1")), Architecture(), 200, 1e-3)
    whole, first, second = (learner.Learner(plan, [(0,), (1,)]) for _ in range(3))
    whole.run(200)
    first.run(77)
    second.restore(first.checkpoint())
    second.run(200)
    assert (second.online.parameters.values == whole.online.parameters.values).all()


def test_a_replay_of_truth_values_takes_a_byte_for_each_and_learns_the_same():
    pytest.importorskip("minatar")
    tasks = [ExternalTask(Source("MinAtar/Breakout-v1")) for _ in range(2)]
    tasks[1].has_binary_states = False
    small, large = (learner.Learner(learner.Recipe(task, MAZE, 40, 1e-3), [(0,), (1,)]) for task in tasks)
    large.run(20)
    small.restore(large.checkpoint())  # as an earlier release stored it
    for dqn in (small, large):
        dqn.run(20)
    assert 4 * small.replay.ring.states.nbytes == large.replay.ring.states.nbytes
    assert (small.parameters.values == large.parameters.values).all()


def test_unknown_names_are_refused():
    with pytest.raises(InputError, match="Did you mean: `CartPole`"):
        Source("CartPol-v1")


def test_record_layers_leaves_the_module_as_it_was():
    module, x = (
        nn.Sequential(nn.Linear(3, 4), nn.ReLU(inplace=True), nn.Dropout(), nn.GRUCell(4, 2)),
        np.random.default_rng(0).normal(size=(10, 3)),
    )
    found, first = record_layers(module, x, ["0", "2"], batch=4), module[0](torch.tensor(x).float()).detach().numpy()
    np.testing.assert_allclose(found["0"], first, atol=1e-6)
    np.testing.assert_allclose(found["2"], first.clip(0), atol=1e-6)
    assert module[2].training and not module[0]._forward_hooks
    with pytest.raises(InputError, match="It has 0, 1, 2, 3"):
        record_layers(module, x, "fc")
