"""A grid world as a task for the learner, and the thesis' variants on each of its two worlds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from repscope.agents.dqn.auxiliary import (
    Auxiliary,
    Control,
    Expert,
    InputDecoder,
    NextAgentState,
    Setting,
    SuccessorFeatures,
)
from repscope.agents.dqn.experience import GridEnvironments
from repscope.agents.dqn.grid_trunk import GridTrunk
from repscope.agents.networks.architecture import Architecture
from repscope.agents.networks.encoder import Encoder, Sight
from repscope.agents.networks.parameters import Key, Parameters
from repscope.envs.eater import eater
from repscope.envs.grid import MOVES, World
from repscope.envs.maze import MAP, maze, open_corners
from repscope.seeding import kernel_stream

Variants = dict[str, Callable[[Setting], Auxiliary] | None]


@dataclass
class GridTask:
    world: World
    general_trunk: bool = False

    def __post_init__(self) -> None:
        self.actions, self.has_binary_states = len(MOVES), False
        self.every_state = None if len(self.world.item_cells) else self.world.open_cells

    def environments(self, keys: Sequence[Key]) -> GridEnvironments:
        return GridEnvironments(self.world, np.array([kernel_stream(*key, "environment") for key in keys]))

    def trunk(self, parameters: Parameters, architecture: Architecture) -> Encoder:
        if self.general_trunk:
            return Encoder(parameters, architecture, Sight(self.world.background.shape, 0, self.world.images))
        return GridTrunk(parameters, architecture, self.world)


_ON_BOTH: Variants = {
    "no-aux": None,
    "input-decoder": InputDecoder,
    "next-agent-state": NextAgentState,
    "next-agent-state-printed": partial(NextAgentState, printed_hinge=True),
    "successor-features": SuccessorFeatures,
    "expert-xy": Expert,
}


def _controls(named: dict[str, list[World]], usual: float | None) -> Variants:
    """At the `usual` discount, or with None the task's. Stored runs also have each under a name that fixes it."""
    return {
        name + suffix: partial(Control, tasks=tasks, discount=discount)
        for suffix, discount in (("", usual), ("-short", 0.9))
        for name, tasks in named.items()
    }


@cache
def maze_variants(text: str = MAP, control_discount: float | None = None) -> Variants:
    """The control tasks need a C on the map."""
    if "C" not in text:
        return dict(_ON_BOTH)
    centre = maze("C", text)
    corners = [maze(corner, text, must_reach=False) for corner in open_corners(text)]
    goals = {"single-goal": [centre], "all-goals": [centre, *corners]}
    return _ON_BOTH | _controls(goals, control_discount)


def eater_variants(control_discount: float | None = None) -> Variants:
    experts = {f"expert-xy-{also}": partial(Expert, also=also) for also in ("colour", "count")}
    return _ON_BOTH | experts | _controls({"pick-red": [eater("red")]}, control_discount)
