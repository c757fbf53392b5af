"""Large dense tables whose rows have their mass in a few cells are searched through a sparse stand-in."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import betastar as bs
import oracles


@pytest.fixture(scope="module")
def table():
    """Six topics, each with forty likely words over a faint tail."""
    rng = np.random.default_rng(0)
    cells = rng.random((420, 40_000), np.float32) * np.float32(2e-6)
    for row in range(len(cells)):
        cells[row, 30 * (row % 6) : 30 * (row % 6) + 40] += rng.dirichlet(np.full(40, 2))
    return cells


@pytest.fixture(scope="module")
def joint(table):
    return bs.Joint(table)


def test_float32_is_read_without_a_copy(table, joint):
    tracemalloc.start()
    try:
        strided = bs.Joint(table[::2, ::-1])
        assert tracemalloc.get_traced_memory()[1] < table.nbytes / 10
    finally:
        tracemalloc.stop()
    assert strided.mutual_information == bs.Joint(table[::2, ::-1].astype(float)).mutual_information
    with pytest.raises(ValueError, match=r"row 0, column 0 is negative"):
        bs.Joint(-table[:30])


@pytest.mark.parametrize(
    "call",
    [lambda j: bs.cluster(j, 6), lambda j: bs.solve(j, 0.3), lambda j: bs.solve(j, rate=2.0)],
    ids=["cluster", "beta", "rate"],
)
def test_every_figure_is_that_of_the_whole_table(table, joint, call):
    found = call(joint)
    p_x, q_zy = joint.p_x, found.encoder.T @ table.astype(float)
    assert found.converged
    assert found.relevance == pytest.approx(oracles.mutual_information(q_zy), abs=1e-9)
    assert found.rate == pytest.approx(oracles.mutual_information(found.encoder * p_x[:, None]), abs=1e-9)
    topics = bs.blahut_arimoto(joint, found.beta, np.arange(len(table)) % 6, 0)
    assert found.objective >= topics.objective - 1e-6


def test_a_rate_is_met(joint):
    assert bs.solve(joint, rate=1.5).rate == pytest.approx(1.5, abs=1e-6)


def test_a_relevance_is_met(joint):
    for share in (0.5, 0.97):
        amount = share * joint.mutual_information
        assert 0 <= bs.solve(joint, relevance=amount).relevance - amount + 1e-12 < 1e-6


def test_one_cluster_has_the_evidence_of_the_whole_table(joint):
    threshold = bs.beta_star(joint)
    assert bs.solve(joint, rate=0).beta == pytest.approx(threshold.value, rel=1e-9)
    # A tolerance asks for a search of the whole table.
    found, whole = (bs.solve(joint, 0.3, clusters=1, **given) for given in ({}, {"tol": 1e-7}))
    assert (found.gap, found.certified, found.status) == (whole.gap, whole.certified, whole.status)


def test_the_threshold_is_that_of_the_whole_table(table, joint):
    reports = []
    found = bs.beta_star(joint, progress=reports.append)
    cells = table / table.sum(dtype=float)
    whitened = cells / np.sqrt(cells.sum(axis=1))[:, None] / np.sqrt(cells.sum(axis=0))
    assert found.max_correlation_sq == pytest.approx(np.linalg.eigvalsh(whitened @ whitened.T)[-2], abs=1e-10)
    # A sparse table is searched with no regard to its peaks.
    assert found.value == pytest.approx(bs.beta_star(sp.csr_array(table)).value, abs=1e-9)
    known = [share for share in reports if share >= 0]
    assert known == sorted(known)
