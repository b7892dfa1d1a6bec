"""The trunk for grid images: a fixed background, plus the few pixels that differ from it. The result is exact.

An output of the first convolution depends only on the patch under its window, and what it adds to the second
convolution only on that and on its phase, the parity of its place. Over all arrangements of the items there are few
distinct (phase, patch) pairs, the *entries*, so they are computed once per update. A state is then the background,
corrected where a window shows another entry, and where a window shows the agent.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
import torch

from agents.dqn.layers import matrix_at
from agents.dqn.parameters import Parameters
from agents.dqn.trunks import Architecture, GeneralTrunk
from envs.grid import CELL_MASK, World, item_state
from repscope.matrices import add_into, affine_into, column_sums_into, copy_into, matmul_into, rectify, transpose_into
from repscope.simd import LANES, inlined, inner, load, store, where_less

PHASES = 4


class Plan(NamedTuple):
    """What follows from the world and the shapes. A *place* is one output of the first convolution."""

    patches: np.ndarray  # (entries, taps x 3), sorted by phase
    phase_start: np.ndarray  # (phases + 1,): each phase's first entry
    phase: np.ndarray  # (places,)
    corner: np.ndarray  # (places,): where the 2 x 2 outputs that a place reaches start, in the second layer's sums
    first_code: np.ndarray  # (places,): where a place's arrangements start in `entry`; the first has no item
    entry: np.ndarray  # (arrangements of all places,)
    varying: np.ndarray  # the places whose window holds an item's cell
    item_steps: np.ndarray  # rows of an item, a place that sees it, and the item's weight in that place's code
    cell_taps: np.ndarray  # (cells, reach, 2): a place that sees the cell or -1, and the tap that does
    agent_change: np.ndarray  # (cells, 3): the agent's colour less the background's
    offsets: np.ndarray  # of the first weight and bias, and the second's, in the parameters
    row_length: int  # of the second layer's sums


class Prepared(NamedTuple):
    """What follows from an agent's parameters. Each has a leading agent axis."""

    sums: np.ndarray  # (entries, channels) of the first layer
    active: np.ndarray  # their ReLU
    weights: np.ndarray  # (phases, channels, 2 x 2 x second channels)
    adds: np.ndarray  # (entries, 2 x 2 x second channels): what an entry adds to the second layer
    background: np.ndarray  # the second layer's sums for the background


class Saved(NamedTuple):
    """What the forward pass leaves for the backward one. Each has a leading agent axis."""

    active: np.ndarray  # (phases, most, channels): the first layer at the places that see the agent
    origins: np.ndarray  # (phases, most, 4): each one's row, place, entry without the agent, and tap
    counts: np.ndarray  # (phases,)
    out: np.ndarray  # (rows, outputs)


class GridTrunk(GeneralTrunk):
    """The same parameters and function as the general trunk, for the states of a `World` on the CPU."""

    def __init__(self, parameters: Parameters, architecture: Architecture, world: World) -> None:
        start = parameters.size
        super().__init__(parameters, architecture, world.background.shape, world.images)
        first, second = architecture.convolutions
        if second[1:] != (4, 2, 2) or first.channels % LANES or 2 * second.channels % LANES:
            raise ValueError("The grid trunk needs the shapes of the thesis' convolutions.")
        self.span = slice(start, self.dense.span.start)
        offsets = [at for layer in self.convolutions for at in (layer.weight_at, layer.bias_at)]
        self.plan = _plan(world, architecture, np.array(offsets))
        entries, channels, adds = len(self.plan.patches), first.channels, 4 * second.channels
        self.reached = *map(_reached, self.shapes[1][:2]), second.channels
        self.outputs, self.per_phase = int(np.prod(self.reached)), (-(-first.kernel // first.stride) + 1) // 2
        shapes = (entries, channels), (entries, channels), (PHASES, channels, adds), (entries, adds), (self.outputs,)
        self.prepared = Prepared(*(_floats(parameters.agents, *shape) for shape in shapes))
        self.d_prepared = Prepared(*(_floats(1, *shape) for shape in shapes))
        self.room = np.tile(self.plan.first_code, (2, 1))  # for the codes and the list that `_encode` makes
        self.version = -1

    def convolve(self, states: np.ndarray) -> torch.Tensor:
        if torch.is_grad_enabled():
            out = _Convolved.apply(self.parameters.anchor, self, states)
        else:
            out = torch.from_numpy(self.run(states).out)
        if self.reached == self.shapes[2]:
            return out
        return out.unflatten(2, self.reached)[:, :, : self.shapes[2][0], : self.shapes[2][1]].flatten(2)

    def run(self, states: np.ndarray) -> Saved:
        if self.version != self.parameters.version:
            _prepare(self.plan, self.parameters.array, self.prepared)
            self.version = self.parameters.version
        (agents, rows), (_, _, channels, adds) = states.shape, self.prepared.weights.shape
        most = rows * self.per_phase**2
        integers = np.empty((agents, PHASES, most, 4), np.int32), np.empty((agents, PHASES), np.int64)
        saved = Saved(_floats(agents, PHASES, most, channels), *integers, _floats(agents, rows, self.outputs))
        _forward(self.plan, self.parameters.array, self.prepared, states, saved, self.room, _floats(most, adds))
        return saved


def _reached(side: int) -> int:
    """The second layer's outputs that the places reach. On an odd side that is one more than the layer has."""
    return (side - 1) // 2 + 2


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
        most, (channels, adds) = saved.active.shape[2], trunk.prepared.weights.shape[2:]
        scratch = [
            saved.out.shape[1:],
            (most, adds),
            (most, channels),
            (2, adds, channels),
            (trunk.plan.patches.shape[1], channels),
        ]
        arrays = states, saved, d_out.contiguous().numpy(), trunk.room, *(_floats(*shape) for shape in scratch)
        trunk.parameters.write_gradients(
            trunk.span, lambda into: _backward(trunk.plan, into, trunk.prepared, trunk.d_prepared, *arrays)
        )
        return None, None, None


def _plan(world: World, architecture: Architecture, offsets: np.ndarray) -> Plan:
    window, second = architecture.convolutions
    height, width, _ = architecture.image_shapes(world.background.shape)[1]
    second_width = _reached(width)
    cells = np.pad(np.arange(world.walls.size).reshape(world.walls.shape), window.padding, constant_values=-1)
    views = np.lib.stride_tricks.sliding_window_view(cells, (window.kernel,) * 2)[:: window.stride, :: window.stride]
    under = views.reshape(height * width, -1)  # the cell under each tap of each place, or -1 for padding
    colours = np.vstack([world.background.reshape(-1, 3), np.zeros((1, 3), np.float32)])
    rows, columns = np.divmod(np.arange(len(under)), width)
    phase, reach = rows % 2 * 2 + columns % 2, (-(-window.kernel // window.stride)) ** 2

    item_steps, cell_taps = [], np.full((world.walls.size, reach, 2), -1)
    arrangements: list[list[float]] = []
    first_code = []
    for place, seen in enumerate(under):
        for tap in np.flatnonzero(seen >= 0):
            cell_taps[seen[tap], cell_taps[seen[tap], :, 0].argmin()] = place, tap
        taps = np.flatnonzero(np.isin(seen, world.item_cells))
        for power, item in enumerate(world.rules.item_at[seen[taps[::-1]]]):
            item_steps.append((item, place, 3**power))
        first_code.append(len(arrangements))
        for states in itertools.product(range(3), repeat=len(taps)):
            patch = colours[seen]
            patch[taps] = np.where(np.array(states, int)[:, None] > 0, world.palette[list(states)], patch[taps])
            arrangements.append([phase[place], *patch.ravel()])
    entries, entry = np.unique(arrangements, axis=0, return_inverse=True)
    return Plan(
        patches=entries[:, 1:].astype(np.float32),
        phase_start=np.searchsorted(entries[:, 0], range(PHASES + 1)),
        phase=phase,
        corner=(rows // 2 * second_width + columns // 2) * second.channels,
        first_code=np.array(first_code, np.uint32),
        entry=entry,
        varying=np.flatnonzero(np.diff([*first_code, len(entry)]) > 1).astype(np.uint32),
        item_steps=np.array(sorted(item_steps), np.uint32).reshape(-1, 3),
        cell_taps=cell_taps,
        agent_change=world.palette[0] - colours[:-1],
        offsets=offsets,
        row_length=second_width * second.channels,
    )


@inlined
def _second_tap(phase: int, output: int) -> int:
    """The second layer's tap through which a place of this phase reaches one of its 2 x 2 outputs."""
    return (phase // 2 + 2 - output // 2 * 2) * 4 + phase % 2 + 2 - output % 2 * 2


@inlined
def _swap_in(plan: Plan, sums: np.ndarray, place: int, new: np.ndarray, at: int, adds: np.ndarray, old: int) -> None:
    """Let a place add new[at] to the second layer's sums instead of adds[old]."""
    half, top = adds.shape[1] // 2, plan.corner[np.uint64(place)]
    bottom = top + plan.row_length
    for j in range(0, half, LANES):
        store(sums, top + j, load(sums, top + j) + (load(new, (at, j)) - load(adds, (old, j))))
        store(sums, bottom + j, load(sums, bottom + j) + (load(new, (at, half + j)) - load(adds, (old, half + j))))


@inlined
def _swap_back(
    plan: Plan, d_sums: np.ndarray, place: int, d_new: np.ndarray, at: int, d_adds: np.ndarray, old: int
) -> None:
    half, top = d_adds.shape[1] // 2, plan.corner[np.uint64(place)]
    for j in range(0, half, LANES):
        for start, column in ((top + j, j), (top + plan.row_length + j, half + j)):
            gradient = load(d_sums, start)
            store(d_new, (at, column), load(d_new, (at, column)) + gradient)
            store(d_adds, (old, column), load(d_adds, (old, column)) - gradient)


@inlined
def _encode(plan: Plan, state: int, codes: np.ndarray, changed: np.ndarray) -> int:
    """Set each place's index into `plan.entry` for this state's items, and list the places that show one.

    Which items are there is unpredictable, so nothing here branches on it.
    """
    for place in plan.varying:
        codes[place] = plan.first_code[place]
    for step in range(len(plan.item_steps)):
        codes[plan.item_steps[step, 1]] += (
            item_state(state, np.int64(plan.item_steps[step, 0])) * plan.item_steps[step, 2]
        )
    count = 0
    for place in plan.varying:
        changed[np.uint64(count)] = place
        count += codes[place] != plan.first_code[place]
    return count


@inner
def _prepare(plan: Plan, values: np.ndarray, prepared: Prepared) -> None:
    _, _, channels, adds = prepared.weights.shape
    second, half = adds // 4, adds // 2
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
        background = prepared.background[agent]
        for start in range(0, len(background), second):
            copy_into(background[start : start + second], own[plan.offsets[3] :])
        for place in range(len(plan.phase)):
            for row in range(2):
                start, entry = plan.corner[place] + row * plan.row_length, plan.entry[plan.first_code[place]]
                add_into(background[start : start + half], prepared.adds[agent, entry, row * half :], 1)


@inner
def _forward(
    plan: Plan,
    values: np.ndarray,
    prepared: Prepared,
    states: np.ndarray,
    saved: Saved,
    room: np.ndarray,
    agent_adds: np.ndarray,
) -> None:
    channels, codes, changed = prepared.sums.shape[2], room[0], room[1]
    for agent in range(len(states)):
        adds, counts, out = prepared.adds[agent], saved.counts[agent], saved.out[agent]
        first_weight = matrix_at(values[agent], plan.offsets[0], plan.patches.shape[1], channels)
        counts[:] = 0
        for row in range(states.shape[1]):
            copy_into(out[row], prepared.background[agent])
            for place in changed[: _encode(plan, states[agent, row], codes, changed)]:
                _swap_in(
                    plan, out[row], place, adds, plan.entry[codes[place]], adds, plan.entry[plan.first_code[place]]
                )
            cell = states[agent, row] & CELL_MASK
            for index in range(plan.cell_taps.shape[1]):
                place = plan.cell_taps[cell, index, 0]
                if place >= 0:
                    phase, entry, tap = plan.phase[place], plan.entry[codes[place]], plan.cell_taps[cell, index, 1]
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
    room: np.ndarray,
    d_sums: np.ndarray,
    d_agent_adds: np.ndarray,
    d_agent_sums: np.ndarray,
    turned: np.ndarray,
    d_agent_weight: np.ndarray,
) -> None:
    _, _, channels, adds = prepared.weights.shape
    second, half = adds // 4, adds // 2
    d_adds, d_first, d_background = d_prepared.adds[0], d_prepared.sums[0], d_prepared.background[0]
    codes, changed = room[0], room[1]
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
        for place in range(len(plan.phase)):
            entry = plan.entry[plan.first_code[place]]
            for row in range(2):
                start = plan.corner[place] + row * plan.row_length
                add_into(d_adds[entry, row * half : (row + 1) * half], d_background[start:], 1)
        for row in range(states.shape[1]):
            for place in changed[: _encode(plan, states[agent, row], codes, changed)]:
                empty = plan.entry[plan.first_code[place]]
                _swap_back(plan, d_sums[row], place, d_adds, plan.entry[codes[place]], d_adds, empty)

        for phase in range(PHASES):
            count, start, stop = saved.counts[agent, phase], plan.phase_start[phase], plan.phase_start[phase + 1]
            origins, seeing = saved.origins[agent, phase], saved.active[agent, phase, :count]
            d_agent_adds[:count].reshape(-1)[:] = 0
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
