"""Convolutions for a population. Images are (agents, rows, height, width, channels)."""

from collections.abc import Sequence

import torch
from torch.nn import functional

from repscope.agents.networks.convolution_kernels import Convolved, rows_first, rows_last
from repscope.agents.networks.parameters import Parameters
from repscope.agents.networks.sparse_convolution import SparselyConvolved
from repscope.agents.networks.windows import Window
from repscope.simd import LANES


class Convolution:
    """A convolution and a ReLU, started as in `torch.nn`.

    The weight is stored as (kernel, kernel, inputs, outputs), or `as_matrix` (inputs x kernel x kernel, outputs).
    """

    def __init__(self, parameters: Parameters, name: str, inputs: int, window: Window, as_matrix: bool = False) -> None:
        self.parameters, self.name, self.window, self.as_matrix = parameters, name, window, as_matrix
        bound, side = (inputs * window.kernel**2) ** -0.5, window.kernel
        shape = (inputs * side**2,) if as_matrix else (side, side, inputs)
        self.weight_at = parameters.add(f"{name}.weight", (*shape, window.channels), bound)
        self.bias_at = parameters.add(f"{name}.bias", (1, window.channels), bound)

    def tensors(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The weight (agents, kernel, kernel, inputs, outputs) and the bias (agents, outputs)."""
        weight, side = self.parameters[f"{self.name}.weight"], self.window.kernel
        if self.as_matrix:
            weight = weight.unflatten(1, (-1, side, side)).permute(0, 2, 3, 1, 4)
        return weight, self.parameters[f"{self.name}.bias"][:, 0]


def convolve(images: torch.Tensor, layers: Sequence[Convolution], are_sparse: bool = False) -> torch.Tensor:
    if not images.is_cpu:
        return grouped(images, layers)
    if are_sparse and layers[0].window.channels % LANES == 0:
        x, layers = SparselyConvolved.apply(images, *layers[0].tensors(), layers[0].window), layers[1:]
    else:
        x = rows_last(images)
    for layer in layers:
        x = Convolved.apply(x, *layer.tensors(), layer.window)
    return rows_first(x, images.shape[1])


def grouped(images: torch.Tensor, layers: Sequence[Convolution]) -> torch.Tensor:
    """On any device, with one group of channels for each agent."""
    agents, x = len(images), images.permute(1, 2, 3, 0, 4).flatten(3).permute(0, 3, 1, 2)
    for layer in layers:
        (weight, bias), window = layer.tensors(), layer.window
        kernels = weight.permute(0, 4, 1, 2, 3).flatten(0, 1).permute(0, 3, 1, 2)
        x = functional.conv2d(x, kernels, bias.flatten(), window.stride, window.padding, groups=agents).relu_()
    return x.unflatten(1, (agents, -1)).permute(1, 0, 3, 4, 2)
