"""Studies of tasks that keep state, show codes, go wrong, or let agents miss conditions."""

import math
import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import user_tasks
from servers import wait_until
from task_runs import LEARNERS, jobs_of, recorded, study_of, train_and_record

from repscope.analysis.reach import comparable
from repscope.errors import InputError
from repscope.ray_app.cluster import messages
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.learners.networks import convolutions_of


@pytest.fixture
def registered(request):
    """Registers a factory, and returns its id."""

    def register(factory):
        gym.register("Mine-v0", lambda: factory())
        request.addfinalizer(lambda: gym.registry.pop("Mine-v0"))
        return "Mine-v0"

    return register


@pytest.mark.parametrize("learner", LEARNERS)
def test_recording_meets_the_task_where_training_left_it(tmp_path, learner):
    env = {"name": "task:Reversal", "options": {"block": 320}}  # later than the check before training can see
    steps = train_and_record(*study_of(tmp_path, learner, env))
    for snapshot, first in (("untrained", 0), ("final", 450)):
        assert steps[snapshot].condition.astype(int).tolist() == 2 * list(range(first, first + 100))


def test_an_a3c_agents_task_stops_when_its_training_does_whatever_its_group(tmp_path):
    env = {"name": "task:Reversal", "options": {"longest": 9}}
    study, store = study_of(tmp_path, "a3c", env, seeds=3, episodes=100)
    together, apart = train_and_record(study, store), train_and_record(study, Store(tmp_path / "apart"), teams=3)
    assert together["final"].condition.dropna().tolist() == apart["final"].condition.dropna().tolist()
    assert together["final"].groupby("seed").condition.first().astype(int).between(100, 110).all()


def test_every_a3c_worker_resumes_its_own_tasks_and_the_busiest_is_recorded(tmp_path):
    study, store = study_of(tmp_path, "a3c", "task:Reversal", workers=2)
    job = replace(next(jobs_of(study, store)), checkpoint_seconds=0)
    token = job.create()
    sessions = [job.join(token, number) for number in (0, 1)]
    for number in (1, 1, 1, 0, 1):  # a rollout of ten episodes each
        sessions[number].work(0, True)
    token = job.create()
    sessions = [job.join(token, number) for number in (0, 1)]
    assert [session.worker.rollouts.environments.envs[0].episode for session in sessions] == [10, 40]
    assert [sessions[number].work(math.inf, True)[1] for number in (1, 0)] == [True, False]
    sessions[1].save()
    assert recorded(study.runs.trained()[0], store).condition[0] == "450"  # worker 1 ran 40, and then the last 410
    assert not list(tmp_path.glob("out/checkpoints/*/*/resume*"))


class Corner(gym.Env):
    """Name the corner that is marked in a grid of small codes, or the opposite one if told to."""

    action_space = gym.spaces.Discrete(4)
    observation_space = gym.spaces.Dict(image=gym.spaces.Box(0, 255, (5, 5, 3), np.uint8), flip=gym.spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.corner, self.flip = self.np_random.integers([4, 2])
        self.shown = {"image": np.ones((5, 5, 3), np.uint8), "flip": self.flip}
        self.shown["image"][4 * (self.corner // 2), 4 * (self.corner % 2)] = 8, 5, 0
        return self.shown, {}

    def step(self, action):
        return self.shown, float(action == self.corner ^ 3 * self.flip), True, False, {}


@pytest.mark.parametrize(
    ("learner", "train"),
    [("a3c", {"episodes": 8000, "rollout": 20, "entropy_weight": 0.1}), ("dqn", {"steps": 1000, "epsilon": 0.5})],
)
def test_an_image_of_codes_and_what_lies_beside_it_are_both_learned(tmp_path, registered, learner, train):
    study, store = study_of(tmp_path, learner, registered(Corner), seeds=1, learning_rate=0.003, **train)
    assert convolutions_of(study.runs["agent"]) and train_and_record(study, store)["final"].reward.mean() == 1


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(("what", "returned"), [("reward", ([0, 0], np.nan)), ("observation", ([0, np.nan], 0))])
def test_nan_from_a_task_is_not_called_divergence(tmp_path, registered, learner, what, returned):
    env = registered(lambda: user_tasks.Shows(step_gives=lambda: (*returned, False, False, {}), since=2503))
    study, store = study_of(tmp_path, learner, env, 1, **({"steps": 2600} if learner == "dqn" else {}))
    with pytest.raises(InputError, match=f"Mine-v0 gave NaN or infinity in its {what}, at step 3 of episode 251"):
        train_and_record(study, store)


def test_a_workers_message_reaches_the_terminal_once(tmp_path, monkeypatch):
    printed, store = [], Store(tmp_path)
    monkeypatch.setattr(messages.console, "print", printed.append)
    on_worker = pickle.loads(pickle.dumps(messages.Messenger(store)))
    with messages.relaying(store):
        on_worker("stuck")
        on_worker("stuck")
        wait_until(lambda: printed)
    assert printed == ["stuck"] and not list(tmp_path.glob(".messages/*"))


@pytest.mark.parametrize(
    ("reached", "kept"),
    [
        (["abcd", "abc", "abcd"], [0, 1, 2]),
        (["wxyz", "abcd", "", "ab", "abcd"], [1, 4]),
        (["ab", "ab"], [0, 1]),
        (["", ""], []),
    ],
)
def test_agents_are_left_out_only_where_too_few_conditions_would_remain(reached, kept):
    assert comparable(dict(enumerate(map(set, reached)))) == kept
