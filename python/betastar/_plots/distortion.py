"""The rate-distortion curve."""

from typing import TYPE_CHECKING

import numpy as np

from .._base.optional_types import Axes
from .plane import MOST_MARKERS, mark_shortfalls
from .style import BLUE, GREY, axes, finish

if TYPE_CHECKING:
    from .._results.convex import RateDistortionCurve


def plot_curve(curve: RateDistortionCurve, ax: Axes | None) -> Axes:
    x, y = curve.distortion, curve.rate
    # Each point's tangent, lowered by its gap, lies under the true curve.
    grid = np.union1d(np.linspace(x.min(), x.max(), 400), x)
    floor = np.zeros_like(grid)
    for point in curve:
        if point.beta > 0:
            with np.errstate(over="ignore"):
                floor = np.maximum(floor, point.rate - point.gap - (grid - point.distortion) / point.beta)

    ax = axes(ax)
    ax.fill_between(grid, 0, floor, color=GREY, alpha=0.16, linewidth=0, label="unreachable")
    marker = "o" if len(curve) <= MOST_MARKERS else ""
    ax.plot(x, y, color=BLUE, linewidth=2, marker=marker, markersize=4, clip_on=False, label="R(D)")
    mark_shortfalls(ax, curve, x, y)
    ax.set_ylim(0, 1.05 * y.max() or 1.0)
    return finish(ax, "distortion", "rate I(Z;X), bits", "upper right")
