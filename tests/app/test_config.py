import socket
import zipfile
from pathlib import Path

import pytest

from repscope.errors import InputError
from repscope.ray_app.cluster import shipping
from repscope.ray_app.cluster.connection import Cluster
from repscope.ray_app.papers.odor.config import OdorConfig
from repscope.ray_app.storage import manifest
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study import engine
from repscope.ray_app.study.bundles import load_config
from repscope.ray_app.study.reading import presets, read_study

EXAMPLES = Path(__file__).parents[2] / "examples"


def load(name, *overrides):
    return load_config(name, read_study(name, overrides))


def test_presets_load_and_the_paper_preset_shows_the_defaults():
    assert all(load(name).seeds > 1 for name in presets())
    assert load("odor-paper").resolved() == OdorConfig(study="odor").resolved()
    assert load("odor-quick").train.workers >= 2


def test_overrides():
    config = load("odor-quick", "train.learning_rate=3e-4", "variants=ffn,rnn", "analysis.reduce_agents=none")
    assert (config.train.learning_rate, config.variants, config.analysis.reduce_agents) == (3e-4, ["ffn", "rnn"], None)


def test_a_value_is_what_was_typed(tmp_path):
    options = "{rate: 1e-3, answer: no, code: 010, day: 2024-01-31, time: 1:30, flag: false, text: '1e-3'}"
    text = f"study: custom\nenv: {{name: x, options: {options}}}\nlearner: dqn\ntrain: {{steps: 1e5}}\n"
    (study := tmp_path / "study.yaml").write_text(text + "analysis:\n  null: visits\n")
    config = load_config(str(study), read_study(str(study)))
    typed = {"rate": 0.001, "answer": "no", "code": 10, "day": "2024-01-31", "time": "1:30", "flag": False}
    assert config.env.options == typed | {"text": "1e-3"}
    assert (config.train.steps, config.analysis.null) == (100_000, "visits")
    manifest.bind(Store(tmp_path / "out"), manifest.Binding({}, {}), config.resolved())
    assert read_study(str(tmp_path / "out/config.yaml"))["env"]["options"] == config.env.options


def test_keywords_match_in_any_letter_case():
    settings = {"study": "Custom", "env": "x", "learner": "A3C", "agent": {"core": "LSTM"}}
    config = load_config("study.yaml", settings | {"analysis": {"questions": ["Geometry"]}})
    assert (config.study, config.learner, config.agent.core) == ("custom", "a3c", "lstm")
    assert config.analysis.questions == ["geometry"]


def test_files_that_git_ignores_are_shipped(tmp_path):
    from ray._private.runtime_env.packaging import _zip_files

    (tmp_path / "stimuli").mkdir()
    (tmp_path / "stimuli/.gitignore").write_text("*.npy")
    (tmp_path / "stimuli/odors.npy").write_text("data")
    staged = shipping.stage({"stimuli": tmp_path / "stimuli"}, tmp_path / "staged")
    _zip_files(str(staged), [], tmp_path / "upload.zip", include_gitignore=True)  # what Ray would upload
    assert "study/stimuli/odors.npy" in zipfile.ZipFile(tmp_path / "upload.zip").namelist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("study: odor\ntrain: {episode: 3}", "train.episode is not a setting. Did you mean episodes"),
        ("study: odor\nseeds: 0", "seeds is 0"),
        ("study: odor\nseeds: true", "expected a number"),
        ("study: odor\nseeds: 1\nseeds: 2", "line 3: seeds is given twice"),
        ("study: odor\nvariants: [gru]", "the variants are rnn, ffn"),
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
    def study(*overrides):
        return engine.load_study("maze-quick", overrides, store, Cluster())

    store = Store(tmp_path)
    manifest.bind(store, study().binding, {})
    store.write("checkpoints/no-aux/seeds-0000-0004/resume.npz", b"")
    study("transfer.learning_rate=0.01").check_folder()
    with pytest.raises(InputError, match=r"train\.batch was 32"):
        study("train.batch=8").check_folder()
    store.write("checkpoints/no-aux.same/seeds-0000-0004/resume.npz", b"")
    with pytest.raises(InputError, match=r"transfer\.learning_rate was 0\.0003"):
        study("transfer.learning_rate=0.01").check_folder()


CART = {"study": "custom", "env": "CartPole-v1"}
FAR = {"transfer": {"tasks": {"far": {"sutton_barto_reward": True}}}}
STUDIES = [
    *(read_study(name) for name in presets()),
    *(
        read_study(str(file))
        for name in ("cartpole", "frozen-lake", "thesis")
        for file in EXAMPLES.glob(f"{name}/*.yaml")
    ),
    CART | FAR | {"train": {"steps": 500}, "sequence": {"A": None, "B": {"sutton_barto_reward": True}}},
    CART | {"grid": {"learner": ["a3c", "dqn"], "train.steps": [100, 200]}},
    {"study": "maze", "learner": "a3c", "variants": ["no-aux"], "grid": {"agent.features": [8, 16]}},
    {"study": "odor", "grid": {"train.discount": [0.5, 0.9]}, "transfer": {"tasks": {"new": {"problem": "E"}}}},
]


@pytest.mark.parametrize("settings", STUDIES, ids=range(len(STUDIES)))
def test_the_resolved_settings_give_the_same_study_again(settings):
    first = load_config("study", settings)
    again = load_config("study", first.resolved())
    assert again.resolved() == first.resolved() and list(again.expanded) == list(first.expanded)
    assert [variant.model.used() for variant in again.expanded.values()] == [
        variant.model.used() for variant in first.expanded.values()
    ]


def test_named_variants_cross_with_the_grid_and_a_transfer_brings_its_baselines():
    variants = {"plain": None, "aux": {"agent": {"loss": "next-agent-state"}}}
    config = load_config(
        "study", CART | FAR | {"learner": "dqn", "variants": variants, "grid": {"agent.width": [4, 8]}}
    )
    assert list(config.expanded) == [
        "plain_width-4",
        "plain_width-8",
        "aux_width-4",
        "aux_width-8",
        "random",
        "scratch",
    ]
    agents = [(variant.model.agent.loss, variant.model.agent.width) for variant in config.expanded.values()]
    assert agents[3:] == [("next-agent-state", 8), ("none", 4), ("none", 4)] and config.baseline.name == "plain_width-4"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transfer": {"tasks": ["far"]}}, "Give its options"),
        ({"transfer": FAR["transfer"] | {"fine_tuned": "near"}}, "fine_tuned has near, but the tasks are far"),
        ({"transfer": {"tasks": {"train": {}}}}, "names a phase of training too"),
        (FAR | {"grid": {"transfer.tasks": [{}, {}]}}, "two variants get the name"),
        (FAR | {"grid": {"transfer.fine_tuned": [[], ["far"]]}}, "the same for all variants"),
        (FAR | {"variants": {"random": {}}}, "as a baseline of the transfer is"),
        ({"variants": {"aux": {"train.replay": 100}}}, "sets train.replay, which is only for learner: dqn"),
        ({"variants": {"wide": {"agent.wdth": 4}}}, "Did you mean width"),
        ({"train": {"steps": 5, "episodes": 5}}, "train.steps is a second budget"),
        ({"record": {"walker": "gru"}}, "the variants are agent"),
        ({"env": {"name": "CartPole-v1", "compiled": True}}, "has no compiled form"),
        ({"env": "FrozenLake-v1", "transfer": {"tasks": {"big": {"map_name": "8x8"}}}}, "One trunk must read both"),
        ({"transfer": {"tasks": {"far": {"length": 2}}}}, "unexpected keyword argument 'length'"),
    ],
)
def test_a_bad_transfer_or_variant_fails_before_training(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        engine.dry_run(CART | changes, tmp_path)
