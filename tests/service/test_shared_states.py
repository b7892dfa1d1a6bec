"""A study of a user's task from Python, with every ability at once, and the states that its agents share."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient
from scipy.stats import spearmanr
from sklearn.linear_model import LinearRegression

import repscope
from repscope.analysis import properties
from repscope.analysis.readers.options import Choices, Options
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study import analyses
from repscope.ray_app.study.recordings.walks import probed_columns
from repscope.ray_app.tracking.mlflow_database import sqlite_uri

TASK = """
import gymnasium as gym
import numpy as np

class Corridor(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(7), gym.spaces.Discrete(2)

    def __init__(self, goal=6):
        self.goal, self.info = goal, {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.count = int(self.np_random.integers(1, 6)), 0
        return self.seen()

    def step(self, action):
        self.place, self.count = min(max(self.place + 2 * action - 1, 0), 6), self.count + 1
        place, info = self.seen()
        return place, float(place == self.goal), place == self.goal, self.count == 8, info

    def seen(self):
        self.info.update(place=self.place, side="left" if self.place < 3 else "right", constant=1)
        return self.place, self.info  # the same dict each time
"""
STUDY = """
study: custom
env: {name: "task:Corridor", best_return: 1}
seeds: 2
variants: {gru: {}, dqn: {learner: dqn}}
agent: {width: 8, encoder: [8]}
train: {steps: 600, workers: 1, snapshots: 2, learning_rate: sweep}
sweep: {rates: [0.01, 0.000001], runs: 1}
transfer: {tasks: {back: {goal: 0}}, steps: 400, learning_rate: 0.01}
record: {layers: [core, encoder0], episodes: 5, states: 150, walker: dqn}
analysis: {bootstrap: 20}
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("corridor")
    (home / "task.py").write_text(TASK)
    (home / "study.yaml").write_text(STUDY)
    script = "import repscope; repscope.run('study.yaml', 'out', {'seeds': 3}, cpus=1)"
    subprocess.run([sys.executable, "-c", script], cwd=home, check=True)
    return home


@pytest.fixture(scope="module")
def run(home):
    return repscope.open_run(home / "out")


@pytest.fixture(scope="module")
def walks(home):
    return pd.read_parquet(home / "out/representations/datasets/walks-1.parquet")


def test_importing_repscope_loads_no_large_library():
    script = "import sys, repscope; assert not {'numpy', 'ray', 'torch'} & set(sys.modules); print(*dir(repscope))"
    names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"run", "open_run", "compare", "Rdm"} <= set(names) and all(getattr(repscope, name) for name in names)
    assert set(Choices.__annotations__) == set(Options.__annotations__) - {"unasked"}


def test_every_agent_is_shown_the_same_walks(run, walks):
    place = np.stack(walks.observation).argmax(axis=1)
    assert (np.stack(walks["info.place"])[:, 0] == place).all() and walks.groupby("walk").size().tolist() == [150, 150]
    usual_action = walks.action.groupby(place).transform("median")
    assert 0.85 < (walks.action == usual_action).mean() < 1  # the walker is greedy but for a tenth of its steps
    without_memory, with_memory = (run.representations(name).x for name in ("dqn", "gru"))
    distinct = [len(np.unique(x.round(6), axis=0)) for x in (without_memory, with_memory)]
    assert distinct[0] == len(set(place)) < distinct[1]
    first_steps = np.flatnonzero((walks.episode.diff() != 0) & (place == 3))
    assert len(first_steps) > 1 and np.ptp(with_memory[first_steps], axis=0).max() == 0  # each episode starts blank


def test_the_properties_follow_from_the_stored_features(run, walks):
    x = run.representations("gru", "01", "encoder0").by_seed()["2"].x
    row = run["properties"].query("variant == 'gru' and snapshot == '01' and layer == 'encoder0' and seed == 2").iloc[0]
    steps = np.flatnonzero(walks.episode[:150].diff()[1:] == 0)
    assert row.dynamics_awareness == pytest.approx(properties.dynamics_awareness(x[steps], x[steps + 1]))
    assert row.sparsity == np.mean(x[:150] == 0) > 0 and row["at"] == 300
    place = np.stack(walks["info.place"])
    assert row.probe_r_squared_place == pytest.approx(
        LinearRegression().fit(x[:150], place[:150]).score(x[150:], place[150:]), abs=1e-4
    )
    assert row.linear_probing_side > row.probe_baseline_side - 1e-9 and "linear_probing_constant" not in row


def test_the_correlations_are_of_the_properties_before_and_the_scores_after(run):
    before = run["properties"].query("stage == 'train' and snapshot == 'final' and layer == 'core'")
    runs = before.merge(run["scores"].query("phase == 'back'"), on=["variant", "seed"])
    row = run["correlations"].query("property == 'orthogonality' and layer == 'core'").iloc[0]
    assert row.runs == len(runs) == 9 and row.spearman == pytest.approx(spearmanr(runs.orthogonality, runs.score)[0])
    assert run["transfer"].variant.tolist() == ["gru", "dqn", "random", "scratch"]
    swept = run["learning_rates"].query("variant == 'dqn' and phase == 'train'")
    assert len(swept) == 2 and swept[swept.used].sweep_score.item() == swept.sweep_score.max()


def test_every_kind_of_study_has_these_tables_with_these_columns(run, finished):
    def columns(study, table):
        return [name for name in study[table] if not name.startswith(("own_", "probe_", "linear_probing_"))]

    for other in (repscope.open_run(finished(name)[0]) for name in ("odor", "maze")):
        for table in set(run.tables) - {"trials"}:  # whose columns are the task's
            assert columns(other, table)[: len(columns(run, table))] == columns(run, table), table
    assert {"agents", "curves", "properties", "transfer", "correlations"} <= set(run.tables)


def test_seeds_sit_under_their_variants_with_each_point_once(home, run):
    client = MlflowClient(sqlite_uri(home / "out/mlflow/mlflow.db"))
    found = client.search_runs([client.get_experiment_by_name("repscope").experiment_id])
    runs = {entry.info.run_name: entry for entry in found}
    assert len(found) == 1 + 4 * (1 + 3) and {entry.info.status for entry in found} == {"FINISHED"}
    assert runs["gru seed 1"].data.tags["mlflow.parentRunId"] == runs["gru"].info.run_id
    curve = run["curves"].query("variant == 'dqn' and seed == 1 and stage == 'train'").dropna(subset="return")
    points = client.get_metric_history(runs["dqn seed 1"].info.run_id, "train/return")
    assert sorted((point.step, point.value) for point in points) == list(zip(curve["at"], curve["return"], strict=True))


def test_the_analysis_in_the_docs_takes_one_module_and_one_line(home, tmp_path, monkeypatch):
    docs = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    imports = "from repscope.ray_app.report.page import *\nfrom repscope.ray_app.study.analyses import *\n"
    (tmp_path / "added.py").write_text(imports + docs.partition("```python")[2].partition("```")[0])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(analyses, "ANALYSES", [*analyses.ANALYSES, "added:Ceiling"])
    run = repscope.run(home / "study.yaml", shutil.copytree(home / "out", tmp_path / "out"), {"seeds": 3})
    assert run["best_returns"].set_index("variant")["return"].equals(run["curves"].groupby("variant")["return"].max())
    assert "At their best" in Path(run.report).read_text()


def test_what_a_run_lacks_is_named(run, home, tmp_path):
    with pytest.raises(repscope.InputError, match=r"has no table ranking\. It has agents"):
        run["ranking"]
    with pytest.raises(repscope.InputError, match=r"has no snapshot 07 .* It has 01, final, untrained"):
        run.representations("gru", "07")
    with pytest.raises(repscope.InputError, match="no run is here"):
        repscope.open_run(tmp_path)
    assert run.report == Store(home / "out").shown("report.html") and run.settings["seeds"] == 3


def test_what_an_info_holds_becomes_a_class_a_number_or_nothing():
    infos = [{"condition": 1, "xy": (1, 2), "hit": True, "ragged": [1], "nested": {}}, {"ragged": [1, 2], "speed": 0.5}]
    columns = {name: column.to_pylist() for name, column in probed_columns(infos).items()}
    assert list(columns) == ["condition", "xy", "hit", "speed"]
    assert (columns["condition"], columns["hit"], columns["speed"][1]) == (["1", None], ["True", None], [0.5])
    assert columns["xy"][0] == [1, 2] and np.isnan(columns["xy"][1]).all()
