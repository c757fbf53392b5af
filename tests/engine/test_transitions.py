"""Transitions, located from the conditions that define them."""

import pickle
from functools import reduce

import numpy as np
import pytest

import betastar as bs
import oracles


def gaussian_grid(points, correlation=0.8):
    x = np.linspace(-4, 4, points)[:, None]
    return np.exp(-(x**2 - 2 * correlation * x * x.T + x.T**2) / (2 * (1 - correlation**2)))


def lazy_cycle(nodes):
    step = np.roll(np.eye(nodes), 1, axis=0)
    return 2 * np.eye(nodes) + step + step.T


def test_a_faint_split_is_found_at_one_beta_whatever_the_seed_and_tolerance():
    options = [{"seed": 0}, {"seed": 1, "tol": 1e-5}, {"seed": 2, "tol": 1e-10}]
    found = [bs.frontier(gaussian_grid(12), **each).transitions() for each in options]
    for other in found[1:]:
        assert [entry[1:] for entry in other] == [entry[1:] for entry in found[0]]
        np.testing.assert_allclose([entry.beta for entry in other], [entry.beta for entry in found[0]], rtol=1e-4)
    assert [entry.beta for entry in found[0] if entry[1:] == (4, 5)] == [pytest.approx(0.54325, rel=1e-4)]


@pytest.mark.parametrize("seed", range(4))
def test_each_factor_of_a_product_is_one_event_at_its_own_threshold(seed):
    rng = np.random.default_rng(seed)
    factors = [rng.gamma(1, size=(2, 2)) + 3 * np.eye(2) for _ in range(3)]
    found = bs.frontier(reduce(np.kron, factors), seed=seed).transitions()
    assert [entry[1:] for entry in found] == [(1, 2), (2, 4), (4, 8)]
    thresholds = sorted((bs.beta_star(factor).value for factor in factors), reverse=True)
    np.testing.assert_allclose([entry.beta for entry in found], thresholds, rtol=1e-4)
    assert all(entry.unique for entry in found)


def test_a_fine_precision_is_met():
    table = oracles.product(oracles.symmetric(0.05), oracles.symmetric(0.2))
    assert bs.frontier(table).transitions(1e-6)[1].beta == pytest.approx(0.36, rel=1e-6)


@pytest.mark.parametrize(("clusters", "expected"), [(1, []), (3, [(1, 2)]), (4, [(1, 2), (2, 4)])])
def test_transitions_stop_at_the_limit_on_clusters(clusters, expected):
    table = oracles.product(*map(oracles.symmetric, (0.02, 0.1, 0.25)))
    assert [entry[1:] for entry in bs.frontier(table, clusters=clusters).transitions()] == expected


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("nodes", [12, 14])
def test_a_symmetry_that_leaves_many_optima_is_reported(nodes, seed):
    table = lazy_cycle(nodes)
    first = bs.frontier(table, [1, 0.98 * bs.beta_star(table).value], seed=seed).transitions()[0]
    assert not first.unique
    assert "unique=False" in repr(first)
    assert not pickle.loads(pickle.dumps(first)).unique


def test_a_frontier_along_a_continuum_is_as_good_as_single_solves():
    table = lazy_cycle(100)
    curve = bs.frontier(table, bs.beta_star(table).value * np.array([0.99, 0.9, 0.75, 0.5, 0.25]))
    for point in curve:
        assert point.objective >= bs.solve(table, point.beta).objective - 1e-7
