"""Text that may stand for a missing value: NA is Namibia, or a gap as R writes it."""

import itertools
from collections.abc import Collection
from typing import Any

from .labels import Coded, Missing, samples_with

# What programs write for a gap, and what else they or people may.
MARKERS = frozenset({"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "\\N", "#N/A", "<NA>"})
_POSSIBLE = MARKERS | {"", "None", "NaT", "?"}


def doubtful_marker(x: Coded, y: Coded, missing: Missing, doubted: Collection[str] = ()) -> tuple[str, str] | None:
    """A variable's name and a label of it that would be left out if it were a gap, and that may be one.

    That is any of the `doubted`, or one that Y has only where X has such a label or a gap, which would make β* = 1.
    """
    for name, own in [("y", y), ("x", x)][: {"keep": 0, "drop_y": 1}.get(missing, 2)]:
        parts = itertools.chain.from_iterable(map(_parts, own.labels))
        for word in sorted(_POSSIBLE.intersection(parts)):
            if word in doubted or (name == "y" and _having(x, {None, *_POSSIBLE})[_having(y, {word})].all()):
                return name, word
    return None


def _having(variable: Coded, words: Collection[str | None]) -> Any:
    return samples_with(variable, lambda label: any(part in words for part in _parts(label)))


def _parts(label: Any) -> tuple[Any, ...]:
    return label if type(label) is tuple else (label,)
