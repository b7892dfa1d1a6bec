"""A first convolution and its ReLU on images that are mostly zeros, as truth values are. Only the others cost time."""

import math
from functools import cache
from typing import Any

import numpy as np
import torch

from repscope.agents.networks.windows import Window
from repscope.matrices import add_into, column_sums_into, rectify, transpose_into
from repscope.simd import LANES, inner, load, store, where_less

_TAP, _OUTPUT = range(2)


class SparselyConvolved(torch.autograd.Function):
    """From images (agents, rows, height, width, channels) to what `Convolved` gives, for whole vectors of channels."""

    @staticmethod
    def forward(
        context: Any, images: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, window: Window
    ) -> torch.Tensor:
        agents, rows, height, width, _ = images.shape
        sides = window.side(height), window.side(width) * window.channels
        out, sums = (
            torch.empty(agents, -(-rows // LANES), *sides, LANES),
            torch.zeros(LANES, math.prod(sides) // LANES, LANES),
        )
        tensors = images.contiguous().flatten(2), out.flatten(2, 3), sums
        context.inputs = _reach_of(window, images.shape[2:]), *(tensor.numpy() for tensor in tensors)
        context.shapes = weight.shape, bias.shape
        _forward(
            *context.inputs,
            *(tensor.detach().contiguous().view(agents, -1, LANES).numpy() for tensor in (weight, bias)),
        )
        return out

    @staticmethod
    def backward(context: Any, d_out: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (d_weight, d_bias), d_out = map(torch.zeros, context.shapes), d_out.contiguous().flatten(2, 3)
        scratch = torch.empty(d_out.shape[2:]), torch.empty(d_bias.shape[1])
        tensors = d_out, d_weight.view(len(d_out), -1, LANES), d_bias, *scratch
        _backward(*context.inputs, *(tensor.numpy() for tensor in tensors))
        return None, d_weight, d_bias, None


@cache
def _reach_of(window: Window, shape: tuple[int, ...]) -> np.ndarray:
    """For each number of an image, each (tap, output) that it reaches, as offsets in vectors. -1 ends the list."""
    (height, width, inputs), vectors = shape, window.channels // LANES
    pairs: list[list[tuple[int, int]]] = [[] for _ in range(height * width * inputs)]
    for place, (row, column) in enumerate(np.ndindex(window.side(height), window.side(width))):
        for tap, (down, across, channel) in enumerate(np.ndindex(window.kernel, window.kernel, inputs)):
            y, x = row * window.stride + down - window.padding, column * window.stride + across - window.padding
            if 0 <= y < height and 0 <= x < width:
                pairs[(y * width + x) * inputs + channel] += [
                    (tap * vectors + j, place * vectors + j) for j in range(vectors)
                ]
    most = max(map(len, pairs)) + 1
    return np.array([some + [(-1, -1)] * (most - len(some)) for some in pairs], np.int32)


@inner
def _spread(reach: np.ndarray, image: np.ndarray, source: np.ndarray, target: np.ndarray, side: int) -> None:
    """Add each number times vectors of `source` to those of `target`, which is that `side` of the pairs in `reach`."""
    for start in range(0, len(image), LANES):
        if start + LANES <= len(image):
            found = False
            for lane in range(LANES):
                found |= image[np.uint64(start + lane)] != 0
            if not found:
                continue
        for at in range(start, min(start + LANES, len(image))):
            value = image[np.uint64(at)]
            if value != 0:
                for pair in range(reach.shape[1]):
                    into = reach[at, pair, side]
                    if into < 0:
                        break
                    store(
                        target,
                        (into, 0),
                        load(target, (into, 0)) + value * load(source, (reach[at, pair, 1 - side], 0)),
                    )


@inner
def _forward(
    reach: np.ndarray, images: np.ndarray, out: np.ndarray, sums: np.ndarray, weight: np.ndarray, bias: np.ndarray
) -> None:
    by_image = sums.reshape((LANES, -1))
    for agent, block in np.ndindex(out.shape[:2]):
        count = min(images.shape[1] - block * LANES, LANES)
        for lane in range(count):
            for vector in range(0, sums.shape[1], bias.shape[1]):
                for j in range(bias.shape[1]):
                    store(sums, (lane, vector + j, 0), load(bias, (agent, j, 0)))
            _spread(reach, images[agent, block * LANES + lane], weight[agent], sums[lane], _OUTPUT)
            rectify(by_image[lane], by_image[lane])
        if count < LANES and block:  # these lanes still hold the block before
            by_image[count:] = 0
        transpose_into(by_image, out[agent, block])


@inner
def _backward(
    reach: np.ndarray,
    images: np.ndarray,
    out: np.ndarray,
    d_sums: np.ndarray,
    d_out: np.ndarray,
    d_weight: np.ndarray,
    d_bias: np.ndarray,
    gated: np.ndarray,
    share: np.ndarray,
) -> None:
    by_image, by_place = d_sums.reshape((LANES, -1)), d_sums.reshape((-1, len(share)))
    for agent, block in np.ndindex(out.shape[:2]):
        for unit in range(len(gated)):
            at = agent, block, unit, 0
            store(gated, (unit, 0), where_less(0, load(out, at), load(d_out, at), 0))
        transpose_into(gated, by_image)
        column_sums_into(by_place, share)
        add_into(d_bias[agent], share, 1)
        for lane in range(min(images.shape[1] - block * LANES, LANES)):
            _spread(reach, images[agent, block * LANES + lane], d_sums[lane], d_weight[agent], _TAP)
