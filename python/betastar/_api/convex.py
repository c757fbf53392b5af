"""Channel capacity and rate-distortion, the convex problems that share the bottleneck's iteration."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from .._base.alignment import label_order
from .._base.arrays import Floats
from .._base.checks import ConvergenceWarning, warn
from .._base.options import checked_options
from .._base.runtime import Progress, Run, call_with_threads
from .._data.joint import Joint, as_joint
from .._data.source import Source
from .._engine import convex
from .._engine.search import DEFAULT_MAX_ITER
from .._results.convex import Capacity, RateDistortion, RateDistortionCurve


@checked_options()
def capacity(
    channel: Any,
    *,
    tol: float | None = None,
    max_iter: int = DEFAULT_MAX_ITER,
    threads: int | None = None,
    progress: Progress = None,
    time_limit: float | None = None,
) -> Capacity:
    """Find the largest I(X;Y) over all input distributions, in bits, with a proved upper bound.

    `channel` is p(y|x), dense or sparse, whose rows sum to 1; or a `Joint`, whose p(x) is ignored. `tol` is the gap to
    reach: by default 1e-9 bits, or 1e-6 for over 512 × 512 cells.

    >>> found = capacity([[1, 0], [0.5, 0.5]])
    >>> round(found.value, 8), found.p_x.round(6).tolist()
    (0.32192809, [0.6, 0.4])
    """
    if not isinstance(channel, Joint):
        channel = call_with_threads(lambda: Joint.from_channel(None, channel), threads)
    with Run("capacity", threads, progress, time_limit) as run:
        found = Capacity(**convex.capacity(_plain(channel), tol=tol, max_iter=max_iter, run=run))
    _warn_if_unfinished([found])
    return found


@checked_options()
def least_informative_prior(
    systems: Iterable[Any],
    *,
    tol: float | None = None,
    max_iter: int = DEFAULT_MAX_ITER,
    threads: int | None = None,
    progress: Progress = None,
    time_limit: float | None = None,
) -> Floats:
    """The mean of the input distributions that reach the capacity of several naming systems (Zaslavsky et al. 2018).

    `systems` is a list or dict of tables, each with the same meanings on its rows and its own words on its columns.
    Rows are normalised, so counts will do, and are matched to the first table's by label. The options are those of
    `capacity`, for each system.

    >>> least_informative_prior([[[9, 0], [4, 0], [0, 7]], [[5, 0], [0, 5], [0, 2]]]).round(6).tolist()
    [0.375, 0.25, 0.375]
    """
    if isinstance(systems, str | bytes) or getattr(systems, "ndim", None) == 2 or not isinstance(systems, Iterable):
        raise TypeError(f"systems must be a list or dict of tables, not one {type(systems).__name__}")
    named = dict(systems if isinstance(systems, Mapping) else enumerate(systems))
    if not named:
        raise ValueError("systems is empty")
    found, priors = [], []
    with Run("capacity", threads, progress, time_limit) as run:
        for name, system in named.items():
            one = Capacity(**convex.capacity(_plain(as_joint(system, threads)), tol=tol, max_iter=max_iter, run=run))
            found.append(one)
            meanings = found[0].x_labels
            if len(one.p_x) != len(meanings):
                raise ValueError(f"systems[{name!r}] has {len(one.p_x)} rows, but the first has {len(meanings)}")
            order = label_order(one.x_labels, meanings, f"systems[{name!r}]", owner="the first system")
            priors.append(one.p_x if order is None else one.p_x[order])
    _warn_if_unfinished(found)
    return np.asarray(np.mean(priors, axis=0))


@overload
def rate_distortion(
    p_x: ArrayLike | None, cost: Any, beta: float, *, tol: float | None = None, max_iter: int = DEFAULT_MAX_ITER,
    threads: int | None = None, progress: Progress = None, time_limit: float | None = None,
) -> RateDistortion: ...  # fmt: skip
@overload
def rate_distortion(
    p_x: ArrayLike | None, cost: Any, *, rate: float, tol: float | None = None, max_iter: int = DEFAULT_MAX_ITER,
    threads: int | None = None, progress: Progress = None, time_limit: float | None = None,
) -> RateDistortion: ...  # fmt: skip
@overload
def rate_distortion(
    p_x: ArrayLike | None, cost: Any, *, distortion: float, tol: float | None = None, max_iter: int = DEFAULT_MAX_ITER,
    threads: int | None = None, progress: Progress = None, time_limit: float | None = None,
) -> RateDistortion: ...  # fmt: skip
@overload
def rate_distortion(
    p_x: ArrayLike | None, cost: Any, *, betas: ArrayLike | None = None, resolution: float | None = None,
    tol: float | None = None, max_iter: int = DEFAULT_MAX_ITER, threads: int | None = None, progress: Progress = None,
    time_limit: float | None = None,
) -> RateDistortionCurve: ...  # fmt: skip
@checked_options()
def rate_distortion(
    p_x: ArrayLike | None,
    cost: Any,
    beta: float | None = None,
    *,
    rate: float | None = None,
    distortion: float | None = None,
    betas: ArrayLike | None = None,
    resolution: float | None = None,
    tol: float | None = None,
    max_iter: int = DEFAULT_MAX_ITER,
    threads: int | None = None,
    progress: Progress = None,
    time_limit: float | None = None,
) -> RateDistortion | RateDistortionCurve:
    """Minimise distortion + β·rate, where the distortion is the mean of `cost[x, z]` and the rate is I(Z;X) in bits.

    `p_x` is any weights, or None for uniform. An infinite cost forbids the pair. `beta`, or an upper limit on the
    `rate` or the `distortion`, gives one point. `betas` gives a curve with a point for each. With none of them the
    whole curve is traced, to `resolution` bits: by default 1e-3 of its range. `tol` is the gap to reach at each point:
    by default 1e-9 bits, or 1e-6 for over 512 × 512 cells.

    >>> round(rate_distortion([0.5, 0.5], [[0, 1], [1, 0]], distortion=0.1).rate, 8)
    0.53100441
    """
    asked = {"beta": beta, "rate": rate, "distortion": distortion, "betas": betas, "resolution": resolution}
    given: dict[str, Any] = {name: amount for name, amount in asked.items() if amount is not None}
    if len(given) > 1:
        raise ValueError(f"give only one of {' and '.join(given)}")
    goal, amount = given.popitem() if given else ("resolution", 0)
    source = Source.of(p_x, cost)
    with Run("rate-distortion", threads, progress, time_limit) as run:
        amounts = np.sort(amount)[::-1] if goal == "betas" else amount
        found = convex.rate_distortion(source, goal.removesuffix("s"), amounts, tol=tol, max_iter=max_iter, run=run)
    points = tuple(RateDistortion(**fields) for fields in found)
    point = points[0]
    if rate is not None and point.rate - point.gap > rate + 1e-12:
        raise ValueError(f"rate is {rate:g}, but the forbidden pairs need at least {point.rate:.10g} bits")
    if distortion is not None and point.beta == 0 and point.distortion - distortion > 1e-12 * abs(point.distortion):
        raise ValueError(f"distortion is {distortion:g}, but the least possible is {point.distortion:.10g}")
    _warn_if_unfinished(points)
    return RateDistortionCurve(points) if goal in ("betas", "resolution") else point


def _plain(joint: Joint) -> Joint:
    if joint._given is not None:
        raise ValueError("capacity is for a channel from X to Y, and this joint has side information")
    return joint if joint._plain else Joint(joint.table, joint.x_labels, totals="keep")


def _warn_if_unfinished(results: Sequence[Capacity | RateDistortion]) -> None:
    for status in sorted({result.status for result in results if not result.certified}):
        gap = max(result.gap for result in results if result.status == status)
        message = f"{status} ran out; raise it to go on (the result is the best found, with a gap of {gap:.2g} bits)"
        warn(message, ConvergenceWarning)
