"""Comparing results exactly."""

import dataclasses

import numpy as np
import scipy.sparse as sp

import betastar as bs


def assert_same(first, second):
    """Equal in type and in every bit, however deep."""
    assert type(first) is type(second)
    if isinstance(first, bs.Joint):
        assert_same(first.__getstate__(), second.__getstate__())
        assert first.mutual_information == second.mutual_information
    elif isinstance(first, bs.Gaussian):
        assert_same(vars(first), vars(second))
    elif dataclasses.is_dataclass(first):
        for field in dataclasses.fields(first):
            assert_same(getattr(first, field.name), getattr(second, field.name))
    elif isinstance(first, dict):
        assert_same(*(sorted(side.items(), key=lambda item: repr(item[0])) for side in (first, second)))
    elif isinstance(first, tuple | list):
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    elif sp.issparse(first):
        assert_same(first.toarray(), second.toarray())
    elif isinstance(first, np.ndarray):
        assert (first.dtype, first.shape, first.tobytes()) == (second.dtype, second.shape, second.tobytes())
    elif isinstance(first, frozenset) or type(first) is int:
        assert first == second
    else:
        assert repr(first) == repr(second)
