import json

import gymnasium
import numpy as np
import pyarrow as pa
import pytest

from repscope import analysis
from repscope.agents.trajectories import Decision, record_episodes
from repscope.analysis.readers.parquet import to_lists
from repscope.analysis.readers.steps import checked_visits, join_steps
from repscope.envs.source import Source
from repscope.ray_app.cli.measure_command import Columns, measure_file
from repscope.ray_app.storage.assembly import read_representation, representation_file, write_ensemble
from repscope.ray_app.storage.store import Store


def steps(episodes, offset=0):
    """Each episode is a list of (condition, time). The one unit counts the steps."""
    rows = [(episode, *step) for episode, found in enumerate(episodes) for step in found]
    episode, condition, time = zip(*rows, strict=True)
    core = to_lists(offset + np.arange(len(rows))[:, None])
    return pa.table({"episode": episode, "condition": condition, "time": np.array(time, float), "core": core})


FIRST = [[("a", 0), ("a", 1), (None, None), ("a", 0), ("a", 1), ("a", 2), ("b", 0)], [("b", 1), ("b", 2)]]
SECOND = [[("b", 0), ("b", 1), ("b", 2), ("a", 0), ("a", 1), ("a", 2), ("b", 0), ("a", 0), ("c", 0)]]


def test_a_trial_ends_with_its_episode_its_condition_or_its_clock():
    data = checked_visits(steps(FIRST), "core", "task")
    expected = [[0, 1, np.nan], [3, 4, 5], [6, np.nan, np.nan], [np.nan, 7, 8]]
    np.testing.assert_array_equal(data.x[..., 0], expected)
    assert data.condition.tolist() == list("aabb") and data.time.tolist() == [0, 1, 2]


def test_the_assembled_file_opens_to_what_the_study_analyses(tmp_path):
    joined = join_steps({4: steps(FIRST), 10: steps(SECOND, 100)}, "core", "gru")
    expected = [[103, 104, 105], [107, np.nan, np.nan], [100, 101, 102], [106, np.nan, np.nan]]
    np.testing.assert_array_equal(joined.by_seed()["10"].x[..., 0], expected)
    assert "never reached: c" in " ".join(joined.notes)
    write_ensemble(Store(tmp_path), "gru", "final-core", joined)
    studied, metadata = read_representation(Store(tmp_path), "gru", "final-core")
    assert metadata["seeds"] == [4, 10]
    for data in (studied, analysis.load(tmp_path / representation_file("gru", "final-core"))):
        np.testing.assert_equal(data.to_numpy(), joined.to_numpy())
        assert (data.units, data.notes) == (joined.units, joined.notes)


def test_steps_that_are_labelled_with_their_place_or_have_one_time_are_plain_visits():
    for episode in ([("a@0", 5), ("a@0", 6), ("a@1", 7)], [("a", 3), ("b", 4), ("a", 9)]):
        assert checked_visits(steps([episode]), "core", "task").x.shape == (3, 1)


@pytest.mark.parametrize(
    ("episode", "message"),
    [
        ([(condition, time) for time, condition in enumerate("aabbaabb")], "Count it from an event"),
        ([("a", 0), ("a", 1), ("b", None)], "others have none"),
    ],
)
def test_a_time_that_does_not_count_within_trials_is_refused(episode, message):
    with pytest.raises(analysis.InputError, match=message):
        checked_visits(steps([episode]), "core", "task")


class Timed(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 9, (1,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.seen()

    def step(self, action):
        self.count += 1
        observation, info = self.seen()
        return observation, 0.0, self.count == 3, False, info

    def seen(self):
        return np.float32([self.count]), {"condition": "a", "time": np.float32(self.count / 10)}


def test_a_step_has_the_time_of_the_observation_that_it_acts_on():
    def policy(observations, starting):
        return Decision(np.zeros(1, int), np.zeros((1, 1)), {})

    columns = record_episodes(Source("timed", Timed), policy, 1, [], 2, 100, 0)
    assert columns["time"].tolist() == [0, 0.1, 0.2] * 2


def test_measure_gives_one_answer_for_every_file_of_the_same_time_courses(tmp_path):
    x = np.random.default_rng(0).integers(0, 99, (12, 4, 6))
    data = analysis.Representations(x, list("aaaaaabbbbbb"), target=["x", "y"] * 6, subject="p")
    analysis.save(data, tmp_path / "a.parquet")
    np.savez(tmp_path / "a.npz", **data.to_numpy())
    data.to_pandas().to_csv(tmp_path / "wide.csv", index=False)
    data.to_pandas(long=True).to_csv(tmp_path / "long.csv", index=False)
    for name in ("a.parquet", "a.npz", "wide.csv", "long.csv"):
        found = json.loads(measure_file(tmp_path / name, Columns(None, None, [], [], False), {}, as_json=True))
        assert found == analysis.measure(data).to_dict(), name
