"""Activations, in PyTorch and for kernels."""

from typing import Any

import numpy as np
import torch

from repscope.simd import LANES, inner, load, load_first, store, store_first, where_less

TILES, _LOWEST, _TILE_WIDTH, _REACH = 20, np.float32(-2), np.float32(0.2), np.float32(0.2)


@inner
def tanh(x: Any) -> Any:
    """Exact to float32: Lambert's continued fraction n / d for tanh(x / 2), then the double-angle formula."""
    y = where_less(9, x, 9, where_less(x, -9, -9, x)) * 0.5
    s = y * y
    n = y * (135135 + s * (17325 + s * (378 + s)))
    d = 135135 + s * (62370 + s * (3150 + s * 28))
    return 2 * n * d / (n * n + d * d)


@inner
def sigmoid(x: Any) -> Any:
    return 0.5 + 0.5 * tanh(x * 0.5)


@inner
def tanh_in_place(x: np.ndarray) -> None:
    whole = len(x) - len(x) % LANES
    for j in range(0, whole, LANES):
        store(x, j, tanh(load(x, j)))
    if whole < len(x):
        store_first(x, whole, len(x) - whole, tanh(load_first(x, whole, len(x) - whole)))


def activate(name: str | None, x: torch.Tensor) -> torch.Tensor:
    if name == "fta":
        return _Tiled.apply(x) if x.is_cpu else fuzzy_tiling(x)
    return getattr(x, name)() if name else x


def fuzzy_tiling(x: torch.Tensor) -> torch.Tensor:
    """Each number as 20 tiles over [-2, 2]. A tile gives 1 less its distance from the number, or 0 past 0.2."""
    starts = float(_LOWEST) + float(_TILE_WIDTH) * torch.arange(TILES, device=x.device)
    distances = (starts - x[..., None]).relu() + (x[..., None] - starts - float(_TILE_WIDTH)).relu()
    return torch.where(distances > float(_REACH), 0, 1 - distances).flatten(-2)


class _Tiled(torch.autograd.Function):
    """`fuzzy_tiling`, looking only at the tiles near each number."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor) -> torch.Tensor:
        context.numbers, out = x.detach().contiguous().numpy().ravel(), torch.zeros(*x.shape, TILES)
        _tile(context.numbers, out.numpy().reshape(-1, TILES))
        return out.flatten(-2)

    @staticmethod
    def backward(context: Any, d_out: torch.Tensor) -> torch.Tensor:
        d_x = torch.zeros(*d_out.shape[:-1], d_out.shape[-1] // TILES)
        _tile_back(context.numbers, d_out.contiguous().numpy().reshape(-1, TILES), d_x.numpy().ravel())
        return d_x


@inner
def _tiles_near(number: np.float32) -> tuple[int, int]:
    """The first, and one past the last. A NaN is near them all, so that it shows."""
    if number != number:
        return 0, TILES
    home = int(min(max(float((number - _LOWEST) / _TILE_WIDTH), -4.0), TILES + 4.0) + 4) - 4
    return max(home - 2, 0), min(home + 3, TILES)


@inner
def _offset(number: np.float32, tile: int) -> np.float32:
    """From the tile to the number: negative below it, and 0 within."""
    above_start = number - (_LOWEST + _TILE_WIDTH * np.float32(tile))
    return np.float32(0) if 0 <= above_start <= _TILE_WIDTH else above_start - _TILE_WIDTH * np.float32(above_start > 0)


@inner
def _tile(numbers: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(numbers)):
        first, stop = _tiles_near(numbers[at])
        for tile in range(first, stop):
            distance = abs(_offset(numbers[at], tile))
            out[at, tile] = 0 if distance > _REACH else 1 - distance


@inner
def _tile_back(numbers: np.ndarray, d_out: np.ndarray, d_numbers: np.ndarray) -> None:
    for at in range(len(numbers)):
        first, stop = _tiles_near(numbers[at])
        for tile in range(first, stop):
            offset = _offset(numbers[at], tile)
            if abs(offset) <= _REACH:
                d_numbers[at] -= np.sign(offset) * d_out[at, tile]
