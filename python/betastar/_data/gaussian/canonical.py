"""Canonical correlations from covariances or samples, whatever the units and whichever columns are redundant."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import Floats

_ARITHMETIC_ERROR = 64 * float(np.finfo(np.float64).eps)
_LEAST_SLACK = 1e-10  # how far below 0 an eigenvalue of a correlation matrix may always be
_WELL_CONDITIONED = 1e-5  # the least eigenvalue at which forming the covariance keeps about 11 digits
_BLOCK_CELLS = 1 << 17
_ROUNDING_SPREAD = 0.3  # in epsilons: rounding to the nearest number spreads a value by at most 1/√12 of one
_BEYOND_CHANCE = 5  # in units of 1/√n, above the usual largest correlation of independent samples
_LEAST_HIDDEN = 0.03  # a correlation that a direction must have, even at the most variance that could be dropped


class Canonical(NamedTuple):
    """The correlations above 0 in falling order, and for each a row that maps X to its variate of unit variance."""

    correlations: Floats
    directions: Floats


class _Split(NamedTuple):
    """A variable's directions in columns: those that are `kept`, and those `dropped` as constant."""

    kept: Floats
    dropped: Floats


class Samples(NamedTuple):
    """Rows of x and y, the mean of both side by side, and any weights, which add up to `total`."""

    x: Floats
    y: Floats
    mean: Floats
    weights: Floats | None
    total: int


def of_covariance(covariance: Floats, width: int, epsilon: float, drop_unresolved: bool) -> Canonical:
    """For the covariance of X's `width` columns followed by Y's, whose entries were rounded to a relative `epsilon`."""
    error = max(_ARITHMETIC_ERROR, 4 * epsilon)
    x, y = slice(width), slice(width, None)
    spread = np.sqrt(np.diag(covariance))
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    stray = np.argwhere((spread == 0)[:, None] & (covariance != 0))
    if len(stray):
        constant, other = (f"x[{column}]" if column < width else f"y[{column - width}]" for column in stray[0])
        raise ValueError(f"these are not covariances: {constant} has variance 0, yet it covaries with {other}")
    correlation = covariance * scale * scale[:, None]
    slack = max(_LEAST_SLACK, error * len(correlation))
    residue = _rounded_constants(correlation, spread, width)
    # Rounding leaves a trace in the other correlations too. Without one, these may be variables in tiny units.
    linked = np.abs(correlation[np.ix_(residue[residue < width], residue[residue >= width])]) > 0.5
    if linked.any() and not drop_unresolved and not np.delete(correlation[residue], residue, axis=1).any():
        raise _unresolved("x", "its other columns", "give the columns like units")
    correlation[residue] = correlation[:, residue] = scale[residue] = 0

    split_x, floor_x = _whitener(correlation[x, x], "cov_x", error, slack)
    split_y, floor_y = _whitener(correlation[y, y], "cov_y", error, slack)
    white_x, white_y = split_x.kept, split_y.kept
    if not _exceeds(correlation, -slack):
        raise ValueError(
            "cov_xy is too large for cov_x and cov_y: together they are not a covariance, "
            "as some combination of X and one of Y would have a correlation above 1"
        )
    if not drop_unresolved:
        _refuse_hidden_covariance(correlation[x, y], split_x, split_y, floor_x, error, "x")
        _refuse_hidden_covariance(correlation[y, x], split_y, split_x, floor_y, error, "y")
    left, correlations, right = np.linalg.svd(white_x.T @ correlation[x, y] @ white_y, full_matrices=False)
    along_x, along_y = white_x @ left, white_y @ right.T
    # Rounding moves a correlation in proportion to the squared length of its directions.
    lengths = np.maximum(1, np.maximum((along_x**2).sum(axis=0), (along_y**2).sum(axis=0)))
    return _cleaned(correlations, along_x.T * scale[x], np.minimum(error * lengths, math.sqrt(epsilon)))


def of_samples(samples: Samples, epsilon_x: float, epsilon_y: float, drop_unresolved: bool) -> tuple[Floats, Canonical]:
    """The sample covariance of X followed by Y, and its analysis. Each epsilon is the rounding of that variable."""
    x, y, mean, _, count = samples
    width = x.shape[1]
    factor = _centred_factor(samples) / math.sqrt(count - 1)
    basis_x, white_x, faint_x = _basis(factor[:, :width], mean[:width], epsilon_x)
    basis_y, _, faint_y = _basis(factor[:, width:], mean[width:], epsilon_y)
    rank_x, rank_y = basis_x.shape[1], basis_y.shape[1]
    if rank_x and rank_y and count <= rank_x + rank_y:
        raise ValueError(
            f"{count:,} samples are too few for {width:,} columns of x and {y.shape[1]:,} of y: unless there are more "
            "samples than independent columns in both together, chance alone gives a perfect correlation"
        )
    if not drop_unresolved:
        _refuse_hidden_correlation(faint_x, np.c_[basis_y, faint_y], count - rank_x, "x")
        _refuse_hidden_correlation(faint_y, basis_x, count - rank_y, "y")
    left, correlations, _ = np.linalg.svd(basis_x.T @ basis_y, full_matrices=False)
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        covariance = factor.T @ factor
    error = _ARITHMETIC_ERROR + (4 * max(epsilon_x, epsilon_y)) ** 2
    return covariance, _cleaned(correlations, (white_x @ left).T, error)


def _refuse_hidden_covariance(
    between: Floats, own: _Split, other: _Split, floor: float, error: float, name: str
) -> None:
    """A constant covaries with nothing, so one that does by more than rounding is a variable too faint to measure.

    Rounding also tilts a constant towards the directions that are kept, and so lends it some of their covariance.
    """
    if not own.dropped.size:
        return
    partners = np.c_[other.kept, other.dropped]
    covariances = between @ partners
    hidden = np.linalg.norm(own.dropped.T @ covariances, axis=0)
    regression = np.linalg.norm(own.kept @ (own.kept.T @ covariances), axis=0)
    rounding = 4 * error * math.sqrt(sum(between.shape)) * (regression + np.linalg.norm(partners, axis=0))
    if (hidden > np.minimum(rounding, _LEAST_HIDDEN * math.sqrt(floor))).any():
        raise _unresolved(name, f"cov_{name}", "use Gaussian.from_samples or covariances computed in float64")


def _refuse_hidden_correlation(faint: Floats, other: Floats, freedom: int, name: str) -> None:
    """What rounding leaves of a constant correlates with the other variable only by chance."""
    if faint.size and other.size:
        chance = math.sqrt(faint.shape[1]) + math.sqrt(other.shape[1]) + _BEYOND_CHANCE
        if np.linalg.norm(faint.T @ other, 2) * math.sqrt(freedom) > chance:
            raise _unresolved(name, f"{name}'s type", "pass the samples as float64, less any large offset")


def _unresolved(name: str, rounded: str, remedy: str) -> ValueError:
    return ValueError(
        f"a combination of {name}'s columns varies by no more than the rounding of {rounded}, yet it correlates with "
        f"{'y' if name == 'x' else 'x'}, so the result would depend on digits that are lost; {remedy}, or pass "
        "`drop_unresolved=True` to take it for a constant"
    )


def _cleaned(correlations: Floats, directions: Floats, error: Floats | float) -> Canonical:
    """Takes correlations within rounding of 0 or 1 to be exactly that, and fixes the sign of each direction."""
    correlations = np.where(correlations >= 1 - error, 1, np.where(correlations <= error, 0, correlations))
    order = np.argsort(-correlations, kind="stable")[: np.count_nonzero(correlations)]
    directions = directions[order]
    largest = directions[np.arange(len(order)), np.abs(directions).argmax(axis=1)]
    return Canonical(correlations[order], directions * np.sign(largest)[:, None])


def _exceeds(matrix: Floats, bound: float) -> bool:
    """Whether every eigenvalue is above `bound`."""
    try:
        np.linalg.cholesky(matrix - bound * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return False
    return True


def _rounded_constants(correlation: Floats, spread: Floats, width: int) -> NDArray[np.intp]:
    """The columns that are constants less their rounded mean: tiny, and correlated only and wholly with each other.

    `numpy.cov` leaves such columns, and one on each side would pass for a perfect correlation.
    """
    tiny = np.concatenate([side < 1e-10 * side.max() for side in np.split(spread, [width])])
    size = np.abs(correlation[tiny])
    return np.extract(((size < 1e-6) | (tiny & (np.abs(size - 1) < 1e-6))).all(axis=1), np.flatnonzero(tiny))


def _whitener(correlation: Floats, name: str, error: float, slack: float) -> tuple[_Split, float]:
    """Maps from a standardised variable to uncorrelated ones of unit variance, and the most that a constant varies."""
    if np.abs(correlation - correlation.T).max() > slack:
        row, column = np.unravel_index(np.abs(correlation - correlation.T).argmax(), correlation.shape)
        raise ValueError(f"{name} is not a covariance: it is not symmetric at [{row}, {column}]")
    variances, axes = np.linalg.eigh((correlation + correlation.T) / 2)
    if variances[0] < -slack:
        raise ValueError(
            f"{name} is not a covariance: it is not positive semi-definite "
            f"(scaled to a unit diagonal, it has the eigenvalue {variances[0]:.3g})"
        )
    floor = max(error * variances[-1], -4 * variances[0])
    kept = variances > floor
    return _Split(axes[:, kept] / np.sqrt(variances[kept]), axes[:, ~kept]), float(floor)


def _centred_factor(samples: Samples) -> Floats:
    """A small matrix R with RᵀR equal to the sums of squares and products about the mean."""
    if len(samples.x) > len(samples.mean):
        with np.errstate(all="ignore"):
            products = sum(block.T @ block for block in _centred_blocks(samples))
            norms = np.sqrt(np.diag(products))
        in_range = ((norms > 1e-140) & (norms < 1e140)).all()
        if in_range and _exceeds(products / norms / norms[:, None], _WELL_CONDITIONED):
            return np.asarray(np.linalg.cholesky(products).T[1:, 1:])
    # Products lose half the digits of a nearly collinear column. QR keeps them, at several times the cost.
    factor = np.zeros((1, len(samples.mean) + 1))
    for block in _centred_blocks(samples):
        factor = np.asarray(np.linalg.qr(np.vstack([block, factor]), mode="r"))
    return factor[1:, 1:]


def _centred_blocks(samples: Samples) -> Iterator[Floats]:
    """Runs of rows of √weight·[1, x − mean, y − mean]. Factoring out the ones removes the rounding of the mean."""
    x, y, mean, weights, _ = samples
    width = x.shape[1]
    rows = min(len(x), max(_BLOCK_CELLS // len(mean), 8 * len(mean)))
    buffer = np.ones((rows, len(mean) + 1))
    for start in range(0, len(x), rows):
        block, part = buffer[: len(x) - start], slice(start, start + rows)
        np.subtract(x[part], mean[:width], out=block[:, 1 : 1 + width])
        np.subtract(y[part], mean[width:], out=block[:, 1 + width :])
        yield block if weights is None else block * np.sqrt(weights[part, None])


def _basis(factor: Floats, mean: Floats, epsilon: float) -> tuple[Floats, Floats, Floats]:
    """An orthonormal basis of what varies by clearly more than its rounding, and the map from the columns to it.

    The third result is an orthonormal basis of the rest, as far as that varies by more than one rounding.
    """
    size = np.hypot(np.hypot.reduce(factor, axis=0), mean)
    size[size == 0] = np.inf
    scaled = factor / size
    if len(scaled) >= len(size) and _exceeds(scaled.T @ scaled, max(_WELL_CONDITIONED, (4 * epsilon) ** 2)):
        basis, triangle = np.linalg.qr(scaled)
        return basis, np.linalg.inv(triangle) / size[:, None], basis[:, :0]
    basis, spreads, axes = np.linalg.svd(scaled, full_matrices=False)
    kept = spreads > max(_ARITHMETIC_ERROR * max(1, spreads[0]), 4 * epsilon)
    basis, rest = basis[:, kept], scaled @ axes[~kept].T
    rest -= basis @ (basis.T @ rest)
    noise = np.maximum(_ROUNDING_SPREAD * epsilon, _ARITHMETIC_ERROR / 8 * np.abs(axes[~kept]) @ _norms(scaled))
    return basis, axes[kept].T / spreads[kept] / size[:, None], np.linalg.qr(rest[:, _norms(rest) > noise])[0]


def _norms(columns: Floats) -> Floats:
    return np.asarray(np.linalg.norm(columns, axis=0))
