"""An actor's linear heads on the CPU. They have few outputs, so the vectors run along the rows and the features."""

from typing import Any

import numpy as np
import torch

from repscope.agents.networks.layers import matrix_at
from repscope.agents.networks.parameters import Parameters
from repscope.matrices import matmul_into, transpose_into
from repscope.simd import inner

_STRETCH = 256  # rows that are turned at a time
TURNED = _STRETCH + 16  # the columns of the room for them, an odd number of cache lines


class Readout(torch.autograd.Function):
    """From features (agents, rows, width) to (agents, outputs, rows). `anchor` is that of the `parameters`."""

    @staticmethod
    def forward(context: Any, features: torch.Tensor, anchor: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        weight, bias = parameters.entries["heads.weight"], parameters.entries["heads.bias"]
        (width, outputs), x = weight.shape, features.detach().contiguous().numpy()
        out, turned = torch.empty(len(x), outputs, x.shape[1]), torch.empty(width, TURNED)
        context.inputs = parameters, weight, bias, x
        forward(parameters.array, weight.start, bias.start, x, out.numpy(), turned.numpy())
        return out

    @staticmethod
    def backward(context: Any, d_out: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        parameters, weight, bias, x = context.inputs
        d_x, turned = torch.empty(x.shape), torch.empty(weight.shape[::-1])
        arrays = x, d_out.contiguous().numpy(), d_x.numpy(), turned.numpy()
        parameters.write_gradients(
            slice(weight.start, bias.span.stop),
            lambda into: backward(parameters.array, into, weight.start, bias.start, *arrays),
        )
        return d_x, None, None


@inner
def forward(
    values: np.ndarray, weight_at: int, bias_at: int, x: np.ndarray, out: np.ndarray, turned: np.ndarray
) -> None:
    outputs, rows = out.shape[1:]
    for agent in range(len(x)):
        weight = matrix_at(values[agent], weight_at, x.shape[2], outputs)
        for first in range(0, rows, _STRETCH):
            transpose_into(x[agent, first : first + _STRETCH], turned)
            matmul_into(weight.T, turned, out[agent, :, first : first + _STRETCH])
        for output in range(outputs):
            line, bias = out[agent, output], values[agent, bias_at + output]
            for row in range(rows):
                line[row] += bias


@inner
def backward(
    values: np.ndarray,
    gradients: np.ndarray,
    weight_at: int,
    bias_at: int,
    x: np.ndarray,
    d_out: np.ndarray,
    d_x: np.ndarray,
    turned: np.ndarray,
) -> None:
    outputs, width = turned.shape
    for agent in range(len(x)):
        transpose_into(matrix_at(values[agent], weight_at, width, outputs), turned)
        matmul_into(d_out[agent].T, turned, d_x[agent])
        matmul_into(d_out[agent], x[agent], turned)
        transpose_into(turned, matrix_at(gradients[agent], weight_at, width, outputs))
        for output in range(outputs):
            gradients[agent, bias_at + output] = d_out[agent, output].sum()
