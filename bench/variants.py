"""Times the Gaussian, several targets, layers and the scikit-learn estimator, each at a small and a large size.

Usage: python bench/variants.py [gaussian] [targets] [layers] [estimator] [vocabulary], with BETASTAR_DATA set.
"""

import argparse
import csv
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import betastar as bs
import tables
from timing import best_time, duration

Row = tuple[str, Callable[[], Any]]


def newsgroups() -> tuple[Any, Any, Any]:
    """Documents × words, each document's group, and whether it is in the training set."""
    with (tables.data_folder() / "text/20ng_docs.csv").open() as file:
        posts = list(csv.DictReader(file))
    groups, splits = (np.array([post[name] for post in posts]) for name in ("group", "split"))
    return tables.newsgroups("doc_by_word"), groups, splits == "train"


def gaussian() -> Iterator[Row]:
    from sklearn.cross_decomposition import CCA

    rng = np.random.default_rng(0)
    for count, width, height in (1000, 10, 5), (1_000_000, 40, 10), (5000, 500, 500):
        x = rng.normal(size=(count, width))
        y = x @ rng.normal(size=(width, height)) / np.sqrt(width) + rng.normal(size=(count, height))
        size = f"{count:,} samples, {width} + {height} columns"
        yield f"{size}: from_samples", partial(bs.Gaussian.from_samples, x, y)
        yield f"{size}: frontier", partial(bs.frontier, bs.Gaussian.from_samples(x, y))
        yield f"{size}: scikit-learn's CCA, first direction only", partial(CCA(1, max_iter=10_000).fit, x, y)


def targets() -> Iterator[Row]:
    mushrooms = [tables.cross_tabulation("mushroom", ["gill-color"], name) for name in ("habitat", "population")]
    words = tables.newsgroups("word_by_group")
    families = words @ np.eye(5).repeat(4, axis=0)
    for name, parts in ("mushroom, 2 targets", mushrooms), ("words × groups and 5 sets of groups", [words, families]):
        joint = bs.Joint.from_targets(parts)
        yield f"{name}: from_targets", partial(bs.Joint.from_targets, parts)
        yield f"{name}: solve at β = 0.3", partial(bs.solve, joint, 0.3)


def layers() -> Iterator[Row]:
    yield "Glass mobility, 3 layers", partial(bs.layers, tables.small_table("glass_mobility"), [0.05, 0.1, 0.15])
    words = tables.newsgroups("word_by_group")
    yield "words × groups, 3 layers", partial(bs.layers, words, [0.2, 0.3, 0.4], clusters=[32, 16, 8])


def estimator() -> Iterator[Row]:
    from betastar.sklearn import InformationBottleneck

    counts, groups, training = newsgroups()
    small = np.random.default_rng(0).poisson(0.5, (200, 50))
    for beta in 0, "knee":
        yield f"200 × 50, samples, β = {beta}: fit", partial(InformationBottleneck(beta).fit, small)
    model = InformationBottleneck(n_clusters=20)
    yield "11,000 posts, 20 clusters of samples: fit", partial(model.fit, counts[training])
    yield "7,500 new posts: transform", partial(model.transform, counts[~training])
    for beta in "auto", 0, "knee", "cv":
        fit = InformationBottleneck(beta, compress="features").fit
        yield f"11,000 posts, 32 clusters of words, β = {beta}: fit", partial(fit, counts[training], groups[training])


def vocabulary() -> Iterator[Row]:
    """The test accuracy of naive Bayes on a compressed vocabulary."""
    from sklearn.feature_selection import SelectKBest, chi2
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    from betastar.sklearn import InformationBottleneck

    counts, groups, training = newsgroups()

    def accuracy(step: Any) -> float:
        model = make_pipeline(step, MultinomialNB(alpha=0.1)).fit(counts[training], groups[training])
        return round(model.score(counts[~training], groups[~training]), 3)

    yield "all words", partial(accuracy, "passthrough")
    for size in 32, 128:
        yield f"{size} words by χ²", partial(accuracy, SelectKBest(chi2, k=size))
        for beta, smooth in ("auto", True), (0, True), ("knee", True), (0, False), ("knee", False):
            step = InformationBottleneck(beta, n_clusters=size, compress="features", smooth=smooth)
            yield f"{size} clusters, β = {beta}, smooth = {smooth}", partial(accuracy, step)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (gaussian, targets, layers, estimator, vocabulary)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for chosen in parser.parse_args().parts:
        for label, work in parts[chosen]():
            seconds, outcome = best_time(work)
            print(f"{chosen:<11}{label:<78}{duration(seconds):>10}", outcome if isinstance(outcome, float) else "")
