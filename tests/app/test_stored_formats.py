"""Files that released versions wrote. They must open in every later one, so never write them again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from repscope import analysis, open_run
from repscope.agents.dqn.learner import Network
from repscope.errors import InputError
from repscope.ray_app.cluster.connection import Cluster
from repscope.ray_app.storage import manifest
from repscope.ray_app.storage.groups import missing_seeds
from repscope.ray_app.storage.parts import part
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study import engine
from repscope.ray_app.study import study as stages
from repscope.ray_app.study.learners.stored import stored_weights

FORMAT_1 = Path(__file__).parents[1] / "stored" / "format-1"


def test_imported_files_of_format_1():
    data = analysis.load(FORMAT_1 / "recording.parquet")
    assert (data.x.tolist(), data.units, data.target.tolist()) == ([[1, 2], [3, 4.5]], ["n1", "n2"], ["go", "stay"])
    assert analysis.load(FORMAT_1 / "rdm.parquet").to_pandas().loc["a", "b"] == 2


def test_trained_agents_of_format_1():
    store = Store(FORMAT_1 / "run")
    study = engine.load_study(store.path("config.yaml"), [], store, Cluster())
    study.check_folder()
    run = study.runs["no-aux"]
    assert missing_seeds(store, "no-aux", 2) == [1] and len(run.learner.curves(run, store, 1)) == 10
    network = Network(run.learner.recipe(run), 1)
    network.parameters.load(stored_weights(store, "no-aux", "final", [0], ("trunk", "value")))
    assert network.features(np.array([0]))[0, 0, :3].tolist() == pytest.approx(
        [0.01830293, 0.01362111, 0.02478339], abs=1e-6
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("agent.features=8", "agent.width was 32 and is now 8"),
        ("task.time_limit=11", "task.time_limit was 10"),
        ("train.steps=50", "train.steps was 100 and is now 50"),
        ("train.steps=200", "has no state.npz"),
    ],
)
def test_agents_of_format_1_stay_bound_to_their_settings(change, message):
    store = Store(FORMAT_1 / "run")
    with pytest.raises(InputError, match=message):
        engine.dry_run(store.path("config.yaml"), store.location, [change])


@pytest.mark.parametrize(
    ("sample", "source", "table", "snapshot"),
    [
        ("odor", "rnn", "tests", "B-01"),
        ("custom", "dqn", "ranking", "final"),
        ("maze", "own.dissimilar", "transfer", "final"),
    ],
)
def test_runs_of_format_1_open_from_python_as_they_are(sample, source, table, snapshot):
    run = open_run(FORMAT_1 / sample)
    assert run[table].equals(pd.read_parquet(FORMAT_1 / sample / f"results/{table}.parquet"))
    data = run.representations(source)
    (file,) = (FORMAT_1 / sample / "representations" / source).glob(f"{snapshot}*.parquet")
    assert np.array_equal(data.x, np.stack(pd.read_parquet(file).features)) and run.settings["study"] == sample


def test_another_release_measures_anew_and_the_same_one_does_not(tmp_path, monkeypatch):
    study = engine.load_study("maze-quick", [], store := Store(tmp_path), Cluster())
    manifest.bind(store, study.binding, {})
    study.analyses = []
    study.analyse()
    store.write_json(part("properties"), [])
    study.analyse()
    assert store.exists(part("properties"))
    monkeypatch.setattr(stages, "__version__", "99.0.0")
    study.analyse()
    assert not store.exists(part("properties"))


def test_a_maze_of_an_earlier_format_keeps_the_defaults_that_it_was_trained_with(tmp_path):
    def settings(folder, *overrides):
        given = yaml.safe_load((FORMAT_1 / "run/config.yaml").read_text())
        del given["train"]["replay"]
        study = engine.load_study(given, overrides, Store(folder), Cluster())
        study.check_folder()
        resolved, model = study.config.resolved(), study.runs["no-aux"].model
        found = model.train.replay, model.agent.control_discount
        assert (resolved["train"]["replay"], resolved["agent"]["control_discount"]) == found
        return found

    assert settings(FORMAT_1 / "run") == (10_000, None) and settings(tmp_path) == (100_000, 0.9)
    with pytest.raises(InputError, match="control_discount was None and is now 0"):
        settings(FORMAT_1 / "run", "agent.control_discount=0.9")
