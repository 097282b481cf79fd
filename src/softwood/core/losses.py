"""The losses of a fuzzy tree: all that differs between kinds of target.

Outputs and targets are (n_outputs, n_rows) arrays in a loss's own units, of order one. A deviance
is twice a negative log-likelihood at unit dispersion, less its least value. Gradients and hessians
are the first and the expected diagonal second derivative of half of it. Weights are positive.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from scipy.special import entr, expit, exprel

from softwood.core.links import IDENTITY, LOG, LOGISTIC, SOFTMAX, Link
from softwood.core.scales import distribution, quantile_indices, robust_scale, standardise

# Keeps Newton steps finite where a prediction is certain.
_MIN_HESSIAN = 1e-6
# Keeps exponentials within float32's normal numbers.
_MAX_EXPONENT = 30.0
# No leaf is surer of a class, or of a zero count, than one in this power of the observations.
_MAX_CERTAINTY = 1.5
# An output with less noise than this counts as exact.
_MIN_DISPERSION = 1e-5


@dataclass(frozen=True)
class Loss(ABC):
    """A loss, fitted to a target.

    Attributes
    ----------
    lower, upper : (n_outputs,) float
        The bounds on a leaf.
    baseline, scale : (n_outputs,) float
        An output stands for ``baseline + scale * output`` in a `Tree`.
    precision : (n_outputs, 1) float or 1
        Multiplies each output's loss, so that all have one dispersion. Its geometric mean is one.
    """

    lower: np.ndarray
    upper: np.ndarray
    baseline: np.ndarray
    scale: np.ndarray
    precision: np.ndarray | float = field(default=1.0, kw_only=True)

    link: ClassVar[Link] = IDENTITY
    is_quadratic: ClassVar[bool] = False
    has_classes: ClassVar[bool] = False
    # Whether the mean sets the variance, so that a close fit does not mean little noise.
    has_fixed_dispersion: ClassVar[bool] = False
    # Whether `balancing_shift` is worth a pass over the rows.
    needs_balancing: ClassVar[bool] = False
    # By how much the hessians exceed the variance of the gradients, at unit dispersion.
    coupling: ClassVar[float] = 1.0

    @abstractmethod
    def encode(self, target: np.ndarray) -> np.ndarray:
        """A `Dataset` target as the loss reads it."""

    @abstractmethod
    def deviance(self, output: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float: ...

    @abstractmethod
    def derivatives(
        self, output: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weighted gradients and hessians."""

    def output_for(self, mean: np.ndarray) -> np.ndarray:
        """The output that predicts a (..., n_outputs) mean of encoded targets."""
        return mean

    def best_constant(self, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
        mean = target @ weight / weight.sum(dtype=np.float64)
        return self.output_for(mean.astype(np.float64)).clip(self.lower, self.upper)

    def adapted(self, output: np.ndarray, target: np.ndarray, weight: np.ndarray) -> Self:
        """The loss to go on with, once a fit has come to `output`."""
        if len(output) == 1 or self.has_classes:
            return self
        gradients, hessians = replace(self, precision=1.0).derivatives(output, target, weight)
        dispersions = (np.square(gradients) / weight).sum(axis=1) / hessians.sum(axis=1)
        dispersions = np.maximum(dispersions, _MIN_DISPERSION)
        precision = np.exp(np.log(dispersions).mean()) / dispersions
        return replace(self, precision=precision[:, None].astype(weight.dtype))

    def balancing_shift(
        self, output: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> np.ndarray:
        """What to add to each output so that, over all rows, it is what the loss promises."""
        return np.zeros(len(output))

    def error(self, output: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float:
        """The summed loss as users know it, in multiples of `error_unit`."""
        return self.deviance(output, target, weight) / 2

    @property
    def error_unit(self) -> float:
        return 1.0

    def slack_weights(self, hessians: np.ndarray) -> np.ndarray | None:
        """Each output's weight in the mean of a change, if a common change predicts the same."""
        return None

    def decode(self, values: np.ndarray, is_first: np.ndarray) -> np.ndarray:
        """(n_nodes, n_outputs) values for a `Tree`. Only the first tree carries the baseline."""
        return values * self.scale + np.outer(is_first, self.baseline)


@dataclass(frozen=True)
class _LocationLoss(Loss):
    """A loss of the residuals, with leaves between the `least` and the `greatest` target."""

    least: np.ndarray
    greatest: np.ndarray

    def encode(self, target: np.ndarray) -> np.ndarray:
        return ((target - self.baseline) / np.where(self.scale > 0, self.scale, 1)).T

    def decode(self, values: np.ndarray, is_first: np.ndarray) -> np.ndarray:
        values = super().decode(values, is_first)
        return np.where(is_first[:, None], values.clip(self.least, self.greatest), values)


@dataclass(frozen=True)
class SquaredError(_LocationLoss):
    """Squared error on standardised outputs."""

    is_quadratic = True

    @classmethod
    def of(cls, target: np.ndarray, weight: np.ndarray) -> "SquaredError":
        unit, mean, deviation = standardise(target, weight)
        bounds = unit.min(axis=0), unit.max(axis=0)
        return cls(*bounds, mean, deviation, target.min(axis=0), target.max(axis=0))

    def deviance(self, output: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float:
        return _total(np.square(target - output), self.precision * weight)

    def derivatives(
        self, output: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        hessians = self.precision * weight[None].repeat(len(output), axis=0)
        return (output - target) * hessians, hessians

    def error(self, output: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float:
        relative = self.scale / (self.scale.max() or 1)
        return _total(np.square((target - output) * relative[:, None]), weight) / len(relative)

    @property
    def error_unit(self) -> float:
        return float(self.scale.max()) * float(self.scale.max())


@dataclass(frozen=True)
class ClassSquaredError(SquaredError):
    """Squared error on class memberships, with leaves that are probabilities."""

    # The first of two classes has no output, as the second implies it.
    n_implied: int

    has_classes = True

    @classmethod
    def of_classes(cls, shares: np.ndarray) -> "ClassSquaredError":
        n_implied = int(len(shares) == 2)
        mean = shares[n_implied:]
        scale = np.full_like(mean, np.sqrt(np.abs(mean * (1 - mean)).mean()) or 1)
        zero = np.zeros_like(mean)
        return cls(-mean / scale, (1 - mean) / scale, mean, scale, zero, zero + 1, n_implied)

    def encode(self, target: np.ndarray) -> np.ndarray:
        return super().encode(target[:, None] == np.arange(len(self.scale)) + self.n_implied)

    def decode(self, values: np.ndarray, is_first: np.ndarray) -> np.ndarray:
        values = super().decode(values, is_first)
        if self.n_implied:
            return np.column_stack([is_first - values[:, 0], values])
        # Bounds act on each class alone, so a leaf may not quite sum to one.
        whole = values[is_first] + 1e-300
        values[is_first] = whole / whole.sum(axis=1, keepdims=True)
        return values


@dataclass(frozen=True)
class Pinball(_LocationLoss):
    """The loss whose minimum is the quantile at `level`, with its kink smoothed.

    It is convolved with a logistic kernel of (n_outputs, 1) `bandwidth`, which follows the
    residuals as they shrink (Fernandes, Guerre and Horta, 2021, "Smoothing quantile regressions").
    """

    level: float
    bandwidth: np.ndarray

    needs_balancing = True

    @classmethod
    def of(cls, target: np.ndarray, weight: np.ndarray, level: float) -> "Pinball":
        centre, scale = np.empty((2, target.shape[1]))
        for output, column in enumerate(target.T):
            distinct, cumulative = distribution(column, weight)
            centre[output] = distinct[quantile_indices(cumulative, np.array(level))]
            scale[output] = robust_scale(distinct, cumulative)
        extremes = np.array([target.min(axis=0), target.max(axis=0)])
        lower, upper = (extremes - centre) / np.where(scale > 0, scale, 1)
        loss = cls(lower, upper, centre, scale, extremes[0], extremes[1], level, np.ones((1, 1)))
        return loss.adapted(np.zeros((len(scale), 1)), loss.encode(target), weight)

    def best_constant(self, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return np.zeros(len(target))

    def adapted(self, output: np.ndarray, target: np.ndarray, weight: np.ndarray) -> Self:
        spreads = [_spread(errors, weight) for errors in target - output]
        # The kernel narrows with the rows at the rate of a density estimate.
        bandwidth = 0.5 * np.maximum(spreads, 1e-3) * weight.sum(dtype=np.float64) ** -0.2
        return Loss.adapted(replace(self, bandwidth=bandwidth[:, None]), output, target, weight)

    def deviance(self, output: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float:
        # In float32, the rounding of a few wild rows' losses would outweigh all other rows.
        excess = np.subtract(output, target, dtype=np.float64) / self.bandwidth
        least = float(entr(self.level) + entr(1 - self.level))
        losses = self.bandwidth * (_softplus(excess) - self.level * excess - least)
        return 2 * _total(losses, self.precision * weight)

    def derivatives(
        self, output: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        bandwidth = self.bandwidth.astype(output.dtype)
        below = expit((output - target) / bandwidth)
        density = np.maximum(below * (1 - below), _MIN_HESSIAN) / bandwidth
        # Few rows lie near a quantile, so each one's density is pooled with the mean of all.
        pooled = (density + (density @ weight / weight.sum())[:, None]) / 2
        weight = self.precision * weight
        return (below - self.level) * weight, pooled * weight

    def balancing_shift(
        self, output: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> np.ndarray:
        """Smoothing draws a quantile toward the long tail of the noise."""
        return np.quantile(target - output, self.level, 1, method="inverted_cdf", weights=weight)

    def error(self, output: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float:
        excess = np.subtract(output, target, dtype=np.float64)
        excess *= (self.scale / (self.scale.max() or 1))[:, None]
        return _total(np.maximum(excess, 0) - self.level * excess, weight) / len(excess)

    @property
    def error_unit(self) -> float:
        return float(self.scale.max())


class AbsoluteError(Pinball):
    """The pinball loss of the median, which is half the error that users know."""

    @property
    def error_unit(self) -> float:
        return 2 * super().error_unit


@dataclass(frozen=True)
class Tweedie(Loss):
    """A target whose variance is a `power` of its mean: 1 for Poisson and 2 for gamma."""

    power: float
    has_zeros: bool

    link = LOG
    needs_balancing = True

    @classmethod
    def of(cls, target: np.ndarray, weight: np.ndarray, power: float) -> "Tweedie":
        mean = weight / weight.sum() @ target
        # A fold may hold only zeros.
        mean = np.where(mean > 0, mean, 1e-12)
        relative = target / mean
        least = relative.min(axis=0)
        floor = (weight.sum() + 1) ** -_MAX_CERTAINTY
        lower = np.log(np.where(least > 0, least, floor))
        upper = np.log(np.maximum(relative.max(axis=0), 1))
        scaling = np.log(mean), np.ones(len(mean))
        return cls(np.minimum(lower, 0), upper, *scaling, power, not target.all())

    def encode(self, target: np.ndarray) -> np.ndarray:
        return (target / np.exp(self.baseline)).T

    def output_for(self, mean: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(mean, 1e-300)).clip(self.lower, self.upper)

    def deviance(self, output: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float:
        output = output.clip(-_MAX_EXPONENT, _MAX_EXPONENT)
        mean, power, is_positive = np.exp(output), self.power, target > 0
        ratio = target / mean
        log_ratio = np.log(np.where(is_positive, ratio, 1))
        halves = ratio * _box_cox(log_ratio, 1 - power) - _box_cox(log_ratio, 2 - power)
        if power < 2:
            halves += ~is_positive / output.dtype.type(2 - power)
        return 2 * _total(halves * mean ** (2 - power), self.precision * weight)

    def derivatives(
        self, output: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        mean = np.exp(output.clip(-_MAX_EXPONENT, _MAX_EXPONENT))
        factor = mean ** (1 - self.power) * (self.precision * weight)
        # From far off, the expected hessian moves one e-fold a step. The secant goes all the way.
        curvature = mean if self.has_zeros else mean * exprel(np.log(target / mean))
        return (mean - target) * factor, np.maximum(curvature, _MIN_HESSIAN) * factor

    def balancing_shift(
        self, output: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> np.ndarray:
        """Counts and costs, which have zeros, keep their total; other targets their best level."""
        mean = np.exp(output.clip(-_MAX_EXPONENT, _MAX_EXPONENT), dtype=np.float64)
        factor = weight * (1 if self.has_zeros else mean ** (1 - self.power))
        return np.log(np.vecdot(target, factor) / np.vecdot(mean, factor) + 1e-300)

    def error(self, output: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float:
        units = np.exp((self.baseline - self.baseline.max()) * (2 - self.power))
        return replace(self, precision=units[:, None]).deviance(output, target, weight) / len(units)

    @property
    def error_unit(self) -> float:
        return float(np.exp(self.baseline.max() * (2 - self.power)))


@dataclass(frozen=True)
class BinomialLoss(Loss):
    """Log loss for two classes, on the logit of the second."""

    link = LOGISTIC
    has_classes = has_fixed_dispersion = True

    def encode(self, target: np.ndarray) -> np.ndarray:
        return target[None].astype(np.float64)

    def output_for(self, mean: np.ndarray) -> np.ndarray:
        mean = mean.clip(1e-12, 1 - 1e-12)
        return np.log(mean / (1 - mean)).clip(self.lower, self.upper)

    def deviance(self, output: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float:
        return 2 * _total(_softplus(output) - target * output, weight)

    def derivatives(
        self, output: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        probability = 1 / (1 + np.exp(np.minimum(-output, _MAX_EXPONENT)))
        return _class_derivatives(probability, target, weight)


@dataclass(frozen=True)
class MultinomialLoss(Loss):
    """Log loss for any number of classes, on one logit each."""

    link = SOFTMAX
    has_classes = has_fixed_dispersion = True
    # Raising one logit lowers the other classes' probabilities. The diagonal leaves that out, and
    # is too small by a factor between 1 (many likely classes) and 2 (two).
    coupling = 1.6

    def encode(self, target: np.ndarray) -> np.ndarray:
        return target == np.arange(len(self.lower))[:, None]

    def output_for(self, mean: np.ndarray) -> np.ndarray:
        logits = np.log(np.maximum(mean, 1e-12))
        return (logits - logits.mean(axis=-1, keepdims=True)).clip(self.lower, self.upper)

    def deviance(self, output: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float:
        shifted = _below_greatest(output)
        losses = np.log(np.exp(shifted).sum(axis=0)) - (shifted * target).sum(axis=0)
        return 2 * _total(losses, weight)

    def derivatives(
        self, output: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        odds = np.exp(_below_greatest(output))
        gradients, hessians = _class_derivatives(odds / odds.sum(axis=0), target, weight)
        return gradients, hessians * self.coupling

    def slack_weights(self, hessians: np.ndarray) -> np.ndarray:
        return hessians / hessians.sum(axis=0)


def log_loss_of(n_classes: int, n_observations: float) -> Loss:
    n_outputs = 1 if n_classes == 2 else n_classes
    bound = np.full(n_outputs, _MAX_CERTAINTY * np.log(n_observations + 1))
    kind = BinomialLoss if n_classes == 2 else MultinomialLoss
    return kind(-bound, bound, np.zeros(n_outputs), np.ones(n_outputs))


def _total(losses: np.ndarray, weight: np.ndarray) -> float:
    return float((losses * weight).sum(dtype=np.float64))


def _spread(errors: np.ndarray, weight: np.ndarray) -> float:
    """Silverman's scale for a kernel, which a long tail does not widen."""
    distinct, cumulative = distribution(errors, weight)
    low, high = distinct[quantile_indices(cumulative, np.array([0.25, 0.75]))]
    return min(robust_scale(distinct, cumulative), (high - low) / 1.35 or np.inf)


def _box_cox(logarithm: np.ndarray, power: float) -> np.ndarray:
    """``(x**power - 1) / power``, which stays exact as the power nears zero."""
    return np.expm1(power * logarithm) / power if power else logarithm


def _softplus(x: np.ndarray) -> np.ndarray:
    return np.log1p(np.exp(-np.minimum(np.abs(x), _MAX_EXPONENT))) + np.maximum(x, 0)


def _below_greatest(logits: np.ndarray) -> np.ndarray:
    return np.maximum(logits - logits.max(axis=0), -2 * _MAX_EXPONENT)


def _class_derivatives(
    probability: np.ndarray, target: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    hessians = np.maximum(probability * (1 - probability), _MIN_HESSIAN)
    return (probability - target) * weight, hessians * weight
