"""The sections of a study file. A paper's bundle subclasses them for its own defaults."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, field_serializer, model_validator

from repscope.analysis.comparison import QUESTIONS
from repscope.analysis.properties import Definitions
from repscope.analysis.ranking_words import CONTROL_NAMES
from repscope.analysis.settings import MOST_PERMUTATIONS, Settings
from repscope.errors import listed
from repscope.ray_app.study.fields import (
    Amount,
    Code,
    Count,
    Flag,
    Label,
    NameOrCode,
    Names,
    Number,
    Rate,
    Section,
    Share,
    Steps,
    UserPath,
    UserPaths,
    Width,
    as_list,
    code_or,
    not_boolean,
    without_password,
)

RANDOM, SCRATCH = "random", "scratch"
OVERALL = "overall"  # the mean over the tasks of `transfer.along`, which is reported as one more
Options = Annotated[dict[str, Any], BeforeValidator(lambda options: {} if options is None else options)]
WidthsOrCode = Annotated[Any, *code_or(Annotated[list[Width], Field(max_length=8)])]
CoreOrCode = Annotated[Any, *code_or(Literal["gru", "lstm", "rnn", "leaky-rnn", "feed-forward", "none"] | None)]
Tasks = dict[Label, Options]  # by name, what each changes in `env.options`


class Tracking(Section):
    uri: str | None = None
    experiment: str = Field("repscope", min_length=1, max_length=250)

    @field_serializer("uri")
    def _never_store_a_password(self, uri: str | None) -> str | None:
        return uri and without_password(uri)


class Env(Section):
    name: NameOrCode
    options: dict[str, Any] = {}
    time_limit: Count = 10_000
    keeps_state: bool = True
    channels: Literal["first", "last"] | None = None
    compiled: Flag = False
    best_return: Rate | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_name_alone(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given


class Agent(Section):
    convolutions: list[tuple[Width, Width, Width, Annotated[int, Field(ge=0, le=64)]]] | None = None
    encoder: WidthsOrCode = [64]
    core: CoreOrCode = None
    width: Width = 32
    activation: Literal["relu", "tanh", "fta"] | None = None
    layer_norm: Flag = False
    feedback: Flag = False
    leak: Annotated[Rate, Field(le=1)] = 0.2
    noise: Number = 0.05
    head: list[Width] = Field([64], max_length=8)
    loss: NameOrCode = "none"
    loss_weight: Number = 1.0
    trunk: Literal["grid", "general"] = "general"

    @model_validator(mode="after")
    def _a_module_is_the_whole_encoder(self) -> Agent:
        if callable(self.encoder) and self.convolutions and "convolutions" in self.model_fields_set:
            raise ValueError("your module takes the place of the convolutions too. Remove agent.convolutions")
        return self


class Train(Section):
    learning_rate: Number | Literal["sweep"] = 1e-3
    discount: Share = 0.99
    snapshots: Count = Field(1, le=99)
    steps: Steps = 50_000
    episodes: Annotated[Count, Field(le=1_000_000)] | None = 1000
    workers: Count = Field(2, le=64)
    rollout: Count = Field(40, le=100_000)
    decay: Share = Field(0.99, lt=1)
    trace_decay: Share = 0.9
    critic_weight: Number = 0.5
    entropy_weight: Number = 0.01
    replay: Count = Field(10_000, le=10_000_000)
    target_every: Count = 128
    batch: Count = Field(32, le=100_000)
    epsilon: Share = 0.1
    epsilon_steps: Annotated[int, BeforeValidator(not_boolean), Field(ge=0)] = 0
    scale_rewards: Flag = True
    epochs: Count = Field(10, le=1000)
    window: Count = Field(32, le=100_000)
    copies: Annotated[Count, Field(le=1024)] | None = None
    clip: Rate = 0.2
    largest_norm: Rate = 0.5
    stop_at: Annotated[float, BeforeValidator(not_boolean), Field(allow_inf_nan=False)] | None = None
    stop_episodes: Count = Field(100, le=100_000)
    stop_every: Count = 10_000

    @model_validator(mode="before")
    @classmethod
    def _steps_replace_the_default_episodes(cls, given: Any) -> Any:
        return {"episodes": None} | given if isinstance(given, dict) and "steps" in given else given


def series_of(along: Any) -> dict[str, dict[str, Any]]:
    """A task for each value of one option, named as in length-0_5."""
    if not (isinstance(along, dict) and all(isinstance(values, list) for values in along.values())):
        raise ValueError("along takes an option of the task and a list of numbers, as in {length: [0.25, 0.5, 1]}")
    for values in along.values():
        if not all(type(value) in (int, float) for value in values) or len(set(values)) < len(values):
            raise ValueError("along takes distinct numbers. Other changes go under `tasks`")
    return {
        re.sub(r"[^\w-]", "_", f"{option}-{value}"): {option: value}
        for option, values in along.items()
        for value in values
    }


class Transfer(Section):
    tasks: Tasks = Field({}, max_length=1000)
    along: dict[str, Annotated[list[Any], Field(min_length=2)]] = Field({}, max_length=1)
    fine_tuned: Annotated[list[str], BeforeValidator(as_list)] = []
    baselines: Annotated[list[Literal["random", "scratch"]], BeforeValidator(as_list)] = ["random", "scratch"]
    steps: Steps = 20_000
    learning_rate: Rate | Literal["sweep"] | None = None

    named_tasks: ClassVar[dict[str, dict[str, Any]]] = {}  # a bundle's, which a name alone stands for

    @model_validator(mode="before")
    @classmethod
    def _look_up_names(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        series = series_of(given.get("along") or {})
        tasks = as_list(given.get("tasks", None if series else cls.model_fields["tasks"].default)) or {}
        if isinstance(tasks, list):
            names = [str(name).lower() for name in tasks]
            if unknown := [name for name in names if name not in cls.named_tasks]:
                known = f"The named tasks are {listed(cls.named_tasks)}. For another, give" * bool(cls.named_tasks)
                raise ValueError(f"tasks has {listed(unknown)}. {known or 'Give'} its options: NAME: {{OPTION: VALUE}}")
            tasks = {name: cls.named_tasks[name] for name in names}
        if series and isinstance(tasks, dict):
            if taken := [name for name in tasks if tasks[name] != series.get(name, tasks[name]) or name == OVERALL]:
                raise ValueError(f"tasks has {listed(taken)}, a name that `along` takes. Rename it")
            tasks = tasks | series
        fine_tuned = [name for name in cls.model_fields["fine_tuned"].default if name in tasks]
        return {"fine_tuned": fine_tuned} | given | {"tasks": tasks}

    @model_validator(mode="after")
    def _fine_tunes_its_tasks(self) -> Transfer:
        if unknown := [name for name in self.fine_tuned if name not in self.tasks]:
            raise ValueError(f"fine_tuned has {listed(unknown)}, but the tasks are {listed(self.tasks) or 'none'}")
        if tuned := [name for name in self.fine_tuned if name in series_of(self.along)]:
            raise ValueError(f"fine_tuned has {listed(tuned)}, but the trunk stays frozen in the tasks of `along`")
        return self


class Sweep(Section):
    rates: Names[Rate] = [0.003, 0.001, 0.0003, 0.0001, 0.00003, 0.00001]
    runs: Count = Field(5, le=100)
    task: str | None = None


class RecordSettings(Section):
    layers: Names[str] = ["core"]
    episodes: Count = Field(100, le=100_000)
    most_steps: Count = Field(20_000, le=1_000_000)
    states: Count = Field(1000, ge=20, le=20_000)
    walker: str | None = None
    actions: Literal["greedy", "sampled"] = "greedy"
    curve_variable: str | None = None  # a number in the task's info, against which choices and accuracy are drawn


class Reference(Section):
    recordings: UserPaths | None = None  # a file, or one for each subject
    controls: dict[Annotated[str, Field(min_length=1)], UserPath] = {}
    subject: str | None = None
    condition: str = "condition"
    stratum: str = "stratum"
    target: str = "target"
    units: str | None = None
    trials: UserPath | None = None  # the animals' behaviour, with a row per trial
    choice: str = "choice"
    replay: Names[str] | None = None  # the columns of `trials` that reach the task
    wait: Annotated[int, BeforeValidator(not_boolean)] = 0  # the action in a replay where no choice is offered

    def recording_paths(self) -> list[Path]:
        return list(map(Path, [self.recordings] if isinstance(self.recordings, str) else self.recordings or []))

    def is_given(self) -> bool:
        return bool(self.recordings)

    @model_validator(mode="after")
    def _replay_is_possible(self) -> Reference:
        if self.replay and not self.trials:
            raise ValueError("replay names columns of the animals' trials. Set reference.trials too")
        if self.choice in (self.replay or ()):
            raise ValueError(f"replay has {self.choice}, but the choice is imposed and not shown. Leave it out")
        return self

    @model_validator(mode="after")
    def _controls_are_usable(self) -> Reference:
        if self.controls and not self.is_given():
            raise ValueError("controls are held against recordings. Set reference.recordings too")
        if taken := [name for name in self.controls if name in CONTROL_NAMES]:
            raise ValueError(f"a control cannot be called {listed(taken)}, as one of repscope's is. Rename it")
        return self


class AnalysisSettings(Section):
    questions: Names[Literal["geometry", "latent", "decoding", "prediction"]] = list(QUESTIONS)  # type: ignore[arg-type]
    distance: str = "angular"
    similarity: NameOrCode = "spearman"
    reduce: Literal["auto"] | Amount = "auto"
    null: Literal["conditions", "visits"] = "conditions"
    procedure: Literal["default", "paper"] = "default"
    over_conditions: Flag = False
    permutations: Count = Field(10_000, le=MOST_PERMUTATIONS)
    components: Count = 10
    reg: Number = Settings.reg
    solver: Literal["repscope", "pyrcca"] = "repscope"
    neighbours: Count = Settings.neighbours
    splits: Count = Field(Settings.splits, le=10_000)
    decoding_permutations: Count = Field(Settings.decoding_permutations, le=100_000)
    dsa_delays: Count | None = None
    dsa_rank: Count | None = None
    variables: Names[str] | None = None  # the parts of a condition's label, as in left/rewarded
    time_unit: str | None = None  # for the figures' axes
    bootstrap: Count = Field(2000, le=100_000)
    compare_rdms: bool = True
    definitions: Definitions = "thesis"
    properties: dict[Label, Code] = {}

    def settings(self, **changes: Any) -> Settings:
        """Those of the comparisons with recordings."""
        return Settings(**{name: value for name, value in self if name in Settings.__dataclass_fields__} | changes)

    @model_validator(mode="after")
    def _is_possible(self) -> AnalysisSettings:
        self.settings().check_reduction(None if self.reduce == "auto" else self.reduce)
        return self
