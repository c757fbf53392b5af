"""The search among partitions, on tables where moving single rows is not enough, and with thousands of clusters."""

import dataclasses
from functools import reduce

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import entr

import betastar as bs
from families import walk


def place(table, labels):
    """Relevance and entropy."""
    table = sp.csr_array(table / table.sum())
    joint = sp.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels))))) @ table
    entropy, of_y, of_both = (entr(p).sum() / np.log(2) for p in (joint.sum(axis=1), joint.sum(axis=0), joint.data))
    return entropy + of_y - of_both, entropy


def shuffled(table, labels, seed):
    order = np.random.default_rng(seed).permutation(len(labels))
    return table[order][:, order], labels[order]


def assert_clusters_as_well(table, labels, seed):
    table, labels = shuffled(table, labels, seed)
    assert bs.cluster(table, labels.max() + 1).relevance >= place(table, labels)[0] - 1e-9


@pytest.mark.parametrize("sizes", [(255, 255), (300, 90), (60, 100, 140, 70, 90)])
def test_components(sizes):
    trees = [walk(np.arange(1, size), np.arange(size - 1) // 2, size, 0.5) for size in sizes]
    assert_clusters_as_well(sp.block_diag(trees, format="csr"), np.repeat(np.arange(len(sizes)), sizes), len(sizes))


@pytest.mark.parametrize(("flips", "kept"), [([0.1] * 9, 3), ([0.2] * 8, 2), ([0.05, 0.06] + [0.07] * 5, 4)])
def test_bits_of_a_noisy_word(flips, kept):
    table = reduce(np.kron, [np.array([[1 - flip, flip], [flip, 1 - flip]]) for flip in flips])
    assert_clusters_as_well(table, np.arange(len(table)) >> (len(flips) - kept), kept)


@pytest.mark.parametrize(("rows", "reach", "clusters"), [(3000, 1, 4), (900, 3, 3), (1400, 2, 7), (5000, 2, 5)])
def test_stretches_of_a_band(rows, reach, clusters):
    offsets = range(-reach, reach + 1)
    table = sp.diags_array([np.ones(rows - abs(offset)) for offset in offsets], offsets=offsets).tocsr()
    assert_clusters_as_well(table, np.arange(rows) * clusters // rows, reach)


@pytest.mark.parametrize(("height", "width"), [(40, 40), (14, 18)])
def test_halves_and_quadrants_of_a_grid(height, width):
    at = np.arange(height * width).reshape(height, width)
    table = walk(np.r_[at[:-1].ravel(), at[:, :-1].ravel()], np.r_[at[1:].ravel(), at[:, 1:].ravel()], at.size, 0.5)
    table, quadrants = shuffled(table, (2 * (at >= at.size // 2) + (at % width >= width // 2)).ravel(), width)
    best = max(np.divide(*place(table, labels)) for labels in (quadrants, quadrants % 2))
    assert bs.beta_star(table, alpha=0).value >= best - 1e-9
    assert bs.cluster(table, 4).relevance >= place(table, quadrants)[0] - 1e-9


@pytest.mark.parametrize("seed", range(6))
def test_near_duplicates_reach_the_proved_optimum_of_their_groups(seed):
    rng = np.random.default_rng(seed)
    groups = rng.dirichlet([0.5] * 8, 10 + seed)
    table = np.repeat(groups, 10, axis=0) * (1 + 10.0 ** (seed - 8) * rng.random((10 * len(groups), 8)))
    for beta in 0.1, 0.17575, 0.22:
        relevance, entropy = place(table, np.repeat(bs.solve(groups, beta, alpha=0).labels, 10))
        assert bs.solve(table, beta, alpha=0).objective >= relevance - beta * entropy - 1e-9


def triples(count):
    """Rows in threes that share columns of their own, and one column that all rows share."""
    own = sp.block_diag(list(map(sp.coo_array, np.random.default_rng(0).uniform(4, 6, (count, 3, 4)))))
    return sp.csr_array(sp.hstack([own, np.full((3 * count, 1), 5)])), np.arange(3 * count) // 3


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_thousands_of_clusters_need_no_limit(alpha):
    table, labels = triples(1500)
    relevance, entropy = place(table, labels)
    found = bs.solve(table, 0.4, alpha=alpha)
    assert (found.status, found.clusters) == ("optimal", 1500)
    assert found.objective >= relevance - 0.4 * entropy - 1e-9


def test_more_clusters_than_can_be_screened():
    table, labels = triples(2000)
    one, two = (bs.cluster(table, 2000, threads=threads) for threads in (1, 2))
    assert one.relevance == pytest.approx(place(table, labels)[0], abs=1e-9)
    assert np.array_equal(one.labels, two.labels)


def test_many_soft_clusters_beat_both_ends():
    rng = np.random.default_rng(0)
    centres = rng.dirichlet([0.05] * 60, 400)
    share = rng.beta(0.3, 0.3, (1300, 1))
    table = share * centres[rng.integers(400, size=1300)] + (1 - share) * centres[rng.integers(400, size=1300)]
    hard, soft = (bs.solve(table, 0.04, alpha=alpha) for alpha in (0, 0.7))
    encoder = soft.sparse_encoder
    assert soft.status == "optimal"
    assert soft.clusters > 256
    assert soft.objective > hard.objective + 1e-5
    p = table / table.sum()
    joint = encoder.T @ p
    entropy = entr(joint.sum(axis=1)).sum()
    doubt = p.sum(axis=1) @ sp.csr_array((entr(encoder.data), encoder.indices, encoder.indptr)).sum(axis=1)
    value = entropy + entr(p.sum(axis=0)).sum() - entr(joint).sum() - 0.04 * (entropy - 0.7 * doubt)
    assert soft.objective == pytest.approx(value / np.log(2), abs=1e-9)


def test_a_saved_point_that_ran_out_of_clusters_keeps_its_status(round_trip):
    """Release 0.1.0 wrote such files."""
    old = dataclasses.replace(bs.solve([[9, 1], [1, 9]], 0.1), status="cluster_budget", certified=False)
    opened = round_trip(old)
    assert (opened.status, opened.converged) == ("cluster_budget", False)


def test_a_long_table_s_frontier_is_near_the_proved_one():
    table = np.random.default_rng(0).gamma(1, size=(2100, 2))
    resolution = 1e-3 * bs.Joint(table).mutual_information
    exact = bs.frontier(table, alpha=0, clusters=6)
    found = bs.frontier(table[:, [0, 1, 1]] * [1, 0.5, 0.5], alpha=0, clusters=6, resolution=resolution)
    assert exact.certified.all()
    for point in exact:
        assert max(found.relevance - point.beta * found.entropy) == pytest.approx(point.objective, abs=resolution)
