"""How an optimum shares its rate among the canonical directions. `squares` holds each ρᵢ², and units are nats."""

import math

import numpy as np

from .._base.arrays import Floats
from .._base.native import core


def at_beta(squares: Floats, beta: float | Floats) -> Floats:
    """½ log(ρ²(1 − β) / (β(1 − ρ²))) for each direction with ρ² > β. Several βs give a row each."""
    column = np.asarray(beta)[..., None]
    with np.errstate(all="ignore"):
        nats: Floats = np.where(squares > column, np.log1p((squares - column) / (column * (1 - squares))) / 2, 0)
        return nats


def relevance_of(squares: Floats, rates: Floats) -> Floats:
    """I(Z;Y) = −½ Σ log(1 − ρ²(1 − exp(−2·rate)))."""
    with np.errstate(divide="ignore", under="ignore"):
        explained = -squares * np.expm1(-2 * rates)
        left = np.where(explained < 0.5, np.log1p(-explained), np.log(1 - squares + squares * np.exp(-2 * rates)))
    return np.asarray(np.where(squares < 1, np.abs(left) / 2, rates).sum(axis=-1))


def at_rate(squares: Floats, rate: float) -> tuple[float, Floats]:
    """The β and the rates of the optimum whose rates add up to `rate`."""
    if not len(squares) or squares[0] == 1:
        return _along_perfect_directions(squares, rate)
    # Each rate is half the height of logit ρ² above logit β.
    heights = np.log(squares) - np.log1p(-squares)
    depths = heights[0] - heights
    drop = _water_level(depths, 2 * rate)
    with np.errstate(under="ignore"):
        beta = float(np.exp(-np.logaddexp(0, drop - heights[0]))) if drop else float(squares[0])
    return beta, np.maximum(drop - depths, 0) / 2


def at_relevance(squares: Floats, relevance: float) -> tuple[float, Floats]:
    """The β and the rates of the optimum with that relevance, or with all there is."""
    if not len(squares) or squares[0] == 1:
        return _along_perfect_directions(squares, relevance)
    # Each relevance is half the height of −log(1 − ρ²) above −log(1 − β).
    heights = -np.log1p(-squares)
    if 2 * relevance >= heights.sum() * (1 - 1e-15):
        return 0.0, at_beta(squares, 0)
    depths = heights[0] - heights
    drop = _water_level(depths, 2 * relevance)
    filled = np.maximum(drop - depths, 0)
    with np.errstate(divide="ignore"):
        rates = (filled - np.log1p(-np.minimum(np.expm1(filled) * (1 - squares) / squares, 1))) / 2
    return (max(-math.expm1(drop - heights[0]), 0.0) if drop else float(squares[0])), rates


def adaptive_grid(squares: Floats, resolution: float) -> list[float]:
    """Falling βs whose chords, and the level line from the last, are within `resolution` of the curve."""

    def place_at(beta: float) -> tuple[float, float]:
        rates = at_beta(squares, beta)
        return float(rates.sum()), float(relevance_of(squares, rates))

    # At β each direction is at most −½ log(1 − β) short of all that it holds.
    last = min(-math.expm1(-2 * resolution / len(squares)), squares[0] / 2)
    return core.hull_betas(place_at, first=squares[0], last=last, resolution=resolution)


def _water_level(depths: Floats, volume: float) -> float:
    """The level at which Σ max(level − depth, 0) is `volume`, for rising depths."""
    return float(((volume + depths.cumsum()) / np.arange(1, len(depths) + 1)).min())


def _along_perfect_directions(squares: Floats, amount: float) -> tuple[float, Floats]:
    """Where ρ = 1, every bit of rate is a bit of relevance, without end, so nothing else is ever worth a bit."""
    if math.isinf(amount) or not len(squares):
        return 0.0, at_beta(squares, 0)
    return 1.0, np.where(squares == 1, amount / np.count_nonzero(squares == 1), 0)
