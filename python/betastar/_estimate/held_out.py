"""How much of the frontier's relevance survives on data that the encoder has not seen."""

import itertools
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._api.solve import warn_if_tishby
from .._base.arrays import Floats
from .._base.checks import LN2, ConvergenceWarning, seed_number, warn
from .._base.optional_types import Axes, DataFrame
from .._base.options import checked_options
from .._base.parallel import run_tasks
from .._base.runtime import Progress, default_run
from .._data.joint import Joint
from .._data.smoothing import Contexts
from .._engine import solvers
from .._engine.search import Search
from .._format.fields import NonNegative, Share, Vector, require
from .._format.records import saved_as
from .._results.base import Result, data_frame
from .._results.solution import TableSolution
from .inputs import read
from .plot import plot_held_out
from .sample import Sample
from .scores import cell_scores

# The default βs as shares of β*: one that learns nothing, even steps, and then halvings.
_GRID = np.concatenate([[1.5], np.linspace(0.95, 0.15, 9), 0.1 * 0.5 ** np.arange(4)])
_TOLERANCE = 1e-4  # of I(X;Y), far below the noise of a held-out score


@saved_as("held_out_frontier")
@dataclass(frozen=True, eq=False, repr=False)
class HeldOutFrontier(Result):
    """Cross-validated relevance in bits, by falling β and so by increasing rate.

    `relevance` is the mean of log₂(q(y|z) / p(y)) over held-out samples, with the encoder and decoder fitted on the
    rest. It is negative where they do worse than ignoring X. `low` and `high` are its band at each β. `rate` and
    `training_relevance` are means over the training parts. `beta_star` and `knee_beta` are those of the whole sample.
    If `smoothed`, all the βs are for the smoothed joint.
    """

    beta: Vector
    rate: Vector
    relevance: Vector
    low: Vector
    high: Vector
    training_relevance: Vector
    best_beta: NonNegative
    beta_star: Share
    knee_beta: Share
    confidence: Share
    folds: int
    smoothed: bool

    def __len__(self) -> int:
        return len(self.beta)

    def to_frame(self) -> DataFrame:
        """A pandas DataFrame with one row for each β."""
        names = ("beta", "rate", "relevance", "low", "high", "training_relevance")
        return data_frame({name: getattr(self, name) for name in names})

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw training and held-out relevance against β, with the band, β*, the knee and the best β."""
        return plot_held_out(self, ax)

    def _check(self) -> None:
        columns = self.rate, self.relevance, self.low, self.high, self.training_relevance
        require(all(len(column) == len(self) for column in columns), "the curves differ in length")
        require(self.best_beta in self.beta, "the best β is not one of the βs")

    def __repr__(self) -> str:
        best = self.beta.tolist().index(self.best_beta)
        return (
            f"HeldOutFrontier(best β = {self.best_beta:.4g}, knee at β = {self.knee_beta:.4g}, "
            f"{'smoothed' if self.smoothed else 'plug-in'} β* = {self.beta_star:.4g}; "
            f"held-out relevance {self.relevance[best]:.4g} bits, "
            f"{100 * self.confidence:g}% band {self.low[best]:.4g} to {self.high[best]:.4g}; "
            f"{len(self)} βs, {self.folds} folds)"
        )


@checked_options()
def held_out_frontier(
    counts: Any,
    betas: ArrayLike | None = None,
    *,
    y: Any = None,
    folds: int = 5,
    confidence: float = 0.95,
    clusters: int | None = None,
    smooth: bool = True,
    ordered: bool = False,
    blocks: int = 30,
    seed: int | None = 0,
    threads: int | None = None,
    progress: Progress = None,
    executor: Executor | None = None,
    **counting: Any,
) -> HeldOutFrontier:
    """Score the optimum at each β on held-out samples, and find the β that generalises best.

    The sample is given as for `estimate_beta_star`, and is split into `folds` parts. Without `betas`, they run from
    1.5 β* to 1/80 of it and include the knee's. `clusters` is an upper limit, as in `solve`. `best_beta` has the
    highest held-out relevance; if none is above 0 it is the largest β, which by default learns nothing.

    Each training part is smoothed as by `Joint.smoothed`, so the βs are those of `joint.smoothed()`. With
    `smooth=False` the encoder is fitted to the counts as they are.

    >>> curve = held_out_frontier([[90, 10], [10, 90]])
    >>> curve.best_beta < curve.knee_beta < curve.beta_star
    True
    """
    seed = seed_number(seed)
    joint, sample, _ = read(counts, y, ordered, blocks, seed, counting)
    units = len(sample.blocks) or sample.size
    if folds > units:
        raise ValueError(
            f"{folds} folds need as many {'blocks' if sample.blocks else 'samples'}, but there are {units}"
        )
    contexts = sample.contexts_in(joint) if smooth else None
    if smooth:
        joint = sample.smoothed(contexts)
    tolerance = max(_TOLERANCE * joint.mutual_information, 1e-9)
    search = Search.of(clusters=clusters, tol=tolerance, seed=seed)
    beta_star = solvers.unproved_threshold(joint, threads=threads)[0]
    knee = joint.mutual_information / joint.sufficient_entropy if joint.sufficient_entropy else 0.0
    if betas is None:
        grid = np.unique(np.append(beta_star * _GRID, knee).clip(max=1) if beta_star else [1.0])[::-1]
    else:
        grid = np.sort(np.asarray(betas))[::-1]
        warn_if_tishby(grid[0])

    tasks = [partial(_score_fold, sample, folds, fold, grid, search, smooth, contexts) for fold in range(folds)]
    outcomes = run_tasks(tasks, "held-out frontier", threads=threads, progress=progress, executor=executor)
    by_decoder = np.sum(np.broadcast_arrays(*outcomes), axis=0)
    rate, training, score, variance, unfinished = by_decoder[np.arange(len(grid)), by_decoder[..., 2].argmax(axis=1)].T
    if unfinished.any():
        message = f"some folds ran out of clusters or steps at β ≤ {grid[unfinished > 0][0]:.4g}; set clusters="
        warn(f"{message} (the best encoders found are scored)", ConvergenceWarning)
    relevance = score / sample.size
    margin = sample.normal_quantile((1 - confidence) / 2) * np.sqrt(variance) / sample.size
    # Of βs that differ only by the solver's tolerance, the largest compresses most.
    best = np.argmax(relevance >= relevance.max() - search.tol) if relevance.max() > 0 else 0
    curves = grid.copy(), rate / folds, relevance, relevance - margin, relevance + margin, training / folds
    return HeldOutFrontier(*curves, float(grid[best]), beta_star, knee, confidence, folds, smooth)


def _score_fold(
    sample: Sample, folds: int, fold: int, betas: Floats, search: Search, smooth: bool, contexts: Contexts | None
) -> Floats:
    """For each β and decoder: training rate and relevance, held-out total and its variance, and 1 if unconverged."""
    training, held = next(itertools.islice(sample.splits(folds, np.random.default_rng(search.seed)), fold, None))
    if not training.size:
        return np.zeros((len(betas), 1, 5))
    joint = training.smoothed(contexts) if smooth else Joint(training.matrix())
    points = solvers.frontier(joint, betas.copy(), alpha=1.0, search=search, run=default_run())[1]
    outcome = []
    for point in sorted(points, key=lambda point: -point["beta"]):
        found = TableSolution._of(point)
        outcome.append(
            [
                (
                    found.rate,
                    found.relevance,
                    (held.counts * scores).sum(),
                    held.variances(scores)[0],
                    not found.converged,
                )
                for scores in cell_scores(found, training, held, smooth) / LN2
            ]
        )
    return np.array(outcome)
