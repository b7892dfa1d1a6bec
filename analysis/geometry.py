"""Question 1: do two data sets arrange their conditions alike?"""

from functools import partial

import numpy as np

from analysis import rdm
from analysis.alignment import Aligned, Unsupported
from analysis.answers import VISITS_NO, VISITS_YES, Answer
from analysis.labels import codes_of
from analysis.permutations import Relabellings, in_batches, permutation_test
from analysis.reduction import principal_scores
from analysis.representations import Representations
from analysis.settings import Settings
from repscope.errors import listed
from repscope.simd import kernel

_YES = "Yes: the two arrange their conditions more alike than relabelled conditions do."
_NO = "No evidence that the two arrange their conditions more alike than relabelled conditions do."


def ask(aligned: Aligned, settings: Settings) -> Answer:
    """Spearman's correlation between the RDMs of a centred reference and candidate, against the null."""
    reference, candidate = aligned.sets
    if len(aligned.conditions) < 3:
        raise Unsupported(f"It needs 3 shared conditions, and there are {len(aligned.conditions)}.")
    ranks = [rdm.unit_ranks(rdm.distances_of(data, aligned.conditions)) for data in aligned.sets]
    for data, own in zip(aligned.sets, ranks, strict=True):
        if np.isnan(own[0]):
            raise Unsupported(f"The RDM of {data.name} is constant, so its correlation with another is undefined.")

    key = (settings.seed, settings.key, "geometry", settings.null)
    if settings.null == "conditions":
        relabellings = Relabellings(aligned.strata, settings.permutations, key)
        statistics, words = partial(_conditions_moved, ranks[0], rdm.square(ranks[1])), (_YES, _NO)
    elif isinstance(candidate, Representations):
        codes = codes_of(candidate.condition, aligned.conditions)
        relabellings = Relabellings(aligned.strata[codes], settings.permutations, key, kinds=codes)
        x = principal_scores(candidate.x) if candidate.x.shape[1] > len(candidate.x) else candidate.x
        statistics, words = partial(_visits_moved, ranks[0], x, codes), (VISITS_YES, VISITS_NO)
    else:
        raise Unsupported(f"{candidate.name} is an RDM, which has no visits to move. Use the conditions null.")

    answer = Answer.of_test(permutation_test(statistics, relabellings, settings.runner), settings.null, *words)
    answer.details["conditions"] = len(aligned.conditions)
    if isinstance(reference, Representations):
        answer.ceiling, answer.notes = _ceiling(reference, aligned.conditions)
    return answer


@kernel
def _conditions_moved(reference: np.ndarray, candidate: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Moving conditions only reorders the candidate's ranks."""
    statistics = np.empty(len(orders))
    for index in range(len(orders)):
        order, total, pair = orders[index], 0.0, 0
        for i in range(len(order) - 1):
            row, later = candidate[order[i]], order[i + 1 :]
            ranks = reference[pair : pair + len(later)]
            for j in range(len(later)):
                total += ranks[j] * row[np.uint64(later[j])]
            pair += len(later)
        statistics[index] = total
    return statistics


def _visits_moved(reference: np.ndarray, x: np.ndarray, codes: np.ndarray, orders: np.ndarray) -> np.ndarray:
    conditions = int(codes.max()) + 1

    def statistics(some: np.ndarray) -> np.ndarray:
        moved = np.empty_like(some)
        np.put_along_axis(moved, some, codes, axis=1)
        return rdm.unit_ranks(rdm.cosine_distances(rdm.condition_means(x, moved, conditions))) @ reference

    return in_batches(statistics, orders, conditions * (conditions + x.shape[1]))


def _ceiling(reference: Representations, conditions: list[str]) -> tuple[float | None, list[str]]:
    """The reference's even visits against its odd ones."""
    codes = codes_of(reference.condition, conditions)
    repeated = np.bincount(codes) >= 2
    if repeated.sum() < 3:
        return None, [f"No ceiling: {reference.name} has fewer than 3 conditions with 2 or more visits."]
    odd = (np.arange(len(codes)) - np.searchsorted(codes, codes)) % 2
    halves = rdm.condition_means(reference.x, (2 * codes + odd)[None], 2 * len(conditions))[0]
    first, second = rdm.unit_ranks(rdm.cosine_distances(np.stack([halves[::2][repeated], halves[1::2][repeated]])))
    single = np.array(conditions)[~repeated]
    notes = [f"The ceiling left out the conditions with one visit: {listed(single, 20)}."] if len(single) else []
    return float(first @ second), notes
