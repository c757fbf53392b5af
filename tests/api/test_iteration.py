"""The plain iteration against the NumPy baseline, and against an exact update where there are zeros."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import betastar as bs
import numpy_ib
import oracles

# Rows, columns and clusters: either side of the vector widths, the tiles and the blocks of rows.
SHAPES = [
    (1, 1, 1), (1, 5, 3), (5, 1, 2), (2, 2, 2), (3, 7, 1), (7, 3, 9), (17, 33, 5), (64, 16, 16), (95, 9, 31),
    (97, 129, 33), (193, 2, 65), (13, 1031, 7), (1001, 5, 17), (259, 257, 128), (5003, 19, 25), (67, 2053, 41),
]  # fmt: skip


def problem(rows, columns, clusters, density):
    rng = np.random.default_rng([rows, columns, clusters])
    table = rng.gamma(0.5, size=(rows, columns)) * (rng.random((rows, columns)) < density)
    cells = np.arange(max(rows, columns))
    table[cells % rows, cells % columns] += 0.5
    return table, rng.dirichlet(np.ones(clusters), rows)


@pytest.mark.parametrize(("form", "density"), [(np.array, 1), (np.array, 0.3), (sp.csr_array, 0.05)])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_agrees_with_the_baseline_from_positive_starts(shape, form, density):
    table, start = problem(*shape, density)
    for beta, iterations in ((0.3, 1), (0.3, 8), (0.9, 3), (0.05, 3)):
        found = bs.blahut_arimoto(form(table), beta, start, iterations)
        expected = numpy_ib.iterate(numpy_ib.Problem(table), beta, start, iterations)
        np.testing.assert_allclose(found.encoder, expected, rtol=0, atol=1e-9)
        assert found.iterations == iterations
    oracles.assert_consistent(table, found)


@pytest.mark.parametrize("clusters", [3, 130])  # the wider state takes the rows in two runs
def test_a_table_with_short_columns_agrees_with_the_baseline(clusters):
    table, start = problem(9001, 601, clusters, 0.006)
    found = bs.blahut_arimoto(sp.csr_array(table), 0.3, start, 2)
    expected = numpy_ib.iterate(numpy_ib.Problem(sp.csr_array(table)), 0.3, start, 2)
    np.testing.assert_allclose(found.encoder, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("beta", [0.05, 0.5, 1])
@pytest.mark.parametrize("shape", [(2, 2, 2), (9, 7, 4), (30, 41, 11), (101, 60, 35)], ids=str)
def test_agrees_with_the_exact_update_where_there_are_zeros(shape, beta, form):
    table, start = problem(*shape, 0.1)
    # A faint cell is enough to keep a row out of a cluster that lacks its column.
    table[0, table[0] == 0] = 1e-12
    expected = start = np.eye(shape[2] + 1)[start.argmax(axis=1)]  # the last cluster is unused
    for iterations in (1, 2, 3):
        expected = oracles.exact_update(table, expected, beta)
        found = bs.blahut_arimoto(form(table), beta, start, iterations)
        np.testing.assert_allclose(found.encoder, expected, rtol=0, atol=1e-9)
        assert not found.encoder[:, -1].any()
        assert np.isfinite(found.decoder).all()
        oracles.assert_consistent(table, found)


def test_equal_rows_may_start_differently():
    table, start = problem(12, 5, 3, 1)
    table[6:] = table[:6] * np.arange(1, 7)[:, None]
    expected = oracles.exact_update(table, oracles.exact_update(table, start, 0.1), 0.1)
    np.testing.assert_allclose(bs.blahut_arimoto(table, 0.1, start, 2).encoder, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("side", [0, 1])
def test_very_light_rows_and_columns(side):
    table, start = problem(8, 6, 3, 1)
    np.moveaxis(table, side, 0)[0] *= 1e-200
    expected = oracles.exact_update(table, oracles.exact_update(table, start, 0.1), 0.1)
    np.testing.assert_allclose(bs.blahut_arimoto(table, 0.1, start, 2).encoder, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("beta", [0, 1e-6, 0.1, 0.4, 1])
def test_the_objective_never_falls(beta):
    table, start = problem(20, 8, 5, 0.5)
    results = [bs.blahut_arimoto(table, beta, start, iterations) for iterations in range(15)]
    np.testing.assert_allclose(results[0].encoder, start)
    for found in results:
        oracles.assert_consistent(table, found)
    assert np.diff([found.objective for found in results]).min() >= -1e-12


def test_a_run_continues_from_its_result():
    table, start = problem(20, 8, 5, 1)
    joint = bs.Joint(table)
    whole, half = (bs.blahut_arimoto(joint, 0.1, start, iterations) for iterations in (10, 4))
    for source, init in ((joint, half), (table, half), (joint, half.encoder), (joint, sp.csr_array(half.encoder * 7))):
        np.testing.assert_allclose(bs.blahut_arimoto(source, 0.1, init, 6).encoder, whole.encoder, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("iterations", "alpha"), [(0, 1), (3, 1), (3, 0.5)])
def test_a_labelled_start_is_matched_by_label(iterations, alpha):
    table, start = problem(5, 4, 3, 1)
    frame, labelled = (pd.DataFrame(cells, index=list("abcde")) for cells in (table, start))
    words = dict(zip("edcba", "uuvwv", strict=True))
    for init, plain in ((labelled[::-1], start), (words, np.eye(3)[[1, 2, 1, 0, 0]])):
        found, expected = (bs.blahut_arimoto(frame, 0.1, each, iterations, alpha=alpha) for each in (init, plain))
        np.testing.assert_allclose(found.encoder, expected.encoder, rtol=0, atol=1e-12)
    with pytest.raises(ValueError, match="init has no row labelled 'a'"):
        bs.solve(frame, 0.01, init=labelled.rename({"a": "z"}), alpha=1 - alpha)


def test_it_makes_no_claim_to_the_optimum():
    table, start = problem(20, 8, 5, 1)
    found = bs.blahut_arimoto(table, 0.1, start)
    assert (found.iterations, found.converged, found.certified, found.gap) == (100, False, False, np.inf)


def test_a_time_limit_stops_it_with_a_warning():
    table, start = problem(20, 8, 5, 1)
    with pytest.warns(bs.ConvergenceWarning, match="time_limit"):
        found = bs.blahut_arimoto(table, 0.1, start, 10**9, time_limit=0.01)
    assert (found.status, found.iterations < 10**9) == ("time_limit", True)
    np.testing.assert_array_equal(found.encoder, bs.blahut_arimoto(table, 0.1, start, found.iterations).encoder)


def test_beta_above_one_names_the_other_convention():
    with pytest.warns(UserWarning, match="tishby_beta"):
        assert bs.blahut_arimoto(oracles.symmetric(0.1), 5, np.eye(2)).rate < 1e-12


@pytest.mark.parametrize(
    ("beta", "init", "iterations", "cause"),
    [
        (-1, np.eye(2), 1, "beta"),
        (np.nan, np.eye(2), 1, "beta"),
        (0.1, np.eye(2), -1, "iterations"),
        (0.1, np.eye(3), 1, "3 rows, but the table has 2"),
        (0.1, [[1, 0], [0, 0]], 1, "row 1 of init is all zeros"),
        (0.1, [[1, 0], [2, -1]], 1, "row 1 of init .* negative"),
        (0.1, [[np.nan, 0], [0, 1]], 1, "row 0 of init .* NaN"),
    ],
)
def test_bad_arguments_are_named(beta, init, iterations, cause):
    with pytest.raises(ValueError, match=cause):
        bs.blahut_arimoto(oracles.symmetric(0.1), beta, init, iterations)
