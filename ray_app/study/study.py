"""A study's stages. Each reads what the earlier ones stored, and does only what is missing."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from repscope import __version__
from repscope.errors import InputError, listed
from repscope.ray_app.cluster.connection import Cluster
from repscope.ray_app.cluster.shipping import digest_of
from repscope.ray_app.progress import console, progress
from repscope.ray_app.report.page import Page, settings_text
from repscope.ray_app.report.style import house_style
from repscope.ray_app.storage import manifest
from repscope.ray_app.storage.assembly import assemble
from repscope.ray_app.storage.derived import claim_results
from repscope.ray_app.storage.groups import failure_notes, finished_groups, missing_seeds
from repscope.ray_app.storage.histories import history_file
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study import training
from repscope.ray_app.study.analyses import Analysis, Tables, usual_analyses
from repscope.ray_app.study.bundles import bundle_named
from repscope.ray_app.study.config import StudyConfig
from repscope.ray_app.study.fields import code_of
from repscope.ray_app.study.learners import LEARNERS, learner_named
from repscope.ray_app.study.model import TRAIN
from repscope.ray_app.study.recordings.episodes import explore
from repscope.ray_app.study.runs import Run, Runs
from repscope.ray_app.study.training import Wanted, Watcher

_OLD_FOLDER = (
    "This folder holds agents of repscope 0.3.0. It keeps that release's reading of observations, and those agents are "
    "recorded on a new copy of the task. If the task keeps state across episodes, or shows small codes as bytes, "
    "stacked frames or an image in a Dict, train again in a new --out."
)
_NO_HISTORY = "Some agents of {} kept no history of their training, so they are recorded on a new copy of the task."


class Study:
    def __init__(self, config: StudyConfig, store: Store, cluster: Cluster) -> None:
        """Raises InputError for a bad input. Writes nothing."""
        self.config, self.store, self.cluster = config, store, cluster
        bundle, self.runs = bundle_named(config.study), Runs(config, store)
        self._helpers = bundle.helpers(self.runs)
        for run in self.runs.all:
            self._check(run)
        self.recordings = bundle.recordings(self.runs, store)
        for note in self.task_notes():
            console.print(note)
        for task in self.runs.tasks.made.values():
            explore(task, config.seed)
        for reading in dict.fromkeys(
            f"{task.source.name}: the agents read its {task.source.encoding}."
            for task in self.runs.tasks.made.values()
            if not task.env.compiled
        ):
            console.print(reading)
        kinds = {kind.name: kind for kind in (*usual_analyses(), *bundle.analyses)}
        self.analyses: list[Analysis] = [kind(self) for kind in kinds.values() if kind.applies_to(config)]

    def _check(self, run: Run) -> None:
        source = run.task.source
        if source.action_space.are_continuous and not run.learner.takes_continuous_actions:
            able = " or ".join(name for name in LEARNERS if learner_named(name).takes_continuous_actions)
            raise InputError(
                f"{source.name} has the actions {source.action_space.space}, and {run.model.learner} takes only "
                f"Discrete ones. Use learner: {able}."
            )
        origin = run.after or run.trunk_from
        if origin and not run.task.looks_like(origin.task):
            raise InputError(
                f"The agents read the {origin.task.source.encoding} in {origin.phase}, but {run.phase} shows its "
                f"{run.task.source.encoding}. One trunk must read both."
            )
        if run.after and source.action_space != run.after.task.source.action_space:
            raise InputError(f"sequence: {run.phase} and {run.after.phase} have different numbers of actions.")
        run.learner.check_run(run, will_train=bool(missing_seeds(self.store, run.name, self.config.seeds)))
        layers = run.learner.layers(run)
        if unknown := [layer for layer in self.config.record.layers if layer not in layers]:
            raise InputError(
                f"record.layers has {listed(unknown)}, but the layers of {run.variant.name} are {listed(layers, 30)}."
            )

    def task_notes(self) -> list[str]:
        """What a reader of the results should know of how the agents met their tasks."""
        notes = []
        for run in self.runs.all:
            source, workers = run.task.source, run.learner.workers(run)
            notes += source.notes
            if source.shows_state and workers > 1:
                notes.append(
                    f"{source.name} keeps state across episodes, and each of an agent's {workers} workers plays a "
                    "copy of its own. For one unbroken session per agent, set train.workers to 1."
                )
            groups = finished_groups(self.store, run.name, self.config.seeds) if run.budget else []
            if source.format_1:
                notes.append(_OLD_FOLDER)
            elif (
                source.keeps_state
                and not run.task.env.compiled
                and not all(self.store.exists(history_file(group.folder)) for group in groups)
            ):
                notes.append(_NO_HISTORY.format(run.variant.name))
        return list(dict.fromkeys(notes))

    @cached_property
    def binding(self) -> manifest.Binding:
        shared: dict[str, Any] = {"study": self.config.study, "seed": self.config.seed}
        shared |= {f"the data in {name}": digest_of(path) for name, path in self.config.shipped_files.items()}
        return manifest.Binding(shared, {run.name: run.binding() for run in (*self.runs.all, *self._helpers)})

    def check_folder(self) -> None:
        manifest.check(self.store, self.binding)
        training.check_states(self.wanted(TRAIN), self.store)

    def basis(self) -> list[Any]:
        """With the settings, all that the results depend on. Another release may measure more, or mend a fault."""
        code = code_of(self.config.plugins())
        inputs = [found for analysis in self.analyses if (found := analysis.inputs()) is not None]
        return [code, inputs, [run.name for run in self.runs.all], __version__, manifest.identity(self.store)]

    def wanted(self, stage: str) -> Wanted:
        seeds = self.config.seeds
        if stage != TRAIN:
            return [(run, seeds) for run in self.runs.transfers]
        # A transfer's sweep runs on as many trunks as it has runs.
        is_swept = any(run.sweep() for run in self.runs.transfers)
        trunks = max(seeds, self.config.sweep.runs) if is_swept else seeds
        return [*((run, trunks) for run in self.runs.training), *((run, 1) for run in self._helpers)]

    def run_stage(self, stage: str, watcher: Watcher) -> None:
        later = {"record": self.record, "assemble": self.assemble, "analyse": self.analyse, "report": self.report}
        if stage in later:
            return later[stage]()
        training.train(wanted := self.wanted(stage), self.store, self.cluster, watcher)
        for note in failure_notes(self.store, [run.name for run, _ in wanted], self.config.seeds):
            console.print(note)

    def record(self) -> None:
        for run in self.runs.all:
            if not self.runs.sound_seeds(run, self.store):
                raise InputError(f"Every seed of {run.name} diverged. Lower the learning rate, and use a new --out.")
        for recording in self.recordings.all():
            recording.record(self.cluster)

    def assemble(self) -> None:
        assemble(
            self.cluster, self.store, [file for recording in self.recordings.all() for file in recording.ensembles()]
        )

    def analyse(self) -> None:
        claim_results(self.store, self.config.results(), self.basis())
        tables: Tables = {}
        for analysis in self.analyses:
            tables |= analysis.compute(tables)
        for name, frame in tables.items():
            self.store.write_frame(f"results/{name}.parquet", frame)

    def tables(self) -> Tables:
        names = dict.fromkeys(name for analysis in self.analyses for name in analysis.tables)
        return {name: self.store.read_frame(f"results/{name}.parquet") for name in names}

    def report(self) -> None:
        with progress("Writing the report", 1), house_style():
            self.store.write("report.html", self._page().html())

    def _page(self) -> Page:
        failures = failure_notes(self.store, [run.name for run in self.runs.all], self.config.seeds)
        page = Page(
            self.config.title(), self.config.summary(), self.task_notes() + failures, settings=settings_text(self.store)
        )
        tables = self.tables()
        for analysis in sorted(self.analyses, key=lambda analysis: analysis.place):
            part = analysis.report(tables, leads=page.answer is None)
            page = replace(
                page,
                warnings=page.warnings + part.warnings,
                findings=page.findings + part.findings,
                sections=page.sections + part.sections,
                answer=page.answer or part.answer,
            )
        return page
