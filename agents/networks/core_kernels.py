"""The built-in cores on the CPU: a step, a batch of sequences, and the gradient through time from their `Trace`."""

from typing import Any, NamedTuple

import numpy as np
import torch

from repscope.agents.networks.activations import sigmoid, tanh
from repscope.agents.networks.architecture import Architecture
from repscope.matrices import add_into, affine_into, column_sums_into, copy_into, matmul_into, transpose_into
from repscope.simd import LANES, filled, inlined, inner, load, store, where_less

GRU, LSTM, RNN, LEAKY_RELU, LEAKY_TANH, PASSED_ON = range(6)  # the last has no memory, and gives its drive
_FULL_TILE = 3  # from this many sequences on, a product of matrices is faster than one of each vector
_STRETCH = 128  # rows


class Cell(NamedTuple):
    kind: int
    leak: np.float32


def cell_of(architecture: Architecture) -> Cell:
    if architecture.core == "leaky-rnn":
        return Cell(LEAKY_TANH if architecture.activation == "tanh" else LEAKY_RELU, np.float32(architecture.leak))
    return Cell({"gru": GRU, "lstm": LSTM, "rnn": RNN}.get(str(architecture.core), PASSED_ON), np.float32(1))


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def new_spread(rows: int, columns: int) -> torch.Tensor:
    """Room for a matrix, with rows of an odd number of cache lines. A wide one's would fall on too few cache sets."""
    return torch.empty(rows, padded(columns) | LANES)


def pad_gates(tensor: torch.Tensor, gates: int) -> torch.Tensor:
    """Widen each gate's block of the last axis to whole vectors. A unit with zero weights stays at zero."""
    width = tensor.shape[-1] // gates
    if width == padded(width):
        return tensor
    return torch.nn.functional.pad(tensor.unflatten(-1, (gates, width)), (0, padded(width) - width)).flatten(-2)


class Trace(NamedTuple):
    """What the core did, per agent and row. Widths are padded."""

    row: np.ndarray  # the row of the drive that the step read
    ended: np.ndarray  # whether the state was reset after it
    before: np.ndarray  # (..., 2, width): the hidden state and the LSTM's cell
    after: np.ndarray
    gates: np.ndarray  # (..., 4, width)

    @classmethod
    def empty(cls, ended: np.ndarray, width: int) -> Trace:
        """Where each step reads its own row of the drive."""
        floats = [torch.empty(*ended.shape, rows, padded(width)).numpy() for rows in (2, 2, 4)]  # aligned to the cache
        return cls(np.tile(np.arange(ended.shape[1]), (len(ended), 1)), np.ascontiguousarray(ended), *floats)


@inlined
def carry(source: np.ndarray, target: np.ndarray) -> None:
    for row in range(2):
        for j in range(0, source.shape[1], LANES):
            store(target, (row, j), load(source, (row, j)))


@inner
def times_columns(x: np.ndarray, matrix: np.ndarray, column: int) -> Any:
    """One vector of x @ matrix, from `column` on. Four sums, so that none waits for the last."""
    a = b = c = d = filled(matrix, 0)
    for quarter in range(len(x) // 4):
        k = 4 * quarter
        a += x[k] * load(matrix, (k, column))
        b += x[k + 1] * load(matrix, (k + 1, column))
        c += x[k + 2] * load(matrix, (k + 2, column))
        d += x[k + 3] * load(matrix, (k + 3, column))
    return (a + b) + (c + d)


@inlined
def _sum_up(weight: np.ndarray, bias: np.ndarray, before: np.ndarray, gates: np.ndarray) -> None:
    """Put the state's share of the sums in `gates`."""
    width = before.shape[1]
    for gate in range(len(bias) // width):
        for j in range(0, width, LANES):
            column = gate * width + j
            store(gates, (gate, j), load(bias, column) + times_columns(before[0], weight, column))


@inlined
def _open_gates(cell: Cell, drive: np.ndarray, before: np.ndarray, after: np.ndarray, gates: np.ndarray) -> None:
    kind, width = cell.kind, before.shape[1]
    for j in range(0, width, LANES):
        store(after, (1, j), filled(after, 0))
        if kind == GRU:
            reset = sigmoid(load(drive, j) + load(gates, (0, j)))
            keep = sigmoid(load(drive, width + j) + load(gates, (1, j)))
            new = tanh(load(drive, 2 * width + j) + reset * load(gates, (2, j)))
            store(gates, (0, j), reset)
            store(gates, (1, j), keep)
            store(gates, (3, j), new)
            hidden = new + keep * (load(before, (0, j)) - new)
        elif kind == LSTM:
            for gate in range(4):
                total = load(drive, gate * width + j) + load(gates, (gate, j))
                store(gates, (gate, j), tanh(total) if gate == 2 else sigmoid(total))
            held = load(gates, (1, j)) * load(before, (1, j)) + load(gates, (0, j)) * load(gates, (2, j))
            store(after, (1, j), held)
            hidden = load(gates, (3, j)) * tanh(held)
        elif kind == RNN:
            hidden = tanh(load(drive, j) + load(gates, (0, j)))
        elif kind == PASSED_ON:
            hidden = load(drive, j)
        else:
            total = load(drive, j) + load(gates, (0, j))
            rate = tanh(total) if kind == LEAKY_TANH else where_less(total, 0, 0, total)
            store(gates, (0, j), rate)
            hidden = load(before, (0, j)) + cell.leak * (rate - load(before, (0, j)))
        store(after, (0, j), hidden)


@inner
def step(
    cell: Cell,
    drive: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    gates: np.ndarray,
) -> None:
    """One step of one agent."""
    _sum_up(weight, bias, before, gates)
    _open_gates(cell, drive, before, after, gates)


@inlined
def _step_back(
    cell: Cell,
    before: np.ndarray,
    after: np.ndarray,
    gates: np.ndarray,
    carried: np.ndarray,
    d_drive: np.ndarray,
    d_sums: np.ndarray,
) -> None:
    """Turn `carried`, the gradient of `after`, into that of `before`, less what passes through the weights."""
    kind, width = cell.kind, before.shape[1]
    for j in range(0, width, LANES):
        d_hidden, hidden = load(carried, (0, j)), load(after, (0, j))
        store(carried, (0, j), filled(carried, 0))
        if kind == GRU:
            reset, keep, new = load(gates, (0, j)), load(gates, (1, j)), load(gates, (3, j))
            d_new = d_hidden * (1 - keep) * (1 - new * new)
            store(d_sums, j, d_new * load(gates, (2, j)) * reset * (1 - reset))
            store(d_sums, width + j, d_hidden * (load(before, (0, j)) - new) * keep * (1 - keep))
            store(d_sums, 2 * width + j, d_new * reset)
            store(carried, (0, j), d_hidden * keep)
            store(d_drive, 2 * width + j, load(d_drive, 2 * width + j) + d_new)
        elif kind == LSTM:
            enter, keep, new, leave = load(gates, (0, j)), load(gates, (1, j)), load(gates, (2, j)), load(gates, (3, j))
            squashed = tanh(load(after, (1, j)))
            d_cell = load(carried, (1, j)) + d_hidden * leave * (1 - squashed * squashed)
            store(d_sums, j, d_cell * new * enter * (1 - enter))
            store(d_sums, width + j, d_cell * load(before, (1, j)) * keep * (1 - keep))
            store(d_sums, 2 * width + j, d_cell * enter * (1 - new * new))
            store(d_sums, 3 * width + j, d_hidden * squashed * leave * (1 - leave))
            store(carried, (1, j), d_cell * keep)
        elif kind == RNN:
            store(d_sums, j, d_hidden * (1 - hidden * hidden))
        elif kind == PASSED_ON:
            store(d_sums, j, d_hidden)
        else:
            rate, d_rate = load(gates, (0, j)), cell.leak * d_hidden
            store(d_sums, j, d_rate * (1 - rate * rate) if kind == LEAKY_TANH else where_less(0, rate, d_rate, 0))
            store(carried, (0, j), d_hidden - d_rate)
    # The drive joins every sum directly, but for the GRU's third, which the reset gate scales first.
    for j in range(0, 2 * width if kind == GRU else len(d_sums), LANES):
        store(d_drive, j, load(d_drive, j) + load(d_sums, j))


@inner
def run(
    cell: Cell,
    drive: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    memory: np.ndarray,
    trace: Trace,
    spread: np.ndarray,
) -> None:
    """Fill the trace of a batch of sequences. `spread` is `new_spread` room for one agent's weight."""
    batch, width = memory.shape[1], memory.shape[3]
    for agent in range(len(drive)):
        before, after, gates = trace.before[agent], trace.after[agent], trace.gates[agent]
        for unit in range(width if batch >= _FULL_TILE else 0):
            copy_into(spread[unit, : bias.shape[1]], weight[agent, unit])
        for first in range(0, drive.shape[1], batch):
            for row in range(first, first + batch):
                if row < batch:
                    carry(memory[agent, row], before[row])
                elif trace.ended[agent, row - batch]:
                    before[row] = 0
                else:
                    carry(after[row - batch], before[row])
            if batch >= _FULL_TILE:
                sums = gates.reshape((-1, 4 * width))[first : first + batch, : bias.shape[1]]
                affine_into(before[first : first + batch, 0], spread, sums, bias[agent], None, None)
            for row in range(first, first + batch):
                if batch < _FULL_TILE:
                    _sum_up(weight[agent], bias[agent], before[row], gates[row])
                _open_gates(cell, drive[agent, row], before[row], after[row], gates[row])


@inner
def _through_time(
    cell: Cell,
    trace: Trace,
    weight: np.ndarray,
    d_hidden: np.ndarray,
    d_drive: np.ndarray,
    d_weight: np.ndarray,
    d_bias: np.ndarray,
    turned: np.ndarray,
    carried: np.ndarray,
    passed: np.ndarray,
    d_sums: np.ndarray,
    share: np.ndarray,
    units: np.ndarray,
) -> None:
    """`d_sums` holds a stretch of the rows, so that it stays in the cache. `share` is that stretch's in `d_weight`."""
    (agents, rows, width), batch, sums = d_hidden.shape, len(carried), d_drive.shape[2]
    for agent in range(agents):
        transpose_into(weight[agent], turned)
        for first in range(rows - batch, -1, -batch):
            at = first % len(d_sums)
            for index in range(batch):
                row, carrying = first + index, carried[index]
                if first == rows - batch or trace.ended[agent, row]:
                    carrying[:] = 0
                for j in range(0, width, LANES):
                    store(carrying, (0, j), load(carrying, (0, j)) + load(d_hidden, (agent, row, j)))
                before, after, gates = trace.before[agent, row], trace.after[agent, row], trace.gates[agent, row]
                d_own = d_drive[agent, trace.row[agent, row]]
                _step_back(cell, before, after, gates, carrying, d_own, d_sums[at + index, :sums])
            if cell.kind == PASSED_ON:
                continue
            if batch >= _FULL_TILE:
                matmul_into(d_sums[at : at + batch, :sums], turned, passed)
            for index in range(batch):
                for j in range(0, width, LANES):
                    more = (
                        load(passed, (index, j))
                        if batch >= _FULL_TILE
                        else times_columns(d_sums[at + index, :sums], turned, j)
                    )
                    store(carried, (index, 0, j), load(carried, (index, 0, j)) + more)
            if at == 0:
                stretch = d_sums[: rows - first]
                transpose_into(trace.before[agent, first : first + len(stretch), 0], units)
                matmul_into(units[:, : len(stretch)], stretch, share)
                add_into(d_weight[agent].reshape(-1), share.reshape(-1), 1)
                column_sums_into(stretch, share[0])
                add_into(d_bias[agent], share[0], 1)


class Traced(torch.autograd.Function):
    """The units (agents, rows, width) in a trace, as a function of the drive and weights that made it."""

    @staticmethod
    def forward(
        context: Any,
        drive: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor,
        cell: Cell,
        trace: Trace,
        batch: int,
    ) -> torch.Tensor:
        context.inputs = drive.shape, weight.detach().contiguous(), cell, trace, batch
        return torch.from_numpy(trace.after[:, :, 0])

    @staticmethod
    def backward(context: Any, d_hidden: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        shape, weight, cell, trace, batch = context.inputs
        (agents, _, width), (_, units, sums) = d_hidden.shape, weight.shape
        gradients = torch.zeros(shape), torch.zeros(weight.shape), torch.zeros(agents, sums)
        stretch = batch * max(_STRETCH // batch, 1)
        scratch: tuple[torch.Tensor, ...] = (
            new_spread(sums, units),
            torch.empty(batch, 2, width),
            torch.empty(batch, width),
        )
        scratch += new_spread(stretch, shape[2]), torch.empty(units, sums), new_spread(units, stretch)
        tensors = weight, d_hidden.contiguous(), *gradients, *scratch
        _through_time(cell, trace, *(tensor.numpy() for tensor in tensors))
        return *gradients, None, None, None
