"""Random streams named by keys, so that no result depends on how the work was grouped."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np

from repscope.simd import inner


def stream(*key: str | int) -> np.random.Generator:
    """The generator for a key such as `(seed, "weights", agent)`. Different keys give independent streams."""
    digest = hashlib.sha256(repr([str(part) for part in key]).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest[:16], "little"))


def generator_states(generators: Sequence[np.random.Generator]) -> np.ndarray:
    """As text, which loads without unpickling."""
    return np.array([json.dumps(generator.bit_generator.state) for generator in generators])


def restore_generators(generators: Sequence[np.random.Generator], states: np.ndarray) -> None:
    for generator, state in zip(generators, states, strict=True):
        generator.bit_generator.state = json.loads(state)


def kernel_stream(*key: str | int) -> np.ndarray:
    """The state of a stream that kernels draw from: one 64-bit word."""
    return stream(*key).integers(2**64, size=1, dtype=np.uint64)


@inner
def uniform(state: np.ndarray) -> float:
    """The next number in [0, 1) from a `kernel_stream`, by SplitMix64 (Steele, Lea and Flood 2014)."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inner
def below(state: np.ndarray, count: int) -> int:
    return int(uniform(state) * count)
