"""From paired samples to a table of counts: which samples count, and for how much."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.arrays import Floats, as_floats, require_same_index
from .._base.notes import Notes
from .counting import Bins, Coded, Missing
from .counting.bins import encode_columns
from .counting.columns import column_names, split_columns
from .counting.labels import combine, complete_samples, occurring
from .counting.markers import doubtful_marker
from .totals import Totals, total_records


def coded_pairs(
    x: Any,
    y: Any,
    weights: ArrayLike | None = None,
    *,
    given: Any = None,
    given_bins: Bins = None,
    weights_are_counts: bool = False,
    missing: Missing = "drop_y",
    x_bins: Bins = None,
    y_bins: Bins = None,
    totals: Totals = None,
    notes: Notes = None,
) -> tuple[Coded, Coded, Floats | None]:
    """The samples that count, in the order given, and their weights. With `given`, Y is (y, s)."""
    (x_columns, x_tuples), (y_columns, y_tuples) = split_columns(x, "x"), split_columns(y, "y")
    length, y_length = len(x_columns[0]), len(y_columns[0])
    if length != y_length:
        raise ValueError(f"x has {length} samples and y has {y_length}; they must be equally long")
    if length == 0:
        raise ValueError("there are no samples to count")
    mass = None if weights is None else checked_weights(weights, length, weights_are_counts)
    require_same_index(x=x, y=y, given=given, weights=weights)
    repeats = mass if weights_are_counts else None
    x_parts = encode_columns(x_columns, x_bins, "x", "x_bins", mass, repeats, column_names(x))
    y_parts = encode_columns(y_columns, y_bins, "y", "y_bins", mass, repeats, column_names(y))
    coded = [combine(x_parts) if x_tuples else x_parts[0], combine(y_parts) if y_tuples else y_parts[0]]
    if found := doubtful_marker(coded[0], coded[1], missing):
        raise ValueError(
            f"y has the text {found[1]!r} only where x has a gap or such text too; if it means that a value is "
            "missing, replace it with None, and if it is a label pass `missing='keep'`"
        )
    s_parts = []
    if given is not None:
        s_columns, s_tuples = split_columns(given, "given")
        if len(s_columns[0]) != length:
            raise ValueError(f"x has {length} samples and given has {len(s_columns[0])}; they must be equally long")
        s_parts = encode_columns(s_columns, given_bins, "given", "given_bins", mass, repeats, column_names(given))
        coded.append(combine(s_parts) if s_tuples else s_parts[0])
    elif given_bins is not None:
        raise ValueError("given_bins needs the samples to cut, as given=")
    if mass is not None and (margins := total_records([*x_parts, *y_parts, *s_parts], mass, True, totals, notes)).any():
        coded, mass = [occurring(codes[~margins], labels) for codes, labels in coded], mass[~margins]
    coded, keep = complete_with_given(coded, missing, notes)
    if keep is not None:
        coded, mass = [occurring(codes[keep], labels) for codes, labels in coded], None if mass is None else mass[keep]
    return coded[0], coded[1], mass


def complete_with_given(
    variables: list[Coded], missing: Missing, notes: Notes, unit: str = "sample", counts: Floats | None = None
) -> tuple[list[Coded], NDArray[np.bool_] | None]:
    """X and Y, or (y, s) if there is an S, and which samples to keep. A missing s is treated as a missing x is."""
    x, y, *given = variables
    known = combine([x, *given]) if given and missing in ("drop", "error") else x
    keep = complete_samples(known, y, missing, notes, unit, counts, "x or given" if given else "x")
    return [x, combine([y, *given]) if given else y], keep


def checked_weights(weights: ArrayLike, length: int, are_counts: bool) -> Floats:
    mass = as_floats(weights, "weights")
    if mass.shape != (length,):
        raise ValueError(f"there are {length} samples, but weights has shape {mass.shape}")
    if not (mass.min() >= 0 and mass.max() < np.inf):
        first = int(np.argmin(np.isfinite(mass) & (mass >= 0)))
        raise ValueError(f"weights must be finite and must not be negative, but weight {first} is {mass[first]}")
    if not mass.any():
        raise ValueError("the weights are all zeros")
    if are_counts and len(uneven := np.flatnonzero(mass != np.rint(mass))):
        raise ValueError(f"weights_are_counts needs whole numbers, but weight {uneven[0]} is {mass[uneven[0]]}")
    return mass
