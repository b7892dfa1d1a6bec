"""The shapes of convolutions."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from repscope.errors import InputError


class Window(NamedTuple):
    channels: int
    kernel: int
    stride: int
    padding: int

    def side(self, input_side: int) -> int:
        return (input_side + 2 * self.padding - self.kernel) // self.stride + 1


def split_image(x: torch.Tensor, image: tuple[int, ...], beside: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Flat observations (agents, rows, numbers) as their images, and the `beside` numbers that follow those."""
    return x[..., :-beside].unflatten(2, image), x[..., -beside:]


def image_shapes(observation: tuple[int, ...], windows: Sequence[Window]) -> list[tuple[int, ...]]:
    """The observation's shape, and then that of each convolution's output."""
    shapes = [observation]
    for window in windows:
        shapes.append((window.side(shapes[-1][0]), window.side(shapes[-1][1]), window.channels))
    if min(map(min, shapes)) < 1:
        raise InputError(f"Images of shape {observation} are too small for these convolutions. Use fewer.")
    return shapes
