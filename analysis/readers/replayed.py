"""The stored activity of agents that were replayed through the animals' trials."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from repscope.analysis.labels import as_text
from repscope.analysis.readers.numbers import is_list
from repscope.analysis.readers.options import check_size
from repscope.analysis.readers.parquet import from_lists, metadata_of
from repscope.analysis.readers.time_bins import TIME_DIGITS
from repscope.analysis.representations import Representations
from repscope.errors import InputError, listed


def from_replays(
    tables: Iterable[pa.Table], layer: str, subject: str | None, session: str | None, name: str
) -> Representations:
    """From a table per seed, all with the same steps. A trial is a time course, or without times its choice step."""
    activity = {}
    for table in tables:
        layers = [column for column in table.column_names if is_list(table[column])]
        if not layers:
            raise InputError(
                f"{name}: the replay was too large to keep its activity. Give reference.trials fewer rows."
            )
        if layer not in layers:
            raise InputError(f"{name} has no layer {layer}. It has {listed(layers, 20)}.")
        steps = _of(_of(table, "subject", subject, name), "session", session, name)
        is_timed = not np.isnan(steps["time"].to_numpy()).all()
        steps = steps.filter(~pc.field("time").is_nan()) if is_timed else steps
        activity[metadata_of(table.schema, name)["seed"]] = from_lists(steps[layer])
    seeds = sorted(activity)
    x, width, times = np.hstack([activity[seed] for seed in seeds]), activity[seeds[0]].shape[1], None
    rows, first_steps, trial = np.unique(steps["row"].to_numpy(), return_index=True, return_inverse=True)
    if is_timed:
        times, moment = np.unique(steps["time"].to_numpy().round(TIME_DIGITS), return_inverse=True)
        if len(np.unique(trial * len(times) + moment)) < len(steps):
            raise InputError(f"{name}: two steps of a trial have the same time in their info. Let it rise.")
        check_size(float(len(rows)) * len(times) * x.shape[1], name)
        courses = np.full((len(rows), len(times), x.shape[1]), np.nan)
        courses[trial, moment] = x
    visit = steps["trial"].to_numpy()[first_steps] if "trial" in steps.column_names else None
    return Representations(
        courses if is_timed else x[first_steps],
        visit=visit if visit is not None and len(set(visit)) == len(visit) else None,
        units=[f"{seed}:{layer}[{index}]" for seed in seeds for index in range(width)],
        name=name,
        seed=np.repeat(seeds, width),
        time=times,
    )


def _of(steps: pa.Table, role: str, wanted: str | None, name: str) -> pa.Table:
    if wanted is None:
        return steps
    if not len(kept := steps.filter(pc.field(role) == as_text(wanted))):
        raise InputError(f"{name} has no {role} {wanted}. It has {listed(steps[role].unique().to_pylist(), 20)}.")
    return kept
