"""Pictures of a Gaussian's results, drawn from the closed forms."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.alignment import positions
from .._base.checks import LN2
from .._base.optional_types import Axes
from .._engine import gaussian_rates as rates
from .against_beta import mark_clusters
from .plane import listed, mark_encoders
from .style import BLUE, GREEN, GREY, ORANGE, PLAIN, axes, finish

if TYPE_CHECKING:
    from .._results.frontier import Transition
    from .._results.gaussian import GaussianFrontier, GaussianSolution

_SHOWN_RELEVANCE = 0.98  # of I(X;Y); beyond it the curve is all but level
_SAMPLES = 300


def plot_plane(frontier: GaussianFrontier, ax: Axes | None, encoders: Any, against: str, knee: bool) -> Axes:
    if against != "rate":
        raise ValueError(f"against must be 'rate' for a Gaussian, whose Z has no finite entropy, not {against!r}")
    names, members = listed(encoders)
    scores = [frontier._place(one) for one in members]
    most, slope = frontier.source.mutual_information, frontier.threshold.value
    bounded = 0 < most < math.inf
    finite = np.isfinite(frontier.rate)
    shown = [*frontier.rate[finite & (frontier.resolution is None or not bounded)], *(one.rate for one in scores)]
    if bounded:
        shown.append(rates.at_relevance(frontier.source.correlations**2, _SHOWN_RELEVANCE * most * LN2)[1].sum() / LN2)
    right = 1.05 * max(shown, default=0) or 1.0
    grid = np.linspace(0, right, _SAMPLES)
    curve = frontier.relevance_at(grid)
    top = 1.12 * (most if bounded else curve[-1]) or 1.0

    ax = axes(ax)
    ax.fill_between(grid, curve, top, color=GREY, alpha=0.16, linewidth=0, label="unreachable")
    ax.plot(grid, curve, color=BLUE, linewidth=2, label="frontier")
    ax.plot(grid, slope * grid, "--", color=ORANGE, linewidth=1.2, label=f"slope β* = {slope:.4g}")
    if frontier.resolution is None:
        ax.plot(frontier.rate[finite], frontier.relevance[finite], "o", color=BLUE, markersize=4, clip_on=False)
    if bounded:
        ax.axhline(most, color=GREY, linewidth=0.8, linestyle=":", label=f"I(X;Y) = {most:.4g}")
    if bounded and knee:
        bend = frontier.knee()
        ax.plot(bend.rate, bend.relevance, "D", color="black", markersize=6, label=f"knee, β = {bend.beta:.3g}")
    mark_encoders(ax, names, [(one.rate, one.relevance) for one in scores], right, top)
    ax.set(xlim=(0, right), ylim=(0, top))
    return finish(ax, "rate I(Z;X), bits", "relevance I(Z;Y), bits", "lower right")


def plot_against_beta(
    frontier: GaussianFrontier, ax: Axes | None, transitions: bool | Sequence[Transition] | None
) -> Axes:
    squares, critical = frontier.source.correlations**2, frontier.threshold.value
    if critical == 1:
        raise ValueError("a correlation is 1, so rate and relevance are infinite at every β below 1")
    right = max(1.08 * critical, frontier.beta.max()) or 1.0
    betas = np.union1d(np.linspace(0, right, _SAMPLES)[1:], squares[squares > right / _SAMPLES])
    nats = rates.at_beta(squares, betas)

    ax = axes(ax)
    ax.plot(betas, nats.sum(axis=1) / LN2, color=BLUE, linewidth=2, label="rate I(Z;X)")
    ax.plot(betas, rates.relevance_of(squares, nats) / LN2, color=GREEN, linewidth=2, label="relevance I(Z;Y)")
    ax.axvline(critical, color=ORANGE, linestyle="--", linewidth=1.2, label=f"β* = {critical:.4g}")
    marked = frontier.transitions() if transitions is None or transitions is True else transitions or ()
    mark_clusters(ax, [(transition.beta, transition.clusters_below) for transition in marked], right, 0, "transition")
    ax.set(xlim=(0, right), ylim=(0, None))
    return finish(ax, "β", "bits", "best")


def plot_projection(solution: GaussianSolution, ax: Axes | None, rows: int | Iterable[Hashable]) -> Axes:
    weights = solution.projection.T * np.sqrt(np.diag(solution.source.cov_x))[:, None]
    if isinstance(rows, Iterable):
        shown = positions(list(rows), range(len(weights))).tolist()
        if -1 in shown:
            raise ValueError(f"rows must be numbers of X's columns, from 0 to {len(weights) - 1}")
    else:
        shown = np.sort(np.argsort(-(weights**2).sum(axis=1), kind="stable")[:rows]).tolist()
    values = weights[shown] if solution.dimensions else np.zeros((len(shown), 1))
    largest = np.abs(values).max() or 1.0

    ax = axes(ax, (6.4, min(2.6 + 0.17 * len(shown), 10)))
    image = ax.imshow(values, cmap="RdBu", vmin=-largest, vmax=largest, aspect="auto", interpolation="nearest")
    ax.set_xticks(range(0, solution.dimensions, 1 + solution.dimensions // 12))
    ax.set_yticks(range(len(shown)), map(str, shown), size="small")
    ax.set_xlabel("component of Z", **PLAIN)
    ax.set_ylabel("column of X", **PLAIN)
    ax.set_title(f"β = {solution.beta:.4g}, rate {solution.rate:.3g} bits", size="medium", **PLAIN)
    ax.figure.colorbar(image, ax=ax, aspect=30).set_label("weight for one standard deviation", **PLAIN)
    return ax
