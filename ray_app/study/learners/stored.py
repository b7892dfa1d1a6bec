"""What the learners share: a run's stored weights, and the groups in which its seeds train."""

import numpy as np

from repscope.ray_app.storage.groups import finished_groups, missing_groups, missing_seeds
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.learners import Need, Weights


def state_file(folder: str) -> str:
    """All that a group's agents need to go on learning, besides their final weights."""
    return f"{folder}/state.npz"


def stored_weights(
    store: Store, run: str, snapshot: str, seeds: list[int], prefix: str | tuple[str, ...] = ""
) -> Weights:
    """The parameters whose names start with `prefix`, for these seeds of a finished run."""
    rows: dict[int, Weights] = {}
    for group in finished_groups(store, run, max(seeds) + 1):
        if set(group.seeds) & set(seeds):
            arrays = store.read_arrays(f"{group.folder}/weights-{snapshot}.npz", prefix)
            arrays.pop("seeds", None)
            for place, seed in enumerate(group.seeds):
                rows[seed] = {name: values[place] for name, values in arrays.items()}
    return {name: np.stack([rows[seed][name] for seed in seeds]) for name in rows[seeds[0]]}


def groups_to_train(need: Need, store: Store, size: int) -> list[list[int]]:
    """Agents that go on learning stay in their groups, for each of which one state is stored."""
    missing = missing_seeds(store, need.run.name, need.seeds)
    earlier = finished_groups(store, need.run.after.name, need.seeds) if need.run.after else []
    if not set(missing) <= {seed for group in earlier for seed in group.seeds}:
        return missing_groups(store, need.run.name, need.seeds, size)  # the first of a chain, or a plan ahead of it
    return [group.seeds for group in earlier if group.seeds[0] in missing]
