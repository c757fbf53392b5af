"""The bottleneck objective as a loss for the user's own training loop."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from .._base.arrays import without_torch
from .._base.checks import LN2, real_number
from ._checks import one_of
from ._controller import BetaController
from ._likelihoods import likelihood
from ._networks import without_autocast
from ._passes import bottlenecks, mark_passes


class BottleneckLoss:
    """−E log q(y|z) + β·rate, both per sample and in nats. Minimising it maximises relevance − β·rate.

    Call it as `loss(model(x), y)`; the rate is that of every call of a layer that led to the output.

    Args:
        model: any module that holds one or more bottleneck layers.
        beta: a number, one for each layer or target, or a `BetaController`, which each call updates in
            training mode with gradients on. The attribute can be changed between steps.
        task: "classification" or "regression". For several targets give one each, and call with a sequence
            of outputs and a sequence of targets; their losses are averaged.
        squared: penalise β·rate², with the rate in bits. The optimum is where the frontier's slope is 2·β·rate.
        per: what several β belong to, "layer" (in the order of `model.modules()`) or "target". Target k is
            weighted by 1/β_k, so that β_k is the price of a bit of rate in bits about that target.
    """

    def __init__(
        self,
        model: nn.Module,
        beta: ArrayLike | BetaController,
        *,
        task: str | Sequence[str] = "classification",
        squared: bool = False,
        per: str = "layer",
    ) -> None:
        one_of("per", per, ("layer", "target"))
        self.beta = beta
        self._layers = bottlenecks(model)
        self._likelihoods = [likelihood(name) for name in ([task] if isinstance(task, str) else task)]
        if not self._likelihoods:
            raise ValueError("task must name one or more tasks")
        self._squared = squared
        self._per = per
        self._betas()
        mark_passes(model)

    def __call__(self, output: Tensor | Sequence[Tensor], target: Tensor | Sequence[Tensor]) -> Tensor:
        outputs, targets = ([part] if isinstance(part, Tensor) else part for part in (output, target))
        if not all(isinstance(part, Tensor) for part in (*outputs, *targets)):
            raise TypeError(f"the loss takes tensors, not {type(output).__name__} and {type(target).__name__}")
        if not len(outputs) == len(targets) == len(self._likelihoods):
            raise ValueError(
                f"got {len(outputs)} outputs and {len(targets)} targets for {len(self._likelihoods)} tasks; "
                "give `task` one entry for each target"
            )
        with without_autocast(outputs[0].device):
            return self._objective(outputs, targets)

    def _objective(self, outputs: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
        pairs = list(zip(self._likelihoods, outputs, targets, strict=True))
        learn = torch.is_grad_enabled() and any(layer.training for layer in self._layers)
        losses = [scorer.loss(out, y, learn) for scorer, out, y in pairs]
        rates = [layer.rate_behind(outputs) for layer in self._layers]

        betas = self._betas()
        weights = [1 / len(losses)] * len(losses)
        if self._per == "target" and len(betas) > 1:
            shared = min(betas) / sum(min(betas) / beta for beta in betas)
            betas, weights = [shared], [shared / beta for beta in betas]
        if len(betas) == 1:
            rates = [torch.stack(rates).sum()]

        if learn and isinstance(self.beta, BetaController):
            with torch.no_grad():
                if self.beta.steers == "relevance":
                    bits = _in_bits([scorer.batch_relevance(out, y) for scorer, out, y in pairs])
                    each = self._per == "target" and np.size(self.beta.beta) > 1
                    self.beta.update(relevance=bits if each else np.mean(bits))
                else:
                    self.beta.update(rate=_in_bits(rates))

        if self._squared:  # with its sign kept, so that a critic whose estimate is negative still learns
            rates = [rate * rate.abs() / LN2 for rate in rates]
        terms = zip([*weights, *betas], [*losses, *rates], strict=True)
        return torch.stack([factor * term for factor, term in terms]).sum()

    def _betas(self) -> list[float]:
        given: Any = self.beta.beta if isinstance(self.beta, BetaController) else self.beta
        listed = given if isinstance(given, list | tuple) else np.asarray(without_torch(given), dtype=object).ravel()
        betas = [real_number(beta, "beta") for beta in listed]
        owners = len(self._layers if self._per == "layer" else self._likelihoods)
        if len(betas) not in (1, owners):
            raise ValueError(f"got {len(betas)} values of beta for {owners} {self._per}(s)")
        if not all(0 <= beta < math.inf for beta in betas):
            raise ValueError(f"beta must be finite and not negative, not {self.beta!r}")
        if self._per == "target" and len(betas) > 1 and not all(betas):
            raise ValueError(f"each target's beta must be positive, not {self.beta!r}")
        return betas


def _in_bits(nats: list[Tensor]) -> list[float]:
    """Read together, as each reading waits for the device."""
    return [value / LN2 for value in torch.stack(nats).tolist()]
