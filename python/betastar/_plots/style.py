"""The axes, colours and text that all pictures share."""

from collections.abc import Hashable
from typing import Any

from .._base.checks import optional_import
from .._base.optional_types import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#666666"
# Keeps text from being read as mathtext or TeX, whatever the user's settings.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
SHORT_OF_OPTIMUM = {
    "cluster_limit": "cluster limit binds",
    "cluster_budget": "cluster budget binds",  # only in files of format 1
    "max_iter": "stopped by max_iter",
    "time_limit": "stopped by time_limit",
}

_LONGEST_LABEL = 32


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    if ax is None:
        pyplot = optional_import("matplotlib.pyplot", "plot", "plotting")
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    elif not hasattr(ax, "set_xlabel"):
        raise TypeError(f"ax must be matplotlib axes, not {type(ax).__name__}")
    return ax


def finish(ax: Axes, x_label: str, y_label: str, legend_at: Any) -> Axes:
    ax.set_xlabel(x_label, **PLAIN)
    ax.set_ylabel(y_label, **PLAIN)
    for text in ax.legend(loc=legend_at, fontsize="small", framealpha=0.9, edgecolor="none").get_texts():
        text.set_usetex(False)
    return ax


def text_of(label: Hashable) -> str:
    """A label on one short line."""
    text = ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    half = _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"
