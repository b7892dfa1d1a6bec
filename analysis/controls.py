"""Candidates that know nothing of the reference, to show what the procedure gives for free."""

import numpy as np

from repscope.seeding import stream

# Without some noise between visits, a control's neighbours would all be ties.
_VISIT_NOISE = 0.1


def control_codes(shape: tuple[int, ...], strata: np.ndarray, *key: str | int) -> dict[str, np.ndarray]:
    """Cubes (conditions, visits, units): a random vector per condition and, given strata, one per stratum."""
    generator = stream(*key)
    groups = {"random_code": np.arange(len(strata))}
    if len(set(strata)) > 1:
        groups["stratum_code"] = strata
    return {
        name: generator.normal(size=(group.max() + 1, 1, shape[2]))[group] + generator.normal(0, _VISIT_NOISE, shape)
        for name, group in groups.items()
    }
