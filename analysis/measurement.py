"""Every property that a user's features allow, and what the others need."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from repscope.analysis import properties
from repscope.analysis.answers import plain
from repscope.analysis.labels import as_labels, in_order
from repscope.analysis.properties.formulas import activations
from repscope.analysis.representations import Representations, as_matrix
from repscope.errors import InputError, listed
from repscope.seeding import stream

MOST_ROWS = 100_000  # the work grows with the number of pairs
_MOST_NOTES = 10
_VALUES = "the action values of each row (`values`; in a file, the columns q_0, q_1, ...)"
_NEXT = "the next state's features (`next_features`; in a file, a column next_NAME for each unit, or --sequential)"
_STEPS = "each row's action and reward (`actions` and `rewards`; in a file, the columns action and reward)"
NEEDS = {
    "complexity_reduction": f"{_VALUES}, and the largest Lipschitz constant among the runs (--largest-lipschitz)",
    "dynamics_awareness": _NEXT,
    "linear_probing": "a variable to read out (`targets`; for a file, --target or --target-class)",
    "diversity": _VALUES,
    "orthogonality": "two or more rows",
    "decorrelation": "two or more features that vary",
    "non_interference": f"{_NEXT}, and {_STEPS}",
}

_STEPS_AS_ROWS = "Each time step of a visit is a row. A probe is scored on other visits than it was fitted on."
_VISITS = "visits"
_PerRow = dict[str | tuple[str, str], ArrayLike | None]  # by argument; a target is under its kind and its name

_IF_UNDEFINED = {
    "linear_probing": "features and a target that both vary; it is undefined on these",
    "orthogonality": "two or more rows that are not all zero",
    "decorrelation": NEEDS["decorrelation"],
}


@dataclass(frozen=True)
class Measurement:
    """`scores` holds the seven properties, and the figures behind them. A property without one is in `needs`.

    `notes` say what was left out, and which scores mislead. Where the data fall into agents, animals or sessions, each
    is measured alone, and `scores` are the means of `by_seed`, `by_subject` or `by_session`.
    """

    scores: dict[str, float]
    needs: dict[str, str]
    notes: list[str] = field(default_factory=list)
    by_seed: dict[str, Measurement] = field(default_factory=dict)
    by_subject: dict[str, Measurement] = field(default_factory=dict)
    by_session: dict[str, Measurement] = field(default_factory=dict)

    @classmethod
    def of_parts(cls, parts: dict[str, Measurement], role: str) -> Measurement:
        """Each score's mean over the parts that have it. `role` is seed, subject or session."""
        kind = "agents" if role == "seed" else f"{role}s"
        means, notes = {}, [f"Each of the {len(parts)} {kind} is measured alone, and these are the means."]
        for name in dict.fromkeys(name for part in parts.values() for name in part.scores):
            scores = {label: part.scores.get(name, np.nan) for label, part in parts.items()}
            defined = [score for score in scores.values() if not np.isnan(score)]
            means[name] = float(np.mean(defined)) if defined else np.nan
            if name in NEEDS and 0 < len(defined) < len(scores):
                lacking = listed(label for label, score in scores.items() if np.isnan(score))
                notes.append(f"The mean {name} leaves out the {role}s for which it is undefined: {lacking}.")
        needs = {name: need for part in parts.values() for name, need in part.needs.items()}
        single = [f"{role.capitalize()} {label}: {note}" for label, part in parts.items() for note in part.notes]
        notes += single[:_MOST_NOTES]
        if len(single) > _MOST_NOTES:
            notes.append(f"There are {len(single) - _MOST_NOTES} more notes under by_{role}.")
        needs = {name: need for name, need in needs.items() if np.isnan(means.get(name, np.nan))}
        return cls(means, needs, notes, **{f"by_{role}": parts})

    def __getitem__(self, name: str) -> float | None:
        return self.to_dict()[name]

    def to_dict(self) -> dict[str, Any]:
        details: dict[str, Any] = {"notes": self.notes}
        for name in ("by_seed", "by_subject", "by_session"):
            details[name] = {label: part.to_dict() for label, part in getattr(self, name).items()}
        given = {name: detail for name, detail in details.items() if detail}
        return plain(dict.fromkeys(NEEDS) | self.scores | {"needs": self.needs} | given)


@dataclass(frozen=True)
class _States:
    """Features, and what is known of each of their rows."""

    x: np.ndarray
    following: np.ndarray | None
    values: np.ndarray | None
    actions: np.ndarray | None
    rewards: np.ndarray | None
    terminal: np.ndarray
    targets: dict[str, np.ndarray]
    class_targets: dict[str, np.ndarray]
    visits: np.ndarray | None  # where rows are the steps of visits, each one's visit


def measure(
    features: ArrayLike | Representations,
    *,
    next_features: ArrayLike | None = None,
    values: ArrayLike | None = None,
    actions: ArrayLike | None = None,
    rewards: ArrayLike | None = None,
    terminal: ArrayLike | None = None,
    targets: Mapping[str, ArrayLike] | None = None,
    class_targets: Mapping[str, ArrayLike] | None = None,
    head: properties.Head | None = None,
    largest_lipschitz: float | None = None,
    definitions: properties.Definitions = "thesis",
    discount: float = 0.99,
    seed: int = 0,
    extra: Mapping[str, Callable[[np.ndarray], float]] | None = None,
) -> Measurement:
    """Measure `features` (rows, units). Every other array has an entry per row.

    A row of NaN in `next_features` has no next state. `head` is the trained value head, as (weight, bias) pairs.
    `extra` adds properties of your own, each a function of the features. `definitions` are those of complexity
    reduction and diversity: "thesis" or "follow-up".

    Of `Representations`, each seed and each subject is measured alone, and so is each session if some lack visits.
    With a time axis, each step of a visit is a row, and is followed by its next step.
    """
    per_row: _PerRow = {"values": values, "actions": actions, "rewards": rewards, "terminal": terminal}
    per_row |= {("targets", name): target for name, target in (targets or {}).items()}
    per_row |= {("classes", name): target for name, target in (class_targets or {}).items()}

    def measured(x: np.ndarray, following: ArrayLike | None, companions: _PerRow) -> Measurement:
        notes: list[str] = []
        states = _states(x, following, companions, notes)
        if states.values is None and head is not None:
            states = replace(states, values=activations(head, states.x)[-1])
        scores = {
            "orthogonality": properties.orthogonality(states.x),
            "decorrelation": properties.decorrelation(states.x),
        }
        scores |= _of_values(states, largest_lipschitz, definitions) | _of_steps(states, head, discount, seed)
        scores |= properties.of_activations(states.x)
        scores |= _probes(states, seed) | {name: float(function(states.x)) for name, function in (extra or {}).items()}
        return Measurement(scores, _needs(scores), notes + _flags(states, scores))

    if not isinstance(features, Representations):
        return measured(_matrix(features, "features"), next_features, per_row)
    data = features
    if data.seed is not None and len(set(data.seed)) > 1 and (values is not None or head is not None):
        raise InputError("values and head belong to one agent, and these are several. Measure each of by_seed().")
    if not (targets or class_targets) and data.target is not None and are_classes(data.target):
        per_row["classes", "target"] = data.target
    following = None if next_features is None else as_matrix(next_features, "next_features", "the shape of features", 3)
    if following is not None and following.shape != data.x.shape:
        raise InputError(f"next_features has shape {following.shape}, and features {data.x.shape}. They must agree.")

    def of_units(units: np.ndarray, roles: list[str]) -> Measurement:
        for place, role in enumerate(roles):
            labels = data.unit_labels()[role][units]
            if role == "seed" or (len(set(labels)) > 1 and (role == "subject" or _have_gaps(data, units))):
                parts = {label: of_units(units[labels == label], roles[place + 1 :]) for label in in_order(labels)}
                return Measurement.of_parts(parts, role)
        return measured(*_as_rows(data.x[..., units], None if following is None else following[..., units], per_row))

    result = of_units(np.arange(len(data.units)), list(data.unit_labels()))
    return replace(result, notes=data.notes + [_STEPS_AS_ROWS] * (data.x.ndim == 3) + result.notes)


def _have_gaps(data: Representations, units: np.ndarray) -> bool:
    """Whether the sessions of these units differ in the visits or times that they have."""
    one_per_session = units[np.unique(data.unit_labels()["session"][units], return_index=True)[1]]
    missing = np.isnan(data.x[..., one_per_session])
    return bool((missing != missing[..., :1]).any())


def _as_rows(
    x: np.ndarray, following: np.ndarray | None, companions: _PerRow
) -> tuple[np.ndarray, np.ndarray | None, _PerRow]:
    """A row for each visit, or each step of one, that was recorded. A companion has an entry per visit, or per step."""
    recorded = ~np.isnan(x[..., 0])
    if x.ndim == 3 and following is None:
        following = np.concatenate([x[:, 1:], np.full_like(x[:, :1], np.nan)], axis=1)
    rows: _PerRow = {_VISITS: np.nonzero(recorded)[0]} if x.ndim == 3 else {}
    for key, given in companions.items():
        if given is None:
            continue
        array, name = np.asarray(given), key if isinstance(key, str) else key[1]
        if array.shape[:1] != x.shape[:1]:
            raise InputError(f"{name} has shape {array.shape}, and features {len(x)} visits. Give an entry for each.")
        rows[key] = (
            array[recorded] if array.shape[: recorded.ndim] == recorded.shape else array[np.nonzero(recorded)[0]]
        )
    return x[recorded], None if following is None else following[recorded], rows


def _states(x: np.ndarray, next_features: ArrayLike | None, companions: _PerRow, notes: list[str]) -> _States:
    if len(x) > MOST_ROWS:
        raise InputError(f"{len(x):,} rows is past the limit of {MOST_ROWS:,}. Measure a random sample of them.")
    rows, units = _with_values(x, notes)
    values, actions, rewards, terminal, visits = map(
        companions.get, ("values", "actions", "rewards", "terminal", _VISITS)
    )
    named = {key: given for key, given in companions.items() if isinstance(key, tuple) and given is not None}
    return _States(
        _numbers(x, "features", rows, units),
        None if next_features is None else _following(next_features, x.shape, rows, units),
        None if values is None else _numbers(values, "values", rows),
        None if actions is None else _labels(actions, "action", rows),
        None if rewards is None else _numbers(rewards, "rewards", rows)[:, 0],
        np.zeros(rows.sum(), bool) if terminal is None else _numbers(terminal, "terminal", rows)[:, 0] != 0,
        {name: _numbers(given, name, rows) for (kind, name), given in named.items() if kind == "targets"},
        {name: _labels(given, name, rows) for (kind, name), given in named.items() if kind == "classes"},
        None if visits is None else np.asarray(visits),
    )


def are_classes(labels: np.ndarray) -> bool:
    """Whether labels repeat enough to be probed for."""
    return len(set(labels)) <= min(len(labels) // 2, 1000)


def successors(features: np.ndarray, episodes: np.ndarray | None) -> np.ndarray:
    """Each row's next row, as `next_features`: NaN at the end of an episode."""
    following = np.roll(features, -1, axis=0).astype(float)
    following[-1] = np.nan
    if episodes is not None:
        following[episodes != np.roll(episodes, -1)] = np.nan
    return following


def _matrix(values: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(values)
    return as_matrix(array[:, None] if array.ndim == 1 else array, name, "rows x columns")


def _with_values(x: np.ndarray, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the rows and of the units that are not wholly NaN. The others are added to `notes`."""
    has_value = ~np.isnan(x)
    if not has_value.any():
        raise InputError("features is nan in row 1, as in every other. Check that these are the right data.")
    rows, units = np.any(has_value, axis=1), np.any(has_value, axis=0)
    for what, kept in (("rows", rows), ("units", units)):
        if not kept.all():
            notes.append(
                f"Left out the {what} that have no values, counted from 1: {listed(np.flatnonzero(~kept) + 1)}."
            )
    return rows, units


def _numbers(values: ArrayLike, name: str, rows: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
    """The rows and columns that the masks keep, which must be finite."""
    matrix = _matrix(values, name)
    if len(matrix) != len(rows):
        raise InputError(f"{name} has {len(matrix)} rows, and features {len(rows)}. Give one for each.")
    columns = np.ones(matrix.shape[1], bool) if columns is None else columns
    for row, column in np.argwhere(~np.isfinite(matrix) & np.outer(rows, columns))[:1]:
        raise InputError(
            f"{name} is {matrix[row, column]} in row {row + 1}, column {column + 1}. Fill it in or remove the row."
        )
    return matrix if rows.all() and columns.all() else matrix[np.ix_(rows, columns)]


def _labels(values: ArrayLike, name: str, rows: np.ndarray) -> np.ndarray:
    labels = np.asarray(values)
    return as_labels(labels[rows] if labels.shape == rows.shape else labels, rows.sum(), name, "features")


def _following(next_features: ArrayLike, shape: tuple[int, ...], rows: np.ndarray, units: np.ndarray) -> np.ndarray:
    following = _matrix(next_features, "next_features")
    if following.shape != shape:
        raise InputError(f"next_features has shape {following.shape}, and features {shape}. They must agree.")
    stepped = np.any(~np.isnan(following) & units, axis=1)
    _numbers(following, "next_features", rows & stepped, units)
    return following if rows.all() and units.all() else following[np.ix_(rows, units)]


def _of_values(
    states: _States, largest_lipschitz: float | None, definitions: properties.Definitions
) -> dict[str, float]:
    if definitions not in get_args(properties.Definitions):
        raise InputError(f"The definitions are thesis or follow-up, not {definitions}.")
    if states.values is None:
        return {}
    lipschitz, specialization = properties.lipschitz_and_specialization(states.x, states.values, definitions)
    scores = {"lipschitz": lipschitz, "specialization": specialization, "diversity": 1 - specialization}
    if largest_lipschitz is not None:
        if not largest_lipschitz > 0 or lipschitz > largest_lipschitz * (1 + 1e-5):
            raise InputError(
                f"The largest Lipschitz constant cannot be {largest_lipschitz}: this one is {lipschitz:g}."
            )
        scores["complexity_reduction"] = float(np.maximum(1 - lipschitz / largest_lipschitz, 0))
    return scores


def _of_steps(states: _States, head: properties.Head | None, discount: float, seed: int) -> dict[str, float]:
    if states.following is None:
        return {}
    x, following, scores = states.x, states.following, {}
    if (stepped := ~np.isnan(following[:, 0])).any():
        scores["dynamics_awareness"] = properties.dynamics_awareness(x[stepped], following[stepped])
    if states.actions is None or states.rewards is None:
        return scores
    actions, count = _actions(states.actions, None if states.values is None else states.values.shape[1])
    steps = x, actions, states.rewards, np.nan_to_num(following), discount * ~states.terminal
    transitions = properties.Transitions(*(column[stepped | states.terminal] for column in steps))
    (weight, bias), *later = properties.fresh_head((x.shape[1], 64, 64, count), stream(seed, "fresh head"))
    fresh = [(weight[_ranks_of_units(x, following)], bias), *later]
    scores["non_interference"] = properties.non_interference(transitions, fresh)
    if head is not None:
        scores["non_interference_trained"] = properties.non_interference(transitions, head)
    return scores


def _ranks_of_units(x: np.ndarray, following: np.ndarray) -> np.ndarray:
    """Each unit's place in an order set by its values, so that its random weights do not depend on its column."""

    def key(unit: int) -> tuple[float, float, bytes]:
        # The extremes come first, as neither the order of the rows nor rounding moves them much.
        content = hashlib.sha256(x[:, unit].tobytes() + following[:, unit].tobytes()).digest()
        return x[:, unit].max(), x[:, unit].min(), content

    return np.argsort(sorted(range(x.shape[1]), key=key))


def _actions(actions: np.ndarray, count: int | None) -> tuple[np.ndarray, int]:
    """Whole numbers index the action values; without those, any labels will do."""
    distinct, codes = np.unique(actions, return_inverse=True)
    if count is not None and set(distinct) <= set(map(str, range(count))):
        return distinct.astype(int)[codes], count
    if count is not None and count > 1:
        raise InputError(f"With {count} action values, the actions are the numbers 0 to {count - 1}.")
    if len(distinct) > 1000:
        raise InputError(f"There are {len(distinct):,} different actions. Non-interference needs discrete ones.")
    return codes, len(distinct)


def _probes(states: _States, seed: int) -> dict[str, float]:
    """Each target is fitted on a random half of the rows, and scored on the other. A visit's steps stay together."""
    x, targets = states.x, states.targets | states.class_targets
    if len(x) < 4 or not targets:
        return {}
    for name, labels in states.class_targets.items():
        if not are_classes(labels):
            raise InputError(
                f"{name} has {len(set(labels)):,} classes in {len(x):,} rows. Is it a number to regress on?"
            )
    visits = np.arange(len(x)) if states.visits is None else np.unique(states.visits, return_inverse=True)[1]
    if visits.max() == 0:
        return {}
    places = np.argsort(stream(seed, "probe").permutation(visits.max() + 1))[visits]
    training, test = np.split(np.argsort(places, kind="stable"), [np.count_nonzero(places <= visits.max() // 2)])
    probes = {
        name: properties.probe(x[training], y[training], x[test], y[test], name in states.class_targets)
        for name, y in targets.items()
    }
    scores = {
        "linear_probing": float(np.mean([probe.score for probe in probes.values()])),
        "probe_baseline": float(np.mean([probe.baseline for probe in probes.values()])),
    }
    for name, probe in probes.items():
        scores |= probe.named(name)
        if name in states.class_targets:
            del scores[f"probe_r_squared_{name}"]
    return scores


def _needs(scores: dict[str, float]) -> dict[str, str]:
    return {
        name: _IF_UNDEFINED.get(name, "rows that differ; it is undefined on these") if name in scores else need
        for name, need in NEEDS.items()
        if np.isnan(scores.get(name, np.nan))
    }


def _flags(states: _States, scores: dict[str, float]) -> list[str]:
    """The scores that look good for a poor reason."""
    flags = []
    if not np.ptp(states.x, axis=0).any():
        flags.append("Every feature is constant, so the rows cannot be told apart.")
    elif zero_rows := np.count_nonzero(~states.x.any(axis=1)):
        flags.append(f"{zero_rows} of {len(states.x)} rows are all zero. They count as orthogonal to every other.")
    if scores.get("lipschitz") == 0:
        flags.append("The values are flat, which alone gives the highest complexity reduction.")
    for name in states.targets | states.class_targets:
        score, baseline = (scores.get(f"{kind}_{name}", np.nan) for kind in ("linear_probing", "probe_baseline"))
        if score <= baseline:
            flags.append(f"The probe for {name} does no better than its baseline, which ignores the features.")
    return flags
