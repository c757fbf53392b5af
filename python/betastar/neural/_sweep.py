"""Choosing β below the collapse point by held-out accuracy, clean and under input noise."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import read_only
from .._base.checks import non_negative_number, positive_number, real_number, seed_number
from .._base.optional_types import Figure
from .._base.parallel import run_each
from ._checks import matrix, numbers, one_of, same_length, to_numpy
from ._coding import Standardiser
from ._plot import plot_sweep
from ._scores import accuracy, log_loss, r_squared
from ._seeds import stream
lazy from ._modules import module_bounds, module_predictions

_SCORES = {"classification": accuracy, "regression": r_squared}
_CRITERIA = {
    "accuracy": "accuracy",
    "noisy_accuracy": "accuracy under noise",
    "both": "the mean of clean and noisy accuracy",
    "log_loss": "log-loss",
}


@dataclass(frozen=True, repr=False, eq=False)
class Sweep:
    """Held-out figures by increasing β, in bits. Those that a model does not give are NaN."""

    beta: NDArray[np.float64]
    accuracy: NDArray[np.float64]
    """In regression, R²."""
    noisy_accuracy: NDArray[np.float64]
    log_loss: NDArray[np.float64]
    rate: NDArray[np.float64]
    relevance: NDArray[np.float64]
    models: tuple[Any, ...]
    """What `train` returned at each β."""
    best_index: int
    collapse: float
    """The collapse point, of which each β is a fraction."""
    task: str
    by: str
    """What chose the best model."""

    @property
    def best_beta(self) -> float:
        return float(self.beta[self.best_index])

    @property
    def best_model(self) -> Any:
        return self.models[self.best_index]

    def plot(self, axes: Any = None) -> Figure:
        """Draw the scores against β and against rate, with the best model marked, on two Matplotlib axes if given."""
        return plot_sweep(self, axes)

    def __repr__(self) -> str:
        score = "accuracy" if self.task == "classification" else "R²"
        names = "rate", "relevance", "log-loss", score, "noisy"
        figures = self.rate, self.relevance, self.log_loss, self.accuracy, self.noisy_accuracy
        columns = {name: values for name, values in zip(names, figures, strict=True) if not np.isnan(values).all()}
        lines = [f"Collapse at β = {self.collapse:.4g}; chosen by {_CRITERIA[self.by].replace('accuracy', score)}"]
        lines.append("".join(f"{name:>10}" for name in ("beta", *columns)))
        for index, beta in enumerate(self.beta):
            cells = "".join(f"{values[index]:10.4f}" for values in columns.values())
            lines.append(f"{beta:10.4g}{cells}{'  best' * (index == self.best_index)}")
        return "\n".join(lines)


def sweep_beta(
    train: Callable[[float], Any],
    collapse: SupportsFloat,
    held_out: tuple[Any, Any] | None = None,
    *,
    fractions: Sequence[float] = (0.01, 0.03, 0.1, 0.25, 0.5, 0.75),
    noise: float = 0.5,
    by: str = "both",
    task: str | None = None,
    executor: Executor | None = None,
    seed: int = 0,
) -> Sweep:
    """Train at fractions of the collapse point, score each model, and pick the best. Needs no PyTorch.

    Args:
        train: takes β to a model with `predict(x)`, or to a function of x. Either gets a NumPy array and gives
            labels, a score for each class number, or in regression values. An `nn.Module` gets tensors as in `measure`.
        collapse: the collapse point, predicted or observed.
        held_out: `(x, y)` that no training sees. A `Trainer` brings its own, and its `task`.
        noise: the Gaussian noise added to x, in standard deviations of each feature. Every model gets the same.
            Pass 0 where x holds token numbers.
        by: "accuracy", "noisy_accuracy", "both" for their mean, or "log_loss". A tie goes to the larger β.
        task: "classification" or "regression".
        executor: runs the trainings at the same time.
    """
    one_of("by", by, _CRITERIA)
    task = task or getattr(train, "task", "classification")
    one_of("task", str(task), _SCORES)
    held_out = getattr(train, "held_out", None) if held_out is None else held_out
    if held_out is None:
        raise ValueError("held_out=(x, y) is needed to score the models")
    if not isinstance(held_out, Sequence) or len(held_out) != 2:
        raise TypeError("held_out must be a pair, (x, y)")
    fractions = [real_number(part, "a fraction") for part in (fractions if np.iterable(fractions) else [fractions])]
    if not fractions or not all(0 <= fraction <= 1 for fraction in fractions):
        raise ValueError(f"fractions must be one or more numbers from 0 to 1, not {fractions}")
    betas = sorted({positive_number(collapse, "collapse") * fraction for fraction in fractions})
    x, y = to_numpy(held_out[0]), to_numpy(held_out[1])
    seed = seed_number(seed)
    noisy_x = _with_noise(x, non_negative_number(noise, "noise"), seed)
    same_length(x, y)
    if task == "regression" and not np.ptp(matrix("y", y), axis=0).any():
        raise ValueError("the held-out y is constant, so R² cannot score the models")

    # Each model is scored as it arrives, so that one which cannot be scored stops the sweep early.
    models, scores = {}, {}
    with closing(run_each(train, betas, executor)) as trained:
        for beta, model in trained:
            models[beta], scores[beta] = model, _scored(model, x, noisy_x, y, str(task), seed)
            if by == "log_loss" and scores[beta][2] is None:
                raise ValueError("by='log_loss' needs a classifier with predict_proba(x), or an nn.Module")
    figures = read_only(np.array([scores[beta] for beta in betas], dtype=np.float64)).T
    clean, noisy, loss, rate, relevance = figures
    merit = {"accuracy": clean, "noisy_accuracy": noisy, "both": clean + noisy, "log_loss": -loss}[by]
    merit = np.where(np.isnan(merit), -np.inf, merit)
    best, ordered = int(np.flatnonzero(merit == merit.max())[-1]), tuple(models[beta] for beta in betas)
    betas_tried = read_only(np.array(betas))
    return Sweep(betas_tried, clean, noisy, loss, rate, relevance, ordered, best, float(collapse), str(task), by)


def _with_noise(x: NDArray[Any], noise: float, seed: int) -> NDArray[Any]:
    values = numbers("x", x)
    if not noise:
        return x
    with np.errstate(over="ignore", invalid="ignore"):
        spread = noise * np.nan_to_num(Standardiser(values).scale, posinf=0)
        noisy = values + spread * stream(seed, "input noise").standard_normal(x.shape)
        noisy = noisy.astype(np.float64 if x.dtype.kind == "O" else np.result_type(x, np.float32))
    if not np.isfinite(noisy).all():
        raise ValueError(f"noise={noise:g} takes x beyond the range of {noisy.dtype}")
    return np.asarray(noisy)


def _scored(model: Any, x: NDArray[Any], noisy_x: NDArray[Any], y: NDArray[Any], task: str, seed: int) -> list[Any]:
    """Accuracy, accuracy under noise, log-loss, rate and relevance. None stands for what the model does not give."""
    predict, torch = getattr(model, "predict", model), sys.modules.get("torch")
    if not callable(predict):
        raise TypeError(f"train must return a model with predict(x), or a function of x, not {model!r}")
    is_module = torch is not None and isinstance(predict, torch.nn.Module)
    if is_module:
        predict = partial(module_predictions, model, task=task, seed=seed)
    predicted, score = to_numpy(predict(x)), _SCORES[task]
    scores, loss = [score(predicted, y), score(to_numpy(predict(noisy_x)), y)], None
    if task == "classification" and hasattr(model, "predict_proba"):
        classes = getattr(model, "classes", getattr(model, "classes_", None))
        loss = log_loss(to_numpy(model.predict_proba(x)), y, classes)
    elif task == "classification" and is_module and predicted.ndim == 2:
        loss = log_loss(predicted, y)
    bounds = module_bounds(model, x, y, task, seed) if is_module else model
    bits = [getattr(bounds, name, None) for name in ("rate", "relevance")]
    return [*scores, loss, *(value if isinstance(value, Real) else None for value in bits)]
