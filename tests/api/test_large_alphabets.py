"""Optima with thousands of clusters. Each objective is recomputed from `sparse_encoder`."""

import dataclasses
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import betastar as bs
import tables
from betastar._base.runtime import default_run
from betastar._engine import assignment, encodings, solvers
from betastar._engine.search import Search
from betastar._results import solution as solution_module
from comparison import assert_same


def topics(rows, columns, per_row, seed=0):
    """Documents of a few Zipf words, half of them from one of twenty topics, with repeated and empty rows."""
    rng = np.random.default_rng(seed)
    words = (columns * rng.random((rows, per_row)) ** 3).astype(int)
    words += (rng.random(words.shape) < 0.5) * rng.integers(20, size=(rows, 1)) * (columns // 20)
    cells = np.repeat(np.arange(rows), per_row), words.ravel() % columns
    table = sp.csr_array((np.ones(words.size), cells), shape=(rows, columns))
    return sp.vstack([table, table[:3], sp.csr_array((2, columns))], format="csr")


def entropy(p):
    p = p.data if sp.issparse(p) else np.ravel(p)
    return -(p[p > 0] * np.log2(p[p > 0])).sum()


def information(joint):
    return entropy(joint.sum(axis=0)) + entropy(joint.sum(axis=1)) - entropy(joint)


def recomputed(solution, table, given=None):
    """The objective, after checking the solution's own figures. `given` maps the columns to values of S."""
    encoder, table = solution.sparse_encoder, table / table.sum()
    assert (encoder.format, encoder.shape) == ("csr", (table.shape[0], solution.clusters))
    assert encoder.data.min() >= 0
    np.testing.assert_allclose(encoder.sum(axis=1), 1, rtol=0, atol=1e-12)
    rate, joint = information(sp.csr_array(encoder * table.sum(axis=1)[:, None])), encoder.T @ table
    relevance = information(joint) - (0 if given is None else information(joint @ given))
    assert (solution.rate, solution.relevance) == pytest.approx((rate, relevance), abs=1e-9)
    return relevance - solution.beta * rate


TABLE = topics(1500, 4000, 12)
JOINT = bs.Joint(TABLE)


@pytest.fixture(scope="module")
def solution():
    return bs.solve(JOINT, 0.5, tol=1e-4)


@pytest.mark.parametrize("name", ["20ng_word_by_group", "20ng_doc_by_word", "20ng_bigram"])
def test_the_text_tables_pass_the_best_known(data, name):
    known = tables.reference()["objective_bits_by_beta_with_many_clusters"][name]
    beta, table = min(known, key=float), tables.REAL[name]()
    found = bs.solve(table, float(beta))
    assert found.status == "optimal"
    assert recomputed(found, table) >= known[beta]
    assert found.tol <= 1e-4 * found.objective
    assert found.gap < 0.01 * found.objective


def test_the_gap_covers_what_a_dense_search_adds():
    table = topics(800, 6000, 8, seed=1)
    listed = bs.solve(table, 0.7)
    assert (listed.status, type(listed.encoding).__name__) == ("optimal", "Sparse")
    dense = bs.solve(table, 0.7, clusters=1000, init=listed, tol=1e-5)
    assert recomputed(dense, table) - recomputed(listed, table) <= listed.gap < 1e-3


def test_clusters_overlap_along_a_band():
    """Each of the optimum's clusters is a stretch of rows, far longer than a row's neighbourhood."""
    band = sp.diags_array([np.ones(2999), np.ones(3000), np.ones(2999)], offsets=[-1, 0, 1]).tocsr()
    assert recomputed(bs.solve(band, 0.9), band) > 0.745


def test_threads_do_not_change_the_result(solution):
    assert_same(solution, bs.solve(JOINT, 0.5, tol=1e-4, threads=1))


def test_every_view_of_a_solution_agrees(solution, round_trip):
    recomputed(solution, TABLE)
    assert solution.clusters > 1000
    np.testing.assert_allclose(solution.encoder, solution.sparse_encoder.toarray(), atol=1e-15)
    np.testing.assert_array_equal(solution.labels, solution.encoder.argmax(axis=1))
    np.testing.assert_allclose(solution.marginal, JOINT.p_x @ solution.encoder, atol=1e-15)
    assert solution.joint.mutual_information == pytest.approx(solution.relevance, abs=1e-10)
    assert (solution.predict(TABLE[:200]) == solution.labels[:200]).mean() > 0.95
    assert round_trip(solution).tol == pytest.approx(1e-4)


def test_a_summary_says_when_rows_are_memorised(solution):
    assert solution.memorises_rows
    assert "held_out_frontier" in repr(solution)
    assert not bs.cluster(JOINT, 4).memorises_rows


@pytest.mark.parametrize("form", [lambda one: one, lambda one: one.sparse_encoder], ids=["solution", "matrix"])
def test_a_search_resumes_from_many_clusters(solution, form):
    with pytest.warns(bs.ConvergenceWarning, match="max_iter"):
        resumed = bs.solve(JOINT, 0.5, init=form(solution), max_iter=3)
    assert recomputed(resumed, TABLE) > solution.objective - 0.01


@pytest.mark.parametrize("goal", ["rate", "relevance"])
def test_targets_are_met(solution, goal):
    found = bs.solve(JOINT, **{goal: 0.9 * getattr(solution, goal)}, tol=1e-4)
    recomputed(found, TABLE)
    assert (found.status, getattr(found, goal)) == ("optimal", pytest.approx(0.9 * getattr(solution, goal), abs=1e-6))


def test_a_frontier_is_finished_and_scores_and_stacks(solution):
    curve = bs.frontier(JOINT, resolution=0.05, tol=1e-3)
    assert set(curve.status) == {"optimal"}
    assert ((curve.relevance - curve.beta[:, None] * curve.rate).max(axis=1) <= curve.objective + 1e-4).all()
    assert curve.score(solution).efficiency_loss < 2e-3
    assert recomputed(curve.knee(), TABLE) >= (curve.relevance - curve.knee().beta * curve.rate).max() - 1e-9
    chain = bs.layers(JOINT, [0.5, 0.55], tol=1e-3)
    composed = chain[0].sparse_encoder @ chain[1].sparse_encoder
    assert chain.source_rate[1] == pytest.approx(information(sp.csr_array(composed * JOINT.p_x[:, None])), abs=1e-9)


def test_a_smoothed_table_is_within_its_gap_of_its_dense_form():
    smoothed = bs.Joint(topics(1100, 4000, 12)).smoothed(strength=4)
    assert smoothed._prior_share is not None
    found, dense = bs.solve(smoothed, 0.35, tol=1e-4), smoothed.table
    assert (found.status, found.clusters > 500) == ("optimal", True)
    assert recomputed(found, dense) >= bs.blahut_arimoto(smoothed, 0.35, found.encoder, 3).objective - found.gap
    assert found.gap < 0.005


def test_side_information_is_not_counted_among_many_clusters():
    rng = np.random.default_rng(0)
    cells = sp.coo_array(topics(800, 600, 12))
    given = rng.integers(3, size=cells.nnz)
    joint = bs.Joint.from_samples(cells.row, cells.col, given=given)
    found = bs.solve(joint, 0.35, tol=1e-4)
    assert (found.status, found.clusters > 300) == ("optimal", True)
    columns = np.array([label[1] for label in joint.y_labels])[:, None] == np.arange(3)
    objective = recomputed(found, joint.table, columns.astype(float))
    assert objective >= bs.blahut_arimoto(joint, 0.35, found.encoder, 3).objective - found.gap


def test_any_solution_has_a_sparse_encoder():
    table = np.vstack([np.random.default_rng(0).gamma(0.5, size=(12, 5)), np.zeros(5)])
    erasure = [[4, 0, 1], [0, 4, 1], [0, 0, 0]]
    for found in (bs.solve(table, 0.1), bs.cluster(table, 3), bs.solve(erasure, rate=0.5), bs.solve(table, 1)):
        np.testing.assert_allclose(found.sparse_encoder.toarray(), found.encoder, atol=1e-14)


def with_side_information(table):
    cells = sp.coo_array(table)
    given = np.random.default_rng(0).integers(3, size=cells.nnz)
    return bs.Joint.from_samples(cells.row, cells.col, given=given, weights=cells.data)


KINDS = {"plain": bs.Joint, "smoothed": lambda table: bs.Joint(table).smoothed(2), "given": with_side_information}


def peak_bytes(job):
    tracemalloc.start()
    try:
        return job(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("beta", [0, 0.25], ids=["hard", "soft"])
@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_new_rows_need_no_dense_decoder_and_get_the_same_answers(make, beta, monkeypatch):
    table = TABLE.copy()
    table.data *= 1 + np.random.default_rng(0).random(table.nnz)  # so that no two clusters tie
    joint = make(table)
    found = bs.solve(joint, beta, tol=1e-3)
    rows = sp.csr_array(topics(60, joint.shape[1], 6, seed=2))
    values = [*joint.x_labels[:5], joint.x_labels[-1], -1]

    def answers(solution):
        return solution.predict(rows), solution.decode(values), solution.marginal

    monkeypatch.setattr(assignment, "_BATCH_CELLS", 1 << 17)
    listed, peak = peak_bytes(lambda: answers(found))
    assert peak < 2 * found.clusters * joint.shape[1]
    backwards = found._decoders(np.arange(found.clusters)[:0:-1])  # as the command line lists them, in any order
    for module in (assignment, encodings, solution_module):
        monkeypatch.setattr(module, "LARGEST_DENSE", 1 << 40)
    dense = dataclasses.replace(found)
    np.testing.assert_allclose(listed[1][:5], dense.encoder[:5] @ dense.decoder, atol=1e-14)
    assert np.abs(backwards - dense.decoder[:0:-1]).max() < 1e-14
    for one, other in zip(listed, answers(dense), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-14)


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_a_score_of_many_words_follows_the_non_zeros(make):
    curve = bs.frontier(make(topics(2100, 4000, 8)), [0.25], tol=1e-3)
    encoder = curve[0].sparse_encoder
    score, peak = peak_bytes(lambda: curve.score(encoder))
    assert (score.rate, score.relevance) == pytest.approx((curve[0].rate, curve[0].relevance), abs=1e-9)
    assert peak < 2 * curve[0].clusters ** 2


def test_a_start_with_many_clusters_is_pooled_for_a_search_with_few(solution):
    start = solvers._initial(solution.encoding, JOINT, 0.5, 1, Search.of(clusters=4), default_run())
    assert 4 <= start.clusters < solution.clusters
    np.testing.assert_allclose(start.state.sum(axis=1), JOINT.p_y[JOINT.p_y > 0], atol=1e-15)


def test_one_update_is_one_update():
    with pytest.warns(bs.ConvergenceWarning, match="max_iter"):
        found = bs.solve(JOINT, 0.5, max_iter=1)
    assert found.iterations == 1
    assert recomputed(found, TABLE) > 0


@pytest.mark.parametrize(("goal", "amount"), [("rate", 0.3), ("rate", 1), ("rate", 2.5), ("relevance", 0.5)])
def test_a_target_among_all_but_hard_clusters_is_one_search(goal, amount):
    joint = bs.Joint(tables.topic_counts(np.random.default_rng(1), 2000, 1000, 25))
    found = bs.solve(joint, **{goal: amount})
    at_beta = bs.solve(joint, found.beta)
    assert getattr(found, goal) == pytest.approx(amount, abs=1e-9)
    assert found.objective > at_beta.objective - found.gap
    assert found.clusters < 1.3 * at_beta.clusters  # a blend would have twice as many
    assert found.iterations < 300
