import functools
import itertools

import numpy as np
import pytest
from scipy.special import entr

import betastar as bs
import tables


def bits(p, axis=None):
    return entr(p).sum(axis=axis) / np.log(2)


@functools.cache
def partitions(rows):
    found = [[0]]
    for _ in range(rows - 1):
        found = [[*labels, label] for labels in found for label in range(max(labels) + 2)]
    return np.array(found)


def every_partition(table):
    """The relevance, entropy and number of clusters of each."""
    labels = partitions(len(table))
    joint = (labels[:, None, :] == np.arange(len(table))[:, None]) @ (table / table.sum())
    entropy = bits(joint.sum(axis=2), 1)
    return entropy + bits(joint[0, 0]) - bits(joint, (1, 2)), entropy, labels.max(axis=1) + 1


def measure(table, encoder, alpha):
    """Relevance and cost."""
    p = table / table.sum()
    encoder = np.eye(encoder.max() + 1)[encoder] if encoder.ndim == 1 else encoder
    entropy = bits(p.sum(axis=1) @ encoder)
    return entropy + bits(p.sum(axis=0)) - bits(encoder.T @ p), entropy - alpha * p.sum(axis=1) @ bits(encoder, 1)


def small_table(seed):
    rng = np.random.default_rng(seed)
    shape = 2 + seed % 8, rng.integers(2, 7)
    table = rng.gamma(rng.choice([0.3, 1, 3]), size=shape) * rng.lognormal(0, seed % 3, (shape[0], 1))
    table *= rng.random(shape) < rng.choice([0.6, 1])
    table[np.arange(shape[0]), rng.integers(shape[1], size=shape[0])] += 0.1
    return table


def with_a_column_halved(table):
    """The same problem, but no longer one with a binary Y."""
    return np.column_stack([table[:, 0], table[:, 1] / 2, table[:, 1] / 2])


@pytest.mark.parametrize("seed", range(100))
def test_small_tables_equal_exhaustive_enumeration(seed):
    table = small_table(seed)
    relevance, entropy, clusters = every_partition(table)
    found = bs.beta_star(table, alpha=0)
    assert found.certified
    assert found.value == pytest.approx((relevance[1:] / entropy[1:]).max(), abs=1e-10)
    kept, cost = measure(table, found.witness, 0)
    assert kept == pytest.approx(found.value * cost, abs=1e-12)

    for share, limit in itertools.product([0, 0.1, 0.5, 0.9, 1.1], [None, 2, 3]):
        beta = min(share * found.value, 1)
        best = bs.solve(table, beta, alpha=0, clusters=limit)
        assert best.certified
        assert best.objective == pytest.approx((relevance - beta * entropy)[clusters <= (limit or 9)].max(), abs=1e-12)
        assert measure(table, best.labels, 0) == pytest.approx((best.relevance, best.entropy), abs=1e-12)

    curve = bs.frontier(table, alpha=0)
    for beta in np.linspace(0, 1, 41):
        hull = (curve.relevance - beta * curve.entropy).max()
        assert hull == pytest.approx((relevance - beta * entropy).max(), abs=1e-12)


@pytest.mark.parametrize("seed", range(30))
def test_a_rate_or_relevance_reaches_partitions_under_the_hull(seed):
    table = np.random.default_rng(seed).gamma(0.7, size=(3 + seed % 6, 4))
    relevance, entropy, _ = every_partition(table)
    for share in (0.2, 0.5, 0.8):
        within = bs.solve(table, rate=share * entropy.max(), alpha=0)
        assert within.relevance == pytest.approx(relevance[entropy <= share * entropy.max()].max(), abs=1e-12)
        enough = bs.solve(table, relevance=share * relevance.max(), alpha=0)
        assert enough.rate == pytest.approx(entropy[relevance >= share * relevance.max()].min(), abs=1e-12)
        assert within.certified
        assert enough.certified


def quantiser_by_cuts(table, beta, limit):
    table = table[np.argsort(table[:, 1] / table.sum(axis=1))]
    cuts = (cut for count in range(limit) for cut in itertools.combinations(range(1, len(table)), count))
    places = (measure(table, np.searchsorted(cut, np.arange(len(table)), side="right"), 0) for cut in cuts)
    return max(relevance - beta * entropy for relevance, entropy in places)


@pytest.mark.parametrize("seed", range(4))
def test_binary_y_equals_the_best_cuts(seed):
    table = np.random.default_rng(seed).gamma(0.5, size=(20, 2))
    for beta in (0, 0.03, 0.15):
        best = bs.solve(table, beta, alpha=0, clusters=4)
        assert best.certified
        assert best.objective == pytest.approx(quantiser_by_cuts(table, beta, 4), abs=1e-12)


def quantiser_by_every_start(table, beta, limit):
    table = table[np.argsort(table[:, 1] / table.sum(axis=1))] / table.sum()
    sums = np.vstack([[0, 0], table.cumsum(axis=0)])
    runs = (sums - sums[:, None]).clip(0)
    values = (1 - beta) * bits(runs.sum(axis=2, keepdims=True), 2) - bits(runs, 2)
    values[np.tril_indices(len(sums), -1)] = -np.inf
    best = values[0]
    for _ in range(limit - 1):
        best = (best[:, None] + values).max(axis=0)
    return best[-1] + bits(sums[-1])


LONG_BINARY = {
    "plain": lambda rng: rng.gamma(0.5, size=(530, 2)),
    "light rows": lambda rng: rng.gamma(1, size=(300, 2)) * 0.1 ** rng.uniform(0, 12, (300, 1)),
    "clumps": lambda rng: rng.dirichlet([1, 1], 5).repeat(64, axis=0) * (1 + 1e-9 * rng.random((320, 2))),
    "zeros": lambda rng: rng.poisson(20 * rng.gamma(0.4, size=(400, 2))) + np.array([1, 0]),
}


@pytest.mark.parametrize("kind", LONG_BINARY)
def test_no_start_of_a_run_is_wrongly_passed_over(kind):
    table = LONG_BINARY[kind](np.random.default_rng(0))
    critical = bs.beta_star(table, alpha=0).value
    for share, limit in [(0, 2), (0, 11), (1e-4, 3), (1e-4, 9), (0.01, None), (0.3, None), (0.99, None)]:
        best = bs.solve(table, share * critical, alpha=0, clusters=limit)
        assert best.certified
        assert best.objective == pytest.approx(quantiser_by_every_start(table, best.beta, limit or 60), abs=1e-12)


def test_one_bit_of_a_gaussian_channel_is_its_sign():
    received = np.linspace(-5, 5, 2000)
    table = np.exp(-((received[:, None] - [-1, 1]) ** 2) / 2)
    best = bs.cluster(table, 2)
    assert best.certified
    assert np.array_equal(best.labels, received > 0)


@pytest.mark.parametrize("seed", range(6))
def test_the_search_reaches_proved_optima_without_claiming_proof(seed):
    table = np.random.default_rng(seed).gamma(0.8, size=(30 + 20 * seed, 2))
    exact, searched = bs.beta_star(table, alpha=0), bs.beta_star(with_a_column_halved(table), alpha=0)
    assert (exact.certified, searched.certified) == (True, False)
    assert searched.value == pytest.approx(exact.value, abs=1e-9)
    for share in (0.1, 0.6):
        best = bs.solve(table, share * exact.value, alpha=0)
        found = bs.solve(with_a_column_halved(table), share * exact.value, alpha=0)
        assert not found.certified
        assert best.objective - 1e-4 <= found.objective <= best.objective + 1e-12 <= found.objective + found.gap


@pytest.mark.parametrize("rows", [3, 20])
@pytest.mark.parametrize("alpha", [0, 0.5])
def test_a_rare_component_gives_one(rows, alpha):
    table = np.zeros((rows, 3))
    table[1:, 1:] = np.random.default_rng(0).random((rows - 1, 2))
    table[0, 0] = 1e-200
    found = bs.beta_star(table, alpha=alpha)
    assert found.value == pytest.approx(1, abs=1e-10)
    assert found.split_rows == (0,)


@pytest.mark.parametrize("alpha", [0, 0.5])
@pytest.mark.parametrize("table", [[[1, 2], [2, 4]], [[1, 2, 3]], [[1], [2]]])
def test_independence(table, alpha):
    assert bs.beta_star(table, alpha=alpha).value == 0
    assert bs.solve(table, 0.1, alpha=alpha).clusters == bs.solve(table, rate=1, alpha=alpha).clusters == 1
    assert len(bs.frontier(table, alpha=alpha)) == 1


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_at_the_threshold_the_answer_is_informative(alpha):
    table = small_table(5)
    value = bs.beta_star(table, alpha=alpha).value
    assert bs.solve(table, value, alpha=alpha).clusters > 1
    assert bs.solve(table, value * 1.0001, alpha=alpha).clusters == 1


@pytest.mark.parametrize("alpha", [0.3, 0.7, 0.95])
def test_a_noisy_bit_matches_a_scan_of_its_encoders(alpha):
    table = np.array([[0.4, 0.1], [0.1, 0.4]])
    flips = np.concatenate([[0], np.geomspace(1e-9, 0.499, 4000)])
    entropy = bits(np.array([flips, 1 - flips]), 0)
    blurred = 0.2 + 0.6 * flips
    relevance, cost = 1 - bits(np.array([blurred, 1 - blurred]), 0), 1 - alpha * entropy
    assert bs.beta_star(table, alpha=alpha).value == pytest.approx((relevance / cost).max(), abs=1e-6)
    assert bs.solve(table, 0.25, alpha=alpha).objective == pytest.approx((relevance - 0.25 * cost).max(), abs=1e-6)


@pytest.mark.parametrize("seed", range(3, 24, 2))
def test_soft_results_lie_between_the_ends_and_beat_plain_iteration(seed):
    table = small_table(seed)
    found = [bs.beta_star(table, alpha=alpha) for alpha in (0, 0.4, 0.9, 1)]
    assert np.all(np.diff([threshold.value for threshold in found]) >= -1e-9)
    for threshold in found[1:3]:
        relevance, cost = measure(table, threshold.witness, threshold.alpha)
        assert relevance / cost == pytest.approx(threshold.value, abs=1e-8)
        best = bs.solve(table, threshold.value / 2, alpha=threshold.alpha)
        relevance, cost = measure(table, best.encoder, best.alpha)
        assert relevance - best.beta * cost == pytest.approx(best.objective, abs=1e-10)
        for start in np.random.default_rng(seed).dirichlet([0.3] * 5, (8, len(table))):
            plain = bs.blahut_arimoto(table, best.beta, start, 200, alpha=best.alpha)
            assert plain.objective <= best.objective + 1e-7


@pytest.mark.parametrize("alpha", [0, 0.6])
def test_what_a_frontier_offers(alpha):
    table = np.insert(small_table(13), [0, 2], 0, axis=0)
    curve = bs.frontier(table, alpha=alpha)
    cost = alpha * curve.rate + (1 - alpha) * curve.entropy
    assert np.all(np.diff(curve.beta) <= 1e-9)
    assert np.all(np.diff(curve.relevance) > 0)
    assert curve.relevance[1] / cost[1] == pytest.approx(curve.threshold.value)
    chord = curve.relevance[-1] / cost[-1]
    assert curve.knee().objective == pytest.approx((curve.relevance - chord * cost).max(), abs=curve.resolution)
    assert curve.relevance_at(curve.rate[1] / 2) == 0
    assert curve.relevance_at(curve.rate[-2]) == curve.relevance[-2]
    assert curve.score(curve[2].encoder).efficiency_loss == pytest.approx(0, abs=1e-6)
    jumps = curve.transitions()
    assert jumps[0].beta == pytest.approx(curve.threshold.value)
    for jump in jumps:
        around = bs.frontier(table, jump.beta * np.array([1.0002, 0.9998]), alpha=alpha)
        assert tuple(around.clusters) == (jump.clusters_above, jump.clusters_below)
    for rate in (0.3, 0.8, 1.3):
        within = bs.solve(table, rate=rate, alpha=alpha)
        assert within.rate <= rate + 1e-12
        assert within.relevance >= curve.relevance_at(rate) - 1e-9
    assert bs.solve(table, curve[2].beta, alpha=alpha, init=curve[1].encoder).objective >= curve[2].objective - 1e-7


def test_real_tables_are_no_worse_than_plain_argmax_updates(data):
    table = tables.colour()
    best = bs.solve(table, 0.7, alpha=0)
    plain = bs.blahut_arimoto(table, 0.7, np.eye(330), 30, alpha=0)
    assert best.objective > plain.objective
    assert best.objective <= tables.reference()["objective_bits_by_beta"]["colour"]["0.7"]


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_results_are_saved(alpha, tmp_path):
    table = small_table(5)
    curve = bs.frontier(table, alpha=alpha)
    curve.save(tmp_path / "curve.npz")
    loaded = bs.load(tmp_path / "curve.npz")
    assert loaded.alpha == alpha
    assert np.array_equal(loaded.threshold.witness, curve.threshold.witness)
    assert np.array_equal(loaded[1].encoder, curve[1].encoder)


@pytest.mark.parametrize("alpha", [-0.1, 1.5, np.nan])
def test_alpha_out_of_range(alpha):
    for call in (bs.beta_star, bs.frontier, functools.partial(bs.solve, beta=0.1)):
        with pytest.raises(ValueError, match="alpha must be from 0"):
            call([[1, 2], [2, 1]], alpha=alpha)


def test_a_spent_time_limit_warns_and_certifies_nothing():
    table = np.random.default_rng(0).random((3000, 2))
    with pytest.warns(bs.ConvergenceWarning, match="time_limit"):
        assert not bs.solve(table, 0.01, alpha=0, time_limit=1e-6).certified
