"""Checks of scalar arguments, and the warnings and errors that several modules share."""

import importlib
import math
import numbers
import os
import sys
import warnings
from types import ModuleType
from typing import Any

from .limits import memory_room

LN2 = math.log(2)


class ConvergenceWarning(UserWarning):
    """A budget ran out, so the result is the best so far and not the optimum."""


class WrongTypeError(TypeError, ValueError):
    """An option is of the wrong type. It is both errors, so that `except ValueError` catches every bad option."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns at the line that called into this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("betastar.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def real_number(value: Any, name: str) -> float:
    kind = getattr(getattr(value, "dtype", None), "kind", "f")
    numeric = hasattr(value, "__float__") and kind in "iuf" and not isinstance(value, bool | str | bytes)
    if not numeric or getattr(value, "ndim", 0) > 0:
        raise WrongTypeError(f"{name} must be a number, not {type(value).__name__}")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for float64") from None


def non_negative_number(value: Any, name: str, *, allow_infinity: bool = False) -> float:
    number = real_number(value, name)
    if not number >= 0 or (math.isinf(number) and not allow_infinity):
        raise ValueError(f"{name} must be {'' if allow_infinity else 'finite and '}at least 0, not {number}")
    return number


def positive_number(value: Any, name: str, *, allow_infinity: bool = False) -> float:
    if not real_number(value, name) > 0:
        raise ValueError(f"{name} must be above 0, not {value}")
    return non_negative_number(value, name, allow_infinity=allow_infinity)


def alpha_number(value: Any) -> float:
    if not 0 <= real_number(value, "alpha") <= 1:
        raise ValueError(f"alpha must be from 0 (deterministic) to 1 (standard), not {value}")
    return float(value)


def whole_number(value: Any, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise WrongTypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return min(int(value), 2**62)


def seed_number(seed: Any) -> int:
    """As in NumPy, None asks for a fresh seed."""
    if seed is None:
        return int.from_bytes(os.urandom(8), "little")
    whole_number(seed, "seed", 0)
    return int(seed) % 2**64


def require_memory(size: float, purpose: str) -> None:
    """Refuse at once a request for more bytes than the process can get, rather than be killed part of the way."""
    if size < 2**25:
        return
    room, limit = memory_room()
    if size > room:
        raise MemoryError(f"{purpose} needs {_readable(size)}, and {limit} leaves {_readable(max(room, 0))}")


def _readable(size: float) -> str:
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"


def optional_import(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"{purpose} needs {package}, from the '{extra}' extra (betastar[{extra}]); "
            f"in betastar's source folder, run: pip install '.[{extra}]'"
        ) from error
