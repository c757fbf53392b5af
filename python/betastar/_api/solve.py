"""The optimum at one β, rate or relevance, and the plain iteration."""

import math
from typing import Any, overload

from .._base.checks import non_negative_number, warn
from .._base.options import checked_options
from .._base.runtime import Progress, Run
from .._data.gaussian import Gaussian
from .._data.joint import Joint, as_joint
from .._engine import solvers
from .._engine.encoders import aligned_encoder
from .._engine.search import DEFAULT_MAX_ITER, Search
from .._engine.trace import Trace
from .._results.gaussian import GaussianSolution
from .._results.solution import Solution, TableSolution, warn_if_unfinished
from . import gaussian


@overload
def solve(joint: Gaussian, *arguments: Any, **options: Any) -> GaussianSolution: ...
@overload
def solve(
    joint: Any, beta: float | None = None, *, rate: float | None = None, relevance: float | None = None,
    tishby_beta: float | None = None, alpha: float = 1.0, clusters: int | None = None, init: Any = None,
    tol: float | None = None, max_iter: int = DEFAULT_MAX_ITER, seed: int | None = 0, threads: int | None = None,
    progress: Progress = None, time_limit: float | None = None, trace: Trace = None,
) -> TableSolution: ...  # fmt: skip
@checked_options()
def solve(
    joint: Any,
    beta: float | None = None,
    *,
    rate: float | None = None,
    relevance: float | None = None,
    tishby_beta: float | None = None,
    alpha: float = 1.0,
    clusters: int | None = None,
    init: Any = None,
    tol: float | None = None,
    max_iter: int = DEFAULT_MAX_ITER,
    seed: int | None = 0,
    threads: int | None = None,
    progress: Progress = None,
    time_limit: float | None = None,
    trace: Trace = None,
) -> Solution:
    """Maximise I(Z;Y) − β·I(Z;X) over all encoders q(z|x), to `tol` bits.

    Give one of `beta`, `tishby_beta` (1/β), `rate` (an upper limit in bits) or `relevance` (a lower one). The solver
    chooses the number of clusters, up to `clusters`. `init` is a start, in any form that `Frontier.score` takes.
    With `alpha` below 1, β multiplies H(Z) − α·H(Z|X) instead; 0 is the deterministic bottleneck.
    By default `tol` is 1e-7, or with thousands of clusters up to 1e-4 of the objective; the result's `tol` says which.
    `trace` is a function, such as `print`, that gets a `Round` after each round of the search.

    >>> solution = solve([[9, 1], [1, 9]], rate=0.5)
    >>> round(solution.relevance, 4), solution.clusters
    (0.3027, 2)
    """
    goal, amount = one_goal(beta=beta, rate=rate, relevance=relevance, tishby_beta=tishby_beta)
    joint = joint if isinstance(joint, Gaussian) else as_joint(joint, threads)
    if goal == "relevance" and amount > joint.mutual_information * (1 + 1e-12) + 1e-14:
        raise ValueError(
            f"a relevance of {amount:.12g} bits is beyond the maximum, I(X;Y) = {joint.mutual_information:.12g} bits"
        )
    if isinstance(joint, Gaussian):
        gaussian.refuse_options(clusters=clusters is not None, init=init is not None, alpha=alpha < 1)
        return gaussian.solve(joint, goal, amount)
    if init is not None and goal != "beta":
        raise ValueError(f"init is a start for one β, so it cannot be used with {goal}")
    search = Search.of(clusters=clusters, tol=tol, max_iter=max_iter, seed=seed)
    with Run("solve", threads, progress, time_limit) as run:
        if goal == "beta":
            start = None if init is None else _start(init, joint)
            point = solvers.solve(joint, amount, alpha=alpha, start=start, search=search, run=run, trace=trace)
        else:
            point = solvers.solve_for(joint, goal, amount, alpha=alpha, search=search, run=run, trace=trace)
    solution = TableSolution(**point)
    if goal == "relevance" and solution.relevance < amount - 1e-9 and solution.converged:
        raise ValueError(
            f"a relevance of {amount:.12g} bits is beyond the maximum found with {clusters} clusters, "
            f"{solution.relevance:.12g} bits"
        )
    warn_if_unfinished([solution])
    return solution


@checked_options(beta=non_negative_number)
def blahut_arimoto(
    joint: Any,
    beta: float,
    init: Any,
    iterations: int = 100,
    *,
    alpha: float = 1.0,
    threads: int | None = None,
    progress: Progress = None,
    time_limit: float | None = None,
) -> TableSolution:
    """Make exactly `iterations` plain updates q(z|x) ∝ q(z) exp(−D(p(y|x) ‖ q(y|z)) / β) from the encoder `init`.

    This finds a local optimum at best and does not check it, so the result's `gap` is infinite and its `status` is
    `"max_iter"`. Use `solve` for the optimum. With `alpha` below 1, the right side is raised to the power 1/α.

    >>> blahut_arimoto([[9, 1], [1, 9]], 0.1, [[0.6, 0.4], [0.4, 0.6]]).encoder.round(3).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    warn_if_tishby(beta)
    joint = as_joint(joint, threads)
    with Run("Blahut-Arimoto", threads, progress, time_limit) as run:
        point = solvers.blahut_arimoto(joint, beta, _start(init, joint), alpha=alpha, iterations=iterations, run=run)
    solution = TableSolution(**point)
    if solution.iterations < iterations:
        warn_if_unfinished([solution])
    return solution


def one_goal(**goals: float | None) -> tuple[str, float]:
    """The name and amount of the one that was given, with Tishby's β as a β."""
    given = {name: value for name, value in goals.items() if value is not None}
    if len(given) != 1:
        got = " and ".join(given) or "none"
        raise ValueError(f"give exactly one of beta, rate, relevance and tishby_beta (got {got})")
    goal, amount = given.popitem()
    if goal == "beta":
        warn_if_tishby(amount)
    return ("beta", 1 / amount if amount > 0 else math.inf) if goal == "tishby_beta" else (goal, amount)


def warn_if_tishby(beta: float) -> None:
    if beta > 1:
        warn(
            f"β = {beta:g} is above 1, where the optimum is always trivial. Here β multiplies the rate; "
            "if yours multiplies the relevance, pass it as tishby_beta, or pass 1/β"
        )


def _start(init: Any, joint: Joint) -> solvers.Start:
    own = isinstance(init, TableSolution) and init.source is joint
    return init.encoding if own else aligned_encoder(init, joint, "init")
