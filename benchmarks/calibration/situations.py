"""The rows of the calibration table: each simulated study, its arguments, and what its results must average to."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.calibration.designs import TIME_LAWS, UNEQUAL, Design
from benchmarks.calibration.questions import (
    CCA,
    DISTANCES,
    MEANS,
    decoding_strata,
    drift_against_trend,
    every_distance,
    few_relabellings,
    held_out_factors,
    in_time,
    many_in_decoding,
    patchy_sessions,
    rarity_model,
    regressors,
    shared_by_animals,
    shuffled_drift,
    smooth_bins,
    smooth_cca,
    smooth_tuning,
    smoothed_noise,
    two_sides,
    uneven_strata,
)
from benchmarks.calibration.rankings import (
    cover,
    few_courses,
    loud_animal,
    one_rdm,
    recovery,
    trained_agents,
    two_samples,
    unrelated_candidates,
    unrelated_in_time,
    untrained_twin,
)
from benchmarks.calibration.requirements import (
    COVER,
    LEVEL,
    MISTAKE,
    NEAR_ZERO,
    NEVER,
    POWER,
    RECOVERY,
    SHOWN,
    Situation,
)
from benchmarks.calibration.scores import ceiling, other_counts, other_scale, standard_correlation
from benchmarks.calibration.time_situations import over_time

_RARE, _DRIFTING = Design(UNEQUAL[::2], signal=0.3), Design((15,) * 7, signal=0.3, drift=0.5, numbered=True)
_FLAT, _ONSET = (1,) * 6, (0, 0, 0, 3, 3, 3)


def _false_yes() -> Iterator[Situation]:
    row = partial(Situation, "Unrelated sides: how often is the answer yes?")
    means, cca = dict.fromkeys(MEANS, LEVEL), dict.fromkeys(CCA, LEVEL)
    distances, small = dict.fromkeys((*DISTANCES, "prediction"), LEVEL), Design((6,) * 12, units=14)
    blocked = Design(drift=0.5, numbered=True)
    yield row("Balanced, independent trials", partial(two_sides, Design(), 3, False), means)
    yield row("Smooth time bins as conditions, 2 courses", partial(smooth_bins, 2, True, False), means, 500)
    yield row("Smooth time bins as conditions, 4 courses", partial(smooth_bins, 4, True, False), means)
    yield row("A smooth time axis, 8 courses", partial(smooth_bins, 8, False, False), means)
    yield row("White noise smoothed over bins, no strata given", smoothed_noise, means)
    yield row(
        "The same 5 to 60 trials, no signal", partial(every_distance, Design(UNEQUAL, signal=0), 1, False), distances
    )
    yield row(
        "The same 5 to 60 trials, 50 factors",
        partial(every_distance, Design(UNEQUAL, signal=0.25), 50, False),
        distances,
    )
    yield row(
        "The same 5 to 60 trials, 3 factors", partial(every_distance, Design(UNEQUAL, signal=0.25), 3, False), distances
    )
    yield row("The same 5 to 60 trials, and more signal in some strata", uneven_strata, means)
    yield row(
        "The same 5 to 60 trials, and smoother noise than signal", partial(in_time, _RARE, _FLAT, 0.1, False), means
    )
    yield row(
        "The same 5 to 60 trials, and signal only after an onset", partial(in_time, _RARE, _ONSET, 2, False), means
    )
    for drift in (0.25, 0.5, 1):
        yield row(
            f"Blocked trials, drift of {drift}", partial(two_sides, replace(blocked, drift=drift), 50, False), means
        )
    yield row("Blocked trials, drift of 0.5, 3 factors", partial(two_sides, blocked, 3, False), means)
    yield row(
        "Blocked trials, drift of 0.5, in strata", partial(two_sides, replace(blocked, per_stratum=4), 50, False), means
    )
    for drift in (0.3, 0.5):
        title = f"Blocked trials, drift of {drift}, no trial numbers"
        yield row(title, partial(two_sides, Design(drift=drift), 50, False), means)
    for drift in (0.25, 0.5, 1):
        steady = replace(blocked, drift=drift, drift_shape="steady")
        yield row(f"Blocked trials, steady drift of {drift}", partial(two_sides, steady, 50, False), means)
    for shape in ("returning", "smooth", "wavelike", "settling"):
        shaped = replace(blocked, drift=1, drift_shape=shape)
        yield row(f"Blocked trials, {shape} drift of 1", partial(two_sides, shaped, 50, False), means)
    yield row("Blocked time courses whose form drifts", partial(in_time, _DRIFTING, _FLAT, 2, False), means)
    yield row("Blocked trials with drift, and a model with a trend", drift_against_trend, means)
    yield row("Shuffled trials in one order, drift of 1", shuffled_drift, means)
    yield row("Unequal counts, and a model that sets rare conditions apart", rarity_model, means | {"euclidean": LEVEL})
    yield row("Four animals that share a code", shared_by_animals, means)
    yield row("Ten sessions that each lack a third of the conditions", partial(patchy_sessions, False), means)
    yield row("Trial-by-trial regressors, autocorrelation 0.9", partial(regressors, 0.9, 0), {"prediction": LEVEL}, 500)
    yield row("Trial-by-trial regressors, random walks", partial(regressors, 1, 0), {"prediction": LEVEL}, 500)
    yield row("A code that knows only the stratum", partial(decoding_strata, False, 4), {"decoding": LEVEL}, 500)
    yield row(
        "CCA: the same unequal counts",
        partial(two_sides, replace(small, counts=(4, 20) * 6), 3, False, questions=CCA),
        cca,
        500,
    )
    yield row(
        "CCA: blocked trials, drift of 1",
        partial(two_sides, replace(small, drift=1, numbered=True), 14, False, questions=CCA),
        cca,
        500,
    )
    yield row("CCA: a smooth time axis, 8 courses", smooth_cca, cca, 500)


_RECOVERY_DESIGNS = {
    "Balanced": (Design((20,) * 24, signal=0.22), (24,), 1),
    "5 to 60 trials": (Design(UNEQUAL * 2, signal=0.22), (24,), 1),
    "Smooth time, 6 courses of 8 bins": (Design((20,) * 6, signal=0.22), (6, 8), 1),
    "Blocked trials with drift": (Design((20,) * 24, signal=0.22, drift=0.25, numbered=True), (24,), 1),
    "Five animals": (Design((20,) * 24, signal=0.22), (24,), 5),
}


def _ranking() -> Iterator[Situation]:
    row = partial(Situation, "Ranking: false gaps, and how often a 95% interval covers the mean score")
    required = {"gap": LEVEL, "winner": LEVEL, "cover": COVER}
    yield row("Two noisy samples of one model, 20 visits", partial(two_samples, 20, 2, 1), required)
    yield row("Two noisy samples of one model, 100 visits", partial(two_samples, 100, 2, 1), required)
    yield row("Two sets of 5 seeds of one model", partial(two_samples, 20, 2, 5), required)
    yield row(
        "Controls as good as the candidate",
        untrained_twin,
        dict.fromkeys(("untrained", "stratum only", "control"), LEVEL),
        500,
    )
    yield row("Four unrelated candidates", unrelated_candidates, {"winner": LEVEL, "beats controls": LEVEL})
    yield row("Two unrelated candidates, smooth in time", unrelated_in_time, {"winner": LEVEL})
    yield row("One RDM, and two equally good models", one_rdm, {"winner": LEVEL}, 500)
    for title, arguments in _RECOVERY_DESIGNS.items():
        yield row(title, partial(cover, *arguments), {"cover": COVER})


def _few_courses() -> Iterator[Situation]:
    row = partial(Situation, "Ranking on too few time courses to relabel", runs=500)
    smoothed, cut, fading, growing = TIME_LAWS
    unrelated = [(2, factors, law, False) for law in (smoothed, cut, fading) for factors in (4, 50)]
    unrelated += [(2, 4, smoothed, True), (2, 50, cut, True), (3, 4, cut, False), (4, 50, fading, True)]
    for courses, factors, law, noisy in [*unrelated, (2, 4, growing, False), (2, 50, growing, False)]:
        title = f"Unrelated{', noisy' * noisy}: {courses} courses {law}, {factors} factors"
        required = dict.fromkeys(("winner", "beats controls"), SHOWN if law == growing else LEVEL)
        yield row(title, partial(few_courses, courses, factors, law, noisy, False), required)
    for courses, law in ((2, smoothed), (2, fading), (3, cut)):
        required = {"A wins": RECOVERY, "A beats controls": POWER}
        yield row(f"A is true: {courses} courses {law}", partial(few_courses, courses, 4, law, False, True), required)


def _numbers() -> Iterator[Situation]:
    row = partial(Situation, "Numbers", runs=500)
    yield row(
        "The true model with other trial counts",
        other_counts,
        {"true model's score": (0.999, 1), "wrong winner": NEVER},
    )
    yield row("Volts against microvolts, all four questions", other_scale, {"any change": NEVER})
    yield row(
        "Data against their `correlation` RDM from rsatoolbox", standard_correlation, {"score": (1 - 1e-9, 1 + 1e-9)}
    )
    required = {"true model's score": SHOWN, "ceiling less that": NEAR_ZERO}
    for visits, noise in ((20, 1), (20, 3), (8, 3), (10, 5)):
        design = Design((visits,) * 16, signal=1 / noise)
        yield row(
            f"Ceiling: {visits} visits, noise {noise} times the signal", partial(ceiling, design, (16,), 1), required
        )
    for title, arguments in list(_RECOVERY_DESIGNS.items())[1:]:
        yield row(f"Ceiling: {title[0].lower()}{title[1:]}", partial(ceiling, *arguments), required)
    yield row(
        "Three animals follow A, and a louder one B",
        loud_animal,
        {"B wins, as a list": NEVER, "B wins, joined": NEVER, "A wins, joined": SHOWN},
    )
    yield row(
        "11 candidates in decoding",
        partial(many_in_decoding, False),
        {"match: no evidence": SHOWN, "match: yes": POWER, "another: yes": LEVEL},
    )
    yield row(
        "11 candidates in decoding, one a perfect match", partial(many_in_decoding, True), {"match: no evidence": NEVER}
    )
    yield row("13 candidates, 256 relabellings", few_relabellings, {"match: no evidence": NEVER})


def _power() -> Iterator[Situation]:
    row = partial(Situation, "Related sides: how often is the answer yes?", runs=500)
    means, weak = dict.fromkeys(MEANS, POWER), Design(signal=0.25)
    yield row("Balanced, independent trials", partial(two_sides, weak, 3, True), means)
    yield row(
        "The same 5 to 60 trials",
        partial(every_distance, replace(weak, counts=UNEQUAL), 3, True),
        dict.fromkeys((*DISTANCES, "prediction"), POWER),
    )
    yield row("A smooth time axis, 8 courses", partial(smooth_bins, 8, False, True), means)
    yield row("Blocked trials, drift of 0.5", partial(two_sides, Design(drift=0.5, numbered=True), 3, True), means)
    yield row(
        "The same 5 to 60 trials, and signal only after an onset",
        partial(in_time, _RARE, _ONSET, 2, True),
        dict.fromkeys(MEANS, SHOWN),
    )
    yield row(
        "Blocked time courses whose form drifts",
        partial(in_time, _DRIFTING, _FLAT, 2, True),
        dict.fromkeys(MEANS, SHOWN),
    )
    yield row("Ten sessions that each lack a third of the conditions", partial(patchy_sessions, True), means)
    undecided = {"geometry": SHOWN, "no evidence": LEVEL}
    yield row("Weak smooth tuning, rows sorted", partial(smooth_tuning, Design(signal=0.35)), undecided)
    yield row(
        "Weak smooth tuning, run in blocks", partial(smooth_tuning, Design(signal=0.35, numbered=True)), undecided
    )
    yield row(
        "Strong smooth tuning, run in blocks",
        partial(smooth_tuning, Design(signal=1, numbered=True)),
        {"geometry": POWER},
    )
    yield row("Trial-by-trial regressors, autocorrelation 0.9", partial(regressors, 0.9, 0.5), {"prediction": POWER})
    yield row("A code that knows the target within strata", partial(decoding_strata, True, 4), {"decoding": SHOWN})
    yield row(
        "The same, with the target varying in every stratum", partial(decoding_strata, True, 0), {"decoding": POWER}
    )
    yield row(
        "Trained agents against their controls",
        trained_agents,
        dict.fromkeys(("relabelled", "untrained", "stratum only", "control"), POWER),
    )
    for shared, title, bounds in (
        (3, "The reference's factors", (0.95, 1)),
        (1, "One of its three factors", (0.7, 1)),
        (0, "A random code", LEVEL),
    ):
        yield row(title, partial(held_out_factors, shared), {"prediction": bounds, "R squared": SHOWN})


def _recovery() -> Iterator[Situation]:
    required = {"true winner": RECOVERY, "wrong winner": MISTAKE, "reliability": SHOWN}
    for title, arguments in _RECOVERY_DESIGNS.items():
        yield Situation("Model recovery among four related models", title, partial(recovery, *arguments), required, 500)


SITUATIONS = [*_false_yes(), *_ranking(), *_few_courses(), *_numbers(), *_power(), *_recovery(), *over_time()]
