"""What each option of the public calls may be. An option means the same in every call that has it."""

import functools
import inspect
import reprlib
from annotationlib import Format
from collections.abc import Callable, Hashable, Iterable, MutableSequence, Sequence, Sized
from functools import partial
from typing import Any, cast

import numpy as np

from .arrays import Floats, as_floats
from .checks import (
    WrongTypeError,
    alpha_number,
    non_negative_number,
    positive_number,
    real_number,
    seed_number,
    whole_number,
)
from .runtime import call_with_threads

# Takes a value and the option's name, and returns the value in its plain type or raises ValueError.
type Check = Callable[[Any, str], Any]


def one_of(*choices: str, hint: str = "") -> Check:
    def check(value: Any, name: str) -> str:
        if not isinstance(value, str) or value not in choices:
            listed = f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
            raise ValueError(f"{name} must be {listed}, not {reprlib.repr(value)}{hint}")
        return str(value)

    return check


def _instance_of(kind: type, wanted: str) -> Check:
    def check(value: Any, name: str) -> Any:
        if not isinstance(value, kind):
            raise WrongTypeError(f"{name} must be {wanted}, not {type(value).__name__}")
        return value

    return check


def _flag(value: Any, name: str) -> bool:
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise WrongTypeError(f"{name} must be True or False, not {reprlib.repr(value)}")
    return bool(value)


def _progress(value: Any, name: str) -> Any:
    return value if callable(value) else _flag(value, f"{name}, unless it is a function,")


def _rows(value: Any, name: str) -> int | list[Any]:
    """How many rows to draw, or their labels."""
    if not isinstance(value, Iterable):
        return whole_number(value, name, 1)
    labels = [value] if isinstance(value, str) else list(value)
    if not labels:
        raise ValueError(f"{name} is empty")
    return [_instance_of(Hashable, "a number or a list of labels")(label, name) for label in labels]


def _transitions(value: Any, name: str) -> Any:
    if isinstance(value, Sequence) and all(hasattr(entry, "clusters_below") for entry in value):
        return value
    return _flag(value, f"{name}, unless it is what transitions() returned,")


def _confidence(value: Any, name: str) -> float:
    if not 0 < real_number(value, name) < 1:
        raise ValueError(f"{name} must be between 0 and 1, such as 0.95, not {value}")
    return float(value)


def _encoding(value: Any, name: str) -> str:
    try:
        "".encode(_instance_of(str, "the name of one")(value, name))
    except LookupError:
        raise ValueError(f"there is no text encoding called {value!r}") from None
    return str(value)


def _delimiter(value: Any, name: str) -> str:
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(_instance_of(str, "one character")(value, name), value)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError(f"the delimiter must be one character, 'tab' or 'space', not {value!r}")
    return str(delimiter)


def _share(value: Any, name: str) -> float:
    if not 0 <= real_number(value, name) <= 1:
        raise ValueError(f"{name} must be from 0 to 1, such as 0.05, not {value}")
    return float(value)


def _monotone(value: Any, name: str) -> bool | str:
    if isinstance(value, str):
        return str(one_of("increasing", "decreasing", hint="; True takes the better of the two")(value, name))
    return _flag(value, f"{name}, unless it is 'increasing' or 'decreasing',")


def _signed(value: Any, name: str) -> float:
    if np.isnan(number := real_number(value, name)):
        raise ValueError(f"{name} must be a number, not nan")
    return number


def _betas(value: Any, name: str) -> Floats:
    grid = np.atleast_1d(as_floats(value, name))
    if grid.ndim != 1 or not len(grid):
        raise ValueError(f"{name} must be a list of at least one number, but its shape is {grid.shape}")
    bad = np.flatnonzero(~(np.isfinite(grid) & (grid >= 0)))
    if len(bad):
        raise ValueError(f"each beta must be finite and at least 0, but {name}[{bad[0]}] is {grid[bad[0]]}")
    return grid


def check_executor(value: Any, name: str = "executor") -> Any:
    if not callable(getattr(value, "submit", None)):
        raise WrongTypeError(f"{name} must be a concurrent.futures.Executor, not {type(value).__name__}")
    return value


OPTIONS: dict[str, Check] = {
    **dict.fromkeys(("beta", "tishby_beta", "rate", "relevance"), partial(non_negative_number, allow_infinity=True)),
    **dict.fromkeys(("tol", "resolution", "precision"), positive_number),
    **dict.fromkeys(
        ("clusters", "max_iter", "starts", "threads", "repeats", "permutations", "past", "future"),
        partial(whole_number, least=1),
    ),
    **dict.fromkeys(("blank_as_zero", "drop_unresolved", "header"), _flag),
    **dict.fromkeys(("iterations", "label_columns", "lag", "skip"), partial(whole_number, least=0)),
    **dict.fromkeys(("certify", "ordered", "knee", "smooth", "symmetric", "trials", "weights_are_counts"), _flag),
    **dict.fromkeys(("x_labels", "y_labels"), _instance_of(Sized, "a list of labels")),
    "against": one_of("rate", "entropy"),
    "alpha": lambda value, _: alpha_number(value),
    "betas": _betas,
    "blocks": partial(whole_number, least=6),
    "confidence": _confidence,
    "decimal": one_of(".", ","),
    "delimiter": _delimiter,
    "encoding": _encoding,
    "distortion": _signed,
    "executor": check_executor,
    "folds": partial(whole_number, least=2),
    "method": one_of("auto", "brent", "bisection"),
    "missing": one_of("drop_y", "keep", "drop", "error"),
    "min_share": _share,
    "monotone": _monotone,
    "notes": _instance_of(MutableSequence, "a list, to which remarks are added"),
    "prior": one_of("table", "uniform", hint="; Joint.from_channel takes any other p(x)"),
    "progress": _progress,
    "rows": _rows,
    "seed": lambda value, _: seed_number(value),
    "strength": partial(positive_number, allow_infinity=True),
    "time_limit": partial(positive_number, allow_infinity=True),
    "totals": one_of("drop", "keep"),
    "trace": _instance_of(cast("type", Callable), "a function, such as print"),
    "transitions": _transitions,
}


def checked_options[Call: Callable[..., Any]](**own: Check) -> Callable[[Call], Call]:
    """Makes a public call check each argument that is named in `OPTIONS` or in `own` before it does anything else.

    The call gets the checked values. None is let through where it is the default. Its `threads`, if given, are the
    default of every call that it makes.
    """

    def decorate(call: Call) -> Call:
        parameters = inspect.signature(call, annotation_format=Format.FORWARDREF).parameters
        checks = OPTIONS | own

        def checked(name: str, value: Any) -> Any:
            unset = value is None and (name not in parameters or parameters[name].default is None)
            if unset or name not in checks:
                return value
            return checks[name](value, name)

        @functools.wraps(call)
        def checking(*arguments: Any, **keywords: Any) -> Any:
            positional = (*map(checked, parameters, arguments, strict=False), *arguments[len(parameters) :])
            named = {name: checked(name, value) for name, value in keywords.items()}
            if named.get("threads") is None:
                return call(*positional, **named)
            return call_with_threads(lambda: call(*positional, **named), named["threads"])

        return cast("Call", checking)

    return decorate
