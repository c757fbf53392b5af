"""The pictures of a collapse search and of a sweep."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from .._base.checks import optional_import
from .._base.optional_types import Axes, Figure
from .._plots.style import BLUE, GREEN, GREY, ORANGE, RED, finish

_RELEVANCE = "relevance I(Z;Y), bits"


def plot_collapse(search: Any, frontier: Any, models: Sequence[Any], axes: Sequence[Axes] | None) -> Figure:
    plane, by_beta = _two_axes(axes)
    estimated = frontier is not None and getattr(frontier.source, "_from_classifier", False)
    if frontier is not None:
        frontier.plot(plane, knee=False)
        last = max(*frontier.beta, *(trial.beta for trial in search.trials))
        label = "classifier's frontier" if estimated else "exact optimum"
        by_beta.plot([last, *frontier.beta], [0, *frontier.relevance], color=BLUE, linewidth=2, label=label)

    learned = [*models, *(trial for trial in search.trials if not trial.collapsed)]
    collapsed = [trial for trial in search.trials if trial.collapsed]
    for points, label, marker, colour in ((learned, "trained", "o", GREEN), (collapsed, "collapsed", "x", GREY)):
        if points:
            beta, rate, relevance = np.array([(point.beta, point.rate, point.relevance) for point in points]).T
            for panel, across in ((plane, rate), (by_beta, beta)):
                panel.scatter(across, relevance, 28, colour, marker=marker, label=label, zorder=3)
    if frontier is not None:  # it fixed the limits, and a loose bound can lie far outside them
        shown, right, top = plane.dataLim.frozen(), plane.get_xlim()[1], plane.get_ylim()[1]
        edge = 1.03 * shown.x1
        if not estimated:
            plane.fill_between(
                [right, edge], frontier.source.mutual_information, top, color=GREY, alpha=0.16, linewidth=0
            )
        plane.set(xlim=(min(0, shown.x0), edge), ylim=(min(0, shown.y0), shown.y1))

    # In the plane, a collapse point is the slope at which the curve leaves the origin.
    for name, value, colour, dashes in (
        ("predicted", search.prediction, "black", "--"),
        ("observed", search.value, RED, ":"),
    ):
        if math.isfinite(value):
            style: dict[str, Any] = {"color": colour, "linestyle": dashes, "label": f"{name} collapse, {value:.3g}"}
            plane.axline((0, 0), slope=value, linewidth=1, **style)
            by_beta.axvline(value, linewidth=1.2, **style)
    if math.isfinite(search.value):
        by_beta.axvspan(search.low, search.high, color=RED, alpha=0.12, linewidth=0, label="its interval")

    finish(plane, "rate I(Z;X), bits", _RELEVANCE, "lower right")
    finish(by_beta, "β", _RELEVANCE, "lower left")
    return cast("Figure", plane.figure)


def plot_sweep(sweep: Any, axes: Sequence[Axes] | None) -> Figure:
    by_beta, by_rate = _two_axes(axes)
    score = "accuracy" if sweep.task == "classification" else "R²"
    curves = [(sweep.accuracy, "clean", BLUE), (sweep.noisy_accuracy, "under noise", ORANGE)]
    if sweep.by == "log_loss":
        score, curves = "log-loss, bits", [(sweep.log_loss, "clean", BLUE)]
    for panel, across in ((by_beta, sweep.beta), (by_rate, sweep.rate)):
        for values, label, colour in curves:
            panel.plot(across, values, "o-", color=colour, markersize=4, label=label)
        best = [values[sweep.best_index] for values, _, _ in curves]
        ring: dict[str, Any] = {"color": RED, "fillstyle": "none", "markersize": 11}
        panel.plot([across[sweep.best_index]] * len(best), best, "o", label=f"best, β = {sweep.best_beta:.3g}", **ring)
    by_beta.axvline(
        sweep.collapse, color="black", linestyle="--", linewidth=1.2, label=f"collapse, {sweep.collapse:.3g}"
    )
    if sweep.beta[0] > 0:
        by_beta.set_xscale("log")
    if np.isnan(sweep.rate).all():
        by_rate.text(0.5, 0.5, "the models give no rate", ha="center", transform=by_rate.transAxes)
    finish(by_beta, "β", f"held-out {score}", "best")
    finish(by_rate, "upper bound on the rate, bits", f"held-out {score}", "best")
    return cast("Figure", by_beta.figure)


def _two_axes(axes: Sequence[Axes] | None) -> Sequence[Axes]:
    if axes is None:
        pyplot = optional_import("matplotlib.pyplot", "plot", "plotting")
        return list(pyplot.subplots(1, 2, figsize=(10.5, 4.2), layout="constrained")[1])
    if not np.iterable(axes) or len(axes) != 2:
        raise TypeError("axes must be two Matplotlib axes, as from pyplot.subplots(1, 2)")
    return axes
