"""A fully connected layer for a population: every agent has its own weights."""

from typing import Any

import numpy as np
import torch

from repscope.simd import inner, matmul_into, transpose_into


def dense(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, relu: bool = False) -> torch.Tensor:
    """x (agents, rows, inputs) @ weight (agents, inputs, outputs) + bias (agents, 1, outputs), then ReLU if asked."""
    if x.is_cpu and x.dtype == torch.float32 and weight.shape[2] >= 16 and x.shape[1] <= 128:
        return _SmallDense.apply(x, weight, bias, relu)
    out = torch.baddbmm(bias, x, weight)
    return out.relu() if relu else out


class _SmallDense(torch.autograd.Function):
    """With few rows, BLAS spends as long repacking the weights as multiplying by them."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, relu: bool) -> torch.Tensor:
        out = torch.empty(*x.shape[:2], weight.shape[2])
        arrays = [tensor.detach().contiguous().numpy() for tensor in (x, weight, bias, out)]
        _forward(*arrays, relu)
        context.arrays, context.relu = arrays, relu
        return out

    @staticmethod
    def backward(context: Any, d_out: torch.Tensor) -> tuple[torch.Tensor | None, ...]:  # type: ignore[override]
        x, weight, bias, out = context.arrays
        d_weight, d_bias = torch.empty(weight.shape), torch.empty(bias.shape)
        d_x = torch.empty(x.shape if context.needs_input_grad[0] else (0, 0, 0))
        rows, columns = out.shape[1], max(out.shape[1], 16)
        scratch = torch.empty(rows, out.shape[2]), torch.zeros(out.shape[2], columns), torch.empty(x.shape[2], columns)
        arrays = (tensor.numpy() for tensor in (d_out.contiguous(), d_x, d_weight, d_bias, *scratch))
        _backward(x, weight, out, context.relu, *arrays)
        return d_x if context.needs_input_grad[0] else None, d_weight, d_bias, None


@inner
def _forward(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, out: np.ndarray, relu: bool) -> None:
    floor = np.float32(0 if relu else -np.inf)
    for agent in range(len(x)):
        matmul_into(x[agent], weight[agent], out[agent])
        for row in range(out.shape[1]):
            for j in range(out.shape[2]):
                total = out[agent, row, j] + bias[agent, 0, j]
                out[agent, row, j] = floor if total < floor else total


@inner
def _backward(
    x: np.ndarray,
    weight: np.ndarray,
    out: np.ndarray,
    relu: bool,
    d_out: np.ndarray,
    d_x: np.ndarray,
    d_weight: np.ndarray,
    d_bias: np.ndarray,
    d_sum: np.ndarray,
    d_sum_turned: np.ndarray,
    d_x_turned: np.ndarray,
) -> None:
    rows, outputs = d_sum.shape
    floor = np.float32(0 if relu else -np.inf)
    for agent in range(len(x)):
        d_bias[agent] = 0
        for row in range(rows):
            for j in range(outputs):
                gradient = d_out[agent, row, j]
                d_sum[row, j] = np.float32(0) if out[agent, row, j] <= floor else gradient
            for j in range(outputs):
                d_bias[agent, 0, j] += d_sum[row, j]
        matmul_into(x[agent].T, d_sum, d_weight[agent])
        if len(d_x):  # transposing the gradients costs less than transposing the weights
            transpose_into(d_sum, d_sum_turned[:, :rows])
            matmul_into(weight[agent], d_sum_turned, d_x_turned)
            transpose_into(d_x_turned[:, :rows], d_x[agent])
