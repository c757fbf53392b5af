"""Telling a row or column of totals from a category."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Totals = Literal["drop", "keep"] | None

# How the first cell of a totals line or a footnote starts, for Python and DuckDB alike.
FOOTER = r"(?i)^\s*((grand )?totals?\s*:?\s*$|(source|note|total)s?\s*:|(generated|exported|printed) |[#*] )"
_WORD = "totals?|totaa?le?|sum(me|a)?|all|overall|margin(al)?s?|gesamt|insgesamt|Σ|合計|合计|итого"
_PHRASE = ".+ (totals?|sum)|totals? .+|sub-?totals?"
_ANY_NAME, _PHRASE_NAME = (re.compile(f"(?i)[ *_(]*({name})[ :*_)]*") for name in (f"{_WORD}|{_PHRASE}", _PHRASE))


def names_a_total(label: Hashable, pattern: re.Pattern[str] = _ANY_NAME) -> bool:
    if isinstance(label, str):
        return pattern.fullmatch(label) is not None
    return isinstance(label, tuple) and any(names_a_total(part, pattern) for part in label)


def named_as_totals(labels: Sequence[Hashable]) -> list[int]:
    return [] if isinstance(labels, range) else [i for i, label in enumerate(labels) if names_a_total(label)]


def find_totals(
    table: Any, labels: Sequence[Hashable], totals: Totals, axis: str, blank: NDArray[np.bool_] | None = None
) -> list[int]:
    """The rows of `table` to leave out.

    A row goes if it is both named as a total and the sum of the rest. If it is only one of the two and lies where a
    total would, `totals` must say what it is.
    """
    check_rule(totals)
    count = table.shape[0]
    if totals == "keep" or count < 2:
        return []
    named = named_as_totals(labels)
    whole = np.asarray(table.sum(axis=0, dtype=np.float64)).ravel()

    def is_sum(i: int) -> bool:
        row = table[i].astype(np.float64) if isinstance(table, np.ndarray) else table[[i]].toarray().ravel()
        known = slice(None) if blank is None else ~blank[i]
        # Printed shares and weights are rounded, so their totals are not exact.
        exact = i not in named and bool((row == np.round(row)).all() and (whole == np.round(whole)).all())
        return bool(np.allclose(whole[known] - row[known], row[known], rtol=0 if exact else 0.02, atol=0))

    sure = [i for i in named if is_sum(i)][-1:]
    doubts = {
        i: "is named like a total but is not the sum of the others"
        for i in named
        if not sure and (i in (0, count - 1) or names_a_total(labels[i], _PHRASE_NAME))
    }
    if not sure and count > 2 and table.shape[1] > 1:
        doubts |= {i: "equals the sum of the others" for i in (0, count - 1) if i not in named and is_sum(i)}
    if doubts and totals is None:
        i, reason = next(iter(doubts.items()))
        raise doubt(f"{axis} {labels[i]!r} {reason}")
    return sorted([*sure, *doubts])


def check_rule(totals: Totals) -> None:
    if totals not in (None, "drop", "keep"):
        raise ValueError(f"totals must be 'drop', 'keep' or None, not {totals!r}")


def doubt(what: str) -> ValueError:
    return ValueError(f"{what}; leave it out with `totals='drop'`, or count it with `totals='keep'`")
