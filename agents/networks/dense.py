"""A fully connected layer for a population: every agent has its own weights.

Most units of a wide ReLU layer are soon 0 for a whole batch. Its products leave those out, which changes no sum.
Nor does leaving out each row's own zeros, where they are most of it, as after fuzzy tiling.
"""

from typing import Any

import numpy as np
import torch

from repscope.matrices import affine_into, column_sums_into, copy_into, matmul_into, sparse_affine_into, transpose_into
from repscope.simd import LANES, inner, kernel

_STRIP = 32  # rows of a weight matrix that the backward pass takes together
_PACKED = 128  # columns that the forward pass copies together
_WIDE = 50_000  # weights; the rows of a larger matrix fall on too few cache sets
_LONG = 256  # inputs; among fewer, zeros are not worth looking for


def dense(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, relu: bool = False) -> torch.Tensor:
    """x (agents, rows, inputs) @ weight (agents, inputs, outputs) + bias (agents, 1, outputs), then ReLU if asked."""
    if x.is_cpu:
        return _Dense.apply(x, weight, bias, relu)
    out = torch.baddbmm(bias, x, weight)
    return out.relu() if relu else out


def new_panel(widest: int) -> torch.Tensor:
    """Room for part of a weight matrix. Its rows are an odd number of cache lines, to spread over the cache."""
    return torch.empty(widest, _PACKED + LANES)


@kernel
def layer_forward(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, relu: bool, out: np.ndarray, panel: np.ndarray
) -> None:
    """One agent's layer. With few rows, BLAS would spend as long repacking the weights as multiplying by them."""
    floor = 0.0 if relu else -np.inf
    if (weight.size <= _WIDE or len(x) == 1) and _is_mostly_zeros(x, weight):
        sparse_affine_into(x, weight, out, bias, floor, np.empty(len(weight), np.uint32))
        return
    if weight.size <= _WIDE or len(x) < 8:
        affine_into(x, weight, out, bias, floor, None)
        return
    inputs, live = _live_columns(x)
    for start in range(0, len(bias), _PACKED):
        stop = min(start + _PACKED, len(bias))
        _pack(weight, inputs, start, stop, panel)
        affine_into(live, panel, out[:, start:stop], bias[start:stop], floor, None)


@inner
def _is_mostly_zeros(x: np.ndarray, weight: np.ndarray) -> bool:
    """Rows share each load of the weights in a dense product, so several must be emptier than one to gain."""
    if len(weight) < _LONG or weight.shape[1] % (4 * LANES):
        return False
    count = 0
    for row in range(min(len(x), 4)):
        for column in range(x.shape[1]):
            count += x[row, column] != 0
    return len(x) == 1 or 3 * count < min(len(x), 4) * x.shape[1]


@inner
def _pack(weight: np.ndarray, rows: np.ndarray, start: int, stop: int, panel: np.ndarray) -> None:
    for index in range(len(rows)):
        copy_into(panel[index, : stop - start], weight[rows[index], start:stop])


@kernel
def layer_backward(
    x: np.ndarray,
    weight: np.ndarray,
    d_sums: np.ndarray,
    through_relu: bool,
    d_x: np.ndarray,
    d_weight: np.ndarray,
    d_bias: np.ndarray,
    panel: np.ndarray,
) -> None:
    """Unless it is empty, `d_x` gets the gradient of x or, `through_relu`, that of the sums whose ReLU x is."""
    column_sums_into(d_sums, d_bias)
    if through_relu and weight.size > _WIDE:
        (inputs, live), (outputs, d_live) = _live_columns(x), _live_columns(d_sums)
        if 3 * len(inputs) * len(outputs) < weight.size:  # picking a weight out costs about as much as its products
            _sparse_backward(live, inputs, weight, d_live, outputs, d_x, d_weight)
            return
    is_sparse = _is_mostly_zeros(x, weight)
    if is_sparse:
        sparse_affine_into(x.T, d_sums, d_weight, None, -np.inf, np.empty(len(x), np.uint32))
    _dense_backward(x, weight, d_sums, through_relu, d_x, d_weight[: 0 if is_sparse else len(weight)], panel)


@inner
def _dense_backward(
    x: np.ndarray,
    weight: np.ndarray,
    d_sums: np.ndarray,
    through_relu: bool,
    d_x: np.ndarray,
    d_weight: np.ndarray,
    panel: np.ndarray,
) -> None:
    # A strip of rows at a time, so that a large matrix is read and written in the order of its memory.
    for start in range(0, len(weight), _STRIP):
        stop = min(start + _STRIP, len(weight))
        if len(d_weight):
            matmul_into(x[:, start:stop].T, d_sums, d_weight[start:stop])
        if len(d_x):
            transpose_into(weight[start:stop], panel)
            if through_relu:
                affine_into(d_sums, panel, d_x[:, start:stop], None, None, x[:, start:stop])
            else:
                matmul_into(d_sums, panel, d_x[:, start:stop])


@kernel
def _sparse_backward(
    live: np.ndarray,
    inputs: np.ndarray,
    weight: np.ndarray,
    d_live: np.ndarray,
    outputs: np.ndarray,
    d_x: np.ndarray,
    d_weight: np.ndarray,
) -> None:
    d_block, d_inputs = np.empty((len(inputs), len(outputs)), np.float32), np.empty_like(live)
    turned = np.empty((len(outputs), len(inputs)), np.float32)
    matmul_into(live.T, d_live, d_block)
    d_weight.reshape(-1)[:] = 0
    for i in range(len(inputs)):
        for j in range(len(outputs)):
            d_weight[inputs[i], outputs[j]], turned[j, i] = d_block[i, j], weight[inputs[i], outputs[j]]
    affine_into(d_live, turned, d_inputs, None, None, live)
    d_x.reshape(-1)[:] = 0
    for row in range(len(d_x)):
        for i in range(len(inputs)):
            d_x[row, inputs[i]] = d_inputs[row, i]


@kernel
def _live_columns(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the columns that are not all 0, and those columns."""
    used = np.zeros(a.shape[1], np.int32)
    for row in range(len(a)):
        for column in range(a.shape[1]):
            used[column] |= np.int32(a[row, column] != 0)
    indices = np.flatnonzero(used).astype(np.uint32)
    columns = np.empty((len(a), len(indices)), a.dtype)
    for row in range(len(a)):
        for index in range(len(indices)):
            columns[row, index] = a[row, indices[index]]
    return indices, columns


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, relu: bool) -> torch.Tensor:
        out, panel = torch.empty(*x.shape[:2], weight.shape[2]), new_panel(max(weight.shape[1:]))
        context.arrays = [tensor.detach().contiguous().numpy() for tensor in (x, weight, bias, out, panel)]
        context.relu = relu
        _forward(*context.arrays, relu)
        return out

    @staticmethod
    def backward(context: Any, d_out: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        x, weight, bias, out, panel = context.arrays
        d_x = torch.empty(x.shape if context.needs_input_grad[0] else (len(x), 0, 0))
        d_weight, d_bias = torch.empty(weight.shape), torch.empty(bias.shape)
        d_sums = torch.ops.aten.threshold_backward(d_out, torch.from_numpy(out), 0) if context.relu else d_out
        _backward(x, weight, panel, *(tensor.numpy() for tensor in (d_sums.contiguous(), d_x, d_weight, d_bias)))
        return d_x if context.needs_input_grad[0] else None, d_weight, d_bias, None


@kernel
def _forward(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, out: np.ndarray, panel: np.ndarray, relu: bool
) -> None:
    for agent in range(len(x)):
        layer_forward(x[agent], weight[agent], bias[agent, 0], relu, out[agent], panel)


@kernel
def _backward(
    x: np.ndarray,
    weight: np.ndarray,
    panel: np.ndarray,
    d_sums: np.ndarray,
    d_x: np.ndarray,
    d_weight: np.ndarray,
    d_bias: np.ndarray,
) -> None:
    for agent in range(len(x)):
        d_own = d_x[agent]
        layer_backward(x[agent], weight[agent], d_sums[agent], False, d_own, d_weight[agent], d_bias[agent, 0], panel)
