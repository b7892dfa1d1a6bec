"""Dynamical Similarity Analysis beside the package dsa-metric, which is installed apart: `pip install dsa-metric`."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy.stats import ortho_group
from threadpoolctl import threadpool_limits

import repscope
from benchmarks.timing import medians, row, timed

# Systems, trials, times, units, delays and rank.
SIZES = ((2, 20, 30, 100, 3, 10), (2, 100, 50, 32, 5, 10), (2, 200, 100, 64, 10, 20), (40, 20, 30, 32, 5, 10))


def noisy_system(trials: int, times: int, units: int, generator: np.random.Generator) -> np.ndarray:
    dynamics, x = 0.95 * ortho_group.rvs(units, random_state=generator), generator.normal(size=(trials, times, units))
    for step in range(1, times):
        x[:, step] = x[:, step - 1] @ dynamics + 0.3 * x[:, step]
    return x * np.geomspace(1, 0.05, units)


def with_dsa_metric(systems: list[np.ndarray], delays: int, rank: int) -> np.ndarray:
    from DSA import DSA

    return DSA(systems, n_delays=delays, rank=rank).fit_score()


def rows() -> Iterator[str]:
    if find_spec("DSA") is None:
        yield "| DSA | dsa-metric is not installed | | | |"
        return
    import torch

    torch.set_num_threads(1)
    generator = np.random.default_rng(0)
    for count, *shape, delays, rank in SIZES:
        systems = [noisy_system(*shape, generator) for _ in range(count)]
        peer, ours = (partial(work, systems, delays, rank) for work in (with_dsa_metric, repscope.dsa_distances))
        with threadpool_limits(1):
            np.testing.assert_allclose(ours(), peer(), atol=1e-3)  # the package computes in single precision
            costs = medians(timed(peer, 1), timed(ours, 1), rounds=5)
        yield row(f"DSA, {count} systems of {' x '.join(map(str, shape))}, {delays} delays", "dsa-metric", *costs)
