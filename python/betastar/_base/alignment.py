"""Matching rows or columns by their labels."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Labels, frame_labels
from .labels import label_keys


def positions(wanted: Iterable[Hashable], among: Labels) -> NDArray[np.intp]:
    """Where each wanted label is, or −1."""
    place = {label: position for position, label in enumerate(label_keys(among))}
    return np.fromiter((place.get(label, -1) for label in label_keys(tuple(wanted))), np.intp)


def label_order(
    given: Labels,
    wanted: Labels,
    name: str,
    side: str = "row",
    needed: NDArray[np.bool_] | bool = True,
    owner: str = "the table",
) -> NDArray[np.intp] | None:
    """Where `name` has each of the table's rows or columns, or None to match them by position.

    A label that is not `needed` may be absent, and gets −1. Rows whose labels differ go by position if either side is
    merely numbered from 0.
    """
    if given is wanted or tuple(label_keys(given)) == tuple(label_keys(wanted)):
        return None
    order = positions(wanted, given)
    absent, matched = np.flatnonzero((order < 0) & needed), np.unique(order[order >= 0])
    if not len(absent) and len(given) == len(matched) == (order >= 0).sum():
        return order
    if side == "row" and any(tuple(labels) == tuple(range(len(labels))) for labels in (given, wanted)):
        return None
    called = "row labelled" if side == "row" else side
    if len(absent):
        raise ValueError(
            f"{name} has no {called} {wanted[int(absent[0])]!r}, which {owner} has; "
            f"pass a plain array to match {side}s by position"
        )
    if len(set(label_keys(given))) < len(given) or len(matched) < (order >= 0).sum():
        raise ValueError(f"{name}'s {side}s cannot be matched to {owner}'s, because a {side} label is repeated")
    extra = given[int(np.setdiff1d(np.arange(len(given)), matched)[0])]
    raise ValueError(f"{name} has a {called} {extra!r}, which {owner} does not have")


def column_order(table: Any, wanted: Labels, name: str) -> NDArray[np.intp] | None:
    """Where a DataFrame has each of the wanted columns, or None to take them by position."""
    given = frame_labels(table)[1]
    return None if given is None or isinstance(wanted, range) else label_order(given, wanted, name, "column")
