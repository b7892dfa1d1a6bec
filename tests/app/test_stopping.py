"""Agents that stop learning once they are good enough."""

import numpy as np
import pytest
from chains import SMALL_MAZE, curves, weights
from task_runs import trained

from repscope.agents.dqn.grid_task import GridTask
from repscope.agents.dqn.learner import Learner, Recipe
from repscope.agents.networks.architecture import MAZE
from repscope.agents.stopping import Rule
from repscope.envs.maze import maze
from repscope.errors import InputError

KEYS = [(seed,) for seed in range(4)]


def small(rule):
    return Recipe(GridTask(maze("G", "....\n.##.\n...G", 6)), MAZE, 1500, 0.002, stop=rule)


def test_each_agent_keeps_the_weights_of_the_first_check_that_it_passes():
    free, expected, returns = Learner(small(None), KEYS), {}, [[] for _ in KEYS]
    for step in range(1, 1501):
        free.run(1)
        for agent in np.flatnonzero(free.environments.ended):
            returns[agent].append(free.environments.last.rewards[agent, 0])
        for agent, own in enumerate(returns):
            if step % 50 == 0 and own[-12:] == [1] * 12:
                expected.setdefault(agent, (step, free.parameters.values[agent].clone()))
    assert len({step for step, _ in expected.values()}) > 1
    (stopping := Learner(small(Rule(1, 12, 50)), KEYS)).run(1500)
    for agent in range(len(KEYS)):
        step, values = expected.get(agent, (np.nan, free.parameters.values[agent]))
        np.testing.assert_equal(stopping.stopping.stopped_at[agent], step)
        assert (stopping.parameters.values[agent] == values).all()


def test_neighbours_and_checkpoints_change_nothing():
    (together := Learner(small(Rule(1, 12, 50)), KEYS)).run(1500)
    agent = np.nanargmin(together.stopping.stopped_at)
    alone, at = Learner(small(Rule(1, 12, 50)), [KEYS[agent]]), int(together.stopping.stopped_at[agent])
    for steps in (at - 7, 20, 1500):
        alone.run(steps)
        arrays, alone = alone.checkpoint(), Learner(small(Rule(1, 12, 50)), [KEYS[agent]])
        alone.restore(arrays)
    for name, values in together.checkpoint().items():
        np.testing.assert_equal(alone.checkpoint()[name], values[agent : agent + 1] if values.ndim else values, name)


@pytest.mark.parametrize("learner", ["dqn", "ppo"])
def test_an_agent_learns_again_on_the_next_task_of_a_sequence(tmp_path, learner):
    train = {"steps": 2000, "learning_rate": 0.005, "discount": 0.5, "snapshots": 4}
    train |= {"stop_at": 2.7, "stop_episodes": 20, "stop_every": 100}
    train |= {"rollout": 50} if learner == "ppo" else {"replay": 300}
    sequence = {"first": {}, "second": {"reversed": True}}
    study = trained(tmp_path, env="Cue-v0", learner=learner, train=train, sequence=sequence)
    stops = curves(study).groupby("phase").stopped_at
    assert stops.max()["first"] <= 1500 and 2000 < stops.min()["second"] <= stops.max()["second"] <= 4000
    assert curves(study).stopped_at.notna().all()
    earlier, last, next_task = weights(study, "agent", "03"), weights(study, "agent"), weights(study, "agent@2")
    for name in (name for name in earlier if name.endswith("weight")):
        assert (earlier[name] == last[name]).all() and (last[name] != next_task[name]).any()


def test_a_transfer_never_stops(tmp_path):
    train, transfer = {"steps": 300, "stop_at": 0, "stop_episodes": 2, "stop_every": 100}, {"steps": 300}
    transfer |= {"tasks": ["similar"], "learning_rate": 0.001}
    found = curves(trained(tmp_path, **SMALL_MAZE, agent={}, train=train, transfer=transfer)).set_index("stage")
    assert (found.stopped_at["train"] == 100).all() and found.stopped_at["transfer"].isna().all()


def test_a3c_says_which_learners_can_stop(tmp_path):
    with pytest.raises(InputError, match=r"train\.stop_at is only for learner: dqn, ppo, supervised"):
        trained(tmp_path, env="Cue-v0", train={"stop_at": 1})
