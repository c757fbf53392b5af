"""Held-out relevance against β."""

from typing import TYPE_CHECKING

from .._base.optional_types import Axes
from .._plots.style import BLUE, GREEN, GREY, ORANGE, RED, axes, finish

if TYPE_CHECKING:
    from .held_out import HeldOutFrontier


def plot_held_out(curve: HeldOutFrontier, ax: Axes | None) -> Axes:
    ax = axes(ax)
    band = f"held out, with its {100 * curve.confidence:g}% band"
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.plot(curve.beta, curve.training_relevance, color=GREY, marker=".", label="training")
    ax.plot(curve.beta, curve.relevance, color=BLUE, linewidth=2, marker=".", label=band)
    ax.fill_between(curve.beta, curve.low, curve.high, color=BLUE, alpha=0.2, linewidth=0)
    for name, beta, colour, style in (
        ("best β", curve.best_beta, RED, "-"),
        ("knee at β", curve.knee_beta, GREEN, ":"),
        ("smoothed β*" if curve.smoothed else "plug-in β*", curve.beta_star, ORANGE, "--"),
    ):
        ax.axvline(beta, color=colour, linestyle=style, linewidth=1.2, label=f"{name} = {beta:.4g}")
    ax.set_xlim(left=0)
    return finish(ax, "β", "relevance I(Z;Y), bits", "best")
