"""Alternating measurements, as a machine's speed drifts."""

import time
from collections.abc import Callable
from statistics import median

Cost = Callable[[], float]  # one measurement, in core-seconds per unit of work


def timed(work: Callable[[], object], units: float) -> Cost:
    def cost() -> float:
        started = time.perf_counter()
        work()
        return (time.perf_counter() - started) / units

    return cost


def medians(*costs: Cost, rounds: int = 3, warm_up: bool = True) -> list[float]:
    measured = [[cost() for cost in costs] for _ in range(rounds + warm_up)][warm_up:]
    return [median(column) for column in zip(*measured, strict=True)]


def row(work: str, peer_name: str, peer: float, ours: float) -> str:
    return f"| {work} | {peer_name} | {peer * 1e6:,.{int(peer < 1e-4)}f} | {ours * 1e6:,.2f} | {peer / ours:,.1f}x |"
