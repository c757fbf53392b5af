"""Finding the β at which a model collapses, by a bisection that allows for wrong answers."""

import math
import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, SupportsFloat

from .._base.checks import positive_number, real_number, whole_number
from .._base.optional_types import Figure
from .._base.parallel import run_each
from ._belief import Belief
from ._journal import Journal
from ._plot import plot_collapse
from ._verdicts import Reading, Trial, Verdicts

_MOST_PER_ROUND = 1000
_BEYOND_THE_BOUND = 1.2  # so that few trials are spent below a bound that is already proved
_LEAST_PREDICTION = 1e-100  # the search may move a millionfold from its prediction, and must stay within the floats


@dataclass(frozen=True, repr=False)
class Collapse:
    """Where a model collapses. `float(collapse)` is its `value`."""

    value: float
    """The median of where the trials put the collapse point; NaN if they all fell on one side of it."""
    low: float
    """The collapse point is between `low` and `high` with probability 90% or more. 0 if every trial collapsed."""
    high: float
    """1 if no trial collapsed."""
    prediction: float
    trials: tuple[Trial, ...]
    """Every training, in the order asked for."""
    lower_bound: float
    """On β*: the most held-out relevance that any trial got for a bit of rate, less its error."""

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        return (
            f"Collapse(value={self.value:.4g}, low={self.low:.4g}, high={self.high:.4g}, "
            f"prediction={self.prediction:.4g}, lower_bound={self.lower_bound:.4g}, trials={len(self.trials)})"
        )

    def plot(self, frontier: Any = None, models: Sequence[Any] = (), axes: Any = None) -> Figure:
        """Draw the trials with the predicted and observed collapse points, against rate and against β.

        Args:
            frontier: a `Frontier` of the same samples or of their population, if there is one.
            models: more trained models to show, each with `beta`, `rate` and `relevance`.
            axes: two Matplotlib axes to draw on.
        """
        return plot_collapse(self, frontier, models, axes)


def find_collapse(
    train: Callable[[float], Any],
    prediction: SupportsFloat | None = None,
    *,
    trials: int = 8,
    tol: float = 0.02,
    floor: float | None = None,
    error_rate: float = 0.05,
    checkpoint: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    per_round: int = 2,
) -> Collapse:
    """Find the β above which `train(beta)` learns nothing that pays for its rate. Needs no PyTorch.

    Each round trains at the β that split the remaining probability into equal parts. A verdict that later
    ones contradict is outvoted.

    Args:
        train: takes β to the held-out `(rate, relevance)` in bits, or to something with those two names, such
            as a `Measurement`. With its `rate_error`, `relevance_error` and `training_relevance`, where it has them,
            the verdicts and the interval allow for the samples.
        prediction: where to start, such as the result of `beta_star`. A `Trainer` can make its own.
        trials: the most trainings to run.
        tol: stop early once the trials hold the collapse point within a factor of 1 + tol.
        floor: a trial has collapsed if its rate or relevance is at most this many bits. The default is the larger
            of 0.02·β and 3% of the best relevance seen. Raise it above the noise of a rough measurement.
        error_rate: the chance that a training lands on the wrong side. With 0 this is plain bisection.
        checkpoint: a JSON file that gets each finished trial. The same call resumes from it, and may raise `trials`.
        executor: runs the trainings of a round at the same time. The result is the same as without it.
        per_round: the trainings in a round. 1 learns most from each; more keep more workers busy.
    """
    start, tol = _start(train, prediction), positive_number(tol, "tol")
    trials, per_round = whole_number(trials, "trials", 1), whole_number(per_round, "per_round", 1)
    error_rate = real_number(error_rate, "error_rate")
    if not 0 <= error_rate < 0.5:
        raise ValueError(f"error_rate must be at least 0 and below 0.5, not {error_rate}")
    floor = None if floor is None else positive_number(floor, "floor")
    settings = {"prediction": _rounded(start), "floor": floor, "error_rate": error_rate, "per_round": per_round}
    journal = Journal(checkpoint, settings, getattr(train, "fingerprint", None))

    asked: list[float] = []
    while True:
        verdicts = Verdicts({beta: journal.readings[beta] for beta in asked}, floor)
        belief = Belief(_rounded(_centre(start, verdicts)), verdicts.trials, error_rate)
        low, high = belief.interval()
        splits = belief.splits(min(per_round, trials, _MOST_PER_ROUND))
        betas = [beta for beta in dict.fromkeys(map(_rounded, splits)) if beta not in asked]
        if not all(beta in journal.readings for beta in betas):  # a checkpoint that took another path is not wasted
            betas = [beta for beta in journal.readings if beta not in asked and beta not in betas] or betas
        betas = betas[: trials - len(asked)]
        if not betas or (asked and high <= (1 + tol) * low):
            break
        untried = [beta for beta in betas if beta not in journal.readings]
        for beta, reading in run_each(partial(_measured, train), untried, executor):
            journal.add(beta, reading)
        asked += betas

    if diverged := [beta for beta in asked if not journal.readings[beta].finite]:
        message = f"the results at β = {diverged} are not finite, and count as collapsed"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    value = float(belief.quantiles(0.5))
    if not min(asked) <= value <= max(asked) or len({trial.collapsed for trial in belief.trials}) == 1:
        side = "below" if value < min(asked) or all(trial.collapsed for trial in belief.trials) else "above"
        message = f"the collapse point is {side} every β tried, {min(asked):.4g} to {max(asked):.4g}"
        message += "; check the training, or allow more trials"
        if side == "below" and verdicts.unsure:
            message = "the held-out samples are too few to tell whether any trial learned; hold out more, or get more"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        value = math.nan
    return Collapse(value, *verdicts.widened(low, high), start, tuple(verdicts.trials), verdicts.lower_bound)


def _start(train: Any, prediction: SupportsFloat | None) -> float:
    if prediction is None:
        if not hasattr(train, "predict_collapse"):
            raise TypeError("find_collapse needs a prediction to start from, unless train is a Trainer")
        prediction = train.predict_collapse()
    if real_number(prediction, "prediction") == 0:
        raise ValueError("the prediction is 0, so nothing is learnable at any β; to search anyway, start from a guess")
    if positive_number(prediction, "prediction") < _LEAST_PREDICTION:
        raise ValueError(f"the prediction must be at least {_LEAST_PREDICTION:g}, not {float(prediction):g}")
    return float(prediction)


def _centre(prediction: float, verdicts: Verdicts) -> float:
    """The prediction, unless the trials prove it too low. Then their bound, or the first collapse if that is lower."""
    if verdicts.lower_bound <= prediction:
        return min(prediction, 1.0)
    collapsed = [trial.beta for trial in verdicts.trials if trial.collapsed]
    return (
        max(prediction, min(verdicts.lower_bound, *collapsed))
        if collapsed
        else min(_BEYOND_THE_BOUND * verdicts.lower_bound, 1.0)
    )


def _measured(train: Callable[[float], Any], beta: float) -> Reading:
    # Runs in the worker, so that only a few numbers come back from another process.
    return Reading.of(train(beta))


def _rounded(beta: float) -> float:
    """Six digits, so that a search resumed on another machine asks for the same β."""
    return float(f"{beta:.6g}")
