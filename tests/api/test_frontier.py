"""The whole curve: closed forms, the best values known, its shape, its resolution, its knee and its transitions."""

import numpy as np
import pytest

import awkward
import betastar as bs
import families
import oracles
import tables

P_X = np.array([0.05, 0.1, 0.2, 0.25, 0.4])
TABLE = np.random.default_rng(0).gamma(0.5, size=(30, 12))


def assert_optimal_shape(curve):
    """No point is beaten at its own β by another, so the curve is concave. It rises, and stays under its tangent."""
    assert set(curve.status) == {"optimal"}
    assert np.diff(curve.beta).max(initial=0) <= 0
    assert min(np.diff(curve.rate).min(initial=0), np.diff(curve.relevance).min(initial=0)) >= -1e-9
    assert ((curve.relevance - curve.beta[:, None] * curve.rate).max(axis=1) <= curve.objective + 1e-9).all()
    assert (curve.relevance <= curve.threshold.value * curve.rate + 1e-9).all()


def assert_spans(curve, joint):
    assert (curve.beta[0], curve.rate[0], curve.relevance[0]) == (curve.threshold.value, 0, 0)
    assert (curve.rate[-1], curve.relevance[-1]) == pytest.approx((joint.sufficient_entropy, joint.mutual_information))


@pytest.mark.parametrize("resolution", [None, 1e-2, 1e-6])
@pytest.mark.parametrize("flip", [1e-4, 0.1, 0.3, 0.45, 0.499])
def test_closed_form_of_a_flipped_bit(flip, resolution):
    joint = bs.Joint(oracles.symmetric(flip))
    curve, exact = bs.frontier(joint, resolution=resolution), np.vectorize(oracles.flipped_bit_relevance)
    assert_optimal_shape(curve)
    assert_spans(curve, joint)
    np.testing.assert_allclose(curve.relevance, exact(flip, curve.rate), rtol=0, atol=1e-7)
    assert curve.resolution == pytest.approx(resolution or 1e-4 * joint.mutual_information)
    rates = np.linspace(0, 1.1, 100)
    shortfall = exact(flip, rates) - curve.relevance_at(rates)
    assert -1e-12 <= shortfall.min() <= shortfall.max() <= curve.resolution


@pytest.mark.parametrize(
    ("table", "slope", "end"),
    [
        (oracles.erasure(P_X, 0.3), 0.7, P_X),
        (oracles.erasure(np.full(100, 0.01), 0.9), 0.1, np.full(100, 0.01)),
        (oracles.function_of_x(P_X, [0, 1, 2, 1, 0]), 1, [0.45, 0.35, 0.2]),
    ],
)
def test_closed_form_of_straight_frontiers(table, slope, end):
    curve, rates = bs.frontier(table), np.linspace(0, 8, 50)
    assert_optimal_shape(curve)
    np.testing.assert_allclose(curve.relevance_at(rates), slope * np.minimum(rates, oracles.entropy(end)), atol=1e-7)
    assert curve.knee().objective == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("flips", [(0.05, 0.2), (0.1, 0.1), (0.02, 0.1, 0.25)], ids=str)
@pytest.mark.parametrize("betas", [None, np.linspace(0, 1, 41)], ids=["adaptive", "given"])
def test_closed_form_of_products(flips, betas):
    curve = bs.frontier(oracles.product(*map(oracles.symmetric, flips)), betas)
    assert_optimal_shape(curve)
    expected = [sum(oracles.flipped_bit_optimum(flip, beta) for flip in flips) for beta in curve.beta]
    np.testing.assert_allclose(curve.objective, expected, rtol=0, atol=1e-7)


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("name", ["colour", "20ng_word_by_group"])
def test_real_tables_meet_the_best_known(name):
    table = tables.REAL[name]()
    best = {float(beta): bits for beta, bits in tables.reference()["objective_bits_by_beta"][name].items()}
    curve = bs.frontier(table, list(best))
    assert_optimal_shape(curve)
    assert sorted(curve.beta) == sorted(best)
    for point in curve:
        assert oracles.objective(table, point.encoder, point.beta) >= best[point.beta] - 1e-7, point.beta


def test_every_published_colour_point_is_matched_or_beaten(data):
    tishby_beta, rate, relevance = np.loadtxt(data / "colour/published_curve.csv", delimiter=",", skiprows=1).T
    # The first is the origin, at an infinite β.
    betas, table = 1 / tishby_beta[1:], tables.colour()
    published = relevance[1:] - betas * rate[1:]
    curve = bs.frontier(table, betas[::8])
    assert (curve.objective - published[::8]).min() >= -1e-7
    assert_optimal_shape(curve)
    # Those encoders already beat most of the other points at their own β. The rest are solved for.
    left = (curve.relevance - betas[:, None] * curve.rate).max(axis=1) < published - 1e-7
    assert (bs.frontier(table, betas[left]).objective - published[left]).min() >= -1e-7
    for point in curve[::20]:
        oracles.assert_consistent(table, point)


@pytest.mark.parametrize("family", tables.FAMILIES)
def test_adaptive_curves_are_optimal_and_within_their_resolution(family):
    for seed in range(60, 66):
        table = tables.synthetic(family, seed, 20)
        joint = bs.Joint(table)
        curve = bs.frontier(joint)
        assert_optimal_shape(curve)
        assert_spans(curve, joint)
        assert curve.threshold.value == pytest.approx(bs.beta_star(joint).value, abs=1e-8)
        for point in curve[:: len(curve) // 4 + 1]:
            oracles.assert_consistent(table, point)
            assert point.objective >= bs.solve(joint, point.beta).objective - 1e-7, seed

        # The curve is farthest above a chord where it has the chord's slope.
        between = bs.frontier(joint, np.clip(np.diff(curve.relevance) / np.diff(curve.rate), 0, 1))
        assert_optimal_shape(between)
        excess = between.relevance - curve.relevance_at(between.rate)
        assert -1e-7 <= excess.min() <= excess.max() <= curve.resolution + 1e-12, seed

        knee, slope = curve.knee(), joint.mutual_information / joint.sufficient_entropy
        assert knee.beta == pytest.approx(slope)
        assert oracles.objective(table, knee.encoder, slope) >= (curve.relevance - slope * curve.rate).max() - 1e-7


@pytest.mark.parametrize("kind", awkward.KINDS)
def test_curves_of_awkward_tables(kind):
    for seed in range(15):
        joint = bs.Joint(awkward.table(kind, seed))
        curve = bs.frontier(joint)
        assert_optimal_shape(curve)
        assert_spans(curve, joint)


def test_the_knee_of_a_flipped_bit():
    slope = 1 - oracles.binary_entropy(0.1)
    for betas in (None, [0.9]):
        knee = bs.frontier(oracles.symmetric(0.1), betas).knee()
        assert knee.relevance - slope * knee.rate == pytest.approx(oracles.flipped_bit_optimum(0.1, slope), abs=1e-7)


@pytest.mark.parametrize("flips", [(0.1,), (0.05, 0.2), (0.1, 0.11), (0.02, 0.1, 0.25)], ids=str)
@pytest.mark.parametrize("betas", [None, [0, 0.5, 1]], ids=["adaptive", "given"])
def test_each_flipped_bit_doubles_the_clusters_at_its_own_threshold(flips, betas):
    found = bs.frontier(oracles.product(*map(oracles.symmetric, flips)), betas).transitions()
    assert [entry[1:] for entry in found] == [(2**index, 2 ** (index + 1)) for index in range(len(flips))]
    np.testing.assert_allclose([entry.beta for entry in found], (1 - 2 * np.array(flips)) ** 2, rtol=1e-4)


def test_an_erasure_has_one_transition():
    (found,) = bs.frontier(oracles.erasure(P_X, 0.3)).transitions()
    assert found == pytest.approx((0.7, 1, 5))


@pytest.mark.parametrize("seed", range(5))
def test_transitions_form_a_chain_that_cold_solves_confirm(seed):
    table = np.random.default_rng(seed).gamma(1, size=(6, 5))
    betas, above, below = zip(*bs.frontier(table).transitions(), strict=True)
    assert (betas[0], above[0], below[-1]) == pytest.approx((bs.beta_star(table).value, 1, 6))
    assert above[1:] == below[:-1]
    for upper, lower, clusters in zip(betas, (*betas[1:], 0), below, strict=True):
        assert lower < upper
        assert bs.solve(table, (upper + lower) / 2).clusters == clusters


@pytest.mark.parametrize(("family", "number"), [("counts", 0), ("tall", 5), ("topics", 1), ("gaussian_grid", 0)])
@pytest.mark.parametrize("seed", [0, 4, 5])
def test_the_first_point_of_each_run_is_as_good_as_a_lone_solve(family, number, seed):
    joint = bs.Joint(families.draw(family, number, (10, 130)))
    betas = np.linspace(0.05, 0.98, 40) * bs.beta_star(joint).value
    objectives = bs.frontier(joint, betas, seed=seed).objective[::-1]
    for first in (0, 3, 9, 15, 23, 31):
        assert objectives[first] > bs.solve(joint, betas[first]).objective - 2e-7, first


@pytest.mark.parametrize("seed", range(8))
def test_points_between_two_others_get_the_clusters_of_both(seed):
    rng = np.random.default_rng(80)
    shape = rng.integers(2, 25), rng.integers(2, 10)
    joint = bs.Joint(rng.poisson(0.5, shape) + np.eye(*shape))
    for point in bs.frontier(joint, seed=seed):
        assert point.objective > bs.solve(joint, point.beta).objective - 1e-6, point.beta


def test_given_betas_each_get_a_point_in_any_order_and_with_repeats():
    betas = [0.1, 0.9, 0, 0.2, 0.1, 1e-6, 1, 0.2, 0]
    curve = bs.frontier(TABLE, betas)
    assert curve.beta.tolist() == sorted(betas, reverse=True)
    assert curve.resolution is None
    assert_optimal_shape(curve)
    for point in curve:
        oracles.assert_consistent(TABLE, point)
        assert point.objective == pytest.approx(bs.solve(TABLE, point.beta).objective, abs=1e-7)
    frame = curve.to_frame()
    for name in ("beta", "rate", "relevance", "objective", "clusters", "status"):
        assert frame[name].tolist() == [getattr(point, name) for point in curve]


@pytest.mark.parametrize("table", [[[3]], [[1, 2, 3]], [[1], [2], [3]], np.outer([1, 2, 3], [0.1, 0.7])], ids=str)
def test_with_nothing_to_learn_there_is_one_point(table):
    curve = bs.frontier(table)
    assert [column.tolist() for column in (curve.beta, curve.rate, curve.relevance, curve.objective)] == [[0]] * 4
    assert (curve.relevance_at(1), curve.knee().rate, curve.transitions()) == (0, 0, ())


@pytest.mark.parametrize("weight", [0.2, 0.01])
def test_a_weak_dependence_gets_a_whole_curve(weight):
    p = oracles.normalised(TABLE[:10])
    joint = bs.Joint(weight * p + (1 - weight) * np.outer(p.sum(axis=1), p.sum(axis=0)))
    curve = bs.frontier(joint)
    assert curve.threshold.value < 0.03
    assert_spans(curve, joint)
    assert np.diff(curve.relevance).max() < 0.2 * joint.mutual_information


@pytest.mark.parametrize("clusters", [1, 2, 3, 8])
@pytest.mark.parametrize("betas", [None, np.linspace(0, 0.5, 14)], ids=["adaptive", "given"])
def test_a_limit_on_clusters_is_kept_and_reported(clusters, betas):
    curve = bs.frontier(TABLE, betas, clusters=clusters)
    assert curve.converged
    assert curve.clusters.max() == clusters
    assert np.diff(curve.rate).min(initial=0) >= -1e-9
    for point in curve:
        oracles.assert_consistent(TABLE, point)
        assert point.status == "cluster_limit" or point.objective >= bs.solve(TABLE, point.beta).objective - 1e-7
    assert curve.relevance_at(99) == pytest.approx(curve.relevance.max())


@pytest.mark.parametrize("betas", [None, [0.1, 0.2]], ids=["adaptive", "given"])
@pytest.mark.parametrize(("budget", "amount"), [("max_iter", 2), ("time_limit", 1e-9)])
def test_a_spent_budget_is_reported(betas, budget, amount):
    with pytest.warns(bs.ConvergenceWarning, match=budget):
        curve = bs.frontier(TABLE, betas, **{budget: amount})
    assert not curve.converged
    for point in curve:
        oracles.assert_consistent(TABLE, point)


def test_progress_is_reported_and_can_stop_the_run():
    def stop(done):
        assert done <= 1
        raise KeyboardInterrupt

    table = np.random.default_rng(0).gamma(0.5, size=(300, 100))
    with pytest.raises(KeyboardInterrupt):
        bs.frontier(table, np.linspace(0.01, 0.1, 1000), progress=stop, threads=2)


def test_beta_above_one_names_the_other_convention():
    with pytest.warns(UserWarning, match="tishby_beta"):
        assert bs.frontier(TABLE, [2, 5]).clusters.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"betas": []}, "at least one"),
        ({"betas": [[0.1]]}, r"shape is \(1, 1\)"),
        ({"betas": [0.1, -1]}, r"betas\[1\] is -1"),
        ({"betas": [np.nan]}, r"betas\[0\] is nan"),
        ({"betas": [0.1], "resolution": 0.1}, "cannot be used with betas"),
        ({"resolution": 0}, "resolution"),
        ({"clusters": 0}, "clusters"),
    ],
)
def test_bad_arguments_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        bs.frontier(TABLE, **options)


@pytest.mark.parametrize("erased", [0.05, 0.1, 0.2, 0.3, 0.6])
@pytest.mark.parametrize("symbols", [2, 3, 7])
def test_the_corner_between_two_straight_stretches_is_kept(erased, symbols):
    table = oracles.product(np.eye(symbols), oracles.erasure([0.5, 0.5], erased))
    corner = np.log2(symbols)
    rates, relevances = corner + np.array([0, 0.5, 1]), corner + (1 - erased) * np.array([0, 0.5, 1])
    np.testing.assert_allclose(bs.frontier(table).relevance_at(rates), relevances, rtol=0, atol=1e-6)
