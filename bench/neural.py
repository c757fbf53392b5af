"""Every figure in docs/neural-results.md: python bench/neural.py [PART ...] [--seeds N] [--picture FILE]

It measures accuracy, not speed. Each seed draws its own data and weights. The digits need BETASTAR_DATA.
"""

import argparse
import os
from itertools import product
from pathlib import Path

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import betastar as bs
from betastar import neural

FLIPS = (0.1, 0.2, 0.3)
CORRELATIONS = np.array([0.9, 0.7, 0.4])
MODELS = {
    "variational": {},
    "mine": {"steps": 1000, "batch_size": 128},
    "discrete": {"steps": 1000},
}


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(title, *columns):
    print(f"\n{title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def spread(values, form=".3f"):
    return f"{np.mean(values):{form}} ({np.min(values):{form}} to {np.max(values):{form}})"


def worst_error(values, truth):
    return f"{max(np.divide(values, truth) - 1, key=abs):+.1%}"


def flipped_classes(flip, seed, samples=100_000):
    rng = np.random.default_rng(seed)
    side = rng.integers(2, size=samples)
    x = rng.normal(size=(samples, 2))
    x[:, 0] += 12 * side
    return x, side ^ (rng.random(samples) < flip)


def noisy_digits(seed):
    """30 principal components; a fifth of the labels are replaced by one of the nine other digits."""
    digits, rng = np.load(Path(os.environ["BETASTAR_DATA"]) / "images" / "mnist_5k.npz"), np.random.default_rng(seed)
    x, y = PCA(30, random_state=0).fit_transform(digits["X"] / 255), digits["y"]
    return x, np.where(rng.random(len(y)) < 0.2, (y + rng.integers(1, 10, len(y))) % 10, y)


def compare_collapses(name, truth, draws, classifier):
    predictions = [
        bs.beta_star(bs.Joint.from_classifier(classifier, *draw, seed=seed)).value for seed, draw in enumerate(draws)
    ]
    row(name, f"{truth:.3f}", "prediction", spread(predictions), worst_error(predictions, truth), "")
    for bottleneck, options in MODELS.items():
        searches = [
            neural.find_collapse(neural.Trainer(*draw, bottleneck=bottleneck, seed=seed, **options), prediction)
            for seed, (draw, prediction) in enumerate(zip(draws, predictions, strict=True))
        ]
        values, widest = [search.value for search in searches], max(searches, key=lambda s: s.high - s.low)
        row("", "", bottleneck, spread(values), worst_error(values, truth), f"{widest.low:.3f} to {widest.high:.3f}")


def flips(seeds):
    table("Collapse", "Data", "β*", "Source", "Collapse point", "Worst error", "Widest interval")
    for flip in FLIPS:
        draws = [flipped_classes(flip, seed) for seed in seeds]
        compare_collapses(f"ε = {flip}", (1 - 2 * flip) ** 2, draws, KNeighborsClassifier(50))


def digits(seeds):
    table("Collapse on digits", "Data", "β*", "Source", "Collapse point", "Worst error", "Widest interval")
    channel = np.where(np.eye(10), 0.8, 0.2 / 9)
    compare_collapses("digits", bs.beta_star(channel).value, [noisy_digits(seed) for seed in seeds], SVC())


def gaussian(seeds):
    table("Gaussian pair", "β", "Rate", "Exact rate", "Bits below the frontier", "Most above, in standard errors")
    pair = bs.Gaussian(np.eye(3), np.eye(3), np.diag(CORRELATIONS))
    trainers = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        x, noise = rng.normal(size=(2, 50_000, 3))
        y = CORRELATIONS * x + np.sqrt(1 - CORRELATIONS**2) * noise
        mix_x, mix_y = np.eye(3) + 0.3 * rng.normal(size=(2, 3, 3))
        options = {"hidden": (), "steps": 1000, "learning_rate": 0.02, "held_out": 0.5, "seed": seed}
        trainers.append(neural.Trainer(x @ mix_x, y @ mix_y, task="regression", **options))
    for beta in (0.05, 0.2, 0.4, 0.7):
        models = [train(beta) for train in trainers]
        gaps = np.array([bs.solve(pair, rate=model.rate).relevance - model.relevance for model in models])
        above = max(-gaps / [model.relevance_error for model in models])
        rates = spread([model.rate for model in models])
        row(beta, rates, f"{bs.solve(pair, beta=beta).rate:.3f}", spread(gaps), f"{above:+.1f}")


def estimators(seeds):
    table("Estimators", "Bits", "Dimensions", "Estimator", "Estimate", "Worst error", "Standard error")
    for bits, dimensions, estimator in product((0.5, 1, 2), (1, 20), ("mine", "infonce")):
        found = []
        for seed in seeds:
            x, noise = np.random.default_rng(seed).normal(size=(2, 100_000, dimensions))
            y = np.sqrt(4 ** (bits / dimensions) - 1) * x + noise
            found.append(neural.estimate_information(x, y, estimator=estimator, seed=seed))
        values, error = [estimate.value for estimate in found], np.mean([estimate.error for estimate in found])
        row(bits, dimensions, estimator, spread(values), worst_error(values, bits), f"{error:.3f}")


def controller(seeds):
    table("Controller", "Target", "Held-out value", "Worst error")
    trainers = [neural.Trainer(*flipped_classes(0.1, seed), steps=1000, seed=seed) for seed in seeds]
    for name, target in (("rate", 0.1), ("rate", 0.5), ("rate", 2), ("relevance", 0.3)):
        values = [getattr(train(neural.BetaController(**{name: target})), name) for train in trainers]
        row(f"{name} {target}", spread(values), worst_error(values, target))


def sweep(seeds):
    table("Sweep on digits", "β", "Rate", "Accuracy", "Under noise", "Times best")
    sweeps = [neural.sweep_beta(neural.Trainer(*noisy_digits(seed), steps=1000, seed=seed), 0.6) for seed in seeds]
    for i, beta in enumerate(sweeps[0].beta):
        rate = np.mean([found.models[i].rate for found in sweeps])
        clean, noisy = np.transpose([(found.accuracy[i], found.noisy_accuracy[i]) for found in sweeps])
        row(f"{beta:.3g}", f"{rate:.1f}", spread(clean), spread(noisy), sum(s.best_index == i for s in sweeps))


def picture(path):
    x, y = flipped_classes(0.1, seed=0)
    train = neural.Trainer(x, y, **MODELS["variational"])
    search = neural.find_collapse(train, bs.beta_star(bs.Joint.from_classifier(KNeighborsClassifier(50), x, y)))
    models = [train(beta) for beta in (0.15, 0.25, 0.35, 0.45)]
    search.plot(bs.frontier([[9, 1], [1, 9]]), models).savefig(path, dpi=110)


def main():
    parts = {part.__name__: part for part in (flips, digits, gaussian, estimators, controller, sweep)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--seeds", type=int, default=3, help="use seeds 0 to N - 1")
    parser.add_argument("--picture", type=Path, help="draw the picture of a search, and nothing else unless named")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    torch.set_num_threads(1)
    for name in arguments.parts or ([] if arguments.picture else parts):
        if name in ("digits", "sweep") and not os.environ.get("BETASTAR_DATA"):
            print(f"\nSkipped {name}: BETASTAR_DATA is not set")
        else:
            parts[name](range(arguments.seeds))
    if arguments.picture:
        picture(arguments.picture)


if __name__ == "__main__":
    main()
