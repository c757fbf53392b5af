"""What `solve` and `frontier` do with a Gaussian."""

import math
from typing import Any

import numpy as np

from .._base.arrays import Floats
from .._base.checks import LN2, require_memory
from .._data.gaussian.model import Gaussian
from .._engine import gaussian_rates as rates
from .._results.gaussian import GaussianFrontier, GaussianSolution, GaussianThreshold

_DEFAULT_RESOLUTION, _FINEST_RESOLUTION = 1e-4, 1e-9  # shares of I(X;Y)
_STRAIGHT_LINE_BITS = 8  # how far an endless straight frontier is traced, for each perfect correlation


def refuse_options(**given: Any) -> None:
    """Refuses each option that is true, having no meaning for a Gaussian."""
    for name, is_given in given.items():
        if is_given:
            raise ValueError(f"{name} is for tables: a Gaussian's optimum is a noisy projection, found in closed form")


def solve(source: Gaussian, goal: str, amount: float) -> GaussianSolution:
    squares = source.correlations**2
    if goal == "beta":
        return GaussianSolution.of(source, amount, rates.at_beta(squares, amount))
    share = rates.at_rate if goal == "rate" else rates.at_relevance
    return GaussianSolution.of(source, *share(squares, amount * LN2))


def frontier(source: Gaussian, betas: Floats, resolution: float | None) -> GaussianFrontier:
    """One point for each β, or an adaptive grid if there are none."""
    squares, information = source.correlations**2, source.mutual_information
    if len(betas):
        require_memory(8 * len(betas) * len(squares), f"a frontier of {len(betas):,} points")
        points = [solve(source, "beta", beta) for beta in np.sort(betas)[::-1].tolist()]
    elif not 0 < information < math.inf:
        resolution = resolution or 0.0
        perfect = int((squares == 1).sum())
        points = [solve(source, "rate", bits * perfect) for bits in range(_STRAIGHT_LINE_BITS + 1 if perfect else 1)]
    else:
        resolution = _DEFAULT_RESOLUTION * information if resolution is None else resolution
        if resolution < _FINEST_RESOLUTION * information:
            raise ValueError(
                f"a resolution of {resolution:g} bits is below the limit of {_FINEST_RESOLUTION:g} of I(X;Y); "
                "relevance_at is exact at any resolution"
            )
        points = [solve(source, "beta", beta) for beta in rates.adaptive_grid(squares, resolution * LN2)]
    return GaussianFrontier(tuple(points), GaussianThreshold.of(source), resolution)
