"""Runs any study: check the inputs, then each stage in turn, mirroring the results to MLflow."""

import importlib
import shlex
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from threadpoolctl import threadpool_limits

from ray_app import manifest
from ray_app.cluster import Cluster
from ray_app.config import StudyConfig, flattened, read_study, validate, without_password
from ray_app.progress import console
from ray_app.store import Store, digest
from ray_app.tracking import Record, Tracker
from repscope.errors import InputError, listed

_STUDIES = {
    "odor": "ray_app.odor.study:OdorStudy",
    "maze": "ray_app.transfer.study:MazeStudy",
    "eater": "ray_app.transfer.study:EaterStudy",
}


class Study(ABC):
    """Each name in `stages` is a method that reads what earlier stages stored, and does only what is missing."""

    Config: ClassVar[type[StudyConfig]]
    stages: ClassVar[tuple[str, ...]]

    def __init__(self, config: Any, store: Store, cluster: Cluster) -> None:
        """Raises InputError for a bad input. Writes nothing."""
        self.config, self.store, self.cluster = config, store, cluster

    def inputs(self) -> Any:
        """What, besides the settings, the results depend on."""
        return None

    @abstractmethod
    def describe(self, record: Record, finished: Sequence[str]) -> None:
        """Add the results of the finished stages to the study's MLflow run."""


def load_study(name: str, overrides: Sequence[str], store: Store, cluster: Cluster) -> Study:
    settings = read_study(name, overrides)
    if str(settings.get("study")) not in _STUDIES:
        raise InputError(f"{name}: `study` must be one of {listed(_STUDIES)}, not {settings.get('study')}.")
    module, _, class_name = _STUDIES[settings["study"]].partition(":")
    kind = getattr(importlib.import_module(module), class_name)
    return kind(validate(kind.Config, settings, name), store, cluster)


def run(
    name: str,
    out: str | Path,
    overrides: Sequence[str] = (),
    until: str | None = None,
    cpus: int | None = None,
    address: str | None = None,
) -> list[str]:
    """Run or resume a preset or study file. Returns the lines that tell the user where the results are."""
    store = Store(out)
    with Cluster(cpus, address) as cluster, threadpool_limits(1):
        study = load_study(name, overrides, store, cluster)
        if until is not None and until not in study.stages:
            raise InputError(f"--until {until}: the stages are {listed(study.stages)}.")
        stages = study.stages[: study.stages.index(until) + 1] if until else study.stages
        with manifest.sole_writer(store):
            manifest.check(store, study.config)
            identity = manifest.bind(store, study.config)
            tracker = Tracker(study.config.tracking, store)
            _run_stages(study, stages, tracker, Path(name).stem, identity)

    where = f"Report: {store.path('report.html')}" if stages == study.stages else f"Stopped after {until}: {store.root}"
    if tracker.uri.startswith("http"):
        return [where, f"Browse: {without_password(tracker.uri)}"]
    return [
        where,
        f"Browse: repscope ui {shlex.quote(str(out) if tracker.is_embedded else without_password(tracker.uri))}",
    ]


def _run_stages(study: Study, stages: Sequence[str], tracker: Tracker, name: str, identity: str) -> None:
    settings = study.config.results()
    # MLflow cannot change a parameter, so other settings are another run.
    key = digest([identity, settings, study.inputs()])

    def mirror(finished: Sequence[str], status: str) -> None:
        record = Record(name, params=flattened(settings), files=["config.yaml", "versions.json"])
        study.describe(record, finished)
        try:
            tracker.sync(record, key, status)
        except Exception as error:  # the folder holds everything, so an outage must not end the run
            console.print(f"MLflow is behind ({type(error).__name__}). The same command again catches it up.")

    for place, stage in enumerate(stages):
        mirror(stages[:place], "RUNNING")
        try:
            getattr(study, stage)()
        except BaseException as error:
            mirror(stages[:place], "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            raise
    mirror(stages, "FINISHED")
