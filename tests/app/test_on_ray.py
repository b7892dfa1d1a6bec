"""The parts that run on Ray, on one real private cluster."""

import os
import signal
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import ray
from simulated import recording

import analysis
from ray_app import a3c_teams
from ray_app.assembly import assemble, read_representation, write_snapshots
from ray_app.cluster import Cluster
from ray_app.groups import Group, group_folder, missing_groups
from ray_app.odor import training
from ray_app.odor.config import OdorConfig
from ray_app.store import Store


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        cluster.start()
        yield cluster


def test_sharding_does_not_change_the_result(cluster):
    generator = np.random.default_rng(0)
    code = generator.normal(size=(24, 3))
    sides = [recording(code, generator, units=units, noise=6, target=np.arange(24) % 2) for units in (30, 12)]
    for null in ("conditions", "visits"):
        options = {"permutations": 1100, "null": null, "splits": 4, "decoding_permutations": 40}
        assert analysis.compare(*sides, runner=cluster.shard, **options) == analysis.compare(*sides, **options)


def test_a_stalled_worker_does_not_stall_the_rest(cluster, tmp_path):
    config = OdorConfig(study="odor", task={"problems": 2}, train={"episodes": 400, "snapshots": 1})
    recipe = training.recipe_for(config, "rnn", [0, 1])
    job = a3c_teams.Job(recipe, partial(training.save, Store(tmp_path), "rnn", config.task.order))
    (team,) = a3c_teams.form_teams(cluster, workers=2, most=1)
    stalled = ray.get(team.workers[1].__ray_call__.remote(lambda _: os.getpid()))
    ended = []

    def stall_once_both_work(episodes):
        ended.append(episodes)
        if len(ended) == 2:
            os.kill(stalled, signal.SIGSTOP)

    try:
        a3c_teams.train([team], [job], stall_once_both_work)
    finally:
        os.kill(stalled, signal.SIGCONT)
        team.disband()
    episodes = pd.read_parquet(tmp_path / "checkpoints/rnn/seeds-0000-0001/episodes.parquet").query("seed == 0")
    assert len(episodes) == 800 and sum(ended) == job.episodes
    together, alone = episodes.head(30), episodes.tail(30)
    assert set(together.worker) == {0, 1} and together.staleness_max.max() >= 1
    assert set(alone.worker) == {0} and alone.staleness_max.max() == 0 and alone["return"].mean() > 150


def test_assembly_joins_by_key_and_leaves_out_failed_seeds(cluster, tmp_path):
    store, generator = Store(tmp_path), np.random.default_rng(0)
    features = {"narrow": generator.normal(size=(5, 2, 6, 32)), "wide": generator.normal(size=(5, 2, 6, 64))}
    for variant, values in features.items():
        for seeds, names in (([3, 4], ["late", "early"]), ([0, 1, 2], ["early", "late"])):
            own = values[seeds][:, [["early", "late"].index(name) for name in names]]
            write_snapshots(store, group_folder(variant, seeds), seeds, names, own)
            Group(group_folder(variant, seeds), seeds, [1] if 1 in seeds else [], names).commit(store)
    assemble(cluster, store, list(features), 5, lambda name: {"snapshot": name, "condition": list("aabbcc")})
    for variant, values in features.items():
        data, metadata = read_representation(store, variant, "late")
        assert metadata == {"format_version": 1, "seeds": [0, 2, 3, 4]}
        assert (data.x == np.hstack(values[[0, 2, 3, 4], 1]).astype(np.float32)).all()
        whole = pq.read_table(tmp_path / "representations" / variant)
        assert len(whole) == 12 and whole.schema.field("features").type.list_size == 4 * values.shape[3]
    assert missing_groups(store, "wide", 10, 3) == [[5, 6], [7, 8, 9]]
