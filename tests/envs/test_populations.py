"""Feedback, vectors as actions, vector environments, and other packages' tasks."""

import gymnasium as gym
import numpy as np
import pytest
from user_tasks import Vectorised

from repscope.envs.actions import Actions
from repscope.envs.answers import answers_in, check_answers
from repscope.envs.external import Environments
from repscope.envs.source import Source
from repscope.envs.vector import VectorEnvironments
from repscope.errors import InputError
from repscope.seeding import stream


def started(source, copies=0):
    generators = [stream(0), stream(1)]
    environments = VectorEnvironments(source, generators, copies) if copies else Environments(source, generators)
    environments.restart(range(len(environments.observations)))
    return environments


def test_scaled_actions_span_the_bounds_and_stay_within_them():
    actions = Actions("task", gym.spaces.Box(np.array([0, -np.inf, 1], "f4"), np.array([10, np.inf, np.inf], "f4")))
    scaled = np.array([[0.5, 3, -2], [-4, np.nan, 2]], "f4")
    assert actions.unscaled(scaled).tolist() == [[7.5, 3, 1], [0, 0, 2]]
    assert actions.scaled([7.5, 3, 2]).tolist() == [0.5, 3, 2]


@pytest.mark.parametrize("copies", [0, 3])
def test_feedback_is_the_last_action_and_reward_and_starts_at_zero(copies):
    environments = started(Source("vectorised", Vectorised, feedback=True), copies)
    for step in range(1, 12):
        cues, actions = environments.observations[:, :2].argmax(axis=1), np.full(len(environments.idle), step % 2)
        reached, rewards, terminal, ended = environments.step(actions)
        assert (rewards == (cues == actions)).all() and (ended == (step % 5 == 0)).all() and (terminal == ended).all()
        assert (reached[:, 2:] == np.column_stack([1 - actions, actions, rewards])).all()
        assert (environments.observations[:, 2:] == reached[:, 2:] * (step % 5 > 0)).all()
        assert (reached[:, :2].sum(axis=1) == 1).all() and not environments.idle.any()


def test_feedback_follows_an_image_past_the_convolutions():
    environments = started(source := Source("repscope/SimpleMaze-v0", feedback=True))
    plain = started(Source("repscope/SimpleMaze-v0"))
    (found, rewards, *_), (images, *_) = (each.step(np.array([1, 3])) for each in (environments, plain))
    assert (source.encoding.image, source.encoding.beside) == (images.shape[1:], 5)
    assert (found == np.column_stack([images.reshape(2, -1), np.eye(4)[[1, 3]], rewards])).all()


def test_a_vector_environment_gives_each_agent_what_its_own_would():
    environments, generator = started(Source("CartPole-v1"), 4), np.random.default_rng(0)
    alone = gym.make_vec("CartPole-v1", 4)
    alone.reset(seed=int(stream(1).integers(2**31)))
    was_over = np.zeros(4, bool)
    for actions in generator.integers(2, size=(100, 8)):
        reached, rewards, _, ended = (part[4:] for part in environments.step(actions))
        observations, expected, is_over, _, _ = alone.step(actions[4:])
        assert (reached == observations).all() and (rewards == expected).all()
        assert (environments.idle[4:] == was_over).all() and (ended == was_over | is_over).all()
        was_over = is_over


def test_the_time_limit_counts_steps_whatever_the_size_of_an_action():
    environments = started(Source("two", lambda: gym.make("Pendulum-v1"), time_limit=3))
    assert [environments.step(np.zeros((2, 1), "f4")).ended[0] for _ in range(6)] == [False, False, True] * 2


def test_answers_may_be_missing():
    found = answers_in(Source("vectorised", Vectorised), [1, None, -100, np.int64(0), np.array([1]), np.nan])
    np.testing.assert_equal(found.ravel(), [1, np.nan, np.nan, 0, 1, np.nan])


def test_minatar_works_by_its_id():
    pytest.importorskip("minatar")
    assert Source("MinAtar/Breakout-v1").shape == (10, 10, 4)
    with pytest.raises(InputError, match="Did you mean: `Breakout`"):
        Source("MinAtar/Breakuot-v1")


def test_neurogym_works_by_its_id_in_episodes_of_some_trials():
    pytest.importorskip("neurogym")
    check_answers(source := Source("PerceptualDecisionMaking-v0", options={"trials": 2}))
    environments, trials = started(source), 0
    while not environments.step(np.zeros(2, int)).ended[0]:
        trials += environments.step_infos[0]["new_trial"]
        assert environments.infos[0]["coh"] == environments.envs[0].unwrapped.trial["coh"]
    assert trials == 1 and environments.step_infos[0]["new_trial"]
