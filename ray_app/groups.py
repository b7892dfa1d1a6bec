"""Seeds are trained in groups. A group's folder counts once its `group.json` is there."""

from dataclasses import asdict, dataclass

import pandas as pd

from ray_app.store import Store


@dataclass(frozen=True)
class Group:
    folder: str
    seeds: list[int]
    failed: list[int]
    snapshots: list[str]  # the name of each row group of snapshots.parquet

    def commit(self, store: Store) -> None:
        store.write_json(f"{self.folder}/group.json", asdict(self))


def group_folder(variant: str, seeds: list[int]) -> str:
    return f"checkpoints/{variant}/seeds-{seeds[0]:04d}-{seeds[-1]:04d}"


def finished_groups(store: Store, variant: str, seeds: int) -> list[Group]:
    """The finished groups that hold any of the first `seeds` seeds."""
    files = [f"checkpoints/{variant}/{name}/group.json" for name in store.names(f"checkpoints/{variant}")]
    groups = [Group(**store.read_json(file)) for file in files if store.exists(file)]
    return [group for group in groups if group.seeds[0] < seeds]


def failed_seeds(store: Store, variant: str, seeds: int) -> list[int]:
    return [seed for group in finished_groups(store, variant, seeds) for seed in group.failed if seed < seeds]


def missing_groups(store: Store, variant: str, seeds: int, size: int) -> list[list[int]]:
    """The seeds still to train, in groups of about equal size and at most `size`."""
    done = {seed for group in finished_groups(store, variant, seeds) for seed in group.seeds}
    missing = [seed for seed in range(seeds) if seed not in done]
    count = -(-len(missing) // size)
    return [missing[len(missing) * part // count : len(missing) * (part + 1) // count] for part in range(count)]


def gathered(store: Store, variants: list[str], seeds: int, file: str) -> pd.DataFrame:
    """One of the groups' tables, for every seed in the study that did not fail."""
    frames = []
    for variant in variants:
        for group in finished_groups(store, variant, seeds):
            frame = store.read_frame(f"{group.folder}/{file}")
            frame.insert(0, "variant", variant)
            frames.append(frame[(frame.seed < seeds) & ~frame.seed.isin(group.failed)])
    return pd.concat(frames, ignore_index=True)
