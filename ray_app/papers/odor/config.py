"""The paper's settings, as defaults of the one schema. `analysis.procedure` alone is not the paper's."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from repscope.analysis.settings import MOST_PERMUTATIONS
from repscope.envs.odor import PROBLEMS, RAT_ORDER, trial_labels
from repscope.ray_app.papers.odor.training import OdorA3C
from repscope.ray_app.study.config import Changes, StudyConfig
from repscope.ray_app.study.fields import Amount, Count, Flag, Names, Number, Section, Share, UserPath
from repscope.ray_app.study.learners import Learner
from repscope.ray_app.study.learners.a3c import A3C, fits_tables
from repscope.ray_app.study.model import Model
from repscope.ray_app.study.sections import Agent, AnalysisSettings, Env, RecordSettings, Reference, Train, WidthsOrCode

CORES = {"rnn": "gru", "ffn": "feed-forward", "lstm": "lstm", "plain-rnn": "rnn"}
REFERENCE = "reference"
_LABELS = {"rnn": "GRU", "ffn": "feed-forward", "lstm": "LSTM", "plain-rnn": "plain RNN"}
_LEARNER = OdorA3C()
_POINTS_PER_PROBLEM = 20
# What the paper's analysis, which pairs each problem's snapshots with its days of recording, has no use for.
_UNUSED = {
    "analysis": ("questions", "reduce", "null"),
    "reference": ("subject", "condition", "stratum", "target", "units"),
}
_ELSEWHERE = "For that, use study: custom with env: repscope/OdorSequence-v0"


class OdorEnv(Env):
    name: Literal["repscope/OdorSequence-v0"] = "repscope/OdorSequence-v0"
    time_limit: Count = 100_000
    keeps_state: bool = False
    compiled: Literal[True] = True


class Task(Section):
    problems: Count = Field(5, le=len(PROBLEMS))
    order: str = Field(RAT_ORDER, pattern="^[ab]+$", max_length=1000)

    @model_validator(mode="after")
    def _visits_every_condition_twice(self) -> Task:
        if trial_labels(self.order)["visit"].count(1) < 24:
            raise ValueError("order must give each of the four sequences at least twice")
        return self


class OdorAgent(Agent):
    encoder: WidthsOrCode = [256, 128, 64]


class OdorTrain(Train):
    episodes: Annotated[Count, Field(le=1_000_000)] | None = 100
    snapshots: Count = Field(15, le=99)
    rollout: Count = Field(120, le=100_000)
    decay: Share = Field(0.9, lt=1)
    discount: Share = 0.5
    critic_weight: Number = 1.0
    scale_rewards: Flag = False
    entropy_weight: Number = 0.3


class OdorRecord(RecordSettings):
    episodes: Count = Field(1, le=100_000)
    states: Count = Field(500, ge=20, le=20_000)


class ReferenceSettings(Reference):
    recordings: UserPath | None = None  # a table, or a folder of them
    subjects: Count = Field(9, le=100)
    neurons: Count = Field(12, le=200)

    def is_given(self) -> bool:
        return True  # or else simulated


class OdorAnalysis(AnalysisSettings):
    permutations: Count = Field(100_000, le=MOST_PERMUTATIONS)
    nulls: Names[Literal["conditions", "visits"]] = ["conditions", "visits"]
    reduce_reference: Amount = 0.8
    reduce_agents: Amount = 32

    @model_validator(mode="after")
    def _is_the_papers_kind(self) -> OdorAnalysis:
        if "conditions" not in self.nulls:
            raise ValueError("nulls must include conditions, which decides the verdicts")
        if (self.distance, self.similarity) != ("angular", "spearman"):
            raise ValueError(f"the paper's questions take angles and Spearman's correlation. {_ELSEWHERE}")
        return self


class OdorModel(Model):
    env: OdorEnv = OdorEnv()
    task: Task = Task()
    agent: OdorAgent = OdorAgent()
    train: OdorTrain = OdorTrain()

    @model_validator(mode="after")
    def _keeps_to_the_problems(self) -> OdorModel:
        if self.sequence or self.env.options:
            raise ValueError(f"The odor study's sequence and env.options are set under task. {_ELSEWHERE}")
        return self

    def get_learner(self) -> Learner:
        """Any other learner, budget or kind of network takes the problems as a sequence like any other."""
        is_the_papers = type(usual := super().get_learner()) is A3C and self.train.episodes is not None
        return _LEARNER if is_the_papers and fits_tables(self) else usual

    def training_tasks(self) -> dict[str, dict[str, Any]]:
        return {problem: {"problem": problem} for problem in PROBLEMS[: self.task.problems]}

    def env_with(self, changes: dict[str, Any]) -> Env:
        return super().env_with({"order": self.task.order} | changes)

    def curve_points(self, budget: int) -> int:
        problems = self.task.problems if self.get_learner().trains_whole_sequences else 1
        return min(_POINTS_PER_PROBLEM * problems, budget)


class OdorConfig(OdorModel, StudyConfig):
    seeds: Count = Field(100, le=10_000)
    variants: Any = ["rnn", "ffn"]
    record: OdorRecord = OdorRecord()
    reference: ReferenceSettings = ReferenceSettings()
    analysis: OdorAnalysis = OdorAnalysis()

    model_type = OdorModel

    @model_validator(mode="after")
    def _fits_one_reference(self) -> OdorConfig:
        for variant in self.expanded.values():
            shared = (variant.model.task, variant.model.train.snapshots)  # type: ignore[attr-defined]
            if shared != (self.task, self.train.snapshots) or variant.name == REFERENCE:
                raise ValueError(
                    f"{variant.name}: all variants meet one reference, so they share task and train.snapshots"
                )
        for section, names in _UNUSED.items():
            if given := set(names) & getattr(self, section).model_fields_set:
                raise ValueError(f"{section}.{min(given)} is not a setting of the odor study. {_ELSEWHERE}")
        return self

    def resolved(self) -> dict[str, Any]:
        settings = super().resolved()
        for section, names in _UNUSED.items():
            settings[section] = {name: value for name, value in settings[section].items() if name not in names}
        return settings

    def named_variants(self) -> dict[str, Changes]:
        return {name: {"agent.core": core} for name, core in CORES.items()}

    @property
    def compared(self) -> list[str]:
        """The variants that meet the reference."""
        return [name for name, variant in self.expanded.items() if not variant.baseline]

    @property
    def problems(self) -> list[str]:
        return list(self.training_tasks())

    @property
    def simulated(self) -> bool:
        return self.reference.recordings is None

    def budget_of(self, variant: str) -> tuple[int, str]:
        """For one problem, and what it counts."""
        model = self.expanded[variant].model
        unit = model.get_learner().unit(model)
        return getattr(model.train, f"{unit}s"), unit

    def label(self, source: str) -> str:
        """A source's name in figures, tables and MLflow."""
        return _LABELS.get(source, source) if source != REFERENCE else "simulated " * self.simulated + REFERENCE

    def title(self) -> str:
        return "The odor study"

    def summary(self) -> str:
        return (
            f"{self.seeds} agents of each variant, trained on {len(self.problems)} problems of the odor "
            f"sequence task in turn, and held against the {self.label(REFERENCE)}."
        )

    def run_tags(self) -> dict[str, str]:
        return {"reference": "simulated" if self.simulated else "recorded"}

    def run_suffix(self) -> str:
        return " (simulated reference)" * self.simulated
