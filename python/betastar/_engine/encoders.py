"""Someone's own encoder, in any of the forms that people keep one, lined up with the rows of a table."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.alignment import label_order
from .._base.arrays import Csr, Floats, Labels, Matrix, as_matrix, as_scipy, cells_of, is_sparse, row_sums
from .._base.checks import LN2, require_memory
from .._base.native import core
from .._base.runtime import default_run
from .._data.counting.columns import encode
from .._data.joint import Joint
from .encodings import LARGEST_DENSE, one_hot

if TYPE_CHECKING:
    from .._results.solution import TableSolution

type Named = Sequence[tuple[str, Any]]  # encoders, each with what an error calls it

SMALL_ENCODER = 1 << 14  # cells, up to which an encoder is held dense


class Measured(NamedTuple):
    """An encoder's place in the information plane, in bits."""

    rate: float
    relevance: float
    entropy: float


def cost_of(point: Measured | TableSolution, alpha: float) -> float:
    """H(Z) − α·H(Z|X), which is the rate at α = 1."""
    return alpha * point.rate + (1 - alpha) * point.entropy


def aligned_encoder(encoder: Any, source: Joint, name: str = "the encoder") -> Matrix:
    """q(z|x) over the table's rows, from a matrix, one word for each row, a mapping, a `Joint` or a result."""
    matrix, labels = _matrix_and_labels(encoder, name)
    order = None if labels is None else label_order(labels, source.x_labels, name, needed=source.p_x > 0)
    if order is not None:
        matrix = matrix[np.maximum(order, 0)] * (order >= 0)[:, None]
    if is_sparse(matrix) and matrix.shape[0] * matrix.shape[1] <= SMALL_ENCODER:
        matrix = as_scipy(as_matrix(matrix, name)).toarray()
    return _normalised(as_matrix(matrix, name), source, name)


def aligned_encoders(encoders: Named, source: Joint) -> Floats | list[Matrix]:
    """The same for many. Small arrays of one shape are checked as one stack, and one by one only to name a fault."""
    stack = _stacked([encoder for _, encoder in encoders], source.shape[0])
    if stack is not None:
        with np.errstate(all="ignore"):
            sums = stack.sum(axis=2, keepdims=True)
        if stack.min() >= 0 and ((sums > 0) | (source.p_x[:, None] == 0)).all() and sums.max() < np.inf:
            return np.asarray(stack / np.where(sums > 0, sums, 1))
    return [aligned_encoder(encoder, source, name) for name, encoder in encoders]


def _stacked(encoders: list[Any], rows: int) -> Floats | None:
    """Matrices, or lists of numbered words, as one array of matrices."""
    if len(encoders) < 2 or rows > SMALL_ENCODER or not set(map(type, encoders)) <= {np.ndarray, list, tuple}:
        return None
    try:
        stack = np.array(encoders)
    except ValueError:
        return None
    if stack.shape[1:2] != (rows,) or not stack.size or stack.dtype.kind not in "biuf":
        return None
    if (
        stack.ndim == 2
        and stack.dtype.kind != "f"
        and 0 <= stack.min() <= stack.max() <= min(rows, SMALL_ENCODER / rows)
    ):
        stack = stack[:, :, None] == np.arange(int(stack.max()) + 1)
    return stack.astype(np.float64, copy=False) if stack.ndim == 3 else None


def checked_row_sums(matrix: Matrix, name: str) -> Floats:
    """The sums of rows that must hold counts or probabilities."""
    cells = cells_of(matrix)
    with np.errstate(over="ignore", invalid="ignore"):
        sums = row_sums(matrix)
    if not np.isfinite(sums).all() or (cells.size and cells.min() < 0):
        below = (cells < 0).astype(float)
        negative = row_sums(matrix._replace(values=below) if isinstance(matrix, Csr) else below) > 0
        row = np.flatnonzero(negative | ~np.isfinite(sums))[0]
        raise ValueError(f"row {row} of {name} has a cell that is negative, NaN or infinite")
    return sums


def divide_rows(matrix: Matrix, divisors: Floats) -> Matrix:
    if isinstance(matrix, Csr):
        return matrix._replace(values=matrix.values / np.repeat(divisors, np.diff(matrix.starts)))
    return matrix / divisors[:, None]


def measure(encoder: Matrix, source: Joint) -> Measured:
    words = encoder.shape[1]
    if isinstance(encoder, Csr) and words * source.shape[1] > LARGEST_DENSE:
        # The core holds q(z, y) dense, which is too much for nearly as many words as rows.
        matrix = encoder.to_scipy()
        marginal = matrix.T @ source.p_x
        entropy = float(_surprise(marginal))
        return Measured(information(by_mass(matrix, source)), _relevance(matrix, source), entropy)
    require_memory(8 * 3 * words * len(source._columns), f"an encoder with {words:,} words")
    found = core.measure_encoder(source._table, encoder, default_run())
    return Measured(found["rate"] / LN2, found["relevance"] / LN2, found["entropy"] / LN2)


def measure_all(encoders: Floats | list[Matrix], source: Joint) -> Floats:
    """A row with the rate, relevance and entropy of each."""
    if isinstance(encoders, np.ndarray) and encoders.shape[2] * source.shape[1] <= LARGEST_DENSE:
        return core.measure_encoders(source._table, encoders, default_run()) / LN2
    return np.reshape([measure(encoder, source) for encoder in encoders], (-1, 3))


def _relevance(encoder: Any, source: Joint) -> float:
    """In bits, for a CSR encoder, in memory that follows the non-zeros if the table is sparse."""
    if source._prior_share is not None:
        kept, given_up = smoothed_joint(encoder, source)
        cells, prior = kept.tocoo(), source._to_caller_columns(source._table.prior)
        base = given_up[cells.row] * prior[cells.col]
        of_prior = _surprise(given_up) + given_up.sum() * _surprise(prior)
        of_joint = of_prior + _surprise(cells.data + base) - _surprise(base)
        return max(float(_surprise(encoder.T @ source.p_x) + _surprise(source.p_y) - of_joint), 0.0)
    joint = encoder.T @ source.table
    if source._given is None:
        return float(information(joint))
    by_given = joint[:, source._columns] @ one_hot(source._given, int(source._given.max()) + 1).to_scipy()
    return max(float(information(joint) - information(by_given)), 0.0)


def smoothed_joint(encoder: Any, source: Joint) -> tuple[Any, Floats]:
    """For a smoothed table held as counts: q(z, y) without the prior's part, and the prior's mass in each cluster."""
    assert source._prior_share is not None
    table, classes = source._table, source._table.row_class
    rows = Csr(table.values, table.starts, source._columns[table.columns], source.shape[1]).to_scipy()
    given_up = source.p_x * source._prior_share[classes]
    kept = one_hot(classes, rows.shape[0]).to_scipy() * (source.p_x - given_up)[:, None]
    return encoder.T @ (kept.tocsr() @ rows), encoder.T @ given_up


def with_empty_rows(encoder: Any, source: Joint) -> Any:
    """A copy of a CSR encoder in which the rows that it leaves out encode to q(z), or if that is too large its mode."""
    marginal, missing = encoder.T @ source.p_x, np.diff(encoder.indptr) == 0
    if missing.sum() * len(marginal) > LARGEST_DENSE:
        marginal = np.arange(len(marginal)) == marginal.argmax()
    used = np.flatnonzero(marginal)
    filler = Csr(marginal[used].astype(float), np.array([0, len(used)]), used, len(marginal)).to_scipy()
    return (encoder + one_hot(missing - 1, 1).to_scipy() @ filler).sorted_indices()


def rate_in_small_clusters(encoder: Any, source: Joint) -> float:
    """The bits of I(Z;X) that lie in clusters whose perplexity is below 10 rows, for a CSR encoder."""
    masses = encoder.data * np.repeat(source.p_x, np.diff(encoder.indptr))
    used = masses > 0
    masses, shares, clusters = masses[used], encoder.data[used], encoder.indices[used]
    weights = np.bincount(clusters, masses)[clusters]
    small = np.bincount(clusters, masses / weights * np.log(weights / masses))[clusters] < np.log(10)
    return float(masses[small] @ np.log2(shares[small] / weights[small]))


def by_mass(encoder: Any, source: Joint) -> Any:
    """p(x) q(z|x), for a NumPy or SciPy array."""
    masses = encoder * source.p_x[:, None]
    if is_sparse(masses):
        masses.eliminate_zeros()  # an empty row may list every cluster, and would then link each to all others
    return masses


def information(joint: Any) -> Any:
    """The mutual information, in bits, of a NumPy or SciPy array that sums to 1, or of each in a stack."""
    cells = joint.data if is_sparse(joint) else joint.reshape(*joint.shape[:-2], -1)
    bits = _surprise(joint.sum(axis=joint.ndim - 2)) + _surprise(joint.sum(axis=joint.ndim - 1)) - _surprise(cells)
    return np.maximum(bits, 0.0) if bits.ndim else max(float(bits), 0.0)


def _surprise(probabilities: NDArray[np.float64]) -> Any:
    return -(probabilities * np.log2(np.where(probabilities > 0, probabilities, 1))).sum(axis=-1)


def _normalised(matrix: Matrix, source: Joint, name: str) -> Matrix:
    if matrix.shape[0] != source.shape[0]:
        raise ValueError(f"{name} has {matrix.shape[0]} rows, but the table has {source.shape[0]}; X is on the rows")
    sums = checked_row_sums(matrix, name)
    unencoded = np.flatnonzero((sums == 0) & (source.p_x > 0))
    if len(unencoded):
        raise ValueError(f"row {unencoded[0]} of {name} is all zeros, but that row of the table is not")
    return matrix if np.abs(sums - 1).max() <= 1e-14 else divide_rows(matrix, np.where(sums > 0, sums, 1))


def _matrix_and_labels(encoder: Any, name: str) -> tuple[Any, Labels | None]:
    if hasattr(encoder, "_labelled_encoder"):  # a result
        labelled: tuple[Any, Labels] = encoder._labelled_encoder()
        return labelled
    if isinstance(encoder, Joint):
        return encoder.table, encoder.x_labels
    if isinstance(encoder, Mapping):
        return _of_words(list(encoder.values()), name), tuple(encoder)
    labels = tuple(encoder.index) if hasattr(encoder, "iloc") else None
    if hasattr(encoder, "shape"):
        flat = len(encoder.shape) == 1
    else:
        flat = isinstance(encoder, list | tuple | range) and all(np.ndim(word) == 0 for word in encoder)
    if flat and len(encoder):
        return _of_words(encoder, name), labels
    return as_scipy(as_matrix(encoder, name)), labels


def _of_words(words: Any, name: str) -> Any:
    """The hard encoder that gives each row its word. A row whose word is missing is all zeros."""
    codes, names = encode(words)
    fraction = next((word for word in names if isinstance(word, float) and not word.is_integer()), None)
    if fraction is not None:
        raise ValueError(
            f"{name} has one dimension, so it must give each row's word, but it holds {fraction!r}; "
            "probabilities need one column for each word"
        )
    if None in names:
        codes = np.where(codes == names.index(None), -1, codes)
    if len(codes) * len(names) > SMALL_ENCODER:
        return one_hot(codes, len(names)).to_scipy()
    return (codes[:, None] == np.arange(len(names))).astype(np.float64)
