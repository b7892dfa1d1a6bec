"""Line data sets up by the labels of their conditions."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from repscope.analysis.labels import codes_of, in_order, match_key, numbered
from repscope.analysis.representations import MOST_CONDITIONS, Rdm, Representations
from repscope.analysis.time_courses import course_and_step
from repscope.errors import InputError, listed

Grouping = dict[str, str]  # a label for each condition that a data set has


class NothingShared(InputError):
    """No condition is in every data set."""


class Unsupported(Exception):
    """The data are valid, but cannot answer this question. The message says why."""


class Unanswerable(Unsupported, InputError):
    """The same, where that question is all that the user asked, so that there is nothing else to return."""


@dataclass(frozen=True)
class Aligned[Data: Representations | Rdm]:
    """Data sets cut to their shared conditions, rows sorted by condition and then by visit."""

    sets: list[Data]
    conditions: list[str]
    strata: np.ndarray  # (conditions,) codes; each time step has strata of its own
    notes: list[str]
    parts: int = 1  # how many of the sets, from the first, are the reference's subjects


def align[Data: Representations | Rdm](sets: Sequence[Data], parts: int = 1) -> Aligned[Data]:
    """Keep the conditions that every data set has, and name the others.

    The first `parts` sets are the subjects or sessions of one whole, which has a condition if any of them does.
    """
    sets = _match_spellings(_label_plain_rdms(list(sets)))
    present = [conditions_in(data) for data in sets]
    conditions = in_order(set.union(*present[:parts]).intersection(*present[parts:]))
    if not all(labels.intersection(conditions) for labels in present):
        offers = "; ".join(f"{data.name} has {listed(in_order(data.condition), 5)}" for data in sets)
        raise NothingShared(f"The data sets share no condition: {offers}. Give the same condition the same label.")
    if len(conditions) > MOST_CONDITIONS:
        raise InputError(
            f"{sets[0].name}: {len(conditions):,} conditions is past the limit of {MOST_CONDITIONS:,}. "
            "Is the condition column really a trial number?"
        )
    everything = set.union(*present)
    notes = list(dict.fromkeys(note for data in sets for note in data.notes))
    names_by_gap: dict[str, list[str]] = {}
    for data, labels in zip(sets, present, strict=True):
        if lacking := everything.difference(labels, conditions):
            names_by_gap.setdefault(listed(_by_course(lacking, everything), 20), []).append(data.name)
    for gap, names in names_by_gap.items():
        names = list(dict.fromkeys(names))
        notes.append(f"{listed(names)} {'lack' if len(names) > 1 else 'lacks'} {gap}; left out on every side.")
    sorted_sets = [_sorted(data, conditions) for data in sets]
    steps = course_and_step(np.array(conditions))[1]
    strata = numbered(zip(_shared_strata(sorted_sets, conditions).tolist(), steps.tolist(), strict=True))
    return Aligned(sorted_sets, conditions, strata, notes, parts)


def _by_course(lacking: set[str], everything: set[str]) -> list[str]:
    """A time course that is lacking as a whole is named once, and not at each step."""
    labels = in_order(everything)
    courses = dict(zip(labels, course_and_step(np.array(labels))[0].tolist(), strict=True))
    in_part = {courses[label] for label in everything - lacking}
    return in_order({label if courses[label] in in_part else courses[label] for label in lacking})


def conditions_in(data: Representations | Rdm) -> set[str]:
    return set((data.measured_conditions() if isinstance(data, Rdm) else data.condition).tolist())


def unit_blocks(x: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows and columns of each block of `x` whose units were recorded in the same visits."""
    recorded = ~np.isnan(x)
    blocks = numbered(map(bytes, np.packbits(recorded, axis=0).T))
    columns = [np.flatnonzero(blocks == block) for block in range(blocks.max() + 1)]
    return [(np.flatnonzero(recorded[:, units[0]]), units) for units in columns if recorded[:, units[0]].any()]


def per_condition(data: Representations | Rdm, labels: np.ndarray, conditions: list[str]) -> list[list[str]]:
    """The distinct labels that each condition's rows carry."""
    found: dict[str, set[str]] = {condition: set() for condition in conditions}
    for condition, label in set(zip(data.condition.tolist(), labels.tolist(), strict=True)):
        found.get(condition, set()).add(label)
    return [in_order(found[condition]) for condition in conditions]


def _sorted[Data: Representations | Rdm](data: Data, conditions: list[str]) -> Data:
    codes = codes_of(data.condition, conditions)
    visit = getattr(data, "visit", None)
    order = np.lexsort((np.zeros_like(codes) if visit is None else codes_of(visit), codes))
    rows = order[codes[order] >= 0]
    return data if np.array_equal(rows, np.arange(len(codes))) else data.take(rows)  # type: ignore[return-value]


def _shared_strata(sets: Sequence[Representations | Rdm], conditions: list[str]) -> np.ndarray:
    """Strata numbered by their first condition, so that only the grouping counts and not its names."""
    givers = [(data.name, _strata_of(data, conditions)) for data in sets if data.stratum is not None]
    shared = shared_grouping(givers, conditions)
    if (dissent := first_dissent(givers, shared)) is not None:
        raise InputError(
            f"{givers[0][0]} and {dissent[0]} group the conditions into different strata, first at {dissent[1]}. "
            "Make them agree, or give the strata on one side only."
        )
    return numbered([shared.get(condition) for condition in conditions])


def shared_grouping(givers: Sequence[tuple[str, Grouping]], conditions: list[str]) -> Grouping:
    """A data set with every condition settles it. Parts that each lack some must name their groups alike."""
    whole = next((groups for _, groups in givers if len(groups) == len(conditions)), None)
    return whole or {condition: label for _, groups in reversed(givers) for condition, label in groups.items()}


def first_dissent(givers: Sequence[tuple[str, Grouping]], shared: Grouping) -> tuple[str, str] | None:
    """The first data set that groups the conditions otherwise, whatever it calls the groups, and where it does."""
    for name, groups in givers:
        given, expected = (numbered(side[condition] for condition in groups) for side in (groups, shared))
        if (given != expected).any():
            return name, list(groups)[int((given != expected).argmax())]
    return None


def _strata_of(data: Representations | Rdm, conditions: list[str]) -> Grouping:
    found = dict(zip(conditions, per_condition(data, np.asarray(data.stratum), conditions), strict=True))
    for condition, labels in found.items():
        if len(labels) > 1:
            raise InputError(
                f"{data.name}: condition {condition} lies in the strata {listed(labels)}. A condition belongs "
                "to one stratum: give these visits different condition labels, or name another column."
            )
    return {condition: labels[0] for condition, labels in found.items() if labels}


def _relabelled[Data: Representations | Rdm](data: Data, condition: Sequence[str]) -> Data:
    changed = copy.copy(data)
    changed.condition = np.array(condition, dtype=str)
    return changed


def _label_plain_rdms[Data: Representations | Rdm](sets: list[Data]) -> list[Data]:
    """An RDM without labels matches another of its size, or conditions that are numbered like its rows."""
    labelled = next((data for data in sets if getattr(data, "labelled", True)), sets[0])
    labels = in_order(labelled.condition)
    for index, data in enumerate(sets):
        if isinstance(data, Rdm) and not data.labelled:
            size = len(data.matrix)
            if labels not in ([str(row + first) for row in range(size)] for first in (0, 1)):
                raise InputError(
                    f"{data.name} is an RDM of {size} conditions without labels, and {labelled.name} has "
                    f"{len(labels)} ({listed(labels, 5)}), so its rows cannot be matched. Use the same conditions, "
                    f"numbered 0 to {size - 1} or 1 to {size} in the order of the RDM's rows."
                )
            sets[index] = _relabelled(data, labels)
    return sets


def _match_spellings[Data: Representations | Rdm](sets: list[Data]) -> list[Data]:
    """Take "Left" on one side for "left" on another. A side with two spellings, or both 01 and 001, keeps them."""
    spellings: list[dict[str, set[str]]] = [{} for _ in sets]
    for data, own in zip(sets, spellings, strict=True):
        for label in set(data.condition.tolist()):
            own.setdefault(match_key(label), set()).add(label)
    chosen = {}
    for folded in set().union(*spellings):
        sides = [(data, own[folded]) for data, own in zip(sets, spellings, strict=True) if folded in own]
        data, widest = max(sides, key=lambda side: len(side[1]))
        if len(widest) == 1:
            chosen[folded] = next(iter(widest))
        elif any(own != widest for _, own in sides):
            raise InputError(
                f"{data.name}: the conditions {listed(sorted(widest))} differ only in spelling, and the other "
                "side does not have them all. Spell them alike if they are one condition, or else rename one."
            )
    common = {label: chosen.get(key, label) for side in spellings for key, labels in side.items() for label in labels}
    return [_relabelled(data, [common[label] for label in data.condition.tolist()]) for data in sets]
