"""The parts that run on Ray, on one real private cluster."""

import os
import signal

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import ray
from simulated import recording

import repscope
from repscope import analysis
from repscope.ray_app.cluster.connection import Cluster
from repscope.ray_app.cluster.teams import Trainer
from repscope.ray_app.papers.odor.config import OdorConfig
from repscope.ray_app.papers.odor.visits import Visits, write_visits
from repscope.ray_app.storage.assembly import assemble, read_representation
from repscope.ray_app.storage.groups import Group, group_folder, missing_groups
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.learners import Need
from repscope.ray_app.study.runs import Runs


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        cluster.start()
        yield cluster


def test_ray_keeps_to_loopback_though_it_was_imported_first(cluster):
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]


def test_sharding_does_not_change_the_result(cluster):
    generator = np.random.default_rng(0)
    code = generator.normal(size=(24, 3))
    sides = [recording(code, generator, units=units, noise=6, target=np.arange(24) % 2) for units in (30, 12)]
    for null in ("conditions", "visits"):
        options = {"permutations": 1100, "null": null, "splits": 4, "decoding_permutations": 40}
        here = analysis.compare(*sides, **options).to_dict()
        assert analysis.compare(*sides, runner=cluster.shard, **options).to_dict() == here


def test_a_stalled_worker_does_not_stall_the_rest(cluster, tmp_path):
    config = OdorConfig(study="odor", task={"problems": 2}, train={"episodes": 800, "snapshots": 1})
    run, reports, stalled = Runs(config)["rnn"], [], []
    job = run.learner.job(Need(run, 2, 0.001), Store(tmp_path), [0, 1])

    def stall_once_both_work(cost):
        reports.append(cost)
        if len(reports) == 2:
            stalled.append(ray.get(trainer.teams[0].workers[1].__ray_call__.remote(lambda _: os.getpid())))
            os.kill(stalled[0], signal.SIGSTOP)
        elif sum(reports) == pytest.approx(job.cost):
            os.kill(stalled[0], signal.SIGCONT)

    trainer = Trainer(cluster, [job], 2, stall_once_both_work)
    trainer.run()
    episodes = pd.read_parquet(tmp_path / "checkpoints/rnn/seeds-0000-0001/episodes.parquet").query("seed == 0")
    assert len(episodes) == 1600
    together, alone = episodes.head(30), episodes.tail(30)
    assert set(together.worker) == {0, 1} and together.staleness_max.max() >= 1
    assert set(alone.worker) == {0} and alone.staleness_max.max() == 0 and alone["return"].mean() > 150


def test_assembly_joins_by_key_and_leaves_out_failed_seeds(cluster, tmp_path):
    store, generator = Store(tmp_path), np.random.default_rng(0)
    settings = {"seeds": 5, "variants": "rnn", "task": {"problems": 1}, "train": {"snapshots": 1}}
    runs = Runs(OdorConfig(study="odor", grid={"agent.width": [4, 8]}, **settings))
    features = {run: generator.normal(size=(5, 2, 480, run.model.agent.width)) for run in runs.all}
    for run, values in features.items():
        for seeds in ([3, 4], [0, 1, 2]):
            folder = group_folder(run.name, seeds)
            write_visits(store, run, folder, seeds, values[seeds], values[seeds, ..., 0])
            Group(folder, seeds, [1] if 1 in seeds else [], []).commit(store)
    assemble(cluster, store, Visits(runs, store).ensembles())
    for run, values in features.items():
        data, metadata = read_representation(store, run.name, "A-01")
        assert metadata == {"format_version": 3, "seeds": [0, 2, 3, 4]}
        assert (data.x == np.hstack(values[[0, 2, 3, 4], 1]).astype(np.float32)).all()
        whole = pq.read_table(tmp_path / "representations" / run.name)
        assert len(whole) == 2 * 480 and whole.schema.field("features").type.list_size == 4 * values.shape[3]
    assert missing_groups(store, "rnn_width-8", 10, 3) == [[5, 6, 7], [8, 9]]


def test_visits_played_from_stored_weights_are_those_recorded_in_training(cluster, tmp_path):
    """A budget of steps takes the usual way, by stored snapshots. Untrained, both kinds of agent are the same."""
    settings = {"study": "odor", "seeds": 2, "variants": "rnn", "task": {"problems": 2}, "reference": {"neurons": 1}}
    runs = {
        budget: repscope.run(
            settings | {"train": {"snapshots": 2, "workers": 1, budget: amount}}, tmp_path / budget, until="assemble"
        )
        for budget, amount in (("episodes", 4), ("steps", 4800))
    }
    for snapshot in ("A-00", "B-00"):
        np.testing.assert_allclose(*(stored.representations("rnn", snapshot).x for stored in runs.values()), atol=1e-5)
    evaluations = [
        pd.concat(map(pd.read_parquet, (tmp_path / budget).glob("checkpoints/*/*/evaluations.parquet")))
        .query("snapshot == 0")
        .sort_values(["seed", "problem"], ignore_index=True)
        for budget in runs
    ]
    pd.testing.assert_frame_equal(*evaluations)
    played = [runs["steps"].representations("rnn", name).x for name in ("B-00", "B-01", "B-02")]
    assert len({x.tobytes() for x in played}) == 3
