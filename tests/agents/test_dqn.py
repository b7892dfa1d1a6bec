import copy
from dataclasses import replace

import numpy as np
import plain_dqn
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from repscope.agents.dqn import losses
from repscope.agents.dqn.auxiliary import Auxiliary
from repscope.agents.dqn.decoder import _Transposed, grouped_transposed
from repscope.agents.dqn.experience import GridEnvironments, choose
from repscope.agents.dqn.grid_task import GridTask, eater_variants, maze_variants
from repscope.agents.dqn.learner import Learner, Network, Recipe
from repscope.agents.networks.architecture import EATER, MAZE
from repscope.agents.networks.layers import Mlp
from repscope.agents.networks.parameters import Parameters
from repscope.agents.networks.windows import Window
from repscope.envs.eater import eater
from repscope.envs.grid import move
from repscope.envs.maze import maze
from repscope.ray_app.study.bundles import load_config
from repscope.ray_app.study.learners.dqn import Dqn
from repscope.ray_app.study.reading import read_study
from repscope.ray_app.study.runs import Runs
from repscope.seeding import kernel_stream

WORLDS = {"maze": (maze(), MAZE, maze_variants()), "eater": (eater(), EATER, eater_variants())}
KEYS = [(0,), (1,), (2,)]


def recipe(world, variant="no-aux", general=False, **changes):
    grid, architecture, variants = WORLDS[world]
    return replace(Recipe(GridTask(grid, general), architecture, 1000, 1e-3, variants[variant]), **changes)


def as_torch(name, values):
    """One agent's parameter in torch.nn's layout."""
    if values.ndim == 4:
        return values.permute(0, 3, 1, 2) if name.startswith("decoder") else values.permute(3, 2, 0, 1)
    return values.T if name.endswith("weight") else values.flatten()


def twins(parameters, plain):
    """Each name with torch.nn's parameter, after copying agent 1's values in."""
    names = list(parameters.entries)
    decoding = [name for name in names if name.startswith("decoder.conv")]
    names = [name for name in names if name not in decoding] + decoding[2:] + decoding[:2]
    pairs = list(zip(names, plain.parameters(), strict=False))
    for name, twin in pairs:
        twin.data.copy_(as_torch(name, parameters.view(parameters.values, name)[1]))
    return pairs


def wandering_states(world, count):
    environments, generator, states = (
        GridEnvironments(world, np.array([kernel_stream(k) for k in range(3)])),
        np.random.default_rng(0),
        [],
    )
    for _ in range(20 * count):
        environments.last.actions[:] = generator.integers(4, size=(3, 1))
        environments.step()
        states.append(environments.last.next_states.copy())
    return np.hstack(states[::20])


@pytest.mark.parametrize("general", [False, True])
@pytest.mark.parametrize("world", WORLDS)
def test_trunks_equal_torch_nn_in_outputs_and_gradients(world, general):
    network, plain, grid = Network(recipe(world, general=general), 3), plain_dqn.trunk(world), WORLDS[world][0]
    parameters = network.parameters
    parameters.draw(KEYS)
    parameters.start_learning(0.0)
    pairs = twins(parameters, plain)
    states = np.hstack([wandering_states(grid, 60), np.tile(grid.open_cells, (3, 1))])  # every cell, the corners too
    found, expected = network.trunk(states), plain(torch.from_numpy(grid.images(states[1])))
    torch.testing.assert_close(found[1], expected, atol=2e-6, rtol=1e-5)
    pull = torch.randn(found.shape, generator=torch.manual_seed(0))
    found.backward(pull)
    expected.backward(pull[1])
    parameters.adam_step()
    for name, twin in pairs:
        ours = as_torch(name, parameters.view(parameters.gradients, name)[1])
        torch.testing.assert_close(ours, twin.grad, atol=1e-5 * twin.grad.abs().max(), rtol=0)


@given(st.integers(1, 9), st.integers(3, 9))
def test_the_grid_trunk_equals_the_general_one_on_any_map(rows, columns):
    cells = np.random.default_rng(rows * columns).choice(list("..#"), (rows, columns))
    cells[0, :2] = "G", "."
    world = maze("G", "\n".join(map("".join, cells)), must_reach=False)
    networks = [Network(replace(recipe("maze"), task=GridTask(world, general)), 3) for general in (False, True)]
    for network in networks:
        network.parameters.draw(KEYS)
        network.parameters.start_learning(0.0)
        network.trunk(np.tile(world.open_cells, (3, 1))).square().mean().backward()
        network.parameters.adam_step()
    torch.testing.assert_close(*(network.parameters.gradients for network in networks))
    torch.testing.assert_close(*(network.features(world.open_cells) for network in networks))


CASES = [(world, variant, False) for world, (_, _, variants) in WORLDS.items() for variant in variants]


@pytest.mark.parametrize(("world", "variant", "general"), [*CASES, ("maze", "next-agent-state", True)])
def test_whole_updates_equal_a_plain_single_seed(world, variant, general):
    check_updates(recipe(world, variant, general), world, plain_dqn.PlainNetwork(world, variant))


@pytest.mark.parametrize(("name", "ending"), [("relu-goals", "relu"), ("wide-goals", "wide"), ("fta-goals", "fta")])
def test_the_follow_ups_updates_equal_a_plain_single_seed(name, ending):
    config = load_config("follow-up", read_study("maze-follow-up", {"transfer.along": {}, "transfer.tasks": []}))
    check_updates(Dqn().recipe(Runs(config)[name]), "maze", plain_dqn.PlainNetwork("maze", "all-goals-short", ending))


def check_updates(plan, world, plain):
    learner = Learner(replace(plan, target_every=2, learning_rate=1e-4), KEYS)
    grid, parameters = WORLDS[world][0], learner.online.parameters
    pairs = twins(parameters, plain)
    assert len(pairs) == len(parameters.entries) == len(list(plain.parameters()))
    # A replay that is already full of varied transitions, with goals and fruit among them.
    ring, learner.steps = learner.replay.ring, 400
    ring.states[:, :400] = wandering_states(grid, 400)
    ring.states[:, :40] = [7 * 15 + 6, 1, grid.goal - 15 if world == "eater" else grid.goal + 1, 223] * 10
    ring.actions[:, :400] = np.random.default_rng(1).integers(4, size=(3, 400))
    for at in np.ndindex(3, 400):
        ring.next_states[at], ring.rewards[at], terminal = move(grid.rules, ring.states[at], int(ring.actions[at]))
        ring.continues[at] = not terminal
    optimiser = torch.optim.Adam(plain.parameters(), 1e-4)
    for step in range(4):
        target = copy.deepcopy(plain).requires_grad_(False) if step % 2 == 0 else target  # noqa: F821
        learner.run(1)
        states, actions, rewards, next_states, continues = (values[1] for values in learner.replay.batch)
        sample = grid.images(states), actions, rewards, grid.images(next_states), continues
        optimiser.zero_grad()
        plain.loss(target, *map(torch.from_numpy, sample)).backward()
        optimiser.step()
        for name, twin in pairs:
            gradient, value = (
                as_torch(name, parameters.view(own, name)[1]) for own in (parameters.gradients, parameters.values)
            )
            if step == 0:
                torch.testing.assert_close(gradient, twin.grad, atol=1e-4 * twin.grad.abs().max() + 1e-9, rtol=0)
            # Adam turns the rounding of a gradient near zero into a whole step, so a few elements may differ.
            assert ((value - twin).abs() > 2e-6).float().mean() < 0.01, name


def test_the_layers_for_other_devices_equal_the_kernels():
    network = Network(recipe("maze"), 3)
    network.parameters.draw(KEYS)
    x = torch.randn(3, 5, 32, generator=torch.manual_seed(0))
    torch.testing.assert_close(network.value.layer_by_layer(x)[-1], network.value(x))
    inputs = (
        torch.randn(2, 3, 8, 8, 16),
        torch.randn(2, 16, 4, 4, 3),
        torch.randn(2, 3),
        Window(16, 4, 2, 2),
        (15, 15, 3),
    )
    torch.testing.assert_close(grouped_transposed(*inputs), _Transposed.apply(*inputs), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("live", [0, 0.02, 0.3, 1])
def test_wide_layers_with_dead_units_equal_plain_pytorch(live):
    parameters, generator = Parameters(2), torch.manual_seed(0)
    mlp = Mlp(parameters, "wide", (7, 300, 270, 260, 5))
    parameters.allocate()
    parameters.draw(KEYS[:2])
    parameters.start_learning(0.0)
    for name in mlp.names[:-1]:
        bias = parameters.view(parameters.values, f"{name}.bias")
        bias.copy_(torch.where(torch.rand(bias.shape, generator=generator) < live, 0.2, -50))
    parameters.gradients.fill_(1)  # what an earlier update left must not survive in a dead unit's row
    x, pull = (torch.randn(2, 32, width, generator=generator).requires_grad_() for width in (7, 5))
    expected = x
    for name in mlp.names:
        expected = expected @ parameters[f"{name}.weight"] + parameters[f"{name}.bias"]
        expected = expected if name == mlp.names[-1] else expected.relu()
    gradients = torch.autograd.grad(expected, [x, *(parameters[name] for name in parameters.entries)], pull)
    (found := mlp(x)).backward(pull)
    torch.testing.assert_close(found, expected)
    ours = x.grad, *(parameters.view(parameters.gradients, name) for name in parameters.entries)
    torch.testing.assert_close(ours, gradients)


def test_a_new_loss_may_use_a_head_twice():
    class Smooth(Auxiliary):
        needs_next_features = True

        def __init__(self, setting):
            self.head = setting.head("smooth", 3)

        def loss(self, batch):
            return losses.squared_error(self.head(batch.features), 2 * self.head(batch.next_features))

    class Joined(Smooth):
        def loss(self, batch):
            now, later = self.head(torch.cat([batch.features, batch.next_features], dim=1)).chunk(2, dim=1)
            return losses.squared_error(now, 2 * later)

    learners = [Learner(replace(recipe("maze"), auxiliary=kind), KEYS) for kind in (Smooth, Joined)]
    for learner in learners:
        learner.run(1)
    torch.testing.assert_close(*(learner.online.parameters.gradients for learner in learners))


@pytest.mark.parametrize(("world", "freeze"), [("maze", False), ("eater", False), ("maze", True), ("eater", True)])
def test_grouping_and_checkpoints_change_nothing(world, freeze):
    plan = recipe(world, "no-aux" if freeze else "expert-xy", steps=700, replay=300)
    trunk = Learner(plan, KEYS).online.parameters.export("trunk")
    together = Learner(plan, KEYS, trunk, freeze)
    together.run(700)
    first, second = (Learner(plan, KEYS[2:], {k: v[2:] for k, v in trunk.items()}, freeze) for _ in range(2))
    first.run(333)
    second.restore(first.checkpoint())
    second.run(1000)
    assert (second.online.parameters.values[0] == together.online.parameters.values[2]).all()
    assert (second.curve[0] == together.curve[2]).all() and together.curve[..., 1].sum() >= 3


@pytest.mark.parametrize("world", WORLDS)
def test_a_frozen_trunk_trains_the_head_as_plain_pytorch_does(world):
    plan, grid = recipe(world), WORLDS[world][0]
    source, plain = Learner(plan, [(7,), (8,), (9,)]).online.parameters, plain_dqn.PlainNetwork(world, "no-aux")
    frozen, thawed = (Learner(plan, KEYS, source.export("trunk"), freeze) for freeze in (True, False))
    twins(thawed.online.parameters, plain)
    for learner in (frozen, thawed):
        learner.run(1)
    states, actions, rewards, next_states, continues = (values[1] for values in thawed.replay.batch)
    sample = grid.images(states), actions, rewards, grid.images(next_states), continues
    plain.loss(copy.deepcopy(plain), *map(torch.from_numpy, sample)).backward()
    own = frozen.online.parameters
    assert not any(name.startswith("trunk") for name in own.entries)
    torch.testing.assert_close(own.view(own.gradients, "value.0.weight")[1].T, plain.value[0].weight.grad)


def test_a_time_out_still_bootstraps():
    world = replace(maze("G", "..#G", time_limit=3, must_reach=False), step_reward=1.0)  # reward 1 for ever
    learner = Learner(
        replace(recipe("maze"), task=GridTask(world), steps=4000, discount=0.9, target_every=32), KEYS[:1]
    )
    learner.run(4000)
    values = learner.online.value(learner.online.features(np.array([0, 1])))
    np.testing.assert_allclose(values.detach(), 1 / (1 - 0.9), rtol=0.02)
    assert learner.curve.any() and (learner.curve[..., 0] == 3 * learner.curve[..., 1]).all()


def test_a_diverged_seed_harms_no_other():
    clean, broken = (Learner(recipe("maze"), KEYS) for _ in range(2))
    broken.online.parameters.values[1, 5] = torch.nan
    for learner in (clean, broken):
        learner.run(200)
    assert broken.parameters.diverged().tolist() == [False, True, False]
    assert (broken.online.parameters.values[::2] == clean.online.parameters.values[::2]).all()


def test_epsilon_greedy_with_random_ties():
    values, actions = np.tile(np.float32([1, 0, 1, 1]), (8000, 1, 1)), np.zeros((8000, 1), np.int64)
    choose(values, 0.2, np.random.default_rng(0).integers(2**63, size=(8000, 1), dtype="u8"), actions)
    expected = 8000 * (0.05 + np.array([1, 0, 1, 1]) * 0.8 / 3)
    assert chisquare(np.bincount(actions[:, 0]), expected).pvalue > 0.001


def test_replay_is_small_and_holds_the_latest_steps():
    big = Learner(recipe("eater", steps=10**6, replay=100_000), KEYS[:1])
    assert sum(values.nbytes for values in big.replay.ring) < 3e6
    small = Learner(recipe("maze", replay=50), KEYS[:1])
    small.run(75)
    ring = small.replay.ring
    assert (np.roll(ring.states[0], -25)[1:] == np.roll(ring.next_states[0], -25)[:-1]).all()
    assert ring.next_states[0, 24] == small.environments.states[0, 0]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.parametrize(("world", "variant"), [case[:2] for case in CASES])
def test_a_gpu_gives_the_gradients_of_the_cpu_and_resumes(world, variant, freeze):
    plan = recipe(world, "no-aux" if freeze else variant, general=True, learning_rate=0.0, epsilon=1.0)
    trunk = Learner(plan, KEYS).weights()
    on_cpu, first, second = (Learner(plan, KEYS, trunk, freeze, device) for device in ("cpu", "cuda", "cuda"))
    on_cpu.run(6)
    first.run(3)
    second.restore(first.checkpoint())
    second.run(3)
    expected = on_cpu.parameters.means
    assert (second.parameters.means.cpu() - expected).norm() < 0.01 * expected.norm()
