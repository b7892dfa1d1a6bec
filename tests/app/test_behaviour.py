"""Trials, sampled actions and replays, without Ray."""

import shutil
from types import SimpleNamespace

import choice_tasks
import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import task_runs
import torch
from scipy.special import log_softmax, softmax

from repscope import compare, open_run
from repscope.agents.trajectories import Decision, random_policy, record_episodes
from repscope.analysis import Representations
from repscope.envs.source import Source
from repscope.errors import InputError
from repscope.ray_app.cluster.connection import Cluster
from repscope.ray_app.report.style import house_style
from repscope.ray_app.storage.groups import finished_groups
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study import engine
from repscope.ray_app.study.analyses.behaviour import Behaviour
from repscope.ray_app.study.learners.stored import stored_weights
from repscope.ray_app.study.recordings import replays
from repscope.ray_app.study.recordings.episodes import record_group, steps_file
from repscope.ray_app.study.recordings.trials import shown_values, task_columns, trials_of
from repscope.seeding import stream

HERE = SimpleNamespace(run_all=lambda title, calls: [call() for call in calls])
JUICE = {"env": "choices:Juice", "learner": "ppo", "train": {"steps": 64, "rollout": 64, "learning_rate": 0.03}}
REPLAY = {"trials": "trials.csv", "replay": ["a", "b"]}


def trials_played(source, policy, episodes, most_steps=1000):
    columns = record_episodes(source, policy, 1, [], episodes, most_steps, 0, with_task_values=True)
    said = task_columns(columns.pop("info"), columns.pop("outcome"))
    steps = pd.DataFrame({name: list(values) for name, values in columns.items()}).rename(columns={"agent": "seed"})
    steps = steps.assign(**{name: cells.to_pandas() for name, cells in said.items()})
    return steps, trials_of(steps, source.action_space)


class Counting(gym.Env):
    """Two steps an episode. It writes every info into one dict."""

    observation_space, action_space = gym.spaces.Box(0, 9, (1,)), gym.spaces.Discrete(2)

    def __init__(self):
        self.info = {}

    def said(self, **values):
        self.info.clear()
        self.info.update(values)
        return self.info

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.zeros(1, np.float32), self.said(cue="x", level=1, place=np.array([3, 4]), correct="left")

    def step(self, action):
        self.count += 1
        info = self.said(level=1 + self.count, gt=self.count - 1, reward=7, **{"won": True} if self.count == 2 else {})
        return np.zeros(1, np.float32), 0.5, self.count == 2, False, info


def test_each_value_is_stored_with_the_step_and_the_trial_that_it_describes():
    def policy(*_):
        return Decision(np.ones(1, int), np.float32([[0.25, 0.75]]), {})

    steps, trials = trials_played(Source("counting", Counting), policy, 3, most_steps=5)
    assert steps["info.level"].tolist() == [1, 2, 1, 2, 1] and steps["outcome.gt"].tolist() == [0, 1, 0, 1, 0]
    expected = {"seed": 0, "steps": 2, "reward": 1, "value": 0.75, "action": 1, "cue": "x", "gt": 1, "won": True}
    expected |= {"level": 3, "shown.level": 2, "place[0]": 3, "place[1]": 4, "info.correct": "left", "info.reward": 7}
    assert trials.to_dict("records") == [expected | {"episode": count, "trial": count} for count in range(2)]
    assert shown_values(trials, "level").tolist() == [2, 2]


def test_neurogym_trials_equal_those_read_from_the_task_itself():
    pytest.importorskip("neurogym")
    source = Source("PerceptualDecisionMaking-v0", options={"trials": 6})
    steps, trials = trials_played(source, random_policy(source.action_space, stream(1)), 2)
    env, seeds, actions, expected = source.make(), stream(0, "recording"), iter(steps.action), []
    for _ in range(2):
        env.reset(seed=int(seeds.integers(2**31)))
        for _ in range(6):
            trial, info = dict(env.unwrapped.trial), {"new_trial": False}
            while not info["new_trial"]:
                info = env.step(action := next(actions))[-1]
            expected.append([trial["coh"], trial["ground_truth"] + 1, action == trial["ground_truth"] + 1])
    assert trials[["coh", "gt", "correct"]].to_numpy().tolist() == expected


def test_trials_within_an_episode_are_judged_by_gt():
    source = Source("bandit", choice_tasks.Bandit)
    _, trials = trials_played(source, random_policy(source.action_space, stream(1)), 3)
    assert len(trials) == 18 and trials.choice.tolist() == [("left", "right")[action] for action in trials.action]
    assert trials.correct.tolist() == (trials.choice == trials.pays).tolist() == (trials.reward == 1).tolist()


@pytest.fixture
def folder(tmp_path):
    shutil.copy(choice_tasks.__file__, tmp_path / "choices.py")
    generator = np.random.default_rng(0)
    a, b = generator.integers(1, 4, 60), generator.choice([1, 3, 5, 7], 60)
    choice = np.where(np.log(b / a / 2) + generator.logistic(0, 0.3, 60) > 0, "B", "A")
    columns = {"subject": ["<i>ann", "bob"] * 30, "trial": np.arange(60) + 100, "a": a, "b": b, "choice": choice}
    pd.DataFrame(columns | {"log_ratio": np.log(b / a).round(3)}).to_csv(tmp_path / "trials.csv", index=False)
    return tmp_path


def policy_of(study, seeds, generators=()):
    run = study.runs["agent"]
    return run.learner.policy(run, stored_weights(study.store, "agent", "final", seeds), generators)


@pytest.mark.parametrize("learner", ["ppo", "dqn"])
def test_sampled_actions_follow_the_policy_however_the_seeds_are_grouped(folder, learner):
    settings = JUICE | ({"learner": "dqn", "train": {"steps": 50, "epsilon": 0.3}} if learner == "dqn" else {})
    study = task_runs.trained(folder, **settings, record={"actions": "sampled", "episodes": 15})
    policy, seen = policy_of(study, [0] * 2, [stream(1), stream(2)]), np.full((2, 4), 0.5, np.float32)
    with torch.no_grad():
        decisions = [policy(seen, np.ones(2, bool)) for _ in range(1000)]
    first = decisions[0]
    chances = softmax(first.logits[0]) if learner == "ppo" else 0.1 + 0.7 * (first.values[0] == first.values[0].max())
    assert np.bincount(np.ravel([one.actions for one in decisions])) / 2000 == pytest.approx(chances, abs=0.035)

    study.recordings.episodes.record(HERE)
    (last,), (group,) = study.runs.trained(), finished_groups(study.store, "agent", 2)
    sampled, greedy = (dict(study.recordings.episodes.steps_by_seed(last, greedy))[1] for greedy in (False, True))
    assert sampled["action"] != greedy["action"]
    alone = SimpleNamespace(folder="alone", seeds=[1], failed=[])
    record_group(study.store, last, alone, sampled=True)
    assert (
        group.seeds == [0, 1] and study.store.read_table(steps_file(alone, last, True))["action"] == sampled["action"]
    )


def test_sampled_vectors_scatter_by_the_learned_spread(folder):
    study = task_runs.trained(folder, env="Pendulum-v1", learner="ppo", train={"steps": 8, "rollout": 8}, record={})
    run, weights = study.runs["agent"], stored_weights(study.store, "agent", "final", [0])
    weights["heads.log_spread"][:] = np.log(0.1)
    policy = run.learner.policy(run, weights, [stream(0)])
    with torch.no_grad():
        actions = [policy(np.zeros((1, 3), np.float32), np.ones(1, bool)).actions for _ in range(500)]
    assert np.std(actions) == pytest.approx(0.2, rel=0.1)  # the bounds are -2 and 2


def analysed(study):
    for recording in (study.recordings.episodes, study.recordings.replays):
        recording.record(HERE)
    analysis = Behaviour(study)
    tables = analysis.compute({})
    for name, frame in tables.items():
        study.store.write_frame(f"results/{name}.parquet", frame)
    return analysis, {name: study.store.read_frame(f"results/{name}.parquet") for name in analysis.tables}


def test_a_replay_equals_a_plain_loop_and_its_rows_pair_with_the_animals(folder):
    record = {"episodes": 40, "curve_variable": "log_ratio", "actions": "sampled"}
    study = task_runs.trained(folder, **JUICE, agent={"core": "gru", "width": 4}, reference=REPLAY, record=record)
    analysis, tables = analysed(study)
    table, policy, expected, cores = pd.read_csv(folder / "trials.csv"), policy_of(study, [1]), [], []
    env, seeds = choice_tasks.Juice(), stream(0, "replay")
    for row in table.itertuples():
        seen, _ = env.reset(seed=int(seeds.integers(2**31)), options={"a": row.a, "b": row.b})
        later, *_, info = env.step(choice_tasks.WAIT)
        with torch.no_grad():
            first, second = policy(seen[None], np.ones(1, bool)), policy(later[None], np.zeros(1, bool))
        expected.append(log_softmax(second.logits[0, 1:])[info["choices"][row.choice] - 1])
        cores.append([first.layers["core"][0], second.layers["core"][0]])
    assert tables["replay"].query("seed == 1").log_likelihood.tolist() == pytest.approx(expected, abs=1e-5)
    assert tables["likelihoods"].chance.tolist() == pytest.approx([np.log(0.5)] * 2)

    run = open_run(folder / "out")
    agents = run.replayed("agent", subject="bob")
    assert agents.x[..., 4:] == pytest.approx(np.array(cores)[1::2], abs=1e-5) and agents.time.tolist() == [0, 0.5]
    neurons = Representations(np.array(cores)[1::2, 1][::-1], visit=table.trial[1::2][::-1])
    assert compare(neurons, agents, "prediction")["prediction"].statistic > 0.9
    assert not np.allclose(run.replayed("agent", "untrained", subject="bob").x, agents.x)
    with pytest.raises(InputError, match="no subject cy"):
        run.replayed("agent", subject="cy")

    accuracy = tables["behaviour"].query("measure == 'accuracy'").value.item()
    assert len(run["trials"]) == 80 and accuracy == pytest.approx(run["trials"].correct.mean())
    with house_style():
        parts = analysis.report(tables, False).sections[0].parts
    assert [part.name for part in parts if hasattr(part, "png")] == ["behaviour", "likelihood"]


def test_a_replay_too_large_to_store_keeps_its_likelihoods(folder, monkeypatch):
    study = task_runs.trained(folder, **JUICE, reference=REPLAY, record={"episodes": 2})
    whole = analysed(study)[1]["replay"]
    monkeypatch.setattr(replays, "_MOST_STORED_STEPS", 10)
    pd.testing.assert_frame_equal(analysed(study)[1]["replay"], whole)
    for snapshot in ("final", "untrained"):
        with pytest.raises(InputError, match="too large to keep its activity"):
            open_run(folder / "out").replayed("agent", snapshot)


def test_a_session_is_replayed_with_memory_and_the_animals_own_outcomes(folder):
    choices, pays = ["left", "right", "right", "left", "left"], ["left", "left", "right", "right", "left"]
    table = pd.DataFrame({"session": [1, 1, 1, 2, 2], "choice": choices, "pays": pays})
    table.to_csv(folder / "trials.csv", index=False)
    settings = {"env": "choices:Bandit", "agent": {"core": "gru", "feedback": True}, "record": {"episodes": 2}}
    study = task_runs.trained(folder, **JUICE | settings, reference=REPLAY | {"replay": "pays", "wait": 1})
    policy, expected = policy_of(study, [0]), []
    seen = np.float32([[1, 0, 0, 0], [1, 1, 0, 1], [1, 0, 1, 0], [1, 0, 0, 0], [1, 1, 0, 0]])  # last action and reward
    for row, choice in enumerate(choices):
        with torch.no_grad():
            logits = policy(seen[[row]], np.array([row in (0, 3)])).logits[0]
        expected.append(log_softmax(logits)[int(choice == "right")])
    assert analysed(study)[1]["replay"].query("seed == 0").log_likelihood.tolist() == pytest.approx(expected, abs=1e-5)


def test_a_study_without_behaviour_reports_none(folder):
    study = task_runs.trained(folder, **JUICE | {"env": "CartPole-v1"}, record={"episodes": 2})
    analysis, tables = analysed(study)
    assert not any(map(len, tables.values())) and not analysis.report(tables, False).sections


@pytest.mark.parametrize(
    ("change", "edit", "message"),
    [
        ("env.options={ignores: [b]}", None, r"ignores options\['b'\]"),
        ("reference.replay=a,c", None, "no column is named c"),
        ("reference.replay=a,choice", None, "imposed"),
        ("reference.wait=3", None, "reference.wait is 3"),
        ("env=CartPole-v1", None, "offered no choice"),
        ("seed=0", lambda table: table.assign(choice=table.choice.str.lower()), "offers A, B"),
        ("seed=0", lambda table: table.assign(trial=1), "row 3 repeats a trial"),
        ("seed=0", lambda table: table.assign(correct="maybe"), "correct holds maybe"),
        ("record.curve_variable=log_ratio", lambda table: table.assign(log_ratio=-table.log_ratio), "alike in both"),
        ("record.curve_variable=a", None, "numbers in the info of choices:Juice are log_ratio, time"),
    ],
)
def test_what_cannot_be_replayed_is_refused_before_training(folder, change, edit, message):
    if edit:
        edit(pd.read_csv(folder / "trials.csv")).to_csv(folder / "trials.csv", index=False)
    file = task_runs.write_study(folder, **JUICE, reference=REPLAY)
    with pytest.raises(InputError, match=message):
        Behaviour(engine.load_study(file, [change], Store(folder / "out"), Cluster()))
