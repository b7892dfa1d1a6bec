"""Dense layers on a population's `Parameters`, as one kernel. Inputs are (agents, rows, numbers)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numba
import numpy as np
import torch

from repscope.agents.networks.activations import activate, tanh_in_place
from repscope.agents.networks.dense import dense, layer_backward, layer_forward, new_panel
from repscope.agents.networks.parameters import Parameters
from repscope.matrices import rectify
from repscope.simd import LANES, inner, kernel, load, load_first, store, where_less

_LINEAR, _RELU, _TANH = range(3)
_CODES = {None: _LINEAR, "relu": _RELU, "tanh": _TANH}


class Mlp:
    """Dense layers of the given widths, inputs first. Xavier-uniform weights, zero biases.

    `name` numbers the layers, or names each. Without `activations`, all but the last have a ReLU. Inputs that come
    `from_relu` get no gradient where they are 0, as that ReLU would drop it.
    """

    def __init__(
        self,
        parameters: Parameters,
        name: str | Sequence[str],
        widths: Sequence[int],
        activations: Sequence[str | None] = (),
        from_relu: bool = False,
    ) -> None:
        self.parameters, self.widths, start = parameters, tuple(widths), parameters.size
        self.names = [f"{name}.{index}" for index in range(len(widths) - 1)] if isinstance(name, str) else name
        self.activations = activations or [*["relu"] * (len(widths) - 2), None]
        self.layout = np.array(
            [
                (
                    parameters.add(f"{layer}.weight", (inputs, outputs), (6 / (inputs + outputs)) ** 0.5),
                    parameters.add(f"{layer}.bias", (1, outputs), 0.0),
                    inputs,
                    outputs,
                    _CODES[activation],
                    _CODES[below],
                )
                for layer, (inputs, outputs), (below, activation) in zip(
                    self.names,
                    pairwise(widths),
                    pairwise(["relu" if from_relu else None, *self.activations]),
                    strict=True,
                )
            ]
        )
        self.span, self.hidden = slice(start, parameters.size), sum(widths[1:-1])
        self.panel = new_panel(max(widths)).numpy()

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        if x.shape[2] != self.widths[0] or x.shape[0] != self.parameters.agents or x.dtype != torch.float32:
            raise ValueError(
                f"{self.names[0]} takes float32 (agents, rows, {self.widths[0]}), not {x.dtype} {x.shape}."
            )
        if not x.is_cpu:
            return self.layer_by_layer(x)[-1]
        return _Fused.apply(x, self.parameters.anchor, self) if torch.is_grad_enabled() else self.run(x)[0]

    def layer_by_layer(self, x: torch.Tensor) -> list[torch.Tensor]:
        """Every layer's output, on any device."""
        outputs = []
        for name, activation in zip(self.names, self.activations, strict=True):
            sums = dense(x, self.parameters[f"{name}.weight"], self.parameters[f"{name}.bias"])
            outputs.append(x := activate(activation, sums))
        return outputs

    def run(self, x: torch.Tensor) -> tuple[torch.Tensor, np.ndarray, np.ndarray]:
        """The output, and what the backward pass needs: the input and the hidden layers."""
        agents, rows, _ = x.shape
        inputs = x.detach().contiguous().numpy()
        hidden, out = torch.empty(agents, rows * self.hidden).numpy(), torch.empty(agents, rows, self.widths[-1])
        forward(self.parameters.array, self.layout, inputs, hidden, out.numpy(), self.panel)
        return out, inputs, hidden


class _Fused(torch.autograd.Function):
    """All of an agent's layers in one go, while its activations are in the cache."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, _: torch.Tensor, mlp: Mlp) -> torch.Tensor:
        context.mlp = mlp
        out, inputs, hidden = mlp.run(x)
        context.arrays = inputs, hidden, out.numpy()
        return out

    @staticmethod
    def backward(context: Any, d_out: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        mlp, (inputs, hidden, out), wanted = context.mlp, context.arrays, context.needs_input_grad[0]
        d_x = torch.empty(inputs.shape if wanted else (len(inputs), 0, 0))
        scratch = torch.empty(hidden.shape[1] + out[0].size).numpy()
        arrays = inputs, hidden, out, d_out.contiguous().numpy(), scratch, d_x.numpy()
        mlp.parameters.write_gradients(
            mlp.span, lambda into: backward(mlp.parameters.array, into, mlp.layout, *arrays, mlp.panel)
        )
        return d_x if wanted else None, None, None


@numba.njit(inline="always")  # a kernel without reference counts cannot be handed a view
def matrix_at(flat: np.ndarray, start: int, rows: int, columns: int) -> np.ndarray:
    return flat[start : start + rows * columns].reshape((rows, columns))


@kernel
def forward(
    values: np.ndarray, layout: np.ndarray, inputs: np.ndarray, hidden: np.ndarray, out: np.ndarray, panel: np.ndarray
) -> None:
    rows = inputs.shape[1]
    for agent in range(len(inputs)):
        x, at = inputs[agent], 0
        for layer in range(len(layout)):
            weight_at, bias_at, fan_in, width = layout[layer, 0], layout[layer, 1], layout[layer, 2], layout[layer, 3]
            is_hidden = layer < len(layout) - 1
            y = matrix_at(hidden[agent], at, rows, width) if is_hidden else out[agent]
            weight, bias = matrix_at(values[agent], weight_at, fan_in, width), values[agent, bias_at : bias_at + width]
            layer_forward(x, weight, bias, layout[layer, 4] == _RELU, y, panel)
            if layout[layer, 4] == _TANH:
                tanh_in_place(y.reshape(-1))
            x, at = y, at + rows * width


@inner
def forward_of_one_row(values: np.ndarray, layout: np.ndarray, x: np.ndarray, room: np.ndarray) -> int:
    """One agent's layers, with the same sums as for many rows. Returns which of the two rows of `room` has the last."""
    for layer in range(len(layout)):
        weight_at, bias_at, fan_in, width = layout[layer, 0], layout[layer, 1], layout[layer, 2], layout[layer, 3]
        weight, bias, y = matrix_at(values, weight_at, fan_in, width), values[bias_at:], room[layer % 2]
        below = room[1 - layer % 2] if layer else x
        for j in range(0, width - width % (4 * LANES), 4 * LANES):
            a, b, c, d = load(bias, j), load(bias, j + LANES), load(bias, j + 2 * LANES), load(bias, j + 3 * LANES)
            for k in range(fan_in):
                a, b = a + below[k] * load(weight, (k, j)), b + below[k] * load(weight, (k, j + LANES))
                c, d = c + below[k] * load(weight, (k, j + 2 * LANES)), d + below[k] * load(weight, (k, j + 3 * LANES))
            store(y, j, a)
            store(y, j + LANES, b)
            store(y, j + 2 * LANES, c)
            store(y, j + 3 * LANES, d)
        for j in range(width - width % (4 * LANES), width, LANES):
            total = load_first(bias, j, width - j)
            for k in range(fan_in):
                total += below[k] * load_first(weight, (k, j), width - j)
            store(y, j, total)
        if layout[layer, 4] == _TANH:
            tanh_in_place(y[:width])
        elif layout[layer, 4] == _RELU:
            rectify(y[:width], y[:width])
    return (len(layout) - 1) % 2


@inner
def _back_through(activation: int, y: np.ndarray, d_y: np.ndarray, d_sums: np.ndarray) -> None:
    whole = len(y) - len(y) % LANES
    for j in range(0, whole, LANES):
        unit, gradient = load(y, j), load(d_y, j)
        store(d_sums, j, gradient * (1 - unit * unit) if activation == _TANH else where_less(0, unit, gradient, 0))
    for j in range(whole, len(y)):
        d_sums[j] = d_y[j] * (1 - y[j] * y[j]) if activation == _TANH else d_y[j] * (y[j] > 0)


@kernel
def backward(
    values: np.ndarray,
    gradients: np.ndarray,
    layout: np.ndarray,
    inputs: np.ndarray,
    hidden: np.ndarray,
    out: np.ndarray,
    d_out: np.ndarray,
    d_hidden: np.ndarray,
    d_inputs: np.ndarray,
    panel: np.ndarray,
) -> None:
    rows = inputs.shape[1]
    for agent in range(len(inputs)):
        own, d_sums, at = gradients[agent], d_out[agent], hidden.shape[1]
        if layout[-1, 4] != _LINEAR:
            d_sums = matrix_at(d_hidden, at, rows, out.shape[2])
            _back_through(layout[-1, 4], out[agent].reshape(-1), d_out[agent].reshape(-1), d_sums.reshape(-1))
        for layer in range(len(layout) - 1, -1, -1):
            weight_at, bias_at, fan_in, width = layout[layer, 0], layout[layer, 1], layout[layer, 2], layout[layer, 3]
            at -= rows * fan_in
            x = matrix_at(hidden[agent], at, rows, fan_in) if layer else inputs[agent]
            d_x = matrix_at(d_hidden, at, rows, fan_in) if layer else d_inputs[agent]
            weight, d_weight = (
                matrix_at(values[agent], weight_at, fan_in, width),
                matrix_at(own, weight_at, fan_in, width),
            )
            below = layout[layer, 5]
            layer_backward(x, weight, d_sums, below == _RELU, d_x, d_weight, own[bias_at : bias_at + width], panel)
            if below == _TANH:
                _back_through(_TANH, x.reshape(-1), d_x.reshape(-1), d_x.reshape(-1))
            d_sums = d_x
