"""A convolution and a ReLU on the CPU, with a vector across the images.

Then no patch is copied, the padding costs nothing, and a layer of few channels still fills the vectors. Images are
held as (agents, blocks, height, width x channels, LANES), with a block for each LANES rows.
"""

from typing import Any

import numba
import numpy as np
import torch

from repscope.agents.networks.windows import Window
from repscope.matrices import transpose_into
from repscope.simd import LANES, filled, inner, load, store, where_less


def rows_last(images: torch.Tensor) -> torch.Tensor:
    agents, rows, height, width, channels = images.shape
    return _Turned.apply(images.flatten(2), None).view(agents, -(-rows // LANES), height, width * channels, LANES)


def rows_first(x: torch.Tensor, rows: int) -> torch.Tensor:
    """As (agents, rows, numbers)."""
    return _Turned.apply(x.flatten(2, 3), rows)


class _Turned(torch.autograd.Function):
    """From (agents, rows, numbers) to (agents, blocks, numbers, LANES), or back to that many `rows`."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, rows: int | None) -> torch.Tensor:
        context.rows_before, given = (x.shape[1] if rows is None else None), x.detach().contiguous().numpy()
        if rows is None:
            out = (torch.zeros if x.shape[1] % LANES else torch.empty)(
                len(x), -(-x.shape[1] // LANES), x.shape[2], LANES
            )
            _turn(given, out.numpy(), True)
        else:
            _turn((out := torch.empty(len(x), rows, x.shape[2])).numpy(), given, False)
        return out

    @staticmethod
    def backward(context: Any, d_out: torch.Tensor) -> tuple[torch.Tensor, None]:
        return _Turned.apply(d_out, context.rows_before), None


@inner
def _turn(by_rows: np.ndarray, by_blocks: np.ndarray, into_blocks: bool) -> None:
    for agent in range(len(by_rows)):
        for block in range(by_blocks.shape[1]):
            rows = by_rows[agent, block * LANES : (block + 1) * LANES]
            if into_blocks:
                transpose_into(rows, by_blocks[agent, block])
            else:
                transpose_into(by_blocks[agent, block, :, : len(rows)], rows)


class Convolved(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, window: Window
    ) -> torch.Tensor:
        height, width = window.side(x.shape[2]), window.side(x.shape[3] // weight.shape[3])
        out, taps = torch.empty(*x.shape[:2], height, width * window.channels, LANES), weight.detach().flatten(2, 3)
        context.inputs = window, *(tensor.contiguous().numpy() for tensor in (x.detach(), taps, out))
        _forward(*context.inputs, bias.detach().contiguous().numpy())
        return out

    @staticmethod
    def backward(context: Any, d_out: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (window, x, taps, out), wanted = context.inputs, context.needs_input_grad[0]
        d_x = torch.zeros(x.shape if wanted else (len(x), 0, 0, 0, 0))
        d_taps, d_bias = torch.empty(taps.shape), torch.empty(len(x), window.channels)
        tensors = d_out.contiguous(), d_x, d_taps, d_bias, torch.empty(out.shape[1:]), torch.empty(4, LANES)
        _backward(*context.inputs, *(tensor.numpy() for tensor in tensors))
        return d_x if wanted else None, d_taps.unflatten(2, (window.kernel, -1)), d_bias, None


@numba.njit(inline="always")
def _taps_inside(window: Window, place: int, side: int) -> tuple[int, int, int]:
    """Along one axis: where an output's window starts, and the range of its taps that meet the image."""
    start = place * window.stride - window.padding
    return start, max(-start, 0), min(window.kernel, side - start)


@numba.njit(inline="always")
def _places_inside(window: Window, tap: int, side: int, places: int) -> tuple[int, int]:
    """Along one axis: the range of the outputs for which this tap meets the image."""
    first = max(-((tap - window.padding) // window.stride), 0)
    return first, min((side - 1 + window.padding - tap) // window.stride + 1, places)


@numba.njit(inline="always")
def _four(first: int, count: int) -> tuple[np.uint64, np.uint64, np.uint64, np.uint64]:
    """Indices from `first`. Past the end, the last one repeats."""
    last = count - 1
    return (
        np.uint64(first),
        np.uint64(min(first + 1, last)),
        np.uint64(min(first + 2, last)),
        np.uint64(min(first + 3, last)),
    )


@inner
def _forward(window: Window, x: np.ndarray, taps: np.ndarray, out: np.ndarray, bias: np.ndarray) -> None:
    channels, inputs = window.channels, taps.shape[2] // window.kernel
    for agent, block, row in np.ndindex(out.shape[:3]):
        top, first_y, stop_y = _taps_inside(window, row, x.shape[2])
        line = out[agent, block, row]
        for column in range(len(line) // channels):
            left, first_x, stop_x = _taps_inside(window, column, x.shape[3] // inputs)
            for channel in range(0, channels, 4):
                a, b, c, d = _four(channel, channels)
                s0, s1 = filled(x, bias[agent, a]), filled(x, bias[agent, b])
                s2, s3 = filled(x, bias[agent, c]), filled(x, bias[agent, d])
                for y in range(first_y, stop_y):
                    seen = x[agent, block, top + y, (left + first_x) * inputs :]
                    w = taps[agent, y, first_x * inputs :]
                    for k in range((stop_x - first_x) * inputs):
                        v = load(seen, (k, 0))
                        s0, s1, s2, s3 = s0 + w[k, a] * v, s1 + w[k, b] * v, s2 + w[k, c] * v, s3 + w[k, d] * v
                place = line[column * channels :]
                store(place, (a, 0), where_less(s0, 0, 0, s0))
                store(place, (b, 0), where_less(s1, 0, 0, s1))
                store(place, (c, 0), where_less(s2, 0, 0, s2))
                store(place, (d, 0), where_less(s3, 0, 0, s3))


@inner
def _backward(
    window: Window,
    x: np.ndarray,
    taps: np.ndarray,
    out: np.ndarray,
    d_out: np.ndarray,
    d_x: np.ndarray,
    d_taps: np.ndarray,
    d_bias: np.ndarray,
    d_sums: np.ndarray,
    sums: np.ndarray,
) -> None:
    channels = window.channels
    for agent in range(len(x)):
        active, given, gated = out[agent].reshape(-1), d_out[agent].reshape(-1), d_sums.reshape(-1)
        for channel in range(channels):
            total = filled(x, 0)
            for at in range(channel * LANES, len(gated), channels * LANES):
                gradient = where_less(0, load(active, at), load(given, at), 0)
                store(gated, at, gradient)
                total += gradient
            store(sums, (0, 0), total)
            d_bias[agent, channel] = _total(sums[0])
        _to_weights(window, x[agent], d_sums, d_taps[agent], sums)
        if d_x.size:
            _to_inputs(window, taps[agent], d_sums, d_x[agent])


@numba.njit(inline="always")
def _total(lanes: np.ndarray) -> np.float32:
    total = np.float32(0)
    for lane in range(LANES):
        total += lanes[lane]
    return total


@inner
def _to_weights(window: Window, x: np.ndarray, d_sums: np.ndarray, d_taps: np.ndarray, sums: np.ndarray) -> None:
    """Two inputs by two channels at a time."""
    channels, inputs = window.channels, d_taps.shape[1] // window.kernel
    for y, tap in np.ndindex(window.kernel, window.kernel):
        first_row, stop_row = _places_inside(window, y, x.shape[1], d_sums.shape[1])
        first_column, stop_column = _places_inside(window, tap, x.shape[2] // inputs, d_sums.shape[2] // channels)
        for i in range(0, inputs, 2):
            for a in range(0, channels, 2):
                j, b = min(i + 1, inputs - 1), min(a + 1, channels - 1)
                s0 = s1 = s2 = s3 = filled(x, 0)
                for block in range(len(x)):
                    for row in range(first_row, stop_row):
                        seen, line = x[block, row * window.stride - window.padding + y], d_sums[block, row]
                        for column in range(first_column, stop_column):
                            at = (column * window.stride - window.padding + tap) * inputs
                            u, v = load(seen, (at + i, 0)), load(seen, (at + j, 0))
                            p, q = load(line, (column * channels + a, 0)), load(line, (column * channels + b, 0))
                            s0, s1, s2, s3 = s0 + u * p, s1 + u * q, s2 + v * p, s3 + v * q
                store(sums, (0, 0), s0)
                store(sums, (1, 0), s1)
                store(sums, (2, 0), s2)
                store(sums, (3, 0), s3)
                d_taps[y, tap * inputs + i, a], d_taps[y, tap * inputs + i, b] = _total(sums[0]), _total(sums[1])
                d_taps[y, tap * inputs + j, a], d_taps[y, tap * inputs + j, b] = _total(sums[2]), _total(sums[3])


@inner
def _to_inputs(window: Window, taps: np.ndarray, d_sums: np.ndarray, d_x: np.ndarray) -> None:
    channels, inputs = window.channels, taps.shape[1] // window.kernel
    for block, row, column in np.ndindex(len(d_sums), d_sums.shape[1], d_sums.shape[2] // channels):
        top, first_y, stop_y = _taps_inside(window, row, d_x.shape[1])
        left, first_x, stop_x = _taps_inside(window, column, d_x.shape[2] // inputs)
        place, count = d_sums[block, row, column * channels :], (stop_x - first_x) * inputs
        for y in range(first_y, stop_y):
            line, w = d_x[block, top + y, (left + first_x) * inputs :], taps[y, first_x * inputs :]
            for first in range(0, count, 4):
                a, b, c, d = _four(first, count)
                s0, s1, s2, s3 = load(line, (a, 0)), load(line, (b, 0)), load(line, (c, 0)), load(line, (d, 0))
                for k in range(channels):
                    v = load(place, (k, 0))
                    s0, s1, s2, s3 = s0 + w[a, k] * v, s1 + w[b, k] * v, s2 + w[c, k] * v, s3 + w[d, k] * v
                store(line, (a, 0), s0)
                store(line, (b, 0), s1)
                store(line, (c, 0), s2)
                store(line, (d, 0), s3)
