"""Bottleneck layers. Each returns a random code z and records what that code cost."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._base.checks import alpha_number, whole_number
from ._calls import REENTRANT, Call, Calls, signature
from ._checks import one_of
from ._critics import CRITICS
from ._networks import backward_pass, full_precision, linear, random_like, without_autocast
from ._rate_bounds import entropy_bound, noisy_code_bound

# The share of H(Z) that is randomness, below which α starts to fall. At 1, codes died at 0.85 of their threshold.
_STILL_RANDOM = 0.8
# A mixture's means are this multiple of their weights, so that under one learning rate they keep up with the codes.
_MEAN_SPEED = 3.0


class Bottleneck(nn.Module):
    """The base of the layers. They sample in evaluation mode too: the bounds hold for the sampled code only.

    `generator` draws the initial weights and the noise. Layers of one model should share one; None is
    PyTorch's global generator, as in `nn.Dropout`.
    """

    def __init__(self, generator: torch.Generator | None) -> None:
        super().__init__()
        if not isinstance(generator, torch.Generator | None):
            raise TypeError(f"generator must be a torch.Generator or None, not {type(generator).__name__}")
        self.generator = generator
        self.noisy = True
        self._calls = Calls()

    def forward(self, features: Tensor) -> Tensor:
        if features.ndim < 2 or not len(features):
            raise ValueError(f"a bottleneck needs a batch of samples, not shape {tuple(features.shape)}")
        if backward_pass() is not None:
            return self._encode(features, self._repeated_noise(features))[0]
        noise = self._mirror(self._calls.to_mirror.pop(0)) if self._calls.to_mirror else self._noise(features)
        code, rate, record = self._encode(features, noise)
        self._calls.add(Call(rate, record.detach(), noise, signature(features), self.training), code)
        return code

    @property
    def rate_nats(self) -> Tensor:
        """The rate per sample in the last forward pass, in the unit of PyTorch's cross-entropy, with gradients.

        It is the sum over the layer's calls in that pass, but for those that an earlier reading already gave.
        """
        self._require_a_pass()
        return self._total([call.rate for call in self._calls.unread()])

    def rate_behind(self, outputs: Sequence[Tensor]) -> Tensor:
        """The rate per sample, in nats, of the calls that led to a model's outputs."""
        self._require_a_pass()
        calls = self._calls.behind(outputs)
        if (
            not all(call.with_gradients for call in calls)
            and torch.is_grad_enabled()
            and any(output.requires_grad for output in outputs)
            and any(weight.requires_grad for weight in self.parameters())
        ):
            raise RuntimeError(REENTRANT)
        # Calls with fewer rows than the output each saw a part of the batch, and pay for their share of it.
        rows = [len(call.record) for call in calls]
        if len(calls) > 1 and sum(rows) >= (batch := len(outputs[0])) > max(rows):
            return self._total([n / batch * call.rate for n, call in zip(rows, calls, strict=True)])
        return self._total([call.rate for call in calls])

    @property
    def records(self) -> list[Tensor]:
        """What `rate_bound` needs to know of each sample, for each call in the last forward pass."""
        return [call.record for call in self._calls.latest or ()]

    def rate_bound(self, records: Tensor) -> Tensor:
        """One term a sample, in nats, whose mean bounds I(Z;X) from above."""
        raise NotImplementedError

    def _noise(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def _encode(self, features: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The code, the rate and the record. The rate must not be computed from the very tensor given as the code."""
        raise NotImplementedError

    def _draw(self, draw: Callable[..., Tensor], features: Tensor, size: int) -> Tensor:
        like = full_precision(features.new_empty((*features.shape[:-1], size)))
        return random_like(draw, like, self.generator) if self.noisy else like.zero_()

    def _mirror(self, noise: Tensor) -> Tensor:
        """Noise that is just as likely, and errs the other way."""
        return -noise

    def _repeated_noise(self, features: Tensor) -> Tensor:
        """Checkpointing rewinds only the global generator before it repeats a call."""
        calls = self._calls.original(signature(features))
        if self.generator is None:
            fresh = self._noise(features)  # drawn in any case, so that a later dropout finds the generator as before
            return fresh if len(calls) > 1 else calls[0].noise
        if len(calls) > 1:
            raise RuntimeError(
                f"checkpointing cannot tell apart two calls of one {type(self).__name__} on the same input; "
                "give the layer generator=None"
            )
        return calls[0].noise

    def _require_a_pass(self) -> None:
        if self._calls.latest is None:
            raise RuntimeError(f"{type(self).__name__} has no rate yet: run a batch through the model first")

    def _total(self, rates: list[Tensor]) -> Tensor:
        return sum(rates[1:], rates[0]) if rates else full_precision(next(self.parameters()).new_zeros(()))

    def __getstate__(self) -> dict[str, Any]:
        # A tensor inside a graph cannot be copied or pickled.
        return {**self.__dict__, "_calls": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({**state, "_calls": Calls()})  # type: ignore[no-untyped-call]


class VariationalBottleneck(Bottleneck):
    """z ~ N(μ(x), diag σ²(x)), with the rate E KL(q(z|x) ‖ N(0, I)), an upper bound on I(Z;X).

    Takes `(n, ..., in_features)` to `(n, ..., size)`. A sample's rate is summed over its positions.
    """

    def __init__(self, in_features: int, size: int, *, generator: torch.Generator | None) -> None:
        super().__init__(generator)
        self.mean = linear(in_features, size, generator)
        self.spread = linear(in_features, size, generator)

    def _noise(self, features: Tensor) -> Tensor:
        return self._draw(torch.randn, features, self.mean.out_features)

    def _encode(self, features: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mean = self.mean(features)
        # Softplus cannot overflow on large features as exp would; the shift starts σ near the prior's 1.
        std = nn.functional.softplus(full_precision(self.spread(features)) + math.log(math.e - 1)) + 1e-6
        divergence = self._divergence(full_precision(mean), std, noise).reshape(len(mean), -1).sum(dim=1)
        return mean + (std * noise).to(mean.dtype), divergence.mean(), divergence

    def _divergence(self, mean: Tensor, std: Tensor, noise: Tensor) -> Tensor:
        return ((mean.square() + std.square() - 1) / 2 - std.log()).sum(dim=-1)

    def rate_bound(self, records: Tensor) -> Tensor:
        return records


class MixtureBottleneck(VariationalBottleneck):
    """A variational layer whose prior is a learned mixture of unit Gaussians. Give it a component for each class.

    N(0, I) overcharges codes that form clusters, and so keeps a classifier well below the exact frontier.
    """

    def __init__(self, in_features: int, size: int, components: int, *, generator: torch.Generator | None) -> None:
        super().__init__(in_features, size, generator=generator)
        self.prior = linear(size, whole_number(components, "components", 1), generator)
        """A row of the weight for each component's mean, and the bias for its share."""
        if components <= size:  # equally far apart
            corners = torch.eye(components, size)
            self.prior.weight = nn.Parameter((corners - corners.mean(dim=0)) / _MEAN_SPEED)

    def _encode(self, features: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        code, rate, record = super()._encode(features, noise)
        return _tied(code, self.prior.weight.sum() + self.prior.bias.sum()), rate, record

    def _divergence(self, mean: Tensor, std: Tensor, noise: Tensor) -> Tensor:
        """log q(z|x) − log prior(z), at the noise and at its negative. The pair is nearly free of sampling error."""
        means, shares = _MEAN_SPEED * full_precision(self.prior.weight), full_precision(self.prior.bias).log_softmax(0)
        step = std * noise
        with without_autocast(mean.device):
            centre = nn.functional.linear(mean, means, shares - means.square().sum(dim=1) / 2)
            swing = nn.functional.linear(step, means)
        over_standard = torch.stack([centre + swing, centre - swing]).logsumexp(dim=-1).mean(dim=0)
        return ((mean.square() + step.square() - noise.square()) / 2 - std.log()).sum(dim=-1) - over_standard


class CriticBottleneck(Bottleneck):
    """z = μ(x) + unit Gaussian noise, with the rate estimated by a critic, "mine" or "infonce". It has no prior.

    Minimising the rate trains the encoder to lower the estimate and the critic to raise it, so one loss and
    one optimiser serve both. Takes `(n, in_features)` to `(n, size)`.
    """

    def __init__(
        self,
        in_features: int,
        size: int,
        *,
        estimator: str = "mine",
        hidden: Sequence[int] = (32,),
        generator: torch.Generator | None,
    ) -> None:
        super().__init__(generator)
        one_of("estimator", estimator, CRITICS)
        self.mean = linear(in_features, size, generator)
        self.critic = CRITICS[estimator](size, size, hidden=hidden, generator=generator)

    def _noise(self, features: Tensor) -> Tensor:
        return self._draw(torch.randn, features, self.mean.out_features)

    def _encode(self, features: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mean = self.mean(features)
        code = mean + noise.to(mean.dtype)
        record = torch.stack([mean, code], dim=1)
        if not self._calls.need_rates:
            return code, mean.new_full((), math.nan), record
        # μ(x) is all that z knows of x. Centring stops the encoder from escaping the critic by a mere shift.
        centre = mean.mean(dim=0)
        estimate = self.critic((mean - centre).detach(), _reverse_gradient(code - centre))
        return _tied(code, estimate), _reverse_gradient(estimate), record

    def rate_bound(self, records: Tensor) -> Tensor:
        """It owes nothing to the critic."""
        return noisy_code_bound(*records.unbind(dim=1))


class DiscreteBottleneck(Bottleneck):
    """z is one of `size` symbols, one-hot, with the rate H(Z), an upper bound on I(Z;X).

    Gradients pass through the draw to the probabilities. Takes `(n, in_features)` to `(n, size)`.

    H(Z) charges a new encoder for its randomness, and its gradient would collapse it before it had learned anything.
    By default the gradient is therefore that of H(Z) − α·H(Z|X), where α is 1 while the code is mostly random
    and falls to 0 as it hardens. A number as `alpha` fixes α, for the rate's value too.
    """

    def __init__(
        self, in_features: int, size: int, *, alpha: float | None = None, generator: torch.Generator | None
    ) -> None:
        super().__init__(generator)
        self.alpha = None if alpha is None else alpha_number(alpha)
        self.logits = linear(in_features, size, generator)

    def _noise(self, features: Tensor) -> Tensor:
        return self._draw(torch.rand, features, self.logits.out_features)

    def _mirror(self, noise: Tensor) -> Tensor:
        return 1 - noise

    def _encode(self, features: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if features.ndim != 2:
            raise ValueError(f"a discrete bottleneck needs (samples, features), not shape {tuple(features.shape)}")
        logits = self.logits(features)
        log_p = full_precision(logits).log_softmax(dim=1)
        p, race = log_p.exp(), log_p.detach()
        if self.noisy:
            race = race - (-noise.log()).log()
        symbol = torch.zeros_like(p).scatter_(1, race.argmax(dim=1, keepdim=True), 1.0)
        log_marginal = log_p.logsumexp(dim=0) - math.log(len(log_p))
        entropy, randomness = -(p * log_marginal).sum(dim=1).mean(), -(p * log_p).sum(dim=1).mean()
        if self.alpha is None:
            alpha = (randomness / (_STILL_RANDOM * entropy)).detach().nan_to_num(0).clamp(0, 1)
            rate = entropy - alpha * (randomness - randomness.detach())
        else:
            rate = entropy - self.alpha * randomness
        return _with_gradient(symbol, log_p).to(logits.dtype), rate, log_p

    def rate_bound(self, records: Tensor) -> Tensor:
        return entropy_bound(records)


def _with_gradient(symbol: Tensor, log_p: Tensor) -> Tensor:
    """The ReinMax estimator, right to second order. A straight-through gradient does not harden a code."""
    change, p = log_p - log_p.detach(), log_p.detach().exp()
    at_p, at_midpoint = (q * (change - (q * change).sum(dim=1, keepdim=True)) for q in (p, (symbol + p) / 2))
    return symbol + (2 * at_midpoint - at_p / 2)


def _tied(code: Tensor, number: Tensor) -> Tensor:
    """The code, with a graph that reaches the number's weights. DDP takes those that no output reaches for unused."""
    return torch.where(code.new_ones((), dtype=torch.bool), code, number.to(code.dtype))


def _reverse_gradient(values: Tensor) -> Tensor:
    return values.detach() - (values - values.detach())
