"""Rate and relevance against β."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._base.arrays import Floats
from .._base.optional_types import Axes
from .._engine.encoders import cost_of
from .plane import mark_shortfalls
from .style import BLUE, GREEN, GREY, ORANGE, PLAIN, axes, finish

if TYPE_CHECKING:
    from .._results.frontier import TableFrontier, Transition

_LARGEST_QUICK_TABLE = 400  # stored cells
_PRECISION = 2e-3  # about a pixel
_LABEL_WIDTH = 0.035  # of the axis


def plot_against_beta(
    frontier: TableFrontier, ax: Axes | None, transitions: bool | Sequence[Transition] | None
) -> Axes:
    if transitions is True or (transitions is None and len(frontier.source._table.values) <= _LARGEST_QUICK_TABLE):
        transitions = frontier.transitions(_PRECISION)
    critical = frontier.threshold.value
    right = max(1.08 * critical, frontier.beta[np.isfinite(frontier.beta)].max(initial=0)) or 1.0
    betas, rates, relevances = _path(frontier, right).T

    ax = axes(ax)
    ax.plot(betas, rates, color=BLUE, linewidth=2, clip_on=False, label="rate I(Z;X)")
    ax.plot(
        betas, relevances, color=GREEN, linewidth=2, clip_on=False, label=f"relevance I(Z;{frontier.source._y_name})"
    )
    mark_shortfalls(ax, frontier, frontier.beta, frontier.rate)
    ax.axvline(critical, color=ORANGE, linestyle="--", linewidth=1.2, label=f"β* = {critical:.4g}")
    if transitions is None:
        grown = [high for low, high in itertools.pairwise(frontier) if high.clusters != low.clusters]
        mark_clusters(ax, [(point.beta, point.clusters) for point in grown], right, 0.97, "clusters")
    elif transitions:
        born = [(transition.beta, transition.clusters_below) for transition in transitions]
        mark_clusters(ax, born, right, 0.0, "transition")
    ax.set(xlim=(0, right), ylim=(0, 1.12 * rates.max() or 1.0))
    return finish(ax, "β", "bits", "best")


def _path(frontier: TableFrontier, right: float) -> Floats:
    """β, rate and relevance along the frontier. Where it is straight they jump, at the β that is its slope."""
    critical = frontier.threshold.value
    first = frontier[0]
    path = [(right, 0.0, 0.0), (critical, 0.0, 0.0)] if first.beta >= critical else []
    points = [point for point in frontier if point.beta <= critical or point is first]
    path.append((min(first.beta, critical), first.rate, first.relevance))
    for low, high in itertools.pairwise(points):
        above = min(low.beta, critical)
        cost = cost_of(high, frontier.alpha) - cost_of(low, frontier.alpha)
        slope = (high.relevance - low.relevance) / cost if cost > 0 else np.nan
        lopsided = abs(slope - (above + high.beta) / 2) > 0.4 * (above - high.beta)
        if (lopsided and low.status == high.status == "optimal") or (low.alpha == 0 and cost > 0):
            jump = min(max(slope, high.beta), above)
            path += [(jump, low.rate, low.relevance), (jump, high.rate, high.relevance)]
        path.append((high.beta, high.rate, high.relevance))
    return np.array(path)


def mark_clusters(ax: Axes, counts: list[tuple[float, int]], right: float, bottom: float, label: str) -> None:
    """A line from `bottom` to the top of the axes at each β, and its count above it wherever there is room."""
    if not counts:
        return
    place = ax.get_xaxis_transform()
    betas = [beta for beta, _ in counts]
    ax.vlines(betas, bottom, 1, transform=place, color=GREY, linewidth=0.6, alpha=0.5, zorder=1, label=label)
    free = np.inf
    for beta, count in counts:
        half_width = right * _LABEL_WIDTH * (len(str(count)) + 1) / 4
        if beta + half_width <= free:
            ax.text(beta, 1.01, str(count), transform=place, ha="center", size="x-small", color=GREY, **PLAIN)
            free = beta - half_width
