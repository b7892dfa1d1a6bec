"""A run is a variant's seeds in one stretch of learning. Each has a folder under checkpoints/, and never changes.

A variant's training is a chain of runs: one for each task of a sequence, or for each time that the budget was raised.
They are named VARIANT, VARIANT@2, and so on. A transfer starts from the last, and is named as in VARIANT@2.TASK.
"""

import json
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from repscope.errors import InputError
from repscope.ray_app.storage import manifest
from repscope.ray_app.storage.groups import failed_seeds
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.config import StudyConfig, Variant
from repscope.ray_app.study.learners import Learner
from repscope.ray_app.study.model import TRAIN, TRANSFER, Model
from repscope.ray_app.study.sections import RANDOM, SCRATCH
from repscope.ray_app.study.tasks import Task, Tasks

FINAL = "final"
_BUDGETS = ("train.steps", "train.episodes")


@dataclass(frozen=True, eq=False)
class Run:
    config: StudyConfig
    variant: Variant
    name: str  # of its folder, and of its random streams
    stage: str
    phases: tuple[str, ...]  # the names of its tasks: one, unless its learner trains a whole sequence in one job
    task: Task  # the last of them
    unit: str  # step or episode
    budget: int
    setting: int  # the budget as the study file gave it
    after: Run | None = None  # whose agents go on learning here
    trunk_from: Run | None = None
    swept_rate: float | None = None
    rate_from: Run | None = None  # whose sweep serves this one too

    @property
    def model(self) -> Model:
        return self.variant.model

    @property
    def learner(self) -> Learner:
        return self.model.get_learner()

    @property
    def phase(self) -> str:
        return self.phases[-1]

    @cached_property
    def start(self) -> int:
        """The budget that the runs before this one spent."""
        return self.after.start + self.after.budget if self.after else 0

    @property
    def depth(self) -> int:
        return self.after.depth + 1 if self.after else 0

    @property
    def first(self) -> Run:
        return self.after.first if self.after else self

    @property
    def frozen(self) -> bool:
        return self.trunk_from is not None and self.phase not in self.config.transfer.fine_tuned

    @property
    def may_go_on(self) -> bool:
        """Whether a later run might take these agents further, and so needs their optimiser's state."""
        is_training = self.stage == TRAIN and self.swept_rate is None and self.budget > 0
        return is_training and not self.learner.trains_whole_sequences

    @property
    def snapshots(self) -> dict[str, int]:
        """The name of each set of stored weights, and how much of the budget is spent by then."""
        if self.swept_rate is not None:
            return {}
        count = self.model.train.snapshots if self.may_go_on else 0
        first = {self.model.untrained_weights: 0} if count and not self.after else {}
        between = range(1, count)
        return first | {f"{index:02d}": self.budget * index // count for index in between} | {FINAL: self.budget}

    @property
    def rate_setting(self) -> float | str:
        """A number, or "sweep"."""
        if self.budget == 0:
            return 0.0
        of_transfer = self.model.transfer.learning_rate if self.stage == TRANSFER else None
        return of_transfer or self.model.training_rate()

    def sweep(self) -> list[Run]:
        """The runs that pick this one's rate. A chain keeps the rate of its first."""
        if self.rate_from:
            return self.rate_from.sweep()
        rates = self.config.sweep.rates if self.rate_setting == "sweep" and not self.after else []
        return [replace(self, name=f"sweep.{self.name}.{rate:g}", swept_rate=rate) for rate in rates]

    def binding(self) -> dict[str, Any]:
        """The settings that shape its agents, which may not change once any is stored."""
        config = self.config
        settings = {key: value for key, value in self.model.used().items() if key not in _BUDGETS}
        options = (self.model.training_tasks() if self.stage == TRAIN else config.transfer.tasks)[self.phase]
        if self.stage == TRANSFER:
            settings |= {"transfer.steps": self.budget, "transfer.learning_rate": self.model.transfer.learning_rate}
            settings["transfer.fine_tuned"] = self.phase in config.transfer.fine_tuned
        elif self.budget:
            settings |= {"train.episodes": None, f"train.{self.unit}s": self.setting}
        if self.rate_setting == "sweep":
            settings |= {"sweep.rates": config.sweep.rates, "sweep.runs": config.sweep.runs}
            settings["sweep.task"] = self.rate_from and self.rate_from.phase
        return settings | {"the task": json.dumps(options, sort_keys=True)}


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A variant's agents at one point of training, or at the end of a transfer."""

    run: Run
    weights: str  # its name among the run's snapshots
    label: str  # its name among those of its source

    @property
    def source(self) -> str:
        """Names its folder under representations/."""
        return self.run.variant.name + f".{self.run.phase}" * (self.run.stage == TRANSFER)

    @property
    def at(self) -> int:
        return self.run.start + self.run.snapshots[self.weights]


class Runs:
    """All the runs of a study. The store tells where earlier budgets ended."""

    def __init__(self, config: StudyConfig, store: Store | None = None) -> None:
        self.config, self.store, self.tasks = config, store, Tasks(store)
        self.chains = {name: self.chain_of(variant) for name, variant in config.expanded.items()}
        self.training = [run for chain in self.chains.values() for run in chain]
        self.transfers = [
            self._transfer(variant, task)
            for task in config.transfer.tasks
            for variant in config.expanded.values()
            if not (variant.baseline == SCRATCH and self.frozen_twin(task))
        ]
        self.all = self.training + self.transfers
        if len({run.name.casefold() for run in self.all}) < len(self.all):
            raise InputError("A variant is named as another's transfer would be, VARIANT.TASK. Rename one of them.")

    def __getitem__(self, name: str) -> Run:
        return next(run for run in self.all if run.name == name)

    def has_scratch(self) -> bool:
        return any(variant.baseline == SCRATCH for variant in self.config.expanded.values())

    def frozen_twin(self, task: str) -> str | None:
        """From scratch, a fine-tuned task is no different from a frozen one with its options, so it is run once."""
        transfer = self.config.transfer
        if task not in transfer.fine_tuned:
            return None
        alike = (name for name, options in transfer.tasks.items() if options == transfer.tasks[task])
        return next((name for name in alike if name not in transfer.fine_tuned), None)

    def chain_of(self, variant: Variant) -> list[Run]:
        if variant.baseline == SCRATCH:
            return []
        model, learner = variant.model, variant.model.get_learner()
        tasks, unit = model.training_tasks(), learner.unit(model)
        setting: int = getattr(model.train, f"{unit}s")
        budget = model.training_budget(setting)
        links: list[tuple[tuple[str, ...], int, int]]
        if variant.baseline == RANDOM:
            links = [((list(tasks)[-1],), 0, setting)]
        elif learner.trains_whole_sequences:
            links = [(tuple(tasks), budget * len(tasks), setting)]
        elif model.has_sequence():
            links = [((name,), budget, setting) for name in tasks]
        else:
            ends = [*self._earlier_ends(variant.name, f"train.{unit}s", setting), setting]
            budgets = np.diff([0, *map(model.training_budget, ends)]).tolist()
            links = [((TRAIN,), spent, end) for spent, end in zip(budgets, ends, strict=True)]
        chain: list[Run] = []
        for phases, spent, end in links:
            task = self.tasks.of(model.env_with(tasks[phases[-1]]), model.agent.feedback)
            name, earlier = _link_name(variant.name, len(chain)), chain[-1] if chain else None
            chain.append(Run(self.config, variant, name, TRAIN, phases, task, unit, spent, end, after=earlier))
        return chain

    def _earlier_ends(self, variant: str, key: str, setting: int) -> list[int]:
        """The budgets that stored runs of this variant were given, where today's is larger."""
        ends: list[int] = []
        while self.store and (end := manifest.bound_value(self.store, _link_name(variant, len(ends)), key)):
            if not max(ends, default=0) < end < setting:
                break
            ends.append(end)
        return ends

    def _transfer(self, variant: Variant, task: str) -> Run:
        trunk, steps = next(reversed(self.chains[variant.name]), None), variant.model.transfer.steps
        name = f"{trunk.name if trunk else variant.name}.{task}"
        target = self.tasks.of(variant.model.env_with(self.config.transfer.tasks[task]), variant.model.agent.feedback)
        run = Run(self.config, variant, name, TRANSFER, (task,), target, "step", steps, steps, trunk_from=trunk)
        swept = self.config.sweep.task
        has_own_sweep = task == swept or task in self.config.transfer.fine_tuned
        return replace(run, rate_from=self._transfer(variant, swept)) if swept and not has_own_sweep else run

    def training_snapshots(self, variant: str) -> list[Snapshot]:
        """Between the first and the last, they are numbered: within each task of a sequence, and else throughout."""
        snapshots = []
        for link, run in enumerate(chain := self.chains[variant]):
            count = run.model.train.snapshots
            for weights in run.snapshots:
                if (run is chain[-1] and weights == FINAL) or weights == run.model.untrained_weights:
                    label = weights
                else:
                    index = count if weights == FINAL else int(weights)
                    label = f"{run.phase}-{index:02d}" if run.model.has_sequence() else f"{link * count + index:02d}"
                snapshots.append(Snapshot(run, weights, label))
        return snapshots

    def snapshots(self) -> list[Snapshot]:
        training = [snapshot for variant in self.chains for snapshot in self.training_snapshots(variant)]
        return training + [Snapshot(run, FINAL, FINAL) for run in self.transfers]

    def trained(self) -> list[Snapshot]:
        """Each variant's agents at the end of training."""
        return [Snapshot(chain[-1], FINAL, FINAL) for chain in self.chains.values() if chain]

    def sound_seeds(self, run: Run, store: Store) -> list[int]:
        """A seed that diverged in training is lost throughout: its trunk may still be finite, and seem to transfer."""
        count = self.config.seeds
        lost = {
            seed for link in (*self.chains[run.variant.name], run) for seed in failed_seeds(store, link.name, count)
        }
        return [seed for seed in range(count) if seed not in lost]

    def lineage(self, run: Run, store: Store) -> list[Any]:
        """What tells the agents of this run's variant from any that it had before."""
        links = [link.name for link in self.chains[run.variant.name]]
        return [links, list(run.model.training_tasks()), self.sound_seeds(run, store), manifest.identity(store)]

    def built_on(self, run: str, other: str) -> bool:
        """Whether the agents of one stored run start from those of another, which this study need not name."""
        variant, _, link = other.partition("@")
        later = re.fullmatch(rf"{re.escape(variant)}(?:@(\d+))?(\.[A-Za-z][\w-]*)?", run)
        if not later or not (link or "1").isdigit() or run in self.config.expanded:
            return False
        return (int(later[1] or 1), bool(later[2])) > (int(link or 1), False)


def _link_name(variant: str, earlier_links: int) -> str:
    return f"{variant}@{earlier_links + 1}" if earlier_links else variant
