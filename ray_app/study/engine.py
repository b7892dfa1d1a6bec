"""Runs a study: check the inputs, then each stage in turn, mirroring the results to MLflow."""

import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from repscope.errors import InputError, listed
from repscope.ray_app.cluster import preflight
from repscope.ray_app.cluster.connection import Cluster
from repscope.ray_app.cluster.shipping import files_to_ship
from repscope.ray_app.progress import console
from repscope.ray_app.storage import manifest, repair
from repscope.ray_app.storage.file_names import check_folder_names
from repscope.ray_app.storage.locks import sole_writer
from repscope.ray_app.storage.store import DamagedFile, Store
from repscope.ray_app.study.bundles import load_config
from repscope.ray_app.study.fields import without_password
from repscope.ray_app.study.learners import LEARNERS
from repscope.ray_app.study.mirror import Mirror
from repscope.ray_app.study.model import STAGES
from repscope.ray_app.study.plan import plan_lines, steps_of
from repscope.ray_app.study.reading import Overrides, data_paths, folder_of, overridden, read_study
from repscope.ray_app.study.study import Study
from repscope.ray_app.tracking.tracker import Tracker

Given = str | Path | Mapping[str, Any]  # a preset, a study file, or the settings themselves
_FOR_WORKERS = ("repscope.ray_app.study.study", *(place.partition(":")[0] for place in LEARNERS.values()))


def name_of(study: Given) -> str:
    return "study" if isinstance(study, Mapping) else str(study)


def load_study(study: Given, overrides: Overrides, store: Store, cluster: Cluster) -> Study:
    name = name_of(study)
    settings = overridden(study, overrides) if isinstance(study, Mapping) else read_study(name, overrides)
    config = load_config(name, settings, manifest.trained_in_format(store))
    cluster.shipped = files_to_ship(config, folder_of(name))
    return Study(config, store, cluster)


def stages_until(until: str | None) -> tuple[str, ...]:
    if until is not None and until not in STAGES:
        raise InputError(f"--until {until}: the stages are {listed(STAGES)}.")
    return STAGES[: STAGES.index(until) + 1] if until else STAGES


def dry_run(
    given: Given, out: str | Path, overrides: Overrides = (), until: str | None = None, cpus: int | None = None
) -> list[str]:
    """The plan of a run, which writes nothing and starts no Ray."""
    study, stages = load_study(given, overrides, Store(out), cluster := Cluster()), stages_until(until)
    study.check_folder()
    cpus = cpus or cluster.local_cpus
    return plan_lines([step for step in steps_of(study, cpus) if step.stage in stages], cpus)


def run(
    given: Given,
    out: str | Path,
    overrides: Overrides = (),
    until: str | None = None,
    cpus: int | None = None,
    address: str | None = None,
) -> list[str]:
    """Run or resume a study. Returns the lines that tell the user where the results are."""
    preflight.check_driver(store := Store(out))
    cluster = Cluster(cpus, address, _FOR_WORKERS)
    with ExitStack() as stack, cluster, threadpool_limits(1):  # Ray ends before the lock does
        if not store.exists(manifest.MANIFEST):  # then there will be work for Ray
            cluster.prepare()
        study, stages = load_study(given, overrides, store, cluster), stages_until(until)
        if store.folder:
            check_folder_names(run.name for run in study.runs.all)
        stack.enter_context(sole_writer(store))
        study.check_folder()
        _make_ready(study)
        tracker = Tracker(study.config.tracking, store)
        if cluster.address:
            cluster.check_node = partial(preflight.check_node, store)
            console.print(f"Joined a cluster of {len(nodes := cluster.node_cpus())} node(s) and {sum(nodes)} CPUs.")
        _run_and_repair(study, stages, tracker, Path(name_of(given)).stem)

    where = f"Report: {store.shown('report.html')}" if stages == STAGES else f"Stopped after {until}: {store.shown('')}"
    if tracker.uri.startswith("http"):
        return [where, f"Browse: {without_password(tracker.uri)}"]
    browsed = str(out) if tracker.is_embedded else without_password(tracker.uri)
    as_typed = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return [where, f"Browse: {as_typed(['repscope', 'ui', browsed])}"]


def _make_ready(study: Study) -> None:
    settings = study.config.resolved()
    if manifest.identity(study.store):
        repair.repair(study.store, study.runs.built_on)
    manifest.check_inputs(study.store, data_paths(settings))
    manifest.bind(study.store, study.binding, settings)


def _run_and_repair(study: Study, stages: Sequence[str], tracker: Tracker, name: str) -> None:
    """Damage in the middle of a file shows only when that is read."""
    cleared: set[str] = set()
    while True:
        try:
            return _run_stages(study, stages, Mirror(study, tracker, name))
        except DamagedFile as damage:
            if damage.name in cleared:
                raise
            cleared.add(damage.name)
            repair.clear(study.store, damage.name)
            _make_ready(study)


def _run_stages(study: Study, stages: Sequence[str], mirror: Mirror) -> None:
    # A resumed run passes quickly through the stages that it had finished, and need not mirror them again.
    for place, stage in enumerate(stages):
        try:
            if place >= len(mirror.passed):
                mirror.update(stages[:place], "RUNNING")
            with mirror.live():
                study.run_stage(stage, mirror)
            manifest.note_finished_groups(study.store)
        except BaseException as error:
            status = "FAILED" if isinstance(error, Exception) else "KILLED"
            with suppress(OSError, DamagedFile):
                mirror.update(max(mirror.passed, stages[:place], key=len), status)
            raise
    if len(stages) >= len(mirror.passed):
        mirror.update(stages, "FINISHED")
