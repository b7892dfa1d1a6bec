"""The properties that need no fitting. `features` is float64 (states, units). An undefined value is NaN."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import entr

from repscope.analysis.properties.pairs import blocks, distances, pairs_in
from repscope.analysis.reduction import centred

# A value head: each layer's weight (inputs, outputs) and bias (outputs,), with ReLU between the layers.
Head = Sequence[tuple[np.ndarray, np.ndarray]]
Definitions = Literal["thesis", "follow-up"]  # of the two properties that depend on the values
_DORMANT = 0.025


class Transitions(NamedTuple):
    features: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_features: np.ndarray
    discounts: np.ndarray  # 0 where the next state is terminal


def _inverse(lengths: np.ndarray) -> np.ndarray:
    return np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)


def _mean_absolute_cosine(rows: np.ndarray) -> float:
    if rows.any(axis=1).sum() < 2:
        return np.nan
    unit = rows * _inverse(np.linalg.norm(rows, axis=1, keepdims=True))
    total = sum(np.abs(pairs_in(unit[a] @ unit[b].T, a, b)).sum() for a, b in blocks(len(rows)))
    return float(total / (len(rows) * (len(rows) - 1) / 2))


def orthogonality(features: np.ndarray) -> float:
    """1 - the mean absolute cosine between states. A zero vector has cosine 0, but two states must be nonzero."""
    return 1 - _mean_absolute_cosine(features)


def decorrelation(features: np.ndarray) -> float:
    """1 - the mean absolute Pearson correlation between the features that vary."""
    return 1 - _mean_absolute_cosine(centred(features[:, np.ptp(features, axis=0) > 0]).T)


def sparsity(features: np.ndarray) -> float:
    """The share of the activations that are exactly 0."""
    return float(np.mean(features == 0))


def dormant_units(features: np.ndarray) -> float:
    """The share of the units whose mean absolute activation is at most a small part of the mean over all units."""
    activity = np.abs(features).mean(axis=0)
    return float(np.mean(activity <= _DORMANT * activity.mean()))


def effective_rank(features: np.ndarray) -> float:
    """The exponential of the entropy of the centred features' singular values, taken as shares of their sum."""
    if not np.ptp(features, axis=0).any():
        return np.nan
    singular_values = np.linalg.svd(centred(features), compute_uv=False)
    return float(np.exp(entr(singular_values / singular_values.sum()).sum()))


def of_activations(features: np.ndarray) -> dict[str, float]:
    """The three properties beside the thesis' seven."""
    return {function.__name__: function(features) for function in (sparsity, dormant_units, effective_rank)}


def dynamics_awareness(features: np.ndarray, next_features: np.ndarray) -> float:
    """1 - the mean distance to the next state over that to a random one, taken as its exact expectation."""
    to_random = 2 * sum(own.sum() for _, _, own in distances(features)) / len(features) ** 2
    to_next = np.linalg.norm(features - next_features, axis=1).mean()
    return float(1 - to_next / to_random) if to_random > 0 else np.nan


def lipschitz_and_specialization(
    features: np.ndarray, values: np.ndarray, definitions: Definitions = "thesis"
) -> tuple[float, float]:
    """`values` is (states, actions). A pair's value distance is its largest difference over the actions."""
    return (_largest_ratio_and_correlation if definitions == "thesis" else _mean_ratios)(features, values)


def _mean_ratios(features: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """Of value distance to feature distance; and of the gap in greatest value to it, each over its largest, up to 1."""
    greatest, widest = values.max(axis=1), max(apart.max(initial=0) for _, _, apart in distances(features))
    if widest == 0:
        return np.nan, np.nan
    scaled = greatest / np.ptp(greatest) if np.ptp(greatest) else np.full_like(greatest, np.nan)
    sums, count = np.zeros(2), 0
    for first, second, apart in distances(features):
        differ = apart > 0
        changes = pairs_in(cdist(values[first], values[second], "chebyshev"), first, second)[differ]
        gaps = pairs_in(np.abs(scaled[first, None] - scaled[second]), first, second)[differ]
        sums += (changes / apart[differ]).sum(), np.minimum(gaps * widest / apart[differ], 1).sum()
        count += len(gaps)
    return float(sums[0] / count), float(sums[1] / count)


def _largest_ratio_and_correlation(features: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """Of pairs' value distances to their feature distances."""
    lipschitz, count, means, moments = np.nan, 0, np.zeros(2), np.zeros((2, 2))
    for first, second, apart in distances(features):
        if len(apart) == 0:
            continue
        both = np.stack([apart, pairs_in(cdist(values[first], values[second], "chebyshev"), first, second)])
        if apart.any():
            lipschitz = np.fmax(lipschitz, (both[1] * _inverse(apart)).max())
        # Blocks are merged by their central moments (Chan, Golub and LeVeque), as raw sums would cancel.
        shift, share = both.mean(axis=1) - means, len(apart) / (count + len(apart))
        both -= both.mean(axis=1, keepdims=True)
        moments += both @ both.T + np.outer(shift, shift) * count * share
        means, count = means + shift * share, count + len(apart)
    varies = (np.diag(moments) > 1e-20 * count * means**2).all()
    return float(lipschitz), float(moments[0, 1] / np.sqrt(np.diag(moments).prod())) if varies else np.nan


def fresh_head(widths: Sequence[int], generator: np.random.Generator) -> Head:
    """Xavier-uniform weights and zero biases, as a value head starts."""
    return [
        (generator.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape)), np.zeros(shape[1])) for shape in pairwise(widths)
    ]


def activations(head: Head, features: np.ndarray) -> list[np.ndarray]:
    """Each layer's input, and then the action values."""
    layers = [features]
    for index, (weight, bias) in enumerate(head):
        sums = layers[-1] @ weight + bias
        layers.append(sums if index == len(head) - 1 else np.maximum(sums, 0))
    return layers


def non_interference(transitions: Transitions, head: Head) -> float:
    """1 - the mean of max(0, -cosine) between the TD gradients of the head on two transitions.

    A layer's gradient is an outer product, so the inner product of two is (input . input + 1) (error . error),
    and no gradient is ever built.
    """
    features, actions, rewards, next_features, discounts = transitions
    if (count := len(features)) < 2 or not np.ptp(features, axis=0).any():
        return np.nan
    *inputs, values = activations(head, features)
    td_errors = rewards + discounts * activations(head, next_features)[-1].max(axis=1) - values[range(count), actions]
    errors = [np.eye(values.shape[1])[actions] * np.sign(td_errors)[:, None]]
    for (weight, _), below in zip(head[:0:-1], inputs[:0:-1], strict=True):
        errors.insert(0, errors[0] @ weight.T * (below > 0))
    inputs = [np.column_stack([own, np.ones(count)]) for own in inputs]
    lengths = np.sqrt(sum((x * x).sum(axis=1) * (e * e).sum(axis=1) for x, e in zip(inputs, errors, strict=True)))
    if np.count_nonzero(lengths) < 2:
        return np.nan
    errors = [own * _inverse(lengths)[:, None] for own in errors]
    against = 0.0
    for a, b in blocks(count):
        cosines = np.add.reduce([(x[a] @ x[b].T) * (e[a] @ e[b].T) for x, e in zip(inputs, errors, strict=True)])
        against -= np.minimum(pairs_in(cosines, a, b), 0).sum()
    return float(1 - against / (count * (count - 1) / 2))
