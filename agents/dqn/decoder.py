"""The trunk in reverse: a dense layer, then transposed convolutions back to the image."""

from typing import Any

import numpy as np
import torch
from torch.nn import functional

from repscope.agents.networks.architecture import Architecture
from repscope.agents.networks.layers import Mlp
from repscope.agents.networks.parameters import Parameters
from repscope.agents.networks.windows import Window
from repscope.matrices import add_into, affine_into, column_sums_into, copy_into, matmul_into, rectify, transpose_into
from repscope.simd import LANES, inner, load, load_first, store


class Decoder:
    def __init__(self, parameters: Parameters, architecture: Architecture, image: tuple[int, ...]) -> None:
        self.parameters, self.shapes = parameters, architecture.image_shapes(image)
        self.dense = Mlp(parameters, "decoder.dense", (architecture.features, int(np.prod(self.shapes[-1]))))
        self.windows = architecture.convolutions
        for index, window in enumerate(self.windows):
            outputs = self.shapes[index][2]
            bound = (outputs * window.kernel**2) ** -0.5  # torch.nn counts a transposed layer's fan by its outputs
            parameters.add(
                f"decoder.conv{index}.weight", (window.channels, window.kernel, window.kernel, outputs), bound
            )
            parameters.add(f"decoder.conv{index}.bias", (outputs,), bound)

    def __call__(self, features: torch.Tensor) -> torch.Tensor:
        x = self.dense(features).unflatten(2, self.shapes[-1])
        for index in reversed(range(len(self.windows))):
            weight, bias = (self.parameters[f"decoder.conv{index}.{part}"] for part in ("weight", "bias"))
            layer = _Transposed.apply if x.is_cpu else grouped_transposed
            x = layer(x, weight, bias, self.windows[index], self.shapes[index])
        return x


def grouped_transposed(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, window: Window, shape: tuple[int, ...]
) -> torch.Tensor:
    """A ReLU and then a transposed convolution of x (agents, rows, height, width, channels), up to `shape`."""
    spare = [(side + 2 * window.padding - window.kernel) % window.stride for side in shape[:2]]
    images, kernels = x.relu().permute(1, 0, 4, 2, 3).flatten(1, 2), weight.permute(0, 1, 4, 2, 3).flatten(0, 1)
    out = functional.conv_transpose2d(images, kernels, bias.flatten(), window.stride, window.padding, spare, len(x))
    return out.unflatten(1, (len(x), -1)).permute(1, 0, 3, 4, 2)


class _Transposed(torch.autograd.Function):
    """`grouped_transposed` an image at a time: one product gives every pixel's patch, and the patches are summed."""

    @staticmethod
    def forward(
        context: Any, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, window: Window, shape: tuple[int, ...]
    ) -> torch.Tensor:
        pixels, matrix = x.detach().flatten(2, 3).contiguous(), weight.detach().flatten(2).contiguous()
        canvas = torch.empty(shape[0] + 2 * window.padding, (shape[1] + 2 * window.padding) * shape[2] + LANES)
        scratch = torch.empty(pixels.shape[2:]), torch.empty(pixels.shape[2] + 1, matrix.shape[2]), canvas
        context.inputs = (
            x.shape,
            weight.shape,
            (window, x.shape[3], *(own.numpy() for own in (pixels, matrix, *scratch))),
        )
        out = torch.empty(*x.shape[:2], *shape)
        _forward(*context.inputs[2], bias.detach().repeat(1, shape[1]).numpy(), out.numpy())
        return out

    @staticmethod
    def backward(context: Any, d_out: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        x_shape, weight_shape, inputs = context.inputs
        d_x, d_weight = torch.empty(inputs[2].shape), torch.zeros(inputs[3].shape)
        d_rows, turned = torch.empty(len(d_out), d_out.shape[3] * d_out.shape[4]), torch.empty(d_weight.shape[:0:-1])
        arrays = d_out.contiguous(), d_x, d_weight, d_rows, turned, torch.empty(d_weight.shape[1:])
        _backward(*inputs, *(own.numpy() for own in arrays))
        return d_x.view(x_shape), d_weight.view(weight_shape), d_rows.unflatten(1, d_out.shape[3:]).sum(1), None, None


@inner
def _forward(
    window: Window,
    width: int,
    x: np.ndarray,
    weight: np.ndarray,
    active: np.ndarray,
    patches: np.ndarray,
    canvas: np.ndarray,
    bias_row: np.ndarray,
    out: np.ndarray,
) -> None:
    channels = out.shape[4]
    run, height = window.kernel * channels, len(active) // width
    for agent in range(len(x)):
        for image in range(x.shape[1]):
            rectify(x[agent, image].reshape(-1), active.reshape(-1))
            matmul_into(active, weight[agent], patches[:-1])
            canvas.reshape(-1)[:] = 0
            # Neighbouring patches overlap, so the sums go down a column, and each finds the last write finished.
            for column in range(width):
                for j in range(0, run, LANES):
                    left = column * window.stride * channels + j
                    for row in range(height):
                        for tap in range(window.kernel):
                            at = row * window.stride + tap, left
                            piece = load_first(patches, (row * width + column, tap * run + j), run - j)
                            store(canvas, at, load(canvas, at) + piece)
            for row in range(out.shape[2]):
                line = out[agent, image, row].reshape(-1)
                copy_into(line, bias_row[agent])
                add_into(line, canvas[row + window.padding, window.padding * channels :], 1)


@inner
def _backward(
    window: Window,
    width: int,
    x: np.ndarray,
    weight: np.ndarray,
    active: np.ndarray,
    d_patches: np.ndarray,
    canvas: np.ndarray,
    d_out: np.ndarray,
    d_x: np.ndarray,
    d_weight: np.ndarray,
    d_bias_row: np.ndarray,
    turned: np.ndarray,
    d_own: np.ndarray,
) -> None:
    channels = d_out.shape[4]
    run, margin = window.kernel * channels, window.padding * channels
    canvas.reshape(-1)[:] = 0
    for agent in range(len(x)):
        transpose_into(weight[agent], turned)
        column_sums_into(d_out[agent].reshape((-1, d_bias_row.shape[1])), d_bias_row[agent])
        for image in range(x.shape[1]):
            for row in range(d_out.shape[2]):
                line = d_out[agent, image, row].reshape(-1)
                copy_into(canvas[row + window.padding, margin : margin + len(line)], line)
            for row in range(len(active) // width):
                for column in range(width):
                    for tap in range(window.kernel):
                        for j in range(0, run, LANES):  # what overshoots a run is overwritten by the next
                            piece = load(canvas, (row * window.stride + tap, column * window.stride * channels + j))
                            store(d_patches, (row * width + column, tap * run + j), piece)
            rectify(x[agent, image].reshape(-1), active.reshape(-1))
            affine_into(d_patches[:-1], turned, d_x[agent, image], None, None, active)
            matmul_into(active.T, d_patches, d_own)
            add_into(d_weight[agent].reshape(-1), d_own.reshape(-1), 1)
