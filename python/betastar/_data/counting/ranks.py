"""Numbering the distinct items of an array without sorting all of it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Codes = NDArray[np.intp]

_BLOCK = 1 << 15  # items hashed at a time, so that the work stays in cache


def rank(values: NDArray[Any]) -> tuple[Codes, NDArray[Any]]:
    """Each item's place among the distinct ones, and those in order. Items are equal if their bytes are."""
    if values.dtype.kind in "biu" and values.size:
        low, high = int(values.min()), int(values.max())
        if high - low <= 4 * values.size + 1024 and high <= np.iinfo(np.intp).max:
            offsets = np.subtract(values, low, dtype=np.intp) if low else values.astype(np.intp, copy=False)
            seen = np.zeros(high - low + 1, dtype=bool)
            seen[offsets] = True
            codes = offsets if seen.all() else (np.cumsum(seen) - 1)[offsets]
            return codes, (np.flatnonzero(seen) + low).astype(values.dtype)
    codes, distinct = _equal_bytes(values)
    order = np.argsort(distinct)
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    return place[codes], distinct[order]


def _equal_bytes(values: NDArray[Any]) -> tuple[Codes, NDArray[Any]]:
    """Codes for fixed-width items, several times faster than sorting them.

    Each item's hash picks a slot, which one item owns. Items that differ from their slot's owner go round again.
    """
    values = np.ascontiguousarray(values)
    word = np.dtype(f"u{np.gcd(values.itemsize, 8)}")
    words = values.view(word).reshape(len(values), values.itemsize // word.itemsize)
    bits = min(max(len(values).bit_length(), 4), 24)
    factors = np.random.default_rng(len(values)).integers(2**64, size=words.shape[1], dtype=np.uint64) | np.uint64(1)
    owner = np.full(1 << bits, -1, dtype=np.intp)
    twin = np.empty(len(values), dtype=np.intp)
    clashes = np.zeros(len(values), dtype=bool)
    for start in range(0, len(values), _BLOCK):
        rows = slice(start, start + _BLOCK)
        slots = (np.einsum("ij,j->i", words[rows], factors) >> np.uint64(64 - bits)).astype(np.intp)
        free = np.flatnonzero(owner[slots] < 0)
        owner[slots[free]] = start + free
        twin[rows] = owner[slots]
        clashes[start + np.flatnonzero(words.take(twin[rows], axis=0) != words[rows]) // words.shape[1]] = True
    owners = np.flatnonzero(twin == np.arange(len(values)))
    code_of_owner = np.empty_like(twin)
    code_of_owner[owners] = np.arange(len(owners))
    codes, distinct = code_of_owner[twin], values[owners]
    if clashes.any():
        more_codes, more = _equal_bytes(values[clashes])
        codes[clashes] = len(distinct) + more_codes
        distinct = np.concatenate([distinct, more])
    return codes, distinct
