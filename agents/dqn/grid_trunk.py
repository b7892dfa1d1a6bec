"""The trunk for grid images: a fixed background, plus the few pixels that differ from it. The result is exact.

The entries and pieces of `grid_plan` are computed once per update. A state is then the background, plus each zone's
pieces under its code, corrected at the places that see the agent.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch

from repscope.agents.dqn.grid_plan import PHASES, Plan, plan_for, reached
from repscope.agents.networks.architecture import EATER, MAZE, Architecture
from repscope.agents.networks.encoder import Encoder, Sight
from repscope.agents.networks.layers import matrix_at
from repscope.agents.networks.modules import Tensors
from repscope.agents.networks.parameters import Parameters
from repscope.envs.grid import CELL_MASK, World, item_state
from repscope.errors import InputError
from repscope.matrices import add_into, affine_into, column_sums_into, copy_into, matmul_into, rectify, transpose_into
from repscope.simd import LANES, inlined, inner, load, store, where_less


class Prepared(NamedTuple):
    """What follows from an agent's parameters. Each has a leading agent axis."""

    sums: np.ndarray  # (entries, channels) of the first layer
    active: np.ndarray  # their ReLU
    weights: np.ndarray  # (phases, channels, 2 x 2 x second channels)
    adds: np.ndarray  # (entries, 2 x 2 x second channels): what an entry adds to the second layer
    pieces: np.ndarray  # (pieces, lanes)
    background: np.ndarray  # the second layer's bias, and what the places that see no item add


class Saved(NamedTuple):
    """What the forward pass leaves for the backward one. Each has a leading agent axis."""

    active: np.ndarray  # (phases, most, channels): the first layer at the places that see the agent
    origins: np.ndarray  # (phases, most, 4): each one's row, place, entry without the agent, and tap
    counts: np.ndarray  # (phases,)
    out: np.ndarray  # (rows, outputs)


def fits_grid_trunk(architecture: Architecture) -> bool:
    return architecture.convolutions in (MAZE.convolutions, EATER.convolutions)


class GridTrunk(Encoder):
    """The same parameters and function as the general trunk, for the states of a `World` on the CPU."""

    def __init__(self, parameters: Parameters, architecture: Architecture, world: World) -> None:
        start = parameters.size
        super().__init__(parameters, architecture, Sight(world.background.shape, 0, world.images))
        if not fits_grid_trunk(architecture):
            raise InputError("The grid trunk needs the thesis' convolutions. For others, set agent.trunk to general.")
        first, second = architecture.convolutions
        self.span = slice(start, self.convolutions[-1].bias_at + second.channels)
        offsets = [at for layer in self.convolutions for at in (layer.weight_at, layer.bias_at)]
        self.plan = plan_for(world, architecture, np.array(offsets))
        entries, channels, adds = len(self.plan.patches), first.channels, 4 * second.channels
        self.reached = *map(reached, self.shapes[1][:2]), second.channels
        self.outputs, self.per_phase = int(np.prod(self.reached)), (-(-first.kernel // first.stride) + 1) // 2
        first_layer, pieces = (entries, channels), (self.plan.terms[:, 0].max() + 1, LANES)
        shapes = first_layer, first_layer, (PHASES, channels, adds), (entries, adds), pieces, (self.outputs,)
        self.prepared = Prepared(*(_floats(parameters.agents, *shape) for shape in shapes))
        self.d_prepared = Prepared(*(_floats(1, *shape) for shape in shapes))
        self.codes = np.zeros(self.plan.places[:, 1].max() + 1, np.uint32)  # of each zone, in one state
        self.version, self.scratch = -1, cache(self._scratch)

    def convolve(self, states: np.ndarray, recorded: Tensors | None = None) -> torch.Tensor:
        if torch.is_grad_enabled():
            out = _Convolved.apply(self.parameters.anchor, self, states)
        else:
            out = torch.from_numpy(self.run(states).out)
        if self.reached == self.shapes[2]:
            return out
        return out.unflatten(2, self.reached)[:, :, : self.shapes[2][0], : self.shapes[2][1]].flatten(2)

    def run(self, states: np.ndarray) -> Saved:
        if self.version != self.parameters.version:
            _prepare(self.plan, self.parameters.array, self.prepared, self.codes)
            self.version = self.parameters.version
        (agents, rows), scratch = states.shape, self.scratch(states.shape[1])
        most, channels = scratch[2].shape
        integers = np.empty((agents, PHASES, most, 4), np.int32), np.empty((agents, PHASES), np.int64)
        saved = Saved(_floats(agents, PHASES, most, channels), *integers, _floats(agents, rows, self.outputs))
        _forward(self.plan, self.parameters.array, self.prepared, states, saved, self.codes, scratch[1])
        return saved

    def _scratch(self, rows: int) -> tuple[np.ndarray, ...]:
        """The last five arguments of `_backward`."""
        most, (channels, adds), inputs = rows * self.per_phase**2, self.prepared.weights.shape[2:], self.plan.patches
        shapes = (rows, self.outputs), (most, adds), (most, channels), (2, adds, channels), (inputs.shape[1], channels)
        return tuple(_floats(*shape) for shape in shapes)


def _floats(*shape: int) -> np.ndarray:
    return torch.empty(shape).numpy()  # aligned to cache lines, unlike NumPy's


class _Convolved(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, _: torch.Tensor, trunk: GridTrunk, states: np.ndarray) -> torch.Tensor:
        context.inputs = trunk, states, (saved := trunk.run(states))
        return torch.from_numpy(saved.out)

    @staticmethod
    def backward(context: Any, d_out: torch.Tensor) -> tuple[None, ...]:
        trunk, states, saved = context.inputs
        arrays = states, saved, d_out.contiguous().numpy(), trunk.codes, *trunk.scratch(states.shape[1])
        trunk.parameters.write_gradients(
            trunk.span, lambda into: _backward(trunk.plan, into, trunk.prepared, trunk.d_prepared, *arrays)
        )
        return None, None, None


@inlined
def _second_tap(phase: int, output: int) -> int:
    """The second layer's tap through which a place of this phase reaches one of its 2 x 2 outputs."""
    return (phase // 2 + 2 - output // 2 * 2) * 4 + phase % 2 + 2 - output % 2 * 2


@inlined
def _swap_in(plan: Plan, sums: np.ndarray, place: int, new: np.ndarray, at: int, adds: np.ndarray, old: int) -> None:
    """Let a place add new[at] to the second layer's sums instead of adds[old]."""
    half, top = adds.shape[1] // 2, plan.places[np.uint64(place), 3]
    bottom = top + plan.row_length
    for j in range(0, half, LANES):
        store(sums, top + j, load(sums, top + j) + (load(new, (at, j)) - load(adds, (old, j))))
        store(sums, bottom + j, load(sums, bottom + j) + (load(new, (at, half + j)) - load(adds, (old, half + j))))


@inlined
def _swap_back(
    plan: Plan, d_sums: np.ndarray, place: int, d_new: np.ndarray, at: int, d_adds: np.ndarray, old: int
) -> None:
    half, top = d_adds.shape[1] // 2, plan.places[np.uint64(place), 3]
    for j in range(0, half, LANES):
        for start, column in ((top + j, j), (top + plan.row_length + j, half + j)):
            gradient = load(d_sums, start)
            store(d_new, (at, column), gradient)
            store(d_adds, (old, column), load(d_adds, (old, column)) - gradient)


@inlined
def _encode(plan: Plan, state: int, codes: np.ndarray) -> None:
    codes[:] = 0
    for step in range(len(plan.item_steps)):
        item, zone, weight = plan.item_steps[step, 0], plan.item_steps[step, 1], plan.item_steps[step, 2]
        codes[zone] += item_state(state, np.int64(item)) * weight


@inlined
def _add_pieces(slots: np.ndarray, codes: np.ndarray, pieces: np.ndarray, sums: np.ndarray) -> None:
    for slot in range(len(slots)):
        piece, start = slots[slot, 1] + codes[slots[slot, 0]], slots[slot, 2]
        store(sums, start, load(sums, start) + load(pieces, (piece, 0)))


@inlined
def _add_pieces_back(slots: np.ndarray, codes: np.ndarray, d_pieces: np.ndarray, d_sums: np.ndarray) -> None:
    for slot in range(len(slots)):
        at = slots[slot, 1] + codes[slots[slot, 0]], 0
        store(d_pieces, at, load(d_pieces, at) + load(d_sums, slots[slot, 2]))


@inner
def _prepare(plan: Plan, values: np.ndarray, prepared: Prepared, codes: np.ndarray) -> None:
    _, _, channels, adds = prepared.weights.shape
    second = adds // 4
    for agent in range(len(values)):
        own, sums, active = values[agent], prepared.sums[agent], prepared.active[agent]
        first_weight = matrix_at(own, plan.offsets[0], plan.patches.shape[1], channels)
        affine_into(plan.patches, first_weight, sums, own[plan.offsets[1] :], None, None)
        rectify(sums.reshape(-1), active.reshape(-1))
        for phase in range(PHASES):
            for output in range(4):
                tap = matrix_at(own, plan.offsets[2] + _second_tap(phase, output) * channels * second, channels, second)
                for channel in range(channels):
                    copy_into(
                        prepared.weights[agent, phase, channel, output * second : (output + 1) * second], tap[channel]
                    )
            start, stop = plan.phase_start[phase], plan.phase_start[phase + 1]
            matmul_into(active[start:stop], prepared.weights[agent, phase], prepared.adds[agent, start:stop])
        pieces, background = prepared.pieces[agent], prepared.background[agent]
        pieces.reshape(-1)[:] = 0
        for term in range(len(plan.terms)):
            piece, part = (plan.terms[term, 0], 0), (agent, plan.terms[term, 1], plan.terms[term, 2])
            store(pieces, piece, load(pieces, piece) + load(prepared.adds, part))
        for start in range(0, len(background), second):
            copy_into(background[start : start + second], own[plan.offsets[3] :])
        _add_pieces(plan.fixed_slots, codes, pieces, background)


@inner
def _forward(
    plan: Plan,
    values: np.ndarray,
    prepared: Prepared,
    states: np.ndarray,
    saved: Saved,
    codes: np.ndarray,
    agent_adds: np.ndarray,
) -> None:
    channels = prepared.sums.shape[2]
    for agent in range(len(states)):
        adds, counts, out = prepared.adds[agent], saved.counts[agent], saved.out[agent]
        first_weight = matrix_at(values[agent], plan.offsets[0], plan.patches.shape[1], channels)
        counts[:] = 0
        for row in range(states.shape[1]):
            copy_into(out[row], prepared.background[agent])
            _encode(plan, states[agent, row], codes)
            _add_pieces(plan.slots, codes, prepared.pieces[agent], out[row])
            cell = states[agent, row] & CELL_MASK
            for index in range(plan.cell_taps.shape[1]):
                place = plan.cell_taps[cell, index, 0]
                if place >= 0:
                    phase, tap = plan.places[place, 0], plan.cell_taps[cell, index, 1]
                    entry = plan.entry[plan.places[place, 2] + codes[plan.places[place, 1]]]
                    for j in range(0, channels, LANES):
                        total = load(prepared.sums, (agent, entry, j))
                        for colour in range(3):
                            total += plan.agent_change[cell, colour] * load(first_weight, (3 * tap + colour, j))
                        store(saved.active, (agent, phase, counts[phase], j), where_less(total, 0, 0, total))
                    origin = saved.origins[agent, phase, counts[phase]]
                    origin[0], origin[1], origin[2], origin[3] = row, place, entry, tap
                    counts[phase] += 1
        for phase in range(PHASES):
            matmul_into(saved.active[agent, phase], prepared.weights[agent, phase], agent_adds[: counts[phase]])
            for index in range(counts[phase]):
                origin = saved.origins[agent, phase, index]
                _swap_in(plan, out[origin[0]], origin[1], agent_adds, index, adds, origin[2])
        flat = out.reshape(-1)
        rectify(flat, flat)


@inner
def _backward(
    plan: Plan,
    gradients: np.ndarray,
    prepared: Prepared,
    d_prepared: Prepared,
    states: np.ndarray,
    saved: Saved,
    d_out: np.ndarray,
    codes: np.ndarray,
    d_sums: np.ndarray,
    d_agent_adds: np.ndarray,
    d_agent_sums: np.ndarray,
    turned: np.ndarray,
    d_agent_weight: np.ndarray,
) -> None:
    _, _, channels, adds = prepared.weights.shape
    second = adds // 4
    d_adds, d_first, d_background = d_prepared.adds[0], d_prepared.sums[0], d_prepared.background[0]
    d_pieces = d_prepared.pieces[0]
    d_weights, d_more = d_prepared.weights[0, 0], turned[1].reshape((channels, adds))
    for agent in range(len(states)):
        own = gradients[agent]
        flat, flat_out, flat_d_out = d_sums.reshape(-1), saved.out[agent].reshape(-1), d_out[agent].reshape(-1)
        for j in range(len(flat)):
            gradient = flat_d_out[j]
            flat[j] = gradient if flat_out[j] > 0 else np.float32(0)
        column_sums_into(d_sums, d_background)
        column_sums_into(d_background.reshape((-1, second)), own[plan.offsets[3] : plan.offsets[3] + second])

        d_adds.reshape(-1)[:] = 0
        d_agent_weight.reshape(-1)[:] = 0
        d_pieces.reshape(-1)[:] = 0
        _add_pieces_back(plan.fixed_slots, codes, d_pieces, d_background)
        for row in range(states.shape[1]):
            _encode(plan, states[agent, row], codes)
            _add_pieces_back(plan.slots, codes, d_pieces, d_sums[row])
        for term in range(len(plan.terms)):
            part = plan.terms[term, 1], plan.terms[term, 2]
            store(d_adds, part, load(d_adds, part) + load(d_pieces, (plan.terms[term, 0], 0)))

        for phase in range(PHASES):
            count, start, stop = saved.counts[agent, phase], plan.phase_start[phase], plan.phase_start[phase + 1]
            origins, seeing = saved.origins[agent, phase], saved.active[agent, phase, :count]
            for index in range(count):
                _swap_back(
                    plan, d_sums[origins[index, 0]], origins[index, 1], d_agent_adds, index, d_adds, origins[index, 2]
                )
            entries = prepared.active[agent, start:stop]
            matmul_into(entries.T, d_adds[start:stop], d_weights)
            matmul_into(seeing.T, d_agent_adds, d_more)
            add_into(d_weights.reshape(-1), d_more.reshape(-1), 1)
            for output in range(4):
                tap = matrix_at(own, plan.offsets[2] + _second_tap(phase, output) * channels * second, channels, second)
                for channel in range(channels):
                    copy_into(tap[channel], d_weights[channel, output * second :])

            transpose_into(prepared.weights[agent, phase], turned[0])
            affine_into(d_adds[start:stop], turned[0], d_first[start:stop], None, None, entries)
            affine_into(d_agent_adds[:count], turned[0], d_agent_sums[:count], None, None, seeing)
            for index in range(count):
                add_into(d_first[origins[index, 2]], d_agent_sums[index], 1)
                cell = states[agent, origins[index, 0]] & CELL_MASK
                for colour in range(3):
                    add_into(
                        d_agent_weight[3 * origins[index, 3] + colour],
                        d_agent_sums[index],
                        plan.agent_change[cell, colour],
                    )

        d_first_weight = matrix_at(own, plan.offsets[0], plan.patches.shape[1], channels)
        matmul_into(plan.patches.T, d_first, d_first_weight)
        add_into(d_first_weight.reshape(-1), d_agent_weight.reshape(-1), 1)
        column_sums_into(d_first, own[plan.offsets[1] : plan.offsets[1] + channels])
