"""The bottleneck as a scikit-learn transformer of counts."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from .._api.clustering import cluster, with_prior
from .._api.solve import solve
from .._base.arrays import Floats, is_sparse
from .._base.checks import LN2, non_negative_number, whole_number
from .._base.options import OPTIONS
from .._base.runtime import call_with_threads
from .._data.joint import Joint
from .._data.smoothing import holds_counts
from .._engine.encodings import Softmax, one_hot
from .._engine.search import DEFAULT_MAX_ITER
from .._estimate.held_out import held_out_frontier
from .._estimate.scores import log_lift
from .._results.solution import TableSolution
from ._seeds import seed_of

_MOST_DENSE_CLUSTERS = 1024
# The default β for smoothed features, as a share of the knee's. With naive Bayes on job titles and on three cuts of 20
# Newsgroups, 0.35 and 0.5 came within a point of the best accuracy, while 0 lost up to five.
_KNEE_SHARE = 0.5


def _holds_measurements(X: Any) -> bool:
    """Whether X is neither counts, perhaps smoothed, nor the mostly zero or normalised weights made of them."""
    if is_sparse(X):
        return False
    rows = X[:: 1 + X.size // 2**20]
    if 2 * np.count_nonzero(rows) < rows.size or len(np.unique((rows % 1).round(5))) <= 4:
        return False
    rows = rows[rows.any(axis=1)]
    return not any(np.ptp(sizes) <= 1e-3 * sizes.max() for sizes in (rows.sum(axis=1), (rows**2).sum(axis=1)))


class InformationBottleneck(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Clusters the samples or the features of a dense or sparse matrix of counts.

    With `compress="samples"`, the clusters keep what a sample says about its features, and `transform` gives q(z|x).
    With `compress="features"`, they keep what a feature says about the class `y` (or about the sample, if there is no
    `y`), and `transform` gives each sample's counts in the clusters.

    With `smooth`, whole counts of features against `y` are shrunk by `Joint.smoothed`, and the features weigh alike.

    `beta` is a number from 0 (hard clusters) to 1, `"knee"` for the knee of the frontier that `n_clusters` can reach,
    or `"cv"` for the best β on held-out counts. `"auto"` is 0, but for features with `y` it is the knee's β, halved if
    they are smoothed. `n_clusters` is an upper limit; None leaves it to the solver. `tol`, `max_iter` and `threads` are
    those of `solve`. Real-valued features that come with a `y` that would be ignored are refused, unless
    `assume_counts` says that they are amounts to be treated as counts.

    Fitting sets `solution_`, `beta_`, `n_clusters_`, `n_iter_`, and `encoder_` and `labels_` for what is clustered.

    >>> counts = [[9, 1, 0], [8, 2, 0], [0, 1, 9]]
    >>> labels = InformationBottleneck(n_clusters=2).fit(counts).predict([[5, 0, 0], [7, 1, 0], [0, 0, 3]])
    >>> bool(labels[0] == labels[1] != labels[2])
    True
    """

    def __init__(
        self,
        beta: float | Literal["auto", "knee", "cv"] = "auto",
        *,
        n_clusters: int | None = 32,
        compress: Literal["samples", "features"] = "samples",
        smooth: bool = True,
        tol: float = 1e-4,
        max_iter: int = DEFAULT_MAX_ITER,
        random_state: Any = 0,
        threads: int | None = None,
        assume_counts: bool = False,
    ) -> None:
        self.beta = beta
        self.n_clusters = n_clusters
        self.compress = compress
        self.smooth = smooth
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.threads = threads
        self.assume_counts = assume_counts

    def fit(self, X: Any, y: Any = None) -> InformationBottleneck:
        """Find the clusters. `y` is used only with `compress="features"`."""
        self._check_parameters()
        self.__dict__.pop("classes_", None)
        self._of_features = self.compress == "features"
        ignores_y = y is not None and not self._of_features
        X, y = self._checked(X, y, reset=True)
        if ignores_y and not self.assume_counts and _holds_measurements(X):
            raise ValueError(
                "X holds real-valued features, but InformationBottleneck clusters rows of counts and would ignore y; "
                "for what features say about y, use Joint.from_classifier or Joint.from_samples with x_bins, "
                "or pass assume_counts=True if X holds amounts"
            )
        if y is not None:
            self.classes_ = np.unique(y)
        call_with_threads(lambda: self._fit(self._table(X, y), supervised=y is not None), self.threads)
        return self

    def transform(self, X: Any) -> Any:
        """One column for each cluster: each sample's probabilities, or its counts if the features are compressed."""
        check_is_fitted(self)
        X, _ = self._checked(X, None)
        return X @ self.encoder_ if self._of_features else call_with_threads(lambda: self._encode(X), self.threads)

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
        return call_with_threads(lambda: self._relevance(X, y), self.threads) if X.sum() else 0.0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        # The values are discrete. Without this, scikit-learn's checks would fit the measurements that `fit` refuses.
        tags.input_tags.categorical = not self.assume_counts
        return tags

    def _check_parameters(self) -> None:
        if self.compress not in ("samples", "features"):
            raise ValueError(f"compress must be 'samples' or 'features', not {self.compress!r}")
        if not isinstance(self.beta, str):
            non_negative_number(self.beta, "beta")
        elif self.beta not in ("auto", "knee", "cv"):
            raise ValueError(f"beta must be a number, 'auto', 'knee' or 'cv', not {self.beta!r}")
        OPTIONS["smooth"](self.smooth, "smooth")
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

    def _fit(self, table: Any, supervised: bool) -> None:
        joint = Joint(table)
        # Shrinking documents makes their lengths look like topics, so only features against classes are smoothed.
        smooth = supervised and bool(self.smooth) and holds_counts(joint)
        solution = self.solution_ = self._solve(joint, supervised, smooth)
        self.beta_ = solution.beta
        self.n_clusters_ = self._n_features_out = solution.clusters
        self.n_iter_ = max(solution.iterations, 1)
        self.encoder_ = self._fitted_encoder()
        self.labels_ = solution.labels
        self._p_y = joint.p_y
        self._cluster_counts = self.encoder_.T @ table if smooth else solution._q_zy * joint.total

    def _solve(self, counts: Joint, supervised: bool, smooth: bool) -> TableSolution:
        options: dict[str, Any] = {"clusters": self.n_clusters, "seed": seed_of(self.random_state), "progress": False}
        stopping: dict[str, Any] = {"tol": self.tol, "max_iter": self.max_iter}
        joint = counts.smoothed() if smooth else counts
        # Weighed by their counts, a few common words would take most of the clusters. But "cv" scores those counts.
        if smooth and self.beta != "cv":
            joint = with_prior(joint, "uniform")
        # The end of the frontier within the limit is also the best start for the rest of it.
        limited = self.n_clusters is not None and self.n_clusters < len(joint._table.p_x)
        end = cluster(joint, **stopping, **options) if limited else solve(joint, 0, **options)
        knee = end.relevance / end.rate if end.rate else 0.0
        if self.beta == "auto":
            beta = knee * (_KNEE_SHARE if smooth else supervised)
        elif self.beta == "cv":
            beta = held_out_frontier(counts, smooth=smooth, **options).best_beta
        else:
            beta = knee if self.beta == "knee" else float(self.beta)
        if not beta:
            return end
        return solve(joint, beta, init=end if limited else None, **stopping, **options)

    @property
    def _sparse_output(self) -> bool:
        return not self.solution_.encoding.softmax and self.n_clusters_ > _MOST_DENSE_CLUSTERS

    def _fitted_encoder(self) -> Any:
        solution = self.solution_
        return solution.sparse_encoder if self._sparse_output else solution.encoder

    def _encode(self, X: Any) -> Any:
        """q(z|x) for new samples, over the features that occurred in the fit."""
        solution = self.solution_
        columns = solution.source._columns
        rows = X if len(columns) == X.shape[1] else X[:, columns]
        if softmax := solution.encoding.softmax:
            encoder = self._encode_softly(softmax, rows)
        else:
            hard = one_hot(solution.predict(X), solution.clusters).to_scipy()
            if self._sparse_output:
                return hard
            encoder = hard.toarray()
        encoder[np.asarray(rows.sum(axis=1)) == 0] = solution.marginal
        return encoder

    def _encode_softly(self, rule: Softmax, rows: Any) -> Floats:
        encoder, absent = rule.encode_rows(rows), rule.state == 0
        # A row with a feature that each cluster lacks is infinitely far from all, so it gets the smoothed decoder.
        if absent.any(axis=0).all() and (stranded := (rows @ absent.astype(np.float64) > 0).all(axis=1)).any():
            source = self.solution_.source
            y, z = source._columns[:, None], np.arange(rule.clusters)
            smoothed = np.exp(self._smoothed_log_lift(y, z)) * source.p_y[y] * self.solution_.marginal
            encoder[stranded] = Softmax(smoothed, rule.beta, rule.alpha).encode_rows(rows[stranded])
        return encoder

    def _relevance(self, X: Any, y: Any) -> float:
        if self._of_features and y is None:
            return Joint(X @ self.encoder_).mutual_information
        counts = coo_array(self._table(X, y).T @ (self.encoder_ if self._of_features else self._encode(X)))
        if not counts.nnz:
            return 0.0
        lift = np.where(self._p_y[counts.row] > 0, self._smoothed_log_lift(counts.row, counts.col), 0)
        return float(counts.data @ lift / X.sum()) / LN2

    def _smoothed_log_lift(self, y: NDArray[Any], z: NDArray[Any]) -> Floats:
        """log(q(y|z) / p(y)) at these columns and clusters."""
        counts = self._cluster_counts
        seen = counts.minimum(1) if is_sparse(counts) else counts.clip(max=1)
        at_cells = np.ravel(csr_array(counts)[z, y]) if is_sparse(counts) else counts[z, y]
        return log_lift(at_cells, counts.sum(axis=1)[z], seen.sum(axis=1)[z], self._p_y[y])
