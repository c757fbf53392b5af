"""β* on tables whose best witness is one of many, hidden, or slow to reach, and the evidence that a search reports."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import eigh_tridiagonal

import betastar as bs
import families
import oracles
import tables


def checked(table, **options):
    found = bs.beta_star(table, **options)
    assert found.converged
    assert oracles.witness_ratio(table, found.witness) == pytest.approx(found.value, abs=5e-9)
    return found


@pytest.mark.parametrize(("graph", "least"), [(0, 0.876947), (3, 0.882282), (5, 0.877967), (6, 0.878184)])
def test_every_seed_finds_the_best_short_cycle_of_a_random_graph(graph, least):
    table = tables.expander(graph)
    first, second = checked(table), checked(table, seed=1 + graph)
    assert first.value >= least
    assert second.value == pytest.approx(first.value, abs=1e-8)
    assert first.local_starts == 5000
    assert first.peaks > 5


@pytest.mark.parametrize("shape", [(3, 3), (6, 4), (5, 13), (21, 10), (62, 64), (128, 32)])
def test_the_ascent_for_small_tables_reaches_the_peaks_of_the_full_one(shape):
    rng = np.random.default_rng(shape)
    weak = rng.poisson(1e4 * np.outer(rng.gamma(2, size=shape[0]), rng.gamma(2, size=shape[1])))
    for table in (
        weak,
        rng.integers(1, 100, shape),
        rng.gamma(0.3, size=shape),
        rng.poisson(0.9, shape) + np.eye(*shape),
    ):
        found = checked(table, certify=False)
        # A budget of so few steps is left to the full ascent.
        assert found.value == pytest.approx(checked(table, certify=False, max_iter=200).value, rel=1e-9)
        assert found.hits <= found.starts


def test_rows_that_tie_are_all_tried():
    assert bs.beta_star(tables.expander(0, 20_000)).local_starts == 20_000


def test_a_dense_table_is_searched_through_its_high_cells():
    edges = tables.expander(1, 600).toarray()
    sharp = checked(edges)
    for table in (edges + 1e-9, bs.Joint(edges).smoothed(1e-6)):
        found = bs.beta_star(table)
        assert found.local_starts == 600
        assert found.value == pytest.approx(sharp.value, abs=1e-5)


@pytest.mark.parametrize("method", ["auto", "brent"])
def test_a_light_hidden_community_is_found(method):
    found = checked(tables.hidden_community(), method=method)
    assert found.value >= 0.711923
    assert set(found.split_rows) == set(range(1000, 1050))


def test_solve_is_informative_where_only_the_hidden_community_pays():
    assert bs.solve(tables.hidden_community(), 0.668).objective >= 4.0e-4


def test_a_frontier_finds_the_hidden_community_too():
    assert bs.frontier(tables.hidden_community(), [0.668, 0.69, 0.72]).objective.max() >= 4.0e-4


@pytest.mark.parametrize(("number", "share", "least"), [(1, 0.9, 0.1649387), (20, 0.85, 0.1155405)])
def test_solve_finds_groups_that_no_one_row_leads_to(number, share, least):
    table = families.draw("regular_graph", number, (100, 200))
    assert bs.solve(table, share * bs.beta_star(table).value).objective >= least - 1e-7


@pytest.mark.parametrize(("number", "least"), [(203, 0.629116), (209, 0.582644)])
def test_a_light_group_is_found_below_the_leading_correlations(number, least):
    assert checked(families.draw("buried_group", number, (500, 1000))).value >= least


@pytest.mark.parametrize("rows", [1000, 3000, 20_000])
def test_a_band_has_the_correlation_of_its_slowest_mode(rows):
    sums = np.r_[2, np.full(rows - 2, 3), 2]
    correlation = eigh_tridiagonal(1 / sums, (sums[1:] * sums[:-1]) ** -0.5, True, "i", (rows - 2, rows - 2))[0]
    found = checked(tables.band(rows))
    assert 1 - found.max_correlation_sq == pytest.approx(1 - correlation**2, rel=1e-5)
    assert 1 - found.value == pytest.approx(1 - correlation**2, rel=1e-5)


@pytest.mark.parametrize("family", ["uneven_band", "tree", "grid", "nearest_neighbours", "chain_of_clumps"])
def test_slowly_mixing_tables_converge_and_keep_their_value_when_relabelled(family):
    table = sp.csr_array(families.draw(family, 0, (900, 1200)))
    found, rng = checked(table), np.random.default_rng(0)
    assert found.max_correlation_sq == pytest.approx(oracles.max_correlation_sq(table.toarray()), abs=1e-11)
    shuffled = table[rng.permutation(table.shape[0])][:, rng.permutation(table.shape[1])]
    assert checked(shuffled, seed=1).value == pytest.approx(found.value, abs=1e-9)


@pytest.mark.parametrize("number", [1005, 1013, 1099, 1247, 1356, 1453])
def test_small_tables_that_are_all_but_disconnected_converge(number):
    table = families.draw("blurred_points", number, (6, 120))
    assert checked(table).value == pytest.approx(checked(table, starts=256, seed=1).value, abs=1e-9)


def test_effort_follows_the_peaks_seen():
    smooth, rugged = bs.beta_star(oracles.product(*[oracles.symmetric(0.1)] * 4)), bs.beta_star(tables.expander(0, 100))
    assert (smooth.starts, smooth.peaks) == (32, 1)
    assert smooth.hits > 16
    assert rugged.starts > 32
    assert rugged.peaks > 1
    assert 1 <= rugged.hits < rugged.starts / 2
    assert bs.beta_star(tables.expander(0, 100), starts=40).starts == 40


def test_seeds_are_different_searches():
    table = tables.expander(0, 300)
    with pytest.warns(bs.ConvergenceWarning):
        values = {bs.beta_star(table, max_iter=1, seed=seed).value for seed in range(4)}
    assert len(values) == 4


def test_no_search_reports_no_evidence():
    found = bs.beta_star(np.eye(3))
    assert (found.starts, found.local_starts, found.peaks, found.hits) == (0, 0, 0, 0)
