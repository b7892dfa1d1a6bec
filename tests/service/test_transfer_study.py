"""The representation study through the command that users type."""

import json

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient
from scipy.stats import trim_mean

from repscope.analysis import properties
from repscope.ray_app.cluster.connection import Cluster
from repscope.ray_app.papers.thesis.config import MazeConfig
from repscope.ray_app.storage.groups import Group, group_folder
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study import engine
from repscope.ray_app.study.analyses.learning import scores_of
from repscope.ray_app.study.analyses.properties import with_complexity
from repscope.ray_app.study.analyses.transfer import Transfer
from repscope.ray_app.study.runs import Runs
from repscope.ray_app.tracking.mlflow_database import sqlite_uri


@pytest.fixture(scope="module")
def out(finished):
    return finished("maze")[0]


def table(out, name):
    return pd.read_parquet(out / "results" / f"{name}.parquet")


def test_the_sweep_picks_the_rate_that_learns(out):
    rates = table(out, "learning_rates").query("phase == 'train'")
    assert rates[rates.used].learning_rate.tolist() == [0.001, 0.001] and len(rates) == 4
    assert table(out, "scores").query("phase == 'train' and variant == 'no-aux'").final_return.min() > 0.9


def test_transfer_freezes_the_trunk_and_scores_the_area(out):
    def features(run):
        return np.stack(pd.read_parquet(out / f"representations/{run}/final.parquet").features)

    assert (features("no-aux") == features("no-aux.dissimilar")).all()
    assert not (features("scratch.same") == features("scratch.dissimilar")).any()
    curves = table(out, "curves").query("variant == 'no-aux' and phase == 'dissimilar'")
    row = table(out, "transfer").query("variant == 'no-aux' and task == 'dissimilar'")
    assert row.iqm.item() == pytest.approx(trim_mean(curves.groupby("seed")["return"].mean(), 0.25))


def test_properties_follow_from_the_stored_features(repscope, out):
    stored = pd.read_parquet(out / "representations/own/01.parquet").set_index("condition").features
    walk = pd.read_parquet(out / "representations/datasets/A.parquet")
    now, later = (np.stack(stored[states])[:, 64:].astype(float) for states in (walk.state, walk.next_state))
    measured = table(out, "properties")
    row = measured.query("variant == 'own' and step == 1500 and phase == 'train' and seed == 2")
    assert row.dynamics_awareness.item() == pytest.approx(properties.dynamics_awareness(now, later))
    assert row.own_largest.item() == now.max()
    assert len(measured) == 3 * (2 * 3 + 1 + 4 * 2) and measured.complexity_reduction.min() == 0
    by_seed = json.loads(repscope("measure", out / "representations/random/final.parquet", "--json").stdout)["by_seed"]
    assert list(by_seed) == ["0", "1", "2"]


def test_the_report_and_mlflow(out):
    page = (out / "report.html").read_text()
    assert "The budget is too small for conclusions" in page and page.count("<img") == 12
    client = MlflowClient(sqlite_uri(out / "mlflow/mlflow.db"))
    runs = {
        run.info.run_name: run for run in client.search_runs([client.get_experiment_by_name("repscope").experiment_id])
    }
    assert len(runs) == 1 + 4 + 12
    assert runs["no-aux seed 1"].data.tags["mlflow.parentRunId"] == runs["no-aux"].info.run_id
    score = table(out, "scores").query("variant == 'no-aux' and phase == 'same' and seed == 1").score.item()
    assert runs["no-aux seed 1"].data.metrics["same/score"] == pytest.approx(score)


def test_a_high_complexity_score_is_flagged_only_without_learning():
    keys = {"variant": ["steep", "smooth", "flat"], "stage": "transfer", "phase": "same", "seed": 0}
    curves = pd.DataFrame(keys | {"steps": 100, "stopped_at": np.nan, "return": [0.1, 0.9, 0.1]})
    measured = pd.DataFrame(keys | {"layer": "core", "lipschitz": [10, 1, 0.1]})
    known, unknown = (
        with_complexity(measured, scores_of(curves, {(name, "same"): best for name in keys["variant"]}))
        for best in (1, None)
    )
    assert known.complexity_reduction.tolist() == [0, 0.9, 0.99]
    assert known.complexity_flagged.tolist() == [False, False, True] and not unknown.complexity_flagged.any()


def test_values_that_ran_away_are_named(out):
    transfer = Transfer(engine.load_study(out.parent / "study.yaml", [], Store(out), Cluster()))
    measured = table(out, "properties")
    trained = measured.query("phase == 'train' and snapshot == 'final' and variant == 'no-aux'")
    assert trained.largest_value.to_numpy() == pytest.approx(1, abs=0.2) and not transfer.runaway_lines(measured)
    measured.loc[trained.index[:2], "largest_value"] = 40
    assert "2 agents' values ran away" in (said := str(transfer.runaway_lines(measured))) and "no-aux (2)" in said


def test_a_trunk_that_diverged_takes_its_transfers_with_it(tmp_path):
    Group(group_folder("no-aux", [0, 1]), [0, 1], [1], []).commit(store := Store(tmp_path))
    runs = Runs(MazeConfig(study="maze", seeds=2))
    assert [runs.sound_seeds(runs[name], store) for name in ("no-aux.same", "scratch.same")] == [[0], [0, 1]]
