"""Pictures of a ranking of columns, and of one column's groups."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np

from .._base.optional_types import Axes
from .style import BLUE, GREEN, GREY, ORANGE, PLAIN, RED, axes, text_of

if TYPE_CHECKING:
    from .._results.ranking import ColumnGroups, Ranking

_MOST_COLUMNS = 25
_CLASS_COLOURS = (BLUE, ORANGE, GREEN, RED, "#56B4E9", "#CC79A7", "#F0E442", "#000000")


def plot_ranking(ranking: Ranking, ax: Axes | None) -> Axes:
    columns = list(ranking.values())[:_MOST_COLUMNS]
    ax = axes(ax, (6.4, 1.4 + 0.28 * max(len(columns), 4)))
    bits, errors = np.array([(one.bits, one.error) for one in columns]).T
    bars = ax.barh(range(len(columns)), bits, xerr=errors, color=BLUE, ecolor=GREY)
    ax.bar_label(bars, [one._count_text() for one in columns], padding=4, fontsize="small", color=GREY, **PLAIN)
    ax.set_yticks(range(len(columns)), [text_of(one.name) for one in columns], **PLAIN)
    ax.set(xlim=(0, 1.25 * (bits + errors).max() or 1), ylim=(len(columns) - 0.4, -0.6))
    ax.set_xlabel(f"held-out bits about the target, which has {ranking.entropy:.3g}", **PLAIN)
    if len(columns) < len(ranking):
        ax.set_title(f"The best {len(columns)} of {len(ranking):,} columns", fontsize="medium", **PLAIN)
    return ax


def plot_groups(ranking: Ranking, column: ColumnGroups, ax: Axes | None) -> Axes:
    ax = axes(ax, (7.2, 1.8 + 0.4 * min(column.n_groups, 32)))
    places, left = np.arange(column.n_groups), np.zeros(column.n_groups)
    shown = ranking._shown_classes().tolist()
    parts = [(text_of(ranking.classes[y]), column.probabilities[:, y]) for y in shown]
    bars = []
    for (_, shares), colour in zip(parts, _CLASS_COLOURS, strict=False):
        bars.append(ax.barh(places, shares, left=left, color=colour))
        left = left + shares
    names = [name for name, _ in parts]
    if len(shown) < len(ranking.classes):
        bars.append(ax.barh(places, 1 - left, left=left, color="#BBBBBB"))
        names.append("others")
    texts = [
        textwrap.fill(text, 34, max_lines=2, placeholder="…", break_on_hyphens=False) for text in column.descriptions()
    ]
    ax.set_yticks(places, texts, fontsize="small", **PLAIN)
    for place, count in zip(places.tolist(), column.counts.tolist(), strict=True):
        ax.text(1.01, place, f"{count:,}", va="center", fontsize="small", color=GREY, **PLAIN)
    ax.set(xlim=(0, 1), ylim=(column.n_groups - 0.5, -0.5))
    ax.set_xlabel("share of each class, and number of records", **PLAIN)
    ax.set_ylabel(text_of(column.name), **PLAIN)
    legend = ax.legend(
        bars, names, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, fontsize="small", frameon=False
    )
    for text in legend.get_texts():
        text.set(**PLAIN)
    return ax
