"""The registry of records, and the walk that writes or reads a list of them."""

import dataclasses
import reprlib
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from .errors import NewerFileError
from .fields import COUNT, FLAG, NUMBER, TEXT, Field, Unexpected, optional, reference, require, tuple_of


@dataclasses.dataclass(frozen=True)
class Record:
    """One type of object. `kind` is its class, or None if only a field asks for it by name.

    The annotations of a dataclass declare its fields. Any other class lists them in `listed`; then `split(object)`
    gives their values by name, and `build(**values)` takes them. If the class has a `_check` method, that raises
    ValueError for fields that do not fit each other, on the way out and on the way in.
    """

    kind: Any
    listed: Mapping[str, Field] | None = None
    split: Callable[[Any], Mapping[str, Any]] | None = None
    build: Callable[..., Any] | None = None

    @cached_property
    def fields(self) -> Mapping[str, Field]:
        if self.listed is not None:
            return self.listed
        annotations = get_type_hints(self.kind, include_extras=True)
        return {field.name: _field_for(annotations[field.name]) for field in dataclasses.fields(self.kind)}


# The names of records and fields are the format: add to them, and never change or remove one.
RECORDS: dict[str, Record] = {}


def saved_as[Class: type](name: str) -> Callable[[Class], Class]:
    """Declares that a dataclass is saved as the record of this name."""

    def register(kind: Class) -> Class:
        RECORDS[name] = Record(kind)
        return kind

    return register


def _field_for(annotation: Any) -> Field:
    arguments = get_args(annotation)
    if get_origin(annotation) is Annotated:
        field: Field = arguments[1]
        return field
    if get_origin(annotation) is tuple:
        return tuple_of(_field_for(arguments[0]))
    if type(None) in arguments:
        return optional(_field_for(arguments[0]))
    return {bool: FLAG, int: COUNT, float: NUMBER, str: TEXT}.get(annotation) or reference(annotation)


def _check(value: Any) -> None:
    if hasattr(value, "_check"):
        value._check()


class Writer:
    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []
        self.arrays: list[NDArray[Any]] = []
        self._names = {record.kind: name for name, record in RECORDS.items()}
        self._places: dict[int, tuple[int, Any]] = {}  # holds each object too, so that its id is not reused

    def record(self, value: Any, name: str | None = None) -> int:
        """Adds an object after those that it refers to, unless it is there already, and returns its place."""
        if id(value) not in self._places:
            name = name or self._name_of(value)
            record = RECORDS[name]
            _check(value)
            parts = None if record.split is None else record.split(value)
            entry = {"type": name}
            for key, field in record.fields.items():
                part = getattr(value, key) if parts is None else parts[key]
                try:
                    entry[key] = field.write(part, self)
                except Unexpected as error:
                    raise ValueError(f"to save a {name}, {key} must be {error}, not {reprlib.repr(part)}") from None
            self._places[id(value)] = len(self.entries), value
            self.entries.append(entry)
        return self._places[id(value)][0]

    def _name_of(self, value: Any) -> str:
        own = (kind for kind in type(value).__mro__ if kind.__module__.startswith("betastar."))
        kind = next(own, type(value))
        try:
            return self._names[kind]
        except KeyError:
            raise TypeError(f"a {kind.__name__} cannot be saved") from None


class Reader:
    def __init__(self, take: Callable[[str, list[np.dtype[Any]]], NDArray[Any]]) -> None:
        self.take = take
        self.found: list[Any] = []

    def last_of(self, entries: Any) -> Any:
        require(isinstance(entries, list) and len(entries) > 0, "it has no records")
        for place, entry in enumerate(entries):
            require(isinstance(entry, dict) and isinstance(entry.get("type"), str), f"record {place} has no type")
            name = entry.pop("type")
            if name not in RECORDS:
                raise NewerFileError(f"it has a record of the unknown type {reprlib.repr(name)}")
            try:
                self.found.append(self._build(RECORDS[name], entry))
            except ValueError as error:
                if type(error) is not ValueError:
                    raise
                raise ValueError(f"in record {place} ({name}), {error}") from None
        require(hasattr(self.found[-1], "save"), "its last record is not a result")
        return self.found[-1]

    def _build(self, record: Record, entry: dict[str, Any]) -> Any:
        unknown = entry.keys() - record.fields.keys()
        if unknown:
            raise NewerFileError(f"it has the unknown field {reprlib.repr(min(unknown))}")
        parts = {}
        for key, field in record.fields.items():
            require(key in entry, f"{key} is missing")
            try:
                parts[key] = field.read(entry[key], self)
            except Unexpected as error:
                raise ValueError(f"{key} must be {error}, not {reprlib.repr(entry[key])}") from None
        build: Any = record.build or record.kind
        value = build(**parts)
        _check(value)
        return value
