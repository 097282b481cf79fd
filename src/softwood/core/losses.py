"""The losses of a fuzzy tree: all that differs between regression and classification.

Outputs and targets are (n_outputs, n_rows) arrays. A deviance is twice a negative log-likelihood
at unit dispersion; the residual and the curvature are minus the first derivative and the diagonal
of the second derivative of half of it. Weights are positive.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from softwood.core.links import IDENTITY, LOGISTIC, SOFTMAX, Link
from softwood.data.dataset import Dataset
from softwood.data.scales import standardise

_LEAST_CURVATURE = 1e-6
# Noise below this share of the target's variance is taken for rounding.
_LEAST_DISPERSION = 1e-7
# Raising one logit lowers the others' probabilities. The diagonal curvature leaves that out, and
# is too small by a factor between 1 (many likely classes) and 2 (two).
_SOFTMAX_COUPLING = 1.6
_LOGIT_PER_LOG_ROWS = 1.5


@dataclass(frozen=True)
class Loss(ABC):
    """A loss, with the bounds that it sets on each output of a leaf."""

    lower: np.ndarray
    upper: np.ndarray

    link: ClassVar[Link]
    is_quadratic: ClassVar[bool] = False

    @abstractmethod
    def encode(self, target: np.ndarray) -> np.ndarray:
        """A `Dataset` target as the loss reads it."""

    @abstractmethod
    def output_for(self, mean: np.ndarray) -> np.ndarray:
        """The output that predicts a mean of encoded targets."""

    @abstractmethod
    def deviance(self, output: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float: ...

    @abstractmethod
    def derivatives(
        self, output: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weighted residual and curvature."""

    def dispersion(self, deviance: float, n_rows: float, n_parameters: float) -> float:
        """The variance of the noise, which divides the deviance."""
        return 1.0

    def criterion(self, deviance: float, n_rows: float) -> float:
        """Twice the negative log-likelihood at the best dispersion, up to a constant."""
        return deviance

    def in_error_units(self, mean_deviance: np.ndarray) -> np.ndarray:
        """The mean loss as users know it."""
        return mean_deviance / 2

    def deviance_at(self, criterion: np.ndarray, n_rows: float) -> np.ndarray:
        """The inverse of `criterion`."""
        return criterion

    def without_slack(self, change: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """An (n_outputs, ..., n_rows) change of outputs, less any part that predicts the same."""
        return change

    @property
    def baseline(self) -> np.ndarray | float:
        """An output of zero, in the user's units."""
        return 0.0

    def in_units(self, change: np.ndarray) -> np.ndarray:
        """A change of (..., n_outputs) outputs, in the user's units."""
        return change

    def decode(self, values: np.ndarray, is_first: np.ndarray) -> np.ndarray:
        """(n_nodes, n_outputs) values for users. Only the first tree carries the baseline."""
        return values


@dataclass(frozen=True)
class SquaredError(Loss):
    """Squared error on standardised outputs, with leaves inside the target's range."""

    mean: np.ndarray
    deviation: np.ndarray
    least: np.ndarray
    greatest: np.ndarray

    link = IDENTITY
    is_quadratic = True

    @classmethod
    def of(cls, data: Dataset) -> "SquaredError":
        least, greatest = data.target.min(axis=0), data.target.max(axis=0)
        unit, mean, deviation = standardise(data.target, data.weight)
        return cls(unit.min(axis=0), unit.max(axis=0), mean, deviation, least, greatest)

    def encode(self, target: np.ndarray) -> np.ndarray:
        return ((target - self.mean) / np.where(self.deviation > 0, self.deviation, 1)).T

    def output_for(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def deviance(self, output: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float:
        return float((np.square(target - output) * weight).sum(dtype=np.float64))

    def derivatives(
        self, output: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return (target - output) * weight, weight[None].repeat(len(output), axis=0)

    def dispersion(self, deviance: float, n_rows: float, n_parameters: float) -> float:
        freedom = max(n_rows - n_parameters, n_rows / 4) * len(self.lower)
        return max(deviance / freedom, _LEAST_DISPERSION)

    def criterion(self, deviance: float, n_rows: float) -> float:
        n_values = n_rows * len(self.lower)
        return n_values * np.log(deviance / n_values + _LEAST_DISPERSION)

    def deviance_at(self, criterion: np.ndarray, n_rows: float) -> np.ndarray:
        n_values = n_rows * len(self.lower)
        return n_values * np.exp(np.minimum(criterion / n_values, 100))

    def in_error_units(self, mean_deviance: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            return mean_deviance / len(self.lower) * np.square(self.deviation).mean()

    @property
    def baseline(self) -> np.ndarray:
        return self.mean

    def in_units(self, change: np.ndarray) -> np.ndarray:
        return change * self.deviation

    def decode(self, values: np.ndarray, is_first: np.ndarray) -> np.ndarray:
        offsets = self.in_units(values)
        whole = (offsets + self.mean).clip(self.least, self.greatest)
        return np.where(is_first[:, None], whole, offsets)


@dataclass(frozen=True)
class ClassSquaredError(SquaredError):
    """Squared error on class memberships, with leaves that are probabilities."""

    # The first of two classes has no output, as the second implies it.
    n_implied: int

    @classmethod
    def of(cls, data: Dataset) -> "ClassSquaredError":
        counts, n_implied = (
            np.bincount(data.target, data.loss_weight(), data.n_classes),
            int(data.n_classes == 2),
        )
        mean = counts[n_implied:] / counts.sum()
        deviation = np.full_like(mean, np.sqrt((mean * (1 - mean)).mean()) or 1)
        zero = np.zeros_like(mean)
        return cls(
            -mean / deviation, (1 - mean) / deviation, mean, deviation, zero, zero + 1, n_implied
        )

    def encode(self, target: np.ndarray) -> np.ndarray:
        return super().encode(target[:, None] == np.arange(len(self.mean)) + self.n_implied)

    def decode(self, values: np.ndarray, is_first: np.ndarray) -> np.ndarray:
        values = super().decode(values, is_first)
        if self.n_implied:
            return np.column_stack([is_first - values[:, 0], values])
        # Bounds act on each class alone, so a leaf may not quite sum to one.
        whole = values[is_first] + 1e-300
        values[is_first] = whole / whole.sum(axis=1, keepdims=True)
        return values


@dataclass(frozen=True)
class Logistic(Loss):
    """Log loss for two classes, on the logit of the second."""

    link = LOGISTIC

    def encode(self, target: np.ndarray) -> np.ndarray:
        return target[None].astype(np.float64)

    def output_for(self, mean: np.ndarray) -> np.ndarray:
        mean = mean.clip(1e-12, 1 - 1e-12)
        return np.log(mean / (1 - mean)).clip(self.lower, self.upper)

    def deviance(self, output: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float:
        losses = np.log1p(np.exp(-np.abs(output))) + np.maximum(output, 0) - target * output
        return 2 * float((losses * weight).sum(dtype=np.float64))

    def derivatives(
        self, output: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return _class_derivatives(1 / (1 + np.exp(np.minimum(-output, 60))), target, weight)


@dataclass(frozen=True)
class Softmax(Loss):
    """Log loss for any number of classes, on one logit each."""

    link = SOFTMAX

    def encode(self, target: np.ndarray) -> np.ndarray:
        return target == np.arange(len(self.lower))[:, None]

    def output_for(self, mean: np.ndarray) -> np.ndarray:
        logits = np.log(np.maximum(mean, 1e-12))
        return (logits - logits.mean(axis=-1, keepdims=True)).clip(self.lower, self.upper)

    def deviance(self, output: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float:
        shifted = _below_greatest(output)
        losses = np.log(np.exp(shifted).sum(axis=0)) - (shifted * target).sum(axis=0)
        return 2 * float((losses * weight).sum(dtype=np.float64))

    def derivatives(
        self, output: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        odds = np.exp(_below_greatest(output))
        residual, curvature = _class_derivatives(odds / odds.sum(axis=0), target, weight)
        return residual, curvature * _SOFTMAX_COUPLING

    def without_slack(self, change: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        change -= np.einsum("c...n,cn->...n", change, curvature / curvature.sum(axis=0))
        return change


def log_loss_of(data: Dataset) -> Loss:
    """Log loss, with logits bounded by a multiple of the log of the number of rows."""
    bound = _LOGIT_PER_LOG_ROWS * np.log(data.weight.sum() + 1)
    if data.n_classes == 2:
        return Logistic(np.array([-bound]), np.array([bound]))
    return Softmax(np.full(data.n_classes, -bound), np.full(data.n_classes, bound))


def _below_greatest(logits: np.ndarray) -> np.ndarray:
    # The floor keeps float32 clear of denormal numbers, which are slow.
    return np.maximum(logits - logits.max(axis=0), -60)


def _class_derivatives(
    probability: np.ndarray, target: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    curvature = np.maximum(probability * (1 - probability), _LEAST_CURVATURE)
    return (target - probability) * weight, curvature * weight
