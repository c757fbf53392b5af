"""The native module, whichever instruction set it was built for. Information is in nats, except in a Draft."""

from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

type _Floats = NDArray[np.float64]
type _Indices = NDArray[np.int32]
# A 2-D array, or the values, row pointers, column indices and column count of a CSR matrix.
type _Matrix = _Floats | tuple[NDArray[Any], NDArray[Any], NDArray[Any], int]
# Threads, a progress callback, and a time limit in seconds.
type _Run = tuple[int, Callable[[float], None] | None, float]

openmp: bool
eigen_version: str

class Information(TypedDict):
    rate: float
    relevance: float
    entropy: float

# By its "kind": "softmax" has state, beta and alpha; "labels" has labels, one for each of the table's merged rows;
# "sparse" has shares, a CSR matrix over those rows; and "blend" has first, second and share.
type Encoder = dict[str, Any]

class HeldEncoder:
    """An encoder that the core found, and keeps until it is asked for."""

    def unpack(self) -> Encoder: ...
    def stacked_width(self) -> int: ...  # its clusters, or 0 if `encode_each` does not take its kind

class HeldTable:
    """A table that a batch built."""

    def unpack(self) -> tuple[Table, _Indices, float, tuple[int, int]]: ...  # as from `build_table`, and the shape

# A point from the core. It has the fields of a solution, in bits, but no source and no alpha yet, and a HeldEncoder as
# "_encoder" in place of the encoding.
type Draft = dict[str, Any]

class Point(Information):
    encoder: Encoder
    beta: float
    gap: float
    tolerance: float
    certified: bool
    status: str
    iterations: int

class Threshold(TypedDict):
    value: float
    upper: float
    correlation_sq: float
    witness: Any  # a distribution over the rows, or with alpha below 1 a Draft
    converged: bool
    tests: int
    starts: int
    local_starts: int
    peaks: int
    hits: int

class Options:
    """What a search is asked. `clusters` and `starts` are chosen by the size of the table if they are 0."""

    def __init__(
        self,
        *,
        alpha: float = ...,
        clusters: int = ...,
        tolerance: float = ...,
        loosens: bool = ...,
        max_iter: int = ...,
        starts: int = ...,
        seed: int = ...,
        trace: Callable[[float, float, float, int, int], object] | None = ...,
    ) -> None: ...

class Table:
    """p(y|x) without empty rows or columns, and with equal rows merged."""

    values: _Floats
    starts: NDArray[np.int64]
    columns: _Indices
    row_class: _Indices
    row_mass: _Floats
    prior: _Floats  # empty unless the rows have shares of it
    p_x: _Floats
    p_y: _Floats
    mutual_information: float
    entropy: float
    def __init__(
        self,
        channel: _Matrix,
        row_class: _Indices,
        row_mass: _Floats,
        prior_share: _Floats,
        given: _Indices,
        run: _Run,
        /,
    ) -> None: ...

def openmp_threads() -> int: ...
def add_worker_core(core: int, /) -> None: ...
def build_table(
    weights: _Matrix, row_weights: _Floats | None, refuse: Callable[[int, int, str], None], run: _Run, /
) -> tuple[Table, _Indices, float]: ...
def fit_shrinkage(counts: _Matrix, strength: float | None, run: _Run, /) -> tuple[float, _Floats]: ...
def back_off(counts: _Matrix, contexts: _Indices, strength: float | None, run: _Run, /) -> _Floats: ...
def joint_of_encoder(table: Table, encoder: _Matrix, run: _Run, /) -> _Floats: ...
def measure_encoder(table: Table, encoder: _Matrix, run: _Run, /) -> Information: ...
def to_caller_rows(table: Table, distribution: _Floats, /) -> _Floats: ...
def update(table: Table, state: _Floats, beta: float, alpha: float, run: _Run, /) -> _Floats: ...
def encode(table: Table, state: _Floats, beta: float, alpha: float, run: _Run, /) -> _Floats: ...
def sparse_encoder(table: Table, state: _Floats, beta: float, alpha: float, run: _Run, /) -> Encoder: ...
def threshold(
    table: Table,
    options: Options,
    run: _Run,
    *,
    method: str = ...,
    tolerance: float = ...,
    max_iter: int = ...,
    effort: int = ...,
    prove: bool = ...,
) -> Threshold: ...
def solve(table: Table, options: Options, run: _Run, *, beta: float, start: Encoder | None = ...) -> Draft: ...
def solve_for(table: Table, options: Options, run: _Run, *, by_rate: bool, amount: float) -> Draft: ...

# A table in a batch is a Table, a 2-D array or a list of lists. Its result is None if it is not one, or not valid,
# and otherwise a Threshold or a Draft. That has the HeldTable as "_table" if it was built here, and has an encoder.
# At alpha = 1 the witness is the bytes of two vectors over the caller's rows: itself and p(x).
def thresholds(
    tables: list[Any], options: Options, run: _Run, *, method: str, tolerance: float, max_iter: int, effort: int
) -> list[Any]: ...
def solve_each(tables: list[Any], options: Options, run: _Run, *, goal: str, amount: float) -> list[Any]: ...
def measure_encoders(table: Table, stack: _Floats, run: _Run, /) -> _Floats: ...  # a row of Information for each
def encode_each(table: Table, encoders: list[HeldEncoder], run: _Run, /) -> _Floats: ...  # one below another, padded
def frontier(
    table: Table, options: Options, run: _Run, *, betas: _Floats, resolution: float, most_points: int
) -> tuple[Threshold, list[Draft]]: ...
def transitions(
    table: Table, options: Options, run: _Run, *, points: list[Point], precision: float
) -> list[tuple[float, int, int, bool]]: ...
def fit(
    table: Table, options: Options, run: _Run, *, points: list[Point], critical: float, encoders: _Floats
) -> tuple[list[Draft], _Floats]: ...  # with the loss, the gap in cost and the gap in relevance
def hull_betas(
    place_at: Callable[[float], tuple[float, float]], *, first: float, last: float, resolution: float
) -> list[float]: ...
def blahut_arimoto(table: Table, state: _Floats, beta: float, alpha: float, iterations: int, run: _Run, /) -> Draft: ...
def dense_capacity(table: Table, /) -> int: ...
def dense_clusters(table: Table, options: Options, /) -> int: ...
def search_bytes(table: Table, options: Options, /) -> float: ...
def assign(state: _Matrix, rows: _Matrix, beta: float, run: _Run, /) -> _Indices: ...
def agglomerate(table: Table, run: _Run, /) -> _Floats: ...

class RunRules:
    def __init__(self, *, least_share: float, trend: int, symmetric: bool) -> None: ...

def best_cuts(masses: _Matrix, runs: int, rules: RunRules, run: _Run, /) -> tuple[_Indices, bool]: ...
def find_grouping(
    counts: _Matrix,
    limit: int,
    rules: RunRules,
    run: _Run,
    *,
    ordered: bool,
    missing: bool,
    seed: int,
    rows: NDArray[np.intp],
    columns: NDArray[np.intp],
) -> tuple[_Indices, _Floats, int, float, float, _Indices]: ...
def locate(values: _Floats, cuts: _Floats, run: _Run, /) -> NDArray[np.intp]: ...

class Capacity(TypedDict):
    value: float
    upper: float
    weights: _Floats
    status: str
    iterations: int

class Code(TypedDict):
    parts: list[tuple[_Floats, float, float]]  # the weights, beta and share of each optimum that it mixes
    beta: float
    rate: float
    distortion: float
    gap: float
    status: str
    iterations: int

def capacity(table: Table, run: _Run, *, tolerance: float, max_iter: int) -> Capacity: ...
def rate_distortion(
    source: _Floats, cost: _Floats, run: _Run, *, goal: str, amounts: _Floats, tolerance: float, max_iter: int
) -> list[Code]: ...
