"""The thesis' settings, as defaults of the one schema."""

import math
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from repscope.agents.dqn.grid_task import eater_variants, maze_variants
from repscope.agents.networks.activations import TILES
from repscope.agents.networks.architecture import EATER, MAZE
from repscope.envs.maze import MAP
from repscope.errors import listed
from repscope.ray_app.study.config import Changes, StudyConfig, Variant
from repscope.ray_app.study.fields import Code, Count, Label, Rate, Section, Share, Steps, Width, as_list
from repscope.ray_app.study.learners.networks import architecture_of
from repscope.ray_app.study.model import TRAIN, Losses, Model
from repscope.ray_app.study.runs import Run
from repscope.ray_app.study.sections import (
    RANDOM,
    SCRATCH,
    Agent,
    Env,
    RecordSettings,
    Tasks,
    Train,
    Transfer,
    WidthsOrCode,
)

PLAIN = "no-aux"
_ON_BOTH = [PLAIN, "input-decoder", "next-agent-state", "successor-features", "expert-xy"]
_SECONDS_PER_WEIGHT = 1.5e-9  # and step
_FASTER = ("input-decoder", "single-goal", "next-agent", "successor")  # the losses that get the maze's higher rate


class MazeEnv(Env):
    name: Literal["repscope/SimpleMaze-v0"] = "repscope/SimpleMaze-v0"
    keeps_state: bool = False
    channels: Literal["last"] = "last"
    compiled: bool = True


class EaterEnv(MazeEnv):
    name: Literal["repscope/PickyEater-v0"] = "repscope/PickyEater-v0"  # type: ignore[assignment]


class MazeTask(Section):
    map: str = MAP.lstrip()
    time_limit: Count = 100


class EaterTask(Section):
    time_limit: Count = 500


class MazeAgent(Agent):
    """Without `convolutions`, an image gets the maze's."""

    encoder: WidthsOrCode = []
    head: list[Width] = Field(list(MAZE.head), max_length=8)
    trunk: Literal["grid", "general"] = "grid"
    control_discount: Share | None = 0.9  # at the task's own, the control tasks' values grow without bound

    @model_validator(mode="before")
    @classmethod
    def _features_are_the_width(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and "features" in given):
            return given
        return {key: value for key, value in given.items() if key != "features"} | {"width": given["features"]}


class EaterAgent(MazeAgent):
    convolutions: list[tuple[Width, Width, Width, int]] | None = list(map(tuple, EATER.convolutions))  # type: ignore[arg-type]
    head: list[Width] = Field(list(EATER.head), max_length=8)


class MazeTrain(Train):
    steps: Steps = 300_000
    episodes: Annotated[Count, Field(le=1_000_000)] | None = None
    learning_rate: Rate | Literal["thesis", "sweep"] = "thesis"  # type: ignore[assignment]
    longer_decoder: bool = True
    replay: Count = Field(100_000, le=10_000_000)
    target_every: Count = 64
    snapshots: Count = Field(15, le=99)


class EaterTrain(MazeTrain):
    steps: Steps = 1_000_000
    longer_decoder: bool = False
    target_every: Count = 1024
    snapshots: Count = Field(20, le=99)


class MazeTransfer(Transfer):
    named_tasks = {"same": {"goal": "G"}, "similar": {"goal": "S"}, "dissimilar": {"goal": "D"}}

    tasks: Tasks = Field(named_tasks, max_length=1000)
    steps: Steps = 100_000
    learning_rate: Rate | Literal["sweep"] | None = "sweep"


class EaterTransfer(MazeTransfer):
    named_tasks = {"pick-green": {"pick": "green"}, "pick-red": {"pick": "red"}, "pick-red-fine-tuned": {"pick": "red"}}

    tasks: Tasks = Field(named_tasks, max_length=1000)
    fine_tuned: Annotated[list[str], BeforeValidator(as_list)] = ["pick-red-fine-tuned"]
    steps: Steps = 1_000_000


class MazeRecord(RecordSettings):
    episodes: Count = Field(10, le=100_000)


class EaterRecord(RecordSettings):
    episodes: Count = Field(3, le=100_000)


class GridModel(Model):
    learner: str = "dqn"
    task: Any
    agent: MazeAgent
    train: MazeTrain

    untrained_weights = "00"
    # Microseconds per seed and step, and the group size past which the cache overflows, by how a loss' name starts.
    costs: ClassVar[dict[str, tuple[int, int]]]

    @property
    def loss_name(self) -> str:
        return self.agent.loss if isinstance(self.agent.loss, str) else ""

    def env_with(self, changes: dict[str, Any]) -> Env:
        return self.env.model_copy(update={"options": dict(self.task) | self.env.options | changes})

    def thesis_rate(self) -> float:
        raise NotImplementedError

    def training_rate(self) -> float | str:
        return self.thesis_rate() if self.train.learning_rate == "thesis" else self.train.learning_rate

    def training_budget(self, setting: int) -> int:
        return setting * 5 // 3 if self.train.longer_decoder and self.loss_name == "input-decoder" else setting

    def curve_points(self, budget: int) -> int:
        """Each stretch is longer than an episode, so that it always holds the end of one."""
        return int(np.clip(budget // self.task.time_limit, 1, 25))

    def measured_cost(self, run: Run) -> tuple[float, int] | None:
        if not run.task.world:
            return None
        kind = "frozen" if run.frozen else self.loss_name if run.stage == TRAIN else ""
        microseconds, size = next(cost for start, cost in self.costs.items() if kind.startswith(start))
        seconds = microseconds * 1e-6 * (6 if self.agent.trunk == "general" and not run.frozen else 1)
        return max(seconds, _SECONDS_PER_WEIGHT * _dense_weights(run, 6 if kind == "all-goals" else 1)), size


def _dense_weights(run: Run, heads: int) -> int:
    """Roughly, those that learn. In a network wider than the thesis', they take most of the time."""
    network, world = architecture_of(run, "feed-forward"), run.task.world
    assert world
    trunk = math.prod(network.image_shapes(world.background.shape)[-1]), *network.hidden, network.features
    head = network.features * (TILES if network.activation == "fta" else 1), *network.head
    return sum(map(math.prod, pairwise(trunk))) * (not run.frozen) + heads * sum(map(math.prod, pairwise(head)))


class MazeModel(GridModel):
    env: MazeEnv = MazeEnv()
    task: MazeTask = MazeTask()
    agent: MazeAgent = MazeAgent()
    train: MazeTrain = MazeTrain()
    transfer: MazeTransfer = MazeTransfer()

    defaults_before_format_3 = {"agent.control_discount": None, "train.replay": 10_000}
    costs = {
        "frozen": (12, 40),
        "input-decoder": (300, 8),
        "successor-features": (450, 2),
        "next-agent-state": (100, 15),
        "all-goals": (120, 15),
        "": (50, 20),
    }

    def named_losses(self) -> Losses:
        own = maze_variants(self.task.map, self.agent.control_discount)
        return super().named_losses() | (own if self.env.compiled and not self.agent.feedback else {})

    def thesis_rate(self) -> float:
        return 3e-4 if self.loss_name.startswith(_FASTER) else 1e-4


class EaterModel(GridModel):
    env: EaterEnv = EaterEnv()
    task: EaterTask = EaterTask()
    agent: EaterAgent = EaterAgent()
    train: EaterTrain = EaterTrain()
    transfer: EaterTransfer = EaterTransfer()

    defaults_before_format_3 = {"agent.control_discount": None}
    costs = {
        "frozen": (50, 12),
        "input-decoder": (1400, 2),
        "successor-features": (800, 2),
        "next-agent-state": (400, 6),
        "": (250, 8),
    }

    def named_losses(self) -> Losses:
        own = eater_variants(self.agent.control_discount)
        return super().named_losses() | (own if self.env.compiled and not self.agent.feedback else {})

    def thesis_rate(self) -> float:
        return 3e-5


class ThesisConfig(StudyConfig):
    losses: dict[Label, Code] = {}  # each adds a variant of its name

    world_name: ClassVar[str]
    story: ClassVar[str]
    walks: ClassVar[tuple[int, int]]  # the steps behind the data sets A and B

    def named_variants(self) -> dict[str, Changes]:
        built_in = [name for name in self.named_losses() if name not in ("none", PLAIN)]
        if taken := set(self.losses) & {*built_in, PLAIN, RANDOM, SCRATCH}:
            raise ValueError(f"losses has {listed(taken)}, a name that is taken")
        losses = {name: name for name in built_in} | self.losses
        return {PLAIN: {}} | {name: {"agent.loss": loss} for name, loss in losses.items()}

    @property
    def baseline(self) -> Variant:
        return self.expanded.get(PLAIN) or super().baseline

    def title(self) -> str:
        return f"The representation study: {self.world_name}"

    def summary(self) -> str:
        return f"{self.story} {super().summary()}"


class MazeConfig(MazeModel, ThesisConfig):
    seeds: Count = Field(60, le=10_000)
    variants: Any = [*_ON_BOTH, "single-goal", "all-goals", RANDOM, SCRATCH]
    record: MazeRecord = MazeRecord()

    model_type, world_name, walks = MazeModel, "Simple Maze", (100_000, 40_000)
    story = "An agent sees a maze from above, and earns 1 for reaching a goal that it cannot see."


class EaterConfig(EaterModel, ThesisConfig):
    seeds: Count = Field(30, le=10_000)
    variants: Any = [*_ON_BOTH, "expert-xy-colour", "expert-xy-count", "pick-red", RANDOM, SCRATCH]
    record: EaterRecord = EaterRecord()

    model_type, world_name, walks = EaterModel, "Picky Eater", (250_000, 100_000)
    story = "An agent sees four rooms from above, and earns 1 for each green fruit and -1 for each red one."
