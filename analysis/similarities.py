"""The measures of how alike two RDMs are. Each holds a reference, and scores batches of condensed candidates."""

from collections.abc import Callable
from functools import partial

import numpy as np

from repscope.analysis import rdm
from repscope.analysis.alignment import Unanswerable
from repscope.analysis.means import centred_products
from repscope.analysis.permutations import Statistics, in_batches
from repscope.simd import kernel


class Similarity:
    title = "Spearman"
    sign = 1  # -1 for a distance, where less is closer
    uses_ranks = True
    uses_shape = False  # reads the RDM as Euclidean distances between points
    is_linear = True  # the score is a dot product of `vectors`
    is_correlation = True  # Pearson's, of the distances or of their ranks

    def __init__(self, reference: np.ndarray) -> None:
        self.reference = self.reference_vectors(reference[None])[0]

    def reference_vectors(self, rdms: np.ndarray) -> np.ndarray:
        return self.vectors(rdms)

    def vectors(self, rdms: np.ndarray) -> np.ndarray:
        """What is compared of each RDM (batch, pairs). NaN for one that is constant."""
        return rdm.unit_ranks(rdms)

    def score(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.reference

    def of(self, candidates: np.ndarray) -> np.ndarray:
        return self.score(self.vectors(candidates))

    def with_conditions_moved(self, candidates: np.ndarray) -> Statistics:
        """The candidates' mean score as a function of orders (batch, conditions), which only reorder `vectors`."""
        vectors = self.vectors(candidates)
        if self.is_linear:
            return partial(gathered_products, self.reference, rdm.square(vectors.mean(axis=0)))
        squares = [rdm.square(vector) for vector in vectors]
        return partial(in_batches, partial(self._score_moved, squares), floats_each=squares[0].size)

    def _score_moved(self, squares: list[np.ndarray], orders: np.ndarray) -> np.ndarray:
        return np.mean([self.score(gathered(square, orders)) for square in squares], axis=0)


@kernel
def gathered(square: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """The condensed matrix (batch, pairs) under each order (batch, conditions) of its rows and columns."""
    size = orders.shape[1]
    moved = np.empty((len(orders), size * (size - 1) // 2))
    for index in range(len(orders)):
        order, pair = orders[index], 0
        for i in range(size - 1):
            row, later = square[order[i]], order[i + 1 :]
            values = moved[index, pair : pair + len(later)]
            for j in range(len(later)):
                values[j] = row[np.uint64(later[j])]
            pair += len(later)
    return moved


@kernel
def gathered_products(reference: np.ndarray, candidate: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """`gathered(candidate, orders) @ reference`, without its memory."""
    statistics = np.empty(len(orders))
    for index in range(len(orders)):
        order, total, pair = orders[index], 0.0, 0
        for i in range(len(order) - 1):
            row, later = candidate[order[i]], order[i + 1 :]
            values = reference[pair : pair + len(later)]
            for j in range(len(later)):
                total += values[j] * row[np.uint64(later[j])]
            pair += len(later)
        statistics[index] = total
    return statistics


def _unless_constant(rdms: np.ndarray) -> np.ndarray:
    return np.where(
        np.ptp(rdms, axis=1, keepdims=True) > rdm.TIE * np.abs(rdms).max(axis=1, keepdims=True), rdms, np.nan
    )


class RhoA(Similarity):
    """Spearman's correlation as expected when ties are broken at random, so that predicting ties earns nothing."""

    title = "rho-a"

    def vectors(self, rdms: np.ndarray) -> np.ndarray:
        return rdm.centred_ranks(rdms) * np.sqrt(12 / (rdms.shape[1] ** 3 - rdms.shape[1]))


class Pearson(Similarity):
    title, uses_ranks = "Pearson", False

    def vectors(self, rdms: np.ndarray) -> np.ndarray:
        centred = _unless_constant(rdms) - rdms.mean(axis=1, keepdims=True)
        return centred / np.linalg.norm(centred, axis=1, keepdims=True)


class TauA(Similarity):
    """Concordant less discordant pairs of distances, over all pairs."""

    title, is_linear, is_correlation = "tau-a", False, False

    def vectors(self, rdms: np.ndarray) -> np.ndarray:
        return 2 * rdm.centred_ranks(rdms) + rdms.shape[1]  # whole numbers from 1

    def score(self, vectors: np.ndarray) -> np.ndarray:
        order = np.argsort(self.reference)
        return _tau_a(self.reference[order], vectors[:, order])


@kernel
def _tau_a(reference: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Walk up the sorted reference, counting the candidate's earlier ranks below and above each in a Fenwick tree."""
    length, taus = len(reference), np.full(len(candidates), np.nan)
    for index, ranks in enumerate(candidates):
        if np.isnan(ranks[0]) or np.isnan(reference[0]):
            continue
        tree, seen, balance, entered = np.zeros(2 * length + 1, np.int32), np.zeros(2 * length + 1, np.int32), 0, 0
        for at in range(length):
            while reference[entered] < reference[at]:
                node = int(ranks[entered])
                seen[node] += 1
                while node < len(tree):
                    tree[node] += 1
                    node += node & -node
                entered += 1
            node, below = int(ranks[at]) - 1, 0
            while node > 0:
                below += tree[node]
                node -= node & -node
            balance += below - (entered - below - seen[int(ranks[at])])
        taus[index] = balance / (length * (length - 1) / 2)
    return taus


def _inner_products(distances: np.ndarray) -> np.ndarray:
    """Of the centred points that have these distances."""
    return centred_products(rdm.square(distances**2))


class Cka(Similarity):
    """Linear CKA of the condition means. As one side's products are centred, it is linear in the other's squares."""

    title, uses_ranks, uses_shape, is_correlation = "linear CKA", False, True, False

    def reference_vectors(self, rdms: np.ndarray) -> np.ndarray:
        products = map(_inner_products, rdms)
        return np.array([-rdm.condensed(matrix) / (np.linalg.norm(matrix) or np.nan) for matrix in products])

    def vectors(self, rdms: np.ndarray) -> np.ndarray:
        return np.array([own**2 / (np.linalg.norm(_inner_products(own)) or np.nan) for own in rdms])


class Procrustes(Similarity):
    """The distance left between two sets of condition means of size 1, after the best rotation and scaling."""

    title, sign, uses_ranks, uses_shape = "Procrustes distance", -1, False, True
    is_linear = is_correlation = False

    def __init__(self, reference: np.ndarray) -> None:
        self.reference = _points(reference)

    def of(self, candidates: np.ndarray) -> np.ndarray:
        return np.concatenate([self.score(_points(own)[None]) for own in candidates])

    def score(self, vectors: np.ndarray) -> np.ndarray:
        if vectors.size == 0 or self.reference.size == 0:
            return np.full(len(vectors), np.nan)
        overlap = np.linalg.svd(self.reference.T @ vectors, compute_uv=False).sum(axis=1)
        return np.sqrt(np.where(overlap < 1 - 1e-12, 1 - overlap**2, 0))

    def with_conditions_moved(self, candidates: np.ndarray) -> Statistics:
        shapes = [_points(candidate) for candidate in candidates]
        return partial(in_batches, partial(self._score_moved, shapes), floats_each=2 * candidates.shape[1])

    def _score_moved(self, squares: list[np.ndarray], orders: np.ndarray) -> np.ndarray:
        return np.mean([self.score(points[orders]) for points in squares], axis=0)


def _points(distances: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(_inner_products(np.nan_to_num(distances)))
    kept = variances > 1e-12 * max(variances[-1], 0)
    return axes[:, kept] * np.sqrt(variances[kept] / variances[kept].sum())


class Dsa(Similarity):
    """Dynamical Similarity Analysis reads time courses, and not RDMs: see `dynamics.dsa_ranking`."""

    title, sign, uses_ranks, uses_shape = "DSA distance", -1, False, True

    def __init__(self, reference: np.ndarray) -> None:
        raise Unanswerable("dsa compares time courses, and here there are only RDMs. Use another similarity.")


class Custom(Similarity):
    """A user's function of two square RDMs, the reference's first. Larger must mean closer."""

    uses_ranks = is_linear = is_correlation = False

    def __init__(self, function: Callable[[np.ndarray, np.ndarray], float], reference: np.ndarray) -> None:
        self.function, self.reference = function, rdm.square(reference)
        self.title = getattr(function, "__name__", "similarity")

    def vectors(self, rdms: np.ndarray) -> np.ndarray:
        return rdms

    def score(self, vectors: np.ndarray) -> np.ndarray:
        return np.array([float(self.function(self.reference.copy(), rdm.square(own))) for own in vectors])


class OverKnownPairs(Similarity):
    """Another measure, over the pairs that both RDMs have. A candidate's gaps move with its conditions."""

    is_linear = False

    def __init__(self, kind: type[Similarity], reference: np.ndarray) -> None:
        self.kind, self.reference, self.title = kind, reference, kind.title

    def vectors(self, rdms: np.ndarray) -> np.ndarray:
        return rdms

    def score(self, vectors: np.ndarray) -> np.ndarray:
        known = ~np.isnan(vectors + self.reference)
        if not (known == known[0]).all():
            return np.concatenate([self.score(candidate[None]) for candidate in vectors])
        if known[0].sum() < 3:
            return np.full(len(vectors), np.nan)
        return self.kind(self.reference[known[0]]).of(vectors[:, known[0]])

    def with_conditions_moved(self, candidates: np.ndarray) -> Statistics:
        """Ranking anew under each order is slow. Each RDM is ranked once, with a missing pair counting as its mean."""
        if not self.kind.is_linear:
            return super().with_conditions_moved(candidates)
        vectors = np.zeros((1 + len(candidates), len(self.reference)))
        for vector, distances in zip(vectors, (self.reference, *candidates), strict=True):
            known = ~np.isnan(distances)
            vector[known] = self.kind(distances[known]).reference / np.sqrt(known.mean())
        return partial(gathered_products, vectors[0], rdm.square(vectors[1:].mean(axis=0)))


SIMILARITIES: dict[str, type[Similarity]] = {
    "spearman": Similarity,
    "rho-a": RhoA,
    "tau-a": TauA,
    "pearson": Pearson,
    "cka": Cka,
    "procrustes": Procrustes,
}
