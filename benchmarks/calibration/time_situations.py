"""The rows of the calibration table for the analyses over time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from benchmarks.calibration import time_studies as studies
from benchmarks.calibration.designs import UNEQUAL, Design
from benchmarks.calibration.requirements import (
    COVER,
    LEVEL,
    MISTAKE,
    NEAR_ZERO,
    POWER,
    RECOVERY,
    SHOWN,
    Bounds,
    Results,
    Situation,
)
from benchmarks.calibration.time_designs import Task

_ONE, _ANIMALS = Task(), Task(animals=4)
_PATCHY = Task((24, 8, 12, 8, 12, 24), units=36, sessions=12, lacking=2)
_EVEN = Task((20,) * 4, drift=1)
_ROUNDS = replace(_EVEN, in_rounds=True)
_TRUTH = {"holds the truth": COVER}


def _row(
    section: str, title: str, required: dict[str, Bounds], runs: int, study: Callable[..., Results], *arguments: object
) -> Situation:
    return Situation(f"Time and units: {section}", title, partial(study, *arguments), required, runs)


def _decoding() -> Iterator[Situation]:
    row, unrelated = partial(_row, "decoding"), {"any bin": LEVEL, "accuracy": SHOWN}
    yield row("No effect, but of a correlated variable", unrelated, 4000, studies.decoding, _ONE, 0)
    yield row("No effect, 12 sessions that lack conditions", unrelated, 200, studies.decoding, _PATCHY, 0)
    yield row("No effect, four animals", unrelated, 300, studies.decoding, _ANIMALS, 0)
    drifting = {"any bin": LEVEL, "no verdict": SHOWN}
    for title, task in {
        "shuffled trials": _EVEN,
        "blocks of 3": replace(_EVEN, block=3),
        "blocks of 6": replace(_EVEN, block=6),
        "blocks of 10": replace(_EVEN, block=10),
    }.items():
        yield row(f"No effect, drift of 1, {title}", drifting, 200, studies.decoding, task, 0)
    at_chance = {"any bin": LEVEL, "accuracy": (0.48, 0.52)}
    yield row("No effect, drift of 1, in rounds", at_chance, 500, studies.decoding, _ROUNDS, 0)
    weak = replace(_EVEN, block=40, is_sorted=True, drift=0.2)
    yield row("No effect, drift of 0.2, two blocks, no trial numbers", drifting, 50, studies.decoding, weak, 0)
    related = {"any bin": POWER, "before the onset": LEVEL}
    yield row("An effect from an onset", related, 200, studies.decoding, _ONE, 0.3)
    yield row("An effect, 12 sessions that lack conditions", related, 100, studies.decoding, _PATCHY, 0.3)
    yield row("Interval of an accuracy", {"cover": COVER}, 200, studies.accuracy_cover, _ONE, "seen")
    yield row("Interval of an accuracy, four animals", {"cover": COVER}, 300, studies.accuracy_cover, _ANIMALS, "seen")

    row, shown = partial(_row, "generalisation"), {"unseen": SHOWN, "seen": SHOWN}
    yield row("No effect", shown | {"above chance": LEVEL}, 200, studies.generalisation, _ONE, 0, 0)
    yield row("One axis in both contexts", shown | {"above chance": POWER}, 100, studies.generalisation, _ONE, 0.5, 0)
    yield row(
        "An unrelated axis in each context, four animals",
        shown | {"above chance": LEVEL},
        300,
        studies.generalisation,
        _ANIMALS,
        0,
        0.5,
    )
    yield row("Interval in an unseen context", {"cover": COVER}, 200, studies.accuracy_cover, _ONE, "unseen")


def _units() -> Iterator[Situation]:
    row = partial(_row, "tuning")
    yield row("No effect, but of a correlated variable", {"tuned": LEVEL} | _TRUTH, 200, studies.tuned_units, _ONE, 0)
    yield row("No effect, spike counts", {"tuned": LEVEL} | _TRUTH, 200, studies.tuned_units, Task(spikes=True), 0)
    yield row(
        "No effect, drift of 1, blocks of 10", {"tuned": LEVEL}, 200, studies.tuned_units, replace(_EVEN, block=10), 0
    )
    yield row(
        "No effect, drift of 1, blocks of 6", {"tuned": LEVEL}, 200, studies.tuned_units, replace(_EVEN, block=6), 0
    )
    yield row("Effects of every size", {"tuned": SHOWN}, 100, studies.tuned_units, _ONE, 1)

    row = partial(_row, "trajectories")
    yield row("Conditions that differ", _TRUTH, 200, studies.paths, _ONE, 0.5)
    yield row("Conditions that do not differ", _TRUTH, 200, studies.paths, _ONE, 0)


def _variance() -> Iterator[Situation]:
    row, exact = partial(_row, "variance"), {"share": SHOWN, "share's error": NEAR_ZERO}
    yield row("A share of 0", exact | _TRUTH, 300, studies.shares, _ONE, 0)
    yield row("A share above 0", exact | _TRUTH, 300, studies.shares, _ONE, 0.5)
    yield row("A share above 0, spike counts", exact | _TRUTH, 300, studies.shares, Task(spikes=True), 0.5)
    yield row("A share of 0, 12 sessions that lack conditions", exact | _TRUTH, 100, studies.shares, _PATCHY, 0)
    yield row("A share above 0, 12 sessions that lack conditions", exact | _TRUTH, 100, studies.shares, _PATCHY, 0.5)
    for title, task in {
        "sides in turn": replace(_EVEN, block=1),
        "in rounds": _ROUNDS,
        "shuffled trials": _EVEN,
    }.items():
        yield row(f"A share of 0, drift of 1, {title}", exact | _TRUTH, 100, studies.shares, task, 0)
        yield row(f"A share above 0, drift of 1, {title}", exact | _TRUTH, 300, studies.shares, task, 0.5)
    yield row("Interval of a share, four animals", {"cover": COVER}, 200, studies.shares_cover, _ANIMALS)
    yield row("Noise alone", {"shares given": LEVEL}, 300, studies.noise_alone, _ONE)

    row, exact = partial(_row, "dimensionality"), {"dimensions": SHOWN, "relative error": NEAR_ZERO} | _TRUTH
    yield row("One session", exact, 200, studies.dimensions, _ONE)
    yield row("12 sessions that lack conditions", exact, 100, studies.dimensions, _PATCHY)


def _similarity() -> Iterator[Situation]:
    row, unequal = partial(_row, "similarity"), Design(UNEQUAL, units=30)
    blocked = Design((15,) * 10, units=30, drift=0.5, numbered=True)
    yield row("Unrelated, the same 5 to 60 trials", {"a false bin": LEVEL}, 300, studies.similarity, unequal, 1, False)
    yield row(
        "Unrelated, blocked trials with drift", {"a false bin": LEVEL}, 300, studies.similarity, blocked, 1, False
    )
    related = {"a true bin": POWER, "a false bin": LEVEL}
    yield row("Related from an onset", related, 100, studies.similarity, unequal, 1, True)
    yield row("Related from an onset, four animals", related, 100, studies.similarity, unequal, 4, True)
    yield row("Interval of a score", {"cover": COVER}, 1000, studies.similarity_cover, unequal)

    row, recovery = partial(_row, "DSA"), {"true winner": RECOVERY, "wrong winner": MISTAKE}
    yield row("Its rotation, against like geometry with other dynamics", recovery, 100, studies.other_dynamics, 1, 1)
    yield row("The same, four animals", recovery, 50, studies.other_dynamics, 4, 1)
    yield row(
        "The same, 10 sessions that each lack a condition",
        recovery | {"true winner": SHOWN},
        50,
        studies.other_dynamics,
        1,
        10,
    )
    level, true, other = {"winner": LEVEL}, (0.4, 0.9), (0.2, 0.6)
    yield row("Two noisy samples of the true system", level, 100, studies.same_dynamics, true, 1, None)
    yield row("Two noisy samples of another system", level, 200, studies.same_dynamics, other, 1, None)
    yield row("The same, one with four times the trials", level, 200, studies.same_dynamics, other, 4, None)
    yield row("Interval of a distance, at a given rank", {"cover": COVER}, 200, studies.same_dynamics, other, 1, 4)


def over_time() -> list[Situation]:
    return [*_decoding(), *_units(), *_variance(), *_similarity()]
