"""Degenerate arguments, and the limits on solves, time and memory."""

import numpy as np
import pytest
from scipy.special import rel_entr

import betastar as bs
from betastar._base.native import core
from betastar._base.runtime import default_run
from betastar._engine.encodings import Blend

TALL = np.random.default_rng(0).dirichlet([0.5] * 4, 100)
SMALL = [[9, 1], [5, 5], [1, 9]]


@pytest.mark.parametrize(("table", "alpha"), [(TALL, 1), (TALL[:9], 1), (TALL[:9], 0.5), (TALL[:20], 0)])
@pytest.mark.parametrize(
    "betas",
    [
        [0.2, 0.2, 0.1],
        [0.1, 0.3, 0.2, 0.3, 0.1, 0.2] * 3,
        [0.3, np.nextafter(0.3, 0), np.nextafter(0.3, 1), 0.2],
        [0, 5e-324, 0.25, 0, 1, 1e-300],
    ],
)
def test_repeated_unsorted_and_extreme_betas_each_get_their_optimum(table, alpha, betas):
    curve = bs.frontier(table, betas, alpha=alpha)
    assert curve.beta.tolist() == sorted(betas, reverse=True)
    alone = {beta: bs.solve(table, beta, alpha=alpha).objective for beta in set(betas)}
    assert curve.objective == pytest.approx([alone[beta] for beta in curve.beta], abs=1e-6)


@pytest.mark.parametrize("cell", [0, -1, np.nan, np.inf])
def test_the_core_refuses_an_empty_or_non_finite_state(cell):
    start = {"kind": "softmax", "state": np.full((2, 2), float(cell)), "beta": 0.1, "alpha": 1}
    with pytest.raises(ValueError, match="the state is empty"):
        core.solve(bs.Joint(SMALL)._table, core.Options(), default_run(), beta=0.1, start=start)


@pytest.mark.parametrize("light", [1e-12, 1e-20, 1e-40, 1e-100])
@pytest.mark.parametrize("corner", [[[1]], [[1, 2], [3, 1]]])
def test_a_light_corner_has_a_witness_that_attains_the_threshold(light, corner):
    table = np.full((2 + len(corner),) * 2, light**2)
    table[:2, :2], table[2:, 2:] = [[1, 1], [1, 2]], light * np.array(corner)
    table /= table.sum()
    found = bs.beta_star(table)
    mixed = found.witness @ (table / table.sum(1, keepdims=True))
    ratio = rel_entr(mixed, table.sum(0)).sum() / rel_entr(found.witness, table.sum(1)).sum()
    assert [found.value, ratio] == pytest.approx([1, 1], abs=1e-8)


@pytest.mark.parametrize("alpha", [0.9, 1])
def test_a_resolution_finer_than_the_tolerance_is_met(alpha):
    curve = bs.frontier(SMALL, alpha=alpha, resolution=1e-5, tol=1e-2)
    cost = alpha * curve.rate + (1 - alpha) * curve.entropy
    assert curve.converged
    for beta in np.linspace(0.01, 0.4, 12):
        assert bs.solve(SMALL, beta, alpha=alpha).objective - max(curve.relevance - beta * cost) < 1.1e-5


@pytest.mark.parametrize("alpha", [0.9, 1])
def test_a_grid_that_runs_out_of_points_says_so(alpha, monkeypatch):
    monkeypatch.setattr("betastar._engine.solvers.memory_room", lambda: (1000, "a small machine"))
    with pytest.warns(bs.ConvergenceWarning, match="max_iter"):
        curve = bs.frontier(SMALL, alpha=alpha, resolution=1e-9)
    assert not curve.converged
    assert curve.relevance[-1] == curve.source.mutual_information


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
@pytest.mark.parametrize("goal", [{"beta": 0.1}, {"rate": 1}, {"relevance": 0.2}, {"beta": 0.1, "clusters": 3}])
@pytest.mark.parametrize("table", [TALL, TALL[:12], TALL[:, :2]])
def test_with_no_time_every_solver_stops_and_says_so(table, alpha, goal):
    with pytest.warns(bs.ConvergenceWarning, match="time_limit"):
        found = bs.solve(table, **goal, alpha=alpha, time_limit=1e-9)
    assert found.iterations <= 10
    assert found.clusters <= goal.get("clusters", np.inf)
    assert bs.Joint(found.encoder.T @ table).mutual_information == pytest.approx(found.relevance, abs=1e-9)


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_with_no_time_a_frontier_and_a_threshold_say_so(alpha):
    for betas in (None, [0.1, 0.2]):
        with pytest.warns(bs.ConvergenceWarning, match="time_limit"):
            assert not bs.frontier(TALL, betas, alpha=alpha, time_limit=1e-9).converged
    with pytest.warns(bs.ConvergenceWarning):
        assert not bs.beta_star(TALL, alpha=alpha, starts=10**5, time_limit=1e-9).converged


def test_a_tie_at_an_unfinished_threshold_has_a_gap_that_covers_the_optimum():
    table = np.eye(10) + 0.1
    for goal in ({"rate": 2}, {"beta": bs.Joint(table).mutual_information / np.log2(10)}):
        with pytest.warns(bs.ConvergenceWarning, match="time_limit"):
            found = bs.solve(table, **goal, time_limit=1e-9)
        assert found.objective + found.gap >= bs.solve(table, found.beta).objective > 0.05


def test_too_many_starts_are_refused():
    with pytest.raises(ValueError, match="limit for β\\* is 100,000"):
        bs.beta_star(TALL, starts=10**7, time_limit=1)


def test_the_memory_check_counts_arrays_that_grow_as_the_square_of_the_clusters(monkeypatch):
    monkeypatch.setattr("betastar._base.checks.memory_room", lambda: (100 * 2**20, "a small machine"))
    rows = np.random.default_rng(0).random((4500, 3))
    for call in (lambda: bs.cluster(rows[:, :2], 4000), lambda: bs.solve(rows, 0.01, clusters=4000)):
        with pytest.raises(MemoryError, match="4,000 clusters"):
            call()


@pytest.mark.skipif("sys.platform != 'linux'")
def test_thousands_of_hard_clusters_take_no_array_of_pairs(fresh_process):
    output = fresh_process("""
        import warnings
        import betastar as bs
        from betastar._base.limits import _in_use
        warnings.simplefilter("ignore")
        joint = bs.Joint(np.random.default_rng(0).random((2400, 3)))
        before = _in_use("VmHWM")
        print(bs.cluster(joint, 2000, max_iter=1, threads=1).clusters, (_in_use("VmHWM") - before) >> 20)
    """)
    clusters, mebibytes = map(int, output.split())
    assert clusters == 2000
    assert mebibytes < 16


def test_one_cluster_has_no_transitions():
    assert bs.frontier(SMALL, [0.9, 0.1], clusters=1).transitions() == ()


def test_every_kind_of_encoder_can_start_a_search_in_the_core():
    erasure = bs.Joint(np.column_stack([0.6 * np.eye(4), np.full(4, 0.4)]))
    starts = [bs.solve(erasure, 0).encoding, bs.solve(erasure, 0.9).encoding]
    for start in (*starts, Blend(*starts, 0.3)):
        for alpha in (0, 0.5, 1):
            options = core.Options(alpha=alpha)
            found = core.solve(erasure._table, options, default_run(), beta=0.3, start=start.native(erasure))
            assert found["relevance"] == pytest.approx(0.6 * np.log2(4))
