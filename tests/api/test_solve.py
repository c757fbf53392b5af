"""The optimum at one β, rate or relevance. Each objective is recomputed from the encoder."""

import numpy as np
import pytest
import scipy.sparse as sp

import awkward
import betastar as bs
import oracles
import tables

P_X = np.array([0.05, 0.1, 0.2, 0.25, 0.4])
ERASURE = oracles.erasure(P_X, 0.3)
FUNCTION = oracles.function_of_x(P_X, [0, 1, 2, 1, 0])
TABLE = np.random.default_rng(0).gamma(0.5, size=(30, 12))


def checked(table, *goal, **options):
    found = bs.solve(table, *goal, **options)
    oracles.assert_consistent(table, found)
    assert found.converged
    assert found.status == "optimal" or "clusters" in options
    return found


@pytest.mark.parametrize("flips", [(1e-9,), (0.1,), (0.45,), (0.05, 0.2), (0.1, 0.1), (0.02, 0.1, 0.25)], ids=str)
def test_closed_form_of_flipped_bits(flips):
    table = oracles.product(*map(oracles.symmetric, flips))
    for share in (0, 1e-6, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.9999):
        beta = share * (1 - 2 * min(flips)) ** 2
        expected = sum(oracles.flipped_bit_optimum(flip, beta) for flip in flips)
        assert checked(table, beta).objective == pytest.approx(expected, abs=1e-7), share


@pytest.mark.parametrize(("table", "slope", "end"), [(ERASURE, 0.7, P_X), (FUNCTION, 1, FUNCTION.sum(axis=0))])
def test_closed_form_of_straight_frontiers(table, slope, end):
    end = oracles.entropy(end)
    for beta in slope * np.array([0, 1e-6, 0.5, 0.999, 1 - 1e-6, 1]):
        found = checked(table, beta)
        assert found.objective == pytest.approx((slope - beta) * end, abs=1e-7)
        assert found.rate > 0.1
    for rate in end * np.array([1e-4, 0.1, 0.5, 0.9, 0.9999]):
        for found in (checked(table, rate=rate), checked(table, relevance=slope * rate)):
            assert (found.rate, found.relevance, found.beta) == pytest.approx((rate, slope * rate, slope), abs=1e-6)


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("name", ["colour", "20ng_word_by_group"])
def test_real_tables_meet_the_best_known_from_cold(name):
    table = tables.REAL[name]()
    joint = bs.Joint(table)
    for beta, best in tables.reference()["objective_bits_by_beta"][name].items():
        found = bs.solve(joint, float(beta))
        assert oracles.objective(table, found.encoder, float(beta)) >= best - 1e-7, beta
        assert found.status == "optimal", beta


@pytest.mark.parametrize("family", tables.FAMILIES)
def test_a_wider_search_finds_no_more(family):
    for seed in range(15):
        table = tables.synthetic(family, seed, 25)
        beta = bs.beta_star(table).value * (0.02, 0.2, 0.5, 0.7, 0.9)[seed % 5]
        found = checked(table, beta)
        shortfall = oracles.wide_optimum(table, beta, found.encoder) - found.objective
        assert shortfall <= 1e-7, seed
        assert not found.certified or shortfall <= found.gap + 1e-12, seed


@pytest.mark.parametrize(
    ("seed", "beta"), [(0, 0.616), (3, 0.604), (11, 0.621), (13, 0.613), (34, 0.611), (40, 0.603), (59, 0.618)]
)
def test_small_groups_of_unlike_rows_are_found(seed, beta):
    table = tables.scattered(seed, 150, 100, 5)
    found = checked(table, beta)
    assert oracles.group_price(table, found) < 1e-6
    assert bs.frontier(table, [beta, 1.02 * beta, 1.05 * beta]).objective.max() > found.objective - 1e-6


def test_a_wide_table_grows_to_the_optimum_that_merging_finds():
    table = tables.scattered(0, 150, 6000, 50)
    joint = bs.Joint(table)
    whole = bs.solve(joint, 0)
    grown = checked(table, 1.02 * whole.relevance / whole.rate)
    assert 1 < grown.clusters < 150
    assert grown.objective == pytest.approx(bs.solve(joint, grown.beta, init=np.eye(150)).objective, abs=1e-7)
    assert bs.solve(joint, rate=grown.rate).relevance == pytest.approx(grown.relevance, abs=1e-6)


@pytest.mark.parametrize("family", tables.FAMILIES)
def test_informative_exactly_below_the_threshold(family):
    for seed in range(20, 30):
        table = tables.synthetic(family, seed, 25)
        critical = bs.beta_star(table).value
        for share in (0.9, 0.999, 1 - 1e-5, 1 - 1e-7):
            found = checked(table, critical * share)
            assert (found.clusters > 1, found.relevance > 0, found.objective > -1e-12) == (True,) * 3, (seed, share)
        if critical * (1 + 1e-7) <= 1:
            above = checked(table, critical * (1 + 1e-7))
            assert (above.clusters, above.rate, above.relevance) == (1, 0, 0), seed


@pytest.mark.parametrize(
    "table",
    [
        oracles.symmetric(0.3, 3),
        oracles.symmetric(0.5, 8),
        oracles.product(oracles.erasure([0.5, 0.5], 0.3), oracles.symmetric(0.2)),
        np.kron(np.diag([1, 2, 3]), [[3, 1], [1, 2]]),
    ],
    ids=["three symbols", "eight symbols", "erased and flipped", "disconnected"],
)
def test_a_tie_at_the_threshold_goes_to_the_informative_optimum(table):
    """These frontiers begin with a straight stretch, which a target reaches by mixing."""
    critical = bs.beta_star(table).value
    tied = checked(table, critical)
    assert tied.rate > 0.05
    assert tied.objective == pytest.approx(0, abs=1e-7)
    for found in (checked(table, rate=tied.rate / 3), checked(table, relevance=tied.relevance / 3)):
        assert found.rate == pytest.approx(tied.rate / 3, abs=1e-6)
        assert found.relevance == pytest.approx(critical * found.rate, abs=1e-7)


def test_with_no_tie_the_threshold_is_trivial():
    table = oracles.symmetric(0.1)
    assert checked(table, bs.beta_star(table).value).clusters == 1


@pytest.mark.parametrize("flip", [0.001, 0.1, 0.45])
@pytest.mark.parametrize("rate", [1e-5, 0.01, 0.5, 0.99, 0.99999])
def test_closed_form_of_targets(flip, rate):
    table, relevance = oracles.symmetric(flip), oracles.flipped_bit_relevance(flip, rate)
    for found in (checked(table, rate=rate), checked(table, relevance=relevance)):
        assert (found.rate, found.relevance) == pytest.approx((rate, relevance), abs=1e-6)
        assert found.relevance == pytest.approx(oracles.flipped_bit_relevance(flip, found.rate), abs=1e-7)


def test_a_target_on_a_straight_stretch_between_two_curved_ones():
    table = oracles.product(oracles.symmetric(0.05), oracles.erasure([0.5, 0.5], 0.4))
    for rate in (1.0, 1.4, 1.8):
        found = checked(table, rate=rate)
        assert (found.rate, found.beta) == pytest.approx((rate, 0.6), abs=1e-6)
        assert found.relevance - 0.6 * found.rate == pytest.approx(oracles.flipped_bit_optimum(0.05, 0.6), abs=1e-7)


@pytest.mark.parametrize("family", tables.FAMILIES)
def test_targets_are_met_from_the_allowed_side_by_an_optimum(family):
    for seed in range(40, 50):
        table, share = tables.synthetic(family, seed, 15), (0.001, 0.1, 0.4, 0.8, 0.99)[seed % 5]
        joint = bs.Joint(table)
        rate, relevance = share * joint.sufficient_entropy, share * joint.mutual_information
        by_rate, by_relevance = checked(table, rate=rate), checked(table, relevance=relevance)
        assert -1e-12 <= rate - by_rate.rate <= 1e-6, seed
        assert -1e-12 <= by_relevance.relevance - relevance <= 1e-6, seed
        for found in (by_rate, by_relevance):
            assert found.objective >= bs.solve(joint, found.beta).objective - 1e-7, seed


@pytest.mark.parametrize("kind", awkward.KINDS)
@pytest.mark.parametrize("goal", ["rate", "relevance"])
def test_targets_on_awkward_tables(kind, goal):
    for seed in range(30):
        table = awkward.table(kind, seed)
        joint = bs.Joint(table)
        end = joint.sufficient_entropy if goal == "rate" else joint.mutual_information
        amount = end * (0.01, 0.3, 0.7, 0.99)[seed % 4]
        found = checked(table, **{goal: amount})
        assert getattr(found, goal) == pytest.approx(amount, abs=1e-6), seed
        assert found.objective >= bs.solve(joint, found.beta).objective - 1e-7, seed


@pytest.mark.parametrize("goal", ["rate", "relevance"])
@pytest.mark.parametrize("clusters", [None, 4])
def test_a_target_takes_few_more_updates_than_its_beta(goal, clusters):
    ratios = []
    for seed in range(6):
        joint = bs.Joint(np.random.default_rng(seed).gamma(0.5 + seed / 2, size=(40 + 30 * seed, 12)))
        plain = bs.solve(joint, (0.8, 0.5, 0.3)[seed % 3] * bs.beta_star(joint).value, clusters=clusters)
        found = bs.solve(joint, clusters=clusters, **{goal: getattr(plain, goal)})
        assert getattr(found, goal) == pytest.approx(getattr(plain, goal), abs=1e-11), seed
        if clusters is None:
            assert found.relevance - plain.beta * found.rate >= plain.objective - 1e-7, seed
        ratios.append(found.iterations / plain.iterations)
    assert np.exp(np.log(ratios).mean()) < 2.5


@pytest.mark.parametrize("flip", [0.01, 0.1, 0.4])
def test_closed_form_of_a_flipped_bit_at_a_target(flip):
    for noise in (0.49, 0.4, 0.2, 0.01, 1e-5):
        both = flip + noise - 2 * flip * noise
        rate, relevance = (1 - oracles.entropy(np.array([p, 1 - p])) for p in (noise, both))
        by_rate, by_relevance = (
            checked(oracles.symmetric(flip), **goal) for goal in ({"rate": rate}, {"relevance": relevance})
        )
        for found in (by_rate, by_relevance):
            assert (found.rate, found.relevance) == pytest.approx((rate, relevance), abs=1e-9), noise


@pytest.mark.parametrize("kind", awkward.KINDS)
def test_optima_of_awkward_tables(kind):
    for seed in range(16):
        table = awkward.table(kind, seed)
        if beta := bs.beta_star(table).value * (1e-4, 0.01, 0.2, 0.5, 0.8, 0.95, 0.999, 0.99999)[seed % 8]:
            found = checked(table, beta)
            assert found.clusters > 1, seed
            assert found.objective >= oracles.wide_optimum(table, beta, found.encoder, 100) - 1e-7, seed


@pytest.mark.parametrize("kind", [kind for kind in awkward.KINDS if kind != "twins"])
def test_two_clusters_of_awkward_tables_match_brute_force(kind):
    for seed in range(33):
        table = awkward.table(kind, seed)[:8]
        table = table[:, table.any(axis=0)]
        beta = bs.beta_star(table).value * (0, 0.1, 0.5)[seed % 3]
        assert checked(table, beta, clusters=2).objective >= oracles.brute_force_optimum(table, beta, 2, 50) - 1e-7, (
            seed
        )


def test_targets_at_the_ends():
    joint = bs.Joint(TABLE)
    for goal in ({"rate": 0}, {"relevance": 0}):
        assert checked(TABLE, **goal).clusters == 1
    end = joint.sufficient_entropy, joint.mutual_information
    for goal in ({"rate": end[0]}, {"rate": 99}, {"rate": np.inf}, {"relevance": end[1]}, {"beta": 0}):
        found = checked(TABLE, **goal)
        assert (found.rate, found.relevance) == pytest.approx(end, abs=1e-12)
    with pytest.raises(ValueError, match=f"maximum.*{end[1]:.12g}"):
        bs.solve(joint, relevance=end[1] + 1e-6)
    with pytest.raises(ValueError, match=r"maximum .* 2 clusters"):
        bs.solve(joint, relevance=0.9 * end[1], clusters=2)


@pytest.mark.parametrize("family", tables.FAMILIES)
@pytest.mark.parametrize("clusters", [2, 3])
def test_few_clusters_match_brute_force(family, clusters):
    candidates = (tables.synthetic(family, seed, 8) for seed in range(100))
    for index, table in enumerate([table for table in candidates if 4 <= len(table) <= 9 - clusters][:8]):
        beta = bs.beta_star(table).value * (0, 0.05, 0.3, 0.6)[index % 4]
        found, best = checked(table, beta, clusters=clusters), bs.solve(table, beta).objective
        assert found.clusters <= clusters
        assert found.objective >= oracles.brute_force_optimum(table, beta, clusters) - 1e-7, index
        if found.objective < best - 2e-7:
            assert (found.status, found.certified) == ("cluster_limit", False), index
            # An unproved gap is an estimate.
            assert found.gap >= 0.9 * (best - found.objective), index


@pytest.mark.parametrize("clusters", [1, 2, 4])
def test_targets_with_few_clusters_keep_to_their_side(clusters):
    for rate in (0.01, 0.3, 0.9, 3):
        found = checked(TABLE, rate=rate, clusters=clusters)
        assert (found.clusters <= clusters, found.rate <= rate + 1e-12) == (True, True)
        again = checked(TABLE, relevance=0.999 * found.relevance, clusters=clusters)
        assert (again.clusters <= clusters, again.relevance >= 0.999 * found.relevance - 1e-12) == (True, True)
        assert again.rate <= found.rate + 1e-6


def test_a_generous_limit_changes_nothing():
    found = checked(TABLE, 0.1, clusters=10**9)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(bs.solve(TABLE, 0.1).objective, abs=1e-7)


def test_a_straight_stretch_is_reached_with_more_clusters_than_a_dense_state_holds():
    """An erasure whose columns are repeated until a dense state could hold far fewer clusters than rows."""
    rows, each = 300, 1000
    own = sp.kron(sp.eye_array(rows), np.ones((1, each)))
    found = bs.solve(sp.hstack([own, np.full((rows, 1), each / 4)], format="csr"), rate=7.0)
    assert (found.rate, found.relevance) == pytest.approx((7, 0.8 * 7), abs=1e-6)
    assert found.status == "optimal"


def test_hundreds_of_components_are_told_apart():
    blocks = np.random.default_rng(0).random((400, 3, 2))
    table = sp.block_diag([sp.coo_array(block) for block in blocks], format="csr")
    found = bs.solve(table, 0.9)
    assert found.status == "optimal"
    assert found.objective >= 0.1 * oracles.entropy(blocks.sum(axis=(1, 2)) / blocks.sum()) - 1e-12
    oracles.assert_consistent(table.toarray(), found)


def test_very_many_columns_do_not_limit_the_clusters():
    """The optimum has a cluster for each block. Repeating the columns changes no information."""
    table = sp.kron(sp.eye_array(40), np.repeat([[3, 2], [2, 3]], 400, axis=1))
    table = sp.hstack([table, np.full((80, 1), 1e-9)], format="csr")  # or the components would give the answer away
    found = bs.solve(table, 0.5, tol=1e-3)
    assert (found.status, found.clusters) == ("optimal", 40)
    assert found.objective == pytest.approx(0.5 * np.log2(40), abs=1e-3)


@pytest.mark.parametrize("goal", [{"beta": 0.15}, {"rate": 1}, {"relevance": 0.3}], ids=str)
@pytest.mark.parametrize(("budget", "amount"), [("max_iter", 2), ("time_limit", 1e-9)])
def test_a_spent_budget_gives_the_best_so_far_and_a_warning(goal, budget, amount):
    with pytest.warns(bs.ConvergenceWarning, match=budget):
        found = bs.solve(TABLE, **goal, **{budget: amount})
    oracles.assert_consistent(TABLE, found)
    assert (found.status, found.converged, found.certified) == (budget, False, False)
    assert found.rate <= goal.get("rate", np.inf) + 1e-12
    assert found.relevance >= goal.get("relevance", 0) - 1e-12


def test_any_start_reaches_the_optimum():
    rng, best = np.random.default_rng(0), bs.solve(TABLE, 0.2)
    halves = np.eye(5)[np.arange(30) % 2]
    for init in (best, bs.solve(TABLE, 0), bs.solve(TABLE, 0.9), np.ones((30, 4)), halves, rng.random((30, 100))):
        assert checked(TABLE, 0.2, init=init).objective == pytest.approx(best.objective, abs=1e-7)
        assert checked(TABLE, 0.2, init=init, clusters=2).clusters == 2


def test_a_start_is_never_made_worse():
    for seed in range(10):
        table = np.random.default_rng(seed).gamma(0.5, size=(40, 20))
        start = max((bs.solve(table, 0.02, clusters=5, seed=other) for other in range(3)), key=lambda s: s.objective)
        assert checked(table, 0.02, clusters=5, init=start.encoder, seed=9).objective >= start.objective - 1e-7


def test_the_parts_of_a_solution_agree():
    found = checked(TABLE, tishby_beta=5)
    q_zy = found.encoder.T @ oracles.normalised(TABLE)
    assert (found.beta, found.tishby_beta) == pytest.approx((0.2, 5))
    np.testing.assert_allclose(found.marginal[:, None] * found.decoder, q_zy, atol=1e-12)
    np.testing.assert_allclose(np.asarray(found.joint), q_zy, atol=1e-12)
    np.testing.assert_allclose(oracles.exact_update(TABLE, found.encoder, 0.2), found.encoder, atol=1e-4)
    assert found.entropy == pytest.approx(oracles.entropy(found.marginal), abs=1e-12)
    assert found.joint.mutual_information == pytest.approx(found.relevance, abs=1e-12)
    assert bs.beta_star(found.joint).value <= bs.beta_star(TABLE).value + 1e-8
    np.testing.assert_array_equal(found.encoder, bs.solve(TABLE, 0.2).encoder)


@pytest.mark.parametrize("beta", [1e-300, 1e-12, 1e-9, 1e-6])
def test_a_tiny_beta_keeps_everything(beta):
    joint = bs.Joint(TABLE)
    expected = joint.mutual_information - beta * joint.sufficient_entropy
    assert checked(TABLE, beta).objective == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("table", [[[3]], [[1, 2, 3]], [[1], [2], [3]], np.outer([1, 2, 3], [0.1, 0.7])], ids=str)
@pytest.mark.parametrize("goal", [{"beta": 0}, {"beta": 0.5}, {"rate": 1}, {"relevance": 0}], ids=str)
def test_with_nothing_to_learn_there_is_one_cluster(table, goal):
    found = checked(table, **goal)
    assert (found.clusters, found.rate, found.relevance, found.certified) == (1, 0, 0, True)


@pytest.mark.parametrize("side", [0, 1])
def test_a_very_light_row_or_column_changes_nothing(side):
    table = np.insert(TABLE, 0, 1e-200 * np.arange(TABLE.shape[1 - side]), axis=side)
    for beta in (1e-6, 0.1, 0.25):
        assert checked(table, beta).objective == pytest.approx(bs.solve(TABLE, beta).objective, abs=1e-7)


@pytest.mark.parametrize("beta", [1.001, 50, np.inf])
def test_beta_above_one_is_trivial_and_names_the_other_convention(beta):
    with pytest.warns(UserWarning, match="tishby_beta"):
        found = checked(FUNCTION, beta)
    assert (found.clusters, found.objective, found.certified) == (1, 0, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "exactly one"),
        ({"beta": 0.1, "rate": 1}, "beta and rate"),
        *(({goal: bad}, goal) for goal in ("beta", "rate", "relevance", "tishby_beta") for bad in (-1, np.nan)),
        *(({"beta": 0.1, name: 0}, name) for name in ("clusters", "tol", "max_iter", "threads", "time_limit")),
        ({"beta": 0.1, "init": np.eye(3)}, "3 rows, but the table has 30"),
    ],
)
def test_bad_arguments_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        bs.solve(TABLE, **options)


@pytest.mark.parametrize("rate", [0.2, 1.3])
def test_the_labels_of_a_blend_are_its_likeliest_clusters(rate):
    table = np.vstack([oracles.erasure([0.2, 0.3, 0.5], 0.4), np.zeros(4)])
    found = checked(table, rate=rate)
    np.testing.assert_array_equal(found.labels, found.encoder.argmax(axis=1))


@pytest.mark.parametrize("seed", [212, 366])
def test_a_cluster_that_gets_no_rows_does_not_spoil_a_limited_search(seed):
    table = np.random.default_rng(seed).random((17, 6))
    rounds = []
    found = checked(table, 0, clusters=6, trace=rounds.append)
    assert max(max(one.objective, one.gap) for one in rounds) <= np.log2(17)
    assert (found.clusters, found.status) == (6, "cluster_limit")
