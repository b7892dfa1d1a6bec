"""The follow-up study's networks per seed and step on one core, beside a plain PyTorch loop."""

from collections.abc import Iterator

import torch

from benchmarks.dqn import PEER_STEPS, PlainLoop, product
from benchmarks.timing import medians, row, timed
from repscope.ray_app.study.bundles import load_config
from repscope.ray_app.study.reading import read_study
from repscope.ray_app.study.runs import Runs


def rows() -> Iterator[str]:
    torch.set_flush_denormal(True)
    config = load_config("follow-up", read_study("maze-follow-up", {"transfer.along": {"rank": [0, 172]}}))
    runs = Runs(config)
    for trunk in ("relu", "wide", "fta"):
        for name in (trunk, f"{trunk}-goals", f"{trunk}.rank-172"):
            loss = "all-goals-short" if name.endswith("goals") else "no-aux"
            loop, (ours, seeds) = PlainLoop(config, loss, runs[name].frozen, trunk), product(runs[name])
            cost, peer = medians(ours, timed(loop.run, PEER_STEPS))
            yield row(f"follow-up {name}, {seeds} seeds", "PyTorch loop", peer, cost)
