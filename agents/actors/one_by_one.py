"""A small network's rollouts, an agent at a time.

Stepped side by side, the agents' weights push each other and the task's code out of the cache at every step. Here a
step is one kernel, and the results are the same to the last bit.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numba
import numpy as np

from repscope.agents.actors.network import ActorNetwork
from repscope.agents.actors.stepping import Stepper, forward, sample
from repscope.agents.networks.core_kernels import carry, padded
from repscope.agents.networks.cores import UserCore
from repscope.agents.networks.layers import Mlp, forward_of_one_row
from repscope.envs.actions import unscale_into
from repscope.envs.answers import gts_of
from repscope.envs.external import Environments
from repscope.matrices import add_into, copy_into
from repscope.simd import inner

if TYPE_CHECKING:
    from repscope.agents.actors.rollouts import Rollouts

_NOT_FINITE = -1


class _Arrays(NamedTuple):
    """All that a step reads and writes. Those that a network or its task lacks are empty."""

    values: np.ndarray
    layout: np.ndarray
    observations: np.ndarray
    memory: np.ndarray
    draws: np.ndarray  # (agents, steps, numbers)
    noise: np.ndarray
    bounds: np.ndarray
    seen: np.ndarray
    memories: np.ndarray
    outputs: np.ndarray
    choices: np.ndarray
    vectors: np.ndarray
    next_values: np.ndarray
    room: np.ndarray  # rows for two layers, the padded drive, the outputs and the task's action
    core_room: np.ndarray
    choice_count: int


def single_kernel_of(network: ActorNetwork) -> Mlp | None:
    """The encoder, if it is nothing but plain dense layers and the rest runs in kernels too."""
    encoder = network.encoder
    if encoder.convolutions or encoder.module or isinstance(network.core, UserCore) or not network.parameters.on_cpu:
        return None
    return encoder.dense.as_one_kernel()


class OneByOne:
    def __init__(self, rollouts: Rollouts, environments: Environments, encoder: Mlp) -> None:
        self.rollouts, self.environments = rollouts, environments
        network, space, (agents, steps) = rollouts.network, rollouts.space, rollouts.rewards.shape
        nothing, widest = np.zeros((0, 0, 0), np.float32), padded(max(*encoder.widths[1:], network.output_count))
        self.arrays = _Arrays(
            network.parameters.array,
            encoder.layout,
            environments.observations.reshape(agents, -1),
            rollouts.memory[:, 0],
            np.zeros((agents, steps, space.count if space.are_continuous else 1)),
            nothing if rollouts.noise is None else rollouts.noise,
            space.bounds if space.are_continuous else nothing.reshape(0, 0),
            rollouts.seen.reshape(agents, steps, -1),
            nothing[None] if rollouts.memories is None else rollouts.memories,
            rollouts.outputs,
            np.zeros((0, 0), np.int64) if space.are_continuous else rollouts.actions,
            rollouts.actions if space.are_continuous else nothing,
            rollouts.next_values,
            np.zeros((5, max(widest, 4 * padded(network.width))), np.float32),
            np.zeros((6, padded(network.width)), np.float32),
            space.count,
        )
        # Called without Numba's dispatch, which would take longer than the step.
        self._act = _act.compile(tuple(map(numba.typeof, (network.stepper(), self.arrays, 0, 0, False))))

    def collect(self, draws: np.ndarray, is_valued_apart: np.ndarray) -> None:
        self.arrays.draws[:] = draws.reshape(self.arrays.draws.shape)
        rollouts, stepper = self.rollouts, self.rollouts.network.stepper()
        with self.environments.watch:
            for agent in range(len(draws)):
                outcomes = self._play(agent, stepper, is_valued_apart[agent])
                rollouts.rewards[agent], rollouts.terminal[agent], rollouts.ended[agent] = zip(*outcomes, strict=True)

    def _play(self, agent: int, stepper: Stepper, is_valued_apart: np.ndarray) -> list[Any]:
        rollouts, environments, arrays, act = self.rollouts, self.environments, self.arrays, self._act
        step, last, outcomes = environments.step_one, rollouts.steps - 1, []
        vector = arrays.room[4, : rollouts.space.count] if rollouts.space.are_continuous else None
        reached, gts = rollouts.reached, rollouts.gts
        for t in range(rollouts.steps):
            if (choice := act(stepper, arrays, agent, t, False)) == _NOT_FINITE:
                environments.check_finite(agent)
            _, _, ended = outcome = step(agent, choice if vector is None else vector.tolist())
            outcomes.append(outcome)
            if reached is not None:
                reached[agent, t] = environments.observations[agent]
            if gts is not None:
                gts[agent] += gts_of([environments.infos[agent]])
            if ended or t == last:
                if act(stepper, arrays, agent, t, True) == _NOT_FINITE:
                    environments.check_finite(agent)
                is_valued_apart[t] = True
                if ended:
                    environments.restart_one(agent)
                    arrays.memory[agent] = 0
        return outcomes


@inner
def _act(net: Stepper, arrays: _Arrays, agent: int, t: int, only_values: bool) -> int:
    """Take step `t`, and return its choice. With `only_values`, value the state that this step led to instead."""
    x, memory, room, core_room = arrays.observations[agent], arrays.memory[agent], arrays.room, arrays.core_room
    for number in x:
        if not np.isfinite(number):
            return _NOT_FINITE
    sums = forward_of_one_row(arrays.values[agent], arrays.layout, x, room[:2])
    if arrays.noise.size and not only_values:
        add_into(room[sums, : arrays.noise.shape[2]], arrays.noise[agent, t], 1)
    gates = max(net.bias.shape[1] // memory.shape[1], 1)
    width, drive, out = arrays.layout[-1, 3] // gates, room[2], room[3, : net.head_bias.shape[1]]
    for gate in range(gates):
        copy_into(drive[gate * memory.shape[1] :][:width], room[sums, gate * width :])
    forward(net, agent, drive, memory, core_room[:2], core_room[2:], out)
    if only_values:
        arrays.next_values[agent, t] = out[arrays.outputs.shape[2] - 1]
        return 0
    for at in range(len(x)):
        arrays.seen[agent, t, at] = x[at]
    for at in range(arrays.outputs.shape[2]):
        arrays.outputs[agent, t, at] = out[at]
    if arrays.memories.size:
        carry(memory, arrays.memories[agent, t])
    carry(core_room[:2], memory)
    if arrays.vectors.size:
        vector = arrays.vectors[agent, t]
        for at in range(len(vector)):
            vector[at] = out[at] + np.float32(arrays.draws[agent, t, at])
        unscale_into(arrays.bounds, vector, room[4])
        return 0
    choice = sample(out[: arrays.choice_count], arrays.draws[agent, t, 0])
    arrays.choices[agent, t] = choice
    return choice
