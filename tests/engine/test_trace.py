"""The trace of a search."""

import threading

import numpy as np
import pytest

import betastar as bs

TABLE = np.random.default_rng(0).gamma(0.5, size=(200, 12))


@pytest.mark.parametrize("alpha", [1, 0.5, 0])
def test_the_last_round_is_the_answer(alpha):
    rounds = []
    best = bs.solve(TABLE[: 200 if alpha == 1 else 8], 0.15, alpha=alpha, trace=rounds.append)
    assert rounds[-1] == pytest.approx((0.15, best.objective, best.gap, best.clusters, best.iterations))
    assert f"clusters {best.clusters}" in str(rounds[-1])


def test_rounds_close_in_on_the_optimum_and_do_not_change_it():
    rounds = []
    best = bs.solve(TABLE, 0.2, trace=rounds.append)
    assert best.objective == bs.solve(TABLE, 0.2).objective
    assert rounds[0].clusters < best.clusters
    assert rounds[0].gap > 1e-3 > 1e-6 > rounds[-1].gap
    assert all(each.objective <= best.objective + 1e-9 for each in rounds)
    assert [each.updates for each in rounds] == sorted(each.updates for each in rounds)


def test_a_frontier_reports_every_beta_on_the_calling_thread():
    betas, seen = np.linspace(0.1, 0.3, 30), set()
    bs.frontier(TABLE[:40], betas, threads=2, trace=lambda each: seen.add((each.beta, threading.get_ident())))
    assert seen >= {(beta, threading.get_ident()) for beta in betas}
    assert len({thread for _, thread in seen}) == 1


def test_a_target_reports_the_betas_that_it_tries():
    rounds = []
    best = bs.solve(TABLE, rate=1, trace=rounds.append)
    assert len({each.beta for each in rounds}) > 2
    assert rounds[-1].beta == best.beta


@pytest.mark.parametrize("betas", [None, np.linspace(0.1, 0.3, 30)])
def test_an_exception_from_the_trace_ends_the_call(betas):
    with pytest.raises(ZeroDivisionError):
        bs.frontier(TABLE[:40], betas, threads=2, trace=lambda _: 1 / 0)


def test_a_trace_must_be_a_function():
    with pytest.raises(TypeError, match="trace must be a function"):
        bs.solve(TABLE, 0.2, trace=True)
