"""The settings of one variant: its task, its learner, its network and how it trains and transfers."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from repscope.agents.dqn.auxiliary import Auxiliary, NextAgentState, Setting, SuccessorFeatures
from repscope.analysis.readers.parquet import FORMAT_VERSION
from repscope.errors import listed
from repscope.ray_app.study.fields import Section, code_of, flattened
from repscope.ray_app.study.learners import LEARNERS, Learner, learner_named
from repscope.ray_app.study.sections import Agent, Env, Tasks, Train, Transfer

if TYPE_CHECKING:
    from repscope.ray_app.study.runs import Run

TRAIN, TRANSFER = "train", "transfer"
STAGES = (TRAIN, TRANSFER, "record", "assemble", "analyse", "report")
Losses = dict[str, Callable[[Setting], Auxiliary] | None]
GENERAL_LOSSES: Losses = {"none": None, "next-agent-state": NextAgentState, "successor-features": SuccessorFeatures}
AUXILIARY_SETTINGS = {"agent.loss", "agent.loss_weight"}
STOP_SETTINGS = {"train.stop_at", "train.stop_episodes", "train.stop_every"}
OF_A_LEAKY_CORE = {"agent.leak", "agent.noise"}
_SHAPE_NO_AGENT = {"env.keeps_state", "env.best_return"}  # and so may change after training


class Model(Section):
    """What a grid may vary. The methods that ignore most of `self` are there for a paper's bundle to override."""

    env: Env
    sequence: Tasks = Field({}, max_length=100)
    learner: str = "a3c"
    agent: Agent = Agent()
    train: Train = Train()
    transfer: Transfer = Transfer()

    untrained_weights: ClassVar[str] = "untrained"  # what the first snapshot's files are called
    defaults_before_format_3: ClassVar[dict[str, Any]] = {}  # by dotted key, where they have changed since
    _trained_in_format: int = PrivateAttr(FORMAT_VERSION)  # of the folder's first agents

    @model_validator(mode="after")
    def _note_the_format(self, info: ValidationInfo) -> Model:
        self._trained_in_format = (info.context or {}).get("trained_in_format", FORMAT_VERSION)
        return self

    @field_validator("learner")
    @classmethod
    def _is_a_learner(cls, name: str) -> str:
        if name.lower() not in LEARNERS:
            raise ValueError(f"the learners are {listed(LEARNERS)}")
        return name.lower()

    def get_learner(self) -> Learner:
        return learner_named(self.learner)

    def training_tasks(self) -> dict[str, dict[str, Any]]:
        """In order, with what each changes in the environment's options."""
        return self.sequence or {TRAIN: {}}

    def has_sequence(self) -> bool:
        return self.training_tasks() != {TRAIN: {}}

    def env_with(self, changes: dict[str, Any]) -> Env:
        return self.env.model_copy(update={"options": self.env.options | changes})

    def named_losses(self) -> Losses:
        return GENERAL_LOSSES

    def auxiliary_loss(self) -> Any:
        """A name, or the user's code."""
        return "none" if "agent.loss" in self._unread_in_this_folder() else self.agent.loss

    def _unread_in_this_folder(self) -> set[str]:
        return learner_named(self.learner).unread_before_format_3 if self._trained_in_format < 3 else set()

    def earlier_defaults(self) -> dict[str, Any]:
        """Those with which this folder's first agents were trained, and any more must be."""
        return self.defaults_before_format_3 if self._trained_in_format < 3 else {}

    def training_rate(self) -> float | str:
        """A number, or "sweep"."""
        return self.train.learning_rate

    def training_budget(self, setting: int) -> int:
        return setting

    def curve_points(self, budget: int) -> int:
        return min(40, budget)

    def measured_cost(self, run: Run) -> tuple[float, int] | None:
        """Seconds per seed and step, and the largest group worth forming, where they are known."""
        return None

    def unread(self) -> set[str]:
        """The dotted keys of the settings that mean nothing to this learner."""
        learner = self.get_learner()
        others = {key for name in LEARNERS for key in learner_named(name).own_settings} - learner.own_settings
        others |= self._unread_in_this_folder() | (set() if self.agent.core == "leaky-rnn" else OF_A_LEAKY_CORE)
        return others | ({"train.steps", "train.episodes"} - {f"train.{learner.unit(self)}s"})

    def why_unread(self, key: str) -> str:
        if key in self._unread_in_this_folder():
            return f"is only for a new --out, as {self.learner} lacked it when this folder was begun"
        if key in OF_A_LEAKY_CORE:
            return "is only for agent.core: leaky-rnn"
        readers = [name for name in LEARNERS if key in learner_named(name).own_settings]
        return f"is only for learner: {listed(readers)}" if readers else "is a second budget"

    def used(self) -> dict[str, Any]:
        """By dotted key, what shapes an agent in training. Options are one value, so that an added one is a change."""
        settings = self.model_dump(mode="json", exclude={"sequence", "transfer"})
        settings["env"]["options"] = json.dumps(settings["env"]["options"], sort_keys=True)
        unused = self.unread() | _SHAPE_NO_AGENT
        return {key: value for key, value in flattened(settings).items() if key not in unused} | code_of(self)
