"""`python collect.py RUNS` reduces the three runs under that folder to seeds.csv and curves.csv."""

import sys
from pathlib import Path

import pandas as pd

from ray_app.config import read_study
from ray_app.engine import load_config
from ray_app.store import Store
from ray_app.transfer.results import curves_of, scores_of
from ray_app.transfer.runs import training_runs

HERE, KEYS = Path(__file__).parent, ["variant", "phase", "seed"]


def finished(store: Store) -> tuple[pd.DataFrame, pd.DataFrame]:
    scores, rates, properties, curves = (
        store.read_frame(f"results/{name}.parquet") for name in ("scores", "learning_rates", "properties", "curves")
    )
    final = properties[properties.snapshot == "final"].drop(columns=["snapshot", "diversity", "complexity_flagged"])
    used = rates[rates.used][["variant", "phase", "learning_rate"]]
    return final.merge(scores.drop(columns="learned"), "left", KEYS).merge(used, "left", KEYS[:2]), curves


def only_trained(store: Store) -> tuple[pd.DataFrame, pd.DataFrame]:
    config = load_config("run", read_study(store.path("config.yaml"), []))[1]
    curves = pd.concat(curves_of(store, run) for run in training_runs(config))
    scores = scores_of(curves, config.world().best_return).drop(columns="learned")
    return scores.assign(step=config.train.steps), curves


def main(runs: Path) -> None:
    seeds, curves = {}, {}
    for study, read in (("maze", finished), ("eater", finished), ("eater-short", only_trained)):
        seeds[study], long = read(Store(runs / study))
        long["stretch"] = long.groupby(KEYS).cumcount() + 1
        curves[study] = long.pivot(index=KEYS, columns="stretch", values="return").round(2)
    table = pd.concat({study: own.set_index(KEYS) for study, own in seeds.items()}, names=["study"])
    table.to_csv(HERE / "seeds.csv", float_format="%.4g")
    pd.concat(curves, names=["study"]).to_csv(HERE / "curves.csv")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
