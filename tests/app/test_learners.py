"""Each learner and each kind of network, as a study's settings reach them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from task_runs import finish, jobs_of, recorded, trained, write_study

from repscope.errors import InputError
from repscope.ray_app.cluster.connection import Cluster
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study import engine
from repscope.ray_app.study.bundles import load_config
from repscope.ray_app.study.learners.stored import stored_weights

FORMAT_2 = Path(__file__).parents[1] / "stored" / "format-2"
LEARNERS = {
    "a3c": {"workers": 1, "rollout": 10},
    "dqn": {},
    "ppo": {"rollout": 20, "epochs": 2},
    "supervised": {"rollout": 20, "epochs": 2},
}


def settings(learner, steps=60, **changes):
    return {"env": "task:Answered", "learner": learner, "train": LEARNERS[learner] | {"steps": steps}} | changes


def load(folder, **given):
    return engine.load_study(write_study(folder, **given), [], Store(folder / "out"), Cluster())


def weights(study, run="agent", snapshot="final"):
    return stored_weights(study.store, run, snapshot, [0, 1])


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_takes_tiles_norms_feedback_a_loss_and_a_transfer(tmp_path, learner):
    agent = {"core": "feed-forward", "width": 4, "activation": "FTA", "layer_norm": True, "feedback": True}
    transfer = {"tasks": {"other": {"swapped": True}}, "steps": 40, "baselines": []}
    study = trained(
        tmp_path, **settings(learner, agent=agent | {"loss": "next-agent-state", "loss_weight": 0.1}, transfer=transfer)
    )
    first, last, moved = weights(study, snapshot="untrained"), weights(study), weights(study, "agent.other")
    gain, head = (
        next(name for name in last if name.endswith("gain")),
        "value.0.weight" if learner == "dqn" else "heads.weight",
    )
    assert (first[gain] == 1).all() and (last[gain] != 1).any() and (moved[gain] == last[gain]).all()
    assert (moved[head] != last[head]).any() and "next.0.weight" in last and "next.0.weight" not in moved
    core = np.stack(recorded(study.runs.trained()[0], study.store).core)
    assert core.shape[1] == 80 and 0.84 < (core == 0).mean() < 0.9


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_trains_a_users_modules_and_records_their_layers(tmp_path, learner):
    agent = {"encoder": "task:Squasher", "core": "none" if learner == "dqn" else "task:Integrator", "width": 3}
    layers = ["core", "encoder.inner", *["core.drive"] * (learner != "dqn")]
    study = trained(tmp_path, **settings(learner, agent=agent, record={"layers": layers, "episodes": 2}))
    first, last = weights(study, snapshot="untrained"), weights(study)
    assert all((first[name] != last[name]).any() for name in first if "inner" in name or "core." in name)
    steps = recorded(study.runs.trained()[0], study.store).query("seed == 1")
    name = next(name for name in last if name.endswith("inner.weight"))
    cues = np.eye(2)[(steps.condition == "right").astype(int)]
    np.testing.assert_allclose(np.stack(steps["encoder.inner"]), cues @ last[name][1].T, atol=1e-6)
    with pytest.raises(InputError, match=r"has inner, but the layers of agent are encoder.inner, encoder, core"):
        load(tmp_path, **settings(learner, agent=agent, record={"layers": ["inner"]}))


@pytest.mark.parametrize(
    ("learner", "env"), [("ppo", "CartPole-v1"), ("ppo", "Pendulum-v1"), ("supervised", "task:Answered")]
)
def test_a_larger_budget_goes_on_as_if_it_had_been_given_at_once(tmp_path, learner, env):
    given = {
        "env": env,
        "learner": learner,
        "agent": {"core": "gru"},
        "train": {"rollout": 32, "epochs": 1, "snapshots": 2},
    }
    for name in "ab":
        (tmp_path / name).mkdir()
    trained(tmp_path / "a", "train.steps=64", **given)
    longer, at_once = (trained(tmp_path / name, "train.steps=128", **given) for name in "ab")
    np.testing.assert_equal(weights(longer, "agent@2"), weights(at_once))
    np.testing.assert_equal(weights(longer), weights(at_once, snapshot="01"))


@pytest.mark.parametrize(
    ("changes", "copies", "is_vector"),
    [
        ({"env": "CartPole-v1"}, 16, True),
        ({"env": "CartPole-v1", "train": {"copies": 1}}, 1, False),
        ({"env": {"name": "CartPole-v1", "time_limit": 50}}, 1, False),
        ({"env": "Acrobot-v1", "train": {"copies": 3}}, 3, False),
        ({"env": "task:Vectorised"}, 16, True),
        ({"env": "task:VectorisedsChild"}, 1, False),
    ],
)
def test_ppo_steps_a_vector_environment_where_it_stands_for_the_task(tmp_path, changes, copies, is_vector):
    study = load(tmp_path, **{"learner": "ppo"} | changes)
    (job,) = jobs_of(study, study.store)
    assert (job.recipe.copies, job.recipe.through_vector) == (copies, is_vector)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": "Pendulum-v1", "learner": "a3c"}, "a3c takes only Discrete ones. Use learner: ppo or supervised"),
        ({"env": "Pendulum-v1", "learner": "dqn"}, "dqn takes only Discrete ones. Use learner: ppo or supervised"),
        ({"env": "task:TwoHands", "learner": "ppo"}, "MultiDiscrete.*which no learner takes"),
        ({"env": "Pendulum-v1", "learner": "ppo", "agent": {"loss": "next-agent-state"}}, "needs Discrete actions"),
        ({"env": "CartPole-v1", "learner": "supervised"}, "gave none in 3,000 steps"),
        ({"env": {"name": "task:Answered", "options": {"early": True}}, "learner": "supervised"}, "previous info"),
        ({"env": {"name": "task:Answered", "options": {"add": 2}}, "learner": "supervised"}, "not one of its actions"),
        (
            {"env": "CartPole-v1", "learner": "dqn", "agent": {"core": "leaky-rnn"}},
            "no memory. Use learner: a3c or ppo",
        ),
        ({"env": "CartPole-v1", "agent": {"noise": 0.1}}, "is only for agent.core: leaky-rnn"),
        ({"env": "CartPole-v1", "train": {"epochs": 3}}, "is only for learner: ppo, supervised"),
        ({"env": "CartPole-v1", "agent": {"encoder": [], "activation": "fta"}}, "no dense layer to tile"),
        ({"env": "CartPole-v1", "agent": {"core": "gur"}}, "agent.core is gur: input should be 'gru'"),
        ({"env": "CartPole-v1", "agent": {"core": "task:Squasher"}}, "task:Squasher failed"),
    ],
)
def test_what_a_learner_cannot_take_is_refused_before_training(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, **changes)


def test_each_learner_has_its_defaults_and_the_stored_settings_give_them_again():
    given = {"study": "custom", "env": "CartPole-v1", "grid": {"learner": ["a3c", "ppo", "supervised"]}}
    first = load_config("study", given | {"train": {"batch": 100}})
    for config in (first, load_config("study", first.resolved())):
        trains = [variant.model.train for variant in config.expanded.values()]
        assert [(train.rollout, train.batch) for train in trains] == [(40, 100), (1024, 100), (1024, 100)]
        assert len({variant.model.agent.model_dump_json() for variant in config.expanded.values()}) == 1
    alone = load_config("study", given | {"grid": {}, "learner": "ppo"}).resolved()
    assert (alone["train"]["rollout"], alone["agent"]["activation"]) == (1024, "tanh")


def test_epsilon_falls_over_its_steps(tmp_path):
    study = load(tmp_path, **settings("dqn") | {"train": {"epsilon": 0.2, "epsilon_steps": 100}})
    (job,) = jobs_of(study, study.store)
    assert list(map(job.recipe.epsilon_at, (0, 25, 100, 900))) == pytest.approx([1, 0.8, 0.2, 0.2])


def test_agents_of_format_2_give_their_stored_steps_and_learn_on(tmp_path):
    home = shutil.copytree(FORMAT_2, tmp_path / "home")
    store, file = Store(home / "run"), str(home / "study.yaml")
    study = engine.load_study(file, ["train.steps=2200"], store, Cluster())
    study.check_folder()
    for variant, (first, second) in study.runs.chains.items():
        stored = pd.read_parquet(FORMAT_2 / f"run/representations/steps/{variant}/seeds-0000-0000-final.parquet")
        again = recorded(next(shot for shot in study.runs.snapshots() if shot.run is first and shot.at), store)
        pd.testing.assert_frame_equal(again[stored.columns], stored, atol=1e-5)
        assert second.budget == 200
    for job in jobs_of(study, store):
        finish(job)
    for variant in study.runs.chains:
        before, after = (stored_weights(store, run, "final", [0]) for run in (variant, f"{variant}@2"))
        assert before.keys() == after.keys() and 0 < max(abs(after[name] - before[name]).max() for name in after) < 0.5
    for change, message in (
        ("agent.activation=tanh", "was None and is now tanh"),
        ("train.scale_rewards=true", "new --out"),
    ):
        with pytest.raises(InputError, match=message):
            engine.dry_run(file, store.location, [change])
