"""Solving a stack of bottlenecks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base.options import OPTIONS, checked_options
from .._base.runtime import Progress
from .._data.gaussian import Gaussian
from .._data.joint import as_joint
from .._engine.search import DEFAULT_MAX_ITER
from .._results.layers import Layers
from .solve import solve
from .threshold import beta_star


def _limits(value: Any, name: str) -> Any:
    if isinstance(value, str | bytes) or not (isinstance(value, Sequence) or np.ndim(value)):
        return OPTIONS["clusters"](value, name)
    return [None if limit is None else OPTIONS["clusters"](limit, name) for limit in value]


@checked_options(clusters=_limits)
def layers(
    joint: Any,
    betas: ArrayLike,
    *,
    alpha: float = 1.0,
    clusters: int | Sequence[int | None] | None = None,
    tol: float | None = None,
    max_iter: int = DEFAULT_MAX_ITER,
    seed: int | None = 0,
    threads: int | None = None,
    progress: Progress = None,
) -> Layers:
    """Solve at each of `betas` in turn, with each solution's q(z, y) as the next layer's joint.

    `clusters` is one limit for all layers, or one for each. The other options are those of `solve`.

    >>> layers([[9, 1], [1, 9]], [0.3, 0.5]).beta_star.round(3).tolist()
    [0.64, 0.632]
    """
    grid = np.asarray(betas).tolist()
    limits: list[Any] = clusters if isinstance(clusters, list) else [clusters] * len(grid)
    if len(limits) != len(grid):
        raise ValueError(f"clusters has {len(limits)} limits, but betas has {len(grid)} layers")
    source = joint if isinstance(joint, Gaussian) else as_joint(joint, threads)
    shared: dict[str, Any] = {"alpha": alpha, "seed": seed, "threads": threads, "progress": progress}
    solutions: list[Any] = []
    for beta, limit in zip(grid, limits, strict=True):
        layer_input = solutions[-1].joint if solutions else source
        solutions.append(solve(layer_input, beta, clusters=limit, tol=tol, max_iter=max_iter, **shared))
    return Layers(tuple(solutions), tuple(beta_star(solution.source, **shared) for solution in solutions))
