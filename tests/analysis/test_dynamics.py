"""The analyses over time, against plain loops, SciPy, scikit-learn and values worked by hand."""

import numpy as np
import pytest
from scipy import stats
from sklearn.decomposition import PCA

import repscope
from benchmarks.calibration.designs import as_cells
from benchmarks.calibration.time_designs import ONSET, VARIABLES, Task
from repscope import InputError, Representations
from repscope.analysis.dynamics.clock import fullest_window
from repscope.analysis.dynamics.populations import cohort_of
from repscope.analysis.dynamics.readout import FOLDS, Readout
from repscope.analysis.dynamics.signal import Signal
from repscope.analysis.dynamics.steadying import steadied

LABELS = ["L/0", "L/1", "R/0", "R/1"]
SIDE, SIZE = np.array([-1.0, -1, 1, 1]), np.array([-1.0, 1, -1, 1])


@pytest.fixture
def generator():
    return np.random.default_rng(0)


def noisy(means, generator, visits=12, noise=0.3, **labels):
    codes = generator.permutation(np.repeat(np.arange(len(means)), visits))
    return Representations(generator.normal(means[codes], noise), np.array(LABELS)[codes], **labels)


def test_the_decoder_equals_a_plain_loop(generator):
    """At every pair of times, with unequal counts, and a cell that has fewer trials than there are folds."""
    levels = generator.permutation(np.repeat([0, 1], [13, 4]))
    raw = generator.normal(size=(17, 3, 5)) + levels[:, None, None] * generator.normal(size=(3, 5))
    (population,) = cohort_of(Representations(raw, levels)).populations
    readout = Readout(population, np.arange(2), np.array([[0, 1]]), seed=0)
    x = population.sessions[0].x - population.sessions[0].x.mean(axis=0)
    x, cells = x / x.std(axis=(0, 1)), np.split(readout.parts[0].slots, [13])
    expected = np.zeros((3, 3))
    for trained, tested in np.ndindex(3, 3):
        right = [[], []]
        for fold in range(FOLDS):
            held = [cell[fold % len(cell) :: FOLDS] for cell in cells]
            a, b = (x[np.setdiff1d(cell, out)] for cell, out in zip(cells, held, strict=True))
            axis, middle = (a.mean(0) - b.mean(0))[trained], (a.mean(0) + b.mean(0))[tested] / 2
            noise = [sum(np.cov(s[:, trained, u], s[:, tested, u])[0, 1] for u in range(5)) / len(s) for s in (a, b)]
            for side, sign in enumerate((1, -1)):
                right[side] += list(sign * ((x[held[side], tested] - middle) @ axis + (noise[0] - noise[1]) / 2) > 0)
        expected[trained, tested] = (np.mean(right[0]) + np.mean(right[1])) / 2
    assert readout.across_times() == pytest.approx(expected)
    assert readout.over_time()[0] == pytest.approx(expected.diagonal())


def test_decoding_finds_the_onset_and_not_a_correlated_variable(generator):
    found = repscope.decoding_over_time(Task().record(generator, side=0, size=1), VARIABLES, permutations=199)
    table = found.table.set_index("variable")
    assert table.verdict["size"].tolist() == [False] * ONSET + [True] * ONSET
    assert not table.verdict["side"].any() and table.accuracy["side"].mean() == pytest.approx(0.5, abs=0.06)
    across = found.across_times.query("variable == 'size'")
    assert across.query("trained == tested").accuracy.tolist() == pytest.approx(table.accuracy["size"].tolist())


def test_what_a_session_lacks_gives_no_label_away(generator):
    """Each session has a large baseline, and so would be known by its units alone."""
    data = Task((12,) * 6, units=60, sessions=20, lacking=3).sample(np.full((6, 4, 60), 50.0), generator)
    table = repscope.decoding_over_time(data, VARIABLES, permutations=19).table
    assert table.accuracy.mean() == pytest.approx(0.5, abs=0.05)


def test_blocked_trials_get_no_verdict_and_sorted_ones_with_trial_numbers_do(generator):
    data = noisy(np.outer(SIDE, [1, 1]), generator, visit=np.arange(48))
    numbered = data.take(np.argsort(data.condition, kind="stable"))
    assert repscope.decoding_over_time(numbered, VARIABLES, permutations=39).table.verdict[0]
    blocked = Representations(numbered.x, numbered.condition)
    found, units = repscope.decoding_over_time(blocked, VARIABLES), repscope.tuning(blocked, VARIABLES).units
    assert found.table.verdict.isna().all() and units.tuned.isna().all() and "trial numbers" in found.notes[-1]


@pytest.mark.parametrize(("code", "unseen"), [(SIDE, 1), (SIDE * SIZE, 0)])
def test_generalisation_of_one_axis_and_of_one_that_flips(generator, code, unseen):
    table = repscope.cross_condition_generalisation(noisy(np.outer(code, [1, 1, 1]), generator), VARIABLES).table
    row = table.set_index(["variable", "context"]).loc["side", "unseen"]
    assert row.accuracy == unseen
    assert [row.low, row.high] == pytest.approx(stats.binomtest(48 * unseen, 48).proportion_ci())


def test_variance_shares_worked_by_hand():
    """A unit for each of four terms, with variances of 9, 4, 1 and 2."""
    time, x = np.array([-1.0, 1]), np.zeros((4, 2, 4))
    x[..., 0], x[..., 1], x[..., 2] = 3 * time, 2 * SIDE[:, None], (SIDE * SIZE)[:, None]
    x[..., 3] = np.sqrt(2) * np.outer(SIZE, time)
    shares = repscope.variance_shares(Representations(x + 100, LABELS), VARIABLES).table.set_index("term").share
    expected = dict.fromkeys(["size", "side x time", "side x size x time"], 0)
    expected |= {"time": 9 / 16, "side": 4 / 16, "side x size": 1 / 16, "size x time": 2 / 16}
    assert shares.to_dict() == pytest.approx(expected)


def test_what_two_variables_both_explain_is_shared():
    """Of 0, 0, 3 the sum of squares is 6. The size alone explains 1.5, and so the side has 4.5 to itself."""
    data = Representations([[0], [0], [3]], ["L/0", "L/1", "R/1"])
    shares = repscope.variance_shares(data, VARIABLES).table.set_index("term").share
    assert shares.to_dict() == pytest.approx({"side": 0.75, "size": 0, "shared": 0.25})


def test_distances_equal_products_of_different_trials(generator):
    data = Task((5, 3, 4, 6), units=8, sessions=4, lacking=1).record(generator, 1, 1)[0]
    products = Signal.of(cohort_of(data).populations[0]).products()
    first, second, squares = data.x[data.condition == "L/0", 1], data.x[data.condition == "R/1", 4], []
    for a, b in zip(first.T, second.T, strict=True):
        if len(a := a[~np.isnan(a)]) and len(b := b[~np.isnan(b)]):
            lengths = [(side.sum() ** 2 - side @ side) / (len(side) * (len(side) - 1)) for side in (a, b)]
            squares.append(sum(lengths) - 2 * a.mean() * b.mean())
    assert products[1, 1] + products[22, 22] - 2 * products[1, 22] == pytest.approx(np.mean(squares))


def test_noise_adds_no_dimension(generator):
    means = np.outer(SIDE, generator.normal(size=80)) + np.outer(SIZE, generator.normal(size=80))
    variances = PCA().fit(means).explained_variance_
    truth = variances.sum() ** 2 / (variances**2).sum()
    assert repscope.dimensionality(Representations(means, LABELS)).table.dimensions.item() == pytest.approx(truth)
    # The plain ratio of these means is near 2.8.
    assert repscope.dimensionality(noisy(means, generator, 16, 5)).table.dimensions.item() == pytest.approx(truth, 0.15)


def test_trajectories_without_noise_are_those_of_scikit_learn(generator):
    means = generator.normal(size=(4, 5, 7))
    found, pca = repscope.trajectories(Representations(means, LABELS)), PCA(3)
    expected = pca.fit_transform(means.reshape(20, 7))
    assert np.abs(found.table.score.to_numpy()) == pytest.approx(np.abs(expected).ravel())
    assert found.components.share.tolist() == pytest.approx(pca.explained_variance_ratio_)


def test_tuning_is_an_analysis_of_variance(generator):
    levels = generator.permutation(np.repeat([0, 1, 2], [9, 14, 20]))
    x = np.column_stack([generator.normal(2 * levels), generator.normal(size=43), np.full(43, 0.1)])
    found = repscope.tuning(Representations(x, levels), permutations=199)
    f = stats.f_oneway(*(x[levels == level, :2] for level in range(3))).statistic
    assert found.units.share.tolist() == pytest.approx([*((f - 1) / (f + 40 / 2)), 0])
    assert found.units.tuned.tolist() == [True, False, False] and found.units.p_value[0] == 1 / 200
    curve = found.curves.query("unit == '1' and condition == '2'")
    assert [*curve.low, *curve.high] == pytest.approx(stats.ttest_1samp(x[levels == 2, 1], 0).confidence_interval())


def test_similarity_in_a_bin_is_the_ranking_of_that_bin(generator):
    code, conditions = generator.normal(size=(8, 3)), np.tile(np.arange(8), 10)
    x = generator.normal(size=(80, 3, 20))
    x[:, 1:] += (code @ generator.normal(size=(3, 20)))[conditions, None]
    model = {"code": Representations(code, np.arange(8))}
    table = repscope.similarity_over_time(Representations(x, conditions, time=[0, 0.1, 0.2]), model).table
    assert table.verdict.tolist() == [False, True, True] and table.time.tolist() == [0, 0.1, 0.2]
    (alone,) = repscope.rank(Representations(x[:, 2], conditions), model)["candidates"]
    assert table.loc[2, ["score", "low", "high"]].tolist() == pytest.approx([alone["score"], *alone["interval"]])


def test_each_animal_weighs_equally_whatever_its_scale(generator):
    animals = Task(animals=3).record(generator, 1, 1)
    alone = [repscope.variance_shares(one, VARIABLES).table.share[1] for one in animals]
    animals[0] = animals[0].with_x(animals[0].x * 1e-6)
    row = repscope.variance_shares(animals, VARIABLES).table.iloc[1]
    assert [row.low, row.high] == pytest.approx(stats.ttest_1samp(alone, 0).confidence_interval())
    assert row.over == "subjects"


def test_steps_named_as_conditions_are_a_time_axis(generator):
    (data,) = Task().record(generator, 1, 1)
    by_axis, by_name = (repscope.variance_shares(form, VARIABLES).table for form in (data, as_cells(data)))
    assert by_name.share.tolist() == pytest.approx(by_axis.share.tolist())


def test_trials_of_different_lengths_keep_the_fullest_window(generator):
    assert fullest_window(np.array([[1, 1, 1, 1], [0, 1, 1, 0], [0, 1, 1, 1]], bool)) == slice(1, 3)
    (data,) = Task().record(generator, 1, 1)
    data.x[::2, -1] = np.nan
    found = repscope.trajectories(data)
    assert found.table.time.max() == 4 and "Trials differ in length" in found.notes[0]


def test_the_target_and_stratum_are_the_variables_by_default(generator):
    data = noisy(np.outer(SIDE, [1, 1]), generator)
    side, size = np.array([label.split("/") for label in data.condition]).T
    table = repscope.variance_shares(Representations(data.x, data.condition, size, target=side)).table
    assert table.term.tolist() == ["target", "stratum", "target x stratum"] and table.share[0] > 0.95


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: repscope.tuning(data, ["a", "b", "c"]), "needs 3 parts"),
        (lambda data: repscope.tuning(data, ["time", "b"]), "different names"),
        (lambda data: repscope.tuning(data, permutations=0), "whole number"),
        (lambda data: repscope.tuning(Representations(data.x)), "needs conditions"),
        (lambda data: repscope.tuning(data.x), "must be Representations"),
        (lambda data: repscope.dimensionality(repscope.Rdm(1 - np.eye(3))), "is an RDM"),
        (lambda data: repscope.variance_shares(data), "beyond their noise"),
        (lambda data: repscope.trajectories(data.with_x(0 * data.x + 0.1)), "beyond their noise"),
        (lambda data: repscope.cross_condition_generalisation(data), "two task variables"),
        (lambda data: repscope.decoding_over_time(data.take(np.arange(2))), "3 or more trials"),
        (lambda data: repscope.similarity_over_time(data, {"a": data}), "time axis"),
        (lambda data: repscope.similarity_over_time(data, data), "by name"),
    ],
)
def test_bad_input(generator, call, message):
    with pytest.raises(InputError, match=message):
        call(noisy(np.zeros((4, 6)), generator))


def test_drift_in_balanced_rounds_is_not_taken_from_the_means(generator):
    task = Task((40,) * 4, units=100, drift=1.5, in_rounds=True)
    data = task.record(generator, 0, 0.5)
    shares = repscope.variance_shares(data, VARIABLES)
    assert abs(shares.table.set_index("term").share["side"]) < 0.015 and "evened out" in shares.notes[0]
    table = repscope.decoding_over_time(data, VARIABLES, permutations=19).table
    assert table.null_mean[table.variable == "side"].mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("task", [Task((20,) * 4, in_rounds=True), Task((20,) * 4, drift=1, block=6)])
def test_trials_without_drift_or_in_blocks_are_left_as_they_are(generator, task):
    cohort = cohort_of(task.record(generator, 0.5, 0.5), VARIABLES)
    assert steadied(cohort).populations[0] is cohort.populations[0]


def test_a_faint_drift_costs_a_strong_signal_nothing(generator):
    task = Task((20,) * 4, drift=1)
    cohort = cohort_of(task.record(generator, 100, 100), VARIABLES)
    (before,), (after,) = (one.populations[0].sessions for one in (cohort, steadied(cohort)))
    assert 0 < (after.x - before.x).std() < 0.01 * before.x.std()


def test_the_decoders_filter_is_the_same_under_other_labels(generator):
    (data,) = Task((20,) * 4, drift=1, in_rounds=True).record(generator, 0, 0)
    other = Representations(data.x, data.condition[::-1], visit=data.visit)
    sessions = [steadied(cohort_of(one), blind=True).populations[0].sessions[0] for one in (data, other)]
    first, second = (session.x[session.places.argsort()] for session in sessions)
    assert first == pytest.approx(second) and not np.allclose(first, data.x)
