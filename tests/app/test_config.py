import socket

import pytest

from ray_app import engine, manifest
from ray_app.cluster import Cluster
from ray_app.config import presets
from ray_app.odor.config import OdorConfig
from ray_app.store import Store
from repscope.errors import InputError


def load(name, *overrides):
    return engine.load_study(str(name), overrides, Store("unused"), Cluster()).config


def test_presets_load_and_the_paper_preset_shows_the_defaults():
    assert all(load(name).seeds > 1 for name in presets())
    assert load("odor-paper") == OdorConfig(study="odor")
    assert load("odor-quick").train.workers >= 2


def test_overrides():
    config = load("odor-quick", "train.learning_rate=3e-4", "variants=ffn,rnn", "analysis.reduce_agents=none")
    assert (config.train.learning_rate, config.variants, config.analysis.reduce_agents) == (3e-4, ["ffn", "rnn"], None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("study: odor\ntrain: {episode: 3}", "train.episode is not a setting. Did you mean episodes"),
        ("study: odor\nseeds: 0", "seeds is 0"),
        ("study: odor\nseeds: yes", "expected a number"),
        ("study: odor\nseeds: 1\nseeds: 2", "line 3: seeds is given twice"),
        ("study: odor\nvariants: [gru]", "'rnn', 'ffn'"),
        ("study: odor\nvariants: [rnn, rnn]", "twice"),
        ("study: odor\ntask: {order: abab}", "each of the four sequences"),
        ("study: odor\nanalysis: {nulls: [visits]}", "must include conditions"),
        ("study: odor\nreference: {recordings: rats.csv}", "rats.csv: no such file"),
        ("study: odor\n\tseeds: 1", "line 2"),
        ("study: !!python/object/apply:os.getcwd []", "line 1"),
        ("seeds: 1", "`study` must be one of"),
    ],
)
def test_a_bad_study_fails_before_anything_is_written(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        engine.run(str(tmp_path / "study.yaml"), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_dead_tracking_address_fails_before_training(repscope, tmp_path):
    with socket.socket() as ours:  # bound but not listening, so that nothing else can answer
        ours.bind(("127.0.0.1", 0))
        uri = f"tracking.uri=http://me:secret@127.0.0.1:{ours.getsockname()[1]}"
        done = repscope("run", "odor-quick", "--out", tmp_path, "--set", uri, status=2)
    assert "Cannot track at" in done.stderr and len(done.stderr.splitlines()) == 1
    assert not (tmp_path / "checkpoints").exists()
    assert "secret" not in done.stderr + "".join(path.read_text() for path in tmp_path.iterdir())


def test_a_folder_with_someone_elses_results_is_left_alone(tmp_path):
    (tmp_path / "results").mkdir()
    (tmp_path / "results" / "thesis.txt").write_text("years of work")
    with pytest.raises(InputError, match="is not a run's folder"):
        engine.run("odor-quick", tmp_path)
    assert (tmp_path / "results" / "thesis.txt").exists()


def test_transfer_settings_stay_open_until_a_transfer_is_stored(tmp_path):
    store, other_rate = Store(tmp_path), load("maze-quick", "transfer.learning_rate=0.01")
    manifest.bind(store, load("maze-quick"))
    store.write("checkpoints/no-aux/seeds-0000-0004/resume.npz", b"")
    manifest.check(store, other_rate)
    with pytest.raises(InputError, match=r"train\.batch was 32"):
        manifest.check(store, load("maze-quick", "train.batch=8"))
    store.write("checkpoints/no-aux.same/seeds-0000-0004/resume.npz", b"")
    with pytest.raises(InputError, match=r"transfer\.learning_rate was 0\.0003"):
        manifest.check(store, other_rate)
