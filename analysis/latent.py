"""Question 2: can the reference's geometry be rebuilt from the factors that it shares with the candidate?"""

from dataclasses import dataclass

import numpy as np

from analysis import cca, rdm
from analysis.alignment import Paired, Unsupported
from analysis.answers import VISITS_NO, VISITS_YES, Answer
from analysis.controls import control_codes
from analysis.permutations import Relabellings, in_batches, permutation_test
from analysis.reduction import rank_of
from analysis.settings import Settings

CONTROL_DRAWS = 10
_YES = "Yes: the shared factors rebuild the reference's geometry better than those of relabelled conditions do."
_NO = (
    "No evidence that the shared factors rebuild the reference's geometry better than those of relabelled conditions "
    "do. This test has little power, so that is no evidence of a difference."
)


@dataclass(frozen=True)
class _Fold:
    """One half of the visits for the alignment, and the other for the test."""

    training: np.ndarray  # (conditions, visits of this half): rows of a flattened cube
    held_out: np.ndarray
    reference: cca.View
    candidate: cca.View
    components: int
    test_means: np.ndarray
    test_distances: np.ndarray
    test_ranks: np.ndarray


class Reconstruction:
    """The statistic of question 2 for two cubes (conditions, visits, units) whose entries pair."""

    def __init__(self, reference: np.ndarray, candidate: np.ndarray, settings: Settings) -> None:
        self.reference, self.candidate = (cube.reshape(-1, cube.shape[2]) for cube in (reference, candidate))
        self.reg, self.solve = settings.reg, settings.solve
        rows = np.arange(len(self.reference)).reshape(reference.shape[:2])
        even, odd = rows[:, 0::2], rows[:, 1::2]
        self.folds = [self._fold(even, odd, settings.components), self._fold(odd, even, settings.components)]

    def _fold(self, training: np.ndarray, held_out: np.ndarray, wanted: int) -> _Fold:
        reference, candidate = (cca.View(x[training.ravel()], self.reg) for x in (self.reference, self.candidate))
        components = cca.usable_components([reference, candidate], wanted)
        if components == 0:
            raise Unsupported("One side is constant in half of its visits, so there is nothing to align.")
        means = self.reference[held_out].mean(axis=1)
        distances = rdm.cosine_distances(means - reference.mean)[0]
        return _Fold(training, held_out, reference, candidate, components, means, distances, rdm.unit_ranks(distances))

    def observed(self) -> float:
        return float(self._score([fold.candidate for fold in self.folds])[0])

    def is_whole_reference(self) -> bool:
        return all(fold.components >= rank_of(fold.reference.rows[0]) for fold in self.folds)

    def conditions_moved(self, orders: np.ndarray) -> np.ndarray:
        return in_batches(lambda some: self._score(self._with_conditions(some)), orders, self.candidate.size)

    def visits_moved(self, orders: np.ndarray) -> np.ndarray:
        def statistics(some: np.ndarray) -> np.ndarray:
            picked = [self.candidate.take(some[:, fold.training.ravel()], axis=0) for fold in self.folds]
            return self._score([cca.View(rows, self.reg) for rows in picked])

        return in_batches(statistics, orders, self.candidate.size)

    def rdms(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first fold's held-out RDM, and its reconstruction with the candidate's conditions in `order`."""
        fold = self.folds[0]
        rebuilt = self._rebuilt(fold, self._with_conditions(order[None])[0])[0]
        return rdm.as_angles(fold.test_distances), rdm.as_angles(rebuilt)

    def held_out_correlations(self) -> np.ndarray:
        """Each component's correlation between the two sides on rows that the alignment did not see."""
        components = min(fold.components for fold in self.folds)
        correlations = []
        for fold in self.folds:
            weights = self.solve([fold.reference, fold.candidate], components)
            rows = fold.held_out.ravel()
            a, b = (x[rows] @ own[0] for x, own in zip((self.reference, self.candidate), weights, strict=True))
            a, b = a - a.mean(axis=0), b - b.mean(axis=0)
            with np.errstate(invalid="ignore"):
                correlations.append((a * b).sum(axis=0) / np.sqrt((a * a).sum(axis=0) * (b * b).sum(axis=0)))
        return np.mean(correlations, axis=0)

    def _with_conditions(self, orders: np.ndarray) -> list[cca.View]:
        views = []
        for fold in self.folds:
            rows = np.arange(fold.training.size).reshape(fold.training.shape)
            views.append(fold.candidate.reordered(rows[orders].reshape(len(orders), -1)))
        return views

    def _rebuilt(self, fold: _Fold, candidate: cca.View) -> np.ndarray:
        weights = self.solve([fold.reference, candidate], fold.components)[0]
        return rdm.cosine_distances(fold.reference.project(fold.test_means, weights))

    def _score(self, candidates: list[cca.View]) -> np.ndarray:
        pairs = zip(self.folds, candidates, strict=True)
        return np.mean([rdm.unit_ranks(self._rebuilt(fold, view)) @ fold.test_ranks for fold, view in pairs], axis=0)


def ask(paired: Paired, settings: Settings) -> Answer:
    """The reconstruction statistic against the null, beside its ceiling and controls."""
    reference, candidate = paired.cubes
    reconstruction = Reconstruction(reference, candidate, settings)
    if np.isnan(reconstruction.observed()):
        raise Unsupported("The held-out RDM or its reconstruction is constant, so their correlation is undefined.")

    key = (settings.seed, settings.key, "latent", settings.null)
    movable = len(set(paired.strata)) < len(paired.strata)
    if settings.null == "visits" and movable:
        relabellings = Relabellings(np.repeat(paired.strata, reference.shape[1]), settings.permutations, key)
        statistics, words = reconstruction.visits_moved, (VISITS_YES, VISITS_NO)
    else:
        relabellings = Relabellings(paired.strata, settings.permutations, key)
        statistics, words = reconstruction.conditions_moved, (_YES, _NO)
    answer = Answer.of_test(permutation_test(statistics, relabellings, settings.runner), settings.null, *words)
    if answer.p_value is not None and reconstruction.is_whole_reference():
        answer.verdict = None
        answer.answer = (
            "No verdict. The common space is as wide as the reference, so every candidate rebuilds it alike. "
            "Ask for fewer components, or keep more of the reference's dimensions."
        )

    halves = reference[:, : reference.shape[1] // 2 * 2]
    answer.ceiling = Reconstruction(halves, halves[:, np.arange(halves.shape[1]) ^ 1], settings).observed()
    draws = [control_codes(candidate.shape, paired.strata, *key[:3], draw) for draw in range(CONTROL_DRAWS)]
    for name in draws[0]:
        answer.controls[name] = np.mean([Reconstruction(reference, d[name], settings).observed() for d in draws])
    correlations = reconstruction.held_out_correlations()
    answer.details = {
        "canonical_correlations": correlations,
        "components": len(correlations),
        "dimensions": [reference.shape[2], candidate.shape[2]],
    }
    answer.notes = list(paired.notes)
    if reference.shape[2] + candidate.shape[2] >= (rows := reconstruction.folds[1].training.size):
        answer.notes.append(
            f"The two sides have {reference.shape[2]} and {candidate.shape[2]} dimensions for {rows} training rows, "
            "so the alignment can fit noise. Fewer components give a sharper test."
        )
    return answer
