"""A linear decoder of one task variable, for units that need not have been recorded together.

It tells two levels apart by which one's mean is nearer. That margin is a sum over sessions, so each session holds out
its own trials, and a test trial is one held-out trial from each. A contrast is two cells that differ only in the
variable. A session takes part in those of which it has both cells, so what it lacks gives no label away.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from repscope.analysis.dynamics.populations import Population, Session
from repscope.seeding import stream
from repscope.simd import inlined, kernel

FOLDS = 5
FEWEST_TRIALS = 3  # of a cell: one to hold out, and two for the noise of the mean


def contrasts_of(levels: np.ndarray, contexts: np.ndarray) -> np.ndarray:
    """The two cells (contrasts, 2) of each, the lower level first."""
    pairs = combinations(np.argsort(levels, kind="stable").tolist(), 2)
    return np.array([(a, b) for a, b in pairs if contexts[a] == contexts[b]], dtype=np.int64).reshape(-1, 2)


@dataclass(frozen=True)
class _Part:
    """One session's part in the decoders."""

    session: int
    x: np.ndarray
    slots: np.ndarray  # its trials by cell, and at random within each, which deals them into folds
    edges: np.ndarray  # where each cell's slots start
    weights: np.ndarray  # (decoders, cells): the difference between the two levels' means
    decoders: np.ndarray  # which one reads each contrast, or -1


class Readout:
    """With `generalises`, a contrast's decoder is trained on the other contexts alone."""

    def __init__(
        self, population: Population, levels: np.ndarray, contrasts: np.ndarray, seed: int, generalises: bool = False
    ) -> None:
        self.contrasts, self.parts = contrasts, []
        self.steps = population.sessions[0].x.shape[1]
        self.tests = np.zeros((FOLDS, len(contrasts), 2), np.int64)  # how many test trials each cell has in each fold
        pairs, generator = levels[contrasts] @ (levels.max() + 1, 1), stream(seed, "folds")
        for index, (session, counts) in enumerate(zip(population.sessions, population.counts(), strict=True)):
            has_both = (counts[contrasts] > 0).all(axis=1)
            trains = (pairs[:, None] == pairs) & has_both & ~(generalises & np.eye(len(pairs), dtype=bool))
            if not (reads := has_both & trains.any(axis=1)).any():
                continue
            differences = np.eye(len(counts))[contrasts[:, 0]] - np.eye(len(counts))[contrasts[:, 1]]
            decoders = np.full(len(contrasts), -1)
            same_decoder = np.flatnonzero(reads) if generalises else pairs[reads]
            _, first, decoders[reads] = np.unique(same_decoder, return_index=True, return_inverse=True)
            trains = trains[reads][first]
            weights = trains / trains.sum(axis=1, keepdims=True) @ differences
            slots, edges = np.lexsort((generator.random(len(session.x)), session.conditions)), np.r_[0, counts.cumsum()]
            self.parts.append(_Part(index, _standardised(session), slots, edges, weights, decoders))
            sizes = counts[contrasts[reads]]
            folds = np.minimum(sizes, FOLDS)
            held_out = (sizes - np.arange(FOLDS)[:, None, None] % folds + folds - 1) // folds
            self.tests[:, reads] = np.maximum(self.tests[:, reads], held_out)

    def over_time(self, orders: Sequence[np.ndarray] | None = None) -> np.ndarray:
        """Accuracy (batch, times), with the trials as they are, or in each session's `orders` (batch, trials)."""
        return self._accuracies(np.arange(self.steps), orders)

    def across_times(self) -> np.ndarray:
        """Accuracy (time of training, time of test)."""
        return np.vstack([self._accuracies(np.full(self.steps, step), None) for step in range(self.steps)])

    def _accuracies(self, trained: np.ndarray, orders: Sequence[np.ndarray] | None) -> np.ndarray:
        """Of the decoder from step `trained[t]`, at each step t. Contrasts and their two cells weigh equally."""
        accuracies = np.full((1 if orders is None else len(orders[0]), self.steps), np.nan)
        if not self.parts:
            return accuracies
        products = [np.einsum("itu,itu->it", part.x[:, trained], part.x) for part in self.parts]
        totals = self.tests.sum(axis=0)
        shares = np.array([1, -1]) / np.maximum(totals, 1) / np.count_nonzero(totals)
        margins = np.empty((*self.tests.shape, self.tests.max(), self.steps))
        for draw in range(len(accuracies)):
            margins[:] = 0
            for part, squares in zip(self.parts, products, strict=True):
                rows = part.slots if orders is None else orders[part.session][draw, part.slots]
                layout = part.edges, part.weights, part.decoders, self.contrasts, self.tests
                _add_margins(part.x, squares, rows, trained, *layout, margins)
            accuracies[draw] = 0.5 + np.einsum("fcsjt,cs->t", np.sign(margins), shares) / 2
        return accuracies.round(12)


def _standardised(session: Session) -> np.ndarray:
    """Each unit by its spread over the trials, which takes no notice of their labels."""
    x = session.x - session.x[0]
    x -= x.mean(axis=0)
    spread = np.sqrt((x**2).mean(axis=(0, 1)))
    return x / np.where(spread > 1e-12 * np.abs(session.x).max(axis=(0, 1)), spread, np.inf)


@kernel
def _add_margins(
    x: np.ndarray,
    products: np.ndarray,
    rows: np.ndarray,
    trained: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray,
    decoders: np.ndarray,
    contrasts: np.ndarray,
    tests: np.ndarray,
    margins: np.ndarray,
) -> None:
    """Add one session's margins (folds, contrasts, 2, test trials, times). `products` are of x at the two steps."""
    cells, steps, units = len(edges) - 1, x.shape[1], x.shape[2]
    flat, size = x.reshape(len(x), steps * units), steps * units
    sums, squares = np.zeros((FOLDS + 1, cells, size)), np.zeros((FOLDS + 1, cells, steps))  # the last is of all folds
    counts = np.zeros((FOLDS + 1, cells))
    for cell in range(cells):
        for place in range(edges[cell + 1] - edges[cell]):
            row = rows[edges[cell] + place]
            for fold in (place % FOLDS, FOLDS):
                counts[fold, cell] += 1
                for at in range(size):
                    sums[fold, cell, at] += flat[row, at]
                for step in range(steps):
                    squares[fold, cell, step] += products[row, step]

    means, noise = np.zeros((cells, size)), np.zeros((cells, steps))
    axis, middle, threshold, margin = np.empty(size), np.empty(size), np.empty(steps), np.empty(steps)
    for fold in range(FOLDS):
        for cell in range(cells):
            if counts[FOLDS, cell] == 0:
                continue
            held = fold % int(counts[FOLDS, cell])
            count = counts[FOLDS, cell] - counts[held, cell]
            for at in range(size):
                means[cell, at] = (sums[FOLDS, cell, at] - sums[held, cell, at]) / count
            for step in range(steps):
                length = _dot(means[cell], trained[step] * units, means[cell], step * units, units)
                spread = squares[FOLDS, cell, step] - squares[held, cell, step] - count * length
                noise[cell, step] = spread / (count * (count - 1))
        for decoder in range(len(weights)):
            axis[:], middle[:], threshold[:] = 0.0, 0.0, 0.0
            for cell in range(cells):
                weight = weights[decoder, cell]
                if weight != 0:
                    for at in range(size):
                        axis[at] += weight * means[cell, at]
                        middle[at] += abs(weight) / 2 * means[cell, at]
                    # A mean of fewer trials is noisier, and would seem further from every test trial.
                    for step in range(steps):
                        threshold[step] -= weight * abs(weight) / 2 * noise[cell, step]
            for step in range(steps):
                threshold[step] += _dot(axis, trained[step] * units, middle, step * units, units)
            for contrast in range(len(contrasts)):
                if decoders[contrast] != decoder:
                    continue
                for side in range(2):
                    cell = contrasts[contrast, side]
                    held = fold % int(counts[FOLDS, cell])
                    held_out = int(counts[held, cell])
                    for turn in range(held_out):
                        trial = flat[rows[edges[cell] + held + turn * FOLDS]]
                        for step in range(steps):
                            margin[step] = _dot(axis, trained[step] * units, trial, step * units, units)
                        for test in range(turn, tests[fold, contrast, side], held_out):
                            for step in range(steps):
                                margins[fold, contrast, side, test, step] += margin[step] - threshold[step]


@inlined
def _dot(first: np.ndarray, first_start: int, second: np.ndarray, second_start: int, length: int) -> float:
    total = 0.0
    for at in range(length):
        total += first[np.uint64(first_start + at)] * second[np.uint64(second_start + at)]
    return total
