"""The kernels of an actor's step: its core, its heads, and its choice."""

from typing import NamedTuple

import numpy as np

from repscope.agents.networks import core_kernels
from repscope.agents.networks.core_kernels import Cell, carry, times_columns
from repscope.simd import LANES, inner, load, store


class Stepper(NamedTuple):
    """The core and the heads as the kernels take them: padded arrays."""

    cell: Cell
    weight: np.ndarray
    bias: np.ndarray
    head_weight: np.ndarray
    head_bias: np.ndarray


@inner
def forward(
    net: Stepper,
    agent: int,
    drive: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    gates: np.ndarray,
    out: np.ndarray,
) -> None:
    """Step the core, and put the logits and then the value in `out`."""
    core_kernels.step(net.cell, drive, net.weight[agent], net.bias[agent], before, after, gates)
    for j in range(0, len(out), LANES):
        store(out, j, load(net.head_bias, (agent, j)) + times_columns(after[0], net.head_weight[agent], j))


@inner
def greedy(logits: np.ndarray) -> int:
    best = 0
    for action in range(1, len(logits)):
        best = action if logits[action] > logits[best] else best
    return best


@inner
def sample(logits: np.ndarray, draw: float) -> int:
    """The action at quantile `draw` of the softmax. Overwrites `logits`."""
    top, total = logits[greedy(logits)], np.float32(0)
    for action in range(len(logits)):
        total += np.exp(logits[action] - top)
        logits[action] = total
    chosen = 0
    for action in range(len(logits) - 1):
        chosen += logits[action] <= draw * total
    return chosen


@inner
def step_all(net: Stepper, drive: np.ndarray, memory: np.ndarray, room: np.ndarray, out: np.ndarray) -> None:
    """Arrays are (agents, copies, ...)."""
    after, gates = room[:2], room[2:]
    for agent, copy in np.ndindex(drive.shape[:2]):
        forward(net, agent, drive[agent, copy], memory[agent, copy], after, gates, out[agent, copy])
        carry(after, memory[agent, copy])


@inner
def sample_all(logits: np.ndarray, draws: np.ndarray, actions: np.ndarray) -> None:
    for row in range(len(actions)):
        actions[row] = sample(logits[row], draws[row])
