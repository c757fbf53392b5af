"""The bottleneck as a scikit-learn transformer of counts."""

from __future__ import annotations

import numbers
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array, vstack

from . import cluster
from ._arrays import Floats, is_sparse
from ._checks import LN2, non_negative_number, optional_import, whole_number
from ._encodings import Partition, Softmax
from ._estimate.held_out import _log_lift, held_out_frontier
from ._joint import Joint
from ._own_encoders import _one_hot
from ._solution import Solution
from ._solve import _SMALLEST_PLAIN_BETA, DEFAULT_MAX_ITER, solve

optional_import("sklearn", "sklearn", "betastar.sklearn")

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data  # noqa: E402

__all__ = ["InformationBottleneck"]

_MOST_DENSE_CLUSTERS = 1024


class InformationBottleneck(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Clusters the samples or the features of a dense or sparse matrix of counts.

    With `compress="samples"`, the clusters keep what a sample says about its features, and `transform` gives q(z|x).
    With `compress="features"`, they keep what a feature says about the class `y` (or about the sample, if there is no
    `y`), and `transform` gives each sample's counts in the clusters.

    `beta` is a number from 0 (hard clusters) to 1, `"knee"` for the knee of the frontier that `n_clusters` can reach,
    or `"cv"` for the best β on held-out counts. `n_clusters` is an upper limit; None leaves it to the solver. `tol`,
    `max_iter` and `threads` are those of `solve`.

    Fitting sets `solution_`, `beta_`, `n_clusters_`, `n_iter_`, and `encoder_` and `labels_` for what is clustered.

    >>> counts = [[9, 1, 0], [8, 2, 0], [0, 1, 9]]
    >>> labels = InformationBottleneck(n_clusters=2).fit(counts).predict([[5, 0, 0], [7, 1, 0], [0, 0, 3]])
    >>> bool(labels[0] == labels[1] != labels[2])
    True
    """

    def __init__(
        self,
        beta: float | Literal["knee", "cv"] = 0.0,
        *,
        n_clusters: int | None = 32,
        compress: Literal["samples", "features"] = "samples",
        tol: float = 1e-4,
        max_iter: int = DEFAULT_MAX_ITER,
        random_state: Any = 0,
        threads: int | None = None,
    ) -> None:
        self.beta = beta
        self.n_clusters = n_clusters
        self.compress = compress
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.threads = threads

    def fit(self, X: Any, y: Any = None) -> InformationBottleneck:
        """Find the clusters. `y` is used only with `compress="features"`."""
        self._check_parameters()
        self.__dict__.pop("classes_", None)
        self._of_features = self.compress == "features"
        X, y = self._checked(X, y, reset=True)
        if y is not None:
            self.classes_ = np.unique(y)
        table = self._table(X, y)
        self.solution_ = self._solve(Joint(table))
        self.beta_ = self.solution_.beta
        self.n_clusters_ = self._n_features_out = self.solution_.clusters
        self.n_iter_ = max(self.solution_.iterations, 1)
        self._wide = isinstance(self.solution_.encoding, Partition) and self.n_clusters_ > _MOST_DENSE_CLUSTERS
        if self._wide:
            self.encoder_ = _one_hot(self.solution_.labels, self.n_clusters_)
        else:
            self.encoder_ = self.solution_.encoder if self._of_features else self._encode(X)
        self.labels_ = np.ravel(self.encoder_.argmax(axis=1))
        return self

    def transform(self, X: Any) -> Any:
        """One column for each cluster: each sample's probabilities, or its counts if the features are compressed."""
        check_is_fitted(self)
        X, _ = self._checked(X, None)
        return X @ self.encoder_ if self._of_features else self._encode(X)

    def predict(self, X: Any) -> NDArray[np.intp]:
        """The cluster with the largest value in each row of `transform`."""
        found = self.transform(X)
        return np.ravel((found if is_sparse(found) else np.asarray(found)).argmax(axis=1))

    def fit_predict(self, X: Any, y: Any = None) -> NDArray[np.intp]:
        return self.fit(X, y).predict(X)

    def score(self, X: Any, y: Any = None) -> float:
        """The relevance on these counts in bits: the mean of log₂(q(y|z) / p(y)), with the fitted, smoothed decoder.

        For features fitted without `y`, it is the information between the clusters and these samples.
        """
        check_is_fitted(self)
        supervised = hasattr(self, "classes_")
        if supervised and y is None:
            raise ValueError("the features were clustered by their classes, so score needs y")
        X, y = self._checked(X, y if supervised else None)
        total = float(X.sum())
        if not total:
            return 0.0
        if self._of_features and not supervised:
            return Joint(X @ self.encoder_).mutual_information
        counts = self._table(X, y).T @ (self.encoder_ if self._of_features else self._encode(X))
        if self._wide:
            return self._sparse_log_lift(coo_array(counts)) / total / LN2
        return float((counts[self.solution_.source._columns] * self._smoothed_log_lift()).sum()) / total / LN2

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags

    def _check_parameters(self) -> None:
        if self.compress not in ("samples", "features"):
            raise ValueError(f"compress must be 'samples' or 'features', not {self.compress!r}")
        if not isinstance(self.beta, str):
            non_negative_number(self.beta, "beta")
        elif self.beta not in ("knee", "cv"):
            raise ValueError(f"beta must be a number, 'knee' or 'cv', not {self.beta!r}")
        if self.n_clusters is not None:
            whole_number(self.n_clusters, "n_clusters", 1)

    def _checked(self, X: Any, y: Any, *, reset: bool = False) -> tuple[Any, Any]:
        options = {"accept_sparse": "csr", "dtype": np.float64, "reset": reset}
        if self._of_features and y is not None:
            X, y = validate_data(self, X, y, **options)
            check_classification_targets(y)
        else:
            X, y = validate_data(self, X, **options), None
        check_non_negative(X, type(self).__name__)
        return csr_array(X) if is_sparse(X) else X, y

    def _table(self, X: Any, y: Any) -> Any:
        """The counts with what is compressed on the rows. Samples of a class that was not fitted are left out."""
        if y is None:
            return X.T if self._of_features else X
        known = np.flatnonzero(np.isin(y, self.classes_))
        cells = np.ones(len(known)), (known, np.searchsorted(self.classes_, y[known]))
        return X.T @ csr_array(cells, shape=(len(y), len(self.classes_)))

    def _solve(self, joint: Joint) -> Solution:
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = (np.random.RandomState() if seed is None else check_random_state(seed)).randint(2**31 - 1)
        options: dict[str, Any] = {
            "clusters": self.n_clusters,
            "seed": seed,
            "threads": self.threads,
            "progress": False,
        }
        # The end of the frontier within the limit is also the best start for the rest of it.
        limited = self.n_clusters is not None and self.n_clusters < len(joint._table.p_x)
        end = cluster(joint, tol=self.tol, **options) if limited else solve(joint, 0, **options)
        if self.beta == "knee":
            beta = end.relevance / end.rate if end.rate else 0.0
        elif self.beta == "cv":
            beta = held_out_frontier(joint, **options).best_beta
        else:
            beta = float(self.beta)
        if not beta:
            return end
        return solve(joint, beta, init=end if limited else None, tol=self.tol, max_iter=self.max_iter, **options)

    def _encode(self, X: Any) -> Any:
        """q(z|x) ∝ q(z) exp(−D(p(y|x) ‖ q(y|z)) / β), over the features that occurred in the fit."""
        solution = self.solution_
        if self._wide:
            return _one_hot(solution.predict(X), solution.clusters)
        columns = solution.source._columns
        rows = X if len(columns) == X.shape[1] else X[:, columns]
        rule = solution.encoding
        if not isinstance(rule, Softmax):
            rule = Softmax(self._joint_of_clusters(), max(solution.beta, _SMALLEST_PLAIN_BETA), 1.0)
        encoder = _apply(rule, rows)
        absent = rule.state == 0
        # A row with a feature that each cluster lacks is infinitely far from all, so it gets the smoothed decoder.
        if absent.any(axis=0).all() and (stranded := (rows @ absent.astype(np.float64) > 0).all(axis=1)).any():
            smoothed = np.exp(self._smoothed_log_lift()) * solution.source._table.p_y[:, None] * solution.marginal
            encoder[stranded] = _apply(rule._replace(state=smoothed), rows[stranded])
        encoder[np.asarray(rows.sum(axis=1)) == 0] = solution.marginal
        return encoder

    def _joint_of_clusters(self) -> Floats:
        """q(y, z) over the columns that occurred in the fit."""
        solution = self.solution_
        return np.ascontiguousarray(solution.decoder.T[solution.source._columns] * solution.marginal)

    def _sparse_log_lift(self, counts: Any) -> float:
        """The sum of `_smoothed_log_lift` over these counts of (y, z), without building it."""
        source = self.solution_.source
        fitted = csr_array(self.solution_._q_zy) * source.total
        y, z = counts.row, counts.col
        sizes, variety = fitted.sum(axis=1), fitted.minimum(1).sum(axis=1)
        lift = _log_lift(np.ravel(fitted[z, y]), sizes[z], variety[z], source.p_y[y])
        return float(counts.data @ np.where(source.p_y[y] > 0, lift, 0))

    def _smoothed_log_lift(self) -> Floats:
        source = self.solution_.source
        counts = self._joint_of_clusters() * source.total
        return _log_lift(counts, counts.sum(axis=0), counts.clip(max=1).sum(axis=0), source._table.p_y[:, None])


def _apply(rule: Softmax, rows: Any) -> Floats:
    """The rule's encoder for new rows. One more row keeps every column in the table."""
    filler = np.full((1, rows.shape[1]), rows.max() or 1.0)
    table = vstack([rows, csr_array(filler)], format="csr") if is_sparse(rows) else np.vstack([rows, filler])
    return rule.encoder(Joint(table))[:-1]
