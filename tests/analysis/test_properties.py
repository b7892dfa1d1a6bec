import itertools
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import pearsonr, spearmanr
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from repscope.analysis import InputError, Representations, measure, properties
from repscope.analysis.intervals import grouped_spearman, interquartile_mean
from repscope.analysis.measurement import NEEDS
from repscope.analysis.properties import pairs

norm = np.linalg.norm


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, request):
    if "memory" not in request.node.name:
        monkeypatch.setattr(pairs, "BLOCK", 7)


def cosine(a, b):
    return a @ b / (norm(a) * norm(b)) if a.any() and b.any() else 0


def test_hand_worked_cases():
    x = np.array([[1.0, 0], [0, 2], [3, 4], [0, 0]])
    assert properties.orthogonality(x) == pytest.approx(1 - (0.6 + 0.8) / 6)
    assert properties.decorrelation(np.array([[1.0, 1, 7], [2, 3, 7], [3, 2, 7]])) == pytest.approx(0.5)
    line = np.array([[0.0], [1], [3]])  # distances 1, 3 and 2, so a random state is 12 / 9 away
    assert properties.dynamics_awareness(line, line + 1) == pytest.approx(0.25)
    values = np.array([[0.0, 0], [2, -1], [1, 3]])  # value distances 2, 3 and 4
    assert properties.lipschitz_and_specialization(line, values) == pytest.approx((2, 0.5))
    assert measure(line, values=values, largest_lipschitz=8).scores["complexity_reduction"] == pytest.approx(0.75)
    assert properties.linear_probing(line, 2 * line + 1, line[:2], np.array([[1.0], [1]])) == pytest.approx(0.5)
    assert properties.linear_probing(line, np.array([0, 0, 1]), line, np.array([0, 1, 1]), True) == pytest.approx(2 / 3)
    # With Q = 0 the gradients are reward x (feature, 1): (1, 1), (0, -1) and (-1, 1). Two pairs are at 135 degrees.
    steps = properties.Transitions(
        np.array([[1.0], [0], [-1]]), np.zeros(3, int), np.array([1, -1, 1]), line, np.zeros(3)
    )
    assert properties.non_interference(steps, [(np.zeros((1, 1)), np.zeros(1))]) == pytest.approx(1 - 2**0.5 / 3)


@given(st.integers(4, 30), st.integers(2, 12))
def test_pairwise_properties_equal_plain_loops(rows, units):
    generator = np.random.default_rng(rows * units)
    x, following, values = (generator.normal(5, 1, shape) for shape in ((rows, units), (rows, units), (rows, 3)))
    x[1], x[3] = x[0], x[2] + 1e-9  # an equal pair is skipped, and a close one sets the Lipschitz constant
    every = list(itertools.combinations(range(rows), 2))
    apart, differ = np.array([(norm(x[i] - x[j]), np.abs(values[i] - values[j]).max()) for i, j in every]).T
    lipschitz, specialization = properties.lipschitz_and_specialization(x, values)
    assert lipschitz == pytest.approx((differ[1:] / apart[1:]).max(), rel=1e-5)
    assert specialization == pytest.approx(pearsonr(apart, differ).statistic)
    gaps = np.array([abs(values[i].max() - values[j].max()) for i, j in every])
    later = measure(x, values=values, definitions="follow-up").scores
    assert later["lipschitz"] == pytest.approx((differ[1:] / apart[1:]).mean(), rel=1e-5)
    ratios = (gaps / gaps.max())[1:] / (apart / apart.max())[1:]
    assert later["diversity"] == pytest.approx(1 - np.minimum(ratios, 1).mean())
    assert properties.orthogonality(x) == pytest.approx(1 - np.mean([abs(cosine(x[i], x[j])) for i, j in every]))
    correlations = [abs(pearsonr(a, b).statistic) for a, b in itertools.combinations(x.T, 2)]
    assert properties.decorrelation(x) == pytest.approx(1 - np.mean(correlations), abs=1e-9)
    to_random, to_next = sum(np.mean([norm(a - b) for b in x]) for a in x), sum(map(norm, x - following))
    assert properties.dynamics_awareness(x, following) == pytest.approx((to_random - to_next) / to_random)


def test_non_interference_equals_a_gradient_per_sample():
    generator = np.random.default_rng(0)
    head = [
        (weight, generator.normal(size=len(bias))) for weight, bias in properties.fresh_head((5, 8, 6, 4), generator)
    ]
    x, following = generator.normal(size=(2, 25, 5))
    steps = properties.Transitions(
        x, generator.integers(4, size=25), generator.normal(size=25), following, np.arange(25) % 2 * 0.9
    )
    weights = [torch.tensor(own, requires_grad=True) for layer in head for own in layer]

    def q(row):
        w0, b0, w1, b1, w2, b2 = weights
        return ((torch.tensor(row) @ w0 + b0).relu() @ w1 + b1).relu() @ w2 + b2

    gradients = []
    for state, action, reward, after, discount in zip(*steps, strict=True):
        loss = 0.5 * (reward + discount * q(after).max().item() - q(state)[action]) ** 2
        gradients.append(torch.cat([own.flatten() for own in torch.autograd.grad(loss, weights)]).numpy())
    expected = 1 - np.mean([max(0, -cosine(a, b)) for a, b in itertools.combinations(gradients, 2)])
    assert properties.non_interference(steps, head) == pytest.approx(expected) and expected < 0.97


def test_probing_equals_scikit_learn():
    generator = np.random.default_rng(1)
    x = generator.normal(size=(80, 6))
    y = x @ generator.normal(size=(6, 2)) + generator.normal(3, 1, (80, 2))
    errors = np.abs(LinearRegression().fit(x[:50], y[:50]).predict(x[50:]) - y[50:]) / (np.abs(y[50:]) + 1)
    assert properties.linear_probing(x[:50], y[:50], x[50:], y[50:]) == pytest.approx(1 - errors.mean())


def test_measure_gives_what_it_can_and_names_the_rest():
    generator = np.random.default_rng(2)
    x, following = generator.normal(size=(2, 40, 5))
    bare = measure(x).to_dict()
    assert bare["orthogonality"] == pytest.approx(properties.orthogonality(x)) and bare["diversity"] is None
    assert len(bare["needs"]) == 5 and "next_features" in bare["needs"]["dynamics_awareness"]
    steps = {"next_features": following, "actions": np.arange(40) % 3, "rewards": x[:, 0]}
    head, extra = properties.fresh_head((5, 8, 3), generator), {"sparsity": lambda own: (own <= 0).mean()}
    full = measure(x, **steps, head=head, targets={"y": x[:, 1]}, largest_lipschitz=50, extra=extra).to_dict()
    assert full["needs"] == {} and None not in full.values()
    assert full["linear_probing"] == pytest.approx(1) and full["sparsity"] == (x <= 0).mean()
    assert measure(np.ones((5, 3)), values=x[:5]).to_dict()["diversity"] is None
    with pytest.raises(InputError, match="values has 3 rows"):
        measure(x, values=x[:3])


@pytest.mark.parametrize("level", [0, 3])
def test_constant_features_earn_no_score(level):
    x, generator = np.full((40, 5), float(level)), np.random.default_rng(0)
    steps = {"next_features": x, "actions": np.zeros(40), "rewards": np.ones(40), "values": generator.random((40, 2))}
    targets = {"targets": {"y": generator.normal(20, 1, 40)}, "class_targets": {"side": np.arange(40) < 3}}
    found = measure(x, **steps, **targets, largest_lipschitz=1).to_dict()
    assert found["orthogonality"] == (pytest.approx(0, abs=1e-12) if level else None)
    assert set(found["needs"]) | {"orthogonality"} == set(NEEDS) and all(found[name] is None for name in found["needs"])
    assert found["probe_baseline_y"] > 0.9 and "Every feature is constant" in found["notes"][0]


def test_scores_that_are_high_for_a_poor_reason_are_flagged():
    generator = np.random.default_rng(0)
    x = generator.random((60, 8)) * (np.arange(60) < 40)[:, None]
    found = measure(x, targets={"y": generator.normal(20, 1, 60)}, values=np.ones(60), largest_lipschitz=1)
    assert found["linear_probing"] > 0.9 and found["probe_r_squared_y"] < 0
    for flag, note in zip(("20 of 60 rows are all zero", "flat", "than its baseline"), found.notes, strict=True):
        assert flag in note


def test_a_probes_baseline_and_r_squared_equal_scikit_learn():
    generator = np.random.default_rng(1)
    x = generator.normal(size=(80, 6))
    y = x @ generator.normal(size=(6, 2)) + generator.normal(3, 2, (80, 2))
    found = properties.probe(x[:50], y[:50], x[50:], y[50:])
    fitted, blind = (model.fit(x[:50], y[:50]).predict(x[50:]) for model in (LinearRegression(), DummyRegressor()))
    assert found.r_squared == pytest.approx(r2_score(y[50:], fitted, multioutput="variance_weighted"))
    assert found.baseline == pytest.approx(1 - np.mean(np.abs(blind - y[50:]) / (np.abs(y[50:]) + 1)))
    side = y[:, 0] > 1
    expected = DummyClassifier().fit(x[:50], side[:50]).score(x[50:], side[50:])
    assert properties.probe(x[:50], side[:50], x[50:], side[50:], True).baseline == pytest.approx(expected)


@given(st.permutations(range(6)), st.booleans())
def test_the_order_of_the_columns_changes_nothing(order, binary):
    generator = np.random.default_rng(5)
    x, following = generator.normal(size=(2, 30, 6)) > 0 if binary else generator.normal(size=(2, 30, 6))
    rest = {"actions": np.arange(30) % 3, "rewards": generator.normal(size=30), "targets": {"y": np.arange(30)}}
    shuffled = measure(x[:, order], next_features=following[:, order], **rest)
    assert shuffled.scores == pytest.approx(measure(x, next_features=following, **rest).scores)


def test_a_dead_seed_is_left_out_of_the_mean_and_named():
    x = np.random.default_rng(6).random((12, 3))
    found = measure(Representations(np.hstack([x, 0 * x]), np.arange(12), seed=[4, 4, 4, 7, 7, 7]))
    assert found["orthogonality"] == pytest.approx(measure(x)["orthogonality"]) and "orthogonality" not in found.needs
    assert found.by_seed["7"]["orthogonality"] is None and "undefined: 7" in found.notes[1]


def test_memory_for_ten_thousand_rows_of_512_features():
    x = np.random.default_rng(3).normal(size=(10_000, 512)).astype(np.float32)
    tracemalloc.start()
    found = measure(
        x, next_features=np.roll(x, 1, axis=0), values=x[:, :4], actions=np.arange(10_000) % 4, rewards=x[:, 0]
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500e6 and found["orthogonality"] == pytest.approx(1 - np.sqrt(2 / np.pi / 512), abs=1e-3)


def test_interquartile_mean_by_hand():
    estimate = interquartile_mean(np.array([0, 1, 2, 3, 4, 7, 50, 100.0]), 500, np.random.default_rng(0))
    assert estimate.value == 4 and estimate.low < 4 < estimate.high


def test_the_correlations_interval_respects_the_groups():
    generator, groups, covered = np.random.default_rng(4), np.repeat(np.arange(8), 20), []
    for _ in range(60):  # eight variants whose property and score are unrelated
        x, y = (generator.normal(size=8)[groups] + generator.normal(0, 0.1, 160) for _ in range(2))
        estimate = grouped_spearman(x, y, groups, 200, generator)
        covered.append((estimate.low < 0 < estimate.high, spearmanr(x, y).pvalue > 0.05))
    assert estimate.value == pytest.approx(spearmanr(x, y).statistic)
    grouped, naive = np.mean(covered, axis=0)
    assert grouped >= 0.85 and naive < 0.6


def test_sparsity_dormant_units_and_effective_rank_by_hand():
    x = np.array([[3, 0, 0.001, 5], [-3, 0, 0, 5], [0, 1, -0.001, 5], [0, -1, 0, 5]])
    assert (properties.sparsity(x), properties.dormant_units(x)) == (6 / 16, 1 / 4)
    # Without its third unit, the centred singular values are 3 : 1.
    assert properties.effective_rank(x[:, [0, 1, 3]]) == pytest.approx(0.75**-0.75 * 0.25**-0.25)
    assert np.isnan(properties.effective_rank(x[:, 3:])) and properties.dormant_units(0 * x) == 1
