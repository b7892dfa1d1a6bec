"""Rank several candidates by how close their geometry is to a reference's, and decide whether one wins."""

from collections.abc import Mapping
from dataclasses import replace

from repscope.analysis.alignment import Unsupported
from repscope.analysis.contest import Contest, Ranking
from repscope.analysis.dynamics.dsa_ranking import DsaContest
from repscope.analysis.lineup import Candidate, Reference, seeds_of, subjects_of
from repscope.analysis.reduction import Reduce
from repscope.analysis.settings import Measure, Procedure, Settings
from repscope.errors import InputError, listed

_RESERVED = ("relabelled", "scrambled", "untrained", "stratum_only", "random_code", "stratum_code")


def rank(
    reference: Reference,
    candidates: Mapping[str, Candidate],
    reduce: float | None = None,
    *,
    untrained: Mapping[str, Candidate] | None = None,
    controls: Mapping[str, Candidate] | None = None,
    permutations: int = Settings.permutations,
    seed: int = Settings.seed,
    distance: str = Settings.distance,
    similarity: Measure = Settings.similarity,
    procedure: Procedure = Settings.procedure,
    over_conditions: bool = Settings.over_conditions,
    dsa_delays: int | None = None,
    dsa_rank: int | None = None,
) -> Ranking:
    """Score each candidate, or the mean over its seeds, against each subject. The closest comes first.

    `winner` is the candidate that beats every other, or None. Each is also tested against its `untrained` self (by
    the candidate's name), against itself averaged within strata, and against your `controls`. `over_conditions` widens
    the intervals so that they hold for other conditions too. `similarity="dsa"` ranks by dynamics in place of geometry.
    """
    settings = Settings(
        permutations=permutations,
        seed=seed,
        distance=distance,
        similarity=similarity,
        procedure=procedure,
        over_conditions=over_conditions,
        dsa_delays=dsa_delays,
        dsa_rank=dsa_rank,
    )
    return ranking_of(reference, candidates, reduce, settings, untrained, controls)


def ranking_of(
    reference: Reference,
    candidates: Mapping[str, Candidate],
    reduce: Reduce,
    settings: Settings,
    untrained: Mapping[str, Candidate] | None = None,
    controls: Mapping[str, Candidate] | None = None,
) -> Ranking:
    settings.check_reduction(reduce)
    untrained, controls = untrained or {}, controls or {}
    if not candidates:
        raise InputError("There is no candidate to rank. Give at least one, by name.")
    if strangers := [name for name in untrained if name not in candidates]:
        raise InputError(
            f"untrained names {listed(strangers)}, and the candidates are {listed(candidates)}. Use their names."
        )
    if taken := [name for name in controls if name in _RESERVED]:
        raise InputError(f"A control cannot be called {listed(taken)}, as one of repscope's is. Rename it.")
    seeds = {("candidate", name): seeds_of(data, name) for name, data in candidates.items()}
    rivals = {("untrained", name): seeds_of(data, f"untrained {name}") for name, data in untrained.items()}
    rivals |= {("control", name): seeds_of(data, name) for name, data in controls.items()}
    try:
        if settings.compares_dynamics:
            return DsaContest(subjects_of(reference), seeds | rivals, settings).ranking()
        contest = Contest(subjects_of(reference), seeds, rivals, reduce, replace(settings, family=len(candidates)))
    except Unsupported as reason:
        return skipped_ranking(str(reason))
    return contest.ranking()


def skipped_ranking(reason: str) -> Ranking:
    undefined = [
        "measure",
        "larger_is_closer",
        "conditions",
        "winner",
        "first_apart",
        "ceiling",
        "ceiling_band",
        "scope",
    ]
    lists: Ranking = {key: [] for key in ("subjects", "over", "left_out", "candidates", "notes")}
    words = {"skipped": reason, "answer": f"Skipped. {reason}", "answer_parts": {}}
    return words | dict.fromkeys(undefined) | lists | {"controls": {}}
