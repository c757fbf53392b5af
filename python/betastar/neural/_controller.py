"""Tuning β during one training."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.checks import positive_number
from ._checks import one_of, to_numpy

_SMALLEST_BETA = 1e-6
_PROPORTIONAL_GAIN = 1.0
# Weights of the newest batch: in the error that steers, and in the steadier one that `reached` judges.
_SMOOTHING, _REPORT_SMOOTHING = 0.1, 0.01
TOLERANCE = 0.05
_STATE = ("target", "ceiling", "log_beta", "error", "slow_error")


class BetaController:
    """Steers β toward one of a rate, a relevance (both in bits) or a fraction of β*.

    Give it to `BottleneckLoss` or a `Trainer` in place of β; in another framework, call `update` after each step.
    Any of the first five arguments may hold one value for each layer or target, and then `beta` does too.

    It acts on log β, in proportion to the relative error and to its running sum. The proportional part damps
    oscillation, and holds a point on a straight stretch of the frontier, where no fixed β can.

    Args:
        beta_star: the collapse point, predicted or observed. β stays at or below it, or below 1 without it.
        start: the first β. The default is a tenth of that ceiling.
        gain: the most that the running sum moves log β in one step.
        process_group: the `torch.distributed` ranks that share this β. Each `update` averages their measurements, so
            all of them must call it. The default is every rank, if there are any; False steers this process alone.
    """

    def __init__(
        self,
        *,
        rate: ArrayLike | None = None,
        relevance: ArrayLike | None = None,
        fraction: ArrayLike | None = None,
        beta_star: Any = None,
        start: ArrayLike | None = None,
        gain: float = 0.02,
        process_group: Any = None,
    ) -> None:
        targets = {"rate": rate, "relevance": relevance, "fraction": fraction}
        given = [name for name, value in targets.items() if value is not None]
        if len(given) != 1:
            raise ValueError(f"give exactly one of rate, relevance and fraction, not {given or 'none'}")
        self.steers = given[0]
        if self.steers == "fraction" and beta_star is None:
            raise ValueError("a fraction needs beta_star")
        target = _positive(self.steers, targets[self.steers])
        if self.steers == "fraction" and (target > 1).any():
            raise ValueError(f"fraction must be at most 1, as the model collapses above beta_star, not {fraction!r}")
        if self.steers == "fraction" and (target < _SMALLEST_BETA).any():
            raise ValueError(f"fraction must be at least {_SMALLEST_BETA}, not {fraction!r}")
        ceiling = _positive("beta_star", 1.0 if beta_star is None else beta_star)
        first = ceiling / 10 if start is None else _positive("start", start)
        if len({value.size for value in (target, ceiling, first)} - {1}) > 1:
            sizes = f"{target.size}, {ceiling.size} and {first.size}"
            raise ValueError(f"{self.steers}, beta_star and start must have one length, not {sizes}")
        self._target, self._ceiling, first = np.broadcast_arrays(target, ceiling, first)
        self._log_beta = self._limited(np.log(first))
        self._error, self._slow_error = np.zeros(self._target.shape), np.ones(self._target.shape)
        self._gain = positive_number(gain, "gain")
        self.process_group = process_group

    @property
    def beta(self) -> float | NDArray[np.float64]:
        """The β to use in the next step."""
        beta = np.exp(self._limited(self._log_beta + _PROPORTIONAL_GAIN * self._error))
        return beta if beta.ndim else float(beta)

    @property
    def target(self) -> float | NDArray[np.float64]:
        """The rate, relevance or fraction that it steers toward."""
        return self._target.copy() if self._target.ndim else float(self._target)

    @property
    def reached(self) -> bool:
        """Whether the last hundred or so steps averaged within 5% of every target."""
        return bool((np.abs(self._slow_error) <= TOLERANCE).all())

    def update(self, rate: Any = None, relevance: Any = None) -> float | NDArray[np.float64]:
        """Take one batch's rate or relevance in bits, and return the next β. A value that is not finite is skipped."""
        if self.steers == "fraction":
            gap = np.log(self._target * self._ceiling) - self._log_beta
            step = np.clip(gap, -self._gain, self._gain)
            self._slow_error = gap - step
        else:
            error = self._relative_error(rate if self.steers == "rate" else relevance)
            usable = np.isfinite(error)
            # Clipping after smoothing keeps skewed batch noise from shifting the point where β settles.
            smoothed = np.clip(self._error + _SMOOTHING * (error - self._error), -1, 1)
            slow = self._slow_error + _REPORT_SMOOTHING * (error - self._slow_error)
            self._error = np.where(usable, smoothed, self._error)
            self._slow_error = np.where(usable, slow, self._slow_error)
            step = self._gain * self._error * usable
        self._log_beta = self._limited(self._log_beta + step)
        return self.beta

    def state_dict(self) -> dict[str, Any]:
        """Plain numbers and lists, which JSON and `torch.load(weights_only=True)` both accept."""
        arrays = {name: getattr(self, f"_{name}").tolist() for name in _STATE}
        return {"steers": self.steers, "gain": self._gain, **arrays}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue exactly where the saved controller was, with its targets."""
        if missing := {"steers", "gain", *_STATE} - set(state):
            raise ValueError(f"this is not a BetaController's state: it lacks {', '.join(sorted(missing))}")
        one_of("the state's steers", state["steers"], ("rate", "relevance", "fraction"))
        self.steers, self._gain = state["steers"], state["gain"]
        for name in _STATE:
            setattr(self, f"_{name}", np.array(state[name], dtype=np.float64))

    def _relative_error(self, measured: Any) -> NDArray[np.float64]:
        if measured is None:
            raise ValueError(f"this controller steers the {self.steers}, so update needs {self.steers}=")
        values = to_numpy(measured).astype(np.float64).squeeze()
        if values.ndim > 1 or values.size != self._target.size:
            raise ValueError(f"got {values.size} values of the {self.steers} for {self._target.size} target(s)")
        with np.errstate(over="ignore"):
            return np.asarray(self._over_ranks(values) / self._target - 1)

    def _over_ranks(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        ranks = sys.modules.get("torch.distributed")
        if ranks is None or self.process_group is False or not (ranks.is_available() and ranks.is_initialized()):
            return values
        gathered = [values] * ranks.get_world_size(self.process_group)
        ranks.all_gather_object(gathered, values, self.process_group)  # as objects, which suit every backend
        return np.asarray(np.mean(gathered, axis=0))

    def _limited(self, log_beta: NDArray[np.float64]) -> NDArray[np.float64]:
        # Also applied to the running sum, which an unreachable target would otherwise wind up without end.
        return np.asarray(np.clip(log_beta, np.log(_SMALLEST_BETA) + np.log(self._ceiling), np.log(self._ceiling)))

    def __repr__(self) -> str:
        return f"BetaController({self.steers}={self._target.tolist()}, beta={np.round(self.beta, 6).tolist()})"


def _positive(name: str, values: Any) -> NDArray[np.float64]:
    if not (shape := to_numpy(values).shape):
        return np.array(positive_number(values, name))
    if len(shape) > 1 or not len(values):
        raise ValueError(f"{name} must be a number or a list of numbers, not shape {shape}")
    return np.array([positive_number(value, name) for value in values])
