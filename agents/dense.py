"""A fully connected layer for a population: every agent has its own weights."""

from typing import Any

import numpy as np
import torch

from repscope.matrices import affine_into, column_sums_into, copy_into, matmul_into, transpose_into
from repscope.simd import LANES, inner

_STRIP = 32  # rows of a weight matrix that the backward pass takes together
_PACKED = 128  # columns that the forward pass copies together
_PACK_ABOVE = 50_000  # weights; the rows of a larger matrix fall on too few cache sets


def dense(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, relu: bool = False) -> torch.Tensor:
    """x (agents, rows, inputs) @ weight (agents, inputs, outputs) + bias (agents, 1, outputs), then ReLU if asked."""
    if x.is_cpu:
        return _Dense.apply(x, weight, bias, relu)
    out = torch.baddbmm(bias, x, weight)
    return out.relu() if relu else out


def new_panel(widest: int) -> torch.Tensor:
    """Room for part of a weight matrix. Its rows are an odd number of cache lines, to spread over the cache."""
    return torch.empty(widest, _PACKED + LANES)


@inner
def layer_forward(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, relu: bool, out: np.ndarray, panel: np.ndarray
) -> None:
    """One agent's layer. With few rows, BLAS would spend as long repacking the weights as multiplying by them."""
    floor = 0.0 if relu else -np.inf
    if weight.size <= _PACK_ABOVE or len(x) < 8:
        affine_into(x, weight, out, bias, floor, None)
        return
    for start in range(0, len(bias), _PACKED):
        stop = min(start + _PACKED, len(bias))
        for row in range(len(weight)):
            copy_into(panel[row, : stop - start], weight[row, start:stop])
        affine_into(x, panel, out[:, start:stop], bias[start:stop], floor, None)


@inner
def weight_gradients(x: np.ndarray, d_sums: np.ndarray, d_weight: np.ndarray, d_bias: np.ndarray) -> None:
    # Row by row of d_weight, so that a large one is written in the order of its memory.
    for start in range(0, len(d_weight), _STRIP):
        matmul_into(x[:, start : start + _STRIP].T, d_sums, d_weight[start : start + _STRIP])
    column_sums_into(d_sums, d_bias)


@inner
def input_gradient(
    x: np.ndarray, weight: np.ndarray, d_sums: np.ndarray, through_relu: bool, d_x: np.ndarray, panel: np.ndarray
) -> None:
    """The gradient of x or, `through_relu`, that of the sums whose ReLU x is."""
    for start in range(0, len(weight), _STRIP):
        stop = min(start + _STRIP, len(weight))
        transpose_into(weight[start:stop], panel)
        if through_relu:
            affine_into(d_sums, panel, d_x[:, start:stop], None, None, x[:, start:stop])
        else:
            matmul_into(d_sums, panel, d_x[:, start:stop])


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
        d_x = torch.empty(x.shape if context.needs_input_grad[0] else (0, 0, 0))
        d_weight, d_bias = torch.empty(weight.shape), torch.empty(bias.shape)
        d_sums = torch.ops.aten.threshold_backward(d_out, torch.from_numpy(out), 0) if context.relu else d_out
        _backward(x, weight, panel, *(tensor.numpy() for tensor in (d_sums.contiguous(), d_x, d_weight, d_bias)))
        return d_x if context.needs_input_grad[0] else None, d_weight, d_bias, None


@inner
def _forward(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, out: np.ndarray, panel: np.ndarray, relu: bool
) -> None:
    for agent in range(len(x)):
        layer_forward(x[agent], weight[agent], bias[agent, 0], relu, out[agent], panel)


@inner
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
        weight_gradients(x[agent], d_sums[agent], d_weight[agent], d_bias[agent, 0])
        if len(d_x):
            input_gradient(x[agent], weight[agent], d_sums[agent], False, d_x[agent], panel)
