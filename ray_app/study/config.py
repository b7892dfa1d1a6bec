"""The one schema of every study, and the variants that it expands to."""

import itertools
import math
import re
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, PrivateAttr, TypeAdapter, ValidationInfo, field_validator, model_validator

from repscope.errors import InputError, listed
from repscope.plugins import Plugin
from repscope.ray_app.cluster.shipping import name_within
from repscope.ray_app.study.fields import (
    Count,
    Label,
    Names,
    Number,
    UserPath,
    assign,
    explain,
    flattened,
    not_boolean,
    plugins_in,
)
from repscope.ray_app.study.model import TRAIN, Model
from repscope.ray_app.study.sections import (
    RANDOM,
    SCRATCH,
    AnalysisSettings,
    Options,
    RecordSettings,
    Reference,
    Sweep,
    Tracking,
)

_MOST_VARIANTS = 200
_SHARED_BY_ALL = ("transfer.tasks", "transfer.along", "transfer.fine_tuned", "transfer.baselines")
Changes = dict[str, Any]  # values by their dotted keys


@dataclass(frozen=True)
class Variant:
    name: str
    model: Model
    baseline: str | None = None  # RANDOM is never trained before its transfers, and SCRATCH has only those


class StudyConfig(Model):
    study: str
    seed: Annotated[int, BeforeValidator(not_boolean)] = 0
    seeds: Count = Field(8, le=10_000)
    variants: Any = None  # names to pick, or each one's changes by its name
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    sweep: Sweep = Sweep()
    record: RecordSettings = RecordSettings()
    reference: Reference = Reference()
    analysis: AnalysisSettings = AnalysisSettings()
    files: list[UserPath] = []  # that your code reads, and a cluster's nodes therefore need
    checkpoint_seconds: Number = 60
    tracking: Tracking = Tracking()

    model_type: ClassVar[type[Model]] = Model
    _shipped_files: dict[str, Path] = PrivateAttr()
    _expanded: dict[str, Variant] = PrivateAttr()

    @property
    def shipped_files(self) -> dict[str, Path]:
        """The `files`, by their names below the study's folder."""
        return self._shipped_files

    @property
    def expanded(self) -> dict[str, Variant]:
        """The variants that run, by name."""
        return self._expanded

    @property
    def baseline(self) -> Variant:
        """The variant that the others are held against in transfer."""
        return min(self.expanded.values(), key=lambda variant: variant.baseline is not None)

    def named_variants(self) -> dict[str, Changes]:
        """A bundle's, which `variants` may pick by name."""
        return {}

    def title(self) -> str:
        return f"A study of {self.model_dump(include={'env'})['env']['name']}"

    def summary(self) -> str:
        trained = "1 agent was" if self.seeds == 1 else f"{self.seeds} agents were"
        if len(self.expanded) > 1:
            trained = f"For each of {len(self.expanded)} variants, {trained}"
        steps = [f"trained on {f'the tasks {listed(self.sequence, 12)} in turn' if self.sequence else 'the task'}"]
        steps += [f"transferred to {listed(self.transfer.tasks, 12)}"] * bool(self.transfer.tasks)
        steps += ["held against your recordings"] * bool(self.reference.recordings)
        return f"{trained} {', and '.join(steps)}."

    def run_tags(self) -> dict[str, str]:
        """For every MLflow run."""
        return {}

    def run_suffix(self) -> str:
        """Ends the name of every MLflow run."""
        return ""

    def plugins(self) -> list[Plugin]:
        return [*plugins_in(self), *plugins_in([variant.model for variant in self.expanded.values()])]

    def results(self) -> dict[str, Any]:
        """The settings that any result depends on."""
        return {k: v for k, v in self.resolved().items() if k not in ("tracking", "files", "checkpoint_seconds")}

    def resolved(self) -> dict[str, Any]:
        """Every setting that a variant reads, as a study file would give it."""
        settings = self.model_dump(mode="json")
        models = [variant.model for variant in self.expanded.values()]
        left_out = set.intersection(*(model.unread() for model in models))
        for key in {key for model in models for key in self._defaults_of(model)} - left_out:
            section, name = key.split(".")
            readers = (model for model in models if key not in model.unread())
            settings[section][name], *others = {
                self._defaults_of(one).get(key, settings[section][name]) for one in readers
            }
            left_out |= {key} if others else set()  # each learner has its own
        for key in left_out:
            section, name = key.split(".")
            del settings[section][name]
        return {"study": self.study} | settings

    def _defaults_of(self, model: Model) -> Changes:
        """Its learner's, for the settings that neither the study nor its bundle gives; and those of an earlier format.

        Where learners are compared, none brings its own network, which would be taken for the learner's effect.
        """
        named = self.grid.get("learner") or [one.get("learner", self.learner) for one in self._families().values()]
        learners = {str(name).lower() for name in named}
        given = flattened(self.model_dump(include={"agent", "train"}, exclude_unset=True))
        defaults = {key: value for key, value in model.earlier_defaults().items() if key not in given}
        for key, value in model.get_learner().defaults.items():
            section, name = key.split(".")
            here, in_general = getattr(self, section), Model.model_fields[section].default
            if section == "agent" and len(learners) > 1:
                continue
            if name not in here.model_fields_set and getattr(here, name) == getattr(in_general, name):
                defaults[key] = value
        return defaults

    @field_validator("variants")
    @classmethod
    def _names_or_changes(cls, given: Any) -> Any:
        kind: Any = Annotated[dict[Label, Options], Field(min_length=1)] if isinstance(given, dict) else Names[str]
        return None if given is None else TypeAdapter(kind).validate_python(given)

    @model_validator(mode="after")
    def _expand(self, info: ValidationInfo) -> StudyConfig:
        folder = Path((info.context or {}).get("folder", ".")).absolute()
        self._shipped_files = {name_within(folder, Path(path)): Path(path) for path in self.files}
        catalogue = self._catalogue()
        models = {name: self._changed(changes, name, info) for name, (_, changes) in catalogue.items()}
        self._expanded = {}
        for name in self._picked(catalogue):
            if name in models:
                self._expanded[name] = Variant(name, models[name])
                models[name].get_learner().check_settings(models[name])
                self._refuse_unread(catalogue[name][0], models[name])
            else:
                self._expanded[name] = Variant(name, self._baseline_model(models, catalogue, info), baseline=name)
        self._refuse_unread_by_all(list(models.values()))
        self._check_names()
        return self

    def _families(self) -> dict[str, Changes]:
        """The variants before the grid multiplies them."""
        given = self.variants if isinstance(self.variants, dict) else self.named_variants()
        return {name: _dotted(changes) for name, changes in given.items()} or {"": {}}

    def _catalogue(self) -> dict[str, tuple[str, Changes]]:
        """Every variant that could be picked, with its family and its changes."""
        if math.prod(map(len, self.grid.values())) > _MOST_VARIANTS:
            raise ValueError(f"grid expands to more than {_MOST_VARIANTS} variants")
        catalogue: dict[str, tuple[str, Changes]] = {}
        for (family, changes), values in itertools.product(
            self._families().items(), itertools.product(*self.grid.values())
        ):
            name = "_".join(filter(None, [family, *map(_name_part, self.grid, values, strict=True)])) or "agent"
            if name.casefold() in map(str.casefold, catalogue):  # many file systems ignore letter case
                raise ValueError(f"two variants get the name {name}")
            catalogue[name] = family, changes | dict(zip(self.grid, values, strict=True))
        return catalogue

    def _changed(self, changes: Changes, name: str, info: ValidationInfo) -> Model:
        settings = deepcopy(self.model_dump(include=set(self.model_type.model_fields), exclude_unset=True))
        for key, value in changes.items():
            if key in ("transfer", "sequence") or key.startswith(_SHARED_BY_ALL):
                raise ValueError(f"{key} is the same for all variants, so {name} cannot change it")
            assign(settings, key, value)
        with explain(self.model_type, "grid" if self.grid else f"variants.{name}"):
            model = self.model_type.model_validate(deepcopy(settings), context=info.context)
            defaults = {key: value for key, value in self._defaults_of(model).items() if key not in changes}
            for key, value in defaults.items():
                assign(settings, key, value)
            return self.model_type.model_validate(settings, context=info.context) if defaults else model

    def _picked(self, catalogue: dict[str, tuple[str, Changes]]) -> list[str]:
        """A list names all that run, baselines too. A family's name stands for each of its points of the grid."""
        baselines: list[str] = list(self.transfer.baselines) if self.transfer.tasks else []
        if not isinstance(self.variants, list):
            if taken := [name for name in baselines if name in catalogue]:
                raise ValueError(f"a variant is called {taken[0]}, as a baseline of the transfer is. Rename it")
            return [*catalogue, *baselines]
        picked = []
        for given in self.variants:
            found = [name for name, (family, _) in catalogue.items() if given in (name, family)]
            if not found and given not in (RANDOM, SCRATCH):
                known = listed(dict.fromkeys([*catalogue, *baselines]), 30)
                raise ValueError(f"variants has {given}, but the variants are {known}")
            if found or given != SCRATCH or self.transfer.tasks:  # which has nothing to learn without a transfer
                picked += found or [given]
        if not set(picked) & {*catalogue, RANDOM}:
            raise ValueError("variants needs a representation besides scratch")
        return list(dict.fromkeys(picked))

    def _baseline_model(
        self, models: dict[str, Model], catalogue: dict[str, tuple[str, Changes]], info: ValidationInfo
    ) -> Model:
        """The first variant's, without an auxiliary loss."""
        first = next((name for name in self._picked(catalogue) if name in models), next(iter(models)))
        return self._changed(catalogue[first][1] | {"agent.loss": "none"}, first, info)

    def _refuse_unread(self, family: str, model: Model) -> None:
        changes = self._families()[family]
        if ignored := [key for key in changes if key in model.unread() and changes[key] is not None]:
            raise InputError(f"The variant {family} sets {ignored[0]}, which {model.why_unread(ignored[0])}")

    def _refuse_unread_by_all(self, models: list[Model]) -> None:
        given = flattened(self.model_dump(include={"agent", "train"}, exclude_unset=True)) | self.grid
        for key in sorted(set.intersection(*(model.unread() for model in models))):
            if given.get(key) is not None:
                raise InputError(f"{key} {models[0].why_unread(key)}, and would be ignored")

    def _check_names(self) -> None:
        if len(self.expanded) > _MOST_VARIANTS + 2:
            raise ValueError(f"there are more than {_MOST_VARIANTS} variants")
        if alike := [name for name in self.reference.controls if name in self.expanded]:
            raise ValueError(f"reference.controls has {listed(alike)}, which names a variant too. Rename the control")
        if alike := [name for name in self.transfer.tasks if name in (TRAIN, *self.training_tasks())]:
            raise ValueError(f"transfer.tasks has {listed(alike)}, which names a phase of training too. Rename it")
        if "variant" in self.transfer.tasks:
            raise ValueError("a transfer task cannot be called variant, as a column of the report is. Rename it")
        frozen = [name for name in self.transfer.tasks if name not in self.transfer.fine_tuned]
        if self.sweep.task not in (None, *frozen):
            raise ValueError(
                f"sweep.task is {self.sweep.task}, but the frozen transfers are {listed(frozen) or 'none'}"
            )
        trained = [name for name, variant in self.expanded.items() if not variant.baseline]
        if self.record.walker not in (None, *trained):
            raise ValueError(f"record.walker is {self.record.walker}, but the variants are {listed(trained, 30)}")


def _dotted(changes: Changes) -> Changes:
    """A variant's changes may be nested, as the study's own sections are."""
    dotted: Changes = {}
    for key, value in changes.items():
        is_section = isinstance(value, dict) and "." not in key
        dotted |= flattened(value, f"{key}.") if is_section else {key: value}
    return dotted


def _name_part(key: str, value: Any) -> str:
    """A word stands alone, as in gru. Any other value follows its key, as in width-64."""
    text = "x".join(map(str, value)) or "none" if isinstance(value, list) else str(value)
    name = text if isinstance(value, str) else f"{key.rpartition('.')[2]}-{text}"
    return re.sub(r"[^\w.+-]+", "-", name).strip("-._")[:80]
