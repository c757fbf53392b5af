"""The labels of intervals. They state their edges exactly, so that nothing else needs to be kept of the bins."""

import itertools
import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.alignment import positions
from ..._base.arrays import Floats
from .columns import encode, split_columns
from .labels import Coded, combine
from .scales import ISO_TIME, Points, Scale, as_points, as_text, as_values, is_number, of_labels

_EDGE = rf"({ISO_TIME}|-?(?:inf|\d+\.?\d*(?:e[-+]?\d+)?)(?: s)?)"
_INTERVAL = re.compile(rf"(?:\[(?=.*\)$)|\((?=.*\]$)){_EDGE}, {_EDGE}[)\]]")


class Span(NamedTuple):
    low: float
    high: float
    scale: Scale
    text: str
    label: Any


def interval_labels(cuts: Floats, scale: Scale) -> list[str]:
    edges = ["-inf", *(as_text(cut, scale) for cut in cuts.tolist()), "inf"]
    return [f"[{low}, {high})" for low, high in itertools.pairwise(edges)]


def edges_of(labels: Sequence[Hashable]) -> Any:
    """See `Joint.x_edges`."""
    if isinstance(labels, range):
        return None
    if set(map(type, labels)) == {tuple}:
        return tuple(map(edges_of, zip(*labels, strict=False)))
    if not (spans := _all_spans(labels)):
        return None
    edges = np.unique([span[:2] for span in spans])
    return as_values(edges[np.isfinite(edges)], spans[0].scale)


def first_values(labels: Sequence[Hashable], rows: NDArray[np.intp]) -> NDArray[Any]:
    """The value of X at which each of these rows takes over from the one before. See `TableSolution.cuts`."""
    if spans := _all_spans(labels):
        low_of = {span.label: span.low for span in spans}
        if np.isfinite(lows := np.array([low_of[labels[row]] for row in rows.tolist()])).all():
            return as_values(lows, spans[0].scale)
    elif (points := ascending_points(labels)) is not None:
        low, high = points.values[rows - 1], points.values[rows]
        if points.scale != "number":
            return as_values(high, points.scale)
        if not isinstance(labels[0], int | np.integer):
            middle = low / 2 + high / 2
            return np.where(middle > low, middle, high)
    chosen = [labels[row] for row in rows.tolist()]
    return np.array(chosen) if all(map(is_number, chosen)) else np.fromiter(chosen, object, len(chosen))


def ascending_points(labels: Sequence[Hashable]) -> Points | None:
    """The labels before any last None, if they are rising numbers, times or durations."""
    points = of_labels(labels[:-1] if labels[-1] is None else labels)
    return points if points and (points.values[1:] > points.values[:-1]).all() else None


def rows_of(labels: Sequence[Hashable], x: Any) -> NDArray[np.intp]:
    """Which of the labels each value of X has or falls under, or −1."""
    columns, tuples = split_columns(x, "x")
    if not len(columns[0]):
        return np.empty(0, np.intp)
    widths = set() if isinstance(labels, range) else {len(one) if type(one) is tuple else 0 for one in labels}
    if len(widths) != 1 or 0 in widths:
        parts = [_under(labels, column) for column in columns]
        coded = combine(parts) if len(parts) > 1 else parts[0]
    else:
        if not tuples:  # a list of tuples, in which a missing value may stand alone
            gap = (None,) * min(widths)
            rows = [row if type(row) is tuple else gap if row is None else (row,) for row in _plain_list(columns[0])]
            columns = split_columns([list(row) for row in rows], "x")[0]
        if {len(columns)} != widths:
            raise ValueError(f"the table's X has {min(widths)} columns, but x has {len(columns)}")
        coded = combine([_under(*pair) for pair in zip(zip(*labels, strict=True), columns, strict=True)])
    return positions(coded.labels, labels)[coded.codes]


def refuse_other_cuts(first: Sequence[Hashable], second: Sequence[Hashable], name: str) -> None:
    """Refuses the labels of two parts if a value could fall under one label in the first and another in the second."""
    for ours, theirs in zip(_levels(first), _levels(second), strict=False):
        spans = [_spans(ours), _spans(theirs)]
        if not any(spans) or any(map(_overlap, spans)):
            continue
        if clash := _overlap(_spans(ours | theirs, with_points=True)):
            raise ValueError(
                f"the parts cut {name} at different points, so that {clash[0]} and {clash[1]} overlap; a number of "
                f"bins follows each part's own values, so give all the same cut points, as in {name}_bins=[0, 10]"
            )


def _plain_list(column: Any) -> list[Any]:
    codes, labels = encode(column)
    return [labels[code] for code in codes.tolist()]


def _under(labels: Sequence[Hashable], column: Any) -> Coded:
    """A column whose values are replaced by the intervals that hold them, if the labels are intervals."""
    spans = _all_spans(labels)
    if not spans or (points := as_points(column)) is None or points.scale != spans[0].scale:
        return encode(column)
    lows, highs = np.array([span[:2] for span in spans]).T
    closed_above = spans[0].text[0] == "("
    codes = (np.searchsorted(lows, points.values, "left" if closed_above else "right") - 1).clip(0)
    inside = (points.values > lows[codes]) if closed_above else (points.values < highs[codes]) | np.isinf(highs[codes])
    inside &= (points.values >= lows[codes]) & (points.values <= highs[codes])
    codes = np.where(inside, codes, len(spans) + np.isnan(points.values))
    return Coded(codes, [*(span.label for span in spans), object(), None])


def _levels(labels: Sequence[Hashable]) -> Iterator[set[Hashable]]:
    """The values that labels have in each place, if they are tuples, or else the labels."""
    if set(map(type, labels)) != {tuple}:
        yield set(labels)
        return
    for level in zip(*labels, strict=False):
        yield from _levels(level)


def _all_spans(labels: Sequence[Hashable]) -> list[Span]:
    """The labels as intervals, or none unless all that are not missing are intervals."""
    if not _spans({next((label for label in labels if label is not None), None)}):
        return []
    distinct = set(labels) - {None}
    spans = _spans(distinct)
    return spans if len(spans) == len(distinct) and not _overlap(spans) else []


def _spans(labels: set[Hashable], with_points: bool = False) -> list[Span]:
    """The intervals among labels, in order: betastar's own, pandas' and polars'."""
    spans = []
    for label in labels:
        if isinstance(label, str) or type(label).__name__ == "Interval":
            if match := _INTERVAL.fullmatch(str(label)):
                (low, first), (high, second) = _edge(match[1]), _edge(match[2])
                spans.append(Span(low, high, second if first == "number" else first, match[0], label))
        elif with_points and is_number(label):
            spans.append(Span(point := float(label), point, "number", str(label), label))  # type: ignore[arg-type]
    return sorted(spans, key=lambda span: span[:2])


def _edge(text: str) -> tuple[float, Scale]:
    if re.fullmatch(ISO_TIME, text):
        points = of_labels([text])
        return float(points.values[0]) if points else np.nan, "time"
    return float(text.removesuffix(" s")), "duration" if text.endswith(" s") else "number"


def _overlap(spans: list[Span]) -> tuple[str, str] | None:
    return next(((low.text, high.text) for low, high in itertools.pairwise(spans) if high.low < low.high), None)
