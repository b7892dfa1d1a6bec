"""Dynamical Similarity Analysis, against a plain computation, the package dsa-metric, and known eigenvalues."""

import json
from itertools import permutations

import numpy as np
import pytest
from scipy.stats import ortho_group

import repscope
from benchmarks.calibration.time_designs import rotating
from benchmarks.dsa import noisy_system, with_dsa_metric
from repscope import InputError, Representations

STARTS = np.exp(2j * np.pi * np.random.default_rng(0).random((4, 2)))


def system(turns, width=6, seed=0, visits=1, noise=0.0):
    generator, conditions = np.random.default_rng(seed), np.tile(np.arange(4), visits)
    x = rotating(turns, STARTS, 12) @ ortho_group.rvs(width, random_state=generator)[:4]
    return Representations(generator.normal(x[conditions], noise), conditions)


def plain_eigenvalues(x, delays, rank):
    stack = np.array([[trial[at : at + delays].ravel() for at in range(len(trial) - delays + 1)] for trial in x])
    white = np.linalg.svd(np.vstack(stack), full_matrices=False)[0][:, :rank].reshape(len(x), -1, rank)
    return np.linalg.eigvals(np.linalg.lstsq(np.vstack(white[:, :-1]), np.vstack(white[:, 1:]))[0])


@pytest.mark.parametrize("shape", [(9, 14, 5), (3, 8, 20)], ids=["tall", "wide"])
def test_it_equals_a_plain_computation(shape):
    systems = [noisy_system(*shape, np.random.default_rng(seed)) for seed in range(2)]
    first, second = (plain_eigenvalues(x, 3, 5) for x in systems)
    expected = min(np.mean(np.abs(first - np.array(order)) ** 2) for order in permutations(second))
    assert repscope.dsa_distances(systems, 3, 5) == pytest.approx(np.array([[0, expected], [expected, 0]]), abs=1e-6)


def test_it_equals_the_package():
    pytest.importorskip("DSA")
    systems = [noisy_system(10, 20, 6, np.random.default_rng(seed)) for seed in range(3)]
    assert repscope.dsa_distances(systems, 3, 6) == pytest.approx(with_dsa_metric(systems, 3, 6), abs=1e-4)
    # Each trial has its mirror image, so that centring changes nothing.
    mirrored = [np.vstack([x, -x]) for x in systems[:2]]
    sides = (Representations(x, np.arange(20)) for x in mirrored)
    answer = repscope.compare(*sides, "geometry", similarity="dsa", dsa_delays=3, dsa_rank=6)["geometry"]
    assert answer.statistic == pytest.approx(with_dsa_metric(mirrored, 3, 6)[0, 1], abs=1e-4)


def test_a_system_matches_its_rotation_whatever_its_scale_and_baseline():
    turned = system((0.4, 0.9), width=9, seed=1)
    answer = repscope.compare(system((0.4, 0.9)), turned.with_x(1e-5 * turned.x + 3), similarity="dsa")["geometry"]
    assert answer.statistic == pytest.approx(0, abs=1e-9) and answer.verdict is None


def test_it_tells_apart_systems_that_no_rdm_can():
    """Two rings of states turn at different speeds, so at each time the conditions are equally far apart in both."""
    starts = np.exp(2j * np.pi * np.arange(6) / 6)[:, None] * np.linspace(1, 2, 6)[:, None]
    slow, fast = (Representations(rotating((turn,), starts, 8), np.arange(6)) for turn in (0.3, 0.8))
    assert repscope.similarity_over_time(slow, {"fast": fast}).table.score.tolist() == pytest.approx([1] * 8)
    distance = repscope.compare(slow, fast, "geometry", similarity="dsa")["geometry"].statistic
    assert distance == pytest.approx(abs(np.exp(0.3j) - np.exp(0.8j)) ** 2, abs=1e-6)


def test_a_ranking_with_seeds_and_controls():
    true, other = ([system(turns, seed=seed) for seed in (1, 2)] for turns in ((0.4, 0.9), (0.1, 0.6)))
    dead = true[0].with_x(0 * true[0].x)
    controls = {"still": Representations(np.eye(4), np.arange(4)), "partial": true[0].take(np.arange(3))}
    reference = system((0.4, 0.9), visits=8, noise=0.2)
    candidates = {"other": other, "true": true, "dead": dead}
    ranking = repscope.rank(reference, candidates, untrained={"true": other}, controls=controls, similarity="dsa")
    assert ranking["winner"] == "true" and ranking["left_out"] == ["dead"] and not ranking["larger_is_closer"]
    best, second, _ = json.loads(json.dumps(ranking))["candidates"]
    verdicts = {name: test["verdict"] for name, test in best["against"].items()}
    assert verdicts == {"relabelled": None, "untrained": True, "still": True, "partial": None}
    assert second["interval"][0] < abs(1 - np.exp(0.3j)) ** 2 < second["interval"][1]
    assert repscope.rank(reference, {"true": true}, similarity="dsa")["winner"] is None


def test_data_without_time_are_skipped_and_bad_settings_refused():
    data = system((0.4, 0.9))
    assert "time axis" in repscope.rank(data.with_x(data.x[:, 0]), {"a": data}, similarity="dsa")["skipped"]
    for options, message in [
        ({"dsa_delays": 12}, "fewer delays"),
        ({"dsa_rank": 0}, "whole"),
        ({"reduce": 2}, "reduce"),
    ]:
        with pytest.raises(InputError, match=message):
            repscope.rank(data, {"a": data}, similarity="dsa", **options)
    with pytest.raises(InputError, match="more than 12 time steps"):
        repscope.dsa_distances([data.x, data.x], 12, 2)
