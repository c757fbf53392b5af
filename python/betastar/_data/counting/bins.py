"""Measurements: cutting them into intervals, and refusing to count them uncut."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from decimal import ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .columns import encode, is_categorical
from .edges import interval_labels
from .labels import Coded, combine, occurring
from .scales import Points, Scale, as_points, is_number

type ColumnBins = int | Sequence[Any] | NDArray[Any] | Literal["labels"] | None
type Bins = ColumnBins | Mapping[Any, ColumnBins]

# Labels recur, so few of them occur only once. Of measurements, this many do, and they are this share of the values.
_LONE_VALUES, _LONE_SHARE = 10, 0.1
# Identifiers fill their range evenly, so that the middle half of them spans half of it. That of 100 normal values spans
# 0.27 of it, and less as they get more.
_LONE_WHOLE_VALUES, _MIDDLE_SPAN = 100, 0.35
_JUDGED_VALUES = 10_000  # evenly spaced among those that occur once, which is enough to judge a column by


def encode_columns(
    columns: list[Any],
    bins: Bins,
    name: str,
    option: str,
    weights: NDArray[np.float64] | None = None,
    repeats: NDArray[np.float64] | None = None,
    names: Sequence[Hashable] | None = None,
) -> list[Coded]:
    """A variable's columns, with numbers and times cut by `bins`. A row stands for `repeats` samples."""
    if len(columns) == 1 and _holds_tuples_of_numbers(columns[0]) and not isinstance(bins, str):
        return [combine(encode_columns(list(zip(*columns[0], strict=True)), bins, name, option, weights, repeats))]
    settings, shared = settings_by_column(bins, names or range(len(columns)), option)
    cut = [as_points(column) if cuts_numbers(own) else None for column, own in zip(columns, settings, strict=True)]
    coded = []
    for place, (column, own, points) in enumerate(zip(columns, settings, cut, strict=True)):
        what = name if len(columns) == 1 else f"column {place} of {name}"
        if cuts_numbers(own) and points is None and not (shared and any(cut)):
            raise ValueError(f"{name if shared else what} cannot be binned, as it holds values that are not numbers")
        coded.append(encode(column) if points is None else intervals(points, own, weights))
        codes, labels = coded[-1]
        kinds = (Real, Decimal) if 2 * len(labels) >= len(codes) else (float, Decimal, Fraction)
        if (
            own is None
            and any(issubclass(kind, kinds) for kind in set(map(type, labels)))
            and not is_categorical(column)
        ):
            refuse_measurements(labels, np.bincount(codes, repeats), _as_number, what, option)
    return coded


def _holds_tuples_of_numbers(column: Any) -> bool:
    """Whether this is several columns, some of them fractions, as `zip` gives them."""
    first = column[0] if isinstance(column, list | tuple) and column else None
    is_row = type(first) is tuple and any(isinstance(part, float | np.floating) for part in first)
    return is_row and set(map(type, column)) == {tuple} and len(set(map(len, column))) == 1


def settings_by_column(bins: Bins, names: Sequence[Hashable], option: str) -> tuple[list[ColumnBins], bool]:
    """Each column's setting, and whether they are one setting for all. A dict is by name, or else by position."""
    if isinstance(bins, Mapping):
        settings: list[ColumnBins] = [None] * len(names)
        for key, own in bins.items():
            if key not in names and key not in range(len(names)):
                raise ValueError(f"{option} has a setting for {key!r}, but the columns are {list(names)}")
            settings[names.index(key) if key in names else key] = own
        return settings, False
    # A list of plain values is cut points.
    if isinstance(bins, list | tuple) and any(own is None or np.ndim(own) or own == "labels" for own in bins):
        if len(bins) != len(names):
            raise ValueError(f"{option} has {len(bins)} settings for {len(names)} columns")
        return list(bins), False
    return [bins] * len(names), True


def cuts_numbers(bins: ColumnBins) -> bool:
    """False for None, and for "labels", by which the caller says that each number is a label."""
    if isinstance(bins, str) and bins != "labels":
        raise ValueError(f"bins must be a whole number, increasing cut points or 'labels', not {bins!r}")
    return bins is not None and not isinstance(bins, str)


def refuse_measurements(
    labels: Sequence[Hashable], samples: NDArray[Any], number: Callable[[Any], float], what: str, option: str
) -> None:
    """Refuses a column whose labels, in so many `samples` each, are measurements. `number` gives NaN for text.

    Whole numbers also serve as identifiers, many of which occur once, so they must be spread as measurements are too.
    """
    once = np.flatnonzero(samples == 1)
    step = 1 + len(once) // _JUDGED_VALUES
    values = np.array([number(labels[place]) for place in once[::step].tolist()], np.float64)
    values = np.sort(values[np.isfinite(values)])
    fractions = step * np.count_nonzero(values != np.rint(values))
    measured = fractions >= max(_LONE_VALUES, _LONE_SHARE * len(labels))
    if not measured and step * len(values) >= max(_LONE_WHOLE_VALUES, samples.sum() / 2):
        low, lower, upper, high = np.quantile(values, [0, 0.25, 0.75, 1])
        measured = upper - lower < _MIDDLE_SPAN * (high - low) and upper - lower > step * len(values)
    if measured:
        raise ValueError(
            f"{what} looks like measurements: {len(once):,} of its {len(labels):,} values occur once, such as "
            f"{values[len(values) // 2]:.6g}, and as a label each would seem to tell all about the other variable; "
            f"cut them into intervals, as with `{option}=8`, or if they are labels pass `{option}='labels'`"
        )


def _as_number(label: Any) -> float:
    return float(label) if is_number(label) and abs(label) < 1e300 else np.nan


def intervals(points: Points, bins: ColumnBins, weights: NDArray[np.float64] | None) -> Coded:
    """A whole number of `bins` asks for at most that many of nearly equal weight. A sequence gives the cut points."""
    values, scale = points
    absent = np.isnan(values)
    if isinstance(bins, Integral):
        cuts = _equal_weight_cuts(values[~absent], int(bins), None if weights is None else weights[~absent], scale)
    else:
        given = as_points(bins) if np.ndim(bins) == 1 else None  # type: ignore[arg-type]
        if given is None or np.isnan(given.values).any() or (given.values[1:] <= given.values[:-1]).any():
            raise ValueError(f"bins must be a whole number or increasing cut points, not {bins!r}")
        if given.scale != scale and len(given.values) and not absent.all():
            raise ValueError(f"a column of {scale}s cannot be cut at the {given.scale}s {bins!r}")
        cuts = given.values
    cuts = cuts[np.isfinite(cuts)]
    codes = np.searchsorted(cuts, values, side="right")
    codes[absent] = len(cuts) + 1
    return occurring(codes, [*interval_labels(cuts, scale), None])


def _equal_weight_cuts(
    values: NDArray[np.float64], bins: int, weights: NDArray[np.float64] | None, scale: Scale
) -> NDArray[np.float64]:
    if bins < 1:
        raise ValueError(f"bins must be at least 1, not {bins}")
    mass: NDArray[Any]
    if weights is None:
        distinct, mass = np.unique(values, return_counts=True)
    else:
        distinct, codes = np.unique(values, return_inverse=True)
        mass = np.bincount(codes, weights)
    gaps = np.arange(len(distinct) - 1)
    if len(distinct) > bins:
        # Equal values share a bin, so each cut goes to the nearest gap between distinct values.
        below = np.cumsum(mass)
        gaps = np.unique(np.searchsorted((below[:-2] + below[1:-1]) / 2, below[-1] * np.arange(1, bins) / bins))
    if scale == "time":
        return np.asarray(distinct[gaps + 1])
    return np.array(
        list(map(_shortened, distinct[gaps].tolist(), distinct[gaps + 1].tolist(), strict=True)), np.float64
    )


def _shortened(below: float, value: float) -> float:
    """The value in six digits, or as few more as keep it above the one below."""
    exact = Decimal(repr(value))
    cuts = (float(Context(digits, ROUND_FLOOR).plus(exact)) for digits in range(6, 17))
    return next((cut for cut in cuts if cut > below), value)
