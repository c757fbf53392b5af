"""Finding β*, the critical β above which nothing is learned."""

from typing import Any, Literal, overload

from .._base.checks import ConvergenceWarning, seed_number, warn
from .._base.options import OPTIONS, checked_options
from .._base.runtime import Progress, Run
from .._data.gaussian import Gaussian
from .._data.joint import as_joint
from .._engine import solvers
from .._engine.solvers import Effort
from .._results.gaussian import GaussianThreshold
from .._results.threshold import TableThreshold, Threshold
from .gaussian import refuse_options

type Method = Literal["auto", "brent", "bisection"]


def _effort(certify: Any, name: str) -> Effort:
    """The command line names its own effort, between the default and `True`."""
    if isinstance(certify, Effort):
        return certify
    return Effort.FULL if OPTIONS[name](certify, name) else Effort.GENERAL


@overload
def beta_star(joint: Gaussian, *arguments: Any, **options: Any) -> GaussianThreshold: ...
@overload
def beta_star(
    joint: Any, method: Method = "auto", *, alpha: float = 1.0, certify: bool | None = None,
    starts: int | None = None, tol: float = 1e-10, max_iter: int = 2000, seed: int | None = 0,
    threads: int | None = None, progress: Progress = None, time_limit: float | None = None,
) -> TableThreshold: ...  # fmt: skip
@checked_options(certify=_effort)
def beta_star(
    joint: Any,
    method: Method = "auto",
    *,
    alpha: float = 1.0,
    certify: bool | Effort | None = None,
    starts: int | None = None,
    tol: float = 1e-10,
    max_iter: int = 2000,
    seed: int | None = 0,
    threads: int | None = None,
    progress: Progress = None,
    time_limit: float | None = None,
) -> Threshold:
    """Find β* = sup over r of D(rW ‖ p_Y) / D(r ‖ p_X), the most relevance that a bit of rate can buy.

    `joint` is a `Joint`, a table or a `Gaussian`. `method="auto"` raises the ratio of many witnesses; `"brent"` and
    `"bisection"` search for the β at which the last witness stops paying, to a relative `tol`. `starts` overrides the
    number of starting witnesses and `max_iter` limits the steps of each. The value is proved to 1e-4 if the smaller
    alphabet has at most four letters and that is cheap. `certify=False` skips that proof, and `certify=True` spends up
    to a minute on it, for up to 12 letters. With `alpha` below 1 it is the threshold for the cost H(Z) − α·H(Z|X),
    which is at most β*; `method`, `certify`, `tol` and `max_iter` are for α = 1 alone.

    >>> round(beta_star([[9, 1], [1, 9]]).value, 10)
    0.64
    """
    if isinstance(joint, Gaussian):
        refuse_options(alpha=alpha < 1)
        return GaussianThreshold.of(joint, method)
    joint = as_joint(joint, threads)
    effort = Effort.QUICK if certify is None else Effort(certify)
    with Run("β*", threads, progress, time_limit) as run:
        found = solvers.threshold(
            joint, alpha=alpha, method=method, effort=effort, starts=starts, tol=tol, max_iter=max_iter,
            seed=seed_number(seed), run=run,
        )  # fmt: skip
    if not found["converged"]:
        message = "the search for β* ran out of steps or time; its value is a lower bound that may still rise"
        warn(message, ConvergenceWarning)
    return TableThreshold(**found)
