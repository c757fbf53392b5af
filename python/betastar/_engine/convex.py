"""The core's solver of the weights alone, for capacity and rate-distortion, in bits."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base.checks import LN2
from .._base.native import core
from .._base.runtime import RunSettings
from .._data.joint import Joint
from .._data.source import Source

# The default gap in bits. Newton's method reaches the first, and a larger problem may be beyond it.
_FINE, _COARSE = 1e-9, 1e-6
_SMALL_PROBLEM = 1 << 18  # cells


def _tolerance(tol: float | None, cells: int) -> float:
    return LN2 * (tol or (_FINE if cells <= _SMALL_PROBLEM else _COARSE))


def capacity(joint: Joint, *, tol: float | None, max_iter: int, run: RunSettings) -> dict[str, Any]:
    """The fields of a `Capacity`. Equal rows share their weight equally, and empty ones get none."""
    table = joint._table
    tolerance = _tolerance(tol, len(table.p_x) * len(table.p_y))
    found = core.capacity(table, run, tolerance=tolerance, max_iter=max_iter)
    used = table.row_class >= 0
    each = found["weights"] / np.bincount(table.row_class[used])
    return {
        "value": found["value"] / LN2,
        "upper": max(found["upper"], found["value"]) / LN2,
        "p_x": each[table.row_class] * used,
        "x_labels": joint.x_labels,
        "status": found["status"],
        "iterations": found["iterations"],
    }


def rate_distortion(
    source: Source, goal: str, amounts: ArrayLike, *, tol: float | None, max_iter: int, run: RunSettings
) -> list[dict[str, Any]]:
    """The fields of a `RateDistortion` at each β, rate or distortion, or of a whole curve to a resolution."""
    unit = {"beta": 1 / LN2, "distortion": 1}.get(goal, LN2)
    with np.errstate(over="ignore"):
        native = np.atleast_1d(amounts) * float(unit)
    tolerance = _tolerance(tol, source.cost.size)
    codes = core.rate_distortion(
        source.p_x, source.cost, run, goal=goal, amounts=native, tolerance=tolerance, max_iter=max_iter
    )
    return [
        {
            "source": source,
            "beta": code["beta"] * LN2,
            "rate": code["rate"] / LN2,
            "distortion": code["distortion"],
            "gap": code["gap"] / LN2,
            "status": code["status"],
            "iterations": code["iterations"],
            "part_weights": np.array([weights for weights, _, _ in code["parts"]]),
            "part_betas": np.array([beta * LN2 for _, beta, _ in code["parts"]]),
            "part_shares": np.array([share for _, _, share in code["parts"]]),
        }
        for code in codes
    ]
