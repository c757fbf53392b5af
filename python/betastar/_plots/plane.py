"""The information plane."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.arrays import Floats
from .._base.optional_types import Axes
from .._format import Savable
from .style import BLUE, GREEN, GREY, ORANGE, PLAIN, RED, SHORT_OF_OPTIMUM, axes, finish, text_of

if TYPE_CHECKING:
    from .._results.convex import RateDistortionCurve
    from .._results.frontier import TableFrontier

_COSTS = {"rate": "rate I(Z;X), bits", "entropy": "entropy H(Z), bits"}
_MOST_NAMES = 12
MOST_MARKERS = 16


def plot_plane(frontier: TableFrontier, ax: Axes | None, encoders: Any, against: str, knee: bool) -> Axes:
    names, members = listed(encoders)
    places = [frontier._place(one) for one in members]
    own_x, own_y = [getattr(place, against) for place in places], [place.relevance for place in places]
    x, y = getattr(frontier, against), frontier.relevance
    bend = frontier.knee() if knee and y.max() > 0 else None
    most = frontier.source.mutual_information
    right = 1.05 * max(x.max(), getattr(bend, against, 0), *own_x) or frontier.source.sufficient_entropy or 1.0
    top = 1.12 * most or 1.0

    ax = axes(ax)
    # With α below 1, the βs are slopes against a cost above the rate, so they say nothing of what a rate can reach.
    sloped = frontier.alpha == 1 or against == "entropy"
    grid = np.union1d(np.linspace(0, right, 400), x)
    ceiling = _ceiling(frontier, grid) if sloped else np.minimum(grid, most)
    estimated = frontier.source._from_classifier
    if not estimated:
        ax.fill_between(grid, ceiling, top, color=GREY, alpha=0.16, linewidth=0, label="unreachable")
    label = f"the classifier's I(X;Y) = {most:.4g}" if estimated else f"I(X;{frontier.source._y_name}) = {most:.4g}"
    ax.axhline(most, color=GREY, linewidth=0.8, linestyle=":", label=label)
    if sloped:
        slope = frontier.threshold.value
        reach = min(right, top / slope) if slope else right
        ax.plot([0, reach], [0, slope * reach], "--", color=ORANGE, linewidth=1.2, label=f"slope β* = {slope:.4g}")
    marker = "o" if len(frontier) <= MOST_MARKERS else ""
    label = "classifier's frontier" if estimated else "frontier"
    ax.plot(x, y, color=BLUE, linewidth=2, marker=marker, markersize=4, clip_on=False, label=label)
    mark_shortfalls(ax, frontier, x, y)
    if bend is not None:
        label = f"knee, β = {bend.beta:.3g}"
        ax.plot(getattr(bend, against), bend.relevance, "D", color="black", markersize=6, label=label)
    mark_encoders(ax, names, list(zip(own_x, own_y, strict=True)), right, top)
    ax.set(xlim=(0, right), ylim=(0, top))
    return finish(
        ax, _COSTS[against], f"relevance I(Z;{frontier.source._y_name}), bits", "best" if places else "lower right"
    )


def mark_shortfalls(ax: Axes, frontier: TableFrontier | RateDistortionCurve, x: Floats, y: Floats) -> None:
    """Rings each point that is not the optimum, with the reason in the legend."""
    status = frontier.status
    for reason, marker in zip(np.unique(status[status != "optimal"]).tolist(), "os^vx", strict=False):
        short, label = status == reason, SHORT_OF_OPTIMUM.get(reason, reason)
        ax.plot(x[short], y[short], marker, color=RED, fillstyle="none", markersize=6, clip_on=False, label=label)


def listed(encoders: Any) -> tuple[list[Hashable], list[Any]]:
    """The names, if there are any, and the members of a list or mapping of encoders. One encoder is a list of one."""
    if encoders is None:
        return [], []
    if isinstance(encoders, Savable) or hasattr(encoders, "shape") or not isinstance(encoders, Iterable):
        return [], [encoders]
    names, members = (
        (list(encoders), list(encoders.values())) if isinstance(encoders, Mapping) else ([], list(encoders))
    )
    return ([], [encoders]) if any(map(np.isscalar, members)) else (names, members)


def mark_encoders(ax: Axes, names: list[Hashable], points: list[tuple[float, float]], right: float, top: float) -> None:
    if not points:
        return
    few = len(points) <= _MOST_NAMES
    x, y = zip(*points, strict=True)
    ax.scatter(x, y, 36 if few else 14, color=GREEN, linewidths=0, zorder=3, clip_on=False, label="encoders")
    for name, point in zip(names if few else (), points, strict=False):
        leftward, upward = point[0] > 0.85 * right, point[1] < 0.08 * top
        offset = (-5 if leftward else 5, 3 if upward else -3)
        anchor: dict[str, Any] = {"ha": "right" if leftward else "left", "va": "bottom" if upward else "top"}
        ax.annotate(text_of(name), point, offset, textcoords="offset points", size="small", **anchor, **PLAIN)


def _ceiling(frontier: TableFrontier, costs: Floats) -> Floats:
    """The least of the tangents, each raised by its point's gap. Between this and the points, nothing is known."""
    ceiling = np.minimum(frontier.threshold.value * costs, frontier.source.mutual_information)
    for point in frontier:
        if point.beta < frontier.threshold.value:
            ceiling = np.minimum(ceiling, point.objective + point.gap + point.beta * costs)
    return ceiling
