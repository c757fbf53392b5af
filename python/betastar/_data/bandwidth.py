"""Choosing a kernel's width in each column from a sample of the points. Information is in nats."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.spatial.distance import cdist

from .._base.arrays import Floats

_NEAR_SHARE = 0.1  # of the points, as each one's neighbours
_RESCALINGS = 8
_STEP = 2 ** (1 / 3)  # from one width to the next
_MOST_STEPS = 60
_FEWEST_IN_KERNEL = 8  # points of the sample; a narrower kernel sees the sample and not its shape
# Information grows with the log of 1 / width by the dimension that the points have at that scale. A pause is a dip to
# this share of what lies on either side, and of a line's. Gaussian blobs eight deviations apart dip to about 0.5.
_PLATEAU = 0.75
_WITHOUT_PLATEAU = 1.0  # information, at which a kernel spans about a third of the points


class _Choice(NamedTuple):
    plateau: float  # its information, or 0 if there is none
    widths: Floats


def choose_widths(points: Floats, column_of_axis: NDArray[np.intp], measured: NDArray[np.bool_]) -> Floats:
    """A width for each column. Of two ways to set the columns' units, the one that parts more blobs is taken."""
    spreads = np.sqrt(np.bincount(column_of_axis, points.var(axis=0)))
    units = np.where(spreads > 0, spreads, 1.0)
    choices = [_scale(points, column_of_axis, units)]
    measured = measured & (spreads > 0)
    if measured.sum() > 1 and _NEAR_SHARE * len(points) >= 2:
        choices.insert(0, _scale(points, column_of_axis, _local_units(points, column_of_axis, units, measured)))
    return max(choices, key=lambda choice: choice.plateau).widths


def kernel_rows(squares: Floats, weights: Floats | float = 1.0) -> Floats:
    """p(y|x) from the squared distances, in widths, to each row's landmarks, of which the nearest comes first.

    The nearest counts as no nearer than the next. In many dimensions, a point that is a landmark would see no other.
    """
    floor = squares[:, min(1, squares.shape[1] - 1), None]
    rows = weights * np.exp(-(squares - floor).clip(0) / 2)
    return np.asarray(rows / rows.sum(axis=1, keepdims=True))


def information(squares: Floats) -> float:
    """The log of how many kernels it takes to cover the points, from the rows of `sorted_squares`."""
    rows = kernel_rows(squares)
    return float(np.log(squares.shape[1]) + (rows * np.log(rows.clip(1e-300))).sum(axis=1).mean())


def sorted_squares(points: Floats) -> Floats:
    return np.sort(_squares(points), axis=1)


def _squares(points: Floats) -> Floats:
    return np.asarray(cdist(points, points, "sqeuclidean"))


def _local_units(
    points: Floats, column_of_axis: NDArray[np.intp], units: Floats, measured: NDArray[np.bool_]
) -> Floats:
    """Units in which neighbours differ equally in each measurement. A gap between blobs then widens no unit."""
    values, near = points[:, measured[column_of_axis]].T, int(_NEAR_SHARE * len(points))
    steps = np.array([np.median(np.diff(np.unique(column))) for column in values])
    local = units.copy()
    for _ in range(_RESCALINGS):
        neighbours = _squares(points / local[column_of_axis]).argpartition(near)[:, : near + 1]
        usual = np.array([np.median(np.abs(column[neighbours] - column[:, None]).mean(axis=1)) for column in values])
        usual = np.maximum(usual, steps / 2)  # or tied values would shrink a unit to nothing
        local[measured] = usual * np.exp(np.log(units[measured] / usual).mean())
    return local


def _scale(points: Floats, column_of_axis: NDArray[np.intp], units: Floats) -> _Choice:
    """As a kernel narrows, its information pauses where it has parted some blobs but does not yet see within them."""
    squares = sorted_squares(points / units[column_of_axis])
    widths = np.sqrt(squares.mean() or 1) / _STEP ** np.arange(_MOST_STEPS)
    most, curve = max(np.log(len(points) / _FEWEST_IN_KERNEL), _WITHOUT_PLATEAU), []
    for width in widths:
        curve.append(information(squares / width**2))
        if curve[-1] > most:
            break
    dimension = np.diff(curve, prepend=0) / np.log(_STEP)
    sides = np.minimum(np.maximum.accumulate(dimension), np.maximum.accumulate(dimension[::-1])[::-1])
    lowest = dimension <= np.minimum(np.roll(dimension, 1), np.roll(dimension, -1))
    pauses = np.flatnonzero(lowest & (dimension < _PLATEAU * sides.clip(max=1)) & (sides > 1 - _PLATEAU))
    if len(pauses):
        return _Choice(round(curve[pauses[-1]], 1), units * widths[pauses[-1]] * _STEP**0.5)
    # Few distinct points may hold less than the usual information.
    wanted = min(_WITHOUT_PLATEAU, 0.9 * curve[-1])
    return _Choice(0, units * np.exp(np.interp(wanted, curve, np.log(widths[: len(curve)]))))
