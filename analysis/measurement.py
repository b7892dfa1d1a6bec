"""Every property that a user's features allow, and what the others need."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from analysis import properties
from analysis.answers import plain
from analysis.labels import as_labels
from analysis.properties.formulas import activations
from analysis.representations import Representations, as_matrix
from repscope.errors import InputError
from repscope.seeding import stream

MOST_ROWS = 100_000  # the work grows with the number of pairs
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


@dataclass(frozen=True)
class Measurement:
    """`scores` holds the seven properties, and the figures behind them. A property without one is in `needs`."""

    scores: dict[str, float]
    needs: dict[str, str]

    def __getitem__(self, name: str) -> float | None:
        return self.to_dict()[name]

    def to_dict(self) -> dict[str, Any]:
        return plain(dict.fromkeys(NEEDS) | self.scores | {"needs": self.needs})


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
    discount: float = 0.99,
    seed: int = 0,
    extra: Mapping[str, Callable[[np.ndarray], float]] | None = None,
) -> Measurement:
    """Measure `features` (rows, units). Every other array has an entry per row.

    A row of NaN in `next_features` has no next state. `head` is the trained value head, as (weight, bias) pairs.
    `extra` adds properties of your own, each a function of the features.
    """
    if isinstance(features, Representations):
        class_targets = class_targets or ({} if features.target is None else {"target": features.target})
        features = features.x
    x = _numbers(features, "features")
    if len(x) > MOST_ROWS:
        raise InputError(f"{len(x):,} rows is past the limit of {MOST_ROWS:,}. Measure a random sample of them.")
    scores = {"orthogonality": properties.orthogonality(x), "decorrelation": properties.decorrelation(x)}

    if values is None and head is not None:
        values = activations(head, x)[-1]
    q = None if values is None else _numbers(values, "values", len(x))
    if q is not None:
        lipschitz, specialization = properties.lipschitz_and_specialization(x, q)
        scores |= {"lipschitz": lipschitz, "specialization": specialization, "diversity": 1 - specialization}
        if largest_lipschitz is not None:
            if not largest_lipschitz > 0 or lipschitz > largest_lipschitz * (1 + 1e-5):
                raise InputError(
                    f"The largest Lipschitz constant cannot be {largest_lipschitz}: this one is {lipschitz:g}."
                )
            scores["complexity_reduction"] = max(1 - lipschitz / largest_lipschitz, 0)

    if next_features is not None:
        following = _numbers(next_features, "next_features", len(x), empty_rows=True)
        if following.shape != x.shape:
            raise InputError(f"next_features has shape {following.shape}, and features {x.shape}. They must agree.")
        if (stepped := ~np.isnan(following[:, 0])).any():
            scores["dynamics_awareness"] = properties.dynamics_awareness(x[stepped], following[stepped])
        if actions is not None and rewards is not None:
            ends = np.zeros(len(x)) if terminal is None else _numbers(terminal, "terminal", len(x))[:, 0]
            choices, count = _actions(actions, len(x), None if q is None else q.shape[1])
            steps = (
                x,
                choices,
                _numbers(rewards, "rewards", len(x))[:, 0],
                np.nan_to_num(following),
                discount * (ends == 0),
            )
            transitions = properties.Transitions(*(own[stepped | (ends != 0)] for own in steps))
            fresh = properties.fresh_head((x.shape[1], 64, 64, count), stream(seed, "fresh head"))
            scores["non_interference"] = properties.non_interference(transitions, fresh)
            if head is not None:
                scores["non_interference_trained"] = properties.non_interference(transitions, head)

    scores |= _probes(x, targets or {}, class_targets or {}, seed)
    scores |= {name: float(function(x)) for name, function in (extra or {}).items()}
    needs = {name: need for name, need in NEEDS.items() if name not in scores or np.isnan(scores[name])}
    undefined = {name: "rows that differ; it is undefined on these" for name in needs if name in scores}
    return Measurement(scores, needs | {k: v for k, v in undefined.items() if k != "decorrelation"})


def successors(features: np.ndarray, episodes: np.ndarray | None) -> np.ndarray:
    """Each row's next row, as `next_features`: NaN at the end of an episode."""
    following = np.roll(features, -1, axis=0).astype(float)
    following[-1] = np.nan
    if episodes is not None:
        following[episodes != np.roll(episodes, -1)] = np.nan
    return following


def _numbers(values: Any, name: str, rows: int | None = None, empty_rows: bool = False) -> np.ndarray:
    array = np.asarray(values)
    matrix = as_matrix(array[:, None] if array.ndim == 1 else array, name, "rows x columns")
    if rows is not None and len(matrix) != rows:
        raise InputError(f"{name} has {len(matrix)} rows, and features {rows}. Give one for each.")
    allowed = np.isnan(matrix).all(axis=1, keepdims=True) & empty_rows
    for row, column in np.argwhere(~(np.isfinite(matrix) | allowed))[:1]:
        raise InputError(
            f"{name} is {matrix[row, column]} in row {row + 1}, column {column + 1}. Fill it in or remove the row."
        )
    return matrix


def _actions(actions: Any, rows: int, count: int | None) -> tuple[np.ndarray, int]:
    """Whole numbers index the action values; without those, any labels will do."""
    distinct, codes = np.unique(as_labels(actions, rows, "action", "actions"), return_inverse=True)
    if count is not None and set(distinct) <= set(map(str, range(count))):
        return distinct.astype(int)[codes], count
    if count is not None and count > 1:
        raise InputError(f"With {count} action values, the actions are the numbers 0 to {count - 1}.")
    if len(distinct) > 1000:
        raise InputError(f"There are {len(distinct):,} different actions. Non-interference needs discrete ones.")
    return codes, len(distinct)


def _probes(x: np.ndarray, targets: Mapping[str, Any], class_targets: Mapping[str, Any], seed: int) -> dict[str, float]:
    """Each target is fitted on a random half of the rows, and scored on the other."""
    if len(x) < 4 or not (targets or class_targets):
        return {}
    training, test = np.array_split(stream(seed, "probe").permutation(len(x)), 2)
    columns = [(name, _numbers(own, name, len(x)), False) for name, own in targets.items()]
    columns += [(name, as_labels(own, len(x), name, "targets"), True) for name, own in class_targets.items()]
    scores = {}
    for name, y, classes in columns:
        if classes and len(set(y)) > min(len(x) // 2, 1000):
            raise InputError(f"{name} has {len(set(y)):,} classes in {len(x):,} rows. Is it a number to regress on?")
        scores[f"linear_probing_{name}"] = properties.linear_probing(
            x[training], y[training], x[test], y[test], classes
        )
    return {"linear_probing": float(np.mean(list(scores.values())))} | scores
