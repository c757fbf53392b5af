"""The jointly Gaussian pair that `beta_star`, `solve` and `frontier` take in place of a table."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from ..._base.alignment import label_order
from ..._base.arrays import Floats, Labels, as_floats, frame_labels, is_sparse, library, read_only, require_same_index
from ..._base.checks import LN2, require_memory
from ..._base.options import checked_options
from ..._format import Savable
from ..._format.fields import LABELS, MATRIX, VECTOR, require
from ..._format.records import RECORDS, Record
from ..samples import checked_weights
from . import canonical

_WORKING_MATRICES = 8
_EPSILONS = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23}


class Gaussian(Savable):
    """Jointly Gaussian vectors X and Y, from their covariances. `cov_xy` has a row for each column of X.

    Numbers stand for 1×1 matrices. Collinear and constant columns are allowed, and the units do not matter.
    `correlations` holds the canonical correlations above 0, largest first. Row i of `directions` maps x − `mean_x` to
    the variate of unit variance that has correlation i. `x_labels` names X's columns, if they came in a DataFrame.

    A combination of columns that varies by no more than rounding, yet correlates with the other variable, is refused
    unless `drop_unresolved` says to take it for a constant.

    >>> Gaussian(1, 4, 1.6).correlations.round(6).tolist()
    [0.8]
    """

    cov_x: Floats
    cov_y: Floats
    cov_xy: Floats
    mean_x: Floats
    correlations: Floats
    directions: Floats
    x_labels: Labels

    @checked_options()
    def __init__(self, cov_x: ArrayLike, cov_y: ArrayLike, cov_xy: ArrayLike, *, drop_unresolved: bool = False) -> None:
        within_x, within_y = _covariance(cov_x, "cov_x"), _covariance(cov_y, "cov_y")
        shape = len(within_x), len(within_y)
        between = _finite(_dense(cov_xy, "cov_xy"), "cov_xy")
        if between.ndim < 2 and 1 in shape and between.size == max(shape):
            between = between.reshape(shape)
        if between.shape != shape:
            hint = "; transpose it" if between.shape == shape[::-1] else ""
            raise ValueError(f"cov_xy has shape {between.shape}, but cov_x and cov_y call for {shape}{hint}")
        between = _matched(between, cov_xy, frame_labels(cov_x)[1], frame_labels(cov_y)[1])
        _require_memory(sum(shape))
        covariance = np.block([[within_x, between], [between.T, within_y]])
        epsilon = max(map(_epsilon, (cov_x, cov_y, cov_xy)))
        analysis = canonical.of_covariance(covariance, shape[0], epsilon, drop_unresolved)
        self._hold(covariance, np.zeros(shape[0]), analysis, frame_labels(cov_x)[1])

    @classmethod
    @checked_options()
    def from_samples(
        cls,
        x: ArrayLike,
        y: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        weights_are_counts: bool = False,
        drop_unresolved: bool = False,
    ) -> Gaussian:
        """The Gaussian with the sample covariances of `x` and `y`, which have one row (or one number) per sample.

        `weights` are relative, unless `weights_are_counts` says that they are how often each sample occurred.
        """
        rows_x, rows_y = _samples(x, "x"), _samples(y, "y")
        if len(rows_x) != len(rows_y):
            raise ValueError(f"x has {len(rows_x):,} samples and y has {len(rows_y):,}; samples are on the rows")
        require_same_index(x=x, y=y, weights=weights)
        counts = np.ones(len(rows_x)) if weights is None else _counts(weights, len(rows_x), weights_are_counts)
        count = round(counts.sum())
        if count < 2:
            raise ValueError("1 sample is too few for a covariance; samples are on the rows")
        _require_memory(rows_x.shape[1] + rows_y.shape[1])
        mean_x, mean_y = _mean(rows_x, counts / count, "x"), _mean(rows_y, counts / count, "y")
        samples = canonical.Samples(rows_x, rows_y, np.r_[mean_x, mean_y], None if weights is None else counts, count)
        covariance, analysis = canonical.of_samples(samples, _epsilon(x), _epsilon(y), drop_unresolved)
        return cls.__new__(cls)._hold(covariance, mean_x, analysis, frame_labels(x)[1])

    @property
    def shape(self) -> tuple[int, int]:
        """The number of columns in X and in Y."""
        return len(self.cov_x), len(self.cov_y)

    @property
    def mutual_information(self) -> float:
        """I(X;Y) = −½ Σ log(1 − ρᵢ²) in bits, which the frontier approaches. It is infinite if a correlation is 1."""
        with np.errstate(divide="ignore"):
            return float((-np.log1p(-(self.correlations**2))).sum()) / (2 * LN2)

    @property
    def sufficient_entropy(self) -> float:
        """The rate at which the frontier ends: infinite, unless X and Y are independent."""
        return np.inf if len(self.correlations) else 0.0

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("this needs a table, not a Gaussian; beta_star, solve, frontier and layers take a Gaussian")

    def __repr__(self) -> str:
        return f"Gaussian({self.shape[0]:,} × {self.shape[1]:,}, I(X;Y) = {self.mutual_information:.6g} bits)"

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({name: value if name == "x_labels" else read_only(value) for name, value in state.items()})

    def _hold(
        self, covariance: Floats, mean_x: Floats, analysis: canonical.Canonical, x_labels: Labels | None = None
    ) -> Gaussian:
        x, y = slice(len(mean_x)), slice(len(mean_x), None)
        blocks = {"cov_x": covariance[x, x], "cov_y": covariance[y, y], "cov_xy": covariance[x, y]}
        self.__setstate__(blocks | {"mean_x": mean_x, "x_labels": x_labels or range(len(mean_x))} | analysis._asdict())
        return self


def _require_memory(columns: int) -> None:
    require_memory(8 * _WORKING_MATRICES * columns**2, f"a Gaussian with {columns:,} columns")


def _dense(values: Any, name: str) -> Floats:
    if is_sparse(values):
        require_memory(8 * int(np.prod(values.shape)), f"{name} as a dense array")
        values = values.toarray()
    return as_floats(values, name)


def _epsilon(values: Any) -> float:
    """The relative rounding of the type that the caller's numbers came in."""
    if library(values) == "pyarrow":
        types = values.schema.types if hasattr(values, "schema") else [values.type]
        names = " ".join({"halffloat": "float16", "float": "float32"}.get(str(kind), "") for kind in types)
    else:
        while isinstance(values, list | tuple) and values:
            values = values[0]
        types = np.ravel(np.asarray(getattr(values, "dtypes", getattr(values, "dtype", "float64")), dtype=object))
        names = " ".join(map(str, types)).lower()
    return next((epsilon for name, epsilon in _EPSILONS.items() if name in names), 2.0**-52)


def _matched(between: Floats, cov_xy: Any, x_labels: Labels | None, y_labels: Labels | None) -> Floats:
    """`cov_xy` in the order of the columns of `cov_x` and `cov_y`, where both sides have labels."""
    rows, columns = frame_labels(cov_xy)
    if library(cov_xy) == "pandas" and columns is None:
        rows, columns = (tuple(cov_xy.index), None) if between.shape[1] == 1 else (None, tuple(cov_xy.index))
    between = _in_order(between, rows, x_labels, "cov_xy", "cov_x")
    return _in_order(between.T, columns, y_labels, "cov_xy.T", "cov_y").T


def _in_order(matrix: Floats, rows: Labels | None, wanted: Labels | None, name: str, owner: str) -> Floats:
    order = label_order(rows, wanted, name, owner=owner) if rows and wanted else None
    return matrix if order is None else matrix[order]


def _finite(array: Floats, name: str) -> Floats:
    bad = np.argwhere(~np.isfinite(array))
    if len(bad):
        raise ValueError(f"{name}{bad[0].tolist() or ''} is {array[tuple(bad[0])]}; every entry must be finite")
    return array


def _covariance(values: ArrayLike, name: str) -> Floats:
    given = _finite(_dense(values, name), name)
    matrix = np.atleast_2d(given)
    if matrix.shape != (len(matrix), len(matrix)) or not matrix.size:
        raise ValueError(
            f"{name} must be a square matrix, but its shape is {given.shape}; for samples, use Gaussian.from_samples"
        )
    rows, columns = frame_labels(values)
    if rows and columns and set(rows) == set(columns):
        matrix = _in_order(matrix, rows, columns, name, "its heading")
    column = int(np.diag(matrix).argmin())
    if matrix[column, column] < 0:
        raise ValueError(f"{name} is not a covariance: the variance at [{column}, {column}] is negative")
    return matrix


def _samples(values: ArrayLike, name: str) -> Floats:
    samples = _dense(values, name)
    if samples.ndim not in (1, 2) or not samples.size:
        raise ValueError(f"{name} must have a row or a number for each sample, but its shape is {samples.shape}")
    return samples.reshape(len(samples), -1)


def _counts(weights: ArrayLike, rows: int, are_counts: bool) -> Floats:
    """How many samples each row stands for."""
    values = checked_weights(weights, rows, are_counts)
    if are_counts:
        return values
    relative = values / values.max()
    return np.asarray(relative * (np.count_nonzero(values) / relative.sum()))


def _mean(samples: Floats, shares: Floats, name: str) -> Floats:
    with np.errstate(all="ignore"):
        mean: Floats = shares @ samples
    if not (np.isfinite(mean).all() and shares.all()):
        _finite(samples, name)
    return mean


def _from_record(**arrays: Any) -> Gaussian:
    (x, y), correlations = arrays["cov_xy"].shape, arrays["correlations"]
    shapes = {"cov_x": (x, x), "cov_y": (y, y), "mean_x": (x,), "directions": (len(correlations), x)}
    require(all(arrays[name].shape == shape for name, shape in shapes.items()), "the matrices do not fit each other")
    require(((correlations > 0) & (correlations <= 1)).all(), "a correlation is out of range")
    require(len(arrays["x_labels"]) == x, "the labels do not fit the columns")
    gaussian = Gaussian.__new__(Gaussian)
    gaussian.__setstate__(arrays)
    return gaussian


RECORDS["gaussian"] = Record(
    Gaussian,
    dict.fromkeys(("cov_x", "cov_y", "cov_xy", "directions"), MATRIX)
    | {"mean_x": VECTOR, "correlations": VECTOR, "x_labels": LABELS},
    split=vars,
    build=_from_record,
)
