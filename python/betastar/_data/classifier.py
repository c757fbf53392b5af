"""p(y|x) for continuous or high-dimensional X, from a classifier's out-of-fold predictions.

β* is a supremum, so it would pick out a classifier's most over-confident predictions. The predictions therefore
only sort the samples into pools, and p(y|x) is the frequency of the true labels in x's pool. A pool is a function
of x, so but for sampling error the β* of the result is at most the true one, however wrong the classifier is.
The supremum would also pick out the luckiest pool, so the frequencies are shrunk by their sampling error.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import chdtri, rel_entr, softmax
lazy from scipy.stats import rankdata
lazy from sklearn.base import BaseEstimator, clone, is_classifier
lazy from sklearn.model_selection import StratifiedKFold, cross_val_predict
lazy from sklearn.tree import DecisionTreeClassifier

from .._base.arrays import require_same_index, without_torch
from .._base.checks import optional_import, seed_number
from .counting.columns import encode, split_columns
from .counting.labels import Coded, combine, is_missing

# About how often a class's samples get a pool of their own, or a pool is split, by chance, over all the classes.
_FALSE_POOL_RATE = 1e-4
_SMALLEST_REST = 20


def pooled_channel(
    classifier: Any, features: Any, y: Any, folds: int, seed: int | None
) -> tuple[NDArray[np.float64], Sequence[Hashable]]:
    """p(y|x) with a row for each sample, and the labels of its columns."""
    optional_import("sklearn", "sklearn", "Joint.from_classifier")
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
    require_same_index(X=features, y=y)
    features = without_torch(features)
    seed = seed_number(seed) % 2**32
    pools, favourites = _pools(_out_of_fold(_prepared(classifier, labels, seed), features, codes, folds, seed), codes)
    counts = np.zeros((len(favourites) + 1, len(labels)))
    np.add.at(counts, (pools, codes), 1)
    prior = sizes / samples
    rest = _toward(prior, counts[0]) if counts[0].sum() >= _SMALLEST_REST else prior
    return np.array([rest, *(_shrunk(counts[1:], favourites) if favourites else ())])[pools], labels


def class_codes(y: Any) -> Coded:
    """Labels of any type as class numbers, checked for training a classifier."""
    columns, _ = split_columns(y, "y")
    coded = encode(columns[0]) if len(columns) == 1 else combine([encode(column) for column in columns])
    if any(map(is_missing, coded.labels)):
        raise ValueError("y has missing labels; drop those samples, or give them a label")
    if len(coded.labels) < 2:
        raise ValueError(f"a classifier needs at least two classes, but y has {len(coded.labels)}")
    return coded


def _prepared(classifier: Any, labels: Sequence[Hashable], seed: int) -> Any:
    """A copy that trains on class numbers, and does not draw from NumPy's global generator."""
    if not isinstance(classifier, BaseEstimator) or not is_classifier(classifier):
        raise TypeError(
            f"classifier must be a scikit-learn classifier such as LogisticRegression(), not {classifier!r}"
        )
    changes: dict[str, Any] = {}
    for name, value in classifier.get_params().items():
        if name.endswith("random_state") and value is None:
            changes[name] = seed
        elif name.endswith("class_weight") and isinstance(value, dict):
            if unknown := [label for label in value if label not in labels]:
                raise ValueError(f"{name} has the class {unknown[0]!r}, which y does not have")
            changes[name] = {code: value.get(label, 1) for code, label in enumerate(labels)}
    return clone(classifier).set_params(**changes)


def _out_of_fold(classifier: Any, features: Any, codes: NDArray[Any], folds: int, seed: int) -> NDArray[np.float64]:
    """Non-negative scores for each sample and class, from copies of the classifier that did not see the sample."""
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


def _pools(scores: NDArray[np.float64], codes: NDArray[Any]) -> tuple[NDArray[np.intp], list[int]]:
    """Group by the favoured class, and split by confidence only as far as the labels bear it out.

    Returns each sample's pool, and the class that each pool from 1 up favours.
    """
    samples, classes = scores.shape
    evidence = chdtri(1, _FALSE_POOL_RATE / classes) / 2  # the log-likelihood gain, in nats, that chance rarely gives
    # Relative to its average score, so that a rare class is favoured somewhere even if it is never the likeliest.
    favoured = (scores / scores.mean(axis=0).clip(np.finfo(float).tiny)).argmax(axis=1)
    pools, favourites = np.zeros(samples, dtype=np.intp), []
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
                favourites.append(int(label))
                pools[members] = len(favourites)
    return pools, favourites


def _shrunk(counts: NDArray[np.float64], favourites: list[int]) -> NDArray[np.float64]:
    """Each pool's label frequencies, moved toward what the pools have in common as far as chance explains the gap."""
    own = np.arange(counts.shape[1]) == np.array(favourites)[:, None]
    sizes, hits, others = counts.sum(axis=1), counts[own], counts * ~own
    share, mean = hits / sizes, np.mean(hits / sizes)
    noise, freedom = mean * (1 - mean) / sizes + np.finfo(float).tiny, max(1, len(share) - 1)
    signal = max(0.0, np.sum((share - mean) ** 2) - noise.mean() * _by_chance(freedom)) / freedom
    # Empirical Bayes, but no pool moves farther than the luckiest of so many would have strayed.
    reach = np.sqrt(2 * np.log(len(share)) * noise)
    share += np.clip((mean - share) * noise / (signal + noise), -reach, reach)
    # A label that by luck seldom turns up outside its own pools would look sharp too.
    usual = _toward(sizes @ own + 1, others.sum(axis=0))
    errors = np.array([_toward(usual * ~mask, row) for mask, row in zip(own, others, strict=True)])
    return np.asarray(np.where(own, share[:, None], (1 - share[:, None]) * errors))


def _toward(weights: NDArray[np.float64], counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """The frequencies of `counts`, shrunk to `weights` by the share of their χ² that chance would give."""
    usual, possible, total = weights / weights.sum(), weights > 0, max(counts.sum(), 1)
    chi_squared = np.sum((counts - total * usual)[possible] ** 2 / (total * usual[possible]))
    chance = _by_chance(int(possible.sum()) - 1)
    kept = 1 - chance / chi_squared if chi_squared > chance and counts.any() else 0.0
    return np.asarray(kept * counts / total + (1 - kept) * usual)


def _by_chance(freedom: int) -> float:
    """A χ² two standard deviations above its mean: any noise that is kept can only raise a supremum."""
    return float(freedom + 2 * np.sqrt(2 * freedom))
