"""PPO and supervised training."""

from copy import deepcopy
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from plain_actor import PlainActor
from torch.distributions import Categorical, Independent, Normal

from repscope.agents.actors.greedy import greedy_policy
from repscope.agents.actors.minibatches import Learner, Recipe
from repscope.agents.actors.network import AuxiliaryLoss, Blueprint
from repscope.agents.actors.ppo import Ppo
from repscope.agents.actors.returns import RewardScale
from repscope.agents.actors.supervised import Supervision
from repscope.agents.dqn.auxiliary import Auxiliary, NextAgentState
from repscope.agents.networks.architecture import Architecture
from repscope.agents.networks.encoder import Sight
from repscope.agents.trajectories import record_episodes
from repscope.envs.source import Source

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
KEYS = [(0,), (1,), (2,)]


class Recall(gym.Env):
    """See a sign, and give it two steps later. Only then is there an answer."""

    observation_space = gym.spaces.Box(-1, 1, (2,))

    def __init__(self, continuous=False):
        self.continuous = continuous
        self.action_space = gym.spaces.Box(10, 20, (2,)) if continuous else gym.spaces.Discrete(2, start=3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return np.array([2 * self.cue - 1, 0], "f4"), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        right = np.array([12 + 6 * self.cue, 15]) if self.continuous else 3 + self.cue
        is_over = self.time == 3
        reward = float(is_over and np.abs(action - right).max() < 0.5)
        return np.array([0, self.time == 2], "f4"), reward, is_over, False, {"gt": right} if is_over else {}


def recipe(source, objective, core="gru", **changes):
    architecture = Architecture((), (9,), 16, core=core, activation="tanh", leak=0.5, noise=0.1 * (core == "leaky-rnn"))
    continuous, critic = source.action_space.are_continuous, isinstance(objective, Ppo)
    network = Blueprint(architecture, Sight.of(source.encoding), source.actions, continuous, critic, critic)
    return replace(Recipe(network, source, objective, 10_000, 0.003, 48, 3, 20, 4, 2, discount=0.9), **changes)


def plain_rollout(plain, rollouts, rows, states):
    """Walks each copy's steps again. Returns lists of each step's state before, outputs, and next value."""
    steps = []
    for copy, row in enumerate(rows):
        for t in range(rollouts.steps):
            before = states[copy]
            out, _, states[copy] = plain(torch.from_numpy(rollouts.seen[row, t][None]), before)
            following = plain(torch.from_numpy(rollouts.reached[row, t][None]), states[copy])[0][0, -1]
            steps.append((before, out[0], 0 if rollouts.terminal[row, t] else following.item()))
            states[copy] = None if rollouts.ended[row, t] else states[copy]
    return zip(*steps, strict=True)


def follow(learner, loss_of, targets_of):
    """Three rollouts of agent 1, with each update made again in plain PyTorch."""
    plan, rollouts = learner.recipe, learner.rollouts
    plain = PlainActor(plan.network, {name: values[1] for name, values in learner.weights().items()})
    optimiser, states, rows = torch.optim.Adam(plain.parameters(), 0.003), [None, None], [2, 3]
    rollouts.reached, window, first = np.zeros_like(rollouts.seen), plan.window_steps, learner.weights()
    for _ in range(3):
        rollouts.collect()
        order = deepcopy(learner.generators[1])
        with torch.no_grad():
            starts, outputs, next_values = plain_rollout(plain, rollouts, rows, states)
            targets = targets_of(plain, torch.stack(outputs), next_values)
        seen, ended = torch.from_numpy(np.concatenate(rollouts.seen[rows])), np.concatenate(rollouts.ended[rows])
        for _ in range(plan.epochs):
            for windows in torch.from_numpy(order.permutation(48 // window)).split(20 // window):
                picked, outputs = [], []
                for start in (window * windows).tolist():
                    state = starts[start]
                    for step in range(start, start + window):
                        out, _, state = plain(seen[step][None], state)
                        state = None if ended[step] else state
                        picked.append(step)
                        outputs.append(out[0])
                optimiser.zero_grad()
                loss_of(plain, torch.stack(outputs), *(column[picked] for column in targets)).backward()
                torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
                optimiser.step()
        learner.learn(plan.objective.targets(rollouts, learner.scale))
    for name, twin in plain.twins.items():
        if twin.grad is not None:
            assert np.abs(learner.weights()[name][1] - first[name][1]).max() > 0.003
            np.testing.assert_allclose(learner.weights()[name][1], plain.as_stored(name, twin), atol=1e-4, err_msg=name)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("task", "core"),
    [("CartPole-v1", "feed-forward"), ("CartPole-v1", "lstm"), ("Pendulum-v1", "gru"), ("Pendulum-v1", "feed-forward")],
)
def test_ppo_equals_plain_pytorch_over_several_epochs(task, core, device):
    learner = Learner(recipe(Source(task, time_limit=17), Ppo(0.05, 0.8, 0.5, 0.02), core), KEYS, device=device)
    rollouts, sums, squares, largest, clipped = learner.rollouts, [0, 0], [], [0], []

    def policy(plain, outputs):
        if task == "Pendulum-v1":
            return Independent(Normal(outputs[:, :-1], plain.log_spread.exp()), 1)
        return Categorical(logits=outputs[:, :-1])

    def targets_of(plain, outputs, next_values):
        rewards, ended = rollouts.rewards[2:4].ravel(), rollouts.ended[2:4].ravel()
        for step, reward in enumerate(rewards.tolist()):
            sums[step // 24] = 0.9 * sums[step // 24] + reward
            squares.append(sums[step // 24] ** 2)
            largest.append(abs(reward))
            sums[step // 24] *= not ended[step]
        unit, advantages, later = max(np.mean(squares) ** 0.5, *largest), torch.zeros(48), 0
        for step in reversed(range(48)):
            later *= not (ended[step] or step % 24 == 23)
            later = rewards[step] / unit + 0.9 * next_values[step] - outputs[step, -1].item() + 0.9 * 0.8 * later
            advantages[step] = float(later)
        actions = torch.from_numpy(np.concatenate(rollouts.actions[2:4]))
        return actions, policy(plain, outputs).log_prob(actions), advantages, advantages + outputs[:, -1]

    def loss_of(plain, outputs, actions, before, advantages, returns):
        now, advantages = policy(plain, outputs), (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        ratios = (now.log_prob(actions) - before).exp()
        clipped.append(((ratios - 1).abs() > 0.05).any())
        surrogate = torch.minimum(ratios * advantages, ratios.clamp(0.95, 1.05) * advantages).mean()
        return -surrogate + 0.5 * (outputs[:, -1] - returns).square().mean() - 0.02 * now.entropy().mean()

    follow(learner, loss_of, targets_of)
    assert any(clipped)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("continuous", [False, True])
def test_supervised_training_equals_plain_pytorch_over_several_epochs(continuous, device):
    learner = Learner(recipe(Source("recall", Recall, {"continuous": continuous}), Supervision()), KEYS, device=device)

    def targets_of(plain, outputs, next_values):
        cues = torch.from_numpy(np.concatenate(learner.rollouts.seen[2:4])[::3, 0]).repeat_interleave(3)
        return torch.arange(48) % 3 == 2, torch.stack([0.6 * cues, 0 * cues], dim=1) if continuous else (
            cues > 0
        ).long()

    def loss_of(plain, outputs, has_answer, answers):
        loss = torch.nn.functional.mse_loss if continuous else torch.nn.functional.cross_entropy
        return loss(outputs[has_answer], answers[has_answer])

    follow(learner, loss_of, targets_of)


@pytest.mark.parametrize(("objective", "continuous"), [(Ppo(), False), (Supervision(), False), (Supervision(), True)])
def test_a_memory_is_learned(objective, continuous):
    source = Source("recall", Recall, {"continuous": continuous})
    learner = Learner(plan := recipe(source, objective, rollout=96, batch=48, window=12, learning_rate=0.01), KEYS)
    learner.run(2000)
    steps = record_episodes(
        source, greedy_policy(plan.network, learner.weights(), source.action_space), 3, [], 10, 99, 0
    )
    assert steps["reward"].sum() == 30 and ("values" in steps) == isinstance(objective, Ppo)


CASES = {
    "vectors as actions": lambda: recipe(Source("Pendulum-v1", time_limit=17, feedback=True), Ppo()),
    "a vector environment": lambda: recipe(Source("CartPole-v1", feedback=True), Ppo(), "lstm", through_vector=True),
    "passes in one kernel": lambda: recipe(Source("CartPole-v1"), Ppo(), "feed-forward", copies=1),
    "noise": lambda: recipe(Source("recall", Recall), Supervision(), "leaky-rnn"),
}


@pytest.mark.parametrize("case", CASES)
def test_neither_a_checkpoint_nor_the_group_changes_the_result(case):
    plan = replace(CASES[case](), steps=300)
    whole, first, second, alone = (Learner(plan, keys) for keys in (KEYS, KEYS, KEYS, KEYS[2:]))
    first.run(100)
    second.restore(first.checkpoint())
    for learner in (whole, second, alone):
        learner.run(300)
    assert whole.curve.any() and (second.curve == whole.curve).all()
    assert (second.parameters.values == whole.parameters.values).all()
    assert (alone.parameters.values[0] == whole.parameters.values[2]).all()


@pytest.mark.parametrize(
    ("task", "objective", "core", "width"),
    [
        ("CartPole-v1", Ppo(), "gru", 32),
        ("CartPole-v1", Ppo(), "feed-forward", 70),
        ("Pendulum-v1", Ppo(), "lstm", 5),
        ("recall", Supervision(), "leaky-rnn", 20),
    ],
)
def test_agents_stepped_one_by_one_equal_those_stepped_together(task, objective, core, width):
    source = Source(task, Recall if task == "recall" else None, time_limit=17, feedback=True)
    plan = recipe(source, objective, core, copies=1)
    architecture = replace(plan.network.architecture, features=width, activation="relu" if core == "gru" else "tanh")
    apart, together = (
        Learner(replace(plan, network=replace(plan.network, architecture=architecture)), KEYS) for _ in "ab"
    )
    assert apart.rollouts._one_by_one
    together.rollouts._one_by_one = None
    for learner in (apart, together):
        learner.run(150)
    np.testing.assert_equal(apart.checkpoint(), together.checkpoint())


@pytest.mark.parametrize("freeze", [False, True])
def test_a_pass_in_one_kernel_equals_one_through_autograd(freeze):
    class ThroughAutograd(Ppo):
        def pass_at_once(self, *_):
            return False

    plan = recipe(Source("Pendulum-v1"), Ppo(), "feed-forward", learning_rate=[0.001, 0.003, 0.0])
    trunk = Learner(plan, KEYS[::-1]).weights()
    quick, plain = (Learner(replace(plan, objective=kind()), KEYS, trunk, freeze) for kind in (Ppo, ThroughAutograd))
    for learner in (quick, plain):
        learner.run(90)
    torch.testing.assert_close(quick.parameters.learning_state(), plain.parameters.learning_state(), atol=2e-5, rtol=0)
    assert (quick.weights()["drive.weight"] == trunk["drive.weight"]).all() == freeze


def test_the_first_epoch_meets_the_policy_that_acted():
    learner = Learner(CASES["noise"](), KEYS)
    learner.run(100)
    learner.rollouts.collect()
    features, _ = learner.rollouts.revisit(np.arange(144).reshape(3, 2, 24).mT.reshape(3, 48), 2, 0)
    again = learner.network.outputs(features).detach().numpy().reshape(3, 2, 24, 2).transpose(0, 3, 2, 1)
    np.testing.assert_allclose(again.reshape(6, 24, 2), learner.rollouts.outputs, atol=1e-5)
    assert learner.rollouts.noise.std() == pytest.approx(0.2, rel=0.05)


def test_the_steps_that_a_vector_environment_spends_on_resets_count_for_nothing():
    plan = recipe(Source("CartPole-v1"), Ppo(), "feed-forward", through_vector=True, rollout=400)
    plain, spoiled = Learner(plan, KEYS), Learner(plan, KEYS)
    for learner in (plain, spoiled):
        learner.rollouts.collect()
    idle = spoiled.rollouts.idle
    assert (idle[:, 1:] == (spoiled.rollouts.ended & ~idle)[:, :-1]).all() and idle.sum() > 20
    spoiled.rollouts.actions[idle] ^= 1
    spoiled.rollouts.seen[idle] += 1
    for learner in (plain, spoiled):
        learner.learn(plan.objective.targets(learner.rollouts, learner.scale))
    assert (plain.parameters.values == spoiled.parameters.values).all()
    plain._count_returns()
    assert plain.curve[..., 1].sum() - idle.sum() in range(7)
    assert plain.curve[..., 0].sum() + plain.earned.sum() == (~idle).sum()


@pytest.mark.parametrize("case", ["vectors as actions", "passes in one kernel"])
def test_a_diverged_agent_fails_alone_and_the_task_is_not_blamed(case):
    clean, broken = (Learner(CASES[case](), KEYS) for _ in range(2))
    broken.parameters.values[1] = torch.nan
    for learner in (clean, broken):
        learner.run(100)
    assert broken.parameters.diverged().tolist() == [False, True, False]
    assert (broken.parameters.values[::2] == clean.parameters.values[::2]).all()


def test_reward_units_by_hand():
    sizes, scale = np.zeros((3, 1, 3), "f4"), RewardScale(3, 0.5)
    rewards, ended = np.array([[4, 4, 4], [0, 0, 9], [0, 0, 0]], "f4"), np.array([[False, True, False]] * 3)
    unit = ((16 + 36 + 16) / 3) ** 0.5
    found = scale.scaled(sizes, rewards, ended, np.ones(3, bool))
    np.testing.assert_allclose(found, [[4 / unit] * 3, [0, 0, 1], [0, 0, 0]], rtol=1e-6)


def test_an_auxiliary_loss_gets_true_transitions_and_its_weight():
    batches = []

    class Spy(Auxiliary):
        needs_next_features = True

        def loss(self, batch):
            batches.append(batch)
            return batch.features.sum()

    plan = recipe(Source("recall", Recall), Ppo())
    learner = Learner(replace(plan, network=replace(plan.network, auxiliary=AuxiliaryLoss(Spy, 0.25))), KEYS)
    learner.rollouts.collect()
    features, loss = learner.rollouts.revisit(np.arange(144).reshape(3, 48)[:, :24], 1, 0)
    (batch,) = batches
    assert loss == 0.25 * features.sum() and batch.continues[0].tolist() == [1, 1, 0] * 8
    goes_on = batch.continues[:, :-1] > 0
    torch.testing.assert_close(batch.next_features[:, :-1][goes_on], batch.features[:, 1:][goes_on])

    def trunk_after(weight):
        network = replace(plan.network, auxiliary=weight if weight is None else AuxiliaryLoss(NextAgentState, weight))
        (trained := Learner(replace(plan, network=network, epochs=1, batch=48), KEYS)).run(1)
        return trained.weights()["drive.weight"]

    assert np.allclose(trunk_after(None), trunk_after(0.0), atol=1e-6) and not np.allclose(
        trunk_after(0.0), trunk_after(1.0)
    )
