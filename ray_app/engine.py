"""Runs any study: check the inputs, then each stage in turn, mirroring the results to MLflow."""

import importlib
import json
import shlex
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from threadpoolctl import threadpool_limits

from ray_app import manifest, preflight
from ray_app.cluster import Cluster
from ray_app.config import StudyConfig, code_of, flattened, folder_of, read_study, validate, without_password
from ray_app.locks import sole_writer
from ray_app.plan import Step, plan_lines
from ray_app.progress import console, progress
from ray_app.report.page import Page, settings_text
from ray_app.report.style import house_style
from ray_app.shipping import files_to_ship
from ray_app.store import Store, digest
from ray_app.tracking import JOURNAL, Record, Tracker
from repscope import __version__
from repscope.errors import InputError, listed

_STUDIES = {
    "odor": "ray_app.odor.study:OdorStudy",
    "maze": "ray_app.transfer.study:MazeStudy",
    "custom": "ray_app.custom.study:CustomStudy",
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
        return code_of(self.config)

    def basis(self) -> list[Any]:
        """All that the results depend on. Another release may measure more, or mend a fault, so it measures anew."""
        return [self.config.results(), self.inputs(), __version__]

    @abstractmethod
    def plan(self, cpus: int) -> list[Step]:
        """What each stage would cost. Training counts only the seeds that are missing."""

    @abstractmethod
    def write_results(self) -> None:
        """Compute the parts under results/ that are missing, and write its tables."""

    @abstractmethod
    def page(self) -> Page:
        """The report, from the stored results."""

    def analyse(self) -> None:
        self.store.claim("results", self.basis())
        self.write_results()

    def report(self) -> None:
        self.store.remove("figures")
        with progress("Writing the report", 1), house_style():
            self.store.write("report.html", replace(self.page(), settings=settings_text(self.store)).html())

    @abstractmethod
    def describe(self, record: Record, finished: Sequence[str]) -> None:
        """Add the results of the finished stages to the study's MLflow run."""


def load_config(name: str, settings: dict[str, Any]) -> tuple[type[Study], StudyConfig]:
    if str(settings.get("study")) not in _STUDIES:
        raise InputError(f"{name}: `study` must be one of {listed(_STUDIES)}, not {settings.get('study')}.")
    module, _, class_name = _STUDIES[settings["study"]].partition(":")
    kind = getattr(importlib.import_module(module), class_name)
    return kind, validate(kind.Config, settings, name)


def load_study(name: str, overrides: Sequence[str], store: Store, cluster: Cluster) -> Study:
    kind, config = load_config(name, read_study(name, overrides))
    cluster.shipped = files_to_ship(config, folder_of(name))
    return kind(config, store, cluster)


def stages_until(kind: type[Study], until: str | None) -> tuple[str, ...]:
    if until is not None and until not in kind.stages:
        raise InputError(f"--until {until}: the stages are {listed(kind.stages)}.")
    return kind.stages[: kind.stages.index(until) + 1] if until else kind.stages


def dry_run(
    name: str, out: str | Path, overrides: Sequence[str] = (), until: str | None = None, cpus: int | None = None
) -> list[str]:
    """The plan of a run, which writes nothing and starts no Ray."""
    study = load_study(name, overrides, Store(out), cluster := Cluster())
    manifest.check(study.store, study.config)
    stages = stages_until(type(study), until)
    return plan_lines(
        [step for step in study.plan(cpus or cluster.local_cpus) if step.stage in stages], cpus or cluster.local_cpus
    )


def run(
    name: str,
    out: str | Path,
    overrides: Sequence[str] = (),
    until: str | None = None,
    cpus: int | None = None,
    address: str | None = None,
) -> list[str]:
    """Run or resume a preset or study file. Returns the lines that tell the user where the results are."""
    preflight.check_driver(store := Store(out))
    with ExitStack() as stack, Cluster(cpus, address) as cluster, threadpool_limits(1):  # Ray ends before the lock does
        study = load_study(name, overrides, store, cluster)
        stages = stages_until(type(study), until)
        stack.enter_context(sole_writer(store))
        manifest.check(store, study.config)
        identity = manifest.bind(store, study.config)
        tracker = Tracker(study.config.tracking, store)
        if cluster.address:
            cluster.check_node = partial(preflight.check_node, store)
            console.print(f"Joined a cluster of {len(nodes := cluster.node_cpus())} node(s) and {sum(nodes)} CPUs.")
        _run_stages(study, stages, tracker, Path(name).stem, identity)

    where = (
        f"Report: {store.shown('report.html')}"
        if stages == study.stages
        else f"Stopped after {until}: {store.shown('')}"
    )
    if tracker.uri.startswith("http"):
        return [where, f"Browse: {without_password(tracker.uri)}"]
    return [
        where,
        f"Browse: repscope ui {shlex.quote(str(out) if tracker.is_embedded else without_password(tracker.uri))}",
    ]


def _run_stages(study: Study, stages: Sequence[str], tracker: Tracker, name: str, identity: str) -> None:
    store, settings = study.store, study.config.results()
    # MLflow cannot change a parameter, so other settings are another run.
    key = digest([identity, study.basis()])
    earlier = store.read_json(JOURNAL) if store.exists(JOURNAL) else {}

    def mirror(finished: Sequence[str], status: str) -> None:
        record = Record(name, params=flattened(settings), files=["config.yaml", "versions.json"])
        study.describe(record, finished)
        if "report" in finished:
            record.files += ["report.html", *(f"figures/{own}" for own in store.names("figures"))]
        journal = {"key": key, "finished": finished, "status": status, "experiment": study.config.tracking.experiment}
        store.write(JOURNAL, json.dumps(journal | {"record": record.to_dict()}).encode())
        try:
            tracker.sync(record, key, status)
        except Exception as error:  # the folder holds everything, so an outage must not end the run
            console.print(
                f"MLflow is behind ({type(error).__name__}). The next stage, or the same command again, catches up."
            )

    # A resumed run passes quickly through the stages that it had finished, and need not mirror them again.
    passed = len(earlier["finished"]) if earlier.get("key") == key else 0
    for place, stage in enumerate(stages):
        if place >= passed:
            mirror(stages[:place], "RUNNING")
        try:
            getattr(study, stage)()
        except BaseException as error:
            with suppress(OSError):
                mirror(stages[:place], "FAILED" if isinstance(error, Exception) else "KILLED")
            raise
    mirror(stages, "FINISHED")
