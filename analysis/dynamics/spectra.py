"""Dynamical Similarity Analysis (Ostrow et al. 2023): the distance between the eigenvalues of two fitted linear maps.

Delayed copies of the activity are stacked within each trial, and cut to their leading whitened components. The map
takes those from one step to the next. A rotation or scaling of the units changes none of its eigenvalues.
"""

from collections.abc import Sequence
from itertools import combinations
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh
from scipy.optimize import linear_sum_assignment

from repscope.analysis.representations import as_matrix
from repscope.errors import InputError

_RIDGE = 1e-8
NEGLIGIBLE = 1e-10  # of the largest variance, below which a component is rounding


def dsa_distances(systems: Sequence[ArrayLike], delays: int, rank: int) -> np.ndarray:
    """The DSA distance between every two systems, each (trials, times, units) or (times, units), as they are given.

    Nothing is centred, averaged or corrected for noise. For recordings, `rank(..., similarity="dsa")` does all three.
    """
    if not all(isinstance(count, Integral) and count >= 1 for count in (delays, rank)):
        raise InputError(f"delays and rank must be whole numbers from 1, not {delays} and {rank}.")
    spectra = []
    for index, system in enumerate(systems, 1):
        x = as_matrix(system, f"system {index}", "trials x times x units", most_axes=3)
        x = x.reshape(-1, *x.shape[-2:])
        if x.shape[1] <= delays or not np.isfinite(x).all() or not x.any():
            raise InputError(
                f"system {index} needs more than {delays} time steps, of finite values that are not all 0."
            )
        spectra.append(spectrum(_components(x, delays, rank)))
    distances = np.zeros((len(spectra),) * 2)
    for first, second in combinations(range(len(spectra)), 2):
        distances[first, second] = distances[second, first] = distance(spectra[first], spectra[second])
    return distances


def spectrum(components: np.ndarray, with_intercept: bool = False) -> np.ndarray:
    """The eigenvalues of the ridge regression of each step of `components` (trials, times, rank) on the one before."""
    rank = components.shape[2]
    before, after = components[:, :-1].reshape(-1, rank), components[:, 1:].reshape(-1, rank)
    if with_intercept:
        before = before - before.mean(axis=0)
    return np.linalg.eigvals(np.linalg.solve(before.T @ before + _RIDGE * np.eye(rank), before.T @ after))


def distance(first: np.ndarray, second: np.ndarray) -> float:
    """The mean squared distance between eigenvalues, at their best pairing. The fewer are filled up with zeros."""
    both = np.zeros((2, max(len(first), len(second))), complex)
    both[0, : len(first)], both[1, : len(second)] = first, second
    costs = np.abs(both[0, :, None] - both[1]) ** 2
    return float(costs[linear_sum_assignment(costs)].mean())


def stacked_products(products: np.ndarray, trials: int, delays: int) -> np.ndarray:
    """The inner products of the stacks of delayed copies, from those of single steps. A trial's steps are adjacent."""
    steps = len(products) // trials
    products, length = products.reshape(trials, steps, trials, steps), steps - delays + 1
    stacked = sum(products[:, lag : lag + length, :, lag : lag + length] for lag in range(delays))
    return np.reshape(stacked, (trials * length, -1))


def leading(products: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues that are more than rounding, and their vectors. Only the upper triangle is read."""
    size = len(products)
    variances, axes = eigh(products, lower=False, subset_by_index=(max(size - count, 0), size - 1), check_finite=False)
    kept = np.flatnonzero(variances > NEGLIGIBLE * abs(variances[-1]))[::-1]
    return variances[kept], axes[:, kept]


def _components(x: np.ndarray, delays: int, rank: int) -> np.ndarray:
    """(trials, times, rank), without ever making the stack."""
    trials, steps, units = x.shape
    length = steps - delays + 1
    if trials * length <= delays * units:
        flat = x.reshape(-1, units)
        return leading(stacked_products(flat @ flat.T, trials, delays), rank)[1].reshape(trials, length, -1)
    by_step = np.ascontiguousarray(x.swapaxes(0, 1))
    copies = [by_step[lag : lag + length].reshape(-1, units) for lag in range(delays)]
    products = np.zeros((delays, units, delays, units))
    for gap in range(delays):
        products[0, :, gap] = block = copies[0].T @ copies[gap]
        for lag in range(delays - gap - 1):  # the next block along a diagonal gains one step, and loses one
            block += by_step[lag + length].T @ by_step[lag + gap + length] - by_step[lag].T @ by_step[lag + gap]
            products[lag + 1, :, lag + gap + 1] = block
    variances, axes = leading(products.reshape(delays * units, -1), rank)
    weights = (axes / np.sqrt(variances)).reshape(delays, units, -1)
    components = sum(delayed @ part for delayed, part in zip(copies, weights, strict=True))
    return np.reshape(components, (length, trials, -1)).swapaxes(0, 1)
