from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from repscope.agents.a3c.losses import actor_critic_loss
from repscope.agents.a3c.shared import Recipe
from repscope.agents.a3c.worker import Worker, create
from repscope.agents.actors.network import Blueprint
from repscope.agents.actors.returns import lambda_returns
from repscope.agents.networks.architecture import Architecture
from repscope.agents.networks.dense import dense
from repscope.agents.networks.encoder import Sight
from repscope.envs.odor import OdorSequenceEnv, odor_task, trials
from repscope.ray_app.papers.odor.visits import conditions_right
from repscope.seeding import stream

SHORT = "aabb"  # an episode of 24 trials, so that a rollout crosses several


def recipe(core="gru", width=32, order=SHORT, **changes):
    network = Blueprint(Architecture((), (40, 24), width, core=core), Sight((85,)), 3)
    return replace(Recipe(network, odor_task(order), odor_task(order, True), (0, 1), snapshots=2), **changes)


def trained(recipe, path, workers=1):
    shared = create(recipe, path)
    team = [Worker(recipe, shared, number) for number in range(workers)]
    while sum(worker.update() for worker in team):
        pass
    return shared


class PlainAgent(nn.Module):
    """The same network from torch.nn's layers."""

    def __init__(self, network, parameters):
        super().__init__()
        self.kind, width = network.architecture.core, network.architecture.features
        self.encoder = nn.Sequential(nn.Linear(85, 40), nn.ReLU(), nn.Linear(40, 24), nn.ReLU())
        cells = {"gru": nn.GRUCell, "lstm": nn.LSTMCell, "rnn": nn.RNNCell, "feed-forward": nn.Linear}
        self.core, self.heads = cells[self.kind](24, width), nn.Linear(width, 4)
        layers = {"encoder0": self.encoder[0], "encoder1": self.encoder[2], "heads": self.heads, "drive": self.core}
        self.twins = {}
        for name, values in parameters.items():
            layer, part = name.split(".")
            if layer in ("drive", "recurrent") and self.kind != "feed-forward":
                self.twins[name] = getattr(self.core, f"{part}_{'ih' if layer == 'drive' else 'hh'}")
            else:
                self.twins[name] = getattr(layers[layer], part)
            self.twins[name].data = torch.tensor(values.T.reshape(self.twins[name].shape))

    def forward(self, observation, state):
        x = self.encoder(torch.from_numpy(observation))
        state = self.core(x).relu() if self.kind == "feed-forward" else self.core(x, state)
        hidden = state[0] if self.kind == "lstm" else state
        return self.heads(hidden), hidden, state


@pytest.mark.parametrize(("core", "width"), [("gru", 32), ("gru", 5), ("lstm", 20), ("rnn", 16), ("feed-forward", 32)])
def test_whole_updates_equal_plain_pytorch_on_the_gymnasium_env(tmp_path, core, width):
    plan = recipe(core, width, rollout=50)
    shared = create(plan, tmp_path / "shared")
    agent = PlainAgent(plan.network, {name: values[1] for name, values in shared.parameters.items()})
    worker = Worker(plan, shared, 0)

    env, state = OdorSequenceEnv("A", SHORT, always_odor=True), None
    observation, features, ended = env.reset()[0], [], False
    while not ended:
        out, hidden, state = agent(observation, state)
        features += [hidden.detach().numpy()] if observation[0] == 0 else []
        observation, _, ended, _, _ = env.step(int(out[:3].argmax()))
    np.testing.assert_allclose(shared.features[1, 0, 0], features, atol=2e-6)

    optimiser = torch.optim.Adam(agent.parameters(), 1e-3, betas=(0.0, 0.9))  # bias-corrected RMSProp
    env, state, draws = OdorSequenceEnv("A", SHORT), None, stream(1, "actions", 0)
    observation = env.reset()[0]
    for _ in range(3):
        steps = []
        for draw in draws.random(50):
            out, _, state = agent(observation, state)
            policy = torch.distributions.Categorical(logits=out[:3])
            action = (policy.probs.cumsum(0)[:-1] <= draw).sum()
            observation, reward, ended, _, _ = env.step(int(action))
            steps.append((policy.log_prob(action), policy.entropy(), out[3], reward, ended))
            state = None if ended else state
        following, error, loss = agent(observation, state)[0][3].item(), 0, 0
        for log_probability, entropy, value, reward, ended in reversed(steps):
            error = reward - value.item() + (0 if ended else 0.5 * (following + 0.9 * error))
            loss += -log_probability * error + (value.item() + error - value) ** 2 - 0.3 * entropy
            following = value.item()
        optimiser.zero_grad()
        (loss / 50).backward()
        optimiser.step()
        if state is not None:
            state = tuple(part.detach() for part in state) if core == "lstm" else state.detach()
        worker.update()

    for name, twin in agent.twins.items():
        squares = optimiser.state[twin]["exp_avg_sq"].numpy().T  # these hold the gradients' sizes
        np.testing.assert_allclose(shared.squares[name][1].reshape(squares.shape), squares, rtol=2e-3, atol=1e-11)
        np.testing.assert_allclose(
            shared.parameters[name][1].reshape(squares.shape), twin.detach().numpy().T, atol=3e-5
        )


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 50), st.booleans())
def test_dense_equals_torch(rows, inputs, outputs, relu):
    torch.manual_seed(rows)
    shapes = (2, rows, inputs), (2, inputs, outputs), (2, 1, outputs)
    x, weight, bias = tensors = [torch.randn(shape, requires_grad=True) for shape in shapes]
    expected, pull = x @ weight + bias, torch.randn(2, rows, outputs)
    expected, found = expected.relu() if relu else expected, dense(x, weight, bias, relu)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(out, tensors, pull) for out in (found, expected)))


def test_returns_by_hand():
    rewards, next_values = np.array([[1.0, 2.0, 3.0]]), np.array([[10.0, 20.0, 30.0]])
    assert lambda_returns(rewards, next_values, np.zeros((1, 3), bool), 0.5, 0.5).tolist() == [[6.375, 11.5, 18]]
    cut = np.array([[False, True, False]])  # a time-out: the return stops there, but still rests on the value
    assert lambda_returns(rewards, next_values, cut, 0.5, 0.5).tolist() == [[6.5, 12, 18]]


def test_loss_by_hand():
    one = torch.ones(1, 1)
    loss = actor_critic_loss(torch.zeros(1, 2, 1), one, one.long(), 3 * one, critic_weight=0.5, entropy_weight=0.3)
    assert loss.item() == pytest.approx(2 * np.log(2) + 0.5 * 4 - 0.3 * np.log(2))


def test_one_worker_is_reproducible_however_the_seeds_are_grouped(tmp_path):
    plan = recipe(problems=2, episodes=12)
    together, alone = (trained(replace(plan, seeds=seeds), tmp_path / str(seeds)) for seeds in ((0, 1, 2), (2,)))
    assert together.complete() and (together.episodes[..., 2:4] == 0).all()
    assert (together.features[2] == alone.features[0]).all() and (together.episodes[2] == alone.episodes[0]).all()
    assert not (together.features[1] == alone.features[0]).all()


def test_workers_share_the_budget_and_log_staleness(tmp_path):
    shared = trained(recipe(episodes=40), tmp_path / "shared", workers=3)
    returns, steps, staleness, _, worker = shared.episodes[0, 0].T
    assert shared.complete() and set(worker) == {0, 1, 2} and np.median(staleness) == 2
    assert ((steps >= 24) & (steps <= 48) & (returns >= -24) & (returns <= 12)).all()


def test_a_diverged_seed_fails_alone(tmp_path):
    plan = recipe(seeds=tuple(range(8)), episodes=10)
    clean, shared = trained(plan, tmp_path / "clean"), create(plan, tmp_path / "broken")
    shared.parameters["encoder1.weight"][3] = np.inf
    worker = Worker(plan, shared, 0)
    while worker.update():
        pass
    assert shared.failed.tolist() == [seed == 3 for seed in range(8)] and shared.complete()
    assert (shared.features[~shared.failed] == clean.features[~shared.failed]).all()


def test_conditions_right_by_hand():
    rewards = np.array([float(trial.rewarded) for trial in trials(SHORT * 2)])
    assert conditions_right(rewards, SHORT * 2) == 24
    rewards[0] = 0  # the well was right, but the light before it was failed
    assert conditions_right(rewards, SHORT * 2) == 23
