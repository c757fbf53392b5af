import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.optimize import brentq
from scipy.stats import entropy

import betastar as bs
import oracles

MEANINGS = np.exp(-((np.arange(7)[:, None] - np.arange(7)) ** 2) / 2) / np.arange(1, 8)[:, None]
ERASURE = np.column_stack([0.6 * np.eye(7), np.full(7, 0.4)])
WORDS = np.vstack([np.zeros(7, int), np.arange(7), np.sort(np.random.default_rng(0).integers(4, size=(30, 7)))])
WORDS[2::3] = WORDS[2::3, [3, 0, 5, 1, 6, 2, 4]]


def assert_alike(found, alone):
    for name, within in {"rate": 1e-12, "rate_gap": 5e-6, "relevance_gap": 5e-7, "beta": 1e-3, "gnid": 2e-3}.items():
        assert [getattr(one, name) for one in found] == pytest.approx([getattr(one, name) for one in alone], abs=within)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (MEANINGS, {}),
        (MEANINGS, {"betas": [0.5]}),
        (MEANINGS, {"clusters": 3}),
        (MEANINGS, {"alpha": 0.5, "resolution": 0.01}),
        (MEANINGS, {"alpha": 0}),
        (ERASURE, {}),
        (np.ones((7, 2)), {}),
    ],
)
def test_many_scores_are_those_of_a_loop(table, options):
    curve = bs.frontier(table, **options)
    found = curve.score_all(WORDS)
    assert_alike(found, [curve.score(words) for words in WORDS])
    for score in found[::4]:
        oracles.assert_consistent(table, score.optimum)
        if not options:
            assert score.optimum.objective == pytest.approx(bs.solve(table, score.beta).objective, abs=2e-7)


@pytest.mark.parametrize("alpha", [0, 1])
def test_empty_and_equal_rows_do_not_disturb_the_distances(alpha):
    curve = bs.frontier(MEANINGS[[0, 1, 1, 3, 4, 5, 6]] * [[1], [1], [2], [0], [1], [1], [1]], alpha=alpha)
    for words, score in zip(WORDS[2:], curve.score_all(WORDS[2:]), strict=True):
        pair = np.eye(7)[words], score.optimum.encoder
        own, other, shared = (
            oracles.mutual_information(pair[i].T * curve.source.p_x @ pair[j]) for i, j in ((0, 0), (1, 1), (0, 1))
        )
        assert score.gnid == pytest.approx(1 - shared / max(own, other), abs=1e-9)


def test_gaps_meet_the_closed_form_of_a_symmetric_channel():
    flips = np.linspace(0.001, 0.45, 200)
    encoders = [[[1 - flip, flip], [flip / 3, 1 - flip / 3]] for flip in flips]
    for score in bs.frontier([[9, 1], [1, 9]], [0.3]).score_all(encoders):
        noise = flip_with_information(score.rate)
        channel = np.array([[1 - noise, noise], [noise, 1 - noise]])
        relevance = oracles.mutual_information(channel @ [[9, 1], [1, 9]])
        assert score.relevance + score.relevance_gap == pytest.approx(relevance, abs=1e-7)


def flip_with_information(bits):
    return brentq(lambda flip: 1 - entropy([flip, 1 - flip], base=2) - bits, 0, 0.5, xtol=1e-14)


def test_any_collection_of_any_forms(round_trip):
    curve = bs.frontier(MEANINGS)
    words = WORDS[3]
    matrix = 5.0 * np.eye(4)[words]
    alone = [curve.score(words)] * 4
    mixed = matrix, sp.csr_array(matrix), pd.Series(words)[::-1], [f"w{word}" for word in words]
    for encoders in np.stack([matrix] * 4), [words.tolist()] * 4, [words * 1000 - 5] * 4, iter(mixed):
        assert_alike(curve.score_all(encoders), alone)
    named = curve.score_all({"b": words, "a": WORDS[4]}, threads=1)
    assert list(named) == ["b", "a"]
    round_trip(named["a"])
    assert curve.score_all([]) == []
    pair = bs.frontier(bs.Gaussian(np.eye(2), 1, [0.6, 0.3]))
    assert_alike(pair.score_all([[1, 0], [1, 1]]), [pair.score([1, 0]), pair.score([1, 1])])


@pytest.mark.parametrize("cell", [-1, np.nan, np.inf, 0])
def test_a_bad_encoder_is_named(cell):
    stack = np.ones((3, 7, 2))
    stack[2, 4] = cell
    with pytest.raises(ValueError, match=r"row 4 of encoders\[2\]"):
        bs.frontier(MEANINGS, [0.5]).score_all(stack)


def test_one_encoder_is_not_many():
    curve = bs.frontier(MEANINGS, [0.5])
    for encoder in WORDS[3], pd.DataFrame(np.eye(7)), curve[0]:
        with pytest.raises((TypeError, ValueError), match="encoders"):
            curve.score_all(encoder)
