"""The MLflow runs of one study, which its analyses fill."""

from typing import Any

import pandas as pd

from repscope.ray_app.study.config import StudyConfig
from repscope.ray_app.study.model import TRAIN
from repscope.ray_app.tracking.tracker import Record


def metric_prefix(stage: str, phase: str) -> str:
    """All of training is one curve, and each transfer another."""
    return TRAIN if stage == TRAIN else phase


def metric_prefixes(rows: pd.DataFrame) -> pd.Series:
    return rows.phase.mask(rows.stage == TRAIN, TRAIN)


class Tree:
    def __init__(self, config: StudyConfig, name: str, settings: dict[str, Any]) -> None:
        self.suffix = config.run_suffix()
        self.study = Record(name + self.suffix, settings, config.run_tags())
        self.variants = {
            name: Record(name + self.suffix, settings | variant.model.used() | {"variant": name})
            for name, variant in config.expanded.items()
        }
        self.study.children = list(self.variants.values())
        self._seeds: dict[tuple[str, int], Record] = {}

    def seed(self, variant: str, seed: int) -> Record:
        if (variant, seed) not in self._seeds:
            record = Record(f"{variant} seed {seed}{self.suffix}", {"variant": variant, "seed": seed})
            self._seeds[variant, seed] = record
            self.variants[variant].children.append(record)
        return self._seeds[variant, seed]

    def log(self, variant: str, prefix: str, frame: pd.DataFrame, for_seeds: bool = True) -> None:
        """Each column besides `seed` and `at`: as a mean in the variant's run, and for each seed in its own."""
        frame = frame if "at" in frame else frame.assign(at=0)
        curves = [(self.variants[variant], frame.drop(columns="seed").groupby("at").mean())]
        for seed, rows in frame.groupby("seed") if for_seeds else ():
            curves.append((self.seed(variant, int(seed)), rows.drop(columns="seed").set_index("at")))
        for record, columns in curves:
            for name, values in columns.items():
                record.log(f"{prefix}/{name}", values, columns.index)

    def show(self, *tables: str) -> None:
        """As tables on the study's page."""
        self.study.tables += [f"results/{name}.parquet" for name in tables]
