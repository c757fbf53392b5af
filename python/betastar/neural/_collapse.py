"""Finding the β at which a model collapses, by a bisection that allows for wrong answers."""

import json
import math
import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._checks import positive_number, whole_number
from ._trials import rate_and_relevance, run_each

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The prior on log β is a Cauchy around the prediction: its tails make the bracket grow fast if that is far off.
_PRIOR_WIDTH = 0.25
_FARTHEST_FACTOR = 1e6
_TAIL, _JUST_BEYOND = 0.05, 0.9
# The default floor is the larger of a share of the best relevance seen, and of what this much rate costs at β.
_FLOOR_SHARE, _FLOOR_RATE = 0.03, 0.02

_Result = tuple[float, float, float]


class Trial(NamedTuple):
    """One training, in bits."""

    beta: float
    rate: float
    relevance: float
    collapsed: bool


@dataclass(frozen=True, repr=False)
class Collapse:
    """Where a model collapses. `float(collapse)` is its `value`."""

    value: float
    """The median of where the trials put the collapse point; NaN if they all fell on one side of it."""
    low: float
    """The collapse point is between `low` and `high` with probability 90% or more. 0 if every trial collapsed."""
    high: float
    """Infinity if no trial collapsed."""
    prediction: float
    trials: tuple[Trial, ...]
    """Every training, in the order asked for."""

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        return (
            f"Collapse(value={self.value:.4g}, low={self.low:.4g}, high={self.high:.4g}, "
            f"prediction={self.prediction:.4g}, trials={len(self.trials)})"
        )

    def plot(self, frontier: Any = None, models: Sequence[Any] = (), axes: Any = None) -> "Figure":
        """Draw the trials with the predicted and observed collapse points, against rate and against β.

        Args:
            frontier: the exact `Frontier`, if there is one.
            models: more trained models to show, each with `beta`, `rate` and `relevance`.
            axes: two Matplotlib axes to draw on.
        """
        from ._plot import plot_collapse

        return plot_collapse(self, frontier, models, axes)


def find_collapse(
    train: Callable[[float], Any],
    prediction: SupportsFloat,
    *,
    trials: int = 8,
    tol: float = 0.02,
    floor: float | None = None,
    error_rate: float = 0.05,
    checkpoint: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    per_round: int = 2,
) -> Collapse:
    """Find the β above which `train(beta)` learns nothing. Needs no PyTorch.

    Each round trains at the β that split the remaining probability into equal parts. A verdict that later
    ones contradict is outvoted.

    Args:
        train: takes β to the held-out `(rate, relevance)` in bits, or to something with those two names.
        prediction: where to start, such as the result of `beta_star`.
        trials: the most trainings to run.
        tol: stop early once high ≤ (1 + tol)·low.
        floor: a trial has collapsed if its rate or relevance is at most this many bits. The default is the larger
            of 0.02·β and 3% of the best relevance seen. Raise it above the noise of a rough measurement.
        error_rate: the chance that a training lands on the wrong side. With 0 this is plain bisection.
        checkpoint: a JSON file that gets each finished trial. The same call resumes from it, and may raise `trials`.
        executor: runs the trainings of a round at the same time. The result is the same as without it.
        per_round: the trainings in a round. 1 learns most from each; more keep more workers busy.
    """
    if float(prediction) == 0:
        raise ValueError("the prediction is 0, so nothing is learnable at any β; to search anyway, start from a guess")
    start, tol = positive_number(prediction, "prediction"), positive_number(tol, "tol")
    trials, per_round = whole_number(trials, "trials", 1), whole_number(per_round, "per_round", 1)
    if not 0 <= error_rate < 0.5:
        raise ValueError(f"error_rate must be at least 0 and below 0.5, not {error_rate}")
    floor = None if floor is None else positive_number(floor, "floor")
    settings = {"prediction": _rounded(start), "floor": floor, "error_rate": error_rate, "per_round": per_round}
    journal = _Journal(checkpoint, settings)

    asked: list[float] = []
    belief = _Belief(_rounded(start), [], error_rate)
    while len(asked) < trials and not belief.interval()[1] <= (1 + tol) * belief.interval()[0]:
        splits = belief.splits(per_round)
        if start < 1 and 1 not in asked:  # β* is at most 1, so look beyond it only after trying it
            splits = splits.clip(max=1)
        betas = [beta for beta in dict.fromkeys(map(_rounded, splits)) if beta not in asked][: trials - len(asked)]
        if not betas:
            break
        untried = [beta for beta in betas if beta not in journal.results]
        for beta, result in run_each(partial(_measured, train), untried, executor):
            journal.add(beta, result)
        asked += betas
        belief = _Belief(
            _rounded(start), _judged([(beta, *journal.results[beta]) for beta in asked], floor), error_rate
        )

    if diverged := [trial.beta for trial in belief.trials if not math.isfinite(trial.rate + trial.relevance)]:
        message = f"the results at β = {diverged} are not finite, and count as collapsed"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    value = float(belief.quantiles(0.5))
    if not min(asked) <= value <= max(asked) or len({trial.collapsed for trial in belief.trials}) == 1:
        side = "below" if value < min(asked) or all(trial.collapsed for trial in belief.trials) else "above"
        message = f"the collapse point is {side} every β tried, {min(asked):.4g} to {max(asked):.4g}"
        warnings.warn(f"{message}; check the training, or allow more trials", RuntimeWarning, stacklevel=2)
        value = math.nan
    return Collapse(value, *belief.interval(), start, tuple(belief.trials))


def _measured(train: Callable[[float], Any], beta: float) -> tuple[float, float]:
    # Runs in the worker, so that only two numbers come back from another process.
    return rate_and_relevance(train(beta))


def _rounded(beta: float) -> float:
    """Six digits, so that a search resumed on another machine asks for the same β."""
    return float(f"{beta:.6g}")


def _judged(results: Sequence[_Result], floor: float | None) -> list[Trial]:
    # Relevance cannot exceed rate, so a result is only as informative as the smaller of the two.
    kept = [min(rate, relevance) if math.isfinite(rate + relevance) else 0.0 for _, rate, relevance in results]
    return [
        Trial(beta, rate, relevance, bits <= (floor or max(_FLOOR_SHARE * max(kept), _FLOOR_RATE * beta)))
        for (beta, rate, relevance), bits in zip(results, kept, strict=True)
    ]


class _Belief:
    """The posterior of the collapse point. Between two tried β it is the prior times a constant."""

    def __init__(self, prediction: float, trials: list[Trial], error_rate: float) -> None:
        self.trials, self._prediction = trials, prediction
        ordered = sorted(trials)
        self._betas = [0.0, *(trial.beta for trial in ordered), math.inf]
        ratios = [1 / _FARTHEST_FACTOR, *(trial.beta / prediction for trial in ordered), _FARTHEST_FACTOR]
        self._angles = np.arctan(np.log(ratios) / _PRIOR_WIDTH)  # a Cauchy is uniform in this angle
        # Moving the collapse point past a trial makes its verdict wrong if it collapsed, and right if not.
        wrong = np.cumsum([0, *(1 if trial.collapsed else -1 for trial in ordered)])
        mass = np.diff(self._angles).clip(0) * (error_rate / (1 - error_rate)) ** (wrong - wrong.min())
        self._cumulative = np.append(0, np.cumsum(mass)) / mass.sum()

    def quantiles(self, levels: ArrayLike) -> NDArray[np.float64]:
        angles = np.interp(np.asarray(levels, dtype=np.float64), self._cumulative, self._angles)
        return np.asarray(self._prediction * np.exp(_PRIOR_WIDTH * np.tan(angles)))

    def splits(self, count: int) -> NDArray[np.float64]:
        """The β that cut the probability evenly, but one checks the outermost trial if too much rests on it."""
        levels = np.arange(1, count + 1) / (count + 1)
        below, above = self._cumulative[1], 1 - self._cumulative[-2]
        if 2 * _TAIL < below < levels[0]:
            levels[0] = _JUST_BEYOND * below
        elif 2 * _TAIL < above < levels[0]:
            levels[-1] = 1 - _JUST_BEYOND * above
        return self.quantiles(levels)

    def interval(self) -> tuple[float, float]:
        """Widened to tried β where there are any, so that it does not lean on the prior's shape between two."""
        first, last = np.searchsorted(self._cumulative, [_TAIL, 1 - _TAIL])
        low, high = self._betas[first - 1], self._betas[last]
        verdicts = {trial.collapsed for trial in self.trials}
        if low == 0 and False in verdicts:
            low = float(self.quantiles(_TAIL))
        if high == math.inf and True in verdicts:
            high = float(self.quantiles(1 - _TAIL))
        return low, high


class _Journal:
    """The finished trials by β, kept in a file if there is one."""

    def __init__(self, path: str | os.PathLike[str] | None, settings: dict[str, Any]) -> None:
        self._path, self._settings = None if path is None else Path(path), settings
        self.results: dict[float, tuple[float, float]] = {}
        if self._path is not None and self._path.exists() and self._path.stat().st_size:
            try:
                saved = json.loads(self._path.read_bytes())
                earlier = {name: saved["settings"][name] for name in settings}
                self.results = {float(trial["beta"]): rate_and_relevance(trial) for trial in saved["trials"]}
            except (KeyError, TypeError, ValueError) as error:
                raise ValueError(f"{path} is not a collapse search's checkpoint; name another file") from error
            if changed := {name: value for name, value in earlier.items() if value != settings[name]}:
                raise ValueError(f"{path} holds a search with {changed}; pass the same, or name another file")
        self._save()  # a path that cannot be written should fail before the first training, not after

    def add(self, beta: float, result: tuple[float, float]) -> None:
        self.results[beta] = result
        self._save()

    def _save(self) -> None:
        if self._path is None:
            return
        trials = [{"beta": beta, "rate": rate, "relevance": bits} for beta, (rate, bits) in self.results.items()]
        draft = self._path.with_name(f".{self._path.name}.{os.getpid()}.tmp")
        draft.write_text(json.dumps({"settings": self._settings, "trials": trials}, indent=1), encoding="utf-8")
        draft.replace(self._path)
