"""Runs that train in one job must store what each would have stored alone."""

from dataclasses import replace

import numpy as np
from task_runs import finish

from repscope.agents.dqn.external import ExternalTask
from repscope.agents.dqn.learner import Recipe
from repscope.agents.networks.architecture import Architecture
from repscope.envs.source import Source
from repscope.ray_app.papers.thesis.config import MazeConfig
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study import training
from repscope.ray_app.study.learners.population_job import Cohort, PopulationJob
from repscope.ray_app.study.runs import Runs

CONFIG = MazeConfig(
    study="maze",
    seeds=2,
    variants=["no-aux", "expert-xy", "random", "scratch"],
    train={"steps": 64, "snapshots": 1},
    transfer={"tasks": ["same", "dissimilar"], "steps": 400, "learning_rate": 0.001},
)
RUNS = Runs(CONFIG)


def interrupt(job, steps):
    session = replace(job, checkpoint_seconds=0).join(job.create(), 0)
    session.populations[0].learner.run(steps)
    session.work(0, True)


def stored(store, cohort):
    weights = store.read_arrays(f"{cohort.folder}/weights-final.npz")
    return weights | {"curves": store.read_frame(f"{cohort.folder}/curves.parquet").to_numpy()}


def jobs(store, stage):
    wave = [(run, CONFIG.seeds) for run in RUNS.all if run.stage == stage]
    return training.jobs_by_team(wave, store, 1, lambda run: 0.01 if run.name == "no-aux.same" else 0.001)[1, False]


def test_only_frozen_transfers_of_one_task_share_a_job(tmp_path):
    found = jobs(Store(tmp_path), "transfer")
    assert {(job.freeze, *(own.run for own in job.cohorts)) for job in found} == {
        (True, "expert-xy.same", "random.same", "no-aux.same"),
        (False, "scratch.same"),
        (True, "no-aux.dissimilar", "expert-xy.dissimilar", "random.dissimilar"),
        (False, "scratch.dissimilar"),
    }
    assert [len(job.cohorts) for job in jobs(Store(tmp_path), "train")] == [1, 1, 1]


def test_sharing_a_job_and_resuming_from_uneven_checkpoints_change_nothing(tmp_path):
    alone, together = Store(tmp_path / "alone"), Store(tmp_path / "together")
    for job in jobs(alone, "train") + jobs(together, "train"):
        finish(job)
    shared = jobs(together, "transfer")[0]
    for cohort, rate in zip(shared.cohorts, (0.001, 0.001, 0.01), strict=True):
        finish(replace(shared, store=alone, cohorts=[replace(cohort, learning_rate=rate)]))
    interrupt(shared, 100)
    interrupt(replace(shared, cohorts=shared.cohorts[1:2]), 50)  # as if a fault had struck between two writes
    assert [own.learner.steps for own in shared.join("", 0).populations] == [100, 150]
    finish(shared)
    for cohort in shared.cohorts:
        np.testing.assert_equal(stored(together, cohort), stored(alone, cohort))


def test_a_gymnasium_task_resumes_as_if_undisturbed(tmp_path):
    recipe = Recipe(ExternalTask(Source("CartPole-v1", None, {}, 50)), Architecture(), 200, 0.001, curve_points=2)
    job = PopulationJob(
        recipe, Store(tmp_path / "whole"), [cohort := Cohort("cart", [0, 1], 0.001)], 0, {"final": 200}, 1e-4
    )
    finish(job)
    interrupt(resumed := replace(job, store=Store(tmp_path / "resumed")), 77)
    finish(resumed)
    np.testing.assert_equal(stored(resumed.store, cohort), stored(job.store, cohort))
