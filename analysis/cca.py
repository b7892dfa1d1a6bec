"""Regularised canonical correlation analysis of two or more views, for a batch of relabellings at once.

The weights are the top eigenvectors of A v = lambda B v, with blocks A_ij = X_i'X_j off the diagonal and
B_ii = X_i'X_i + reg I, scaled so that v'Bv = 1. Whitening each view by its block of B makes this an ordinary
eigenproblem, and a view that a relabelling leaves alone is whitened once.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import lapack

from analysis.eigen import leading_eigenpairs
from analysis.reduction import rank_of
from repscope.errors import InputError
from repscope.matrices import copy_into, matmul_into
from repscope.simd import aligned_empty, inner

_GENERAL, _SYMMETRIC, _B_UPPER = range(3)  # what is known of a product a @ b, and spares half of it
_STRIP = 16


class View:
    """Training rows (batch, rows, units), centred here. A batch of one stands for every member of the others'."""

    def __init__(self, rows: np.ndarray, reg: float) -> None:
        rows = rows if rows.ndim == 3 else rows[None]
        self.mean = np.full((1, rows.shape[1]), 1 / rows.shape[1]) @ rows
        self.rows, self.reg = rows - self.mean, reg

    @cached_property
    def whitener(self) -> np.ndarray:
        """An upper triangular W (batch, units, units) with W'BW = I."""
        factors = _product(self.rows.mT, self.rows, _SYMMETRIC)
        factors += self.reg * np.eye(factors.shape[1])
        for matrix in factors:
            factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
            if failed:
                raise InputError(
                    f"CCA cannot be solved: some units depend on the others, and a regularisation of {self.reg} is "
                    "lost beside values this large. Scale the data down, or reduce it to fewer components."
                )
            matrix[:] = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0].T
        return factors

    @cached_property
    def white(self) -> np.ndarray:
        return _product(self.rows, self.whitener, _B_UPPER)

    def reordered(self, orders: np.ndarray) -> "View":
        """This single view under each order (batch, rows) of its rows, which leaves the whitening as it is."""
        return _Reordered(self, orders)

    def project(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Other rows of this view in the common space, centred on the training mean."""
        return _product(rows - self.mean, weights)


class _Reordered(View):
    def __init__(self, source: View, orders: np.ndarray) -> None:
        self.source, self.orders, self.mean, self.reg = source, orders, source.mean, source.reg

    @cached_property
    def rows(self) -> np.ndarray:
        return self.source.rows[0].take(self.orders, axis=0)

    @cached_property
    def whitener(self) -> np.ndarray:
        return self.source.whitener

    @cached_property
    def white(self) -> np.ndarray:
        white = self.source.white[0]
        out = aligned_empty((*self.orders.shape, white.shape[1]), np.float64)
        return white.take(self.orders, axis=0, out=out, mode="clip")  # "raise" would copy through a buffer


# Maps views and a number of components to each view's weights (batch, units, components).
Solver = Callable[[Sequence[View], int], list[np.ndarray]]


def usable_components(views: Sequence[View], wanted: int) -> int:
    """No more components than the narrowest view has dimensions in its (first) training rows."""
    return min(wanted, *(rank_of(view.rows[0]) for view in views))


def solve(views: Sequence[View], components: int) -> list[np.ndarray]:
    """Each view's weights. A component's sign makes its largest weight in the first view positive."""
    directions = _two_views(views[0], views[1], components) if len(views) == 2 else _many_views(views, components)
    weights = [_product(view.whitener, own) for view, own in zip(views, directions, strict=True)]
    _fix_signs(tuple(weights))
    return weights


@inner
def _fix_signs(weights: tuple[np.ndarray, ...]) -> None:
    batch, units, components = weights[0].shape
    for index in range(batch):
        for component in range(components):
            least = most = 0.0
            for unit in range(units):
                weight = weights[0][index, unit, component]
                least, most = min(least, weight), max(most, weight)
            if most < -least:
                for own in weights:
                    for unit in range(own.shape[1]):
                        own[index, unit, component] *= -1


def _two_views(first: View, second: View, components: int) -> list[np.ndarray]:
    """The singular vectors of the whitened cross-product, from an eigenproblem the size of the narrower view."""
    if first.mean.shape[2] < second.mean.shape[2]:
        return _two_views(second, first, components)[::-1]
    cross = _product(first.white.mT, second.white)
    squares, right = leading_eigenpairs(_product(cross.mT, cross, _SYMMETRIC), components)
    # Where the views share fewer directions than were asked for, the rest are arbitrary and get no weight.
    shared = (squares > 1e-14 * squares[:, :1]) & (squares > 0)
    right = right.mT * (shared[:, None] * np.sqrt(0.5))
    return [_product(cross, right / np.sqrt(np.where(shared, squares, 1))[:, None]), right]


def _many_views(views: Sequence[View], components: int) -> list[np.ndarray]:
    edges = np.cumsum([0, *(view.mean.shape[2] for view in views)])
    spans = [slice(start, stop) for start, stop in pairwise(edges)]
    matrices = np.zeros((max(len(view.white) for view in views), edges[-1], edges[-1]))
    for i, view in enumerate(views):
        for j in range(i):
            matrices[:, spans[i], spans[j]] = block = _product(view.white.mT, views[j].white)
            matrices[:, spans[j], spans[i]] = block.mT
    vectors = leading_eigenpairs(matrices, components)[1]
    return [vectors[..., span].mT for span in spans]


def _product(a: np.ndarray, b: np.ndarray, form: int = _GENERAL) -> np.ndarray:
    """a @ b for stacks of matrices. BLAS repacks its operands on every call, which dominates when `b` is small."""
    if max(len(a), len(b)) == 1 or b[0].size > 64_000:
        return a @ b
    out = aligned_empty((max(len(a), len(b)), a.shape[1], b.shape[2]), np.float64)
    _small_products(a, np.ascontiguousarray(b), form, aligned_empty((b.shape[1], _STRIP), np.float64), out)
    return out


@inner
def _small_products(a: np.ndarray, b: np.ndarray, form: int, panel: np.ndarray, out: np.ndarray) -> None:
    """A strip of b's columns at a time, copied to where it is aligned and stays in the first cache."""
    for index in range(len(out)):
        left, right, own = a[index % len(a)], b[index % len(b)], out[index]
        for start in range(0, own.shape[1], _STRIP):
            stop = min(start + _STRIP, own.shape[1])
            depth, top = stop if form == _B_UPPER else len(right), start if form == _SYMMETRIC else 0
            for row in range(depth):
                copy_into(panel[row, : stop - start], right[row, start:stop])
            matmul_into(left[top:, :depth], panel, own[top:, start:stop])
            if form == _SYMMETRIC:
                for row in range(start, stop):
                    for column in range(stop, len(own)):
                        own[row, column] = own[column, row]
