"""A ready-made bottleneck network for those who have only arrays."""

import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from .._base.arrays import frame_labels
from .._base.checks import non_negative_number, positive_number, seed_number, whole_number
from ._architecture import build_network, empty_the_code, mirrored_pass
from ._checks import hidden_widths, matrix, one_of, same_length, to_numpy
from ._coding import Classes, Inputs, Quantities, Standardiser
from ._controller import TOLERANCE, BetaController
from ._critics import CRITICS
from ._features import Pilot, Samples, choose_features
from ._loss import BottleneckLoss
from ._measure import FEWEST_SAMPLES, Measurement, measure
from ._networks import BestWeights, Descent, Linear, batches, learning, seeded, setting, to_tensor, usable_device
from ._prediction import beta_star_of_scores
from ._scores import accuracy, log_loss
from ._seeds import stream
from ._trained import TrainedModel

# Steps and learning rates. A controller needs the longer training on a summary too.
_ON_A_SUMMARY, _OTHERWISE = (400, 0.01), (2000, 0.003)
# The share of the steps over which β rises from 0. At full β from the start, a code can die before the decoder has
# found a use for it. A critic's layer gets none: at a low β its code saturates, and no gradient brings it back.
_WARM_UP = {"variational": 0.1, "discrete": 0.6}
_DRAWS = 8
_WIDEST_CODE = 64
_VALIDATION_SHARE, _MOST_VALIDATION = 0.1, 4096
# In bits of objective. Near collapse all weights score alike, and a smaller margin would pick among them by chance.
_OVERFIT_MARGIN = 0.02


class Trainer:
    """Trains a small network on arrays at any β: `Trainer(x, y)(0.3)` is a `TrainedModel`.

    It is the callable that `find_collapse` and `sweep_beta` take. Every call starts from the same weights and
    sees the same batches, and calls may run at the same time.

    Args:
        x: numbers, one sample a row. Each feature is standardised.
        y: labels, or in regression numbers with one or more columns.
        task: "classification" or "regression".
        bottleneck: "variational", "mine", "infonce" or "discrete".
        size: the code's dimensions, or its symbols if discrete. The default is the number of classes or
            target columns up to 64, and for symbols twice the number.
        hidden: the widths of the encoder's hidden layers; `()` makes it linear.
        reduce: whether the network reads a summary of the features, which leaves it nothing to memorise: one linear
            score for each class or target column, and the leading principal components if they help. By default it
            does, unless there are few features or a short training does clearly better on the features themselves.
        steps, learning_rate: for Adam. The defaults are 400 at 0.01 on a summary, and otherwise 2,000 at 0.003.
        squared: penalise β·rate² in place of β·rate.
        held_out: the share of samples kept back for the reported bounds.
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        *,
        task: str = "classification",
        bottleneck: str = "variational",
        size: int | None = None,
        hidden: Sequence[int] = (64,),
        reduce: bool | None = None,
        squared: bool = False,
        steps: int | None = None,
        batch_size: int = 256,
        learning_rate: float | None = None,
        held_out: float = 0.2,
        device: str | torch.device = "cpu",
        seed: int | None = 0,
    ) -> None:
        one_of("task", task, ("classification", "regression"))
        one_of("bottleneck", bottleneck, ("variational", *CRITICS, "discrete"))
        self.task, self._bottleneck, self._squared, self._seed = task, bottleneck, squared, seed_number(seed)
        self._hidden, self._batch_size = hidden_widths(hidden), whole_number(batch_size, "batch_size", 2)
        self._steps = None if steps is None else whole_number(steps, "steps", 1)
        self._learning_rate = None if learning_rate is None else positive_number(learning_rate, "learning_rate")
        self._device = usable_device(device)
        if reduce not in (None, True, False):
            raise ValueError(f"reduce must be True, False or None, not {reduce!r}")

        samples = matrix("x", x)
        self._targets: Classes | Quantities
        self._targets, coded = Classes.of(y) if task == "classification" else Quantities.of(y)
        same_length(samples, coded)
        default_size = 2 * self._targets.width if bottleneck == "discrete" else min(self._targets.width, _WIDEST_CODE)
        self._size = default_size if size is None else whole_number(size, "size", 1)
        split = _split(len(samples), held_out, self._seed)
        self.held_out = samples[split[0]], to_numpy(y)[split[0]]
        """The x, flattened, and y that no training sees."""
        options = task, bottleneck, size, self._hidden, reduce, squared, steps, batch_size, learning_rate, held_out
        self.fingerprint = _fingerprint(samples, coded, (*options, seed))
        """Tells this trainer from one with other samples or options, so that a checkpoint is not mixed up."""

        self._inputs = Inputs(
            Standardiser(np.delete(samples, split[0], axis=0)), frame_labels(x)[1] or range(samples.shape[1])
        )
        parts = [(self._inputs.standardise(samples[rows]).astype(np.float32), coded[rows]) for rows in split]
        self._pilot = Pilot(task, self._targets.width, self._hidden, self._device, self._seed)
        self._features = choose_features(parts, reduce, self._pilot)

    @property
    def reduced(self) -> bool:
        """Whether the network reads a summary of the features."""
        return self._features.weight is not None

    def predict_collapse(self) -> float:
        """An estimate of β* that needs no training with a bottleneck. It errs low where the samples are few."""
        with learning(self._device):
            return beta_star_of_scores(*self._pilot.unfitted_scores(self._features))

    def __call__(self, beta: float | BetaController) -> TrainedModel:
        """Train at a fixed β, or under a controller, which is updated at every step."""
        if not isinstance(beta, BetaController):
            beta = non_negative_number(beta, "beta")
        generator = seeded(self._seed, "training")
        # The training is this process's own, even if it is one rank of several.
        controllers = [beta] if isinstance(beta, BetaController) else []
        with learning(self._device), setting(controllers, "process_group", False):
            widths, clustered = (self._features.width, *self._hidden), self._suits_clusters(beta)
            network = build_network(self._bottleneck, widths, self._size, self._targets.width, clustered, generator)
            network.to(self._device)
            self._train(network, beta, generator)
            measured, fitted = (
                self._measure(network.eval(), part) for part in (self._features.test, self._features.fitted)
            )
            network = nn.Sequential(*self._summary_layers(), *network).eval()
        if isinstance(beta, BetaController):
            _check_target(beta, measured)
            beta = np.asarray(beta.beta).item()
        model = TrainedModel(
            **vars(measured),
            beta=float(beta),
            log_loss=None,
            training_relevance=fitted.relevance,
            network=network,
            _inputs=self._inputs,
            _targets=self._targets,
        )
        if not isinstance(self._targets, Classes):
            return model
        probabilities, labels = model.predict_proba(self.held_out[0]), self._features.test[1]
        return replace(model, accuracy=accuracy(probabilities, labels), log_loss=log_loss(probabilities, labels))

    def _suits_clusters(self, beta: float | BetaController) -> bool:
        """One cluster for each class costs H(Y), so it might find no way to spend a higher target rate."""
        if self.task != "classification":
            return False
        if not isinstance(beta, BetaController) or beta.steers != "rate":
            return True
        shares = np.unique(self._features.training[1], return_counts=True)[1] / len(self._features.training[1])
        return bool(np.max(beta.target) <= (1 + TOLERANCE) * -shares @ np.log2(shares))

    def _summary_layers(self) -> list[nn.Module]:
        if (weight := self._features.weight) is None:
            return []
        layer = Linear(weight.shape[1], len(weight), bias=False, device="meta")
        layer.weight = nn.Parameter(to_tensor(weight.copy(), self._device), requires_grad=False)
        return [layer]

    def _train(self, network: nn.Sequential, beta: float | BetaController, generator: torch.Generator) -> None:
        fixed = None if isinstance(beta, BetaController) else beta
        steps, learning_rate = _ON_A_SUMMARY if self.reduced and fixed is not None else _OTHERWISE
        steps, learning_rate = self._steps or steps, self._learning_rate or learning_rate
        loss = BottleneckLoss(network, beta, task=self.task, squared=self._squared)
        descent, best = Descent(network, learning_rate, steps), BestWeights(network, steps)
        x, y = (to_tensor(side, self._device) for side in self._features.training)
        for step, rows in zip(range(1, steps + 1), batches(x, self._batch_size, generator), strict=False):
            if fixed is not None and self._bottleneck in _WARM_UP:
                loss.beta = fixed * min(1.0, step / (_WARM_UP[self._bottleneck] * steps))
            descent.step(loss(*mirrored_pass(network, x[rows], y[rows])))
            if fixed is not None and step in best.due:
                now = self._measure(network, self._features.validation, draws=2)
                best.offer(self._objective(now, fixed))
        best.restore(_OVERFIT_MARGIN)
        # No gradient leads from a hard code to the empty one, which scores 0 and may be the better.
        if fixed and self._bottleneck == "discrete":
            final = self._measure(network, self._features.training, draws=2)
            if self._objective(final, fixed) < 0:
                empty_the_code(network, y)

    def _objective(self, measured: Measurement, beta: float) -> float:
        return measured.relevance - beta * (measured.rate**2 if self._squared else measured.rate)

    def _measure(self, network: nn.Module, samples: Samples, draws: int = _DRAWS) -> Measurement:
        return measure(network, *samples, task=self.task, draws=draws, seed=self._seed)


def _check_target(controller: BetaController, measured: Measurement) -> None:
    if not controller.reached:
        message = f"{controller} missed its target: it is out of this model's reach, or needs more steps"
    elif controller.steers == "relevance" and measured.relevance + 3 * measured.relevance_error < (
        1 - TOLERANCE
    ) * np.mean(controller.target):
        message = f"{controller} missed its target on held-out samples, where the relevance is {measured.relevance:.3g}"
    else:
        return
    warnings.warn(message, RuntimeWarning, stacklevel=3)


def _fingerprint(samples: NDArray[Any], coded: NDArray[Any], options: tuple[Any, ...]) -> str:
    """Of a few rounded numbers, so that embeddings computed anew, with other rounding errors, still match."""
    probes = [np.cos(np.arange(values[:64].size)) @ values[:64].ravel() for values in (samples, coded)]
    described = f"{samples.shape} {np.abs(probes[0]):.3g} {np.abs(probes[1]):.3g} {list(map(str, options))}"
    return hashlib.sha256(described.encode()).hexdigest()[:16]


def _split(samples: int, held_out: float, seed: int) -> list[NDArray[np.intp]]:
    """Row numbers for the reported bounds, for noticing overfitting, and for training."""
    if positive_number(held_out, "held_out") >= 1:
        raise ValueError(f"held_out must be a share between 0 and 1, not {held_out}")
    test = round(held_out * samples)
    validation = min(round(_VALIDATION_SHARE * (samples - test)), _MOST_VALIDATION)
    if min(test, validation) < FEWEST_SAMPLES:
        raise ValueError(
            f"{samples} samples are too few: they leave {test} to hold out and {validation} to validate on, "
            f"and each needs {FEWEST_SAMPLES}"
        )
    return np.split(stream(seed, "splitting").permutation(samples), [test, test + validation])
