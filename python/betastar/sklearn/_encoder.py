"""Groups and bins of the columns of records, as a scikit-learn transformer."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from .._api.ranking import Grouper
from .._base.arrays import Floats, library
from .._base.checks import require_memory, whole_number
from .._base.optional_types import Axes
from .._base.options import OPTIONS, one_of
from .._base.runtime import call_with_threads
from .._data.counting.bins import ColumnBins, settings_by_column
from .._data.counting.columns import column_names, split_columns
from .._data.counting.outcomes import TargetType, read_outcomes
from .._engine.grouping import Monotone
from .._results.ranking import ColumnGroups, Ranking
from ._seeds import seed_of


class BottleneckEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Replaces each column by at most `max_groups` groups or intervals that predict `y` in new records.

    `X` is a pandas or polars frame, or an array, of text, categories, numbers, times and gaps. `y` holds classes, or
    numbers that are cut into `target_bins` classes; `target_type` says which where `"auto"` would guess wrong.
    Cross-validation chooses the number of groups, so a column that says nothing gets one.

    `output` is `"probability"`, with a column for each class; `"woe"`, the weight of evidence; `"group"`; `"onehot"`;
    or for a continuous target `"mean"`. `fit_transform` places each record by a fit that has not seen it.

    Numbers and times become intervals, or categories where those predict clearly better. `ordered` forces intervals
    with True and categories with False. `monotone` makes the second of two classes `"increasing"` or `"decreasing"`
    along intervals, or with True either. Both may be a dict by column. `min_share` is the least share of a group.

    >>> X, y = [["a"], ["b"], ["c"], ["d"]] * 50, [0, 0, 1, 1] * 50
    >>> encoder = BottleneckEncoder(output="group").fit(X, y)
    >>> encoder.summary()["x0"].groups, encoder.transform([["d"], ["a"]]).tolist()
    ([['a', 'b'], ['c', 'd']], [[1], [0]])
    """

    def __init__(
        self,
        max_groups: int = 8,
        *,
        output: Literal["probability", "woe", "group", "onehot", "mean"] = "probability",
        ordered: bool | Literal["auto"] | Mapping[Any, bool] = "auto",
        monotone: Monotone | Mapping[Any, Monotone] = False,
        min_share: float = 0.0,
        target_type: TargetType = "auto",
        target_bins: ColumnBins = 5,
        random_state: Any = 0,
        threads: int | None = None,
    ) -> None:
        self.max_groups = max_groups
        self.output = output
        self.ordered = ordered
        self.monotone = monotone
        self.min_share = min_share
        self.target_type = target_type
        self.target_bins = target_bins
        self.random_state = random_state
        self.threads = threads

    def fit(self, X: Any, y: Any) -> BottleneckEncoder:
        """Find each column's groups. This sets `columns_`, `n_groups_`, `bits_`, `classes_` and `target_type_`."""
        call_with_threads(lambda: self._fit(X, y, out_of_fold=False), self.threads)
        return self

    def fit_transform(self, X: Any, y: Any) -> NDArray[Any]:
        """Fit, and encode each record in the group that the four fifths of the records without it would choose."""
        return call_with_threads(lambda: self._output(self._fit(X, y, out_of_fold=True)), self.threads)

    def transform(self, X: Any) -> NDArray[Any]:
        """Encode new records. For those of the fit, use `fit_transform`."""
        check_is_fitted(self)
        pairs = zip(self.columns_, self._columns_of(X, reset=False), strict=True)
        return call_with_threads(lambda: self._output([one._codes_of(column) for one, column in pairs]), self.threads)

    def summary(self) -> Ranking:
        """The columns by their held-out bits, each with its groups or cut points."""
        check_is_fitted(self)
        return Ranking(self.columns_, self.classes_.tolist(), self._class_counts)

    def plot(self, ax: Axes | None = None, *, column: Hashable | None = None) -> Axes:
        """Draw the held-out bits of the best columns, or the classes in each group of one `column`."""
        return self.summary().plot(ax, column=column)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The input's names, each followed by a class or a group where it gives several columns."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        pairs = zip(names, self.columns_, strict=True)
        return np.array([f"{name}{suffix}" for name, fitted in pairs for suffix in self._suffixes(fitted)], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = [] if self.output == "group" else ["float64"]
        return tags

    def _fit(self, X: Any, y: Any, out_of_fold: bool) -> list[NDArray[Any]]:
        one_of("probability", "woe", "group", "onehot", "mean")(self.output, "output")
        one_of("auto", "classes", "continuous")(self.target_type, "target_type")
        limit, share = whole_number(self.max_groups, "max_groups", 1), OPTIONS["min_share"](self.min_share, "min_share")
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if library(y) not in ("pandas", "polars") or hasattr(y, "columns"):
            y = column_or_1d(np.asarray(y, object if isinstance(y, list | tuple) else None), warn=True)
        columns = self._columns_of(X, reset=True)
        if len(columns[0]) != len(y):
            raise ValueError(f"X has {len(columns[0]):,} records and y has {len(y):,}; they must be equally long")
        outcomes = read_outcomes(y, self.target_type, self.target_bins)
        if self.output == "mean" and outcomes.means is None:
            raise ValueError("output='mean' needs a continuous target; for amounts, pass target_type='continuous'")
        names = column_names(X) or [f"x{place}" for place in range(len(columns))]
        ordered = _by_column(self.ordered, names, "ordered", "auto")
        monotone = _by_column(self.monotone, names, "monotone", False)
        grouper = Grouper(outcomes, limit, seed_of(self.random_state), share, out_of_fold)
        fits = [grouper.fit(*arguments) for arguments in zip(names, columns, ordered, monotone, strict=True)]
        for (fitted, _), *rules in zip(fits, ordered, monotone, strict=True):
            for setting, own in zip((self.ordered, self.monotone), rules, strict=True):
                if isinstance(setting, Mapping) and own not in ("auto", False) and fitted.cuts is None:
                    raise ValueError(f"the column {fitted.name!r} holds neither numbers nor times, so it has no order")

        labels = outcomes.classes.labels
        self.classes_ = np.array(labels) if len(set(map(type, labels))) == 1 else np.fromiter(labels, object)
        self.target_type_ = "classes" if outcomes.means is None else "continuous"
        self.columns_ = [fitted for fitted, _ in fits]
        self.n_groups_ = np.array([fitted.n_groups for fitted in self.columns_])
        self.bits_ = np.array([fitted.bits for fitted in self.columns_])
        self._class_counts, self._class_means = np.bincount(outcomes.classes.codes), outcomes.means
        if outcomes.kept is None or not out_of_fold:
            return [codes for _, codes in fits]
        return [_with_unlabelled(*fit, column, outcomes.kept) for fit, column in zip(fits, columns, strict=True)]

    def _columns_of(self, X: Any, *, reset: bool) -> list[Any]:
        if type(X).__name__ == "LazyFrame":
            raise TypeError("X is a lazy frame; call its collect() first")
        if not library(X) or not hasattr(X, "columns"):
            kind = object if isinstance(X, list | tuple) else None  # or NumPy would turn numbers beside text into text
            X = check_array(X, dtype=kind, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        columns = split_columns(X, "X")[0]
        if reset and not len(columns[0]):
            raise ValueError("X has no records")
        return columns

    def _suffixes(self, fitted: ColumnGroups) -> list[str]:
        if self.output == "onehot":
            return [f"_{group}" for group in range(fitted.n_groups)]
        by_class = self.output == "probability" or (self.output == "woe" and len(self.classes_) > 2)
        return [f"_{label}" for label in self.classes_.tolist()] if by_class else [""]

    def _values(self, fitted: ColumnGroups) -> NDArray[Any]:
        """The output for each code."""
        found = fitted._found
        if self.output == "group":
            return found.group_of_code[:, None]
        if self.output == "onehot":
            return np.eye(found.groups)[found.group_of_code]
        if self.output == "mean":
            return np.asarray(found.decoder @ np.asarray(self._class_means)[:, None])
        if self.output == "probability":
            return found.decoder
        evidence = _log_odds(found.decoder) - _log_odds(self._class_counts / self._class_counts.sum())
        return evidence if len(self.classes_) > 2 else evidence[:, -1:]

    def _output(self, codes: list[NDArray[Any]]) -> NDArray[Any]:
        tables = list(map(self._values, self.columns_))
        records, width = len(codes[0]), sum(table.shape[1] for table in tables)
        require_memory(8 * records * width, f"an output of {width:,} columns")
        if len(tables) == 1:
            output: NDArray[Any] = tables[0].take(codes[0], axis=0)
            return output
        output = np.empty((width, records), tables[0].dtype)
        rows = iter(output)
        for table, own in zip(tables, codes, strict=True):
            for values in table.T:
                values.take(own, out=next(rows), mode="clip")
        return output.T


def _log_odds(probabilities: Floats) -> Floats:
    return np.asarray(np.log(probabilities) - np.log((1 - probabilities).clip(1e-16)))


def _by_column(setting: Any, names: list[Any], option: str, default: Any) -> list[Any]:
    """One checked setting for each column. A dict is by name, or else by position."""
    given = settings_by_column(setting, names, option)[0] if isinstance(setting, Mapping) else [setting] * len(names)
    return [default if own is None or own == default else OPTIONS[option](own, option) for own in given]


def _with_unlabelled(
    fitted: ColumnGroups, labelled: NDArray[Any], column: Any, kept: NDArray[np.bool_]
) -> NDArray[Any]:
    """Records without a target were in no fit, so they are encoded as new ones are."""
    codes = fitted._codes_of(column)
    codes[kept] = labelled
    return codes
