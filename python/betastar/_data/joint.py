"""The joint distribution that every solver takes."""

from collections.abc import Hashable
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._base.arrays import Csr, Floats, Labels, Matrix, as_matrix, as_scipy, read_only
from .._base.checks import LN2, require_memory, seed_number
from .._base.native import core
from .._base.notes import Notes
from .._base.options import checked_options
from .._base.runtime import call_with_threads, default_run
from .._format import Savable
from .._format.records import RECORDS
from .counting import Bins, Counts, Missing, add_counts, tabulate, tabulate_weights, window_pairs
from .counting.columns import encode
from .counting.edges import edges_of
from .joint_record import joint_record
from .points import Kernel, fit_kernel
from .samples import coded_pairs
from .smoothing import smooth
from .tables import checked_labels, labelled_channel, labelled_table
from .targets import combine
from .totals import Totals
from .windows import ORDER_LOST, Windows
lazy from .classifier import pooled_channel

_SMALL = 4096  # cells


class Joint(Savable):
    """A joint distribution p(x, y), checked once and held in the form that the solvers read.

    `table` holds counts or probabilities with X on the rows: an array, nested lists, a SciPy sparse matrix or a
    DataFrame, whose index and columns become the labels. It is copied and normalised, never changed.

    Margins that are plainly totals are left out, with an `InputWarning` or, given a list of `notes`, a remark in it.
    Where a row or column might be totals, `totals="drop"` or `"keep"` must say.

    >>> round(Joint([[9, 1], [1, 9]]).mutual_information, 4)
    0.531
    """

    _table: core.Table
    _columns: NDArray[np.int32]  # the caller's column for each column of the core's table
    _total: float
    _x_labels: Labels
    _y_labels: Labels
    _sample_weight: float | None  # see `Counts`
    _windows: Windows | None = None  # for a time series
    # Where a smoothed table is held sparse, the core has the counts' rows, and each takes this share from the prior.
    _prior_share: Floats | None = None
    _given: NDArray[np.int32] | None = None  # with side information, the value of S in each of the core's columns
    _kernel: Kernel | None = None  # for points
    _from_classifier = False  # a better classifier would give more, so the table is no limit
    _targets: dict[Hashable, Joint] | None = None
    _target_weights: dict[Hashable, float] | None = None

    @checked_options()
    def __init__(
        self,
        table: Any,
        x_labels: Labels | None = None,
        y_labels: Labels | None = None,
        *,
        totals: Totals = None,
        notes: Notes = None,
    ) -> None:
        if isinstance(table, Joint):
            self.__dict__.update(table.__dict__)
            self._x_labels = checked_labels(x_labels, table._x_labels, table.shape[0], "x")
            self._y_labels = checked_labels(y_labels, table._y_labels, table.shape[1], "y")
            return
        self._build(*labelled_table(table, x_labels, y_labels, totals, notes))

    @classmethod
    @checked_options()
    def from_channel(
        cls,
        p_x: ArrayLike | None,
        p_y_given_x: Any,
        x_labels: Labels | None = None,
        y_labels: Labels | None = None,
        *,
        totals: Totals = None,
        notes: Notes = None,
    ) -> Self:
        """The joint p(x) p(y|x). Each row of the channel sums to 1; `p_x` is any weights, or None for uniform.

        A pandas Series is matched to labelled rows by label. `totals` and `notes` are as for a table.
        """
        joint = cls.__new__(cls)
        joint._build(*labelled_channel(p_x, p_y_given_x, x_labels, y_labels, totals, notes))
        joint._total = 1.0
        return joint

    @classmethod
    @checked_options()
    def from_samples(
        cls,
        x: Any,
        y: Any,
        weights: ArrayLike | None = None,
        *,
        given: Any = None,
        weights_are_counts: bool = False,
        missing: Missing = "drop_y",
        x_bins: Bins = None,
        y_bins: Bins = None,
        given_bins: Bins = None,
        totals: Totals = None,
        notes: Notes = None,
    ) -> Joint:
        """Count paired samples of any hashable labels. A 2-D array or a DataFrame is one tuple for each row.

        Each row is one sample, whatever its weight, unless `weights_are_counts`. Weighted rows that are the totals of
        the others are left out, as a table's margins are.

        None, NaN, NaT and NA are missing. By default a sample whose y is missing is left out, with an `InputWarning` or
        a remark in `notes`, and a missing x is the label None. `missing="keep"` makes it a label of y too, `"drop"`
        leaves out every incomplete sample, and `"error"` refuses them.

        `x_bins` and `y_bins` cut numbers and times into at most that many intervals of nearly equal weight, or at the
        points given; a dict has a setting for each column. Measurements are refused without them; `"labels"` says that
        each number is a label.

        With `given`, the samples of side information S, relevance is I(Z;Y|S) and the columns are the pairs (y, s).

        >>> Joint.from_samples(["a", "b", "a"], [0, 1, 1]).counts.tolist()
        [[1.0, 1.0], [0.0, 1.0]]
        """
        x, y, mass = coded_pairs(
            x,
            y,
            weights,
            given=given,
            given_bins=given_bins,
            weights_are_counts=weights_are_counts,
            missing=missing,
            x_bins=x_bins,
            y_bins=y_bins,
            totals=totals,
            notes=notes,
        )
        joint = cls._of_counts(
            tabulate(x, y, mass) if mass is None or weights_are_counts else tabulate_weights(x, y, mass)
        )
        return joint if given is None else joint._conditional()

    @classmethod
    @checked_options()
    def from_series(
        cls,
        series: Any,
        past: int = 2,
        future: int = 2,
        *,
        lag: int = 0,
        target: Any = None,
        trials: bool | None = None,
        bins: Bins = None,
        missing: Missing = "drop_y",
        notes: Notes = None,
    ) -> Self:
        """Count each window of `past` steps (X) against the `future` steps (Y) that follow it after `lag` more.

        The future is that of `target` if a second series is given. A list of lists or arrays is several trials, which
        no window crosses. For a 2-D array, `trials` says whether its rows are trials or time steps. `bins`,
        `missing` and `notes` are as in `from_samples`.

        >>> Joint.from_series("abcabcabc", past=1, future=2).y_labels
        (('a', 'b'), ('b', 'c'), ('c', 'a'))
        """
        x, y = window_pairs(
            series, past, future, lag=lag, target=target, trials=trials, bins=bins, missing=missing, notes=notes
        )
        joint = cls._of_counts(tabulate(x, y))
        joint._windows = Windows.compact(x.codes, y.codes, past, future, lag, one_series=target is None)
        return joint

    @classmethod
    @checked_options(rows=lambda rows, _: rows)
    def from_points(cls, rows: Any, bandwidth: Any = None, *, seed: int | None = 0, notes: Notes = None) -> Self:
        """One row for each point of an array or a frame of numbers, times, categories and ordered levels.

        Y is a landmark among the points, drawn by a Gaussian kernel around x. `bandwidth` is its standard deviation in
        a column's own units: one number, one for each column, or a dict for some of them. The rest are chosen from the
        data. A solution's `assign` and `predict` take new points.

        >>> round(Joint.from_points([0.0, 0.1, 0.2, 9.0, 9.1, 9.2], bandwidth=1).mutual_information, 3)
        1.0
        """
        kernel, channel, landmarks = fit_kernel(rows, bandwidth, seed_number(seed), notes)
        index = tuple(rows.index) if hasattr(rows, "iloc") else range(channel.shape[0])
        joint = cls.__new__(cls)
        joint._build(as_matrix(channel, "rows"), index, tuple(index[point] for point in landmarks.tolist()))
        joint._kernel, joint._total = kernel, float(len(index))
        return joint

    @property
    def bandwidth(self) -> dict[Hashable, float]:
        """The kernel's width in each column, or an empty dict if this was not made by `from_points`."""
        return dict(zip(self._kernel.names, self._kernel.widths.tolist(), strict=True)) if self._kernel else {}

    def __add__(self, other: Joint) -> Joint:
        """The joint of both tables' counts, with rows and columns matched by label."""
        if not isinstance(other, Joint):
            return NotImplemented
        if self._targets or other._targets:
            raise ValueError(
                "a joint of several targets has no counts to add; add each target's, then use from_targets"
            )
        if self._kernel or other._kernel:
            raise ValueError("a joint of points has no counts to add; give all the points to from_points")
        if (self._given is None) != (other._given is None):
            raise ValueError("one of these joints has side information and the other has none, so they cannot be added")
        parts = (Counts(part.counts, part.x_labels, part.y_labels, part._sample_weight) for part in (self, other))
        joint = Joint._of_counts(add_counts(*parts))
        if self._windows or other._windows:
            joint._windows = ORDER_LOST
        return joint if self._given is None else joint._conditional()

    def __radd__(self, other: int) -> Joint:
        """Lets `sum` start from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    @classmethod
    def from_targets(cls, joints: Any, weights: Any = None) -> Joint:
        """The joint whose relevance is the weighted mean of I(Z;Yₖ) over several targets of the same X.

        `joints` is a list of joints or tables, or a dict that names them. Rows are matched by label, and all must have
        the same p(x). `weights` is a list or a dict, scaled to sum to 1; by default they are equal.

        >>> Joint.from_targets({"noisy": [[9, 1], [1, 9]], "exact": [[1, 0], [0, 1]]}, [3, 1]).target_weights
        {'noisy': 0.75, 'exact': 0.25}
        """
        return combine(Joint, joints, weights)

    @property
    def targets(self) -> dict[Hashable, Joint]:
        """The joint of each target by name or position, or an empty dict if this was not made by `from_targets`."""
        return dict(self._targets or {})

    @property
    def target_weights(self) -> dict[Hashable, float]:
        return dict(self._target_weights or {})

    @classmethod
    @checked_options()
    def from_classifier(cls, classifier: Any, X: Any, y: Any, folds: int = 5, seed: int | None = 0) -> Self:
        """One row for each sample, with p(y|x) from a scikit-learn classifier's out-of-fold predictions.

        Samples with like predictions are pooled, and p(y|x) is the frequency of the true labels in x's pool.
        An over-confident or weak classifier therefore lowers β*, and does not inflate it.
        """
        channel, labels = pooled_channel(classifier, X, y, folds, seed)
        joint = cls.from_channel(None, channel, y_labels=labels, totals="keep")
        joint._from_classifier = True
        return joint

    @checked_options()
    def smoothed(self, strength: float | None = None) -> Joint:
        """The counts with each row shrunk towards the mean row, as if it had `strength` more samples from that.

        By default the strength is the one that best predicts each sample from all the others. Both margins are kept.
        A series' rows are shrunk towards those of shorter pasts instead, and with side information towards p(y|s).

        >>> Joint([[90, 10], [10, 90], [1, 0]]).smoothed(1).counts[2].round(2).tolist()
        [0.8, 0.2]
        """
        return smooth(self, strength)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._x_labels), len(self._y_labels)

    @property
    def x_labels(self) -> Labels:
        return self._x_labels

    @property
    def y_labels(self) -> Labels:
        return self._y_labels

    @property
    def x_edges(self) -> Any:
        """Where X was cut into intervals, as an array that `x_bins` takes, or None if it was not.

        Several columns give a tuple with an entry for each. An edge between two empty intervals is left out.

        >>> Joint.from_samples([1.5, 2.5, 3.5, 4.5], list("aabb"), x_bins=2).x_edges.tolist()
        [3.5]
        """
        return edges_of(self._x_labels)

    @property
    def y_edges(self) -> Any:
        """The same as `x_edges`, for Y."""
        return edges_of(self._y_labels)

    @property
    def T(self) -> Joint:
        """The joint with X and Y swapped."""
        if self._targets or self._given is not None:
            raise ValueError("a joint with several targets or side information has no single Y to swap with X")
        # A total that overflowed cannot scale the cells.
        table = self.counts if self._total < np.inf else self.table
        joint = Joint._of_counts(Counts(table.T, self._y_labels, self._x_labels, self._sample_weight))
        joint._total = self._total
        joint._windows = self._windows and ORDER_LOST
        return joint

    @property
    def total(self) -> float:
        """The sum of the cells as given: for counts, the number of samples."""
        return self._total

    @property
    def mutual_information(self) -> float:
        """I(X;Y) in bits, or with side information I(X;Y|S), where the frontier levels off."""
        return self._table.mutual_information / LN2

    @property
    def sufficient_entropy(self) -> float:
        """H(S) in bits, the rate at which the frontier ends. S is X with rows of the same p(y|x) merged."""
        return self._table.entropy / LN2

    @property
    def p_x(self) -> Floats:
        return self._table.row_mass

    @property
    def p_y(self) -> Floats:
        return read_only(self._to_caller_columns(self._table.p_y))

    @property
    def table(self) -> Any:
        """p(x, y) as a new array, or as a SciPy CSR array if most of its cells are 0."""
        channel = self._channel()
        classes = np.maximum(self._table.row_class, 0)
        if self._prior_share is not None:
            require_memory(24 * self.shape[0] * self.shape[1], "the smoothed table as an array")
            channel = as_scipy(channel).toarray()
            channel += self._prior_share[:, None] * (self._table.prior - channel)
        if not isinstance(channel, Csr):
            return self._to_caller_columns(channel[classes] * self.p_x[:, None])
        used = self.p_x > 0
        rows = channel.to_scipy()[classes[used]]
        lengths = np.zeros(self.shape[0] + 1, np.int64)
        lengths[1:][used] = np.diff(rows.indptr)
        values = rows.data * np.repeat(self.p_x, lengths[1:])
        return Csr(values, lengths.cumsum(), self._columns[rows.indices], self.shape[1]).to_scipy()

    @property
    def counts(self) -> Any:
        """`table` at the scale that it was given in. Whole numbers come back exactly."""
        table = self.table
        cells = table if isinstance(table, np.ndarray) else table.data
        cells *= self._total
        whole = np.rint(cells)
        if np.allclose(cells, whole, rtol=1e-11, atol=0):
            cells[...] = whole
        return table

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        require_memory(8 * self.shape[0] * self.shape[1], "the dense table")
        table = self.table
        return np.asarray(table if isinstance(table, np.ndarray) else table.toarray(), dtype=dtype)

    def __repr__(self) -> str:
        return f"Joint({self.shape[0]:,} × {self.shape[1]:,}, I(X;{self._y_name}) = {self.mutual_information:.6g} bits)"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_table": (self._channel(), self._table.row_class, self._table.row_mass)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        shares = np.empty(0) if self._prior_share is None else self._prior_share
        # A constant S changes nothing, so the core may take its quicker ways and its proofs.
        given = self._given if self._given is not None and self._given.any() else np.empty(0, np.int32)
        channel, row_class, row_mass = state["_table"]
        self._table = core.Table(channel, row_class, row_mass, shares, given, default_run())

    @property
    def _y_name(self) -> str:
        return "Y" if self._given is None else "Y|S"

    @property
    def _plain(self) -> bool:
        """Whether the relevance is that of the core's stored cells, taken as an ordinary table."""
        return self._prior_share is None and (self._given is None or not self._given.any())

    def _conditional(self) -> Joint:
        """Makes a new joint, whose columns are labelled (y, s), conditional on S."""
        pairs: Any = self._y_labels
        given = encode([pairs[column][1] for column in self._columns.tolist()]).codes
        self.__setstate__(self.__getstate__() | {"_given": given.astype(np.int32)})
        return self

    def _of_clusters(self, q_zy: Any) -> Joint:
        """The joint of the q(z, y) that an encoder gives this one."""
        joint = Joint(q_zy, y_labels=self._y_labels, totals="keep")
        return joint if self._given is None else joint._conditional()

    @classmethod
    def _of_counts(cls, counts: Counts) -> Self:
        """The joint of what was counted or read, from which any totals are gone already."""
        joint = cls(counts.table, counts.x_labels, counts.y_labels, totals="keep")
        joint._sample_weight = counts.sample_weight
        return joint

    @classmethod
    def _of_held(cls, held: core.HeldTable) -> Joint:
        """The joint of bare cells that a batch built."""
        joint = cls.__new__(cls)
        joint._table, joint._columns, joint._total, shape = held.unpack()
        joint._x_labels, joint._y_labels, joint._sample_weight = range(shape[0]), range(shape[1]), None
        return joint

    def _build(self, matrix: Matrix, x_labels: Labels, y_labels: Labels, row_weights: Floats | None = None) -> None:
        rows, columns = matrix.shape
        self._x_labels, self._y_labels, self._sample_weight = x_labels, y_labels, None
        require_memory(64 * rows + 8 * columns + 8 * (0 if isinstance(matrix, Csr) else matrix.size), "the table")

        def refuse(row: int, column: int, problem: str) -> NoReturn:
            named = not isinstance(self._x_labels, range) or not isinstance(self._y_labels, range)
            names = f" ({self._x_labels[row]!r}, {self._y_labels[column]!r})" if named else ""
            raise ValueError(f"the cell at row {row}, column {column}{names} {problem}") from None

        # To count the threads would take longer than to build a small table.
        run = default_run(1 if rows * columns <= _SMALL else None)
        self._table, self._columns, self._total = core.build_table(matrix, row_weights, refuse, run)

    def _channel(self) -> Matrix:
        """The core's p(y|x): one row for each distinct conditional, and one column for each that is not empty."""
        table = self._table
        if len(table.starts):
            return Csr(table.values, table.starts, table.columns, len(self._columns))
        return table.values.reshape(-1, len(self._columns))

    def _to_caller_columns(self, values: Floats) -> Floats:
        """Puts the empty columns back in the last axis."""
        if len(self._columns) == self.shape[1]:
            return np.ascontiguousarray(values)
        result = np.zeros((*values.shape[:-1], self.shape[1]))
        result[..., self._columns] = values
        return result


RECORDS["joint"] = joint_record(Joint)


def as_joint(joint: Any, threads: int | None = None) -> Joint:
    if isinstance(joint, Joint):
        return joint
    return Joint(joint) if threads is None else call_with_threads(lambda: Joint(joint), threads)
