"""Random streams named by keys, so that no result depends on how the work was grouped."""

import hashlib

import numpy as np


def stream(*key: str | int) -> np.random.Generator:
    """The generator for a key such as `(seed, "weights", agent)`. Different keys give independent streams."""
    digest = hashlib.sha256(repr([str(part) for part in key]).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest[:16], "little"))
