"""Agents that go on learning: on the next task of a sequence, for a larger budget, and in a transfer."""

import time

import numpy as np
import pytest
from chains import SMALL_MAZE, curves, weights
from task_runs import jobs_of, recorded, trained

from repscope.errors import InputError

EACH = {"a3c": {"workers": 1, "rollout": 10, "entropy_weight": 0.2}, "dqn": {"replay": 300}}


def cue_study(folder, learner, *overrides, steps=1500, **settings):
    train = EACH[learner] | {"steps": steps, "learning_rate": 0.005, "discount": 0.5} | settings.pop("train", {})
    return trained(folder, *overrides, env="Cue-v0", learner=learner, train=train, **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "task:Reversal", "learner": "dqn", "train": {"replay": 300}},
        SMALL_MAZE | {"agent": {}, "transfer": {"tasks": []}},
    ],
    ids=["Gymnasium", "compiled"],
)
def test_more_steps_give_the_dqn_agents_of_one_longer_run(tmp_path, settings):
    (tmp_path / "whole").mkdir()
    whole = trained(tmp_path / "whole", "train.steps=700", **settings)
    for steps in (200, 500, 700):  # the replay is short of full at first, and then wraps
        extended = trained(tmp_path, f"train.steps={steps}", **settings)
    (name,) = whole.config.expanded
    assert [run.name for run in extended.runs.training] == [name, f"{name}@2", f"{name}@3"]
    np.testing.assert_equal(weights(extended, f"{name}@3"), weights(whole, name))
    assert curves(extended).groupby("seed").episodes.sum().equals(curves(whole).groupby("seed").episodes.sum())
    assert curves(extended).step.max() == 700 and extended.runs.training_snapshots(name)[-1].at == 700


@pytest.mark.parametrize("learner", EACH)
def test_later_seeds_take_the_same_way_and_transfers_start_from_the_last_agents(tmp_path, learner):
    settings = {"transfer": {"tasks": {"other": {"reversed": True}}, "steps": 40, "baselines": "random"}}
    cue_study(tmp_path, learner, steps=100, **settings)
    study = cue_study(tmp_path, learner, "seeds=3", steps=300, **settings)
    assert [run.name for run in study.runs.all] == ["agent", "agent@2", "random", "agent@2.other", "random.other"]
    assert curves(study).query("stage == 'train'").groupby("seed")["at"].apply(tuple).nunique() == 1
    first, last, transferred = (weights(study, name) for name in ("agent", "agent@2", "agent@2.other"))
    name = next(name for name in last if "weight" in name)
    assert np.array_equal(transferred[name], last[name]) and not np.array_equal(first[name], last[name])
    assert [study.runs.built_on(run, "agent") for run in ("agent@2", "agent.other", "random.other")] == [1, 1, 0]
    assert [study.runs.built_on(run, "agent@2") for run in ("agent@2.other", "agent.other", "agent")] == [1, 0, 0]
    with pytest.raises(InputError, match=r"train\.steps was 300 and is now 200"):
        cue_study(tmp_path, learner, steps=200, **settings)


def test_a3c_goes_on_with_its_optimiser_and_its_tasks_state(tmp_path):
    settings = {"env": "task:Reversal", "train": EACH["a3c"]}
    trained(tmp_path, "train.episodes=200", **settings)
    study = trained(tmp_path, "train.episodes=300", **settings)
    assert study.store.read_arrays("checkpoints/agent@2/seeds-0000-0001/state.npz")["updates"].tolist() == [30, 30]
    assert recorded(study.runs.trained()[0], study.store).condition[0] == "300"
    assert curves(study)["at"].max() == curves(study).step.max() == 300


@pytest.mark.parametrize("learner", EACH)
def test_a_sequence_keeps_the_agents_and_takes_snapshots_on_each_task(tmp_path, learner):
    sequence = {"plain": {}, "reversed": {"reversed": True}}
    cue_study(tmp_path, learner, sequence={"plain": {}}, train={"snapshots": 2})
    study = cue_study(tmp_path, learner, sequence=sequence, train={"snapshots": 2})
    snapshots = study.runs.training_snapshots("agent")
    labels = {"untrained": 0, "plain-01": 750, "plain-02": 1500, "reversed-01": 2250, "final": 3000}
    assert {snapshot.label: snapshot.at for snapshot in snapshots} == labels
    played = {snapshot.label: recorded(snapshot, study.store) for snapshot in snapshots}
    for label, is_reversed in (("plain-02", False), ("final", True)):
        first_steps = played[label].query("not ended")
        assert (first_steps.action == first_steps.condition.astype(int) ^ is_reversed).all()
    assert len({steps.core[0].tobytes() for steps in played.values()}) == 5
    returns = curves(study).groupby(["phase", "at"])["return"].mean()
    assert returns["plain"].iloc[-1] > 2.5 and returns["reversed"].iloc[0] < 1.7  # it starts with the old rule
    with pytest.raises(InputError, match=r"train\.steps was 1500 and is now 2000"):
        cue_study(tmp_path, learner, steps=2000, sequence=sequence, train={"snapshots": 2})


@pytest.mark.parametrize("learner", EACH)
def test_a_transfer_freezes_or_fine_tunes_the_trunk_beside_its_baselines(tmp_path, learner):
    tasks = {"frozen": {"reversed": True}, "tuned": {"reversed": True}}
    study = cue_study(tmp_path, learner, transfer={"tasks": tasks, "fine_tuned": "tuned", "steps": 3000})
    names = ["agent.frozen", "random.frozen", "scratch.frozen", "agent.tuned", "random.tuned"]
    assert [run.name for run in study.runs.transfers] == names
    for variant in ("agent", "random"):
        trunk, frozen, tuned = (weights(study, variant + task) for task in ("", ".frozen", ".tuned"))
        kept = [name for name in trunk if np.array_equal(trunk[name], frozen[name])]
        assert kept == [name for name in trunk if not name.startswith(("heads", "value"))]
        assert not any(np.array_equal(trunk[name], tuned[name]) for name in trunk)
    assert not study.task_notes()  # as there would be of agents that kept no history
    last = curves(study).query("at == 3000 and variant != 'random'")
    assert len(last) == 6 and last["return"].mean() > 2.6


def test_a_budget_of_steps_counts_every_episode_of_a3c_once(tmp_path):
    """Two runs with one stream act alike, whether their log is of episodes or of rollouts."""
    (tmp_path / "episodes").mkdir()
    by_steps = cue_study(tmp_path, "a3c", steps=1200, seeds=1)
    by_episodes = trained(
        tmp_path / "episodes",
        env="Cue-v0",
        seeds=1,
        train=EACH["a3c"] | {"episodes": 400, "learning_rate": 0.005, "discount": 0.5},
    )
    np.testing.assert_equal(weights(by_steps, "agent"), weights(by_episodes, "agent"))
    columns = ["step", "episodes", "return"]
    np.testing.assert_allclose(curves(by_steps)[columns], curves(by_episodes)[columns])


@pytest.mark.parametrize("learner", EACH)
def test_the_curves_of_a_running_job_are_the_start_of_its_stored_ones(tmp_path, learner):
    study = cue_study(tmp_path, learner, "seeds=1", steps=4000)
    expected = curves(study)
    (tmp_path / "out/checkpoints").rename(tmp_path / "earlier")
    job = next(jobs_of(study, study.store))
    session = job.join(job.create(), 0)
    while not len(so_far := session.curves()["agent"]) > 0:
        session.work(time.monotonic() + 0.001, True)
    assert len(so_far) < len(expected) and so_far["return"].tolist() == expected["return"][: len(so_far)].tolist()
