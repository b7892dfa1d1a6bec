"""The logistic fit and the intervals of behaviour."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from benchmarks import behaviour
from benchmarks.calibration.runs import means_of
from repscope.analysis.behaviour import ANIMAL, Performer, curves_of
from repscope.analysis.choices import fit_choices
from repscope.analysis.jackknife import mean_of, proportion
from repscope.errors import InputError


def by_scikit_learn(variable, chose):
    model = LogisticRegression(alpha=1e-12, tol=1e-10, max_iter=1000).fit(variable[:, None], chose)
    return -model.intercept_[0] / model.coef_[0, 0], model.coef_[0, 0]


def test_the_fit_and_its_interval_equal_a_plain_jackknife_of_scikit_learn():
    generator = np.random.default_rng(0)
    variable, session = generator.normal(100, 20, 400), np.arange(400) // 80
    chose = generator.random(400) < expit((105 - variable) / 10)
    fit = fit_choices([*variable, np.inf, np.nan], [*chose, True, False], [*session, 0, 0])
    assert (fit.indifference, fit.slope) == pytest.approx(by_scikit_learn(variable, chose), rel=1e-4)
    points = [by_scikit_learn(variable[session != out], chose[session != out])[0] for out in range(5)]
    interval = stats.t.interval(0.95, 4, fit.indifference, np.sqrt(4 * np.var(points)))
    assert (fit.low, fit.high) == pytest.approx(interval, rel=1e-4) and (fit.trials, fit.over) == (400, "sessions")


@pytest.mark.parametrize(("monkey", "relative_value"), [("G", 1.95), ("J", 1.70)])
def test_the_monkeys_relative_values(real_data, monkey, relative_value):
    columns = ["session", "trial", "offer_a", "offer_b", "chosen"]
    rows = pd.read_parquet(real_data / "ofc-choice/counts.parquet", columns=columns, filters=[("monkey", "=", monkey)])
    trials = rows.drop_duplicates(["session", "trial"])
    with np.errstate(divide="ignore"):
        fit = fit_choices(np.log(trials.offer_b / trials.offer_a), trials.chosen == "B", trials.session)
    assert round(np.exp(fit.indifference), 2) == relative_value and fit.low < fit.indifference < fit.high


def test_data_that_cannot_place_the_point_say_so():
    variable = np.tile([1.0, 2, 4, 5], 20)
    step = fit_choices(variable, variable > 3)
    assert (step.indifference, step.slope) == (3, np.inf) and np.isnan(step.low) and "gap" in step.note
    assert "does not clearly depend" in fit_choices(variable, np.ones(80)).note
    rare = np.repeat([1.0, 2], 100), np.repeat([0, 1, 0, 1], [98, 2, 70, 30])
    assert np.isnan(fit_choices(*rare).indifference) and "range" in fit_choices(*rare).note


@pytest.mark.parametrize("chose", [["A", "B"], [1, 2], [True], [True, np.nan]])
def test_choices_must_be_truth_values(chose):
    with pytest.raises(InputError, match="chose"):
        fit_choices([1, 2], chose)


def test_intervals_of_independent_values_are_the_usual_ones():
    values = np.array([0.3, 1.1, 0.8, 2.0])
    assert mean_of(values)[1:] == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    for hits in (0, 40, 190):
        wilson = stats.binomtest(hits, 200).proportion_ci(method="wilson")
        assert proportion(np.arange(200) < hits, [np.arange(200)])[1:] == pytest.approx(tuple(wilson), abs=0.001)


def test_a_curve_has_a_point_for_each_value_or_bins_of_many():
    trials = pd.DataFrame({"session": "1", "variable": [0, 0, 0, 0, 1, 1, np.inf], "choice": list("AAABBBB")})
    curve = curves_of([Performer(ANIMAL, "ann", trials)], "B")
    assert curve[["variable", "value", "trials"]].to_numpy().tolist() == [[0, 0.25, 4], [1, 1, 2]]
    trials = pd.DataFrame({"session": "1", "variable": np.arange(90.0), "choice": "B"})
    assert curves_of([Performer(ANIMAL, "ann", trials)], "B").variable.tolist() == [4.5 + 10 * i for i in range(9)]


@pytest.mark.parametrize("situation", behaviour.SITUATIONS, ids=lambda situation: situation.title)
def test_a_small_run_of_the_simulation(situation):
    for name, mean in means_of(situation, 6, seed=1).items():
        low, high = situation.required[name]
        assert stats.binom.ppf(0.001, 6, low) <= round(6 * mean) <= stats.binom.isf(0.001, 6, high), name
