"""p(y|x) for continuous or high-dimensional X, from a classifier's out-of-fold predictions.

β* is a supremum, so it would pick out a classifier's most over-confident predictions. The predictions therefore
only sort the samples into pools, and p(y|x) is the frequency of the true labels in x's pool. A pool is a function
of x, so but for sampling error the β* of the result is at most the true one, however wrong the classifier is.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._checks import seed_number, whole_number
from ._counting.columns import encode, split_columns
from ._counting.labels import Coded, combine, is_missing
from ._extras import require

# About how often a class's samples get a pool of their own, or a pool is split, by chance, over all the classes.
_FALSE_POOL_RATE = 1e-4


def pooled_channel(
    classifier: Any, features: Any, y: Any, folds: int, seed: int
) -> tuple[NDArray[np.float64], Sequence[Hashable]]:
    """p(y|x) with a row for each sample, and the labels of its columns."""
    require("sklearn", "sklearn")
    folds = whole_number(folds, "folds", 2)
    codes, labels = class_codes(y)
    sizes = np.bincount(codes)
    if sizes.min() < folds:
        raise ValueError(
            f"class {labels[int(sizes.argmin())]!r} has {sizes.min()} sample(s), fewer than the {folds} folds; "
            "merge rare classes, bin a continuous y, or use fewer folds"
        )
    samples = features.shape[0] if hasattr(features, "shape") else len(features)
    if samples != len(codes):
        raise ValueError(f"X has {samples} samples but y has {len(codes)}")
    pools = _pools(_out_of_fold(classifier, features, codes, folds, seed_number(seed) % 2**32), codes)
    counts = np.zeros((pools.max() + 1, len(labels)))
    np.add.at(counts, (pools, codes), 1)
    return (counts / counts.sum(axis=1, keepdims=True))[pools], labels


def class_codes(y: Any) -> Coded:
    """Labels of any type as class numbers, checked for training a classifier."""
    columns, _ = split_columns(y, "y")
    coded = encode(columns[0]) if len(columns) == 1 else combine([encode(column) for column in columns])
    if any(map(is_missing, coded.labels)):
        raise ValueError("y has missing labels; drop those samples, or give them a label")
    if len(coded.labels) < 2:
        raise ValueError(f"a classifier needs at least two classes, but y has {len(coded.labels)}")
    return coded


def _out_of_fold(classifier: Any, features: Any, codes: NDArray[Any], folds: int, seed: int) -> NDArray[np.float64]:
    """Non-negative scores for each sample and class, from copies of the classifier that did not see the sample."""
    from scipy.special import softmax
    from sklearn.base import BaseEstimator, clone, is_classifier
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    if not isinstance(classifier, BaseEstimator) or not is_classifier(classifier):
        raise TypeError(
            f"classifier must be a scikit-learn classifier such as LogisticRegression(), not {classifier!r}"
        )
    classifier = clone(classifier)
    # Left unseeded, it would draw from NumPy's global generator.
    unseeded = [
        name for name, value in classifier.get_params().items() if name.endswith("random_state") and value is None
    ]
    classifier.set_params(**dict.fromkeys(unseeded, seed))
    method = next(name for name in ("predict_proba", "decision_function", "predict") if hasattr(classifier, name))
    splits = StratifiedKFold(folds, shuffle=True, random_state=seed)
    scores = cross_val_predict(classifier, features, codes, cv=splits, method=method).astype(np.float64)
    if method == "predict":
        scores = scores[:, None] == np.arange(codes.max() + 1)
    elif method == "decision_function":
        scores = softmax(np.column_stack([-scores, scores]) if scores.ndim == 1 else scores, axis=1)
    if scores.shape != (len(codes), codes.max() + 1) or not np.isfinite(scores).all():
        raise ValueError(f"the classifier's {method} did not give one finite number for each sample and class")
    return np.asarray(scores, dtype=np.float64)


def _pools(scores: NDArray[np.float64], codes: NDArray[Any]) -> NDArray[np.intp]:
    """Group by the favoured class, and split by confidence only as far as the labels bear it out."""
    from scipy.special import chdtri, rel_entr
    from scipy.stats import rankdata
    from sklearn.tree import DecisionTreeClassifier

    samples, classes = scores.shape
    evidence = chdtri(1, _FALSE_POOL_RATE / classes) / 2  # the log-likelihood gain, in nats, that chance rarely gives
    # Relative to its average score, so that a rare class is favoured somewhere even if it is never the likeliest.
    favoured = (scores / scores.mean(axis=0).clip(np.finfo(float).tiny)).argmax(axis=1)
    pools = np.zeros(samples, dtype=np.intp)
    for label in np.unique(favoured):
        rows = np.flatnonzero(favoured == label)
        # Ranks, because the tree's single precision would merge confidences near 1.
        confidence, right = rankdata(scores[rows, label])[:, None], codes[rows] == label
        gain = evidence / np.log(2) / len(rows)
        tree = DecisionTreeClassifier(criterion="entropy", min_impurity_decrease=gain, random_state=0)
        leaves = tree.fit(confidence, right).apply(confidence)
        prior = np.mean(codes == label)
        for leaf in np.unique(leaves):
            members, share = rows[leaves == leaf], right[leaves == leaf].mean()
            # Those that cannot be told from the population stay together in pool 0.
            if len(members) * (rel_entr(share, prior) + rel_entr(1 - share, 1 - prior)) > evidence:
                pools[members] = pools.max() + 1
    return np.unique(pools, return_inverse=True)[1]
