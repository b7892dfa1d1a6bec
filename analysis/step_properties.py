"""The properties of one agent's recorded steps, for a study and for `repscope measure` alike."""

from typing import Any

import numpy as np
import pyarrow as pa

from repscope.analysis.measurement import Measurement, measure, successors
from repscope.analysis.readers.parquet import from_lists

MOST_STEPS = 2000


def measure_steps(steps: pa.Table, layer: str, **options: Any) -> Measurement:
    """Measure a layer over the first steps. `options` are those of `measure`. Vectors count as one action."""
    steps = steps.slice(0, MOST_STEPS)
    x, actions = from_lists(steps[layer]), steps["action"]
    return measure(
        x,
        next_features=successors(x, steps["episode"].to_numpy()),
        values=from_lists(steps["values"]) if "values" in steps.column_names else None,
        actions=np.zeros(len(x), int) if pa.types.is_nested(actions.type) else actions.to_numpy(),
        rewards=steps["reward"].to_numpy(),
        terminal=steps["terminal"].to_numpy(),
        **options,
    )
