"""A convolution and a ReLU on the CPU, with a vector across the images.

Then no patch is copied, the padding costs nothing, and a layer of few channels still fills the vectors. Images are
held as (agents, blocks, height, width x channels, LANES), with a block for each LANES rows.
"""

from typing import Any

import numba
import numpy as np
import torch

from repscope.agents.networks.windows import Window
from repscope.matrices import column_sums_into, transpose_into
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
        d_sums = torch.empty(window.channels, *out.shape[1:3], out.shape[3] // window.channels, LANES)
        per_tap, pairs = taps[0, 0].size // window.kernel, d_sums[0].numel() // LANES
        scratch = torch.empty(pairs, 2, dtype=torch.uint32), torch.empty(per_tap, LANES), torch.empty(LANES, per_tap)
        tensors = d_out.contiguous(), d_x, d_taps, d_bias, d_sums, *scratch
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
    pairs: np.ndarray,
    sums: np.ndarray,
    turned: np.ndarray,
) -> None:
    """`d_sums` is room for one agent's (channels, blocks, height, width, LANES)."""
    channels = window.channels
    for agent in range(len(x)):
        active, given = out[agent].reshape((-1, channels, LANES)), d_out[agent].reshape((-1, channels, LANES))
        gated = d_sums.reshape((channels, -1, LANES))
        sums[:channels] = 0
        for place in range(len(active)):
            for channel in range(channels):
                gradient = where_less(0, load(active, (place, channel, 0)), load(given, (place, channel, 0)), 0)
                store(gated, (channel, place, 0), gradient)
                store(sums, (channel, 0), load(sums, (channel, 0)) + gradient)
        _add_up_lanes(sums, turned, d_bias[agent])
        _to_weights(window, x[agent], d_sums, d_taps[agent], pairs, sums, turned)
        if d_x.size:
            _to_inputs(window, taps[agent], d_sums, d_x[agent])


@inner
def _add_up_lanes(vectors: np.ndarray, turned: np.ndarray, out: np.ndarray) -> None:
    transpose_into(vectors[: len(out)], turned)
    column_sums_into(turned, out)


@inner
def _to_weights(
    window: Window,
    x: np.ndarray,
    d_sums: np.ndarray,
    d_taps: np.ndarray,
    pairs: np.ndarray,
    sums: np.ndarray,
    turned: np.ndarray,
) -> None:
    """A tap at a time, four inputs by one channel. `pairs` lists where its inputs and its outputs start."""
    channels, inputs = window.channels, d_taps.shape[1] // window.kernel
    seen, by_input = x.reshape((-1, LANES)), sums[: inputs * channels].reshape((inputs, channels, LANES))
    gradients = d_sums.reshape((channels, -1))
    for y, tap in np.ndindex(window.kernel, window.kernel):
        first_row, stop_row = _places_inside(window, y, x.shape[1], d_sums.shape[2])
        first_column, stop_column = _places_inside(window, tap, x.shape[2] // inputs, d_sums.shape[3])
        count = 0
        for block in range(len(x)):
            for row in range(first_row, stop_row):
                line = (block * x.shape[1] + row * window.stride - window.padding + y) * x.shape[2]
                for column in range(first_column, stop_column):
                    pairs[count, 0] = line + (column * window.stride - window.padding + tap) * inputs
                    pairs[count, 1] = ((block * d_sums.shape[2] + row) * d_sums.shape[3] + column) * LANES
                    count += 1
        for first in range(0, inputs, 4):
            a, b, c, d = _four(first, inputs)
            of_a, of_b, of_c, of_d = seen[a:], seen[b:], seen[c:], seen[d:]
            for channel in range(channels):
                s0 = s1 = s2 = s3 = filled(x, 0)
                for pair in range(count):
                    at, gradient = pairs[pair, 0], load(gradients, (channel, pairs[pair, 1]))
                    s0, s1 = s0 + gradient * load(of_a, (at, 0)), s1 + gradient * load(of_b, (at, 0))
                    s2, s3 = s2 + gradient * load(of_c, (at, 0)), s3 + gradient * load(of_d, (at, 0))
                store(by_input, (a, channel, 0), s0)
                store(by_input, (b, channel, 0), s1)
                store(by_input, (c, channel, 0), s2)
                store(by_input, (d, channel, 0), s3)
        _add_up_lanes(sums, turned, d_taps[y, tap * inputs : (tap + 1) * inputs].reshape(-1))


@inner
def _to_inputs(window: Window, taps: np.ndarray, d_sums: np.ndarray, d_x: np.ndarray) -> None:
    channels, inputs = window.channels, taps.shape[1] // window.kernel
    for block, row, column in np.ndindex(d_sums.shape[1:4]):
        top, first_y, stop_y = _taps_inside(window, row, d_x.shape[1])
        left, first_x, stop_x = _taps_inside(window, column, d_x.shape[2] // inputs)
        place, count = d_sums[:, block, row, column], (stop_x - first_x) * inputs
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
