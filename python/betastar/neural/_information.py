"""Mutual information between two arrays of samples, from a trained critic."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._base.checks import positive_number, require_memory, whole_number
from ._checks import matrix, one_of, same_length
from ._coding import Standardiser
from ._critics import CRITICS, Critic
from ._likelihoods import BLOCK, blocks
from ._measure import mean_in_bits
from ._networks import BestWeights, Descent, batches, learning, seeded, to_tensor, usable_device
from ._seeds import stream

_FEWEST_SAMPLES = 200
_HELD_OUT_SHARE, _VALIDATION_SHARE = 0.3, 0.1
_MOST_VALIDATION = 2048
_FEWEST_BLOCKS = 8


@dataclass(frozen=True)
class Information:
    """A held-out estimate of I(X;Y) in bits, and its standard error for the trained critic."""

    value: float
    error: float

    def __float__(self) -> float:
        return self.value


def estimate_information(
    x: Any,
    y: Any,
    *,
    estimator: str = "mine",
    steps: int = 1000,
    batch_size: int = 256,
    learning_rate: float = 0.005,
    device: str | torch.device = "cpu",
    seed: int = 0,
) -> Information:
    """Estimate I(X;Y) from paired rows of numbers with "mine" or "infonce".

    The estimate comes from 30% of the samples, the best weights are chosen on up to 10%, and the critic trains on
    the rest. A poor critic makes it low.
    """
    one_of("estimator", estimator, CRITICS)
    steps, batch_size = whole_number(steps, "steps", 1), whole_number(batch_size, "batch_size", 2)
    learning_rate = positive_number(learning_rate, "learning_rate")
    x, y = matrix("x", x), matrix("y", y)
    same_length(x, y)
    if len(x) < _FEWEST_SAMPLES:
        raise ValueError(f"a critic needs at least {_FEWEST_SAMPLES} samples, not {len(x)}")
    cuts = np.cumsum([round(_HELD_OUT_SHARE * len(x)), min(round(_VALIDATION_SHARE * len(x)), _MOST_VALIDATION)])
    parts = np.split(stream(seed, "splitting").permutation(len(x)), cuts)
    # Every pairing in a batch has a score, a gradient and a few intermediate values.
    require_memory(24 * min(batch_size, len(parts[-1])) ** 2, f"a critic with batch_size={batch_size:,}")
    device, generator = usable_device(device), seeded(seed, "training")

    with learning(device):
        x, y = (to_tensor(Standardiser(values[parts[-1]])(values), device) for values in (x, y))
        test, validation, training = ((x[rows], y[rows]) for rows in parts)
        critic = CRITICS[estimator](x.shape[1], y.shape[1], generator=generator).to(device)
        descent, best = Descent(critic, learning_rate, steps), BestWeights(critic, steps)
        for step, rows in zip(range(1, steps + 1), batches(training[0], batch_size, generator), strict=False):
            descent.step(-critic.train()(training[0][rows], training[1][rows]))
            if step in best.due:
                best.offer(float(_by_block(critic, *validation, size=batch_size).mean()))
        best.restore()
        value, error = mean_in_bits(_by_block(critic, *test, size=min(BLOCK, len(test[0]) // _FEWEST_BLOCKS)))
    return Information(max(value, 0.0), error)  # a constant critic scores 0


def _by_block(critic: Critic, x: Tensor, y: Tensor, size: int) -> Tensor:
    with torch.no_grad():
        return torch.stack([critic.eval()(*pair) for pair in zip(blocks(x, size), blocks(y, size), strict=True)])
